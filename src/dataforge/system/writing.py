"""Writing files so that they appear whole or not at all."""

import contextlib
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dataforge.core.errors import UsageError

_TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{16}\.tmp")


@contextlib.contextmanager
def written_whole(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a hidden name to write to, and renames it to `path`. Safe when several processes do so at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield temporary
        if durable:
            flush_to_disk(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Removes what `written_whole` was writing in `folder` when its process was killed. No other may be at work."""
    for path in folder.glob(".*.tmp"):
        if _TEMPORARY_NAME.fullmatch(path.name):
            path.unlink(missing_ok=True)


def output_folder(path: str | Path, option: str = "`output`") -> Path:
    """Creates the folder, and makes sure that it can be written to. `option` names it in the error."""
    if "://" in str(path):
        raise UsageError(f"{option} {path} must be a folder on a disk.")
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"0")
    except OSError as error:
        raise UsageError(
            f"Cannot use {option} {path}: {error.strerror}. Give a folder that you can write to."
        ) from None
    return folder


def flush_to_disk(path: Path) -> None:
    """Waits until the file would outlast a power cut."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
