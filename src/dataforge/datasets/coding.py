"""How a label file's values become train ids."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from dataforge.core.classes import IGNORE, Colour
from dataforge.core.errors import SampleError
from dataforge.imaging.labels import runs


@dataclasses.dataclass(frozen=True)
class Coding:
    train_ids: Mapping[int, int]  # stored id -> train id. Other stored ids, up to `highest`, are ignored
    highest: int
    void: int = IGNORE  # the stored id for "ignore"
    colours: Mapping[Colour, int] | None = None  # for RGB labels
    red_channel: bool = False  # 16-bit RGB labels hold the id in red

    def to_train_ids(self, stored: np.ndarray) -> np.ndarray:
        """uint8, H x W."""
        if stored.dtype.kind not in "iu":
            raise SampleError("it holds fractions, not ids")
        if stored.ndim == 3:
            if self.red_channel and stored.dtype == np.uint16:
                stored = stored[..., 0]
            elif self.colours and stored.dtype == np.uint8:
                return self._from_colours(stored, self.colours)
            elif (coloured := (stored != stored[..., :1]).any(axis=2)).any():
                raise SampleError(
                    f"it holds the colour {tuple(stored[coloured][0].tolist())}, not ids. "
                    "Use labels of ids, or give each class's colour in `classes`"
                )
            else:
                stored = stored[..., 0]
        values, lengths = runs(stored)
        if (beyond := values[((values > self.highest) & (values != IGNORE)) | (values < 0)]).size:
            raise SampleError(
                f"it holds the id {beyond[0]}, but the classes end at {self.highest}. Check `classes` or `layout`"
            )
        table = np.full(max(self.highest, IGNORE) + 1, IGNORE, np.uint8)
        table[list(self.train_ids)] = list(self.train_ids.values())
        return table[values].repeat(lengths).reshape(stored.shape)

    def to_stored(self, label: np.ndarray) -> np.ndarray:
        """The inverse, for export. A train id that merges several stored ids gets the first."""
        table = np.full(256, self.void, np.uint8)
        for stored, train_id in reversed(list(self.train_ids.items())):
            table[train_id] = stored
        return table[label]

    @staticmethod
    def _from_colours(stored: np.ndarray, colours: Mapping[Colour, int]) -> np.ndarray:
        values, lengths = runs(stored.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32))
        distinct, which = np.unique(values, return_inverse=True)
        known = {(0, 0, 0): IGNORE, **colours}
        present = [(value >> 16, value >> 8 & 255, value & 255) for value in distinct.tolist()]
        if missing := [colour for colour in present if colour not in known]:
            raise SampleError(f"it holds the colour {missing[0]}, which no line of `classes` has")
        ids = np.array([known[colour] for colour in present], np.uint8)
        return ids[which].repeat(lengths).reshape(stored.shape[:2])


def in_order(stored_ids: Sequence[int], highest: int, void: int = IGNORE, *, red_channel: bool = False) -> Coding:
    """`stored_ids[i]` is train id i."""
    return Coding({stored: i for i, stored in enumerate(stored_ids)}, highest, void, red_channel=red_channel)


def as_they_are(count: int) -> Coding:
    return in_order(range(count), count - 1)
