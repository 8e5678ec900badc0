"""The life of a kind, as shards, `apply` and `eval` all live it.

once, before any work:   resolve -> survey each sample -> plan          `Kind.resolve`, `planned`
once per worker:         load -> on a GPU, check against the CPU        `load`
per batch:               prepare each sample -> collate -> apply        `Transform`
"""

from collections.abc import Callable, Mapping
from typing import Any

from dataforge.errors import DataforgeError
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.sample import DatasetInfo


def planned(
    kind: Kind, dataset: DatasetInfo, seed: int, findings: Callable[[], Mapping[str, Any]]
) -> tuple[Kind, dict[str, Any]]:
    """A resolved kind's final settings, and `Sample.planned` by key.

    `findings` gives `kind.survey` of every sample, by key. It is called only if the kind surveys.
    """
    return kind.plan(findings(), seed, dataset) if kind.surveys else (kind, {})


def load(kind: Kind, context: Context) -> Transform:
    """Raises `DataforgeError` if a GPU does not give what the CPU gives."""
    if context.device != "cpu":
        kind.require_gpu_libraries()
    transform = kind.load(context)
    if context.device != "cpu":
        for check in transform.check():
            if not check.passed:
                raise DataforgeError(
                    f"This GPU fails the check of --kind {kind.name}, so nothing was made on it: {check}. "
                    "Use --device cpu, and report it with the output of `dataforge doctor`."
                )
    return transform
