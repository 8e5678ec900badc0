"""Reads a finished set sample by sample, straight from its tars. Needs no PyTorch."""

import bisect
import contextlib
import io
import itertools
import json
import os
import tarfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dataforge.core.classes import LabelClass
from dataforge.core.errors import DataforgeError, SampleError, StorageError, UsageError
from dataforge.core.sample import NO_IMAGE, Sample
from dataforge.core.wording import listed
from dataforge.imaging.decode import decode_image, decode_label, open_picture
from dataforge.imaging.labels import pixels_per_id
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import Manifest, ShardInfo
from dataforge.shards.receipt import Entry, Receipt, Span
from dataforge.shards.store import Store
from dataforge.system.machine import usable_cores
from dataforge.system.threads import map_ahead

Location = str | os.PathLike[str]

_REQUESTS_AT_ONCE = 16
REMEDY = "Copy the set again, or run the command that made it again."


class ShardSet:
    """A finished set, whose samples are numbered in the order of its shards. Raises `UsageError` if it is not whole."""

    def __init__(self, location: Location) -> None:
        self.store = open_store(location)
        self.manifest = Manifest.read(self.store)
        self.shards = self.manifest.shardlist
        if wrong := [f"{name}: {problem}" for name, problem in wrong_sizes(self.store, self.manifest).items()]:
            raise UsageError(f"{self.store} is damaged. {REMEDY}{listed(wrong)}")
        self._starts = [0, *itertools.accumulate(shard.nsamples for shard in self.shards)]
        self._entries: dict[str, list[Entry]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def entries(self, shard: ShardInfo) -> list[Entry]:
        """A shard's samples, from its receipt or, in a copy that left the hidden folder behind, from the tar itself."""
        if receipt := receipt_of(self.store, shard):
            return receipt.entries
        with contextlib.suppress(tarfile.TarError, SampleError, ValueError, KeyError):
            if len(entries := list(self._scan(shard))) == shard.nsamples:
                return entries
        raise UsageError(f"{self.store.url_of(shard.url)} is damaged. {REMEDY}")

    def _scan(self, shard: ShardInfo) -> Iterator[Entry]:
        members = self.store.with_file(shard.url, lambda file: tarfile.TarFile(fileobj=file).getmembers())
        for key, group in itertools.groupby(members, lambda member: member.name.split(".")[0]):
            spans = {member.name.split(".")[1]: (member.offset_data, member.size) for member in group}
            image = next(iter(spans.values()))
            size = open_picture(io.BytesIO(self.member(shard, image))).size
            target = int(self.member(shard, spans["cls"])) if "cls" in spans else None
            source = json.loads(self.member(shard, spans["json"]))["source"]
            label = spans.get("label")
            pixels = pixels_per_id(decode_label(self.member(shard, label)).pixels) if label else {}
            yield Entry(key, source, image, label, spans["json"], size, list(pixels.items()), target)

    def all_entries(self) -> Iterator[tuple[ShardInfo, Entry]]:
        for shard in self.shards:
            for entry in self.entries(shard):
                yield shard, entry

    def locate(self, index: int) -> tuple[ShardInfo, Entry]:
        """Where sample number `index` is."""
        number = bisect.bisect_right(self._starts, index) - 1
        shard = self.shards[number]
        if shard.url not in self._entries:
            self._entries[shard.url] = self.entries(shard)
        return shard, self._entries[shard.url][index - self._starts[number]]

    def member(self, shard: ShardInfo, span: Span) -> bytes:
        """The bytes of one file in a tar."""
        return self.store.read(shard.url, *span)

    def sample(self, index: int, *, with_label: bool = True) -> Sample:
        """Sample number `index`, decoded."""
        shard, entry = self.locate(index)
        label = self.member(shard, entry.label) if entry.label and with_label else None
        return self.decode(shard, entry, self.member(shard, entry.image), label)

    def label(self, index: int) -> np.ndarray:
        """Its label alone: uint8, H x W."""
        shard, entry = self.locate(index)
        assert entry.label, "the set is unlabelled"
        return np.asarray(self.decode(shard, entry, None, self.member(shard, entry.label)).label)

    def decode(self, shard: ShardInfo, entry: Entry, image: bytes | None, label: bytes | None) -> Sample:
        """A sample from the bytes of its members. Raises `DataforgeError` if they are damaged."""
        try:
            pixels = NO_IMAGE if image is None else decode_image(image).pixels
            ids = None if label is None else decode_label(label).pixels
            return Sample(entry.key, pixels, ids, target=entry.target)
        except SampleError as error:
            raise DataforgeError(f"{entry.key} in {self.store.url_of(shard.url)}: {error}. {REMEDY}") from None

    def meta(self, index: int) -> dict[str, Any]:
        """The JSON of sample number `index`."""
        shard, entry = self.locate(index)
        try:
            return dict(json.loads(self.member(shard, entry.json)))
        except (ValueError, TypeError):
            raise DataforgeError(
                f"The JSON of {entry.key} in {self.store.url_of(shard.url)} is damaged. {REMEDY}"
            ) from None


def receipt_of(store: Store, shard: ShardInfo) -> Receipt | None:
    """The shard's receipt, or None unless that is intact and describes the tar that the manifest lists."""
    try:
        receipt = Receipt.read(store, shard.url)
    except StorageError as error:
        if not error.denied:  # credentials that may not list are told this of a file that is missing
            raise
        return None
    return receipt if receipt and (receipt.sha256, len(receipt.entries)) == (shard.sha256, shard.nsamples) else None


def wrong_hashes(store: Store, manifest: Manifest) -> dict[str, str]:
    """Each tar whose SHA-256 is not the manifest's, with what is wrong. This reads them all."""
    hashes = map_ahead(store.sha256, [shard.url for shard in manifest.shardlist], usable_cores())
    return {shard.url: "wrong SHA-256" for shard, found in zip(manifest.shardlist, hashes) if found != shard.sha256}


def wrong_sizes(store: Store, manifest: Manifest) -> dict[str, str]:
    """Each tar that is missing or has another size than the manifest's, with what is wrong.

    A tar that is cut between two members reads back short, with no error. Its size gives it away.
    """
    try:
        listing = store.sizes()
    except StorageError as error:
        if not error.denied:
            raise
        listing = {}

    def problem(shard: ShardInfo) -> str | None:
        try:
            size = listing[shard.url] if shard.url in listing else store.size(shard.url)
        except FileNotFoundError:
            return "missing"
        return None if size in (None, shard.filesize) else f"{size} bytes, not {shard.filesize}"

    problems = map_ahead(problem, manifest.shardlist, 0 if listing else _REQUESTS_AT_ONCE)
    return {shard.url: found for shard, found in zip(manifest.shardlist, problems) if found}


def open_labelled(location: Location, option: str) -> ShardSet:
    """Opens a set that must have labels. `option` names it in the error."""
    shards = ShardSet(location)
    if shards.manifest.has_targets:
        raise UsageError(f"{option} {location} has a class for each image, and no masks. Only those can be used here.")
    if not shards.manifest.labelled or not shards.manifest.classes:
        raise UsageError(f"{option} {location} has no labels. Make it from a labelled split, or with `labels`.")
    return shards


def open_together(path: Location | Sequence[Location]) -> list[ShardSet]:
    """Opens sets that are to be read as one."""
    sets = [ShardSet(location) for location in ([path] if isinstance(path, str | os.PathLike) else path)]
    common_classes(sets)
    return sets


def common_classes(sets: Sequence[ShardSet]) -> tuple[LabelClass, ...]:
    """The classes of sets that are read as one. Refuses sets whose labels do not mean the same."""
    if not sets:
        raise UsageError("No set was named. Give at least one folder of shards.")
    first = sets[0].manifest
    for other in sets[1:]:
        both = f"{sets[0].store} and {other.store}"
        if (first.labelled, first.has_targets) != (other.manifest.labelled, other.manifest.has_targets):
            raise UsageError(f"Only one of {both} has labels, so they cannot be mixed.")
        unnamed = first.has_unnamed_classes and other.manifest.has_unnamed_classes
        if (first.labelled or first.has_targets) and not unnamed and first.class_names != other.manifest.class_names:
            raise UsageError(f"{both} have different classes, so they cannot be mixed.")
    return max((shards.manifest.classes for shards in sets), key=len)


def locate_among(sets: Sequence[ShardSet], index: int) -> tuple[ShardSet, int]:
    """The set that holds sample `index` of them all, and its index there."""
    within = range(sum(map(len, sets)))[index]
    for shards in sets:
        if within < len(shards):
            break
        within -= len(shards)
    return shards, within
