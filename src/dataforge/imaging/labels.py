"""Counting and mapping label ids. Labels are long runs of one id, so working on runs is fastest."""

import numpy as np


def runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run's value and length, row after row. `np.repeat` undoes it."""
    flat = values.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return flat[starts], np.diff(starts, append=flat.size)


def pixels_per_id(label: np.ndarray) -> dict[int, int]:
    """The pixel count of each id that is present, in the order of the ids."""
    counts = np.bincount(*runs(label))
    return {int(id): int(counts[id]) for id in np.flatnonzero(counts)}
