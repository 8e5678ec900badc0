"""Draws each sample's cells and styles, and has them painted."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from dataforge.errors import SampleError
from dataforge.hashing import generator
from dataforge.imaging.decode import MAX_PIXELS
from dataforge.kinds.base import Context, Transform
from dataforge.kinds.cells import draw_cells
from dataforge.kinds.lanes import Lanes
from dataforge.kinds.voronoi.painter import NotFiniteError, Painter
from dataforge.kinds.voronoi.styles import built_in_styles, painted_styles
from dataforge.sample import Sample

if TYPE_CHECKING:
    from dataforge.kinds.voronoi import Voronoi

_SMALLEST_BUDGET = 64


class Drawn(NamedTuple):
    sample: Sample
    planes: np.ndarray  # H x W: the index into `styles` of each pixel, or -1
    styles: list[np.ndarray]


class VoronoiTransform(Transform):
    def __init__(self, settings: "Voronoi", context: Context) -> None:
        assert settings.weights, "resolve first"
        self._settings, self._seed = settings, context.seed
        self._lanes = Lanes(context.device, context.threads)
        network = settings.weights.load()
        precisions = [torch.float16, torch.float32] if self._lanes.on_gpu else [torch.float32]
        self._painters = [Painter(network, self._lanes.device, dtype) for dtype in precisions]
        if settings.paintings:
            measure = functools.partial(self._lanes.run, self._carefully, Painter.measure)
            model = f"{settings.weights.identity} {precisions[0]}"
            self._styles = painted_styles(settings.paintings, measure, model, context.warn)
        else:
            self._styles = built_in_styles()

    def prepare(self, sample: Sample) -> Drawn:
        settings = self._settings
        height, width = sample.image.shape[:2]
        if width * height * settings.scale**2 > MAX_PIXELS:
            raise SampleError(f"at --scale {settings.scale} it is over the limit of {MAX_PIXELS // 10**6} MP")
        random = generator(self._seed, sample.key, "voronoi")
        sites, cells = draw_cells(random, settings.n, width, height)
        stylized = random.random(settings.n) < settings.p
        names, styles = [""] * settings.n, []
        for cell in np.flatnonzero(stylized).tolist():
            # A generator per cell, so that a bad painting changes no other cell's draw.
            names[cell], style = self._styles.draw(generator(self._seed, sample.key, "voronoi", cell))
            styles.append(style)
        planes = cells if stylized.all() else np.where(stylized, stylized.cumsum() - 1, -1).astype(np.int32)[cells]
        return Drawn(sample.replace(drawn={"sites": sites.tolist(), "styles": names}), planes, styles)

    def apply_one(self, prepared: Drawn) -> Sample:
        sample, planes, styles = prepared
        if planes.max() < 0:
            return sample
        arguments = sample.image, planes, np.stack(styles), self._settings.alpha, self._settings.scale
        return sample.replace(image=self._lanes.run(self._carefully, Painter.paint, *arguments))

    def _carefully(self, method: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        """Goes on in smaller passes when memory runs out, and in float32 when half precision overflows."""
        for painter in self._painters:
            while True:
                try:
                    return method(painter, *arguments)
                except NotFiniteError:
                    break
                except torch.OutOfMemoryError:
                    if painter.budget <= _SMALLEST_BUDGET:
                        raise
                    painter.budget //= 2
        raise SampleError("the stylizer gives NaN or infinity for it, in float32 too. Check --stylizer")
