"""Robustness to a suite of corruptions: mPC, rPC and CD, and the Voronoi style transfer paper's own score."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from dataforge.evaluation.benchmarks.base import Benchmark, Breakdown, Column, Curves, Scores, Task, runs_named
from dataforge.evaluation.benchmarks.corruption_tasks import (
    TASK_PREFIX,
    in_memory_tasks,
    in_order_of,
    pair_named,
    stored_tasks,
)
from dataforge.evaluation.bootstrap import Estimate, Score
from dataforge.evaluation.metrics import percent
from dataforge.evaluation.results import Measurement, Result
from dataforge.evaluation.variants import CLEAN
from dataforge.ops.corruptions.suite import Pair, Suite
from dataforge.ops.corruptions.suites import suite_named
from dataforge.shards.reader import ShardSet

_GEIRHOS, _IMAGENET_C = "geirhos", "imagenet-c"

MiouTable = Mapping[Pair, Estimate]  # by corruption and level


@dataclasses.dataclass(frozen=True)
class SuiteScores:
    """One suite's scores, in percent. A mean is there only if every variant that it is defined over was scored."""

    miou_by_level: dict[str, dict[str, Estimate]]
    miou_by_corruption: dict[str, Estimate]
    groups: dict[str, Estimate]
    mpc: Estimate | None  # the mean performance under corruption (Michaelis et al., 2019)
    rpc: Estimate | None  # that, relative to the clean mIoU
    means: dict[str, Estimate]  # what other papers call Cityscapes-C, by paper
    reference: str | None
    cd: dict[str, Estimate]  # the corruption degradation against the reference (Kamann and Rother, 2020)
    mcd: Estimate | None


@dataclasses.dataclass(frozen=True)
class CorruptionScores(Scores):
    """Each suite's scores. `mpc` and `rpc` repeat those of imagenet-c, or else of the first plug-in.

    The other fields are of geirhos, and are means over whichever of its variants were scored.
    """

    explanation = (
        "Corrupted and mPC are mean mIoUs under the corruptions of geirhos and of another suite. Robustness and rPC "
        'are those over the clean mIoU; "5 types" leaves out noise at low contrast. CD is the error relative to the '
        "reference model's, so lower is better."
    )

    suites: dict[str, SuiteScores]
    mpc: Estimate | None = None
    rpc: Estimate | None = None
    robustness: Estimate | None = None
    robustness_five_types: Estimate | None = None
    robustness_by_type: dict[str, Estimate] | None = None
    corrupted_miou: Estimate | None = None
    corrupted_miou_by_level: dict[str, dict[str, Estimate]] | None = None

    def columns(self) -> list[Column]:
        columns = [
            Column("corrupted_miou", "corrupted", self.corrupted_miou),
            Column("robustness", "robustness", self.robustness),
            Column("robustness_five_types", "(5 types)", self.robustness_five_types),
        ]
        for name, suite in self.suites.items():
            scores: dict[str, Score] = {} if name == _GEIRHOS else {"mPC": suite.mpc, "rPC": suite.rpc}
            scores |= {f"{paper} mean": mean for paper, mean in suite.means.items()} | {"mCD": suite.mcd}
            for title, score in scores.items():
                title = title if name == _IMAGENET_C else f"{name} {title}"
                columns.append(Column(title.lower().replace(" ", "_"), title, score))
        return columns

    def breakdowns(self) -> list[Breakdown]:
        tables = []
        for name, suite in self.suites.items():
            by_corruption = {"": suite.miou_by_corruption}
            tables.append(Breakdown(f"{name}-corruptions", f"{name}: mIoU by corruption", by_corruption))
            if suite.groups:
                by_group = {"": {**suite.groups, "mPC": suite.mpc, "rPC": suite.rpc}}
                tables.append(Breakdown(f"{name}-groups", f"{name}: mIoU by group", by_group))
            if suite.cd:
                title = f"{name}: CD against {suite.reference}"
                tables.append(Breakdown(f"{name}-cd", title, {"": {"mCD": suite.mcd, **suite.cd}}))
            level = suite_named(name).level_name
            title = f"{name}: mIoU by corruption and {level}"
            tables.append(Breakdown(f"{name}-{level}", title, *_by_level(suite.miou_by_level, level)))
        return tables

    def curves(self) -> list[Curves]:
        return [
            Curves(name, f"{name}: mIoU under each corruption", suite_named(name).level_name, "mIoU", one.miou_by_level)
            for name, one in self.suites.items()
        ]

    def notes(self, result: Result) -> list[str]:
        notes = []
        for name, suite in self.suites.items():
            measured = result.measurements[TASK_PREFIX + name]
            count, standard = len(measured.variants), len(suite_named(name).pairs())
            if name == _GEIRHOS and (count != standard or not suite.mpc):
                notes.append(f"Robustness is over the {count} variants that were scored, not the paper's {standard}.")
            elif not suite.mpc:
                notes.append(f"{result.name} has no mPC for {name}, which needs all {standard} variants of the suite.")
            if measured.settings.get("frost", "published") != "published":
                notes.append(f"The frost of {name} is not from the published pictures, so its scores are not theirs.")
            if measured.settings.get("format", "lossless") != "lossless":
                notes.append(f"The corruptions of {name} were stored as JPEG, which changes their scores.")
        return notes


class Corruptions(Benchmark):
    """Scores each suite that was asked for, in memory or from shards, with equal results."""

    absent = ("robustness", "mpc", "rpc")

    def tasks(self, sets: Sequence[ShardSet], device: str) -> list[Task]:
        stored = stored_tasks(self.options, sets) if self.options.corrupted else []
        return [*stored, *in_memory_tasks(self.options, sets, device, stored)] if self.options.corruptions else stored

    def scores(self, result: Result, peers: Sequence[Result]) -> CorruptionScores | None:
        clean = result.measurements[CLEAN].miou(CLEAN)
        suites = {}
        for task, measured in result.measurements.items():
            if task.startswith(TASK_PREFIX):
                suite = suite_named(task.removeprefix(TASK_PREFIX))
                table, reference = _table(suite, measured), self._reference_table(suite, peers)
                suites[suite.name] = _suite_scores(suite, table, clean, reference, self.options.reference)
        if not suites:
            return None
        scores = CorruptionScores(suites)
        others = [one for name, one in suites.items() if name != _GEIRHOS]
        if headline := suites.get(_IMAGENET_C) or next(iter(others), None):
            scores = dataclasses.replace(scores, mpc=headline.mpc, rpc=headline.rpc)
        return _with_robustness(scores, suites[_GEIRHOS], clean) if _GEIRHOS in suites else scores

    def _reference_table(self, suite: Suite, peers: Sequence[Result]) -> MiouTable:
        """The mean over the reference's runs, for the variants that they all have."""
        name, task = self.options.reference, TASK_PREFIX + suite.name
        if not name or not any(name in (peer.name, peer.model) for peer in peers):
            return {}
        runs = [run for run in runs_named(name, "reference", peers) if task in run.measurements]
        tables = [_table(suite, run.measurements[task]) for run in runs]
        shared = [pair for pair in (tables[0] if tables else ()) if all(pair in table for table in tables)]
        return {pair: Estimate.mean(table[pair] for table in tables) for pair in shared}


def _table(suite: Suite, measured: Measurement) -> MiouTable:
    mious = {pair_named(suite, variant): measured.miou(variant) for variant in measured.variants}
    return {pair: mious[pair] for pair in in_order_of(suite, mious)}


def _suite_scores(
    suite: Suite, table: MiouTable, clean: Estimate, reference: MiouTable, reference_name: str | None
) -> SuiteScores:
    by_level: dict[str, dict[str, Estimate]] = {}
    for (corruption, level), miou in table.items():
        by_level.setdefault(corruption, {})[f"{level:g}"] = miou
    mpc = _mean_over(table, suite.pairs())
    groups = {name: _mean_over(table, suite.pairs(members)) for name, members in suite.groups().items()}
    means = {paper: _mean_over(table, pairs) for paper, pairs in _published_means(suite).items()}

    cd = {}
    for corruption in by_level:
        pairs = suite.pairs([corruption])
        own, theirs = _mean_over(table, pairs), _mean_over(reference, pairs)
        if own and theirs:
            cd[corruption] = Estimate(percent(100 - own.values, 100 - theirs.values))
    return SuiteScores(
        miou_by_level=by_level,
        miou_by_corruption={name: Estimate.mean(levels.values()) for name, levels in by_level.items()},
        groups={name: mean for name, mean in groups.items() if mean},
        mpc=mpc,
        rpc=mpc and _relative(mpc, clean),
        means={paper: mean for paper, mean in means.items() if mean},
        reference=reference_name if cd else None,
        cd=cd,
        mcd=Estimate.mean(cd[name] for name in suite.names()) if cd.keys() >= set(suite.names()) else None,
    )


def _mean_over(table: MiouTable, pairs: Iterable[Pair]) -> Estimate | None:
    """Each corruption counts alike, however many levels it has. None unless the table has all `pairs`."""
    levels: dict[str, list[Estimate]] = {}
    for pair in pairs:
        if pair not in table:
            return None
        levels.setdefault(pair[0], []).append(table[pair])
    return Estimate.mean(Estimate.mean(mious) for mious in levels.values())


def _published_means(suite: Suite) -> dict[str, list[Pair]]:
    """The variants over which two papers average what they call Cityscapes-C."""
    if suite.name != _IMAGENET_C:
        return {}
    everything = suite.names(validation=True)
    # SegFormer's Table 5 follows Kamann and Rother: 16 corruptions, with the noises at their first three severities.
    sixteen = [name for name in everything if name not in ("zoom-blur", "elastic-transform", "pixelate")]
    segformer = [(name, level) for name, level in suite.pairs(sixteen) if level <= 3 or not name.endswith("-noise")]
    return {"SegFormer": segformer, "FAN": suite.pairs(everything, (1, 2, 3))}  # FAN's is from its test_city_c.py


def _with_robustness(scores: CorruptionScores, geirhos: SuiteScores, clean: Estimate) -> CorruptionScores:
    """The paper's text names six types of corruption and its Figure 11 shows five, so both means are given."""
    by_type = geirhos.miou_by_corruption
    five = [miou for name, miou in by_type.items() if name != "noise-low-contrast"]
    corrupted = Estimate.mean(by_type.values())
    return dataclasses.replace(
        scores,
        robustness=_relative(corrupted, clean),
        robustness_five_types=_relative(Estimate.mean(five), clean) if five else None,
        robustness_by_type={name: _relative(miou, clean) for name, miou in by_type.items()},
        corrupted_miou=corrupted,
        corrupted_miou_by_level=geirhos.miou_by_level,
    )


def _relative(miou: Estimate, clean: Estimate) -> Estimate:
    return Estimate(percent(miou.values, clean.values))


def _by_level(mious: Mapping[str, Mapping[str, Estimate]], level_name: str) -> tuple[dict[str, dict[str, Score]], str]:
    """A table's rows and their title: one for each severity or, where each corruption has its own levels, variant."""
    rows: dict[str, dict[str, Score]] = {}
    for corruption, levels in mious.items():
        for level, miou in levels.items():
            if level_name == "severity":
                rows.setdefault(level, {})[corruption] = miou
            else:
                rows.setdefault("", {})[f"{corruption} {level}"] = miou
    return rows, "severity" if level_name == "severity" else ""
