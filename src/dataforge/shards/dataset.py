"""Shards as a map-style PyTorch dataset."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data import Dataset

from dataforge.errors import UsageError
from dataforge.sample import Sample
from dataforge.shards.reader import ShardSet

Location = str | os.PathLike[str]
Item = dict[str, Any]


class ShardDataset(Dataset[Any]):
    """One finished set, or several as one. Paths and fsspec URLs both work.

    An item is a dict of `key` (str), `image` (uint8, 3 x H x W) and, if the set is labelled, `label`
    (uint8, H x W, 255 = ignore). `transform` takes that dict and returns whatever the trainer wants.
    """

    def __init__(self, path: Location | Sequence[Location], transform: Callable[[Item], Any] | None = None) -> None:
        self.sets = open_together(path)
        self.transform = transform
        self.classes = self.sets[0].manifest.class_names
        self.colours = [label_class.colour for label_class in self.sets[0].manifest.classes]

    def __len__(self) -> int:
        return sum(map(len, self.sets))

    def __getitem__(self, index: int) -> Any:
        shards, within = self._locate(index)
        item = as_item(shards.sample(within))
        return self.transform(item) if self.transform else item

    def meta(self, index: int) -> dict[str, Any]:
        """The sample's JSON: its `source`, and what was drawn for it."""
        shards, within = self._locate(index)
        return shards.meta(within)

    def _locate(self, index: int) -> tuple[ShardSet, int]:
        within = range(len(self))[index]
        for shards in self.sets:
            if within < len(shards):
                break
            within -= len(shards)
        return shards, within


def as_item(sample: Sample) -> Item:
    item = {"key": sample.key, "image": torch.from_numpy(sample.image).permute(2, 0, 1)}
    if sample.label is not None:
        item["label"] = torch.from_numpy(sample.label)
    return item


def open_together(path: Location | Sequence[Location]) -> list[ShardSet]:
    """Opens sets that are to be read as one, so their labels must mean the same."""
    sets = [ShardSet(location) for location in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not sets:
        raise UsageError("No set was named. Give at least one folder of shards.")
    for other in sets[1:]:
        first, second = sets[0].manifest, other.manifest
        if first.labelled != second.labelled:
            raise UsageError(f"Only one of {sets[0].store} and {other.store} has labels, so they cannot be mixed.")
        if first.labelled and first.class_names != second.class_names:
            raise UsageError(f"{sets[0].store} and {other.store} have different classes, so they cannot be mixed.")
    return sets
