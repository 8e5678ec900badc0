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
