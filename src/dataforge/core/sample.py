"""A sample in memory, the classes that its label refers to, and the dataset that it comes from."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from dataforge.core.classes import LabelClass, unnamed_classes
from dataforge.core.size import Size

NO_IMAGE = np.empty((0, 0, 3), np.uint8)


@dataclasses.dataclass(frozen=True)
class Sample:
    """One image with its label, as it passes from a dataset through a kind into a shard.

    Example:
        def apply_one(self, sample: Sample) -> Sample:
            return sample.replace(image=255 - sample.image)
    """

    key: str
    image: np.ndarray  # uint8, H x W x 3, RGB
    label: np.ndarray | None = None  # uint8, H x W, train ids or IGNORE
    planned: Any = None  # what `Kind.plan` fixed for this sample
    drawn: dict[str, Any] = dataclasses.field(default_factory=dict)  # goes into the sample's JSON
    content: str = ""  # a hash of the files that it was read from
    uses: dict[str, str] = dataclasses.field(default_factory=dict)  # by name: see `Kind.content_of`
    target: int | None = None  # the class of the whole image, if the dataset is one of class folders

    def replace(self, **changes: Any) -> "Sample":
        """A copy with other values for some fields."""
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass(frozen=True)
class DatasetInfo:
    """What is known of one split of a dataset, without its samples."""

    name: str
    layout: str
    split: str
    labelled: bool
    classes: tuple[LabelClass, ...]  # empty if nobody has named them
    kinds: tuple[dict[str, Any], ...] = ()  # already applied to it, first to last
    size: Size = Size(1024, 1024)  # of a typical image
    # From the profile of a known dataset:
    channel_mean: tuple[float, ...] = ()  # of its images, in 0..1
    absent_classes: tuple[str, ...] = ()  # those of `classes` that it does not have
    # From a user's own dataset:
    unnamed_count: int = 0  # how many classes its masks have, if `classes` is empty
    has_targets: bool = False  # `classes` are those of whole images: see `Sample.target`
    structure: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)  # see `Manifest.structure`
    coding: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)  # see `Manifest.coding`

    @property
    def shown_classes(self) -> tuple[LabelClass, ...]:
        """`classes`, or as many as it has under the names that a manifest gives them."""
        return self.classes or unnamed_classes(self.unnamed_count)


class Failure(NamedTuple):
    """A file that gave no sample, and why."""

    source: str
    reason: str

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"
