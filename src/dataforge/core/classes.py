"""The classes that a label refers to, and their colours."""

import colorsys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

IGNORE = 255
Colour = tuple[int, int, int]


class LabelClass(NamedTuple):
    """A class. Its train id is its place among the dataset's classes."""

    name: str
    colour: Colour


def distinct_colour(index: int) -> Colour:
    """Steps of the golden ratio keep neighbouring indices far apart in hue."""
    red, green, blue = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.85 - index % 3 * 0.2, 0.95 - index % 2 * 0.3)
    return round(red * 255), round(green * 255), round(blue * 255)


def coloured(names: Iterable[str]) -> tuple[LabelClass, ...]:
    """Classes of these names, with colours that are easy to tell apart."""
    return tuple(LabelClass(name, distinct_colour(index)) for index, name in enumerate(names))


def unnamed_classes(count: int) -> tuple[LabelClass, ...]:
    """The classes of a dataset whose files do not name them: "class 0", "class 1" and so on."""
    return coloured(f"class {id}" for id in range(count))


def paint_label(label: np.ndarray, colours: Iterable[Colour]) -> np.ndarray:
    """A label in its classes' colours, as uint8 H x W x 3. Ids without a colour are black."""
    palette = np.zeros((256, 3), np.uint8)
    for index, colour in enumerate(colours):
        palette[index] = colour
    return palette[label]
