"""Reading several sets as variants of one: each image comes once in an epoch, from a set that is drawn for it."""

import bisect
import itertools
import math
from collections.abc import Sequence

from dataforge.core.errors import UsageError
from dataforge.shards.reader import ShardSet


def checked_weights(sets: Sequence[ShardSet], weights: Sequence[float], option: str) -> tuple[float, ...]:
    """Each set's chance. Raises `UsageError` unless each has a weight, and all hold the same samples."""
    if len(weights) != len(sets):
        raise UsageError(f"Give one value of {option} for each set: there are {len(weights)} for {len(sets)}.")
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise UsageError(f"{option} takes numbers from 0 up, of which one at least is above 0, not {list(weights)}.")
    for other in sets[1:]:
        if not _hold_the_same_samples(sets[0], other):
            raise UsageError(
                f"{sets[0].store} and {other.store} hold other samples, so they are no variants of one set. "
                f"Make both from one input, or leave out {option} to read one after the other."
            )
    return tuple(weight / sum(weights) for weight in weights)


def choose_variant(chances: Sequence[float], uniform: float) -> int:
    """The index that a number from 0 up to 1 falls to."""
    bounds = list(itertools.accumulate(chances))
    return bisect.bisect_right(bounds, uniform * bounds[-1])


def _hold_the_same_samples(one: ShardSet, other: ShardSet) -> bool:
    """Samples are in the order of their keys' hashes, so equal keys have equal numbers in both."""
    first, second = one.manifest, other.manifest
    if len(one) != len(other) or (first.origin and second.origin and first.origin != second.origin):
        return False
    if first.settings["samples"] == second.settings["samples"] and not (first.failures or second.failures):
        return True  # that setting is a hash of the keys, which spares reading them
    return all(a.key == b.key for (_, a), (_, b) in zip(one.all_entries(), other.all_entries()))
