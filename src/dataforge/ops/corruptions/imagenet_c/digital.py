"""The elastic transform and pixelation."""

import torch
from torch import Tensor
from torch.nn import functional

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.filters import smoothed
from dataforge.ops.corruptions.imagenet_c.pixels import batch_planes, truncated
from dataforge.ops.corruptions.imagenet_c.resampling import box_taps, nearest_indices, resampled_across, resampled_down
from dataforge.ops.staging import Staged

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


def pixelate(batch: Batch, draws: Draws, scale: float) -> Tensor:
    """Shrinks by a box filter, and enlarges again by the nearest pixel. Pillow rounds after each axis."""
    height, width = batch.images.shape[2:]
    small_height, small_width = int(height * scale), int(width * scale)
    narrow = resampled_across(batch.shared(batch_planes), box_taps(width, small_width)).add_(0.5).floor_()
    small = truncated(resampled_down(narrow, box_taps(height, small_height)).add_(0.5))
    nearest = nearest_indices(small_height, height), nearest_indices(small_width, width)
    rows, columns = Staged(nearest, small.device).upload()
    return small.movedim(1, -1).index_select(2, columns).index_select(1, rows).movedim(-1, 1)
