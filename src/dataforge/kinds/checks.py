"""Comparing a device's result with the CPU's, on a small picture."""

import dataclasses
import math
from typing import TYPE_CHECKING

from dataforge.system.locations import ASSETS

if TYPE_CHECKING:
    import numpy as np


@dataclasses.dataclass(frozen=True)
class Check:
    """How well a result agrees with its reference, and the `least` agreement that passes."""

    name: str
    decibels: float  # the peak signal-to-noise ratio, or NaN
    least: float

    @classmethod
    def compare(
        cls, name: str, found: "np.ndarray", expected: "np.ndarray", least: float, peak: float = 255
    ) -> "Check":
        """Measures `found` against `expected`, whose values reach up to `peak`."""
        error = float(((found.astype(float) - expected) ** 2).mean())
        return cls(name, -10 * math.log10(error / peak**2) if error else math.inf, least)

    @property
    def passed(self) -> bool:
        return self.decibels >= self.least

    def __str__(self) -> str:
        if self.decibels == math.inf:
            return f"{self.name} equals the reference"
        agreement = "is not a number" if math.isnan(self.decibels) else f"agrees to {self.decibels:.0f} dB"
        return f"{self.name} {agreement}" + ("" if self.passed else f", where {self.least:g} dB are needed")


def small_picture(number: int = 0, width: int = 101, height: int = 67) -> "np.ndarray":
    """A scene of the built-in sample, as uint8 H x W x 3. Its odd sides try the edges too."""
    import numpy as np
    from PIL import Image

    with Image.open(ASSETS / f"sample/images/train/scene-{number:02d}.jpg") as picture:
        return np.array(picture.resize((width, height)))
