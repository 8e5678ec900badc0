"""What a suite of corruptions is: a table with one entry for each."""

import dataclasses
import functools
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from dataforge.core.errors import UsageError, unknown

Pair = tuple[str, float]  # a corruption's name and one of its levels, which together make a variant

_imported = functools.cache(pkgutil.resolve_name)


@dataclasses.dataclass(frozen=True)
class Corruption:
    """One entry of a suite's table.

    Attributes:
        name: Lower-case words with hyphens between them.
        function: `function(batch, draws, **parameters)` takes a `Batch` and its `Draws`. It returns N x 3 x H x W grey
            levels on the batch's device: uint8, or a new float32 tensor, which is then clipped and rounded. Given as
            "module:name", it is imported only where it is run.
        parameters: Each keyword of the function, with its value at each level, from the mildest to the strongest.
        limits: Without these, the levels are the severities 1, 2, 3 and so on. With them there is one parameter, a
            level is its value, and users may choose any from the first limit to the second.
        choices: What is drawn once for each image, by name, with the range in which it is uniform.
        random: Without this, the function must not read its draws, and no time is spent on making them.
        needs: What the function reads from the batch besides its images.
        group: The family in whose mean score it counts.
        validation: Whether it is held out of the benchmark, and so is made only when it is asked for.

    Example:
        Corruption("darken", darken, {"factor": (0.8, 0.6, 0.4)}, group="light")
    """

    name: str
    function: Callable[..., Any] | str
    parameters: Mapping[str, Sequence[Any]]
    _: dataclasses.KW_ONLY
    limits: tuple[float, float] | None = None
    choices: Mapping[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    random: bool = True
    needs: Literal["mean", "frost"] | None = None
    group: str | None = None
    validation: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", self.name):
            raise ValueError(f"a corruption's name is lower-case words with hyphens between them, not {self.name!r}")
        counts = {len(values) for values in self.parameters.values()}
        if len(counts) != 1 or 0 in counts:
            raise ValueError(f"{self.name} needs parameters that each have one value for every level")
        if self.limits and len(self.parameters) > 1:
            raise ValueError(f"{self.name} has limits, so it must have a single parameter")

    @property
    def levels(self) -> tuple[float, ...]:
        """Its standard levels, from the mildest to the strongest."""
        values = next(iter(self.parameters.values()))
        return tuple(map(float, values)) if self.limits else tuple(range(1, len(values) + 1))

    def check_level(self, level: float) -> None:
        """Raises `UsageError` unless it can be rendered at `level`."""
        if self.limits:
            lowest, highest = self.limits
            if not lowest <= level <= highest:
                raise UsageError(f"`level` of {self.name} must be from {lowest} to {highest}, not {level:g}.")
        elif level not in self.levels:
            raise UsageError(f"`severity` of {self.name} must be from 1 to {len(self.levels)}, not {level:g}.")

    def parameters_at(self, level: float) -> dict[str, Any]:
        """The function's keywords at one level."""
        if self.limits:
            return dict.fromkeys(self.parameters, level)
        return {name: values[int(level) - 1] for name, values in self.parameters.items()}

    def load_function(self) -> Callable[..., Any]:
        """The function itself, imported if the table only names it."""
        return _imported(self.function) if isinstance(self.function, str) else self.function


@dataclasses.dataclass(frozen=True)
class Suite:
    """A benchmark's corruptions. Iterate over `corruptions`, or look one up with `suite["fog"]`.

    A package adds a suite by naming one in the entry-point group `dataforge.suites`.

    Attributes:
        name: The value of the option `suite`, and the name of a plug-in's entry point.
        corruptions: The table, in the order in which it is written and reported.
        shortest_side: Smaller images are refused.
        version: Raise it when the pixels change, so that older sets are not taken for finished ones.

    Example:
        def darken(batch, draws, factor):
            return batch.images * factor

        SUITE = Suite("night", [Corruption("darken", darken, {"factor": (0.8, 0.6, 0.4)})])
    """

    name: str
    corruptions: Sequence[Corruption]
    _: dataclasses.KW_ONLY
    shortest_side: int = 1
    version: int = 1

    def __post_init__(self) -> None:
        if not self.names():
            raise ValueError(f"the suite {self.name} needs a corruption that is not for validation")
        if len({corruption.name for corruption in self.corruptions}) < len(self.corruptions):
            raise ValueError(f"two corruptions of the suite {self.name} have the same name")
        if len({corruption.limits is None for corruption in self.corruptions}) > 1:
            raise ValueError(f"either all corruptions of the suite {self.name} have limits, or none has")

    def __getitem__(self, name: str) -> Corruption:
        """The entry of that name, which may have underscores for its hyphens. Raises `UsageError` if there is none."""
        for corruption in self.corruptions:
            if corruption.name == name.replace("_", "-"):
                return corruption
        raise unknown("`corruption`", name, self.names(validation=True))

    @property
    def level_name(self) -> Literal["severity", "level"]:
        """What options and manifests call its levels."""
        return "level" if self.corruptions[0].limits else "severity"

    def names(self, *, validation: bool = False) -> list[str]:
        """The benchmark's corruptions, and with `validation` those that are held out too."""
        return [corruption.name for corruption in self.corruptions if validation or not corruption.validation]

    def groups(self) -> dict[str, list[str]]:
        """The benchmark's corruptions by group. Those for validation are in none."""
        groups: dict[str, list[str]] = {}
        for corruption in self.corruptions:
            if corruption.group and not corruption.validation:
                groups.setdefault(corruption.group, []).append(corruption.name)
        return groups

    def selections(self) -> dict[str, list[str]]:
        """Each word that chooses corruptions, with those that it chooses: a name, a group, "validation" or "all"."""
        everything = self.names(validation=True)
        held_out = [name for name in everything if name not in self.names()]
        several = self.groups() | {"all": everything} | ({"validation": held_out} if held_out else {})
        return several | {name: [name] for name in everything}

    def pairs(self, names: Iterable[str] = (), levels: Sequence[float] = ()) -> list[Pair]:
        """Each of `names` at each of `levels`, once. By default, the benchmark's corruptions at their own levels."""
        chosen = [self[name] for name in names or self.names()]
        pairs = [(corruption.name, level) for corruption in chosen for level in levels or corruption.levels]
        return list(dict.fromkeys(pairs))

    def variant_name(self, corruption: str, level: float) -> str:
        """The name of a variant's folder, such as `fog-s3` or `low-pass-7`."""
        return f"{corruption}-s{level:g}" if self.level_name == "severity" else f"{corruption}-{level:.12g}"
