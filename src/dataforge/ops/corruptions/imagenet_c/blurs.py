"""The Gaussian, defocus, motion and zoom blurs."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.filters import correlated, gaussian_weights, smoothed, streak_kernel
from dataforge.ops.corruptions.imagenet_c.pixels import batch_planes, to_planes, truncated
from dataforge.ops.corruptions.imagenet_c.resampling import add_zooms

_WIDEST_DISK = 10  # the largest radius in the table
_LONGEST_STREAK = 40  # twice the largest radius in the table
_NEGLIGIBLE = 1e-6  # all of a kernel's weights under this add less than a twentieth of a grey level


def gaussian_blur(batch: Batch, draws: Draws, sigma: float) -> Tensor:
    """Blurs with a Gaussian."""
    return truncated(smoothed(batch.shared(batch_planes), sigma))


def defocus_blur(batch: Batch, draws: Draws, radius: int, softness: float) -> Tensor:
    """Blurs with a disk, whose rim is softened by a Gaussian with a sigma of `softness`."""
    kernel = _disk_kernel(radius, softness)
    if not batch.images.is_cpu:
        return truncated(correlated(batch.shared(_mirrored_planes), kernel))
    # A CPU pays for each weight. Over running sums, a row of equal weights needs only its two ends.
    return truncated(correlated(batch.shared(_running_sums), -np.diff(kernel, prepend=0, append=0).astype(np.float32)))


def _mirrored_planes(batch: Batch) -> Tensor:
    return functional.pad(to_planes(batch.images), [_WIDEST_DISK] * 4, mode="reflect")


def _running_sums(batch: Batch) -> Tensor:
    """Along each row of the mirrored planes, from a column of zeros on. They are whole numbers, and exact."""
    return functional.pad(_mirrored_planes(batch), [1, 0]).cumsum_(3)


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
    factors = np.arange(1, 2, step)[:count].tolist()  # with `arange`'s rounding errors, which decide some sizes
    return truncated(batch.shared(_ZoomSums).total(factors) / (count + 1))


class _ZoomSums:
    """Sums of a batch and its zooms. Severities 2 and 4 go on from the sums of 1 and 3, in the same order."""

    def __init__(self, batch: Batch) -> None:
        self._planes = to_planes(batch.images)
        self._total = 2 * self._planes
        self._factors = [1.0]  # those that are in the total

    def total(self, factors: list[float]) -> Tensor:
        """The batch plus its zoom by each of `factors`, which start with 1. It holds until the next call."""
        if factors[: len(self._factors)] != self._factors:
            torch.mul(self._planes, 2, out=self._total)
            self._factors = [1.0]
        add_zooms(self._total, self._planes, factors[len(self._factors) :])
        self._factors = factors
        return self._total
