"""How a known dataset's folders are described."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from dataforge.core.classes import Colour, LabelClass
from dataforge.datasets.coding import Coding


class Labels(NamedTuple):
    """One kind of label file that a dataset comes with."""

    folder: str
    ending: str  # follows the name that the label shares with its image
    coding: Coding


class Palette(NamedTuple):
    """A marker for folder names that any dataset might have: a palette PNG with these entries."""

    pattern: str
    entries: Mapping[int, Colour] = {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    """Paths are relative to the root or to one of `wrappers`. `{split}` stands for the split's folder name."""

    name: str
    classes: tuple[LabelClass, ...]
    markers: tuple[str | Palette, ...]  # glob patterns, of which any one shows that the folders are this layout's
    # Where users put their own data into the same folders: patterns of which any one shows that it is the known data,
    evidence: tuple[str | Palette, ...] = ()
    telling_ids: tuple[int, ...] = ()  # or stored ids that show it together, if the masks' ids have gaps
    is_common: bool = False  # many tools write these folders, so own data in them is read like any other masks
    images: tuple[str, ...]  # the first that exists is used
    labels: tuple[Labels, ...]  # the first that has the most files is used
    exported: int = -1  # which of `labels` `dataforge export` writes
    image_suffix: str = ""  # between the shared name and the extension
    splits: Mapping[str, str] = dataclasses.field(default_factory=lambda: {s: s for s in ("train", "val", "test")})
    unlabelled: tuple[str, ...] = ("test",)
    parts: tuple[str, ...] = ("",)  # subfolders that the image folder and the label folder both have
    lists: tuple[str, ...] = ()  # text files that name a split's images; `dataforge export` writes the last
    wrappers: tuple[str, ...] = ()  # folders that archives unpack into


LONG_SPLITS = {"train": "training", "val": "validation", "test": "testing"}
