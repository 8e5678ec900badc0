"""COCO's run-length masks, which run down the columns and start with a run of zeros.

pycocotools decodes each mask into an array of the whole image, and trusts its counts. Painting the runs is faster, and
a count that does not fit the image is an error.
"""

import numpy as np

from dataforge.core.errors import SampleError

_FIRST_CHARACTER = 48
_MORE, _SIGN, _PAYLOAD = 0x20, 0x10, 0x1F  # the bits of a character
_LONGEST_NUMBER = 7  # characters


def parse_counts(text: bytes) -> np.ndarray:
    """The run lengths in a compressed `counts` string, as cocoapi's `rleFrString` defines it.

    Each number is stored five bits a character, lowest first. From the fourth on, it is the difference from the run
    that lies two before.
    """
    characters = np.frombuffer(text, np.uint8).astype(np.int64) - _FIRST_CHARACTER
    if not len(characters) or characters.min() < 0 or characters.max() > 63 or characters[-1] & _MORE:
        raise SampleError("a run-length mask has damaged counts")
    lasts = np.flatnonzero((characters & _MORE) == 0)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    lengths = lasts - firsts + 1
    if lengths.max() > _LONGEST_NUMBER:
        raise SampleError("a run-length mask has damaged counts")
    places = np.arange(len(characters)) - firsts.repeat(lengths)
    counts = np.add.reduceat((characters & _PAYLOAD) << (5 * places), firsts)
    is_negative = (characters[lasts] & _SIGN) != 0
    counts -= is_negative.astype(np.int64) << (5 * lengths)
    counts[1::2] = counts[1::2].cumsum()
    counts[2::2] = counts[2::2].cumsum()
    return counts


def paint_runs(columns: np.ndarray, counts: np.ndarray, value: int) -> None:
    """Sets the pixels of a run-length mask to `value`. `columns` is the label, flat, column after column."""
    if counts.ndim != 1 or not len(counts) or counts.min() < 0 or counts.sum() != len(columns):
        raise SampleError("the counts of a run-length mask do not add up to the image's size")
    inner = counts[1 : len(counts) // 2 * 2]  # without the zeros at both ends
    is_set = (np.arange(len(inner)) % 2 == 0).repeat(inner)
    np.copyto(columns[counts[0] : counts[0] + len(is_set)], np.uint8(value), where=is_set)
