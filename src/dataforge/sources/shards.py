"""dataforge's own shards as input, so that kinds chain."""

import dataclasses
import json

from dataforge.errors import SampleError
from dataforge.imaging.decode import decode_image, decode_label
from dataforge.sample import NO_IMAGE, Sample
from dataforge.settings import Size
from dataforge.shards.manifest import MANIFEST
from dataforge.shards.reader import ShardSet
from dataforge.shards.store import Store
from dataforge.sources.source import Record, Source, choose_split


def open_shards(location: str, split: str | None) -> Source:
    shards = ShardSet(location)
    made = shards.manifest
    if split:
        choose_split(split, [made.split], location)
    records = [
        Record(entry.key, entry.source, (shard, entry._replace(pixels=[]))) for shard, entry in shards.all_entries()
    ]
    return Source(made.info, ShardReader(shards.store), records)


@dataclasses.dataclass(frozen=True)
class ShardReader:
    store: Store

    def read(self, record: Record, *, with_image: bool = True) -> Sample:
        shard, entry = record.where
        try:
            image = decode_image(self.store.read(shard.url, *entry.image)).pixels if with_image else NO_IMAGE
            label = decode_label(self.store.read(shard.url, *entry.label)).pixels if entry.label else None
            earlier = json.loads(self.store.read(shard.url, *entry.json))
        except (SampleError, OSError, ValueError) as error:
            raise SampleError(f"in {shard.url}: {error}") from None
        drawn = {name: earlier.pop(name) for name in ("source", "label_resized") if name in earlier}
        # Readers with a fixed schema cannot store an empty mapping.
        return Sample(record.key, image, label, drawn=drawn | ({"earlier": earlier} if earlier else {}))

    def size(self, record: Record) -> Size:
        return Size(*record.where[1].size)

    def stamp(self, record: Record) -> str:
        return record.where[0].sha256

    def unseen(self) -> str | None:
        return None if MANIFEST in self.store.sizes() else self.store.url
