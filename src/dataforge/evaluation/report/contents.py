"""What a report holds: each result's scores, the runs that are averaged, and the differences between models."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dataforge.datasets.profiles.registry import PROFILES
from dataforge.evaluation.benchmarks.base import Benchmark, Column, Scores
from dataforge.evaluation.bootstrap import RESAMPLES, Estimate, Score
from dataforge.evaluation.results import Result, ScoredSet


class Cell(NamedTuple):
    """A score of one run, or its mean over several."""

    mean: float
    deviation: float | None = None  # the sample standard deviation, between runs
    estimate: Estimate | None = None  # of the mean, over images

    @classmethod
    def of(cls, scores: Sequence[Score]) -> Self | None:
        """None unless every run has the score."""
        values = [math.nan if score is None else float(score) for score in scores]
        if any(map(math.isnan, values)):
            return None
        estimates = [score for score in scores if isinstance(score, Estimate)]
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return cls(float(np.mean(values)), deviation, Estimate.mean(estimates) if estimates else None)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The mean's 95% interval."""
        return self.estimate.interval if self.estimate else None


@dataclasses.dataclass(frozen=True)
class Entry:
    """One model on one set, with its scores in each benchmark that it was measured for."""

    result: Result
    scores: list[Scores]

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        """The summary's scores that it has, by key."""
        return {column.key: column for one in self.scores for column in one.columns() if column.score is not None}


@dataclasses.dataclass(frozen=True)
class Group:
    """The runs of one name on one set, which were all measured in the same way."""

    label: str  # their name, and how they were measured if that tells them from others of the name
    data: ScoredSet
    runs: list[Entry]

    def cell(self, key: str) -> Cell | None:
        """One score of the summary."""
        return Cell.of([run.columns[key].score if key in run.columns else None for run in self.runs])


class Difference(NamedTuple):
    """One group's scores minus another's, on the same resamples of the same set."""

    group: Group
    other: Group
    cells: dict[str, Cell]  # by key


class Report:
    """Scores `results` in each of `benchmarks`, and compares them."""

    def __init__(self, results: Sequence[Result], benchmarks: Sequence[Benchmark]) -> None:
        self._absent = {field: None for benchmark in benchmarks for field in benchmark.absent}
        self.sets = list({result.data.name: result.data for result in results}.values())
        self.entries = []
        for result in results:
            peers = [other for other in results if other.data.name == result.data.name]
            scores = (benchmark.scores(result, peers) for benchmark in benchmarks)
            self.entries.append(Entry(result, [one for one in scores if one]))
        self.groups = _grouped(self.entries)
        self.labels = list(dict.fromkeys(group.label for group in self.groups))
        self.column_titles = _column_titles(self.entries)

    def groups_on(self, data: ScoredSet) -> list[Group]:
        """The groups that were scored on one set."""
        return [group for group in self.groups if group.data.name == data.name]

    @functools.cached_property
    def notes(self) -> list[str]:
        """What a reader must know to use the scores."""
        notes = [note for entry in self.entries for scores in entry.scores for note in scores.notes(entry.result)]
        for group in self.groups:
            if len({frozenset(run.columns) for run in group.runs}) > 1:
                notes.append(f"The runs of {group.label} have different scores. Only those that all have are averaged.")
        return list(dict.fromkeys(notes))

    @functools.cached_property
    def differences(self) -> list[Difference]:
        """Each group against each earlier one on its set, if both means are over the same classes."""
        differences = []
        for data in self.sets:
            for other, group in itertools.combinations(self.groups_on(data), 2):
                if group.runs[0].result.unscored == other.runs[0].result.unscored:
                    differences.append(Difference(group, other, self._subtracted(group, other)))
        return differences

    def dg_cell(self, label: str) -> Cell | None:
        """The mean mIoU of a name's runs over the three sets of DIDEX, if each run has all of them."""
        entries = [run for group in self.groups if group.label == label for run in group.runs]
        means = _dg_means(entries)
        complete = means and means.keys() == {entry.result.model for entry in entries}
        return Cell.of(list(means.values())) if complete else None

    def to_json(self) -> dict[str, Any]:
        """What report.json holds."""
        groups = [
            {
                "name": group.label,
                "data": group.data.name,
                "models": [run.result.model for run in group.runs],
                "scores": {key: _cell_json(cell) for key in self.column_titles if (cell := group.cell(key))},
            }
            for group in self.groups
        ]
        differences = [
            {
                "name": group.label,
                "minus": other.label,
                "data": group.data.name,
                "scores": {key: {"difference": cell.mean, "interval": cell.interval} for key, cell in cells.items()},
            }
            for group, other, cells in self.differences
        ]
        results = [self._entry_json(entry) for entry in self.entries]
        fields = {"results": results, "groups": groups, "differences": differences, "dg_mean": _dg_means(self.entries)}
        return _plain(fields | {"notes": self.notes})

    def _subtracted(self, group: Group, other: Group) -> dict[str, Cell]:
        cells = {}
        for key in self.column_titles:
            own, theirs = group.cell(key), other.cell(key)
            if own and theirs and own.estimate and theirs.estimate:
                difference = Estimate(own.estimate.values - theirs.estimate.values)
                cells[key] = Cell(float(difference), estimate=difference)
        return cells

    def _entry_json(self, entry: Entry) -> dict[str, Any]:
        result = entry.result
        fields = {name: value for scores in entry.scores for name, value in vars(scores).items()}
        tasks = {name: {"variants": one.variants, **one.settings} for name, one in result.measurements.items()}
        return {
            "model": result.model,
            "name": result.name,
            "data": result.data.name,
            "layout": result.data.layout,
            "samples": len(result.data.sources),
            **self._absent,
            **fields,
            "intervals": _intervals(fields),
            "settings": {
                **result.settings,
                "images": len(result.data.sources),
                "data": result.data.record,
                "tasks": tasks,
                "bootstrap_resamples": RESAMPLES,
            },
        }


def _grouped(entries: Sequence[Entry]) -> list[Group]:
    runs: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        namesakes = [other.result.protocol for other in entries if other.result.name == entry.result.name]
        runs.setdefault((_label(entry.result, namesakes), entry.result.data.name), []).append(entry)
    return [Group(label, members[0].result.data, members) for (label, _), members in runs.items()]


def _label(result: Result, protocols: Sequence[Mapping[str, Any]]) -> str:
    """The result's name, with those of its settings in which the `protocols` of that name differ."""
    own = result.protocol
    differing = [name for name in own if any(other[name] != own[name] for other in protocols)]
    if not differing:
        return result.name
    words = [f"{name} {own[name]}" for name in differing if own[name]]
    return f"{result.name} ({', '.join(words) or ('whole' if 'window' in differing else f'no {differing[0]}')})"


def _column_titles(entries: Sequence[Entry]) -> dict[str, str]:
    """The title of each score that some entry has, by key. Those of one benchmark stay together."""
    by_benchmark: dict[type, dict[str, str]] = {}
    for entry in entries:
        for scores in entry.scores:
            by_benchmark.setdefault(type(scores), {}).update({key: title for key, title, _ in scores.columns()})
    present = {key for entry in entries for key in entry.columns}
    return {key: title for titles in by_benchmark.values() for key, title in titles.items() if key in present}


def _dg_means(entries: Sequence[Entry]) -> dict[str, Estimate]:
    """For each model that was scored on one set each of Cityscapes, BDD100K and Mapillary."""
    layouts = sorted(name for name, profile in PROFILES.items() if profile.in_dg_mean)
    means = {}
    for model in dict.fromkeys(entry.result.model for entry in entries):
        own = [entry for entry in entries if entry.result.model == model and entry.result.data.layout in layouts]
        if sorted(entry.result.data.layout for entry in own) == layouts:
            mious = [entry.columns["miou"].score for entry in own]
            means[model] = Estimate.mean(miou for miou in mious if isinstance(miou, Estimate))
    return means


def _cell_json(cell: Cell) -> dict[str, Any]:
    return {"mean": cell.mean, "deviation": cell.deviation, "interval": cell.interval}


def _intervals(value: Any) -> Any:
    """The same nesting as `value`, with an interval in place of each estimate, and nothing else."""
    if isinstance(value, Estimate):
        return value.interval
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if not isinstance(value, Mapping):
        return None
    return {name: found for name, part in value.items() if (found := _intervals(part))}


def _plain(value: Any) -> Any:
    """`value` as JSON can hold it, which has no NaN."""
    if isinstance(value, Estimate | float):
        return None if math.isnan(number := float(value)) else number
    if isinstance(value, list | tuple):
        return list(value) if all(isinstance(part, int) for part in value) else [_plain(part) for part in value]
    if dataclasses.is_dataclass(value):
        value = vars(value)
    return {name: _plain(part) for name, part in value.items()} if isinstance(value, Mapping) else value
