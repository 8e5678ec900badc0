"""One model on one set: every score that was asked for, as an entry of `report.json`."""

import dataclasses
from collections.abc import Collection
from statistics import fmean
from typing import Any

from dataforge.datasets.profiles.registry import PROFILES
from dataforge.evaluation import metrics, passes
from dataforge.evaluation.attacks import ATTACKS, STRENGTHS
from dataforge.evaluation.metrics import Confusion
from dataforge.evaluation.passes import Tick
from dataforge.evaluation.predictors import Predictor
from dataforge.evaluation.twins import Corrupted
from dataforge.shards.reader import ShardSet
from dataforge.system.compute import Compute

Result = dict[str, Any]


@dataclasses.dataclass
class Exam:
    """A set, and what else is measured on it."""

    name: str
    data: ShardSet
    fgsm: bool
    cues: tuple[ShardSet, ShardSet] | None = None  # its shape and texture twins
    norms: tuple[float, float] | None = None
    corrupted: Corrupted | None = None

    @property
    def images(self) -> int:
        """That go through each model."""
        attacks = self.fgsm * (1 + len(ATTACKS) * len(STRENGTHS))
        return len(self.data) * (
            1 + 2 * bool(self.cues) + len(self.corrupted.pairs if self.corrupted else []) + attacks
        )

    def basic_result(self, model: str, confusion: Confusion, unscored: Collection[int]) -> Result:
        names, ious = self.data.manifest.class_names, confusion.iou()
        count = max([len(names), *(id + 1 for id, iou in enumerate(ious) if iou is not None)])
        names += [f"class {id}" for id in range(len(names), count)]
        return {
            "model": model,
            "data": self.name,
            "layout": self.data.manifest.layout,
            "samples": len(self.data),
            "miou": confusion.miou(unscored),
            "iou": dict(zip(names, ious)),
            "unscored_classes": [name for id, name in enumerate(names) if id in unscored],
            "pixel_accuracy": confusion.pixel_accuracy(),
            "confusion": confusion.counts[:count, [*range(count), -1]].tolist(),
            "cdsb": None,
            "robustness": None,
            "fgsm": None,
        }

    def result(self, predictor: Predictor, compute: Compute, tick: Tick) -> Result:
        unscored = predictor.unscored
        result = self.basic_result(
            predictor.name, passes.clean_confusion(predictor, self.data, compute, tick), unscored
        )
        if self.cues:
            shape, texture = (
                passes.clean_confusion(predictor, twin, compute, tick).miou(unscored) for twin in self.cues
            )
            result |= {"shape_miou": shape, "texture_miou": texture}
            result["cdsb"] = self.norms and metrics.cdsb(shape, texture, *self.norms)
        if self.corrupted:
            mious: dict[str, dict[str, float]] = {}
            for (name, level), confusion in zip(
                self.corrupted.pairs, self.corrupted.confusions(predictor, compute, tick)
            ):
                mious.setdefault(name, {})[f"{level:g}"] = confusion.miou(unscored)
            result |= _robustness(mious, result["miou"])
        if self.fgsm:
            clean, *attacked = (
                one.pixel_accuracy() for one in passes.attacked_confusions(predictor, self.data, compute, tick)
            )
            relative = iter([metrics.percent(accuracy, clean) for accuracy in attacked])
            curves = {attack: {str(strength): next(relative) for strength in STRENGTHS} for attack in ATTACKS}
            result["fgsm"] = {attack: fmean(curve.values()) for attack, curve in curves.items()}
            result["fgsm_by_strength"] = curves
        return result


def _robustness(mious: dict[str, dict[str, float]], clean: float) -> Result:
    return {
        "robustness": metrics.percent(metrics.mean_over_types(mious), clean),
        "robustness_five_types": metrics.percent(metrics.mean_over_types(mious, {"noise-low-contrast"}), clean),
        "robustness_by_type": {name: metrics.percent(fmean(levels.values()), clean) for name, levels in mious.items()},
        "corrupted_miou": metrics.mean_over_types(mious),
        "corrupted_miou_by_level": mious,
    }


def dg_means(results: list[Result]) -> dict[str, float]:
    """For each model that was scored on one set each of Cityscapes, BDD100K and Mapillary."""
    layouts = [name for name, profile in PROFILES.items() if profile.in_dg_mean]
    means = {}
    for model in dict.fromkeys(result["model"] for result in results):
        own = [result for result in results if result["model"] == model and result["layout"] in layouts]
        if sorted(result["layout"] for result in own) == sorted(layouts):
            means[model] = fmean(result["miou"] for result in own)
    return means
