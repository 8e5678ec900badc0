"""The corruptions, on tensors of either device. Generation and evaluation both use these."""

import functools
import math
from collections.abc import Sequence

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

    def __call__(self, name: str, level: float) -> Tensor:
        """uint8, 3 x H x W."""
        if (name, level) in (("contrast", 1), ("noise", 0), ("phase-noise", 0)):
            return self._image
        random = generator(self._seed, self._key, "corrupt", variant_name(name, level))
        match name:
            case "contrast":
                values = self._contrast(level)
            case "noise" | "noise-low-contrast":
                plain = self._values if name == "noise" else self._low_contrast
                # In the order in which images are stored, so that no step has to transpose.
                noise = self._steps(random, (*plain.shape[1:], 3)).permute(2, 0, 1)
                values = torch.add(plain, noise, alpha=255 * level / _STEPS, out=noise)
            case "low-pass":
                values = _blurred(self._centred, level).add_(self._mean)
            case "high-pass":
                values = _blurred(self._centred, level).neg_().add_(self._centred)
                values.add_(self._mean - values.mean((1, 2), keepdim=True))
            case _:
                values = self._phase_noise(random, math.radians(level))
        return values.clamp_(0, 255).round_().to(torch.uint8)

    def _contrast(self, factor: float) -> Tensor:
        return (self._values * factor).add_(127.5 * (1 - factor))

    def _phase_noise(self, random: np.random.Generator, limit: float) -> Tensor:
        height, width = self._image.shape[1:]
        shifts = self._steps(random, self._spectrum.shape).mul_(limit / _STEPS)
        # Half the spectrum implies the other half, but for the columns that are their own opposites.
        for column in {0, width // 2} if width % 2 == 0 else {0}:
            own, half = shifts[:, :, column], (height - 1) // 2
            own[:, height - half :] = -own[:, 1 : half + 1].flip(1)
            own[:, 0] = 0
            own[:, half + 1 : height - half] = 0
        turned = torch.complex(shifts.cos(), shifts.sin()).mul_(self._spectrum)
        return torch.fft.irfft2(turned, (height, width))

    def _steps(self, random: np.random.Generator, shape: Sequence[int]) -> Tensor:
        """Uniform whole numbers within ±32,768, as floats. Drawn on the host, so every device gets the same."""
        count = math.prod(shape)
        steps = random.bit_generator.random_raw(-(-count // 4)).view(np.int16)[:count]
        return upload(steps, self._image.device).float().view(*shape)

    @functools.cached_property
    def _values(self) -> Tensor:
        return self._image.float()

    @functools.cached_property
    def _low_contrast(self) -> Tensor:
        return self._contrast(_LOW_CONTRAST)

    @functools.cached_property
    def _centred(self) -> Tensor:
        """Less the mean, so that zeros lie outside it."""
        return self._image.contiguous() - self._mean

    @functools.cached_property
    def _spectrum(self) -> Tensor:
        return torch.fft.rfft2(self._image.contiguous().float())


def _blurred(planes: Tensor, sigma: float) -> Tensor:
    """A Gaussian cut at 4 sigma, with zeros outside, as products with pieces of its band matrix."""
    radius = int(4 * sigma + 0.5)
    piece = 256 if planes.is_cuda else 32 if radius < 32 else 64
    distances = np.arange(-radius, piece + radius) - np.arange(piece)[:, None]
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (abs(distances) <= radius)
    band = upload((weights / weights[0].sum()).astype(np.float32), planes.device)

    def pieces(length: int) -> list[tuple[Tensor, slice]]:
        spans = [(at, max(0, at - radius), min(length, at + piece + radius)) for at in range(0, length, piece)]
        return [
            (band[: length - at, low - at + radius : high - at + radius], slice(low, high)) for at, low, high in spans
        ]

    planes = torch.cat([matrix @ planes[:, rows] for matrix, rows in pieces(planes.shape[1])], dim=1)
    return torch.cat([planes[:, :, columns] @ matrix.T for matrix, columns in pieces(planes.shape[2])], dim=2)
