"""`kind='corrupt'`."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from dataforge.core.errors import UsageError
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.settings import option

if TYPE_CHECKING:
    from dataforge.core.sample import DatasetInfo, Sample

Name = Literal["contrast", "noise", "noise-low-contrast", "low-pass", "high-pass", "phase-noise"]


class Levels(NamedTuple):
    standard: tuple[float, ...]  # from mildest to strongest
    lowest: float
    highest: float


_NOISE = Levels((0, 0.03, 0.05, 0.1, 0.2, 0.35, 0.6, 0.9), 0, 10)
LEVELS: dict[Name, Levels] = {
    "contrast": Levels((1, 0.5, 0.3, 0.15, 0.1, 0.05, 0.03, 0.01), 0, 1),
    "noise": _NOISE,
    "noise-low-contrast": _NOISE,
    "low-pass": Levels((1, 3, 7, 10, 15, 40), 0.01, 1000),
    "high-pass": Levels((3, 1.5, 1, 0.7, 0.55, 0.45, 0.4), 0.01, 1000),
    "phase-noise": Levels((0, 30, 60, 90, 120, 150, 180), 0, 180),
}


def variant_name(corruption: str, level: float) -> str:
    return f"{corruption}-{level:.12g}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Corrupt(Kind):
    """Contrast, noise, low-pass, high-pass and phase noise: by default all 44, from one decode of each image."""

    name = "corrupt"
    worker_memory = 2 << 30

    corruption: tuple[Name, ...] = option((), "Default: all six.")
    level: tuple[float, ...] = option((), "Default: the paper's levels of each corruption.")
    mean: tuple[float, ...] = option(
        (), "The filters' channel mean, as three values. Default: Cityscapes' own, else measured.", low=0, high=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.level and not self.corruption:
            raise UsageError("`level` needs `corruption`, since each corruption has levels of its own.")
        if len(self.mean) not in (0, 3):
            raise UsageError("Give `mean` three times: for red, green and blue.")
        for name, level in self.pairs():
            if not (lowest := LEVELS[name].lowest) <= level <= (highest := LEVELS[name].highest):
                raise UsageError(f"`level` of {name} must be from {lowest} to {highest}, not {level:g}.")

    def pairs(self) -> list[tuple[Name, float]]:
        pairs = (
            (name, float(level)) for name in self.corruption or LEVELS for level in self.level or LEVELS[name].standard
        )
        return list(dict.fromkeys(pairs))

    @property
    def variant(self) -> str:
        return variant_name(*self.pairs()[0]) if len(self.pairs()) == 1 else self.name

    @property
    def _uses_mean(self) -> bool:
        return any(name.endswith("-pass") for name, _ in self.pairs())

    def variants(self) -> list[Self]:
        return [dataclasses.replace(self, corruption=(name,), level=(level,)) for name, level in self.pairs()]

    def identity(self) -> dict[str, Any]:
        (corruption, level), *_ = self.pairs()
        return {"corruption": corruption, "level": level, "mean": self.mean or "measured" if self._uses_mean else None}

    def resolve(self, dataset: "DatasetInfo") -> Self:
        unchanged = all(kind["kind"] == "original" for kind in dataset.kinds)
        if not self.mean and dataset.channel_mean and unchanged:
            return dataclasses.replace(self, mean=dataset.channel_mean)
        return self

    @property
    def surveys(self) -> Literal["images"] | None:
        return "images" if self._uses_mean and not self.mean else None

    def survey(self, sample: "Sample") -> list[int]:
        """The pixel count, and each channel's sum."""
        height, width = sample.image.shape[:2]
        columns = sample.image.sum(0, dtype="uint32" if height < 1 << 24 else "uint64")
        return [height * width, *columns.sum(0, dtype="uint64").tolist()]

    def plan(self, findings: Mapping[str, Any], seed: int, dataset: "DatasetInfo") -> tuple[Self, dict[str, Any]]:
        pixels, *sums = [sum(column) for column in zip([0] * 4, *filter(None, findings.values()))]
        return dataclasses.replace(self, mean=tuple(round(total / 255 / max(pixels, 1), 4) for total in sums)), {}

    def load(self, context: Context) -> Transform:
        from dataforge.kinds.corrupt.transform import CorruptTransform

        return CorruptTransform({variant_name(*pair): pair for pair in self.pairs()}, self.mean, context)
