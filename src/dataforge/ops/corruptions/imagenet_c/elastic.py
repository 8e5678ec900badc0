"""The elastic transform."""

import torch
from torch import Tensor
from torch.nn import functional

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.filters import smoothed
from dataforge.ops.corruptions.imagenet_c.pixels import batch_planes, truncated

_NOISE_SHARE = 0.005  # of the height, which the package takes for both directions
_SIGMA_SHARE = 0.01  # of each side


def elastic_transform(batch: Batch, draws: Draws, gain: float) -> Tensor:
    """Displaces each pixel by smoothed noise times `gain`."""
    height, width = batch.images.shape[2:]
    sigmas = _SIGMA_SHARE * height, _SIGMA_SHARE * width
    grid = smoothed(draws.uniform(2, height, width), sigmas, cut=3, border="symmetric")  # N x 2 x H x W: x, and y
    distance = gain * _NOISE_SHARE * height
    # In `grid_sample`, an image's outer edges lie at -1 and 1.
    grid[:, 0].mul_(2 * distance / width).add_(_pixel_centres(width, grid.device))
    grid[:, 1].mul_(2 * distance / height).add_(_pixel_centres(height, grid.device)[:, None])
    planes = batch.shared(batch_planes)
    return truncated(
        functional.grid_sample(planes, grid.movedim(1, -1), padding_mode="reflection", align_corners=False)
    )


def _pixel_centres(length: int, device: torch.device) -> Tensor:
    return torch.linspace(1 / length - 1, 1 - 1 / length, length, dtype=torch.float32, device=device)
