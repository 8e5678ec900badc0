"""Voronoi stylization inside a training loop."""

from typing import Unpack

import torch
from torch import Tensor

from dataforge.core.keywords import VoronoiKeywords
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context
from dataforge.kinds.voronoi import settings
from dataforge.transforms.base import KindTransform
from dataforge.transforms.inputs import size_of


class Voronoi(KindTransform[settings.Voronoi]):
    """Gives each of `n` random cells, with the chance `p`, the style of a random painting. Masks stay as they are.

    `p` is the chance for a cell. To leave whole samples alone, use `v2.RandomApply`.

    Example:
        stylize = dataforge.transforms.Voronoi(n=16, p=0.5)
        images = stylize(images.cuda())
    """

    kind_class = settings.Voronoi
    leaves_parts_alone = True

    def __init__(self, **options: Unpack[VoronoiKeywords]) -> None:
        super().__init__(**options)

    def render(self, images: Tensor, seeds: list[int]) -> Tensor:
        if images.device not in self.loaded:
            context = Context(seed=0, device=str(images.device), threads=torch.get_num_threads(), classes=())
            self.loaded[images.device] = lifecycle.load(self.kind, context)
        stylizer = self.loaded[images.device]
        return stylizer.render_on_device(images, [stylizer.draw(seed, "", size_of(images)).draw for seed in seeds])
