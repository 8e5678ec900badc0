"""What every input becomes: records in a fixed order, and a reader for them."""

import dataclasses
import hashlib
import os
import re
import unicodedata
from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

from dataforge.core.errors import UsageError
from dataforge.core.sample import DatasetInfo, Failure, Sample
from dataforge.core.size import Size

_SPLIT_SYNONYMS = ({"train", "training"}, {"val", "valid", "validation"}, {"test", "testing"})
SPLIT_NAMES = frozenset[str]().union(*_SPLIT_SYNONYMS)


class Record(NamedTuple):
    key: str
    source: str  # the image's path, relative to `input`
    where: Any  # whatever else its reader needs to find it


class Reader(Protocol):
    """Small and picklable: it travels to every worker."""

    def read(self, record: Record, *, with_image: bool = True) -> Sample:
        """Upright and with train ids; `drawn` starts the sample's JSON. Raises `SampleError`.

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

    def unseen(self) -> str | None:
        """A location that the input needs and that this machine cannot see."""


@dataclasses.dataclass(frozen=True)
class Source:
    info: DatasetInfo
    reader: Reader
    records: list[Record]
    unpaired: list[Failure] = dataclasses.field(default_factory=list)
    origin: str | None = None  # of shards: see `Manifest.origin`

    def __post_init__(self) -> None:
        # In this order each shard mixes the whole dataset, and the first few are a fair sample.
        self.records.sort(key=lambda record: hashlib.blake2b(record.key.encode(), digest_size=8).digest())


def make_key(path: str) -> str:
    """ASCII without dots or spaces, at most 77 characters: the file's stem, and a hash of its whole path."""
    name = path.rpartition("/")[2]
    stem = unicodedata.normalize("NFKD", name.rpartition(".")[0] or name).encode("ascii", "ignore").decode()
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[:60] or "image"
    return f"{readable}-{hashlib.blake2b(os.fsencode(path), digest_size=8).hexdigest()}"


def choose_split(wanted: str | None, available: Collection[str], where: object) -> str:
    """By default `train`, or the only split if there is one."""
    if wanted is None and len(available) == 1:
        return next(iter(available))
    name = wanted or "train"
    synonyms = next((names for names in _SPLIT_SYNONYMS if name in names), set())
    for candidate in [name, *sorted(synonyms)]:
        if candidate in available:
            return candidate
    raise UsageError(f"{where} has no split '{name}'. Give `split` one of: {', '.join(available)}.")
