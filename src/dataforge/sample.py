"""A sample in memory, the classes that its label refers to, and the dataset that it comes from."""

import colorsys
import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dataforge.settings import Size

IGNORE = 255
NOT_IN_SYNTHIA = ("terrain", "truck", "train")
NO_IMAGE = np.empty((0, 0, 3), np.uint8)

Colour = tuple[int, int, int]


class LabelClass(NamedTuple):
    name: str
    colour: Colour


@dataclasses.dataclass(frozen=True)
class Sample:
    key: str
    image: np.ndarray  # uint8, H x W x 3, RGB
    label: np.ndarray | None = None  # uint8, H x W, train ids or IGNORE
    planned: Any = None  # what `Kind.plan` fixed for this sample
    drawn: dict[str, Any] = dataclasses.field(default_factory=dict)  # goes into the sample's JSON
    content: str = ""  # a hash of the files that it was read from
    uses: dict[str, str] = dataclasses.field(default_factory=dict)  # by name: see `Kind.content_of`

    def replace(self, **changes: Any) -> "Sample":
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass(frozen=True)
class DatasetInfo:
    name: str
    layout: str
    split: str
    labelled: bool
    classes: tuple[LabelClass, ...]  # empty if nobody has named them
    kinds: tuple[dict[str, Any], ...] = ()  # already applied to it, first to last
    size: Size = Size(1024, 1024)  # of a typical image


def distinct_colour(index: int) -> Colour:
    """Steps of the golden ratio keep neighbouring indices far apart in hue."""
    red, green, blue = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.85 - index % 3 * 0.2, 0.95 - index % 2 * 0.3)
    return round(red * 255), round(green * 255), round(blue * 255)


def coloured(names: Iterable[str]) -> tuple[LabelClass, ...]:
    return tuple(LabelClass(name, distinct_colour(index)) for index, name in enumerate(names))


def unnamed_classes(count: int) -> tuple[LabelClass, ...]:
    return coloured(f"class {id}" for id in range(count))


def paint_label(label: np.ndarray, colours: Iterable[Colour]) -> np.ndarray:
    """uint8 H x W x 3. Ids without a colour are black."""
    palette = np.zeros((256, 3), np.uint8)
    for index, colour in enumerate(colours):
        palette[index] = colour
    return palette[label]
