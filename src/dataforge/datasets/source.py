"""What every input becomes: splits, each with its records in a fixed order and a reader for them."""

import dataclasses
import functools
import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from dataforge.core.sample import DatasetInfo, Failure, Sample
from dataforge.core.size import Size
from dataforge.core.wording import printable
from dataforge.datasets.options import InputOptions
from dataforge.datasets.splits import WHOLE, same_split, split_in, splits_by_folder
from dataforge.datasets.tree import Tree, folder_of
from dataforge.system.progress import Progress

ANNOTATION = "annotation"  # the field of a sample's JSON from which `export` writes the source's own annotation files
_NOT_IN_KEYS = re.compile(r"[^A-Za-z0-9_-]+")


class Record(NamedTuple):
    """One sample, before it is read."""

    key: str
    source: str  # the image's path, relative to `input`
    where: Any  # whatever else its reader needs to find it
    target: int | None = None  # see `Sample.target`
    block: str = ""  # records that can only be read together name the same block


class Reader(Protocol):
    """Reads records. It is small and picklable, since it travels to every worker."""

    def read(self, record: Record, *, with_image: bool = True) -> Sample:
        """The sample, upright and with train ids. Its `drawn` starts the sample's JSON. Raises `SampleError`.

        Without the image, `image` is `NO_IMAGE` and the label keeps its own size.
        """

    def size(self, record: Record) -> Size:
        """The image's size, without decoding it. Raises `SampleError`."""

    def content(self, record: Record) -> str:
        """`Sample.content`, without decoding. Raises `SampleError`."""

    def stamp(self, record: Record, *, brief: bool = False) -> Any:
        """Changes when the record's files do, and may also when they do not. `brief` is what version 0.1 recorded."""

    @property
    def place(self) -> str:
        """Where the input lies."""

    @property
    def meaning(self) -> str:
        """A hash of how it turns the same files into a sample."""

    def unreachable_path(self) -> str | None:
        """A location that the input needs and that this machine cannot see."""


@dataclasses.dataclass(frozen=True)
class Source:
    """One split of a dataset, listed but not read."""

    info: DatasetInfo
    reader: Reader
    records: list[Record]
    unpaired: list[Failure] = dataclasses.field(default_factory=list)
    origin: str | None = None  # of shards: see `Manifest.origin`
    doubt: str | None = None  # why some of its samples are sure to fail, with the remedy
    # What a set's hash must cover of how it is read, besides the layout and the classes:
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)

    def shuffled(self) -> "Source":
        """With the records in the order in which each shard mixes the dataset, and the first few are a fair sample."""
        records = sorted(self.records, key=lambda record: _scrambled(record.block) + _scrambled(record.key))
        return dataclasses.replace(self, records=records)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """All the splits of an input. Each is listed only when it is called."""

    format: str  # in words, for the user
    splits: Mapping[str, Callable[[], Source]]
    outsider: str | None = None  # an image that lies in none of the splits, which `all` then holds too

    def with_each_split(self, change: Callable[[Source], Source]) -> "Dataset":
        """The same dataset, with `change` applied to a split when that is listed."""

        def changed(name: str) -> Source:
            return change(self.splits[name]())

        return dataclasses.replace(self, splits={name: functools.partial(changed, name) for name in self.splits})


class Input(NamedTuple):
    """What a format is opened with."""

    tree: Tree
    options: InputOptions
    progress: Progress


def divided(format: str, whole: Source, path_of: Callable[[Record], str]) -> Dataset:
    """`whole` in the splits that its folders name. `path_of` gives the path by which a record is placed."""
    folders = [path[: path.rfind("/") + 1] for path in map(path_of, whole.records)]
    split_of = splits_by_folder({f"{folder}_" for folder in folders})
    parts: dict[str, list[Record]] = {}
    for record, folder in zip(whole.records, folders):
        parts.setdefault(split_of[folder] or WHOLE, []).append(record)

    def source(name: str) -> Source:
        def is_own(failure: Failure) -> bool:
            return name == WHOLE or same_split(split_in(folder_of(failure.source)) or name, name)

        info, unpaired = dataclasses.replace(whole.info, split=name), list(filter(is_own, whole.unpaired))
        return dataclasses.replace(whole, info=info, records=parts.get(name, []), unpaired=unpaired)

    outsider = min(record.source for record in parts[WHOLE]) if WHOLE in parts and len(parts) > 1 else None
    return Dataset(format, {name: functools.partial(source, name) for name in sorted(parts) or [WHOLE]}, outsider)


def make_record(source: str, where: Any, target: int | None = None, block: str = "") -> Record:
    """The record of the image at the path `source`."""
    return Record(make_key(source), printable(source), where, target, block)


def make_key(path: str) -> str:
    """ASCII without dots or spaces, at most 77 characters: the file's stem, and a hash of its whole path."""
    name = path.rpartition("/")[2]
    stem = unicodedata.normalize("NFKD", name.rpartition(".")[0] or name).encode("ascii", "ignore").decode()
    readable = _NOT_IN_KEYS.sub("_", stem).strip("_-")[:60] or "image"
    return f"{readable}-{hashlib.blake2b(os.fsencode(path), digest_size=8).hexdigest()}"


def _scrambled(text: str) -> bytes:
    return hashlib.blake2b(os.fsencode(text), digest_size=8).digest() if text else b""
