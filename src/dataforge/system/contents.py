"""Knowing a file or a folder by what it holds, wherever it lies."""

import functools
from collections.abc import Iterator
from pathlib import Path

from dataforge.core.errors import UsageError
from dataforge.core.hashing import digest
from dataforge.system.reading import sha256_of, stamp_of


def content_of_path(path: Path, option: str) -> str:
    """A hash of a file's bytes, or of the names and bytes of all the files in a folder but the hidden ones."""
    try:
        if not path.is_dir():
            return f"sha256:{_hashed(path, stamp_of(str(path)))[:16]}"
        names = sorted(_visible_files(path, seen=set()))
        hashes = [(file.relative_to(path).as_posix(), _hashed(file, stamp_of(str(file)))) for file in names]
        return f"{len(hashes)} files:{digest(hashes)[:16]}"
    except OSError as error:
        raise UsageError(f"Cannot read `{option}` {error.filename or path}: {error.strerror}.") from None


def _visible_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links, but enters no folder twice."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _visible_files(path, seen)


@functools.lru_cache(maxsize=1 << 17)
def _hashed(path: Path, stamp: tuple[int, ...]) -> str:
    """Cached while the file's `stamp` stays, since a job asks for its identity several times."""
    return sha256_of(path)
