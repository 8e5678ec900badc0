"""Noise that is drawn for every pixel and channel. Each value takes 16 random bits, which choose from a table."""

import functools

import numpy as np
import torch
from torch import Tensor

from dataforge.ops.corruptions.batch import Batch, Draws, normal_quantiles
from dataforge.ops.corruptions.imagenet_c.pixels import as_stored, looked_up
from dataforge.ops.corruptions.noise import STEPS
from dataforge.ops.staging import channels_first

_OUTCOMES = 2 * STEPS  # of 16 bits


def gaussian_noise(batch: Batch, draws: Draws, deviation: float) -> Tensor:
    """Adds normal noise."""
    return _with_added(batch, draws, _gaussian_changes(deviation, batch.images.device))


def impulse_noise(batch: Batch, draws: Draws, share: float) -> Tensor:
    """Makes a `share` of the values black or white, equally often."""
    return _with_added(batch, draws, _impulse_changes(share, batch.images.device))


def speckle_noise(batch: Batch, draws: Draws, deviation: float) -> Tensor:
    """Multiplies by normal noise around 1."""
    pixels = as_stored(batch.images)
    factors = looked_up(normal_quantiles(pixels.device) * deviation + 1, draws.bits(*pixels.shape[1:]))
    return channels_first(factors.mul_(pixels).clamp_(0, 255).to(torch.uint8))


def shot_noise(batch: Batch, draws: Draws, photons: int) -> Tensor:
    """Replaces each value by a Poisson count, in which white has a mean of `photons`."""
    row_middles = batch.shared(_row_middles)
    indices = draws.bits(*row_middles.shape[1:]).int().add_(row_middles)
    return channels_first(looked_up(_shot_outcomes(photons, indices.device), indices))


def _with_added(batch: Batch, draws: Draws, changes: Tensor) -> Tensor:
    """Adds to each value one of the int16 `changes`."""
    values = batch.shared(_whole_values)
    noisy = looked_up(changes, draws.bits(*values.shape[1:])).add_(values)
    return channels_first(noisy.clamp_(0, 255).to(torch.uint8))


def _whole_values(batch: Batch) -> Tensor:
    return as_stored(batch.images).to(torch.int16)


def _row_middles(batch: Batch) -> Tensor:
    """int32, N x H x W x 3: for each value, the middle of its row in `_shot_outcomes`."""
    return as_stored(batch.images).int().mul_(_OUTCOMES).add_(STEPS)


# These tables wait for their copies to a GPU, since other streams will read them.


@functools.cache
def _gaussian_changes(deviation: float, device: torch.device) -> Tensor:
    """Rounded down, since adding that to a whole number equals truncating the sum."""
    return (normal_quantiles(torch.device("cpu")) * (255 * deviation)).floor().to(device, torch.int16)


@functools.cache
def _impulse_changes(share: float, device: torch.device) -> Tensor:
    changes, of_each = np.zeros(_OUTCOMES, np.int16), round(share / 2 * _OUTCOMES)
    changes[:of_each], changes[-of_each:] = -255, 255
    return torch.from_numpy(changes).to(device)


@functools.cache
def _shot_outcomes(photons: int, device: torch.device) -> Tensor:
    """uint8, 256 x 65,536, flat: for each grey level, its equally likely results in rising order."""
    means, counts = np.arange(256)[:, None] / 255 * photons, np.arange(photons)
    factorials = np.cumprod(np.maximum(counts, 1), dtype=np.float64)
    at_most = np.cumsum(np.exp(-means) * means**counts / factorials, axis=1)  # 256 x photons: Poisson's distribution
    # Whatever is left is a count of `photons` or more, which is white.
    repeats = np.diff(np.rint(at_most * _OUTCOMES), prepend=0, append=_OUTCOMES).astype(np.int64)
    greys = (np.arange(photons + 1) / photons * 255).astype(np.uint8)
    return torch.from_numpy(np.repeat(np.tile(greys, 256), repeats.ravel())).to(device)
