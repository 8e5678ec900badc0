"""Robustness to the fast gradient sign method (FGSM), as the Voronoi style transfer paper measures it."""

import dataclasses
from collections.abc import Iterator, Sequence
from statistics import fmean

from dataforge.evaluation.benchmarks.base import Benchmark, Breakdown, Column, Curves, Scores, Task
from dataforge.evaluation.metrics import percent
from dataforge.evaluation.results import Result
from dataforge.evaluation.variants import CLEAN
from dataforge.shards.reader import ShardSet

_TASK = "fgsm"
_ATTACKS = ("untargeted", "least_likely")
_STRENGTHS = (2, 4, 8, 16, 32)  # grey levels, from the paper's Appendix F
_VARIANTS = {f"{attack}-{strength}": (attack, strength) for attack in _ATTACKS for strength in _STRENGTHS}


@dataclasses.dataclass(frozen=True)
class FGSMScores(Scores):
    """The pixel accuracy under each attack, in percent of that without one."""

    explanation = (
        "FGSM is the pixel accuracy under attack over the clean one, untargeted and towards the least likely class "
        "(l.l.)."
    )

    fgsm: dict[str, float]  # the mean over the strengths
    fgsm_by_strength: dict[str, dict[str, float]]

    def columns(self) -> list[Column]:
        return [
            Column("fgsm_untargeted", "FGSM", self.fgsm["untargeted"]),
            Column("fgsm_least_likely", "FGSM l.l.", self.fgsm["least_likely"]),
        ]

    def breakdowns(self) -> list[Breakdown]:
        return [Breakdown(_TASK, "Relative accuracy under FGSM, by strength", self._in_words(), "attack")]

    def curves(self) -> list[Curves]:
        return [Curves(_TASK, "FGSM", "strength in grey levels", "relative accuracy", self._in_words())]

    def _in_words(self) -> dict[str, dict[str, float]]:
        return {attack.replace("_", " "): curve for attack, curve in self.fgsm_by_strength.items()}


class FGSM(Benchmark):
    """Attacks each image with the model's own gradient."""

    absent = ("fgsm",)

    def tasks(self, sets: Sequence[ShardSet], device: str) -> Iterator[Task]:
        if self.options.fgsm:
            from dataforge.evaluation.networks.attacks import AttackedVariants

            yield from (Task(_TASK, data, AttackedVariants(data, _VARIANTS)) for data in sets)

    def scores(self, result: Result, peers: Sequence[Result]) -> FGSMScores | None:
        if not (measured := result.measurements.get(_TASK)):
            return None
        curves: dict[str, dict[str, float]] = {attack: {} for attack in _ATTACKS}
        for variant, (attack, strength) in _VARIANTS.items():
            curves[attack][str(strength)] = float(percent(measured.accuracy(variant), measured.accuracy(CLEAN)))
        return FGSMScores({attack: fmean(curve.values()) for attack, curve in curves.items()}, curves)
