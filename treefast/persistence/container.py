"""The binary layout of a file: a header, the data section, the document and a checksum."""

import os
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np

from treefast import _versions

MAGIC = b"\x89TREEFAST\r\n\x1a"
HEADER = struct.Struct("<12sIQQ")  # magic, version, bytes of data, bytes of document
CHECKSUM = struct.Struct("<I")


class FileContents(NamedTuple):
    """`document` is compressed JSON, whose array records refer to slices of `data`."""

    version: int
    data: np.ndarray
    document: bytes


def pack(contents: FileContents, min_size: int) -> list[Any]:
    """Return the file's chunks, with zeros after the data to reach at least `min_size` bytes."""
    version, data, document = contents
    padding = bytes(max(min_size - HEADER.size - len(data) - len(document) - CHECKSUM.size, 0))
    header = HEADER.pack(MAGIC, version, len(data) + len(padding), len(document))
    chunks: list[Any] = [header, data, padding, document]
    return [*chunks, _compute_checksum(chunks)]


def read_contents(path: str) -> tuple[FileContents, int]:
    """Return the contents of an intact file, and its size."""
    with open(path, "rb") as file:
        header = file.read(HEADER.size)
        if len(header) < HEADER.size or not header.startswith(MAGIC):
            raise ValueError(f"{path!r} is not a file that treefast.save wrote, or is truncated.")
        _, version, n_data, n_document = HEADER.unpack(header)
        if version > _versions.VERSION:
            raise ValueError(
                f"{path!r} is in format {version}, which is newer than this release's format "
                f"{_versions.VERSION}. Upgrade treefast to load it."
            )
        size = os.fstat(file.fileno()).st_size
        expected = HEADER.size + n_data + n_document + CHECKSUM.size
        if size != expected:
            raise ValueError(
                f"{path!r} is truncated or corrupt: it has {size:,} bytes, not {expected:,}."
            )
        data = np.empty(n_data, np.uint8)
        file.readinto(data.data)
        document = file.read(n_document)
        if file.read() != _compute_checksum([header, data, document]):
            raise ValueError(f"{path!r} is corrupt: its checksum does not match its contents.")
    return FileContents(version, data, document), size


def _compute_checksum(chunks: list[Any]) -> bytes:
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return CHECKSUM.pack(checksum)
