"""dataforge's own shards as input, so that kinds chain."""

import dataclasses
import json

from dataforge.core.errors import SampleError, StorageError, UsageError
from dataforge.core.hashing import content_digest
from dataforge.core.sample import NO_IMAGE, Sample
from dataforge.core.size import Size
from dataforge.datasets.options import InputOptions
from dataforge.datasets.source import ANNOTATION, Dataset, Record, Source
from dataforge.imaging.decode import decode_image, decode_label
from dataforge.shards.manifest import MANIFEST
from dataforge.shards.reader import ShardSet
from dataforge.shards.store import Store


def open_shards(options: InputOptions) -> Dataset:
    """A finished set, whose one split is that of its source."""
    refuse_raw_options(options)
    shards = ShardSet(str(options.input))
    made = shards.manifest

    def source() -> Source:
        records = [
            Record(entry.key, entry.source, (shard, entry._replace(pixels=[])), entry.target)
            for shard, entry in shards.all_entries()
        ]
        return Source(made.info, ShardReader(shards.store), records, origin=made.origin)

    return Dataset("dataforge's shards", {made.split: source})


def refuse_raw_options(options: InputOptions) -> None:
    """Shards hold train ids, so these options would do nothing."""
    for name in InputOptions.options().keys() - {"input", "split", "layout"}:
        if getattr(options, name):
            raise UsageError(f"`{name}` describes a raw dataset, but {options.input} holds shards. Leave it out.")


@dataclasses.dataclass(frozen=True)
class ShardReader:
    """The `Reader` of records whose `where` is a shard and its entry."""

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
        drawn = {name: earlier.pop(name) for name in ("source", "label_resized", ANNOTATION) if name in earlier}
        # Readers with a fixed schema cannot store an empty mapping.
        drawn |= {"earlier": earlier} if earlier else {}
        drawn = {"source": record.source} | drawn
        return Sample(record.key, image, label, drawn=drawn, content=content_digest(*members), target=record.target)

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

    @property
    def meaning(self) -> str:
        return ""

    def size(self, record: Record) -> Size:
        return Size(*record.where[1].size)

    def stamp(self, record: Record, *, brief: bool = False) -> str:
        return record.where[0].sha256

    def unreachable_path(self) -> str | None:
        return None if self.store.exists(MANIFEST) else self.store.url
