"""Carrying host arrays to a device in one copy."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

Array: TypeAlias = Any  # in a plan: a NumPy array until it is staged, and a tensor afterwards

_ALIGNMENT = 256  # bytes, as of a GPU's own allocations


class Staged:
    """Nested lists and named tuples, whose NumPy arrays are packed into one buffer of pinned memory.

    Packing can be done ahead, on any thread. A copy from pinned memory then waits for nothing, where each copy from
    ordinary memory may wait for all that is queued on the stream. For a CPU, nothing is copied at all.
    """

    def __init__(self, value: Any, device: torch.device) -> None:
        self._value, self._device = value, device
        self._starts: dict[int, int] = {}  # by the array's id
        if device.type == "cuda":
            arrays: list[np.ndarray] = []
            _replace_arrays(value, arrays.append)
            size = 0
            for array in arrays:
                self._starts[id(array)] = size
                size += array.nbytes + -array.nbytes % _ALIGNMENT
            self._buffer = torch.empty(size, dtype=torch.uint8, pin_memory=True)
            for array in arrays:
                self._view(self._buffer, array).numpy()[...] = array

    def upload(self) -> Any:
        """The value, with tensors on the device in place of its arrays. The copy is queued on the current stream."""
        if self._device.type != "cuda":
            return _replace_arrays(self._value, torch.from_numpy)
        uploaded = self._buffer.to(self._device, non_blocking=True)
        return _replace_arrays(self._value, lambda array: self._view(uploaded, array))

    def _view(self, buffer: Tensor, array: np.ndarray) -> Tensor:
        start = self._starts[id(array)]
        return buffer[start : start + array.nbytes].view(getattr(torch, array.dtype.name)).view(array.shape)


def _replace_arrays(value: Any, replace: Callable[[np.ndarray], Any]) -> Any:
    if isinstance(value, np.ndarray):
        return replace(value)
    if isinstance(value, list | tuple):
        parts = [_replace_arrays(part, replace) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    return value


def stacked(images: Sequence[np.ndarray]) -> np.ndarray:
    """As `np.stack`, but a lone image is not copied."""
    return images[0][None] if len(images) == 1 else np.stack(images)


def channels_first(images: Tensor) -> Tensor:
    """... x H x W x 3, as images are stored, to ... x 3 x H x W, as they are rendered."""
    return images.movedim(-1, -3)


def download(images: Tensor) -> np.ndarray:
    """... x 3 x H x W on any device to ... x H x W x 3 on the host. Waits for the current stream."""
    pixels = images.movedim(-3, -1)
    if not pixels.is_contiguous():  # on a CPU, `stack` interleaves planes several times as fast as `contiguous`
        pixels = torch.stack(pixels.unbind(-1), -1)
    return pixels.cpu().numpy()
