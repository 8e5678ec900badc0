"""Making one list of the results of several evaluations."""

import dataclasses
from collections.abc import Iterable

from dataforge.core.errors import UsageError
from dataforge.core.hashing import digest
from dataforge.core.wording import differences
from dataforge.evaluation.results import Result, ScoredSet


def joined(results: Iterable[Result]) -> list[Result]:
    """Results of one model on one set become one, if it predicted in the same way. The first of two equals is kept.

    A set is known by its content, so it may have lain at another path for each job.
    """
    sets: dict[str, ScoredSet] = {}  # by content
    merged: dict[str, Result] = {}
    for result in results:
        data = sets.setdefault(_set_key(result.data), _named_apart(result.data, sets.values()))
        result = dataclasses.replace(result, data=data)
        weights = result.settings.get("weights") or result.settings.get("predictions")
        key = digest(result.model, result.name, weights, result.protocol, data.name)
        merged[key] = _merged(merged[key], result) if key in merged else result
    return list(merged.values())


def _set_key(data: ScoredSet) -> str:
    """The same shards may be read by other classes or as another dataset."""
    return digest(data.content, data.layout, [label_class.name for label_class in data.classes])


def _named_apart(data: ScoredSet, others: Iterable[ScoredSet]) -> ScoredSet:
    """Two jobs may each have had other shards at one path."""
    if any(other.name == data.name for other in others):
        return dataclasses.replace(data, name=f"{data.name} ({data.content[:8]})")
    return data


def _merged(first: Result, second: Result) -> Result:
    measurements = dict(first.measurements)
    for task, other in second.measurements.items():
        own = measurements.setdefault(task, other)
        shared = own.settings.keys() & other.settings.keys()
        old, new = (
            {"class groups": one.class_groups, **{name: one.settings[name] for name in shared}} for one in (own, other)
        )
        if old != new:
            raise UsageError(
                f"Two reports measured {task} of {first.name} on {first.data.name} in different ways, so they cannot "
                f"be one result. Give each report a `name` of its own.{differences(old, new)}"
            )
        measurements[task] = own.extended(other)
    return dataclasses.replace(first, measurements=measurements)
