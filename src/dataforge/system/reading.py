"""Reading a user's files, on disks that may fail for a moment."""

import errno
import hashlib
import os
import stat
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

from dataforge.core.errors import StorageError, UsageError

T = TypeVar("T")

_PASSING_ERRORS = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE, errno.ENOTCONN}
_PAUSES = (0.1, 0.5, 2, 5, 10)  # seconds


def with_file(path: str | Path, work: Callable[[IO[bytes]], T]) -> T:
    """`work` on the opened file. A pipe or a device is refused, since reading it might never end.

    A network disk's passing errors are outlasted. If they stay, that is a `StorageError`.
    """
    pauses = iter(_PAUSES)
    while True:
        try:
            with open(
                path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))
            ) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise OSError(errno.EINVAL, "it is a pipe or a device, not a file", str(path))
                return work(file)
        except OSError as error:
            if error.errno not in _PASSING_ERRORS:
                raise
            if not (pause := next(pauses, None)):
                raise StorageError(
                    f"Cannot read {path}: {error.strerror}. Check that disk, and run this again."
                ) from error
            time.sleep(pause)


def sha256_of(path: str | Path) -> str:
    """A user's file's hash in hex, read as `with_file` reads."""
    return with_file(path, lambda file: hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]


def stamp_of(path: str) -> tuple[int, ...]:
    """Size, time of writing, time of any change, and inode. No tool can keep the last two while it changes a file."""
    status = os.stat(path)  # noqa: PTH116 - a Path would cost more than the call
    changed = status.st_ctime_ns
    if changed % 10**9 == 0 and abs((now := time.time_ns()) - changed) < 2 * 10**9:
        changed = now  # this disk counts whole seconds, so the file may yet change within this one
    return status.st_size, status.st_mtime_ns, changed, status.st_ino


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = " A path with backslashes needs 'single quotes'." if "\\" in read_text(path) else ""
        raise UsageError(f"{path} is not valid TOML: {error}.{hint}") from None
