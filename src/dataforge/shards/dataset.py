"""Shards as a map-style PyTorch dataset."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data import Dataset
from torchvision import tv_tensors

from dataforge.core.sample import Sample
from dataforge.shards.reader import Location, common_classes, locate_among, open_together

Item = dict[str, Any]


class ShardDataset(Dataset[Any]):
    """One finished set, or several as one, as a map-style dataset. Paths and fsspec URLs both work.

    An item is a dict of `key` (str), `image` (uint8, 3 x H x W) and, if the set is labelled, `label` (uint8, H x W, 255
    = ignore). These are torchvision's `tv_tensors`, so its v2 transforms move both together. `transform` takes that
    dict and returns whatever the trainer wants.

    Example:
        data = dataforge.ShardDataset("out/voronoi", transform=v2.RandomCrop(512))
        loader = DataLoader(data, batch_size=4, shuffle=True)
    """

    def __init__(self, path: Location | Sequence[Location], transform: Callable[[Item], Any] | None = None) -> None:
        self.sets = open_together(path)
        self.transform = transform
        classes = common_classes(self.sets)
        self.classes = [label_class.name for label_class in classes]
        self.colours = [label_class.colour for label_class in classes]

    def __len__(self) -> int:
        return sum(map(len, self.sets))

    def __getitem__(self, index: int) -> Any:
        shards, within = locate_among(self.sets, index)
        item = as_item(shards.sample(within))
        return self.transform(item) if self.transform else item

    def meta(self, index: int) -> dict[str, Any]:
        """The sample's JSON: its `source`, and what was drawn for it."""
        shards, within = locate_among(self.sets, index)
        return shards.meta(within)


def as_item(sample: Sample) -> Item:
    """The dict that both readers give for a sample."""
    item = {"key": sample.key, "image": tv_tensors.Image(torch.from_numpy(sample.image).permute(2, 0, 1))}
    if sample.label is not None:
        item["label"] = tv_tensors.Mask(torch.from_numpy(sample.label))
    return item
