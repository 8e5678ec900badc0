"""How a label file's values become train ids."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dataforge.core.classes import IGNORE, Colour
from dataforge.core.errors import SampleError
from dataforge.imaging.labels import runs
from dataforge.shards.manifest import Manifest

BLACK: Colour = (0, 0, 0)
_UNKNOWN = -1


class Stored(NamedTuple):
    """What one pixel of a mask holds. In a palette file that is both a number and a colour."""

    number: int | None
    colour: Colour | None = None

    @property
    def appearance(self) -> Colour:
        """Its colour, or its number as a grey."""
        return self.colour or (self.number or 0,) * 3

    def __str__(self) -> str:
        colour = ",".join(map(str, self.colour or ()))
        return colour if self.number is None else f"{self.number} ({colour})" if colour else str(self.number)


@dataclasses.dataclass(frozen=True)
class Coding:
    """The meaning of every value that a dataset's masks may store. Any other value is an error."""

    train_ids: Mapping[int, int]  # by stored number. A train id may be IGNORE
    highest: int = -1  # the other numbers up to this one are ignored, as 255 is
    void: int = IGNORE  # the number that `to_stored` gives "ignore"
    colours: Mapping[Colour, int] | None = None  # for RGB masks, and for all if `train_ids` is empty. Black is ignored
    threshold: int | None = None  # stored values from this one up count as the number 1, and the others as 0
    red_channel: bool = False  # 16-bit RGB masks hold the number in red

    def train_id(self, stored: Stored) -> int | None:
        """The train id of one stored value, or None if it has no meaning."""
        if self.colours is not None and not self.train_ids:
            is_void = stored.appearance == BLACK or (stored.number == IGNORE and stored.colour is not None)
            return self.colours.get(stored.appearance, IGNORE if is_void else None)
        if stored.number is None:
            return None
        if self.threshold is not None:
            return self.train_ids[int(stored.number >= self.threshold)]
        is_void = 0 <= stored.number <= self.highest or stored.number == IGNORE
        return self.train_ids.get(stored.number, IGNORE if is_void else None)

    def to_train_ids(self, values: np.ndarray, palette: np.ndarray | None = None) -> np.ndarray:
        """A decoded mask as uint8 H x W train ids. Raises `SampleError` for a value that has no meaning."""
        if values.dtype.kind not in "iu":
            raise SampleError("it holds fractions, not ids")
        if values.ndim == 3 and self.colours and self.train_ids:
            return dataclasses.replace(self, train_ids={}).to_train_ids(values)
        values, palette = self.relevant(values, palette)
        run_values, lengths = mask_runs(values)
        if values.dtype == np.uint8 and values.ndim == 2 and (palette is None or self.train_ids):
            ids = self._byte_table[run_values]
        else:
            distinct, which = np.unique(run_values, return_inverse=True)
            found = [self.train_id(stored_value(value, values.ndim == 3, palette)) for value in distinct.tolist()]
            ids = np.array([_UNKNOWN if id is None else id for id in found], np.int16)[which]
        if ids.min() == _UNKNOWN:
            raise self._no_meaning(stored_value(int(run_values[ids.argmin()]), values.ndim == 3, palette))
        return ids.astype(np.uint8).repeat(lengths).reshape(values.shape[:2])

    def relevant(self, values: np.ndarray, palette: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        """The part of a decoded mask that carries its meaning."""
        if self.red_channel and values.ndim == 3 and values.dtype == np.uint16:
            return values[..., 0], None
        if self.threshold is None:
            return values, palette
        if values.ndim == 3:
            return np.maximum.reduce([values[..., channel] for channel in range(3)]), None
        is_grey = palette is not None and (palette == palette[:, :1]).all()
        return (palette[:, 0][values] if palette is not None and is_grey else values), None

    def to_stored(self, label: np.ndarray) -> np.ndarray:
        """The inverse, for export. A train id that merges several stored ids gets the first."""
        table = np.full(256, self.void, np.uint8)
        for stored, train_id in reversed(list(self.train_ids.items())):
            table[train_id] = stored
        return table[label]

    def to_json(self) -> dict[str, Any]:
        colours = None if self.colours is None else [[list(colour), id] for colour, id in self.colours.items()]
        return dataclasses.asdict(self) | {
            "train_ids": [list(pair) for pair in self.train_ids.items()],
            "colours": colours,
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Coding":
        colours = None if fields["colours"] is None else {tuple(colour): id for colour, id in fields["colours"]}
        return cls(**{**fields, "train_ids": dict(fields["train_ids"]), "colours": colours})

    @functools.cached_property
    def _byte_table(self) -> np.ndarray:
        ids = [self.train_id(Stored(number)) for number in range(256)]
        return np.array([_UNKNOWN if id is None else id for id in ids], np.int16)

    def _no_meaning(self, stored: Stored) -> SampleError:
        if not self.train_ids:
            return SampleError(f"it holds the colour {stored.appearance}, which no line of `classes` has")
        if stored.number is None:
            return SampleError(
                f"it holds the colour {stored.colour}, not ids. "
                "Use labels of ids, or give each class's colour in `classes`"
            )
        return SampleError(f"it holds the id {stored.number}, which no class has. Check `classes` or `layout`")


def mask_runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`runs` of a decoded mask. Of an H x W x 3 one, each run's value is its colour in one number."""
    if values.ndim == 2:
        return runs(values)
    flat = values.reshape(-1)
    # Comparing each byte with the one a pixel before spares packing every pixel.
    changes = np.flatnonzero(flat[3:] != flat[:-3]) // 3 + 1
    starts = np.concatenate([[0], changes[np.diff(changes, prepend=0) > 0]])
    red, green, blue = flat.reshape(-1, 3)[starts].astype(np.int64).T
    return red << 32 | green << 16 | blue, np.diff(starts, append=len(flat) // 3)


def stored_value(run_value: int, is_rgb: bool, palette: np.ndarray | None) -> Stored:
    """What a value of `mask_runs` stands for. A grey in an RGB file is a number, since ids are often saved so."""
    if not is_rgb:
        return Stored(run_value, None if palette is None else tuple(palette[run_value].tolist()))
    red, green, blue = run_value >> 32, (run_value >> 16) & 0xFFFF, run_value & 0xFFFF
    return Stored(red) if red == green == blue else Stored(None, (red, green, blue))


def in_order(stored_ids: Sequence[int], highest: int, void: int = IGNORE, *, red_channel: bool = False) -> Coding:
    """The coding in which `stored_ids[i]` is train id i, and the other ids up to `highest` are ignored."""
    return Coding({stored: i for i, stored in enumerate(stored_ids)}, highest, void, red_channel=red_channel)


def as_they_are(count: int) -> Coding:
    """The coding of masks that hold the train ids of `count` classes."""
    return in_order(range(count), count - 1)


def label_coding(manifest: Manifest) -> Coding | None:
    """The coding by which a set's masks were read. None if they were shapes, or if the set does not record it."""
    return Coding.from_json(manifest.coding) if manifest.coding else None
