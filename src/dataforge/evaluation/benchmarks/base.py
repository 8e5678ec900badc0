"""What a benchmark is: the tasks that it has measured, and the scores that it makes of the measurements."""

import abc
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from dataforge.core.errors import unknown
from dataforge.evaluation.bootstrap import Score
from dataforge.evaluation.options import EvalOptions
from dataforge.evaluation.results import Result
from dataforge.evaluation.variants import Variants
from dataforge.shards.reader import ShardSet


@dataclasses.dataclass(frozen=True)
class Task:
    """One pass that each model makes."""

    name: str  # its key in `Result.measurements`
    data: ShardSet  # the set in whose result it counts
    variants: Variants
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # how the variants were made
    shows_examples: bool = False  # whether the page shows its worst images


class Column(NamedTuple):
    """One score in the summary table."""

    key: str  # in report.json
    title: str
    score: Score


class Breakdown(NamedTuple):
    """One model's rows of a table in more detail."""

    name: str  # of the table's files
    title: str
    rows: Mapping[str, Mapping[str, Score]]  # by row, then by column. A lone row is called ""
    row_title: str = ""


class Curves(NamedTuple):
    """One model's lines in a chart of several panels."""

    name: str  # of the chart's file
    title: str
    across: str
    up: str
    panels: Mapping[str, Mapping[str, Score]]  # by panel, then by the value across


@dataclasses.dataclass(frozen=True)
class Scores(abc.ABC):
    """One model's scores in one benchmark. Its fields go into report.json under their own names."""

    explanation: ClassVar[str]  # of its columns, for the page

    @abc.abstractmethod
    def columns(self) -> list[Column]:
        """What it adds to the summary table."""

    def breakdowns(self) -> list[Breakdown]:
        """What it adds to the other tables."""
        return []

    def curves(self) -> list[Curves]:
        """What it adds to the charts."""
        return []

    def notes(self, result: Result) -> list[str]:
        """What a reader must know to use these scores."""
        return []


class Benchmark(abc.ABC):
    """One kind of score.

    Measuring and scoring are apart, so that joined reports are scored again from their measurements alone.
    """

    absent: ClassVar[tuple[str, ...]] = ()  # the fields of report.json that are null where it was not measured

    def __init__(self, options: EvalOptions) -> None:
        self.options = options

    @abc.abstractmethod
    def tasks(self, sets: Sequence[ShardSet], device: str) -> Iterable[Task]:
        """What the options ask to be measured on the labelled `sets`. Raises `UsageError` if it cannot be."""

    @abc.abstractmethod
    def scores(self, result: Result, peers: Sequence[Result]) -> Scores | None:
        """None if it was not measured. `peers` is every result on the same set, this one too."""


def runs_named(name: str, option: str, results: Sequence[Result]) -> list[Result]:
    """The results that have that display name or model. Raises `UsageError` if there are none."""
    if runs := [result for result in results if name in (result.name, result.model)]:
        return runs
    raise unknown(f"`{option}`", name, dict.fromkeys(result.name for result in results))
