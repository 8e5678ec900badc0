"""What the driver sends to workers. Paths cross Ray; pixels never do."""

import dataclasses
from typing import Any

from dataforge.core.sample import DatasetInfo, Sample
from dataforge.core.size import with_shorter_side
from dataforge.datasets.source import ANNOTATION, Reader, Record
from dataforge.engine.options import JobOptions
from dataforge.engine.output import Output
from dataforge.imaging.geometry import centre_crop, resize_image, resize_label, size_of
from dataforge.kinds.base import Kind
from dataforge.shards.receipt import Provenance

_PIXELS_IN_FLIGHT = 40_000_000


@dataclasses.dataclass(frozen=True)
class Job:
    """One kind on one dataset: all that a worker needs besides its tasks."""

    kind: Kind
    options: JobOptions
    dataset: DatasetInfo
    reader: Reader
    outputs: dict[str, Output]  # by variant
    samples: int
    shards: int
    run_id: str

    def read(self, record: Record, *, with_image: bool = True) -> Sample:
        """The sample as the kind sees it: resized and cropped, after which the source's annotation does not fit."""
        resize, crop = self.options.resize, self.options.crop
        sample = self.reader.read(record, with_image=with_image or bool(resize or crop))
        image, label = sample.image, sample.label
        if resize:
            size = with_shorter_side(size_of(image), resize)
            image, label = resize_image(image, size), None if label is None else resize_label(label, size)
        if crop:
            image, label = centre_crop(image, crop), None if label is None else centre_crop(label, crop)
        drawn = sample.drawn | {ANNOTATION: ""} if ANNOTATION in sample.drawn and (resize or crop) else sample.drawn
        return sample.replace(image=image, label=label, drawn=drawn)

    def codec_threads(self, cores: int) -> int:
        """How many threads decode, and how many encode. Very large images get fewer, so that they fit in memory."""
        return max(1, min(cores, _PIXELS_IN_FLIGHT // (self.dataset.size.width * self.dataset.size.height)))

    def unreachable_path(self) -> str | None:
        """A location that the job needs and that this machine cannot see, if there is one."""
        missing = [str(path) for path in self.kind.needed_paths() if not path.exists()]
        missing += [output.store.url for output in self.outputs.values() if not output.is_claimed()]
        return self.reader.unreachable_path() or next(iter(missing), None)


@dataclasses.dataclass(frozen=True)
class Task:
    """One shard, in each variant that lacks it."""

    shard: int
    records: list[Record]
    planned: dict[str, Any]  # by key
    variants: list[str]
    provenance: dict[str, Provenance]  # by variant
    excluded: dict[str, str] = dataclasses.field(default_factory=dict)  # key -> why it fails without being tried
    trial: bool = False  # make the samples, but write nothing

    @property
    def images(self) -> int:
        return len(self.records) * len(self.variants)
