"""The papers' hyperparameters, fitted to a dataset and to the options."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import nn

from dataforge.core.errors import UsageError
from dataforge.core.size import Size
from dataforge.datasets.profiles.registry import profile_of
from dataforge.models.inference import Inference
from dataforge.shards.reader import ShardSet
from dataforge.training.augmentation import Augmentation
from dataforge.training.options import TrainOptions

# mmsegmentation's schedules, which both papers use. For SGD:
_MOMENTUM = 0.9
_POWER = 0.9
_LOWEST_RATE = 1e-4
# And for AdamW, from SegFormer:
_HEAD_RATE = 10
_WARM_UP_STEPS = 1500
_WARM_UP_START = 1e-6
# For a model whose paper has the other optimiser, whose rate would be wrong by orders of magnitude.
_OPTIMIZER_DEFAULTS = {"sgd": {"lr": 0.01, "weight_decay": 5e-4}, "adamw": {"lr": 5e-4, "weight_decay": 0.01}}


@dataclasses.dataclass(frozen=True)
class Hyperparameters:
    """How a segmenter is trained, and how it then predicts."""

    steps: int
    batch_size: int
    optimizer: Literal["sgd", "adamw"]
    lr: float
    weight_decay: float
    augmentation: Augmentation
    inference: Inference

    def overridden(self, options: TrainOptions) -> "Hyperparameters":
        """These, but for the optimiser, steps, batch size and rate that `options` give."""
        given: dict[str, Any] = {}
        if options.optimizer and options.optimizer != self.optimizer:
            given = {"optimizer": options.optimizer, **_OPTIMIZER_DEFAULTS[options.optimizer]}
        given |= {name: getattr(options, name) for name in ("steps", "batch_size", "lr") if getattr(options, name)}
        return dataclasses.replace(self, **given)

    def make_optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        """SGD with momentum, or AdamW with a faster head and no decay of LayerNorms."""
        if self.optimizer == "sgd":
            sgd = torch.optim.SGD(
                network.parameters(), lr=self.lr, momentum=_MOMENTUM, weight_decay=self.weight_decay, fused=True
            )
            # If float16 overflows in the first step, the fused kernel would leave these uninitialised.
            for parameter in network.parameters():
                sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
            return sgd
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}  # by the rate's factor and the decay's
        for name, module in network.named_modules():
            rate = 1 if "backbone" in name else _HEAD_RATE
            decay = 0 if isinstance(module, nn.LayerNorm) else 1
            for parameter in module.parameters(recurse=False):
                groups.setdefault((rate, decay), []).append(parameter)
        settings = [
            {"params": parameters, "lr": self.lr * rate, "weight_decay": self.weight_decay * decay}
            for (rate, decay), parameters in groups.items()
        ]
        return torch.optim.AdamW(settings, fused=True)

    def rate_factor(self, step: int) -> float:
        """What multiplies `lr` at `step`: polynomial decay for SGD, and a warm-up and linear decay for AdamW."""
        left = 1 - step / self.steps
        if self.optimizer == "sgd":
            floor = min(_LOWEST_RATE / self.lr, 0.01)
            return (1 - floor) * left**_POWER + floor
        warm_up = min(_WARM_UP_STEPS, self.steps / 10)
        return left * min(1, _WARM_UP_START + (1 - _WARM_UP_START) * step / warm_up)


class _Schedule(NamedTuple):
    crop: Size
    steps: int
    batch_size: int
    optimizer: Literal["sgd", "adamw"]
    lr: float
    weight_decay: float
    box: Size | None = None  # that images are first scaled to fit in


# The Voronoi paper's, as in its authors' mmsegmentation configurations.
_DEEPLAB = {
    "cityscapes": _Schedule(Size(1024, 512), steps=240_000, batch_size=2, optimizer="sgd", lr=0.01, weight_decay=5e-4),
    "pascal": _Schedule(
        Size(480, 480), steps=160_000, batch_size=8, optimizer="sgd", lr=0.012, weight_decay=1e-4, box=Size(520, 520)
    ),
}
_SEGFORMER = _Schedule(Size(1024, 1024), steps=240_000, batch_size=2, optimizer="adamw", lr=6e-5, weight_decay=0.01)


def supervised_hyperparameters(options: TrainOptions, sets: Sequence[ShardSet]) -> Hyperparameters:
    """The Voronoi paper's for this model and dataset, but for what `options` set."""
    is_transformer = str(options.model).startswith(("segformer", "daformer"))
    papers = _SEGFORMER if is_transformer else _DEEPLAB[profile_of(sets[0].manifest.layout).schedule]
    crop = choose_crop(options.crop, papers.crop, typical_size(sets), multiple=1)
    # Dilated taps that always fell outside a small crop are untrained, and a larger image would use them.
    in_windows = is_transformer or crop != papers.crop
    return Hyperparameters(
        steps=papers.steps,
        batch_size=papers.batch_size,
        optimizer=papers.optimizer,
        lr=papers.lr,
        weight_decay=papers.weight_decay,
        augmentation=Augmentation(crop, box=None if options.crop else papers.box, zoom=(0.5, 2), photometric=True),
        inference=Inference.in_windows(crop) if in_windows else Inference(),
    ).overridden(options)


def choose_crop(given: Size | None, papers: Size, images: Size, multiple: int) -> Size:
    """The `given` crop, or else the paper's but no larger than the images. Its sides are multiples of `multiple`."""
    smallest = max(32, 4 * multiple)
    if not given:
        return Size(*(max(smallest, min(sides) // multiple * multiple) for sides in zip(papers, images)))
    if min(given) < smallest or given.width % multiple or given.height % multiple:
        multiples = f" that are multiples of {multiple}" if multiple > 1 else ""
        raise UsageError(f"`crop` {given} does not fit this model: it needs sides of {smallest} or more{multiples}.")
    return given


def typical_size(sets: Sequence[ShardSet]) -> Size:
    """The median size of the images in each set's first few shards."""
    sizes = sorted(
        (entry.size for one in sets for shard in one.shards[:4] for entry in one.entries(shard)), key=math.prod
    )
    return Size(*sizes[len(sizes) // 2])
