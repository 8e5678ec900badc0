"""A folder on a disk."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO

from dataforge.shards.store import Store, T
from dataforge.system.locations import STATE_FOLDER
from dataforge.system.reading import with_file
from dataforge.system.writing import flush_to_disk, written_whole


class DiskStore(Store):
    """A folder on a local or a network disk. `Store` explains its methods."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.url = str(self.path)

    def __truediv__(self, name: str) -> "DiskStore":
        return DiskStore(self.path / name)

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
