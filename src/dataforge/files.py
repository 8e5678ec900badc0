"""Local files: listing pictures, reading users' text, writing whole, and the cache folder."""

import contextlib
import os
import secrets
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import platformdirs

from dataforge.errors import UsageError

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
        ".heic",
    }
)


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
                elif name[name.rfind(".") :].lower() in extensions:
                    found.append(prefix + name)
                elif "." not in name and entry.is_symlink():
                    entry.stat()  # raises for a link to a folder that is gone, such as an unmounted disk
        for name, is_link in sorted(subfolders):
            (linked if is_link else real).append(f"{prefix}{name}/")
    return sorted(found)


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


def output_folder(path: str | Path, option: str = "--output") -> Path:
    """Creates it."""
    if "://" in str(path):
        raise UsageError(f"{option} {path} must be a folder on a disk.")
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"Cannot use {option} {path}: {error.strerror}. Give a folder that you can write to."
        ) from None
    return folder


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
