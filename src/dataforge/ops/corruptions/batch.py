"""What a corruption's function is given: the images, and what was drawn for them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from dataforge.ops.corruptions import noise

T = TypeVar("T")


class Batch:
    """Images of one size, with what their corruptions need and share. Nothing in it may be changed in place.

    Attributes:
        images: uint8, N x 3 x H x W.
        mean: The dataset's mean in grey levels, as float32, 3 x 1 x 1, if a corruption needs it.
        frost: The frost pictures, each uint8, 3 x h x w, if a corruption needs them.
    """

    def __init__(self, images: Tensor, mean: Tensor, frost: Sequence[Tensor] = ()) -> None:
        self.images, self.mean, self.frost = images, mean, frost
        self._kept: dict[Callable[[Batch], Any], Any] = {}

    def shared(self, make: Callable[["Batch"], T]) -> T:
        """`make(batch)`, computed once for all the levels of a corruption.

        Only the last result is kept, since one may take 12 bytes a pixel, and levels follow one another.
        """
        if make not in self._kept:
            self._kept.clear()
            made = make(self)
            self._kept = {make: made}  # in place of whatever `make` itself has shared
        return self._kept[make]


class Draws(NamedTuple):
    """What was drawn for each of a batch's N images, for one variant.

    Noise is the same on every device. Every call starts it anew, so ask once for all that you need.
    """

    states: Tensor  # int64, N x 3 x 2, on the images' device: each image's `noise.draw`
    choices: Sequence[dict[str, float]]  # each image's values for `Corruption.choices`

    def bits(self, *shape: int) -> Tensor:
        """int16, N x `shape`, with every value equally likely."""
        return noise.random_bits(self.states, shape)

    def uniform(self, *shape: int) -> Tensor:
        """float32, N x `shape`, uniform from -1 to 1."""
        return self.bits(*shape).to(torch.float32).add_(0.5).mul_(1 / noise.STEPS)

    def normal(self, *shape: int) -> Tensor:
        """float32, N x `shape`, from the standard normal distribution."""
        bits = self.bits(*shape)
        indices = bits.to(torch.int32).add_(noise.STEPS).flatten()
        return normal_quantiles(bits.device).index_select(0, indices).view(bits.shape)


@functools.cache
def normal_quantiles(device: torch.device) -> Tensor:
    """float32: 65,536 equally likely values of the standard normal distribution, in rising order. The last is 4.3."""
    count = 2 * noise.STEPS
    chances = (torch.arange(count, dtype=torch.float64, device="cpu") + 0.5) / count
    return torch.special.ndtri(chances).float().to(device)  # waits for the copy, since other streams will read it
