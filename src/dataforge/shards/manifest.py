"""`manifest.json`, which marks a set as finished and is also a wids index."""

import dataclasses
import json
import re
from typing import Any, NamedTuple, Self

from dataforge.core.classes import LabelClass, unnamed_classes
from dataforge.core.errors import UsageError
from dataforge.core.hashing import digest
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.core.wording import counted, listed
from dataforge.shards.receipt import RECEIPTS, Receipt
from dataforge.shards.store import Store
from dataforge.system.locations import STATE_FOLDER

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SHARD_NAME = re.compile(r"[\w.+-]+-[0-9a-f]{8}-\d{6,}\.tar")


class ShardInfo(NamedTuple):
    """One tar of a set, under the names that wids uses."""

    url: str  # the file's name
    nsamples: int
    filesize: int
    sha256: str


@dataclasses.dataclass(frozen=True)
class Manifest:
    """What a finished set holds, and how it was made. `docs/shard-format.md` explains each field."""

    name: str
    hash: str
    dataset: str
    layout: str
    split: str
    labelled: bool
    kinds: list[dict[str, Any]]  # every kind applied so far, first to last, with its settings
    settings: dict[str, Any]
    classes: tuple[LabelClass, ...]
    failures: list[Failure]
    versions: dict[str, str]
    shardlist: list[ShardInfo]
    # Version 0.1 wrote none of these:
    contents: list[str] = dataclasses.field(default_factory=list)  # for each shard, a hash of its input files
    origin: str | None = None  # a hash of the files that the first kind read, if that is known
    has_targets: bool = False  # `classes` are those of whole images, which each sample has as its `cls`
    structure: dict[str, Any] = dataclasses.field(default_factory=dict)  # what the source's exporter needs
    coding: dict[str, Any] = dataclasses.field(default_factory=dict)  # how the source's masks were read

    @property
    def samples(self) -> int:
        return sum(shard.nsamples for shard in self.shardlist)

    @property
    def class_names(self) -> list[str]:
        return [label_class.name for label_class in self.classes]

    @property
    def has_unnamed_classes(self) -> bool:
        """Whether nobody has named its classes. They are then only those up to the highest id that it holds."""
        return self.classes == unnamed_classes(len(self.classes))

    @property
    def info(self) -> DatasetInfo:
        """The set as a dataset that further kinds can be applied to."""
        info = DatasetInfo(self.dataset, self.layout, self.split, self.labelled, self.classes, tuple(self.kinds))
        return dataclasses.replace(info, has_targets=self.has_targets, structure=self.structure, coding=self.coding)

    @property
    def identity(self) -> dict[str, str]:
        """What a run records of the sets that it was trained on."""
        return {name: getattr(self, name) for name in ("dataset", "layout", "split", "name", "hash")}

    @property
    def content(self) -> str:
        """A hash of all its shards' bytes."""
        return digest([shard.sha256 for shard in self.shardlist])[:16]

    def to_json(self) -> dict[str, Any]:
        named = {name: [row._asdict() for row in getattr(self, name)] for name in ("classes", "failures", "shardlist")}
        fields = {"format_version": FORMAT_VERSION, "wids_version": 1, **vars(self), **named}
        return fields | {"seal": _seal(fields)}

    def write(self, store: Store) -> None:
        store.write_json(MANIFEST, self.to_json(), indent=1)

    @classmethod
    def read(cls, store: Store) -> Self:
        """Raises `UsageError` with the reason if there is no intact one, as for an unfinished set."""
        stored = store.read_json(MANIFEST)
        if not isinstance(stored, dict) or "format_version" not in stored:
            raise _no_manifest(store)
        if stored["format_version"] != FORMAT_VERSION:
            raise UsageError(f"{store} has shard format {stored['format_version']}. Upgrade dataforge to read it.")
        try:
            fields = {field.name: stored[field.name] for field in dataclasses.fields(cls) if field.name in stored}
            fields["classes"] = tuple(LabelClass(c["name"], tuple(c["colour"])) for c in stored["classes"])
            fields["failures"] = [Failure(**failure) for failure in stored["failures"]]
            fields["shardlist"] = [ShardInfo(**shard) for shard in stored["shardlist"]]
            manifest = cls(**fields)
            intact = stored["seal"] == _seal(stored) if "seal" in stored else manifest._lists_every_sample()
            intact &= all(SHARD_NAME.fullmatch(shard.url) for shard in manifest.shardlist)
        except (KeyError, TypeError, ValueError, AttributeError):
            intact = False
        if not intact:
            raise UsageError(f"{store.url_of(MANIFEST)} is damaged or was edited. Run the command that made it again.")
        return manifest

    def _lists_every_sample(self) -> bool:
        """For a manifest without a seal. Its failures may also name files that were never samples."""
        planned = int(self.settings["samples"].partition(":")[0])
        return not self.contents and self.samples <= planned <= self.samples + len(self.failures)


def _seal(fields: dict[str, Any]) -> str:
    return digest({name: value for name, value in json.loads(json.dumps(fields)).items() if name != "seal"})[:16]


def holds_shards(store: Store) -> bool:
    """Whether dataforge wrote a set here, finished or not."""
    names = store.sizes()
    return STATE_FOLDER in names or any(map(SHARD_NAME.fullmatch, names))


def sets_within(store: Store) -> list[str]:
    """The subfolders that hold a finished set."""
    names = [name for name in sorted(store.sizes()) if not name.startswith(".")]
    return [name for name in names[:1000] if MANIFEST in store.sizes(name)]


def variants_within(store: Store) -> list[str]:
    """The sets of a folder that holds nothing but a set in each subfolder, as that of all the corruptions does."""
    if holds_shards(store) or not (sets := sets_within(store)):
        return []
    others = [name for name in store.sizes() if name not in sets and name != "README.md" and not name.startswith(".")]
    if unfinished := [name for name in others if holds_shards(store / name)]:
        raise _no_manifest(store / unfinished[0])
    return [] if any(store.sizes(name) for name in others) else sets


def _no_manifest(store: Store) -> UsageError:
    if store.url.endswith((".tar", MANIFEST)):
        return UsageError(f"{store} is one file of a set. Give its folder.")
    if store.exists(MANIFEST) and holds_shards(store):
        return UsageError(f"{store.url_of(MANIFEST)} is damaged. Run the command that made it again.")
    if holds_shards(store):
        receipts = [Receipt.read(store, name.removesuffix(".json")) for name in sorted(store.sizes(RECEIPTS))]
        samples = sum(len(receipt.entries) for receipt in receipts if receipt)
        failures = [f"failed: {failure}" for receipt in receipts if receipt for failure in receipt.failures]
        return UsageError(
            f"{store} is unfinished: it has {counted(samples, 'sample')} so far, and no valid {MANIFEST}. "
            f"Run the command that made it again.{listed(failures)}"
        )
    if inner := sets_within(store):
        return UsageError(f"{store} holds several sets. Name one of them, such as {store.url_of(inner[0])}.")
    return UsageError(f"There are no dataforge shards in {store}. Make them with `dataforge generate`.")
