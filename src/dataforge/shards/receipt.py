"""The receipt that is kept for each shard: what it was made from, what it holds, and where."""

import dataclasses
from typing import NamedTuple, Self

from dataforge.files import STATE_FOLDER
from dataforge.shards.store import Store

RECEIPTS = f"{STATE_FOLDER}/shards"

Span = tuple[int, int]  # offset and size of a member's data in its tar


class Entry(NamedTuple):
    """One sample of a shard."""

    key: str
    source: str
    image: Span
    label: Span | None
    json: Span
    size: tuple[int, int]  # width, height
    pixels: list[tuple[int, int]]  # each label id that is present, with its count


class Failure(NamedTuple):
    source: str
    reason: str

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


@dataclasses.dataclass(frozen=True)
class Receipt:
    inputs: str  # fingerprint of the input files and of the plan
    filesize: int  # 0 if every sample failed, so that there is no tar
    sha256: str
    failures: list[Failure]
    entries: list[Entry]

    @classmethod
    def read(cls, store: Store, shard: str) -> Self | None:
        fields = store.read_json(f"{RECEIPTS}/{shard}.json")
        if fields is None:
            return None
        try:
            fields["failures"] = [Failure(*failure) for failure in fields["failures"]]
            fields["entries"] = [Entry(*entry) for entry in fields["entries"]]
            return cls(**fields)
        except (KeyError, TypeError):
            return None

    def write(self, store: Store, shard: str) -> None:
        store.write_json(f"{RECEIPTS}/{shard}.json", vars(self))


def is_done(store: Store, shard: str, inputs: str) -> bool:
    """Whether `shard` was made from `inputs`, lacks no sample, and still has the bytes that were written."""
    receipt = Receipt.read(store, shard)
    if receipt is None or receipt.inputs != inputs or receipt.failures:
        return False
    return store.sha256(shard) == receipt.sha256
