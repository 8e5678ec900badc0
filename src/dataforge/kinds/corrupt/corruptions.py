"""The corruptions, on tensors of either device. Generation and evaluation both use these."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from dataforge.hashing import generator
from dataforge.kinds.corrupt import variant_name
from dataforge.kinds.lanes import upload

_LOW_CONTRAST = 0.3
_STEPS = 32768


class Corruptions:
    """One image (uint8, 3 x H x W) and what its corruptions share. `mean` is in 0..1."""

    def __init__(self, image: Tensor, key: str, seed: int, mean: Sequence[float]) -> None:
        self._image, self._key, self._seed = image, key, seed
        self._mean = 255 * torch.tensor(mean, device=image.device).view(-1, 1, 1)
        self._kept: dict[str, Tensor] = {}

    def __call__(self, name: str, level: float) -> Tensor:
        """uint8, 3 x H x W."""
        if (name, level) in (("contrast", 1), ("noise", 0), ("phase-noise", 0)):
            return self._image
        random = generator(self._seed, self._key, "corrupt", variant_name(name, level))
        match name:
            case "contrast":
                values = _with_contrast(self._shared(self._values), level)
            case "noise" | "noise-low-contrast":
                plain = self._shared(self._values if name == "noise" else self._low_contrast)
                # In the order in which images are stored, so that no step has to transpose.
                noise = self._steps(random, (*plain.shape[1:], 3)).permute(2, 0, 1)
                values = torch.add(plain, noise, alpha=255 * level / _STEPS, out=noise)
            case "low-pass":
                values = _blurred(self._shared(self._centred), level).add_(self._mean)
            case "high-pass":
                centred = self._shared(self._centred)
                values = _blurred(centred, level).neg_().add_(centred)
                values.add_(self._mean - values.mean((1, 2), keepdim=True))
            case _:
                values = self._phase_noise(random, math.radians(level))
        return values.clamp_(0, 255).round_().to(torch.uint8)

    def _shared(self, make: Callable[[], Tensor]) -> Tensor:
        """Only the last is kept: each takes 12 bytes a pixel, and a corruption's levels follow one another."""
        if make.__name__ not in self._kept:
            self._kept.clear()
            self._kept[make.__name__] = make()
        return self._kept[make.__name__]

    def _phase_noise(self, random: np.random.Generator, limit: float) -> Tensor:
        height, width = self._image.shape[1:]
        spectrum = self._shared(self._spectrum)
        shifts = self._steps(random, spectrum.shape).mul_(limit / _STEPS)
        # Half the spectrum implies the other half, but for the columns that are their own opposites.
        for column in {0, width // 2} if width % 2 == 0 else {0}:
            own, half = shifts[:, :, column], (height - 1) // 2
            own[:, height - half :] = -own[:, 1 : half + 1].flip(1)
            own[:, 0] = 0
            own[:, half + 1 : height - half] = 0
        values = shifts.new_empty(3, height, width)
        for plane, shift, frequencies in zip(values, shifts, spectrum):  # one by one, for a third of the memory
            plane.copy_(torch.fft.irfft2(torch.complex(shift.cos(), shift.sin()).mul_(frequencies), (height, width)))
        return values

    def _steps(self, random: np.random.Generator, shape: Sequence[int]) -> Tensor:
        """Uniform whole numbers within ±32,768, as floats. Drawn on the host, so every device gets the same."""
        count = math.prod(shape)
        steps = random.bit_generator.random_raw(-(-count // 4)).view(np.int16)[:count]
        return upload(steps, self._image.device).float().view(*shape)

    def _values(self) -> Tensor:
        return self._image.float()

    def _low_contrast(self) -> Tensor:
        return _with_contrast(self._values(), _LOW_CONTRAST)

    def _centred(self) -> Tensor:
        """Less the mean, so that zeros lie outside it."""
        return self._image.contiguous() - self._mean

    def _spectrum(self) -> Tensor:
        return torch.fft.rfft2(self._image.contiguous().float())


def _with_contrast(values: Tensor, factor: float) -> Tensor:
    return (values * factor).add_(127.5 * (1 - factor))


def _blurred(planes: Tensor, sigma: float) -> Tensor:
    """A Gaussian cut at 4 sigma, with zeros outside, as products with pieces of its band matrix."""
    radius = int(4 * sigma + 0.5)
    piece = 256 if planes.is_cuda else 32 if radius < 32 else 64
    distances = np.arange(-radius, piece + radius) - np.arange(piece)[:, None]
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (abs(distances) <= radius)
    band = upload((weights / weights[0].sum()).astype(np.float32), planes.device)

    def pieces(length: int) -> Iterator[tuple[slice, Tensor, slice]]:
        """Each piece of the result, its matrix, and what that reads."""
        for at in range(0, length, piece):
            low, high = max(0, at - radius), min(length, at + piece + radius)
            yield slice(at, at + piece), band[: length - at, low - at + radius : high - at + radius], slice(low, high)

    down, result = torch.empty_like(planes), torch.empty_like(planes)
    for own, matrix, rows in pieces(planes.shape[1]):
        down[:, own] = matrix @ planes[:, rows]
    for own, matrix, columns in pieces(planes.shape[2]):
        result[:, :, own] = down[:, :, columns] @ matrix.T
    return result
