"""Every value that a dataset's masks store, with how often and where."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from dataforge.core.classes import IGNORE
from dataforge.core.errors import SampleError
from dataforge.core.wording import counted, listed, printable
from dataforge.datasets.coding import Stored, mask_runs, stored_value
from dataforge.datasets.pairs import FileReader
from dataforge.datasets.passes import cached_pass
from dataforge.datasets.source import Record
from dataforge.imaging.decode import Mask, UnclearMaskError
from dataforge.system.progress import Progress

_MOST_VALUES = 4096  # more in one mask are not counted: it is a photograph, or has soft edges in colour
_EXAMPLES = 3


@dataclasses.dataclass
class Tally:
    """How much there is of one stored value."""

    pixels: int = 0
    masks: int = 0
    examples: list[str] = dataclasses.field(default_factory=list)  # the first few files that hold it

    def add(self, pixels: int, masks: int, examples: Sequence[str]) -> None:
        self.pixels += pixels
        self.masks += masks
        self.examples += examples[: _EXAMPLES - len(self.examples)]


@dataclasses.dataclass
class Census:
    """What a pass over masks has found. A damaged mask counts for nothing here, and fails when it is packed."""

    values: dict[Stored, Tally] = dataclasses.field(default_factory=dict)
    masks: int = 0
    has_rgb: bool = False  # some are RGB files, even if they hold only greys
    has_255_among_ids: bool = False  # some mask holds both 255 and another number above 0
    unclear: list[str] = dataclasses.field(default_factory=list)  # masks whose storage is in doubt, with the reason

    @property
    def pixels(self) -> int:
        return sum(tally.pixels for tally in self.values.values())

    @property
    def numbers(self) -> set[int]:
        """The stored numbers, which leaves out the colours of RGB files."""
        return {stored.number for stored in self.values if stored.number is not None}

    def in_order(self) -> list[Stored]:
        """Numbers from the lowest, and then colours."""
        return sorted(self.values, key=lambda stored: (stored.number is None, stored.number or 0, stored.appearance))

    def shown(self, values: Sequence[Stored] | None = None) -> str:
        """A line for each of `values`, or for all, to follow a sentence. Of many, the commonest come first."""
        values = self.in_order() if values is None else values
        if len(values) > 12:
            values = sorted(values, key=lambda stored: -self.values[stored].pixels)
        total, lines = self.pixels, []
        for stored in values:
            tally = self.values[stored]
            more = f" and {tally.masks - len(tally.examples)} more" if tally.masks > len(tally.examples) else ""
            amount = f"{counted(tally.pixels, 'pixel')} ({tally.pixels / total:.2%})"
            lines.append(f"{stored}: {amount}, in {', '.join(tally.examples)}{more}")
        return listed(lines, 12)

    def count(self, mask: Mask, name: str) -> None:
        """Adds one decoded mask."""
        run_values, lengths = mask_runs(mask.values)
        if run_values.dtype == np.uint8:
            totals = np.bincount(run_values, lengths)
            distinct = np.flatnonzero(totals)
            totals = totals[distinct]
        else:
            distinct, which = np.unique(run_values, return_inverse=True)
            totals = np.bincount(which, lengths)
        if len(distinct) > _MOST_VALUES:
            raise UnclearMaskError(
                f"it holds {len(distinct)} different values, as a photograph does. For two classes, add `threshold=128`"
            )
        is_rgb = mask.values.ndim == 3
        found = [stored_value(value, is_rgb, mask.palette) for value in distinct.tolist()]
        for stored, pixels in zip(found, totals.tolist()):
            self._tally(stored).add(int(pixels), 1, (name,))
        numbers = {stored.number for stored in found}
        self.masks += 1
        self.has_rgb |= is_rgb
        self.has_255_among_ids |= IGNORE in numbers and not numbers <= {0, IGNORE}

    def to_json(self) -> list[Any]:
        rows = [(*stored, tally.pixels, tally.masks, tally.examples) for stored, tally in self.values.items()]
        return [rows, self.masks, self.has_rgb, self.has_255_among_ids, self.unclear]

    def add_json(self, other: list[Any]) -> None:
        """Adds another census, as `to_json` gave it."""
        rows, count, has_rgb, has_255_among_ids, unclear = other
        for number, colour, pixels, masks, examples in rows:
            self._tally(Stored(number, colour and tuple(colour))).add(pixels, masks, examples)
        self.masks += count
        self.has_rgb |= has_rgb
        self.has_255_among_ids |= has_255_among_ids
        self.unclear += unclear

    def _tally(self, stored: Stored) -> Tally:
        return self.values.get(stored) or self.values.setdefault(stored, Tally())


def take_census(reader: FileReader, records: Sequence[Record], progress: Progress) -> Census:
    """Counts the stored values in the masks of all `records`. Masks that have not changed are not read again."""

    def examine(batch: Sequence[Record]) -> list[Any]:
        census = Census()
        for record in batch:
            name = printable(str(record.where[1]))
            try:
                census.count(reader.mask(record), name)
            except UnclearMaskError as error:
                census.unclear.append(f"{name}: {error}")
            except SampleError:
                continue
        return census.to_json()

    def stamp(record: Record) -> Any:
        return str(record.where[1]), reader.label_stamp(record)

    labelled = [record for record in records if record.where[1] is not None]
    labelled.sort(key=lambda record: (record.block, record.source))
    ends = [record.source for record in labelled[:1] + labelled[-1:]]
    subject = reader.place, reader.mask_settings, ends
    census = Census()
    for found in cached_pass(examine, labelled, stamp, subject=subject, unit="masks", progress=progress):
        census.add_json(found)
    return census
