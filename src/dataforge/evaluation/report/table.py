"""The summary table, for the terminal and for the page."""

from collections.abc import Callable, Mapping
from typing import Any

_COLUMNS: dict[str, Callable[[Mapping[str, Any]], float | None]] = {
    "mIoU": lambda result: result["miou"],
    "pixel acc.": lambda result: result["pixel_accuracy"],
    "shape": lambda result: result.get("shape_miou"),
    "texture": lambda result: result.get("texture_miou"),
    "CDSB": lambda result: result["cdsb"],
    "corrupted": lambda result: result.get("corrupted_miou"),
    "robustness": lambda result: result["robustness"],
    "(5 types)": lambda result: result.get("robustness_five_types"),
    "FGSM": lambda result: (result["fgsm"] or {}).get("untargeted"),
    "FGSM l.l.": lambda result: (result["fgsm"] or {}).get("least_likely"),
}


def summary_table(report: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Header and rows. The first two columns are names."""
    results = report["results"]
    columns = {name: get for name, get in _COLUMNS.items() if any(get(result) is not None for result in results)}
    rows = [
        [
            result["model"],
            result["data"],
            *("-" if (v := get(result)) is None else f"{v:.2f}" for get in columns.values()),
        ]
        for result in results
    ]
    rows += [[model, "DG mean", f"{mean:.2f}", *[""] * (len(columns) - 1)] for model, mean in report["dg_mean"].items()]
    return ["model", "data", *columns], rows
