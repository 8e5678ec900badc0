"""`kind='original'`."""

import dataclasses

from dataforge.kinds.base import Context, Kind, Transform


@dataclasses.dataclass(frozen=True, kw_only=True)
class Original(Kind):
    """The dataset as it is, with labels as train ids.

    Example:
        dataforge.generate(dataforge.Original(), "cityscapes/", "out/val", split="val")
    """

    name = "original"
    uses_gpu = False
    worker_memory = 1 << 30
    seconds_per_megapixel = 0.03

    def load(self, context: Context) -> Transform:
        return Transform()
