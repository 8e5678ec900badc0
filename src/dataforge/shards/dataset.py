"""Shards as a map-style PyTorch dataset."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data import Dataset
from torchvision import tv_tensors

from dataforge.core.sample import Sample
from dataforge.shards.reader import Location, ShardSet, common_classes, locate_among, open_together
from dataforge.shards.variants import checked_weights, choose_variant

Item = dict[str, Any]


class ShardDataset(Dataset[Any]):
    """One finished set, or several as one, as a map-style dataset. Paths and fsspec URLs both work.

    An item is a dict of `key` (str), `image` (uint8, 3 x H x W) and, if the set is labelled, `label` (uint8, H x W, 255
    = ignore). These are torchvision's `tv_tensors`, so its v2 transforms move both together. A set of class folders
    has `target` (int) instead of a label. `transform` takes that dict and returns whatever the trainer wants.

    With `weights`, the sets are variants of one, such as the original and its twin. Each image then comes once, from a
    set that is drawn at each reading by PyTorch's generator. The item's `variant` is the number of that set.

    Example:
        data = dataforge.ShardDataset("out/voronoi", transform=v2.RandomCrop(512))
        loader = DataLoader(data, batch_size=4, shuffle=True)
    """

    def __init__(
        self,
        path: Location | Sequence[Location],
        transform: Callable[[Item], Any] | None = None,
        *,
        weights: Sequence[float] | None = None,
    ) -> None:
        self.sets = open_together(path)
        self._chances = () if weights is None else checked_weights(self.sets, weights, "`weights`")
        self.transform = transform
        classes = common_classes(self.sets)
        self.classes = [label_class.name for label_class in classes]
        self.colours = [label_class.colour for label_class in classes]

    def __len__(self) -> int:
        return len(self.sets[0]) if self._chances else sum(map(len, self.sets))

    def __getitem__(self, index: int) -> Any:
        variant = choose_variant(self._chances, torch.rand((), device="cpu").item()) if self._chances else None
        shards, within = self._locate(index, variant or 0)
        item = as_item(shards.sample(within), variant)
        return self.transform(item) if self.transform else item

    def meta(self, index: int, variant: int = 0) -> dict[str, Any]:
        """The sample's JSON: its `source`, and what was drawn for it. With `weights`, that of the set `variant`."""
        shards, within = self._locate(index, variant)
        return shards.meta(within)

    def _locate(self, index: int, variant: int) -> tuple[ShardSet, int]:
        return locate_among([self.sets[variant]] if self._chances else self.sets, index)


def as_item(sample: Sample, variant: int | None = None) -> Item:
    """The dict that both readers give for a sample."""
    item: Item = {"key": sample.key, "image": tv_tensors.Image(torch.from_numpy(sample.image).permute(2, 0, 1))}
    if sample.label is not None:
        item["label"] = tv_tensors.Mask(torch.from_numpy(sample.label))
    if sample.target is not None:
        item["target"] = sample.target
    if variant is not None:
        item["variant"] = variant
    return item
