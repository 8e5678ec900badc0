"""A folder on a disk or in object storage, in which files appear whole or not at all."""

import abc
import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

from dataforge.errors import UsageError
from dataforge.files import STATE_FOLDER, flush_to_disk, with_file, written_whole

T = TypeVar("T")

_SEAL = b', "seal": "'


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
    def size(self, name: str) -> int | None:
        """None if a server does not say. Raises `FileNotFoundError`."""

    @abc.abstractmethod
    def with_file(self, name: str, work: Callable[[IO[bytes]], T]) -> T:
        """`work` on the opened file. After a passing fault it is done again from the start."""

    @abc.abstractmethod
    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytes: ...

    @abc.abstractmethod
    def write(self, name: str, data: bytes) -> None: ...

    @abc.abstractmethod
    def remove(self, name: str) -> None:
        """Does nothing if there is no such file."""

    @abc.abstractmethod
    def move(self, name: str, target: str) -> None:
        """Replaces `target`."""

    @abc.abstractmethod
    def scratch(self) -> Path:
        """The local folder in which files are written before `publish`."""

    @abc.abstractmethod
    def publish(self, local: Path, name: str) -> None:
        """Moves a finished file from `scratch` into the folder."""

    def check_writable(self) -> None:  # noqa: B027
        """Raises `UsageError` if no set can be written to a place of this sort."""

    def write_draft(self, name: str, data: bytes) -> None:
        """For a file that nobody reads before it is moved, and that need not outlast a power cut."""
        self.write(name, data)

    def exists(self, name: str) -> bool:
        try:
            self.size(name)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def read_json(self, name: str) -> Any:
        """None if the file is missing or is not JSON."""
        try:
            return json.loads(self.read(name))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def write_json(self, name: str, value: Any, indent: int | None = None) -> None:
        self.write(name, json.dumps(value, indent=indent).encode() + b"\n")

    def read_sealed(self, name: str) -> dict[str, Any] | None:
        """A JSON object, with `"seal"` if it has one and that matches. None if it is missing or damaged."""
        try:
            data = self.read(name)
            fields = json.loads(data)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if not isinstance(fields, dict) or ("seal" in fields and data != _sealed(data.rpartition(_SEAL)[0])):
            return None
        return fields

    def write_sealed(self, name: str, fields: dict[str, Any]) -> None:
        """As JSON whose last field is a hash of all the bytes before it."""
        self.write(name, _sealed(json.dumps(fields).encode()[:-1]))

    def sha256(self, name: str) -> str | None:
        """None if the file is missing."""

        def hashed(file: IO[bytes]) -> str:
            checksum = hashlib.sha256()
            while block := file.read(1 << 20):
                checksum.update(block)
            return checksum.hexdigest()

        try:
            return self.with_file(name, hashed)
        except FileNotFoundError:
            return None


def _sealed(body: bytes) -> bytes:
    return b'%s%s%s"}\n' % (body, _SEAL, hashlib.sha256(body).hexdigest()[:16].encode())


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

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    def with_file(self, name: str, work: Callable[[IO[bytes]], T]) -> T:
        return with_file(f"{self.url}/{name}", work)

    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytes:
        def read_span(file: IO[bytes]) -> bytes:
            file.seek(offset)
            return file.read(-1 if size is None else size)

        return self.with_file(name, read_span)

    def write_draft(self, name: str, data: bytes) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(data)

    def move(self, name: str, target: str) -> None:
        (self.path / name).replace(self.path / target)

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


def open_store(location: str | os.PathLike[str]) -> Store:
    """`location` is a path or an fsspec URL."""
    text = os.fspath(location).removeprefix("file://")
    if not text:
        raise UsageError("A folder's name is empty. For the working folder, give a dot.")
    if "://" not in text:
        return DiskStore(Path(text))
    from dataforge.shards.object_store import ObjectStore

    return ObjectStore(text)
