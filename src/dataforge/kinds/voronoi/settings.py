"""`kind='voronoi'`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from dataforge.core.errors import UsageError
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.ops.adain import MIN_SIDE
from dataforge.settings import derived, option
from dataforge.system.messages import log

if TYPE_CHECKING:
    from dataforge.core.sample import DatasetInfo
    from dataforge.kinds.voronoi.styles import Paintings
    from dataforge.kinds.voronoi.weights import Weights

_BUILT_IN_STYLES = "built-in 2"  # part of a set's identity: raise the number when their file changes
_CITYSCAPES_HEIGHT = 1024  # at which the paper shows that people and signs survive
_STYLE_SIZE = 512  # as in pytorch-AdaIN's test script


@dataclasses.dataclass(frozen=True, kw_only=True)
class Voronoi(Kind):
    """Each Voronoi cell takes the style of a random painting, by AdaIN.

    Example:
        dataforge.generate(dataforge.Voronoi(n=16, p=0.5, styles="paintings/"), "cityscapes/", "out/voronoi")
    """

    name = "voronoi"

    n: int = option(16, "Divide each image into this many cells.", low=1, high=100_000)
    p: float = option(1.0, "Stylize each cell with this chance, and leave it as it is otherwise.", low=0, high=1)
    styles: str | None = option(
        None, "Take the styles from this folder of paintings. Default: the built-in styles.", metavar="FOLDER"
    )
    stylizer: str | None = option(
        None,
        "Stylize with the Voronoi paper's network, the small built-in one, or your own. Default: vgg19 with "
        "`styles`, and compact without.",
        metavar="vgg19|compact|PATH",
    )
    alpha: float = option(1.0, "Apply each style at this strength, from 0 to 1.", low=0, high=1)
    style_size: int = option(
        _STYLE_SIZE, "Scale each painting's shorter side to this many pixels. 0 keeps its size.", low=0, high=4096
    )
    scale: int = option(
        1,
        "Stylize at this many times the image's size, and scale back. It keeps small objects from dissolving.",
        low=1,
        high=8,
    )
    precision: Literal["float32", "mixed"] | None = option(
        None,
        "Compute in this precision. mixed uses 16 bits where the hardware is fast at them. Default: mixed on a GPU, "
        "float32 on a CPU.",
    )

    weights: "Weights | None" = derived(None)
    paintings: "Paintings | None" = derived(None)

    @property
    def variant(self) -> str:
        return f"voronoi-{self.n}" if self.p == 1 else f"voronoi-{self.n}-{self.p * 100:g}"

    @property
    def _model(self) -> str:
        return self.stylizer or ("vgg19" if self.styles else "compact")

    @property
    def seconds_per_megapixel(self) -> float:
        return (0.4 if self._model == "compact" else 4) * self.scale**2

    def fetch(self) -> None:
        from dataforge.kinds.voronoi.weights import find_weights

        find_weights(self._model)

    def resolve(self, dataset: "DatasetInfo") -> Self:
        from dataforge.kinds.voronoi.styles import Paintings
        from dataforge.kinds.voronoi.weights import find_weights

        if 0 < self.style_size < MIN_SIDE:
            raise UsageError(f"`style_size` must be 0, or at least {MIN_SIDE}.")
        if self.styles is None:
            if self._model != "compact":
                raise UsageError(f"`stylizer` {self._model} needs `styles`: the built-in styles fit only compact.")
            if self.style_size != _STYLE_SIZE:
                raise UsageError("`style_size` needs `styles`: the built-in styles have a fixed size.")
            log.info(
                "Using the built-in compact stylizer and styles. For the paper's model, give `styles` some paintings."
            )
        scale = min(8, round(_CITYSCAPES_HEIGHT / min(dataset.size)))
        if dataset.labelled and self.scale == 1 and scale > 1:
            log.info(
                f"At {dataset.size}, small objects such as people and signs dissolve in the brush strokes. "
                f"`scale={scale}` would keep them, in about {scale**2} times the time."
            )
        paintings = None if self.styles is None else Paintings.find(self.styles, self.style_size)
        return dataclasses.replace(self, weights=find_weights(self._model), paintings=paintings)

    def identity(self) -> dict[str, Any]:
        assert self.weights, "resolve first"
        styles = self.paintings.identity if self.paintings else _BUILT_IN_STYLES
        # Only a precision that was asked for counts: a set may be begun on a GPU and finished on a CPU.
        values = {name: value for name, value in super().identity().items() if name != "precision" or value}
        return values | {"stylizer": self.weights.identity, "styles": styles}

    def content_of(self, name: str) -> str:
        assert self.paintings, "only paintings are named"
        return self.paintings.content_of(name)

    def stamp(self) -> str | None:
        return self.paintings.stamp if self.paintings else None

    def needed_paths(self) -> list[Path]:
        paths = list(self.weights.files) if self.weights else []
        return [self.paintings.folder, *paths] if self.paintings else paths

    def load(self, context: Context) -> Transform:
        from dataforge.kinds.voronoi.transform import Stylization, VoronoiTransform

        assert self.weights, "resolve first"
        stylization = Stylization(self.weights, self.paintings, self.n, self.p, self.alpha, self.scale, self.precision)
        return VoronoiTransform(stylization, context)
