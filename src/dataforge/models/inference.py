"""Running a network on a whole image: resized or not, at once or in windows."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from dataforge.core.size import Size, fitted
from dataforge.ops.resizing import resized

Network = Callable[[Tensor], Tensor]  # N x 3 x H x W grey levels to logits, at any resolution

_PIXELS_PER_BATCH = 6 * 512 * 512
_SMALLEST_SIDE = 64  # that every network takes, also at half size


def sliding(
    network: Network, image: Tensor, window: Size, stride: Size, size: Size | None = None, *, together: bool = False
) -> Tensor:
    """Logits at `size`, or else at the image's, averaged where windows overlap. The last windows end at the borders.

    Windows go through the network in batches that bound memory, or all `together`.
    """
    height, width = image.shape[2:]
    size = size or Size(width, height)
    spans = _spans(height, window.height, stride.height), _spans(width, window.width, stride.width)
    windows = list(itertools.product(*spans))
    pixels = len(image) * min(height, window.height) * min(width, window.width)
    at_once = len(windows) if together else 1 if image.requires_grad else max(1, _PIXELS_PER_BATCH // pixels)
    total, count = None, image.new_zeros(size.height, size.width)
    for start in range(0, len(windows), at_once):
        group = windows[start : start + at_once]
        parts = torch.cat([image[:, :, *one] for one in group])
        # An attack needs gradients. Keeping every window's activations for them would take tens of gigabytes.
        outputs = checkpoint(network, parts, use_reentrant=False) if image.requires_grad else network(parts)
        if total is None:
            total = image.new_zeros(len(image), outputs.shape[1], size.height, size.width)
        for (rows, columns), logits in zip(group, outputs.split(len(image))):
            place = _scaled(rows, height, size.height), _scaled(columns, width, size.width)
            total[:, :, *place] += resized(logits.float(), count[place].shape)
            count[place] += 1
    assert total is not None
    return total.div_(count)


def _scaled(span: slice, length: int, new_length: int) -> slice:
    return slice(*(round(edge * new_length / length) for edge in (span.start, min(span.stop, length))))


def _spans(length: int, window: int, stride: int) -> list[slice]:
    last = max(0, length - window)
    return [slice(start, start + window) for start in [*range(0, last, stride), last]]


@dataclasses.dataclass(frozen=True)
class Inference:
    box: Size | None = None  # the image is first scaled to fit in this
    window: Size | None = None
    stride: Size | None = None

    @classmethod
    def in_windows(cls, window: Size, box: Size | None = None) -> Self:
        return cls(box, window, Size(window.width * 3 // 4, window.height * 3 // 4))

    def logits(self, network: Network, image: Tensor) -> Tensor:
        """float32, at the image's size. Differentiable."""
        original = image.shape[2:]
        if self.box:
            image = resized(image, fitted(Size(original[1], original[0]), self.box)[::-1])
        height, width = image.shape[2:]
        if min(height, width) < _SMALLEST_SIDE:
            rim = 0, max(0, _SMALLEST_SIDE - width), 0, max(0, _SMALLEST_SIDE - height)
            padded = dataclasses.replace(self, box=None).logits(network, functional.pad(image, rim, "replicate"))
            return resized(padded[:, :, :height, :width], original)
        if self.window:
            return resized(sliding(network, image, self.window, self.stride or self.window), original)
        return resized(network(image).float(), original)
