"""Spatter: drops of water or of mud on the lens."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.edges import UNIT, canny_edges, distance_to
from dataforge.ops.corruptions.imagenet_c.filters import correlated, smoothed
from dataforge.ops.corruptions.imagenet_c.pixels import batch_planes, truncated
from dataforge.ops.staging import Staged

_WATER = np.array([175, 238, 238], np.float32)
_MUD = np.array([63, 42, 20], np.float32)
_LEAST_MUD = 0.8
_EDGE_THRESHOLDS = 50, 150
_FARTHEST = 20  # pixels from a drop's edge
_BOX = np.ones((3, 3), np.float32)
_EMBOSS = np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]], np.float32)


def spatter(
    batch: Batch,
    draws: Draws,
    mean: float,
    deviation: float,
    sigma: float,
    threshold: float,
    strength: float,
    liquid: Literal["water", "mud"],
) -> Tensor:
    """Drops lie where smoothed noise passes `threshold`. `strength` is water's opacity, or the sigma of mud's rim."""
    planes = batch.shared(batch_planes)
    colour = Staged(_MUD if liquid == "mud" else _WATER, planes.device).upload().view(3, 1, 1)
    # In float32, a value would now and then fall on the other side of a threshold, and change a drop's outline.
    drops = smoothed(draws.normal(1, *planes.shape[2:]).double(), sigma).mul_(deviation).add_(mean)  # N x 1 x H x W
    if liquid == "mud":
        cover = torch.threshold_(smoothed((drops > threshold).float(), strength), _LEAST_MUD, 0)
        return truncated(torch.lerp(planes, colour, cover))
    drops = torch.threshold_(drops, threshold, 0).mul_(255).floor_().float()
    shine = _relief(drops).mul_(drops)
    # Where no drop fell, the package divides by zero. Here the image then stays as it is.
    brightest = shine.amax((2, 3), keepdim=True).clamp_(min=1)
    return truncated(torch.addcmul(planes, shine, colour * strength / brightest))


def _relief(drops: Tensor) -> Tensor:
    """Whole grey levels, N x 1 x H x W, to the same: the distance from the drops' edges, embossed."""
    distances = distance_to(canny_edges(drops, *_EDGE_THRESHOLDS), _FARTHEST)
    sums = _filtered(distances.float(), _BOX)  # under 2^24, and so exact
    pixels_away = sums.add_(0.5).div_(9 * UNIT).long()  # the half keeps a whole mean from being rounded below itself
    embossed = _filtered(_equalised(pixels_away), _EMBOSS).clamp_(0, 255)
    return _filtered(embossed, _BOX).div_(9).round_()


def _filtered(planes: Tensor, kernel: np.ndarray) -> Tensor:
    """With a 3 x 3 kernel, and OpenCV's default border."""
    return correlated(functional.pad(planes, [1] * 4, mode="reflect"), kernel)


def _equalised(levels: Tensor) -> Tensor:
    """OpenCV's histogram equalisation of each image: int64 up to `_FARTHEST`, to float32 up to 255."""
    flat = levels.flatten(1)
    counts = flat.new_zeros((len(flat), _FARTHEST + 1)).scatter_add_(1, flat, flat.new_ones(()).expand_as(flat))
    lowest = flat.amin(1, keepdim=True)
    above_lowest = (counts.cumsum(1) - counts.gather(1, lowest)).float()
    total = above_lowest[:, -1:]
    table = torch.where(total > 0, (above_lowest * (255 / total)).round_(), lowest)  # a flat image stays as it is
    return table.gather(1, flat).view(levels.shape)
