"""dataforge's own shards as input, so that kinds chain."""

import dataclasses
import json

from dataforge.core.errors import SampleError, StorageError
from dataforge.core.hashing import content_digest
from dataforge.core.sample import NO_IMAGE, Sample
from dataforge.core.size import Size
from dataforge.datasets.source import Record, Source, choose_split
from dataforge.imaging.decode import decode_image, decode_label
from dataforge.shards.manifest import MANIFEST
from dataforge.shards.reader import ShardSet
from dataforge.shards.store import Store


def open_shards(location: str, split: str | None) -> Source:
    shards = ShardSet(location)
    made = shards.manifest
    if split:
        choose_split(split, [made.split], location)
    records = [
        Record(entry.key, entry.source, (shard, entry._replace(pixels=[]))) for shard, entry in shards.all_entries()
    ]
    return Source(made.info, ShardReader(shards.store), records, origin=made.origin)


@dataclasses.dataclass(frozen=True)
class ShardReader:
    store: Store

    def read(self, record: Record, *, with_image: bool = True) -> Sample:
        shard, entry = record.where
        members = self._members(record, with_image)
        try:
            image = decode_image(members[0]).pixels if with_image else NO_IMAGE
            label = decode_label(members[1]).pixels if entry.label else None
            earlier = dict(json.loads(members[2]))
        except (SampleError, ValueError, TypeError) as error:
            raise SampleError(f"in {shard.url}: {error}") from None
        drawn = {name: earlier.pop(name) for name in ("source", "label_resized") if name in earlier}
        # Readers with a fixed schema cannot store an empty mapping.
        drawn |= {"earlier": earlier} if earlier else {}
        return Sample(
            record.key, image, label, drawn={"source": record.source} | drawn, content=content_digest(*members)
        )

    def content(self, record: Record) -> str:
        return content_digest(*self._members(record, with_image=True))

    def _members(self, record: Record, with_image: bool) -> list[bytes]:
        """Image, label and JSON. The set was whole when it was opened, so failing to get them is no sample's fault."""
        shard, entry = record.where
        spans = entry.image if with_image else None, entry.label, entry.json
        try:
            return [self.store.read(shard.url, *span) if span else b"" for span in spans]
        except OSError as error:
            raise StorageError(
                f"Cannot read {self.store.url_of(shard.url)}: {error.strerror or 'it has gone'}."
            ) from error

    @property
    def place(self) -> str:
        return self.store.url

    def size(self, record: Record) -> Size:
        return Size(*record.where[1].size)

    def stamp(self, record: Record, *, brief: bool = False) -> str:
        return record.where[0].sha256

    def unseen(self) -> str | None:
        return None if self.store.exists(MANIFEST) else self.store.url
