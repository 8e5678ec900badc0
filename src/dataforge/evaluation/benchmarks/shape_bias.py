"""The cue-decomposition shape bias (CDSB), as in Equation 5 of the Voronoi style transfer paper."""

import dataclasses
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from dataforge.core.errors import UsageError
from dataforge.datasets.profiles.profile import PublishedCDSB
from dataforge.datasets.profiles.registry import profile_of
from dataforge.evaluation.benchmarks.base import Benchmark, Breakdown, Column, Scores, Task, runs_named
from dataforge.evaluation.bootstrap import Estimate, Score
from dataforge.evaluation.lineage import open_twin
from dataforge.evaluation.metrics import percent
from dataforge.evaluation.results import Result
from dataforge.evaluation.variants import StoredVariants
from dataforge.shards.reader import ShardSet

SHAPE, TEXTURE = "shape", "texture"


def cdsb(shape: Any, texture: Any, shape_norm: float, texture_norm: float) -> np.ndarray:
    """From 0 for texture alone to 1 for shape alone, from the mIoU on EED and on shuffled data."""
    return percent(shape / shape_norm, shape / shape_norm + texture / texture_norm) / 100


@dataclasses.dataclass(frozen=True)
class ShapeBiasScores(Scores):
    """`cdsb` lies in 0..1, and the rest is in percent. Without the constants S and T there is no `cdsb`."""

    explanation = "Shape and texture are the mIoUs on the EED and the shuffled twin. CDSB runs from 0 (texture) to 1."

    shape_miou: Estimate
    texture_miou: Estimate
    cdsb: Estimate | None
    shape_norm: float | None
    texture_norm: float | None
    shape_bias_by_classes: dict[str, dict[str, Score]]  # the first three again, for foreground and background

    def columns(self) -> list[Column]:
        return [
            Column("shape_miou", "shape", self.shape_miou),
            Column("texture_miou", "texture", self.texture_miou),
            Column("cdsb", "CDSB", self.cdsb),
        ]

    def breakdowns(self) -> list[Breakdown]:
        titles = {column.key: column.title for column in self.columns()}
        rows = {
            classes: {titles[key]: score for key, score in scores.items()}
            for classes, scores in self.shape_bias_by_classes.items()
        }
        return [Breakdown("shape-bias", "Shape bias of foreground and background", rows, "classes")] if rows else []

    def notes(self, result: Result) -> list[str]:
        if self.shape_norm and self.texture_norm:
            return [f"CDSB on {result.data.name} has S = {self.shape_norm:.2f} and T = {self.texture_norm:.2f}."]
        return [
            f"CDSB has no published constants for {result.data.name}. Give `shape_norm` and `texture_norm`, or measure "
            "them with `calibrate=True`, or with `shape_oracle` and `texture_oracle`."
        ]


class ShapeBias(Benchmark):
    """Scores a set's EED twin, which keeps shapes, against its shuffled twin, which keeps textures."""

    absent = ("cdsb",)

    def tasks(self, sets: Sequence[ShardSet], device: str) -> Iterator[Task]:
        options = self.options
        if not options.shape or not options.texture:
            return
        shape, data = open_twin(options.shape, "`shape`", "eed", sets)
        texture, _ = open_twin(options.texture, "`texture`", "shuffle", [data])
        norms = options.shape_norm, options.texture_norm
        published = profile_of(data.manifest.layout).cdsb
        if published and not (options.shape_norm or options.calibrate or options.oracles):
            _check_twins(shape, texture, published)
            norms = published.shape_norm, published.texture_norm
        for name, twin, norm in zip((SHAPE, TEXTURE), (shape, texture), norms):
            settings = {"kind": twin.manifest.kinds[-1]} | ({"norm": norm} if norm else {})
            yield Task(name, data, StoredVariants(twin, {name: twin}), settings)

    def scores(self, result: Result, peers: Sequence[Result]) -> ShapeBiasScores | None:
        if SHAPE not in result.measurements:
            return None
        shape_norm, texture_norm = self._norm(SHAPE, result, peers), self._norm(TEXTURE, result, peers)

        def over(classes: str) -> tuple[Estimate, Estimate, Estimate | None]:
            shape, texture = (result.measurements[cue].miou(cue, classes) for cue in (SHAPE, TEXTURE))
            if not shape_norm or not texture_norm:
                return shape, texture, None
            return shape, texture, Estimate(cdsb(shape.values, texture.values, shape_norm, texture_norm))

        by_classes: dict[str, dict[str, Score]] = {
            classes: dict(zip(("shape_miou", "texture_miou", "cdsb"), over(classes)))
            for classes in result.measurements[SHAPE].class_groups[1:]
        }
        return ShapeBiasScores(*over("all"), shape_norm, texture_norm, by_classes)

    def _norm(self, cue: str, result: Result, peers: Sequence[Result]) -> float | None:
        """S or T. The paper takes a mean over many models for Cityscapes, and over oracles for PASCAL Context."""
        oracle = getattr(self.options, f"{cue}_oracle")
        if not oracle and not self.options.calibrate:
            return getattr(self.options, f"{cue}_norm") or result.measurements[cue].settings.get("norm")
        runs = [peer for peer in peers if cue in peer.measurements]
        if oracle:
            runs = runs_named(oracle, f"{cue}_oracle", runs)
        return fmean(float(run.measurements[cue].miou(cue)) for run in runs)


def _check_twins(shape: ShardSet, texture: ShardSet, published: PublishedCDSB) -> None:
    for twin, name, wanted in ((shape, "steps", published.eed_steps), (texture, "n", published.cells)):
        if (found := twin.manifest.kinds[-1][name]) != wanted:
            raise UsageError(
                f"{twin.store} was made with `{name}` {found}, and CDSB's published constants hold for {wanted}. "
                "Make it with that, or give constants of your own with `shape_norm` and `texture_norm`."
            )
