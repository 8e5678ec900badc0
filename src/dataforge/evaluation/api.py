"""`dataforge.evaluate`. A wrong call is refused before PyTorch is imported."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from dataforge.core.keywords import EvaluateKeywords, Text
from dataforge.evaluation.options import EvalOptions
from dataforge.system.extras import require_extra

if TYPE_CHECKING:
    from torch import nn

    from dataforge.evaluation.report.contents import Report

Model: TypeAlias = "Text | nn.Module"


def evaluate(
    *, model: "Model | Sequence[Model]" = (), quiet: bool = False, **options: Unpack[EvaluateKeywords]
) -> dict[str, Any]:
    """Scores models on shards, and writes the report. Returns what `report.json` holds.

    The options are those of `dataforge eval`, with underscores. `quiet` hides the progress. A model may also be a
    `torch.nn.Module` from ImageNet-normalised RGB (N x 3 x H x W) to logits. It keeps its device, mode and weights.

    Example:
        report = dataforge.evaluate(model=network, data="out/val", corruptions=True, output="report")
        print(report["results"][0]["miou"])
    """
    return make_report(model=model, quiet=quiet, **options).to_json()


def make_report(*, model: "Model | Sequence[Model]" = (), quiet: bool = False, **options: Any) -> "Report":
    """Does what `evaluate` does, and returns the report with its typed scores."""
    names, modules = _named(model if isinstance(model, list | tuple) else [model])
    checked = EvalOptions.from_values({"model": names, **options})
    require_extra("train", "Scoring")
    from dataforge.evaluation.run import run_evaluation

    return run_evaluation(checked, modules, quiet)


def _named(models: Sequence[Any]) -> "tuple[list[Any], dict[str, nn.Module]]":
    """The models with a name in place of each `nn.Module`, and those modules by name."""
    torch = sys.modules.get("torch")  # whoever has a module has imported it
    names: list[Any] = []
    modules = {}
    for model in models:
        name = model
        if torch and isinstance(model, torch.nn.Module):
            name = type(model).__name__
            if name in modules or name in models:
                name += f" {len(names) + 1}"
            modules[name] = model
        names.append(name)
    return names, modules
