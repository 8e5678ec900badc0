"""`kind='corrupt'`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from dataforge.core.errors import UsageError, unknown
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.kinds.corrupt.frost import FrostPictures, find_frost
from dataforge.ops.corruptions.suite import Pair, Suite
from dataforge.ops.corruptions.suites import DEFAULT_SUITE, SUITES, suite_named
from dataforge.settings import derived, option

if TYPE_CHECKING:
    from dataforge.core.sample import DatasetInfo, Sample
    from dataforge.ops.corruptions.corruptor import Corruptor

_NAMES = " ".join(f"{name} has {', '.join(suite.names(validation=True))}." for name, suite in SUITES.items())


def recorded_variant(record: Mapping[str, Any]) -> tuple[str, str, float]:
    """The suite, corruption and level of a set, from this kind's entry in its manifest's `kinds`."""
    level = record["severity"] if "severity" in record else record["level"]
    return record.get("suite", DEFAULT_SUITE), record["corruption"], level


@dataclasses.dataclass(frozen=True, kw_only=True)
class Corrupt(Kind):
    """A suite of corruptions, each at several levels, all from one decode of each image.

    Example:
        dataforge.generate(Corrupt(suite="imagenet-c", corruption=("fog", "snow"), severity=(3,)), "photos", "out")
    """

    name = "corrupt"
    worker_memory = 2 << 30

    suite: str = option(
        DEFAULT_SUITE,
        "Make this benchmark's corruptions. geirhos has the Voronoi paper's 44 variants, and imagenet-c the 75 of "
        "ImageNet-C and Cityscapes-C. A plug-in may add others.",
        metavar="NAME",
    )
    corruption: tuple[str, ...] = option(
        (),
        f"Make only this corruption of the suite. {_NAMES} The last four are for validation, and are made only when "
        "they are asked for. A group such as blur, or validation, or all, stands for several.",
        metavar="NAME",
    )
    severity: tuple[int, ...] = option((), "Make only this severity of imagenet-c, from 1 to 5.")
    level: tuple[float, ...] = option((), "Make a corruption of geirhos at this level, in place of the paper's levels.")
    mean: tuple[float, ...] = option(
        (),
        "Give low-pass and high-pass this mean of red, green and blue, as three values from 0 to 1. By default, it "
        "is Cityscapes' own, or measured.",
        low=0,
        high=1,
    )
    frost: Path | None = option(
        None,
        "Cut frost from the pictures in this folder. By default, the five published ones are downloaded.",
        metavar="FOLDER",
    )
    frost_pictures: FrostPictures | None = derived(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        table = self.table
        object.__setattr__(self, "suite", table.name)
        object.__setattr__(self, "corruption", tuple(name for word in self.corruption for name in self._chosen(word)))
        if self.severity and table.level_name != "severity":
            raise UsageError(
                f"`suite` {table.name} has no severities. Choose its levels with `level`, or give `suite='imagenet-c'`."
            )
        if self.level and table.level_name != "level":
            raise UsageError(f"`suite` {table.name} has severities, so give `severity` in place of `level`.")
        if self.level and not self.corruption:
            raise UsageError("`level` needs `corruption`, since each corruption has levels of its own.")
        if len(self.mean) not in (0, 3):
            raise UsageError("Give `mean` three times: for red, green and blue.")
        if self.frost and not any(corruption.needs == "frost" for corruption in table.corruptions):
            raise UsageError(f"`suite` {table.name} has no use for `frost`. Give `suite='imagenet-c'`.")
        for name, level in self.pairs():
            table[name].check_level(level)

    def _chosen(self, word: str) -> list[str]:
        """The corruptions that one value of `corruption` stands for."""
        spelled, selections = word.replace("_", "-"), self.table.selections()
        if spelled in selections:
            return selections[spelled]
        for other in SUITES.values():
            if spelled in other.selections():
                raise UsageError(f"`corruption` {word} is not in `suite` {self.suite}. Give `suite='{other.name}'`.")
        raise unknown("`corruption`", word, selections)

    @property
    def table(self) -> Suite:
        """The suite that `suite` names."""
        return suite_named(self.suite)

    def pairs(self) -> list[Pair]:
        """The corruption and the level, or severity, of each variant."""
        return self.table.pairs(self.corruption, self.severity or self.level)

    def needs(self, what: Literal["mean", "frost"]) -> bool:
        """Whether any of the chosen corruptions needs `what`."""
        table = self.table
        return any(table[name].needs == what for name in self.corruption or table.names())

    def corruptor(self) -> "Corruptor":
        """What draws and renders the chosen corruptions. If they need frost, it is found or downloaded."""
        from dataforge.ops.corruptions.corruptor import Corruptor

        return Corruptor(self.table, self.mean, self._found_frost().load() if self.needs("frost") else ())

    def _found_frost(self) -> FrostPictures:
        return self.frost_pictures or find_frost(self.frost)

    @property
    def variant(self) -> str:
        first, *others = self.pairs()
        if not others:
            return self.table.variant_name(*first)
        return self.name if self.suite == DEFAULT_SUITE else self.suite

    @property
    def seconds_per_megapixel(self) -> float:
        return 0.035 * len(self.pairs())

    def variants(self) -> list[Self]:
        variants = []
        for name, level in self.pairs():
            alone: dict[str, Any] = {"corruption": (name,), self.table.level_name: (level,)}
            variants.append(dataclasses.replace(self, **alone))
        return variants

    def identity(self) -> dict[str, Any]:
        corruption, level = self.pairs()[0]
        identity: dict[str, Any] = {"corruption": corruption, self.table.level_name: level}
        mean = (self.mean or "measured") if self.needs("mean") else None
        if self.suite == DEFAULT_SUITE:  # its sets record no suite, and always a mean
            return identity | {"mean": mean}
        identity = {"suite": self.suite, "suite_version": self.table.version} | identity
        if mean:
            identity["mean"] = mean
        if self.needs("frost"):
            identity["frost"] = self._found_frost().identity
        return identity

    def fetch(self) -> None:
        if self.needs("frost"):
            find_frost(self.frost)

    def resolve(self, dataset: "DatasetInfo") -> Self:
        if min(dataset.size) < self.table.shortest_side:
            raise UsageError(
                f"`suite` {self.suite} needs {self.table.shortest_side} pixels a side or more, and these images are "
                f"{dataset.size}. Make them larger with `resize`."
            )
        unchanged = all(kind["kind"] == "original" for kind in dataset.kinds)
        return dataclasses.replace(
            self,
            mean=self.mean or (dataset.channel_mean if unchanged else ()),
            frost_pictures=find_frost(self.frost) if self.needs("frost") else None,
        )

    def needed_paths(self) -> list[Path]:
        return list(self.frost_pictures.files) if self.frost_pictures else []

    @property
    def surveys(self) -> Literal["images"] | None:
        return "images" if self.needs("mean") and not self.mean else None

    def survey(self, sample: "Sample") -> list[int]:
        """The pixel count, and each channel's sum."""
        height, width = sample.image.shape[:2]
        columns = sample.image.sum(0, dtype="uint32" if height < 1 << 24 else "uint64")
        return [height * width, *columns.sum(0, dtype="uint64").tolist()]

    def plan(self, findings: Mapping[str, Any], seed: int, dataset: "DatasetInfo") -> tuple[Self, dict[str, Any]]:
        """Sets the mean to that of all the samples that could be read."""
        readable = [finding for finding in findings.values() if finding]
        pixels, *sums = (sum(finding[column] for finding in readable) for column in range(4))
        return dataclasses.replace(self, mean=tuple(round(total / 255 / max(pixels, 1), 4) for total in sums)), {}

    def load(self, context: Context) -> Transform:
        from dataforge.kinds.corrupt.transform import CorruptTransform

        return CorruptTransform(self.corruptor(), self.pairs(), context)
