"""Linear filters on planes: a Gaussian, any small kernel, and the streak of a moving camera."""

import functools
import math
from typing import Literal

import numpy as np
import torch
from dataforge_kernels import filters as kernels
from torch import Tensor
from torch.nn import functional

from dataforge.ops.corruptions import gaussian
from dataforge.ops.staging import Staged

Border = Literal["edge", "symmetric"]  # as in `np.pad`: the last pixel is repeated, or the plane is mirrored

_MOST_SEPARATE_TAPS = 48  # a GPU adds so many shifted planes in about the time of one convolution


def gaussian_weights(sigma: float, radius: int) -> np.ndarray:
    """float64: the 2 `radius` + 1 weights of a Gaussian, which sum to 1."""
    weights = np.exp(-0.5 / (sigma * sigma) * np.arange(-radius, radius + 1) ** 2)
    return weights / weights.sum()


def smoothed(planes: Tensor, sigma: float | tuple[float, float], cut: float = 4, border: Border = "edge") -> Tensor:
    """Blurs with a Gaussian that is cut at `cut` times its sigma. Two sigmas are for down and across.

    The planes may also be float64.
    """
    height, width = planes.shape[-2:]
    sigma_down, sigma_across = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    rows, down = _gaussian_along(height, sigma_down, cut, border)
    columns, across = _gaussian_along(width, sigma_across, cut, border)
    if not planes.is_cpu or planes.dtype == torch.float64:
        top, left = len(down) // 2, len(across) // 2
        if border == "edge":
            padded = functional.pad(planes, [left, left, top, top], mode="replicate")
        else:  # PyTorch's own mirror leaves the edge out
            row_indices, column_indices = Staged((rows, columns), planes.device).upload()
            padded = planes[..., row_indices[:, None], column_indices]
        return gaussian.blurred(padded, sigma, cut)[..., top : top + height, left : left + width]
    result = planes.new_empty(planes.shape)
    kernels.correlate_separably(as_array(planes), rows, columns, down, across, as_array(result))
    return result


@functools.lru_cache(maxsize=64)
def _gaussian_along(length: int, sigma: float, cut: float, border: Border) -> tuple[np.ndarray, np.ndarray]:
    """For one axis: which index stands at each place once it is padded, and the weights as float32."""
    radius = gaussian.radius_of(sigma, cut)
    return np.pad(np.arange(length), radius, border), gaussian_weights(sigma, radius).astype(np.float32)


def correlated(planes: Tensor, kernel: np.ndarray, result: Tensor | None = None) -> Tensor:
    """Filters C x H x W or N x C x H x W `planes` with a float32 `kernel`, where it lies wholly inside them.

    A contiguous `result` that is given is filled. If it is smaller than that, it gets the top left part.
    """
    if result is None:
        height, width = planes.shape[-2] - kernel.shape[0] + 1, planes.shape[-1] - kernel.shape[1] + 1
        result = planes.new_empty((*planes.shape[:-2], height, width))
    height, width = result.shape[-2:]
    rows, columns = kernel.nonzero()
    weights = kernel[rows, columns]
    if planes.is_cpu:
        kernels.correlate(as_array(planes), rows * planes.shape[-1] + columns, weights, as_array(result))
    elif len(weights) > _MOST_SEPARATE_TAPS:
        channels = planes.shape[-3]
        for_each_channel = Staged(np.tile(kernel, (channels, 1, 1, 1)), planes.device).upload()
        result.copy_(functional.conv2d(planes, for_each_channel, groups=channels)[..., :height, :width])
    else:
        result.zero_()
        for top, left, weight in zip(rows.tolist(), columns.tolist(), weights.tolist()):
            result.add_(planes[..., top : top + height, left : left + width], alpha=weight)
    return result


def streak_kernel(radius: int, sigma: float, degrees: float, shape: torch.Size, margin: int) -> np.ndarray:
    """The kernel of a motion blur, for planes of `shape` that are then padded by `margin`, which is 2 `radius` or more.

    It is one-sided, so it also moves the picture. Taps that reach as far as a plane is large are dropped, and the
    package does not make up for them.
    """
    steps = np.arange(2 * radius + 1)
    weights = np.exp(-(steps**2) / (2 * sigma**2))
    down = np.ceil(steps * math.sin(math.radians(degrees)) - 0.5).astype(int)
    right = np.ceil(steps * math.cos(math.radians(degrees)) - 0.5).astype(int)
    within = (abs(down) < shape[-2]) & (abs(right) < shape[-1])
    kernel = np.zeros((2 * margin + 1, 2 * margin + 1), np.float32)
    np.add.at(kernel, (margin + down, margin + right), (weights * within / weights.sum()).astype(np.float32))
    return kernel


def as_array(planes: Tensor) -> np.ndarray:
    """... x H x W on a CPU as P x H x W, for a kernel. Contiguous planes share their memory with it."""
    return planes.contiguous().view(-1, *planes.shape[-2:]).numpy()
