"""Running a network on a whole image: resized or not, at once or in windows."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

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
    windows = list(itertools.product(*spans))  # each is its rows and its columns
    if together:
        at_once = len(windows)
    elif image.requires_grad:
        at_once = 1
    else:
        pixels = len(image) * min(height, window.height) * min(width, window.width)
        at_once = max(1, _PIXELS_PER_BATCH // pixels)
    total, count = None, image.new_zeros(size.height, size.width)
    for start in range(0, len(windows), at_once):
        group = windows[start : start + at_once]
        parts = torch.cat([image[:, :, *one] for one in group])
        outputs = _recomputed(network, parts) if image.requires_grad else network(parts)
        if total is None:
            total = image.new_zeros(len(image), outputs.shape[1], size.height, size.width)
        for (rows, columns), logits in zip(group, outputs.split(len(image))):
            place = _scaled(rows, height, size.height), _scaled(columns, width, size.width)
            total[:, :, *place] += resized(logits.float(), count[place].shape)
            count[place] += 1
    assert total is not None
    return total.div_(count)


def _recomputed(network: Network, image: Tensor) -> Tensor:
    """Runs `network` again in the backward pass. Keeping every window's activations would take tens of gigabytes."""
    with set_checkpoint_early_stop(False):  # it stops by raising an error, which would seem to be the network's
        return checkpoint(network, image, use_reentrant=False)


def _scaled(span: slice, length: int, new_length: int) -> slice:
    """Where a span of an axis lies once that axis has `new_length`."""
    return slice(*(round(edge * new_length / length) for edge in (span.start, min(span.stop, length))))


def _spans(length: int, window: int, stride: int) -> list[slice]:
    """The windows along one axis."""
    last = max(0, length - window)
    return [slice(start, start + window) for start in [*range(0, last, stride), last]]


def padded(network: Network, multiple: int = 1, least: int = 1) -> Network:
    """`network` for images of any size, if it needs sides that are divisible by `multiple`, and `least` or more.

    The last row and column are repeated, and the logits there are cut off again.
    """

    def on_any_size(image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        tall, wide = (math.ceil(max(side, least) / multiple) * multiple for side in (height, width))
        if (tall, wide) == (height, width):
            return network(image)
        logits = network(functional.pad(image, (0, wide - width, 0, tall - height), "replicate"))
        return resized(logits.float(), (tall, wide))[:, :, :height, :width]

    return on_any_size


@dataclasses.dataclass(frozen=True)
class Inference:
    """How a network is applied to an image. By default, that is at once and at the image's own size."""

    box: Size | None = None  # the image is first scaled to fit in this
    window: Size | None = None
    stride: Size | None = None

    @classmethod
    def in_windows(cls, window: Size, box: Size | None = None) -> Self:
        """Windows that overlap by a quarter, as in SegFormer's test on Cityscapes."""
        return cls(box, window, Size(window.width * 3 // 4, window.height * 3 // 4))

    def logits(self, network: Network, image: Tensor) -> Tensor:
        """float32, N x classes x H x W, for an `image` of N x 3 x H x W. It is differentiable."""
        return resized(self.coarse_logits(network, image), image.shape[2:])

    def coarse_logits(self, network: Network, image: Tensor) -> Tensor:
        """The same logits before they are upsampled to the image's size."""
        if self.box:
            width, height = fitted(Size(image.shape[3], image.shape[2]), self.box)
            image = resized(image, (height, width))

        def apply(image: Tensor) -> Tensor:
            if self.window and (image.shape[3] > self.window.width or image.shape[2] > self.window.height):
                return sliding(network, image, self.window, self.stride or self.window)
            return network(image).float()

        return padded(apply, least=_SMALLEST_SIDE)(image)
