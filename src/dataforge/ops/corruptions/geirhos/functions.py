"""The functions of the suite `geirhos`. They work in grey levels, and return new float32 values, unclipped."""

import math

import torch
from torch import Tensor

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.gaussian import blurred
from dataforge.ops.corruptions.noise import STEPS

_LOW_CONTRAST = 0.3  # the paper's, for noise on faint images


def contrast(batch: Batch, draws: Draws, factor: float) -> Tensor:
    """Scales each value's distance from middle grey."""
    return batch.images if factor == 1 else _with_contrast(batch.shared(_values), factor)


def noise(batch: Batch, draws: Draws, width: float) -> Tensor:
    """Adds noise that is uniform from -`width` to `width`, where white is 1."""
    return batch.images if width == 0 else _with_noise(batch.shared(_values), width, draws)


def noise_low_contrast(batch: Batch, draws: Draws, width: float) -> Tensor:
    """Lowers the contrast, and then adds that noise."""
    return _with_noise(batch.shared(_faint_values), width, draws)


def low_pass(batch: Batch, draws: Draws, sigma: float) -> Tensor:
    """Blurs with a Gaussian, as if the dataset's mean lay outside the image."""
    return blurred(batch.shared(_centred), sigma).add_(batch.mean)


def high_pass(batch: Batch, draws: Draws, sigma: float) -> Tensor:
    """Keeps what `low_pass` removes, shifted so that its mean is the dataset's."""
    centred = batch.shared(_centred)
    detail = blurred(centred, sigma).neg_().add_(centred)
    return detail.add_(batch.mean - detail.mean((2, 3), keepdim=True))


def phase_noise(batch: Batch, draws: Draws, degrees: float) -> Tensor:
    """Shifts each frequency's phase by up to `degrees` either way, and keeps its amplitude."""
    if degrees == 0:
        return batch.images
    height, width = batch.images.shape[2:]
    spectrum = batch.shared(_spectrum)  # N x 3 x H x (W/2 + 1)
    shifts = draws.bits(*spectrum.shape[1:]).float().mul_(math.radians(degrees) / STEPS)
    # Half the spectrum implies the other half, but for the columns that are their own opposites.
    for column in {0, width // 2} if width % 2 == 0 else {0}:
        _make_antisymmetric(shifts[..., column])
    values = shifts.new_empty(batch.images.shape)
    for channel in range(3):  # one by one, for a third of the memory
        turned = torch.complex(shifts[:, channel].cos(), shifts[:, channel].sin()).mul_(spectrum[:, channel])
        values[:, channel] = torch.fft.irfft2(turned, (height, width))
    return values


def _make_antisymmetric(shifts: Tensor) -> None:
    """Gives opposite frequencies along the last axis opposite shifts, in place. One that is its own opposite gets 0."""
    length = shifts.shape[-1]
    pairs = (length - 1) // 2
    shifts[..., length - pairs :] = -shifts[..., 1 : pairs + 1].flip(-1)
    shifts[..., :1].zero_()
    shifts[..., pairs + 1 : length - pairs].zero_()


def _values(batch: Batch) -> Tensor:
    return batch.images.float()


def _faint_values(batch: Batch) -> Tensor:
    return _with_contrast(_values(batch), _LOW_CONTRAST)


def _centred(batch: Batch) -> Tensor:
    """The images less the dataset's mean, so that zeros outside them stand for that mean."""
    return batch.images.contiguous() - batch.mean


def _spectrum(batch: Batch) -> Tensor:
    return torch.fft.rfft2(batch.images.contiguous().float())


def _with_contrast(values: Tensor, factor: float) -> Tensor:
    return (values * factor).add_(127.5 * (1 - factor))


def _with_noise(values: Tensor, width: float, draws: Draws) -> Tensor:
    # In the order in which images are stored, so that no step has to transpose.
    steps = draws.bits(*values.shape[2:], 3).float().permute(0, 3, 1, 2)
    return torch.add(values, steps, alpha=255 * width / STEPS, out=steps)
