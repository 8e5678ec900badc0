"""Reads a finished set sample by sample, straight from its tars. Needs no PyTorch."""

import bisect
import contextlib
import io
import itertools
import json
import os
import tarfile
from collections.abc import Iterator
from typing import Any

from dataforge.errors import DataforgeError, SampleError, UsageError, listed
from dataforge.imaging.decode import decode_image, decode_label, open_picture
from dataforge.imaging.labels import pixels_per_id
from dataforge.sample import Sample
from dataforge.shards.manifest import Manifest, ShardInfo
from dataforge.shards.receipt import Entry, Receipt, Span
from dataforge.shards.store import Store, open_store

REMEDY = "Copy the set again, or run the command that made it again."


class ShardSet:
    def __init__(self, location: str | os.PathLike[str]) -> None:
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
        """From the shard's receipt or, in a copy that left the hidden folder behind, from the tar itself."""
        receipt = Receipt.read(self.store, shard.url)
        if receipt and receipt.sha256 == shard.sha256:
            return receipt.entries
        with contextlib.suppress(tarfile.TarError, SampleError, ValueError, KeyError):
            if len(entries := list(self._scan(shard))) == shard.nsamples:
                return entries
        raise UsageError(f"{self.store.url_of(shard.url)} is damaged. {REMEDY}")

    def _scan(self, shard: ShardInfo) -> Iterator[Entry]:
        with self.store.open(shard.url) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            members = tar.getmembers()
        for key, group in itertools.groupby(members, lambda member: member.name.split(".")[0]):
            spans = {member.name.split(".")[1]: (member.offset_data, member.size) for member in group}
            size = open_picture(io.BytesIO(self.member(shard, spans["image"]))).size
            source = json.loads(self.member(shard, spans["json"]))["source"]
            label = spans.get("label")
            pixels = pixels_per_id(decode_label(self.member(shard, label)).pixels) if label else {}
            yield Entry(key, source, spans["image"], label, spans["json"], size, list(pixels.items()))

    def all_entries(self) -> Iterator[tuple[ShardInfo, Entry]]:
        for shard in self.shards:
            for entry in self.entries(shard):
                yield shard, entry

    def locate(self, index: int) -> tuple[ShardInfo, Entry]:
        number = bisect.bisect_right(self._starts, index) - 1
        shard = self.shards[number]
        if shard.url not in self._entries:
            self._entries[shard.url] = self.entries(shard)
        return shard, self._entries[shard.url][index - self._starts[number]]

    def member(self, shard: ShardInfo, span: Span) -> bytes:
        return self.store.read(shard.url, *span)

    def sample(self, index: int, *, with_label: bool = True) -> Sample:
        shard, entry = self.locate(index)
        label = self.member(shard, entry.label) if entry.label and with_label else None
        return self.decode(shard, entry, self.member(shard, entry.image), label)

    def decode(self, shard: ShardInfo, entry: Entry, image: bytes, label: bytes | None) -> Sample:
        try:
            return Sample(entry.key, decode_image(image).pixels, None if label is None else decode_label(label).pixels)
        except SampleError as error:
            raise DataforgeError(f"{entry.key} in {self.store.url_of(shard.url)}: {error}. {REMEDY}") from None

    def meta(self, index: int) -> dict[str, Any]:
        shard, entry = self.locate(index)
        return json.loads(self.member(shard, entry.json))


def wrong_sizes(store: Store, manifest: Manifest) -> dict[str, str]:
    """A tar that is cut between two members reads back short, with no error. Its size gives it away."""
    sizes = store.sizes()
    return {
        shard.url: f"{sizes[shard.url]} bytes, not {shard.filesize}" if shard.url in sizes else "missing"
        for shard in manifest.shardlist
        if sizes.get(shard.url) != shard.filesize
    }
