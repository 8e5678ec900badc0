"""From a path or a URL to its store."""

import os
from pathlib import Path

from dataforge.core.errors import UsageError
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.object_store import ObjectStore
from dataforge.shards.store import Store


def open_store(location: str | os.PathLike[str]) -> Store:
    """The store at a path or an fsspec URL. Nothing is read or created yet."""
    text = os.fspath(location).removeprefix("file://")
    if not text:
        raise UsageError("A folder's name is empty. For the working folder, give a dot.")
    if "://" not in text:
        return DiskStore(Path(text))
    return ObjectStore(text)
