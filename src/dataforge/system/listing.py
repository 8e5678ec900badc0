"""Finding a user's files in a folder."""

import os
from collections.abc import Collection
from pathlib import Path

from dataforge.system.locations import STATE_FOLDER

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


def list_files(
    folder: Path, extensions: Collection[str] = IMAGE_EXTENSIONS, *, without: Path | None = None
) -> list[str]:
    """Those of `all_files` that have one of `extensions`."""
    return with_extensions(all_files(folder, without=without), extensions)


def with_extensions(paths: Collection[str], extensions: Collection[str] = IMAGE_EXTENSIONS) -> list[str]:
    """Those of `paths` that end in one of `extensions`, in any case. They come sorted."""
    found = [path for path in paths if extension_of(path) in extensions]
    if extensions is IMAGE_EXTENSIONS and len(found) < len(paths):
        unreadable = [path for path in paths if extension_of(path) in _UNREADABLE_EXTENSIONS]
        stems = set(map(without_extension, found)) if unreadable else set()
        found += [path for path in unreadable if without_extension(path) not in stems]
    return sorted(found)


def extension_of(path: str) -> str:
    """The last dot and what follows it, in lower case."""
    return path[path.rfind(".") :].lower()


def without_extension(path: str) -> str:
    return path.rpartition(".")[0]


def is_clutter(name: str) -> bool:
    """Whether a file or a folder is hidden, or was added by an archiver."""
    return name.startswith(".") or name == "__MACOSX"


def all_files(folder: Path, *, without: Path | None = None) -> list[str]:
    """Sorted paths, relative to `folder`, of the files at any depth, but for those in the folder `without`.

    Clutter and dataforge's own shards are passed over. A folder that several links lead to is listed once, under its
    real name if it has one here.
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
                if is_clutter(name):
                    continue
                if entry.is_dir():
                    subfolders.append((name, entry.is_symlink()))
                elif "." in name:
                    found.append(prefix + name)
                elif entry.is_symlink():
                    entry.stat()  # raises for a link to a folder that is gone, such as an unmounted disk
        for name, is_link in sorted(subfolders):
            (linked if is_link else real).append(f"{prefix}{name}/")
    return sorted(found)
