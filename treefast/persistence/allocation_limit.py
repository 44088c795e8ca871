"""The loader's guards: validation helpers, and a memory limit that depends on the file size."""

import math
from dataclasses import dataclass
from typing import Any, Self

BASE_LIMIT_BYTES = 32 * 2**20
BYTES_PER_FILE_BYTE = 256


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def require_equal(name: str, actual: Any, expected: Any) -> None:
    if actual != expected:
        raise ValueError(f"{name} must be {expected!r}, got {actual!r}")


def is_count(value: Any, minimum: int = 0, maximum: float = math.inf) -> bool:
    return type(value) is int and minimum <= value <= maximum


@dataclass
class AllocationLimit:
    """Memory is reserved before it is allocated. `save` pads a file until its model fits.

    The byte counts that callers reserve are part of the format, and must not follow `sizeof`: a
    higher one would reject existing files.
    """

    max_bytes: float
    reserved_bytes: int = 0

    @classmethod
    def for_file(cls, size: int) -> Self:
        return cls(BASE_LIMIT_BYTES + BYTES_PER_FILE_BYTE * size)

    def reserve_bytes(self, n_bytes: int) -> None:
        self.reserved_bytes += n_bytes
        if n_bytes < 0 or self.reserved_bytes > self.max_bytes:
            raise ValueError(
                f"reserving {n_bytes} bytes exceeds the memory limit, {self.max_bytes}"
            )

    def compute_min_file_size(self) -> int:
        return math.ceil((self.reserved_bytes - BASE_LIMIT_BYTES) / BYTES_PER_FILE_BYTE)
