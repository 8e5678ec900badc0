"""What the formats that store shapes have in common: their classes, and a reader that draws the label.

The background is class 0, and the dataset's own classes follow it in order. A box without an outline is "ignore".
"""

import dataclasses
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dataforge.core.classes import IGNORE, LabelClass, distinct_colour
from dataforge.core.errors import SampleError, UsageError
from dataforge.core.hashing import digest
from dataforge.core.size import Size
from dataforge.core.wording import counted, listed
from dataforge.datasets.class_file import BACKGROUND, IGNORED, ClassFile, ClassLine
from dataforge.datasets.mask_classes import Ignored
from dataforge.datasets.options import InputOptions
from dataforge.datasets.pairs import FileReader
from dataforge.datasets.source import Record
from dataforge.imaging.decode import Decoded, Mask, upright_size
from dataforge.imaging.geometry import size_of
from dataforge.system.messages import log

_FARTHEST = 4  # image sizes: a point that lies farther out is no drawing of this image, and would be slow to trace
_BACKGROUND_COLOUR = (48, 48, 48)  # black shows "ignore"
WITHOUT_LABELS = "To take its images without labels, add `layout='folder'`."


class ShapeClasses(NamedTuple):
    """The classes of a dataset of shapes."""

    classes: tuple[LabelClass, ...] = ()
    ids: Mapping[str, int] = {}  # the train id of each of the dataset's own names, which may be IGNORE
    background: int = 0  # the train id of the pixels that no shape covers
    stored: Mapping[int, str] = {}  # for `inspect`: what the files hold for each train id

    @property
    def reading(self) -> dict[str, Any]:
        """See `Source.reading`."""
        return {"stored_values": digest(self.ids, self.background)[:16]}


def shape_classes(
    own: Sequence[ClassLine], used: Collection[str], file: ClassFile | None, options: InputOptions
) -> ShapeClasses:
    """The classes for the dataset's `own` names, of which shapes have those in `used`. `file` has the last word."""
    if options.threshold:
        raise UsageError(f"`threshold` is for masks, but {options.input} holds shapes. Leave it out.")
    ignored = Ignored.parse(
        options.ignore, [line.name for line in [*own, *(file.lines if file else ())]] + ["background"]
    )
    unwanted = {line.name for line in own if ignored.covers(line)}
    objects = [line for line in own if not BACKGROUND.fullmatch(line.name)]
    if file:
        lines = list(file.lines)
        renamed = _renamed(objects, set(used) - unwanted, file)
    else:
        lines = list({line.name: ClassLine(line.name) for line in objects}.values())
        renamed = {line.name: line.name for line in objects}
    background = next((line.name for line in lines if BACKGROUND.fullmatch(line.name)), None)
    if not background:
        background = "background"
        lines.insert(0, ClassLine(background, colour=_BACKGROUND_COLOUR))
    renamed |= {line.name: background for line in own if BACKGROUND.fullmatch(line.name)}

    dropped = {*ignored.names, *(renamed[name] for name in unwanted if name in renamed)}
    if "background" in dropped:
        dropped.add(background)
    kept = [line for line in lines if line.name not in dropped]
    if len(kept) > IGNORE:
        raise UsageError(
            f"{options.input} has {len(kept)} classes with the background, and labels can hold {IGNORE}. Give "
            f"`classes` a file of those to keep, with a last line {IGNORED} for all the others."
        )
    id_of = {line.name: id for id, line in enumerate(kept)}
    ids = {line.name: id_of.get(renamed.get(line.name, IGNORED), IGNORE) for line in own}
    stored = {ids[line.name]: line.name if line.number is None else str(line.number) for line in reversed(own)}
    stored |= {id_of.get(background, IGNORE): "no shape", IGNORE: "-"}
    classes = tuple(LabelClass(line.name, line.colour or distinct_colour(id)) for id, line in enumerate(kept))
    return ShapeClasses(classes, ids, id_of.get(background, IGNORE), stored)


def _renamed(own: Sequence[ClassLine], needed: set[str], file: ClassFile) -> dict[str, str]:
    """The file's name for each of the dataset's own: the same, or that of the same number, or of the same place."""
    names = [line.name for line in file.lines if line.name != IGNORED and not BACKGROUND.fullmatch(line.name)]
    own_names = list(dict.fromkeys(line.name for line in own))
    renamed = {name: name for name in own_names if name in names}
    missing = [name for name in own_names if name in needed and name not in renamed and name != IGNORED]
    if not missing or (renamed and file.text.split()[-1:] == [IGNORED]):
        return renamed
    if all(line.number is not None for line in own):
        by_number = {line.number: line.name for line in file.lines}
        # A file that gives the background the number of a class lists train ids, not stored values.
        if file.is_numbered and not any(BACKGROUND.fullmatch(by_number.get(line.number, "")) for line in own):
            renamed = {line.name: by_number[line.number] for line in own if line.number in by_number}
        elif len(names) == len(own_names) and all(names[own_names.index(name)] == name for name in renamed):
            renamed = dict(zip(own_names, names))
    if missing := [name for name in missing if name not in renamed]:
        raise UsageError(
            f"{file.url} has no line for some of the dataset's classes. Add each, or name it in `ignore`."
            f"{listed(missing, 20)}"
        )
    return renamed


def class_name(stored: object) -> str:
    """A name from an annotation file, without differences that nobody can see. Raises `TypeError` if it is none."""
    if not isinstance(stored, str | int) or not str(stored).strip():
        raise TypeError("a class has no name")
    return unicodedata.normalize("NFC", str(stored).strip())


def check_outlines(outlines: int, boxes: int, where: object) -> None:
    """Refuses a dataset whose objects are all boxes, and says what becomes of the boxes in any other."""
    if boxes and not outlines:
        raise UsageError(
            f"{where} is a detection-only dataset: its {counted(boxes, 'object')} have boxes, and no outlines. "
            f"{WITHOUT_LABELS}"
        )
    if boxes:
        log.warning(f'{where} has {counted(boxes, "object")} with a box and no outline. Such a box is "ignore".')


def checked_points(coordinates: Any, size: Size) -> np.ndarray:
    """A shape's points as N x 2 floats in pixels. Raises `SampleError` if they are not points near the image."""
    points = np.asarray(coordinates, float)
    if points.size % 2:
        raise SampleError("a shape has an odd number of coordinates")
    if points.size and not np.abs(points).max() <= _FARTHEST * max(*size, 256):
        raise SampleError(f"a shape has a point far outside the image of {size}")
    return points.reshape(-1, 2)


@dataclasses.dataclass(frozen=True)
class ShapeReader(FileReader):
    """A `FileReader` whose labels are shapes. A format says how to `draw` them."""

    classes: ShapeClasses = dataclasses.field(default_factory=ShapeClasses)

    def draw(self, record: Record, data: bytes, image: np.ndarray | None) -> np.ndarray:
        """The label as uint8 H x W train ids, from the bytes of `_label_file`."""
        raise NotImplementedError

    def mask(self, record: Record) -> Mask:
        return Mask(self._label(record, self._files(record, with_image=False)[1], None).pixels)

    @property
    def mask_settings(self) -> object:
        return self.meaning

    @property
    def meaning(self) -> str:
        return self.classes.reading["stored_values"]

    def shown_size(self, record: Record, image: np.ndarray | None) -> Size:
        """The size of the upright image, from its header if it has not been decoded."""
        if image is not None:
            return size_of(image)
        with self._explained():
            return self.images.with_file(record.where[0], upright_size)

    def _label(self, record: Record, data: bytes, image: np.ndarray | None) -> Decoded:
        try:
            return Decoded(self.draw(record, data, image))
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise SampleError(f"a shape is malformed ({cause})") from None
