"""A Gaussian blur of any width, as matrix products."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor


def radius_of(sigma: float, cut: float) -> int:
    """How far a Gaussian reaches that is cut at `cut` times `sigma`, as SciPy rounds it."""
    return int(cut * sigma + 0.5)


def blurred(images: Tensor, sigma: float | tuple[float, float], cut: float = 4) -> Tensor:
    """Floats of ... x H x W to the same, with zeros outside. Two sigmas are for down and across."""
    sigma_down, sigma_across = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    planes = images.flatten(0, -3)
    down, result = torch.empty_like(planes), torch.empty_like(planes)
    for own, matrix, rows in _pieces(_band(sigma_down, cut, images.dtype, images.device), planes.shape[1]):
        down[:, own] = matrix @ planes[:, rows]
    for own, matrix, columns in _pieces(_band(sigma_across, cut, images.dtype, images.device), planes.shape[2]):
        result[:, :, own] = down[:, :, columns] @ matrix.T
    return result.view(images.shape)


def _pieces(band: Tensor, length: int) -> Iterator[tuple[slice, Tensor, slice]]:
    """Along one axis: each piece of the result, its matrix, and the part of the input that this reads."""
    piece, radius = len(band), (band.shape[1] - len(band)) // 2
    for start in range(0, length, piece):
        low, high = max(0, start - radius), min(length, start + piece + radius)
        matrix = band[: length - start, low - start + radius : high - start + radius]
        yield slice(start, start + piece), matrix, slice(low, high)


@functools.lru_cache(maxsize=64)
def _band(sigma: float, cut: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """piece x (piece + 2 radius): a few rows of the blur's matrix, which are alike all along it."""
    radius = radius_of(sigma, cut)
    piece_on_cpu = 32 if radius < 32 else 64
    piece = 256 if device.type == "cuda" else piece_on_cpu
    distances = np.arange(-radius, piece + radius) - np.arange(piece)[:, None]
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (abs(distances) <= radius)
    # This waits for the copy, since other streams will read it.
    return torch.from_numpy(weights / weights[0].sum()).to(device, dtype)
