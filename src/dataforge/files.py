"""Local files: listing pictures, reading users' text, writing whole, and the cache folder."""

import contextlib
import errno
import os
import re
import secrets
import stat
import tempfile
import time
import tomllib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import platformdirs

from dataforge.errors import StorageError, UsageError

T = TypeVar("T")

ASSETS = Path(__file__).parent / "assets"
STATE_FOLDER = ".dataforge"
# HEIC cannot be read, but is listed so that it fails by name instead of going missing.
IMAGE_EXTENSIONS = frozenset(
    {
        ".png",
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".webp",
        ".avif",
        ".gif",
        ".jp2",
        ".tif",
        ".tiff",
        ".bmp",
        ".ppm",
        ".pgm",
        ".pbm",
        ".pnm",
        ".j2k",
        ".jpx",
        ".heic",
    }
)
# These fail by name too, unless a readable picture of the same name lies beside them, as cameras and editors save both.
_UNREADABLE_EXTENSIONS = frozenset(
    ".heif .jxl .exr .hdr .psd .tga .dcm .dng .cr2 .cr3 .nef .arw .raf .orf .rw2".split()  # noqa: SIM905
)
_PASSING_ERRORS = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE, errno.ENOTCONN}
_PAUSES = (0.1, 0.5, 2, 5, 10)  # seconds
_TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{16}\.tmp")


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("DATAFORGE_CACHE") or platformdirs.user_cache_dir("dataforge")) / name


def list_files(
    folder: Path, extensions: Collection[str] = IMAGE_EXTENSIONS, *, without: Path | None = None
) -> list[str]:
    """Sorted paths, relative to `folder`, of the files at any depth that have one of `extensions`.

    Hidden files, archive clutter and dataforge's own output are passed over. A folder that several links
    lead to is listed once, under its real name if it has one here.
    """
    found: list[str] = []
    unreadable: list[str] = []
    seen = {os.path.realpath(without)} if without else set()
    real, linked = [""], list[str]()
    while real or linked:
        prefix = real.pop() if real else linked.pop(0)
        if (target := os.path.realpath(folder / prefix)) in seen:
            continue
        seen.add(target)
        if prefix and (folder / prefix / STATE_FOLDER).is_dir():
            continue
        subfolders = []
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith(".") or name == "__MACOSX":
                    continue
                if entry.is_dir():
                    subfolders.append((name, entry.is_symlink()))
                elif (extension := name[name.rfind(".") :].lower()) in extensions:
                    found.append(prefix + name)
                elif extension in _UNREADABLE_EXTENSIONS and extensions is IMAGE_EXTENSIONS:
                    unreadable.append(prefix + name)
                elif "." not in name and entry.is_symlink():
                    entry.stat()  # raises for a link to a folder that is gone, such as an unmounted disk
        for name, is_link in sorted(subfolders):
            (linked if is_link else real).append(f"{prefix}{name}/")
    stems = {path.rpartition(".")[0] for path in found} if unreadable else set()
    return sorted(found + [path for path in unreadable if path.rpartition(".")[0] not in stems])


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


def printable(path: str) -> str:
    """`path` as valid Unicode: a file name may hold bytes that are not UTF-8, which JSON readers refuse."""
    return os.fsencode(path).decode(errors="backslashreplace")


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


def output_folder(path: str | Path, option: str = "--output") -> Path:
    """Creates the folder, and makes sure that it can be written to."""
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
    with path.open("rb+") as file:
        os.fsync(file.fileno())
