"""The Gaussian, defocus, motion and zoom blurs."""

import functools

import numpy as np
from torch import Tensor
from torch.nn import functional

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.filters import correlated, gaussian_weights, smoothed, streak_kernel
from dataforge.ops.corruptions.imagenet_c.pixels import batch_planes, to_planes, truncated
from dataforge.ops.corruptions.imagenet_c.resampling import sum_of_zooms

_WIDEST_DISK = 10  # the largest radius in the table
_LONGEST_STREAK = 40  # twice the largest radius in the table
_NEGLIGIBLE = 1e-6  # all of a kernel's weights under this add less than a twentieth of a grey level


def gaussian_blur(batch: Batch, draws: Draws, sigma: float) -> Tensor:
    """Blurs with a Gaussian."""
    return truncated(smoothed(batch.shared(batch_planes), sigma))


def defocus_blur(batch: Batch, draws: Draws, radius: int, softness: float) -> Tensor:
    """Blurs with a disk, whose rim is softened by a Gaussian with a sigma of `softness`."""
    return truncated(correlated(batch.shared(_mirrored_planes), _disk_kernel(radius, softness)))


def _mirrored_planes(batch: Batch) -> Tensor:
    return functional.pad(to_planes(batch.images), [_WIDEST_DISK] * 4, mode="reflect")


@functools.cache
def _disk_kernel(radius: int, softness: float) -> np.ndarray:
    """float32, 21 x 21.

    The package softens the disk on a grid that mirrors at its border, and does not normalise it again. The two
    largest disks touch that border, so they sum to 1.013 and 1.011, and brighten the image.
    """
    reach, softening_reach = (8, 1) if radius <= 8 else (radius, 2)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    disk = x**2 + y**2 <= radius**2
    mirrored = np.pad(disk / disk.sum(), softening_reach, "reflect")
    weights = gaussian_weights(softness, softening_reach)
    windows = np.lib.stride_tricks.sliding_window_view(mirrored, (len(weights), len(weights)))
    kernel = windows @ weights @ weights
    kernel[kernel < _NEGLIGIBLE] = 0
    return np.pad(kernel, _WIDEST_DISK - reach).astype(np.float32)


def motion_blur(batch: Batch, draws: Draws, radius: int, sigma: float) -> Tensor:
    """Smears each image along its own drawn angle."""
    padded = batch.shared(_extended_planes)
    result = padded.new_empty(batch.images.shape)
    for index, choices in enumerate(draws.choices):
        kernel = streak_kernel(radius, sigma, choices["angle"], result.shape, _LONGEST_STREAK)
        correlated(padded[index], kernel, result[index])
    return truncated(result)


def _extended_planes(batch: Batch) -> Tensor:
    return functional.pad(to_planes(batch.images), [_LONGEST_STREAK] * 4, mode="replicate")


def zoom_blur(batch: Batch, draws: Draws, step: float, count: int) -> Tensor:
    """The mean of the image and `count` zooms into its middle. The first zoom is 1, so the image counts twice."""
    planes = batch.shared(batch_planes)
    factors = np.arange(1, 2, step)[:count].tolist()  # with `arange`'s rounding errors, which decide some sizes
    return truncated(sum_of_zooms(planes, factors[1:]).add_(planes, alpha=2).mul_(1 / (count + 1)))
