"""Bilinear upsampling and argmax in one, so that logits at full size are never stored."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy import uint64

from dataforge_kernels.compiling import cached

_LOGITS_PER_THREAD = 1 << 21


def upsampled_argmax(logits: np.ndarray, height: int, width: int, threads: int = 1) -> np.ndarray | None:
    """Each pixel's class with the largest logit, or None if a logit is NaN. Ties go to the lower class.

    `logits` is float32, N x C x h x w with any strides, and is resized as by PyTorch without `align_corners`.
    The result is uint8, N x `height` x `width`.
    """
    masks = np.empty((len(logits), height, width), np.uint8)
    down, across = _taps(logits.shape[2], height), _taps(logits.shape[3], width)
    strides = np.array(logits.strides) // logits.itemsize
    extent = int((np.array(logits.shape) - 1) @ strides) + 1
    flat = np.lib.stride_tricks.as_strided(logits, (extent,), (logits.itemsize,))
    rows = masks.reshape(-1, width)
    threads = max(1, min(threads, masks.size * logits.shape[1] // _LOGITS_PER_THREAD))

    def band(number: int) -> bool:
        start, stop = len(rows) * number // threads, len(rows) * (number + 1) // threads
        return _fill_rows(flat, strides, logits.shape[1], *down, *across, start, stop, rows)

    if threads == 1:
        return None if band(0) else masks
    with ThreadPoolExecutor(threads) as pool:
        return None if any(list(pool.map(band, range(threads)))) else masks


def _taps(length: int, new_length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each new position along an axis: the two old ones around it, and the weight of the second."""
    centres = np.arange(new_length, dtype=np.float32) + np.float32(0.5)
    positions = np.maximum(np.float32(length / new_length) * centres - np.float32(0.5), 0)
    before = np.minimum(positions.astype(np.int64), length - 1)
    weights = (positions - before).astype(np.float32)
    return before, np.where(weights > 0, np.minimum(before + 1, length - 1), before), weights


@cached
def _fill_rows(
    flat: np.ndarray,
    strides: np.ndarray,
    classes: int,
    above: np.ndarray,
    below: np.ndarray,
    below_weights: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    right_weights: np.ndarray,
    start: int,
    stop: int,
    rows: np.ndarray,
) -> bool:
    """Fills `rows[start:stop]`, where the rows of all images follow each other. Returns whether it met a NaN.

    Each row of logits is widened once, into one of two slots. The step down between them then vectorises.
    """
    height, width = len(above), len(left)
    widened = np.empty((2, classes, width), np.float32)
    held = np.full(2, -1)  # where in `flat` the row in each slot starts
    largest, ids = np.empty(width, np.float32), np.empty(width, np.int32)
    left_offsets, right_offsets = left * strides[3], right * strides[3]
    same_width = left[-1] == width - 1 and not right_weights.any()
    one, nans = np.float32(1), 0
    for row in range(start, stop):
        image, y = divmod(row, height)
        for source in (above[y], below[y]):
            origin, slot = image * strides[0] + source * strides[2], source % 2
            if held[slot] == origin:
                continue
            held[slot] = origin
            for id in range(classes):
                line, into = flat[origin + id * strides[1] :], widened[slot, id]
                if same_width and strides[3] == 1:
                    for x in range(width):
                        into[x] = line[x]
                elif same_width:
                    for x in range(width):
                        into[x] = line[uint64(left_offsets[x])]
                else:
                    for x in range(width):
                        share = right_weights[x]
                        into[x] = (one - share) * line[uint64(left_offsets[x])] + share * line[uint64(right_offsets[x])]
        weight = below_weights[y]
        largest[:], ids[:] = -np.inf, 0
        for id in range(classes):
            upper, lower = widened[above[y] % 2, id], widened[below[y] % 2, id]
            for x in range(width):
                value = (one - weight) * upper[x] + weight * lower[x] if weight else upper[x]
                nans += value != value
                ids[x] = id if value > largest[x] else ids[x]
                largest[x] = value if value > largest[x] else largest[x]
        for x in range(width):
            rows[row, x] = ids[x]
    return nans > 0
