"""A folder on a disk or in object storage, in which files appear whole or not at all."""

import abc
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

T = TypeVar("T")

_SEAL = b', "seal": "'


class Store(abc.ABC):
    """A folder of files.

    Names are relative to the folder. A store holds no open file, so it may be forked or pickled.
    """

    url: str

    def __str__(self) -> str:
        return self.url

    @abc.abstractmethod
    def __truediv__(self, name: str) -> "Store":
        """The subfolder `name`."""

    def url_of(self, name: str) -> str:
        return f"{self.url}/{name}"

    @abc.abstractmethod
    def sizes(self, folder: str = "") -> dict[str, int]:
        """The size of each entry of `folder`; nothing if it does not exist."""

    @abc.abstractmethod
    def size(self, name: str) -> int | None:
        """A file's size in bytes, or None if a server does not say. Raises `FileNotFoundError`."""

    @abc.abstractmethod
    def with_file(self, name: str, work: Callable[[IO[bytes]], T]) -> T:
        """`work` on the opened file. After a passing fault it is done again from the start."""

    @abc.abstractmethod
    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytes:
        """The bytes of a file, or `size` of them from `offset`. Raises `FileNotFoundError`."""

    @abc.abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Writes a file, which appears whole or not at all."""

    @abc.abstractmethod
    def remove(self, name: str) -> None:
        """Removes a file, if it is there."""

    @abc.abstractmethod
    def move(self, name: str, target: str) -> None:
        """Renames a file, and replaces `target` if that exists."""

    @abc.abstractmethod
    def scratch(self) -> Path:
        """The local folder in which files are written before `publish`."""

    @abc.abstractmethod
    def publish(self, local: Path, name: str) -> None:
        """Moves a finished file from `scratch` into the folder."""

    def check_writable(self) -> None:  # noqa: B027
        """Raises `UsageError` if no set can be written to a place of this sort."""

    def write_draft(self, name: str, data: bytes) -> None:
        """Writes a file that nobody reads before it is moved, and that need not outlast a power cut."""
        self.write(name, data)

    def exists(self, name: str) -> bool:
        try:
            self.size(name)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def read_json(self, name: str) -> Any:
        """A file's JSON, or None if it is missing or is not JSON."""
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
        """Writes JSON whose last field, the seal, is a hash of all the bytes before it."""
        self.write(name, _sealed(json.dumps(fields).encode()[:-1]))

    def sha256(self, name: str) -> str | None:
        """A file's hash in hex, or None if it is missing."""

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
