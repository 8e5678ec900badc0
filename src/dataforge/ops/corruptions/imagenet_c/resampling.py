"""Resizing planes exactly as the package's libraries do: SciPy's zoom, and OpenCV's bicubic."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from dataforge_kernels import resampling as kernels
from torch import Tensor
from torch.nn import functional

from dataforge.ops.corruptions.imagenet_c.filters import as_array
from dataforge.ops.staging import Staged

_CUBIC_SLOPE = -0.75  # OpenCV's choice of the free constant in Keys's kernel


class Taps(NamedTuple):
    """Along one axis: which inputs each result is made of, and their weights. Both are results x taps."""

    indices: np.ndarray  # int64
    weights: np.ndarray  # float32


def resampled_across(planes: Tensor, taps: Taps) -> Tensor:
    """... x H x W to ... x H x results."""
    if not planes.is_cpu:
        indices, weights = Staged(taps, planes.device).upload()
        return (planes[..., indices] * weights).sum(-1)
    result = planes.new_empty((*planes.shape[:-1], len(taps.indices)))
    kernels.resample_across(planes.contiguous().flatten(0, -2).numpy(), *taps, result.flatten(0, -2).numpy())
    return result


def resampled_down(planes: Tensor, taps: Taps) -> Tensor:
    """... x H x W to ... x results x W."""
    if not planes.is_cpu:
        indices, weights = Staged(taps, planes.device).upload()
        return (planes[..., indices, :] * weights[..., None]).sum(-2)
    result = planes.new_empty((*planes.shape[:-2], len(taps.indices), planes.shape[-1]))
    kernels.resample_down(as_array(planes), *taps, as_array(result))
    return result


class Zoom(NamedTuple):
    """Along one axis: the middle part that the package cuts out, and the length that SciPy enlarges it to."""

    start: int
    length: int
    enlarged: int

    @classmethod
    def of(cls, side: int, factor: float) -> "Zoom":
        """The zoom by `factor` of a side. It comes out as long as the side, or a little longer."""
        length = math.ceil(side / factor)
        return cls((side - length) // 2, length, round(length * factor))

    @property
    def step(self) -> float:
        """The distance between two results, in inputs. The first and the last fall on the part's ends."""
        return (self.length - 1) / (self.enlarged - 1)

    @property
    def filled(self) -> int:
        """How many results are not black. SciPy blackens the last, if rounding puts it a hair outside the part."""
        outside = (self.enlarged - 1) * self.step > self.length - 1
        return self.enlarged - 1 if outside else self.enlarged

    def taps(self) -> Taps:
        """The linear interpolation of all the results, from the part alone."""
        places = np.arange(self.enlarged) * self.step
        before = places.astype(np.int64)
        weights = np.stack([1 - (places - before), places - before], 1).astype(np.float32)
        weights[self.filled :] = 0
        return Taps(np.stack([before, np.minimum(before + 1, self.length - 1)], 1), weights)


def add_zooms(total: Tensor, planes: Tensor, factors: Sequence[float]) -> None:
    """Adds the zooms of `planes` to `total`, each cut from the top left. Both are contiguous, N x 3 x H x W."""
    height, width = planes.shape[-2:]
    if planes.is_cpu:
        down, across = _all_zooms(height, tuple(factors)), _all_zooms(width, tuple(factors))
        kernels.add_enlargements(as_array(planes), *down, *across, as_array(total))
        return
    for factor in factors:
        rows, columns = Zoom.of(height, factor), Zoom.of(width, factor)
        part = planes.narrow(2, rows.start, rows.length).narrow(3, columns.start, columns.length)
        enlarged = functional.interpolate(part, (rows.enlarged, columns.enlarged), mode="bilinear", align_corners=True)
        bottom, right = min(height, rows.filled), min(width, columns.filled)
        total[..., :bottom, :right].add_(enlarged[..., :bottom, :right])


@functools.lru_cache(maxsize=64)
def _all_zooms(side: int, factors: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each result's first input, as zooms x `side`, and the weights of that and the next, as zooms x 2 x `side`."""
    firsts, weights = np.empty((len(factors), side), np.int64), np.empty((len(factors), 2, side), np.float32)
    for index, factor in enumerate(factors):
        zoom = Zoom.of(side, factor)
        taps = zoom.taps()
        firsts[index], weights[index] = zoom.start + taps.indices[:side, 0], taps.weights[:side].T
    return firsts, weights


@functools.lru_cache(maxsize=64)
def cubic_taps(length: int, enlarged: int) -> Taps:
    """OpenCV's `INTER_CUBIC` from `length` to `enlarged`."""
    places = (np.arange(enlarged) + 0.5) * (length / enlarged) - 0.5
    indices = np.floor(places).astype(np.int64)[:, None] + np.arange(-1, 3)
    distances = abs(indices - places[:, None])
    near = ((_CUBIC_SLOPE + 2) * distances - (_CUBIC_SLOPE + 3)) * distances**2 + 1
    far = _CUBIC_SLOPE * (distances - 1) * (distances - 2) ** 2
    return Taps(indices.clip(0, length - 1), np.where(distances <= 1, near, far).astype(np.float32))
