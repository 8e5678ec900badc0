"""The draw and the render of a suite's corruptions."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dataforge.core.errors import SampleError
from dataforge.core.size import Size
from dataforge.ops.corruptions import noise
from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.suite import Pair, Suite
from dataforge.ops.staging import Staged, channels_first

_NO_NOISE = np.zeros((3, 2), np.int64)


class Draw(NamedTuple):
    """All that decides what becomes of one image."""

    corruption: str
    level: float
    state: np.ndarray  # the start of its noise: see `noise.draw`
    choices: dict[str, float]


class Corruptor:
    """Draws and renders a suite's corruptions. It can be pickled, and used from several threads.

    Args:
        suite: The table.
        mean: The dataset's mean of each channel, in 0..1, for the corruptions that need it.
        frost: The frost pictures, each uint8, h x w x 3, likewise.

    Example:
        corruptor = Corruptor(suite_named("imagenet-c"))
        draws = [corruptor.draw(generator, Size(224, 224), "fog", 3) for _ in images]
        foggy = corruptor.render(images, draws)
    """

    def __init__(self, suite: Suite, mean: Sequence[float] = (), frost: Sequence[np.ndarray] = ()) -> None:
        self.suite = suite
        self._given = {"mean": bool(mean), "frost": bool(frost)}
        self._mean = 255 * np.array(mean or (0, 0, 0), np.float32).reshape(3, 1, 1)
        self._frost = frost
        self._on_device: dict[torch.device, tuple[Tensor, list[Tensor]]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_on_device": {}}

    def draw(self, generator: np.random.Generator, size: Size, corruption: str, level: float) -> Draw:
        """Draws for one image of `size`, on the host. Raises `SampleError` if it is too small for the suite."""
        entry = self.suite[corruption]
        entry.check_level(level)
        if entry.needs and not self._given[entry.needs]:
            raise ValueError(f"{entry.name} needs a Corruptor that was given `{entry.needs}`.")
        self._check_size(size)
        if not entry.random:
            return Draw(entry.name, level, _NO_NOISE, {})
        choices = {name: float(generator.uniform(low, high)) for name, (low, high) in entry.choices.items()}
        return Draw(entry.name, level, noise.draw(generator), choices)

    def render(self, images: Tensor, draws: Sequence[Draw]) -> Tensor:
        """uint8, N x 3 x H x W, to the same, on the same device. Each image has a draw, of any corruption and level."""
        if len(draws) != len(images):
            raise ValueError(f"There are {len(images)} images, but {len(draws)} draws.")
        members: dict[Pair, list[int]] = {}
        for index, draw in enumerate(draws):
            members.setdefault((draw.corruption, draw.level), []).append(index)
        if len(members) == 1:
            return self._render_alike(images, draws)
        result = torch.empty_like(images)
        for indices in members.values():
            alike = torch.stack([images[index] for index in indices])
            for index, image in zip(indices, self._render_alike(alike, [draws[index] for index in indices])):
                result[index] = image
        return result

    def batch(self, images: Tensor) -> Batch:
        """`images` (uint8, N x 3 x H x W), ready for `render_variant`."""
        if images.dtype != torch.uint8 or images.ndim != 4 or images.shape[1] != 3:
            raise ValueError(f"Images must be uint8, N x 3 x H x W, not {images.dtype} of shape {tuple(images.shape)}.")
        self._check_size(Size(images.shape[3], images.shape[2]))
        if images.device not in self._on_device:
            # These copies wait for their stream, since other streams will read them.
            frost = [
                channels_first(torch.from_numpy(picture)).contiguous().to(images.device) for picture in self._frost
            ]
            self._on_device[images.device] = torch.from_numpy(self._mean).to(images.device), frost
        return Batch(images, *self._on_device[images.device])

    def render_variant(self, batch: Batch, corruption: str, level: float, draws: Draws) -> Tensor:
        """uint8, N x 3 x H x W. Variants that are rendered from one `batch` share what work they can."""
        entry = self.suite[corruption]
        with _without_autocast(batch.images.device):
            values = entry.load_function()(batch, draws, **entry.parameters_at(level))
        if not isinstance(values, Tensor) or values.shape != batch.images.shape:
            found = f"the shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values).__name__
            raise SampleError(f"{corruption} gave {found}, not a tensor of the shape {tuple(batch.images.shape)}")
        return values if values.dtype == torch.uint8 else values.clamp_(0, 255).round_().to(torch.uint8)

    def _check_size(self, size: Size) -> None:
        if min(size) < (least := self.suite.shortest_side):
            raise SampleError(f"the image is {size}, but `suite` {self.suite.name} needs {least} pixels a side or more")

    def _render_alike(self, images: Tensor, draws: Sequence[Draw]) -> Tensor:
        """Renders images whose draws are all of one variant."""
        states = Staged(np.stack([draw.state for draw in draws]), images.device).upload()
        together = Draws(states, [draw.choices for draw in draws])
        return self.render_variant(self.batch(images), draws[0].corruption, draws[0].level, together)


def _without_autocast(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """A training step may have autocast on. Where it is off, this saves the time of switching it."""
    is_on = torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_on else contextlib.nullcontext()
