"""Images and labels that are files: pairing them by name, and reading them."""

import contextlib
import dataclasses
import io
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from dataforge.core.errors import SampleError, StorageError
from dataforge.core.hashing import content_digest, digest
from dataforge.core.sample import NO_IMAGE, Failure, Sample
from dataforge.core.size import Size
from dataforge.core.wording import printable
from dataforge.datasets.coding import Coding, as_they_are
from dataforge.datasets.source import ANNOTATION, Record, make_key
from dataforge.datasets.tree import Storage
from dataforge.imaging.decode import (
    Decoded,
    Mask,
    decode_image,
    decode_mask,
    may_be_deep,
    read_picture,
    stored_size,
)
from dataforge.imaging.depth import UnknownWhiteError
from dataforge.imaging.geometry import align, upright

Named = Iterable[tuple[str, str]]  # the name that an image and its label share, and the file's path


def pair(images: Named, labels: Named | None, keys_under: str = "") -> tuple[list[Record], list[Failure]]:
    """The pairs, and every file that is not in exactly one. Keys leave out the prefix `keys_under`."""

    def record(image: str, label: str | None) -> Record:
        return Record(make_key(image.removeprefix(keys_under)), printable(image), (image, label))

    if labels is None:
        return [record(image, None) for _, image in images], []
    image_files, label_files = _by_name(images), _by_name(labels)
    records, unpaired = [], []
    for name, found in image_files.items():
        partners = label_files.pop(name, [])
        if len(found) == len(partners) == 1:
            records.append(record(found[0], partners[0]))
        else:
            rivals = printable(", ".join(found + partners))
            reason = f"it is unclear which of these belong together: {rivals}" if partners else "has no label"
            unpaired += [Failure(printable(image), reason) for image in found]
    unpaired += [Failure(printable(label), "has no image") for found in label_files.values() for label in found]
    return records, unpaired


def _by_name(files: Named) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for name, path in files:
        grouped.setdefault(name, []).append(path)
    return grouped


@dataclasses.dataclass(frozen=True)
class FileReader:
    """The `Reader` of records whose `where` is an image's file, and its mask's file or None.

    Formats that store shapes extend it, and draw the mask.
    """

    images: Storage
    labels: Storage
    coding: Coding = dataclasses.field(default_factory=lambda: as_they_are(255))
    white_level: float | None = None
    exports_masks: bool = False  # `export` writes each mask back to its own path

    labels_are_upright: ClassVar[bool] = False  # they were drawn on the image as EXIF turns it

    def read(self, record: Record, *, with_image: bool = True) -> Sample:
        files = self._files(record, with_image)
        image = decode_image(files[0], self.white_level) if with_image else Decoded(NO_IMAGE)
        content, drawn = self._content(record, files), dict[str, Any](source=record.source)
        if len(files) == 1:
            return Sample(record.key, upright(*image), drawn=drawn, content=content, target=record.target)
        if self.labels_are_upright:
            image = Decoded(upright(*image))
        with self._explained(record.where[1]):
            label = self._label(record, files[1], image.pixels if with_image else None)
            annotation = self._annotation(record, files[1])
        pixels, ids, drawn["label_resized"] = align(image, label) if with_image else (NO_IMAGE, label.pixels, False)
        if annotation is not None:
            drawn[ANNOTATION] = annotation
        return Sample(record.key, pixels, ids, drawn=drawn, content=content)

    def mask(self, record: Record) -> Mask:
        """The part of a record's label that `coding` gives a meaning. Raises `SampleError`."""
        mask = self._decode_mask(record, self._files(record, with_image=False)[1])
        values, palette = self.coding.relevant(mask.values, mask.palette)
        return Mask(values, mask.orientation, palette)

    @property
    def mask_settings(self) -> object:
        """All that `mask` depends on besides the files."""
        return self.coding.threshold is not None, self.coding.red_channel

    def check_depth(self, record: Record) -> UnknownWhiteError | None:
        """The error that the image would give for want of `white_level`. Only a deep image is decoded."""
        try:
            with self._explained():
                is_deep = self._has_image_file(record) and self.images.with_file(record.where[0], may_be_deep)
            if is_deep:
                decode_image(self._image_file(record), self.white_level)
        except SampleError as error:
            return error if isinstance(error, UnknownWhiteError) else None
        return None

    def content(self, record: Record) -> str:
        return self._content(record, self._files(record, with_image=True))

    def size(self, record: Record) -> Size:
        if not self._has_image_file(record):
            return stored_size(io.BytesIO(self._files(record, with_image=True)[0]))
        with self._explained():
            return self.images.with_file(record.where[0], stored_size)

    def stamp(self, record: Record, *, brief: bool = False) -> list[Any]:
        stamps = [*_stamp(self.images, record.where[0])[: 2 if brief else None]]
        return [*stamps, *self.label_stamp(record)[: 2 if brief else None]]

    def label_stamp(self, record: Record) -> tuple[Any, ...]:
        """The part of `stamp` that changes with the label."""
        return _stamp(self.labels, record.where[1])

    @property
    def place(self) -> str:
        return f"{self.images.place} {self.labels.place}"

    @property
    def meaning(self) -> str:
        return digest(repr(self.coding))[:16]

    def unreachable_path(self) -> str | None:
        return self.images.unreachable_path() or self.labels.unreachable_path()

    def _files(self, record: Record, with_image: bool) -> list[bytes]:
        """The bytes of the image, and of the label if there is one."""
        files = [self._image_file(record) if with_image else b""]
        if record.where[1] is not None:
            with self._explained(record.where[1]):
                files.append(self._label_file(record))
        return files

    def _has_image_file(self, record: Record) -> bool:
        return record.where[0] is not None

    def _image_file(self, record: Record) -> bytes:
        with self._explained():
            return self.images.with_file(record.where[0], read_picture)

    def _label_file(self, record: Record) -> bytes:
        return self.labels.with_file(record.where[1], read_picture)

    def _label(self, record: Record, data: bytes, image: np.ndarray | None) -> Decoded:
        """The train ids. `image` is the record's own, if that has been decoded."""
        mask = self._decode_mask(record, data)
        return Decoded(self.coding.to_train_ids(mask.values, mask.palette), mask.orientation)

    def _decode_mask(self, record: Record, data: bytes) -> Mask:
        if str(record.where[1]).lower().endswith(".mat"):
            return _decode_matlab(data)
        return decode_mask(data, accept_jpeg=self.coding.threshold is not None)

    def _annotation(self, record: Record, data: bytes) -> str | None:
        """What the format's exporter needs of this sample."""
        return printable(record.where[1]) if self.exports_masks else None

    def _content(self, record: Record, files: list[bytes]) -> str:
        return content_digest(*files, *([] if record.target is None else [b"%d" % record.target]))

    @contextlib.contextmanager
    def _explained(self, label: object = None) -> Iterator[None]:
        """Turns an error into a sample's failure, which names the `label` if that is the cause."""
        try:
            yield
        except (OSError, SampleError) as error:
            if isinstance(error, FileNotFoundError) and (root := self.unreachable_path()):
                raise StorageError(f"{root} has gone. Once it is back, the same command resumes.") from None
            prefix = f"its label {printable(str(label))}: " if label else ""
            raise SampleError(f"{prefix}{error.strerror if isinstance(error, OSError) else error}") from None


def _stamp(storage: Storage, file: Any) -> tuple[Any, ...]:
    try:
        return storage.stamp(file) if file else ()
    except OSError:
        return ()  # reading it will fail, and say why


def _decode_matlab(data: bytes) -> Mask:
    from scipy.io import loadmat

    try:
        return Mask(np.ascontiguousarray(loadmat(io.BytesIO(data))["LabelMap"], dtype=np.int32))
    except Exception as error:  # SciPy raises many types on a damaged file
        raise SampleError(f"not a MATLAB file with a LabelMap ({error})") from None
