"""A zip as a dataset's root. Nothing is unpacked to disk."""

import errno
import functools
import io
import os
import threading
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from dataforge.core.errors import UsageError
from dataforge.datasets.tree import T, Tree
from dataforge.system.listing import is_clutter
from dataforge.system.reading import stamp_of

LARGEST_DIRECTORY = 512 << 20  # bytes of the zip's list of its files, which is some four million of them
LARGEST_MEMBER = 2 << 30  # bytes of one file, unpacked
_ENCRYPTED = 1  # among a member's flags
_OPENING = threading.Lock()


class _Archive(NamedTuple):
    file: zipfile.ZipFile
    members: dict[str, zipfile.ZipInfo]  # by their paths from the dataset's root
    wrapper: str  # the one folder that holds them all, if there is one


class ZipTree(Tree):
    """The files of a zip. If one folder holds them all, that is the root, as it would be after unpacking."""

    def __init__(self, path: Path) -> None:
        self.path, self.url = path, str(path)
        self._version = stamp_of(self.url)[:2]

    @property
    def _archive(self) -> _Archive:
        with _OPENING:
            return _open_archive(self.url, self._version, os.getpid())

    @property
    def name(self) -> str:
        return self._archive.wrapper or self.path.stem

    @property
    def place(self) -> str:
        return str(self.path.resolve())

    def with_file(self, file: str, work: Callable[[IO[bytes]], T]) -> T:
        return work(io.BytesIO(self.read(file)))

    def read(self, file: str, offset: int = 0, size: int = -1) -> bytes:
        member = self._member(file)
        if size < 0 and member.file_size > LARGEST_MEMBER:
            raise OSError(errno.EFBIG, f"it unpacks to over the limit of {LARGEST_MEMBER >> 30} GB", self.url_of(file))
        try:
            with self._archive.file.open(member) as opened:
                opened.seek(offset)
                return opened.read(member.file_size if size < 0 else size)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise OSError(errno.EBADMSG, f"it cannot be unpacked ({error})", self.url_of(file)) from None

    def stamp(self, file: str) -> tuple[int, ...]:
        member = self._member(file)
        return member.file_size, member.CRC, *self._version

    def size(self, file: str) -> int:
        return self._member(file).file_size

    def unreachable_path(self) -> str | None:
        return None if self.path.is_file() else self.url

    def _list(self) -> list[str]:
        return sorted(self._archive.members)

    def _member(self, file: str) -> zipfile.ZipInfo:
        if member := self._archive.members.get(file):
            return member
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url_of(file))


class _LimitedFile(io.FileIO):
    """zipfile reads the whole directory in one call, and that is the moment to refuse it."""

    is_listing = True

    def read(self, size: int | None = -1) -> bytes:
        if self.is_listing and (size or 0) > LARGEST_DIRECTORY:
            raise UsageError(
                f"{self.name} lists its files in over the limit of {LARGEST_DIRECTORY >> 20} MB. Unpack it."
            )
        return super().read(-1 if size is None else size)


@functools.lru_cache(maxsize=2)
def _open_archive(path: str, version: tuple[int, ...], process: int) -> _Archive:
    """Opened once in each `process`, since a forked one would share the file's position."""
    file = _LimitedFile(path)
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UsageError(f"{path} is not a whole zip ({error}). Download or copy it again.") from None
    file.is_listing = False
    members = {}
    for member in archive.infolist():
        name = member.filename.replace("\\", "/").removeprefix("./")
        parts = name.split("/")
        if ".." in parts or not parts[0] or (":" in parts[0] and PureWindowsPath(name).drive):
            if name in ("", "/"):
                continue
            raise UsageError(f"{path} holds {member.filename}, which leads out of the dataset. Nothing was read.")
        if member.flag_bits & _ENCRYPTED:
            raise UsageError(f"{path} needs a password. Unpack it, and give `input` the folder.")
        if parts[-1] and not any(map(is_clutter, parts)):
            if name in members:
                raise UsageError(f"{path} holds {name} twice. Unpack it, and give `input` the folder.")
            members[name] = member
    tops = {name.partition("/")[0] for name in members}
    wrapper = tops.pop() if len(tops) == 1 and all("/" in name for name in members) else ""
    inner = {name.removeprefix(f"{wrapper}/"): member for name, member in members.items()}
    return _Archive(archive, inner, wrapper)
