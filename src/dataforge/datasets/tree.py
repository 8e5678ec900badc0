"""A dataset's files, in a folder or in object storage, by their paths from its root.

Formats find a file only among a tree's own paths, so nothing that an annotation names can lie outside it.
"""

import abc
import fnmatch
import functools
import io
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from dataforge.core.errors import UsageError
from dataforge.shards.object_store import ObjectStore
from dataforge.system.listing import IMAGE_EXTENSIONS, all_files, extension_of, is_clutter, with_extensions
from dataforge.system.reading import stamp_of, with_file

T = TypeVar("T")

LARGEST_TEXT = 16 << 20  # bytes of a class file, a split's list or a YOLO label


class Storage(Protocol):
    """Where a reader gets its files. It is small and picklable, and `str(file)` names a file for the user."""

    def with_file(self, file: Any, work: Callable[[IO[bytes]], T]) -> T:
        """`work` on the opened file. Raises `OSError`."""

    def stamp(self, file: Any) -> tuple[Any, ...]:
        """Changes whenever the file does. Raises `OSError`."""

    @property
    def place(self) -> str:
        """Where it lies."""

    def unreachable_path(self) -> str | None:
        """Its location, if this machine cannot see it."""


class Tree(abc.ABC):
    """A `Storage` whose files can be listed. A folder's path is empty for the root, and otherwise ends in a slash."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __getstate__(self) -> dict[str, Any]:
        """Workers get no listing."""
        listings = ("paths", "pictures", "_others", "_children", "_versions")
        return {name: value for name, value in vars(self).items() if name not in listings}

    @abc.abstractmethod
    def with_file(self, file: str, work: Callable[[IO[bytes]], T]) -> T:
        """`work` on the opened file. Raises `OSError`."""

    @abc.abstractmethod
    def stamp(self, file: str) -> tuple[Any, ...]:
        """Changes whenever the file does."""

    @abc.abstractmethod
    def size(self, file: str) -> int:
        """A file's size in bytes."""

    @abc.abstractmethod
    def unreachable_path(self) -> str | None:
        """Its location, if this machine cannot see it."""

    @abc.abstractmethod
    def _list(self) -> list[str]:
        """The sorted paths of all the files that are not clutter."""

    @property
    def place(self) -> str:
        return self.url

    @property
    def name(self) -> str:
        """The dataset's name."""
        return self.place.rpartition("/")[2]

    @functools.cached_property
    def paths(self) -> list[str]:
        """Every file, sorted."""
        return self._list()

    @functools.cached_property
    def pictures(self) -> list[str]:
        """Every image and mask, sorted."""
        return with_extensions(self.paths)

    def url_of(self, path: str) -> str:
        return f"{self.url}/{path}".rstrip("/")

    def files(self, extensions: Collection[str], folder: str = "") -> list[str]:
        """The files at any depth of `folder` that have one of `extensions`, relative to it."""
        if not folder and IMAGE_EXTENSIONS.isdisjoint(extensions):
            return with_extensions(self._others, extensions)
        return with_extensions([path[len(folder) :] for path in self.paths if path.startswith(folder)], extensions)

    @functools.cached_property
    def _others(self) -> list[str]:
        """Every format looks among the files that are no pictures, which are few where pictures are millions."""
        return [path for path in self.paths if extension_of(path) not in IMAGE_EXTENSIONS]

    def children(self, folder: str) -> Collection[str]:
        """The names of the files and folders that lie directly in `folder`."""
        return self._children.get(folder, ())

    @functools.cached_property
    def _children(self) -> dict[str, set[str]]:
        children: dict[str, set[str]] = {}
        for path in self.paths:
            folder = ""
            for name in path.split("/"):
                children.setdefault(folder, set()).add(name)
                folder += f"{name}/"
        return children

    def exists(self, path: str) -> bool:
        """Whether a file or a folder is there."""
        path = path.rstrip("/")
        return path.rpartition("/")[2] in self.children(folder_of(path))

    def glob(self, pattern: str, folder: str = "") -> Iterator[str]:
        """The paths that match `pattern` from `folder`. A star stays within one name."""
        first, _, rest = pattern.partition("/")
        if set(first).isdisjoint("*?["):
            names = [first] if self.exists(folder + first) else []
        else:
            names = sorted(fnmatch.filter(self.children(folder), first))
        for name in names:
            yield from self.glob(rest, f"{folder}{name}/") if rest else [folder + name]

    def read(self, file: str, offset: int = 0, size: int = -1) -> bytes:
        """The bytes of a file, or `size` of them from `offset`."""

        def read_span(opened: IO[bytes]) -> bytes:
            opened.seek(offset)
            return opened.read(size)

        return self.with_file(file, read_span)

    def read_within(self, file: str, limit: int) -> bytes:
        """The bytes of a file that describes the dataset. Raises `UsageError` if it has more than `limit`."""
        if (size := self.size(file)) > limit:
            raise UsageError(f"{self.url_of(file)} has {size >> 20} MB, which is over the limit of {limit >> 20} MB.")
        return self.read(file)

    def read_text(self, file: str, limit: int = LARGEST_TEXT) -> str:
        try:
            return self.read_within(file, limit).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise UsageError(f"{self.url_of(file)} is not UTF-8 text. Save it as UTF-8.") from None

    def read_lines(self, file: str) -> list[str]:
        """The lines that are not blank, stripped."""
        return [line.strip() for line in self.read_text(file).splitlines() if line.strip()]


class FolderTree(Tree):
    """A folder on a disk, but for the folder `without`. With `only`, it holds that one file of the folder."""

    def __init__(self, path: Path, *, without: Path | None = None, only: str | None = None) -> None:
        self.path, self.url, self._without, self._only = path, str(path), without, only

    def without(self, folder: Path) -> "FolderTree":
        return FolderTree(self.path, without=folder, only=self._only)

    def with_file(self, file: str, work: Callable[[IO[bytes]], T]) -> T:
        return with_file(f"{self.url}/{file}", work)

    def stamp(self, file: str) -> tuple[int, ...]:
        return stamp_of(f"{self.url}/{file}")

    def size(self, file: str) -> int:
        return self.stamp(file)[0]

    def unreachable_path(self) -> str | None:
        # An empty folder is a mount point with nothing mounted.
        return None if self.path.is_dir() and any(self.path.iterdir()) else self.url

    @property
    def place(self) -> str:
        return str(self.path.resolve())

    @property
    def name(self) -> str:
        return self._only.partition(".")[0] if self._only else super().name

    def _list(self) -> list[str]:
        return [self._only] if self._only else all_files(self.path, without=self._without)

    # A known dataset is found without listing whatever else its folder holds.

    def files(self, extensions: Collection[str], folder: str = "") -> list[str]:
        return with_extensions(all_files(self.path / folder), extensions) if folder else super().files(extensions)

    def children(self, folder: str) -> Collection[str]:
        if self._only:
            return super().children(folder)
        try:
            return [name for name in os.listdir(self.path / folder) if not is_clutter(name)]  # noqa: PTH208
        except OSError:
            return ()

    def exists(self, path: str) -> bool:
        return super().exists(path) if self._only else (self.path / path).exists()


class RemoteTree(Tree):
    """A folder in object storage. With `only`, it holds that one file of the folder, and needs no listing."""

    def __init__(self, store: ObjectStore, *, only: str | None = None) -> None:
        self._store, self.url, self._only = store, store.url, only

    def with_file(self, file: str, work: Callable[[IO[bytes]], T]) -> T:
        # `work` stays outside the request, which would take any error of its own for the server's.
        with io.BufferedReader(_RemoteFile(self._store, file), 1 << 20) as opened:
            return work(opened)

    def read(self, file: str, offset: int = 0, size: int = -1) -> bytes:
        return self._store.read(file, offset, None if size < 0 else size)

    def stamp(self, file: str) -> tuple[int, str]:
        return self._versions[file]

    def size(self, file: str) -> int:
        return self._versions[file][0]

    def unreachable_path(self) -> str | None:
        return None

    def _list(self) -> list[str]:
        return sorted(path for path in self._versions if not any(map(is_clutter, path.split("/"))))

    @functools.cached_property
    def _versions(self) -> dict[str, tuple[int, str]]:
        return self._store.versions(self._only)


class _RemoteFile(io.RawIOBase):
    """A file that makes one request for each read."""

    def __init__(self, store: ObjectStore, name: str) -> None:
        self._store, self._name, self._position = store, name, 0
        self._size = store.size(name) or 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self._size)

    def _next(self, most: int) -> bytes:
        size = min(most, self._size - self._position)
        data = self._store.read(self._name, self._position, size) if size > 0 else b""
        self._position += len(data)
        return data


def folder_of(path: str) -> str:
    """The folder that holds a file or another folder, with its slash."""
    return path[: path.rstrip("/").rfind("/") + 1]


def name_of(path: str) -> str:
    """The last part of a file's or a folder's path."""
    return path.rstrip("/").rpartition("/")[2]


def tails(reference: str) -> list[str]:
    """A path as an annotation file gives it, and then without each of its first folders in turn.

    Such paths often begin on their author's disk, and only their end is in the dataset.
    """
    parts = [part for part in reference.replace("\\", "/").split("/") if part not in ("", ".")]
    return ["/".join(parts[start:]) for start in range(len(parts)) if ".." not in parts[start:]]
