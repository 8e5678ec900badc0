"""The receipt that is kept for each shard: what it was made from, what it holds, and where."""

import dataclasses
import tarfile
from typing import NamedTuple, Self

from dataforge.core.sample import Failure
from dataforge.shards.store import Store
from dataforge.system.locations import STATE_FOLDER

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
    target: int | None = None  # the class of the whole image


class Provenance(NamedTuple):
    """What a shard is about to be made from, besides the content of its files."""

    inputs: str  # a shortcut: a fingerprint of `plan`, and of the files' sizes, times and inodes
    plan: str  # a fingerprint of the kind's final settings, and of what was planned for the samples
    place: str  # a hash of where the input lies


@dataclasses.dataclass(frozen=True)
class Receipt:
    """What one shard was made from, and what it holds."""

    inputs: str  # as in `Provenance`
    filesize: int  # 0 if every sample failed, so that there is no tar
    sha256: str
    failures: list[Failure]
    entries: list[Entry]
    # Version 0.1 wrote none of these:
    plan: str = ""
    places: list[str] = dataclasses.field(default_factory=list)  # where this content has been seen
    contents: list[str] | None = None  # for each entry, a hash of its input files
    uses: dict[str, str] = dataclasses.field(default_factory=dict)  # the kind's own files, such as paintings
    versions: dict[str, str] = dataclasses.field(default_factory=dict)  # of what made it

    @classmethod
    def read(cls, store: Store, shard: str) -> Self | None:
        """The receipt of the tar named `shard`, or None if it is missing or damaged."""
        fields = store.read_sealed(f"{RECEIPTS}/{shard}.json")
        if fields is None:
            return None
        try:
            sealed = fields.pop("seal", None)
            fields["failures"] = [Failure(*failure) for failure in fields["failures"]]
            fields["entries"] = [Entry(*entry) for entry in fields["entries"]]
            receipt = cls(**fields)
            return receipt if sealed or (receipt.contents is None and receipt._spans_fill_the_tar()) else None
        except (KeyError, TypeError, ValueError):
            return None

    def write(self, store: Store, shard: str) -> None:
        store.write_sealed(f"{RECEIPTS}/{shard}.json", vars(self))

    def with_versions(self, versions: dict[str, str]) -> Self:
        return dataclasses.replace(self, versions=versions)

    def _spans_fill_the_tar(self) -> bool:
        """Each member follows a header, and is padded to a whole block. Two empty blocks end the tar."""
        end = 0
        for entry in self.entries:
            for offset, size in filter(None, (entry.image, entry.label, entry.json)):
                if offset != end + tarfile.BLOCKSIZE:
                    return False
                end = offset + size + -size % tarfile.BLOCKSIZE
        return self.filesize == (end and end + 2 * tarfile.BLOCKSIZE)


def is_done(store: Store, shard: str, inputs: str) -> bool:
    """Whether `shard` was made from `inputs`, lacks no sample, and still has the bytes that were written."""
    receipt = Receipt.read(store, shard)
    if receipt is None or receipt.inputs != inputs or receipt.failures:
        return False
    return store.sha256(shard) == receipt.sha256
