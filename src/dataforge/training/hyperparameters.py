"""The papers' training recipes, fitted to a dataset and to the options."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import nn

from dataforge.core.errors import UsageError
from dataforge.core.size import Size
from dataforge.datasets.profiles.registry import profile_of
from dataforge.models.inference import Inference
from dataforge.shards.reader import ShardSet
from dataforge.training.augmentation import Augmentation
from dataforge.training.options import TrainOptions


@dataclasses.dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    optimizer: Literal["sgd", "adamw"]
    lr: float
    weight_decay: float
    augmentation: Augmentation
    inference: Inference

    def overridden(self, options: TrainOptions) -> "Recipe":
        given = {name: getattr(options, name) for name in ("steps", "batch_size", "lr") if getattr(options, name)}
        return dataclasses.replace(self, **given)

    def make_optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        if self.optimizer == "sgd":
            sgd = torch.optim.SGD(network.parameters(), self.lr, 0.9, weight_decay=self.weight_decay, fused=True)
            # If float16 overflows in the first step, the fused kernel would leave these uninitialised.
            for parameter in network.parameters():
                sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
            return sgd
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for name, module in network.named_modules():
            for parameter in module.parameters(recurse=False):
                groups.setdefault(("backbone" in name, isinstance(module, nn.LayerNorm)), []).append(parameter)
        settings = [
            {"params": group, "lr": self.lr * (1 if backbone else 10), "weight_decay": 0 if norm else self.weight_decay}
            for (backbone, norm), group in groups.items()
        ]
        return torch.optim.AdamW(settings, fused=True)

    def rate_factor(self, step: int) -> float:
        left = 1 - step / self.steps
        if self.optimizer == "sgd":
            floor = min(1e-4 / self.lr, 0.01)
            return (1 - floor) * left**0.9 + floor
        warm_up = min(1500, self.steps / 10)
        return left * min(1, 1e-6 + (1 - 1e-6) * step / warm_up)


def supervised_recipe(options: TrainOptions, sets: Sequence[ShardSet]) -> Recipe:
    transformer = options.model.startswith(("segformer", "daformer"))
    pascal = not transformer and profile_of(sets[0].manifest.layout).schedule == "pascal"
    papers_crop = Size(1024, 1024) if transformer else Size(480, 480) if pascal else Size(1024, 512)
    crop = choose_crop(options.crop, papers_crop, typical_size(sets), multiple=1)
    box = Size(520, 520) if pascal and not options.crop else None
    augmentation = Augmentation(crop, box, zoom=(0.5, 2), photometric=True)
    # Dilated taps that always fell outside a small crop are untrained, and a larger image would use them.
    inference = Inference.in_windows(crop) if transformer or crop != papers_crop else Inference()
    if transformer:
        recipe = Recipe(240_000, 2, "adamw", 6e-5, 0.01, augmentation, inference)
    elif pascal:
        recipe = Recipe(160_000, 8, "sgd", 0.012, 1e-4, augmentation, inference)
    else:
        recipe = Recipe(240_000, 2, "sgd", 0.01, 5e-4, augmentation, inference)
    return recipe.overridden(options)


def choose_crop(given: Size | None, papers: Size, images: Size, multiple: int) -> Size:
    """The paper's crop, but no larger than the images."""
    smallest = max(32, 4 * multiple)
    if not given:
        return Size(*(max(smallest, min(sides) // multiple * multiple) for sides in zip(papers, images)))
    if min(given) < smallest or given.width % multiple or given.height % multiple:
        multiples = f" that are multiples of {multiple}" if multiple > 1 else ""
        raise UsageError(f"`crop` {given} does not fit this model: it needs sides of {smallest} or more{multiples}.")
    return given


def typical_size(sets: Sequence[ShardSet]) -> Size:
    sizes = sorted(
        (entry.size for one in sets for shard in one.shards[:4] for entry in one.entries(shard)), key=math.prod
    )
    return Size(*sizes[len(sizes) // 2])
