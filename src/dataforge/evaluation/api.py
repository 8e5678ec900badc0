"""`dataforge.evaluate`. A wrong call is refused before PyTorch is imported."""

from collections.abc import Sequence
from typing import Any, Unpack

from dataforge.core.keywords import EvaluateKeywords, Text
from dataforge.evaluation.options import EvalOptions
from dataforge.system.extras import require_extra


def evaluate(
    *, model: Text | Sequence[Text] = (), quiet: bool = False, **options: Unpack[EvaluateKeywords]
) -> dict[str, Any]:
    """Scores models on shards, and writes the report. Returns what `report.json` holds.

    The options are those of `dataforge eval`, with underscores. `quiet` hides the progress.

    Example:
        report = dataforge.evaluate(model="runs/first", data="out/val", corruptions=True, output="report")
        print(report["results"][0]["miou"])
    """
    checked = EvalOptions.from_values({"model": model, **options})
    require_extra("train", "Scoring")
    from dataforge.evaluation.run import run_evaluation

    return run_evaluation(checked, quiet)
