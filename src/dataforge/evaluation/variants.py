"""What a pass shows a model: one or more variants of each image of a set, all with that image's label."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from dataforge.core.classes import IGNORE
from dataforge.shards.reader import ShardSet
from dataforge.system.threads import map_ahead

if TYPE_CHECKING:  # saved predictions are scored without PyTorch
    from torch import Tensor

    from dataforge.system.compute import Compute

CLEAN = "clean"  # the variant that is the set as it is
_MOST_DECODERS = 8


class Inputs(NamedTuple):
    """N images of one size."""

    labels: np.ndarray  # uint8, N x H x W
    batches: "Iterator[Tensor]"  # for each variant, N x 3 x H x W grey levels, on any device


class RunningModel(Protocol):
    """The model for which variants are made."""

    compute: "Compute"

    def logits(self, images: "Tensor") -> "Tensor":
        """N x classes x H x W, for N x 3 x H x W grey levels on the device. It is differentiable."""


class Variants(abc.ABC):
    """The variants `names` of the images of `data`."""

    data: ShardSet
    names: list[str]

    @abc.abstractmethod
    def identity(self) -> Any:
        """All that decides their pixels, as JSON can hold it."""

    @abc.abstractmethod
    def read(self, indices: Sequence[int], names: Sequence[str], model: RunningModel) -> Inputs:
        """Reads images of one size, on a thread of its own. Work on the device waits until `batches` is iterated."""


class StoredVariants(Variants):
    """Variants that are sets of shards themselves. `sets` has them by name, and `data` has their labels."""

    def __init__(self, data: ShardSet, sets: Mapping[str, ShardSet]) -> None:
        self.data, self.sets, self.names = data, sets, list(sets)

    def identity(self) -> Any:
        return [self.data.manifest.content, {name: twin.manifest.content for name, twin in self.sets.items()}]

    def image(self, name: str, index: int) -> np.ndarray:
        """One variant of one image: uint8, H x W x 3."""
        return self.sets[name].sample(index, with_label=False).image

    def labels(self, indices: Sequence[int]) -> np.ndarray:
        """uint8, N x H x W, for images of one size. In a set without labels, every pixel is ignored."""
        if not self.data.manifest.labelled:
            width, height = self.data.locate(indices[0])[1].size
            return np.full((len(indices), height, width), IGNORE, np.uint8)
        return stacked([self.data.label(index) for index in indices])

    def read(self, indices: Sequence[int], names: Sequence[str], model: RunningModel) -> Inputs:
        import torch

        from dataforge.ops.staging import channels_first

        def batch(name: str) -> "Tensor":
            return channels_first(torch.from_numpy(stacked([self.image(name, index) for index in indices])))

        labels = self.labels(indices)
        if len(names) == 1:
            return Inputs(labels, iter([batch(names[0])]))
        # All the variants of a frame would fill half a gigabyte, so they are decoded just ahead of their turn.
        return Inputs(labels, map_ahead(batch, names, min(_MOST_DECODERS, model.compute.cores - 1)))


def stacked(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """As `np.stack`, but a lone picture is not copied."""
    return pictures[0][None] if len(pictures) == 1 else np.stack(pictures)
