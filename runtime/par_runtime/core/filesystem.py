"""Standard directories, and atomic replacement of files and directories."""

import ctypes
import errno
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ASSETS_DIRECTORY = Path(__file__).parent.parent / "assets"

# Arguments of Linux's renameat2
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def _sync_file(path: Path) -> None:
    """Flush `path` to disk, since after a power failure a rename may persist without the data."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield temporary_path
        _sync_file(temporary_path)
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _try_exchange_paths(first: Path, second: Path) -> bool:
    """Swap two paths atomically, and return whether that succeeded. It needs Linux."""
    if sys.platform != "linux":
        return False
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if renameat2 is None:
        return False
    status: int = renameat2(
        _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE
    )
    return status == 0


def replace_directory(staging_directory: Path, target_directory: Path) -> None:
    """Rename `staging_directory` to `target_directory`, atomically where that is supported.

    An existing `target_directory` is moved into the parent of `staging_directory`.
    """
    for path in staging_directory.iterdir():
        _sync_file(path)
    while True:  # Another process may be replacing the same directory.
        try:
            staging_directory.rename(target_directory)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        if _try_exchange_paths(staging_directory, target_directory):
            return
        with suppress(FileNotFoundError):
            target_directory.rename(staging_directory.with_name(uuid.uuid4().hex))


def get_cache_directory() -> Path:
    """Return `PAR_EDGE_CACHE`, or else par-edge's directory in the user's XDG cache."""
    if override := os.environ.get("PAR_EDGE_CACHE"):
        return Path(override)
    user_cache_directory = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(user_cache_directory) / "par-edge"
