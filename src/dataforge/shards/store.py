"""A folder on a disk or in object storage, in which files appear whole or not at all."""

import abc
import contextlib
import errno
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dataforge.errors import UsageError
from dataforge.files import STATE_FOLDER, flush_to_disk, written_whole


class Store(abc.ABC):
    """Names are relative to the folder. A store holds no open file, so it may be forked or pickled."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Store":
        return open_store(self.url_of(name))

    def url_of(self, name: str) -> str:
        return f"{self.url}/{name}"

    @abc.abstractmethod
    def sizes(self, folder: str = "") -> dict[str, int]:
        """The size of each entry of `folder`; nothing if it does not exist."""

    @abc.abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    @abc.abstractmethod
    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytes: ...

    @abc.abstractmethod
    def write(self, name: str, data: bytes) -> None: ...

    @abc.abstractmethod
    def remove(self, name: str) -> None:
        """Does nothing if there is no such file."""

    @abc.abstractmethod
    def scratch(self) -> Path:
        """The local folder in which files are written before `publish`."""

    @abc.abstractmethod
    def publish(self, local: Path, name: str) -> None:
        """Moves a finished file from `scratch` into the folder."""

    def read_json(self, name: str) -> Any:
        """None if the file is missing or is not JSON."""
        try:
            return json.loads(self.read(name))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def write_json(self, name: str, value: Any, indent: int | None = None) -> None:
        self.write(name, json.dumps(value, indent=indent).encode() + b"\n")

    def sha256(self, name: str) -> str | None:
        """None if the file is missing."""
        checksum = hashlib.sha256()
        try:
            with self.open(name) as file:
                while block := file.read(1 << 20):
                    checksum.update(block)
        except FileNotFoundError:
            return None
        return checksum.hexdigest()


class DiskStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.url = str(self.path)

    def sizes(self, folder: str = "") -> dict[str, int]:
        sizes = {}
        with (
            contextlib.suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self.path / folder) as entries,
        ):
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):  # another run may be renaming it
                    sizes[entry.name] = entry.stat().st_size
        return sizes

    def open(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytes:
        with self.open(name) as file:
            file.seek(offset)
            return file.read(-1 if size is None else size)

    def write(self, name: str, data: bytes) -> None:
        with written_whole(self.path / name) as temporary:
            temporary.write_bytes(data)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def scratch(self) -> Path:
        return self.path / STATE_FOLDER / "tmp"

    def publish(self, local: Path, name: str) -> None:
        flush_to_disk(local)
        local.replace(self.path / name)


class ObjectStore(Store):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        """Looked up at each use: fsspec keeps one client per process, and a client does not survive a fork."""
        import fsspec

        try:
            client = fsspec.filesystem(self.url.partition("://")[0], use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UsageError(f'Cannot use {self.url}: {error}. The extras "s3" and "gs" add those.') from None
        try:
            yield client
        except FileNotFoundError:
            raise
        except Exception as error:  # each client library has error types of its own
            raise OSError(errno.EIO, str(error), self.url) from error

    def sizes(self, folder: str = "") -> dict[str, int]:
        with contextlib.suppress(FileNotFoundError), self._client() as client:
            entries = client.ls(self.url_of(folder), detail=True)
            return {entry["name"].rstrip("/").rpartition("/")[2]: entry["size"] for entry in entries}
        return {}

    def open(self, name: str) -> IO[bytes]:
        with self._client() as client:
            return client.open(self.url_of(name), "rb", block_size=16 << 20)

    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytes:
        span = {} if size is None else {"start": offset, "end": offset + size}
        with self._client() as client:
            return client.cat_file(self.url_of(name), **span)

    def write(self, name: str, data: bytes) -> None:
        with self._client() as client:
            client.pipe_file(self.url_of(name), data)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._client() as client:
            client.rm_file(self.url_of(name))

    def scratch(self) -> Path:
        name = hashlib.sha256(f"{Path.home()} {self.url}".encode()).hexdigest()[:16]
        return Path(tempfile.gettempdir()) / f"dataforge-{name}"

    def publish(self, local: Path, name: str) -> None:
        with self._client() as client:
            client.put_file(str(local), self.url_of(name))
        local.unlink(missing_ok=True)


def open_store(location: str | os.PathLike[str]) -> Store:
    """`location` is a path or an fsspec URL."""
    text = os.fspath(location).removeprefix("file://")
    return ObjectStore(text) if "://" in text else DiskStore(Path(text))
