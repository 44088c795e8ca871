"""Replaces a file atomically."""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

ACL_ATTRIBUTE = "system.posix_acl_access"


def write_atomically(path: str | os.PathLike[str], chunks: Iterable[Any]) -> None:
    """Readers see the previous file or the complete new one. Otherwise, act as `open` would."""
    name = os.fspath(path)
    try:
        previous = os.stat(name)
    except FileNotFoundError:
        previous = None
    is_directory_name = os.path.basename(name) in ("", os.curdir, os.pardir)
    if is_directory_name or (previous and not stat.S_ISREG(previous.st_mode)):
        with open(name, "wb") as file:  # Writes to a pipe or a device, and rejects a directory.
            file.writelines(chunks)
        return
    if previous and not os.access(name, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)

    target = Path(os.path.realpath(name))
    temporary = target.with_name(f".treefast-{secrets.token_hex(8)}")
    opener = partial(os.open, mode=0o600 if previous else 0o666)
    try:
        with open(temporary, "xb", opener=opener) as file:
            file.writelines(chunks)
            file.flush()
            if previous:
                _copy_permissions(target, temporary)
            os.fsync(file.fileno())
        os.replace(temporary, target)
        _sync_directory(target.parent)
    except OSError as error:
        error.filename = name
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the owner, group, ACL and mode, as far as permitted, without widening access."""
    status = source.stat()
    # Separately, because only root may set the owner, while any member may set the group.
    for owner, group in (-1, status.st_gid), (status.st_uid, -1):
        with suppress(OSError, AttributeError):
            os.chown(destination, owner, group)
    mode = stat.S_IMODE(status.st_mode)
    if sys.platform == "linux":
        with _suppress_errno(errno.ENODATA, errno.ENOTSUP):
            os.removexattr(destination, ACL_ATTRIBUTE)  # Inherited from the directory.
        with _suppress_errno(errno.ENODATA, errno.ENOTSUP):
            os.setxattr(destination, ACL_ATTRIBUTE, os.getxattr(source, ACL_ATTRIBUTE))
    if destination.stat().st_gid != status.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # Its members had the bits of others.
    with suppress(PermissionError):  # Some file systems have no modes.
        destination.chmod(mode)


def _sync_directory(directory: Path) -> None:
    """Make a rename durable. Windows, unreadable directories and some file systems cannot."""
    with _suppress_errno(errno.EACCES, errno.EINVAL, errno.ENOTSUP):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _suppress_errno(*codes: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in codes:
            raise
