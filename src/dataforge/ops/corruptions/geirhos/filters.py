"""A Gaussian blur of any width, as matrix products."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor


def blurred(images: Tensor, sigma: float) -> Tensor:
    """float32 ... x H x W, by a Gaussian that is cut at 4 sigma, with zeros outside."""
    band = _band(sigma, images.device)
    piece, radius = len(band), (band.shape[1] - len(band)) // 2

    def pieces(length: int) -> Iterator[tuple[slice, Tensor, slice]]:
        """Each piece of the result, its matrix, and what that reads."""
        for at in range(0, length, piece):
            low, high = max(0, at - radius), min(length, at + piece + radius)
            yield slice(at, at + piece), band[: length - at, low - at + radius : high - at + radius], slice(low, high)

    planes = images.flatten(0, -3)
    down, result = torch.empty_like(planes), torch.empty_like(planes)
    for own, matrix, rows in pieces(planes.shape[1]):
        down[:, own] = matrix @ planes[:, rows]
    for own, matrix, columns in pieces(planes.shape[2]):
        result[:, :, own] = down[:, :, columns] @ matrix.T
    return result.view(images.shape)


@functools.lru_cache(maxsize=64)
def _band(sigma: float, device: torch.device) -> Tensor:
    """piece x (piece + 2 radius): a few rows of the blur's matrix, which are alike all along it."""
    radius = int(4 * sigma + 0.5)
    piece = 256 if device.type == "cuda" else 32 if radius < 32 else 64
    distances = np.arange(-radius, piece + radius) - np.arange(piece)[:, None]
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (abs(distances) <= radius)
    # This waits for the copy, since other streams will read it.
    return torch.from_numpy((weights / weights[0].sum()).astype(np.float32)).to(device)
