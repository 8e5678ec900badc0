"""The corruptions of Geirhos et al. (2018), in colour, as the first paper uses them. They work in grey levels."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from dataforge.ops.corruptions.filters import blurred
from dataforge.ops.corruptions.noise import STEPS, uniform_steps

_LOW_CONTRAST = 0.3
_UNCHANGED = {("contrast", 1), ("noise", 0), ("phase-noise", 0)}


class Batch:
    """Images (uint8, N x 3 x H x W), and what their corruptions share. `mean` is float32 grey levels, one a channel."""

    def __init__(self, images: Tensor, mean: Tensor) -> None:
        self.images, self.mean = images, mean.view(-1, 1, 1)
        self._kept: dict[Callable[[Batch], Tensor], Tensor] = {}

    def shared(self, make: Callable[["Batch"], Tensor]) -> Tensor:
        """Only the last is kept: each takes 12 bytes a pixel, and a corruption's levels follow one another."""
        if make not in self._kept:
            self._kept.clear()
            self._kept[make] = make(self)
        return self._kept[make]


def render(batch: Batch, name: str, level: float, draws: Tensor) -> Tensor:
    """uint8, N x 3 x H x W. `draws` has each image's `noise.draw`."""
    if (name, level) in _UNCHANGED:
        return batch.images
    return CORRUPTIONS[name](batch, level, draws).clamp_(0, 255).round_().to(torch.uint8)


def _values(batch: Batch) -> Tensor:
    return batch.images.float()


def _faint_values(batch: Batch) -> Tensor:
    return _with_contrast(_values(batch), _LOW_CONTRAST)


def _centred(batch: Batch) -> Tensor:
    """Less the mean, so that zeros lie outside it."""
    return batch.images.contiguous() - batch.mean


def _spectrum(batch: Batch) -> Tensor:
    return torch.fft.rfft2(batch.images.contiguous().float())


def _with_contrast(values: Tensor, factor: float) -> Tensor:
    return (values * factor).add_(127.5 * (1 - factor))


def _with_noise(values: Tensor, width: float, draws: Tensor) -> Tensor:
    # In the order in which images are stored, so that no step has to transpose.
    noise = uniform_steps(draws, (*values.shape[2:], 3)).permute(0, 3, 1, 2)
    return torch.add(values, noise, alpha=255 * width / STEPS, out=noise)


def _contrast(batch: Batch, factor: float, draws: Tensor) -> Tensor:
    return _with_contrast(batch.shared(_values), factor)


def _noise(batch: Batch, width: float, draws: Tensor) -> Tensor:
    return _with_noise(batch.shared(_values), width, draws)


def _noise_low_contrast(batch: Batch, width: float, draws: Tensor) -> Tensor:
    return _with_noise(batch.shared(_faint_values), width, draws)


def _low_pass(batch: Batch, sigma: float, draws: Tensor) -> Tensor:
    return blurred(batch.shared(_centred), sigma).add_(batch.mean)


def _high_pass(batch: Batch, sigma: float, draws: Tensor) -> Tensor:
    centred = batch.shared(_centred)
    values = blurred(centred, sigma).neg_().add_(centred)
    return values.add_(batch.mean - values.mean((2, 3), keepdim=True))


def _phase_noise(batch: Batch, degrees: float, draws: Tensor) -> Tensor:
    height, width = batch.images.shape[2:]
    spectrum = batch.shared(_spectrum)  # N x 3 x H x (W/2 + 1)
    shifts = uniform_steps(draws, spectrum.shape[1:]).mul_(math.radians(degrees) / STEPS)
    # Half the spectrum implies the other half, but for the columns that are their own opposites.
    for column in {0, width // 2} if width % 2 == 0 else {0}:
        own, half = shifts[..., column], (height - 1) // 2
        own[..., height - half :] = -own[..., 1 : half + 1].flip(-1)
        own[..., :1].zero_()
        own[..., half + 1 : height - half].zero_()
    values = shifts.new_empty(batch.images.shape)
    for channel in range(3):  # one by one, for a third of the memory
        turned = torch.complex(shifts[:, channel].cos(), shifts[:, channel].sin()).mul_(spectrum[:, channel])
        values[:, channel] = torch.fft.irfft2(turned, (height, width))
    return values


# Each takes the batch, its level and the draws, and gives new float32 values, unclipped.
CORRUPTIONS: dict[str, Callable[[Batch, float, Tensor], Tensor]] = {
    "contrast": _contrast,
    "noise": _noise,
    "noise-low-contrast": _noise_low_contrast,
    "low-pass": _low_pass,
    "high-pass": _high_pass,
    "phase-noise": _phase_noise,
}
