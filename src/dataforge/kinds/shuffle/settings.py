"""`kind='shuffle'`."""

import dataclasses

from dataforge.kinds.base import Context, Kind, Transform
from dataforge.settings import option


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shuffle(Kind):
    """Each Voronoi cell shows another part of the image and label: texture stays, shape goes.

    Example:
        dataforge.generate(dataforge.Shuffle(n=64), "cityscapes/", "out/shuffle", split="val")
    """

    name = "shuffle"
    uses_gpu = False
    worker_memory = 1 << 30
    seconds_per_megapixel = 0.03

    n: int = option(128, "Divide each image into this many cells.", low=1, high=100_000)

    @property
    def variant(self) -> str:
        return f"shuffle-{self.n}"

    def load(self, context: Context) -> Transform:
        from dataforge.kinds.shuffle.transform import ShuffleTransform

        return ShuffleTransform(self.n, context.seed)
