"""Images and labels that are files: pairing them by name, and reading them."""

import contextlib
import dataclasses
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dataforge.errors import SampleError
from dataforge.files import printable
from dataforge.imaging.decode import Decoded, decode_image, decode_label, open_picture
from dataforge.imaging.geometry import align, upright
from dataforge.sample import NO_IMAGE, Sample
from dataforge.settings import Size
from dataforge.shards.receipt import Failure
from dataforge.sources.coding import Coding
from dataforge.sources.source import Record, make_key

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
    image_root: Path
    label_root: Path
    coding: Coding

    def read(self, record: Record, *, with_image: bool = True) -> Sample:
        image_path, label_path = record.where
        image = Decoded(NO_IMAGE)
        if with_image:
            with _explained():
                image = decode_image((self.image_root / image_path).read_bytes())
        if label_path is None:
            return Sample(record.key, upright(*image), drawn={"source": record.source})
        with _explained(f"its label {printable(label_path)}: "):
            stored = _decode_any_label(self.label_root / label_path)
            label = Decoded(self.coding.to_train_ids(stored.pixels), stored.orientation)
        pixels, ids, resized = align(image, label) if with_image else (image.pixels, label.pixels, False)
        return Sample(record.key, pixels, ids, drawn={"source": record.source, "label_resized": resized})

    def size(self, record: Record) -> Size:
        with _explained(), (self.image_root / record.where[0]).open("rb") as file:
            return Size(*open_picture(file).size)

    def stamp(self, record: Record) -> list[object]:
        stamps: list[object] = []
        for root, path in zip((self.image_root, self.label_root), record.where):
            try:
                if path is not None:
                    status = os.stat(f"{root}/{path}")  # noqa: PTH116 - a Path would cost more than the call
                    stamps += status.st_size, status.st_mtime_ns
            except OSError:
                continue  # reading it will fail, and say why
        return stamps

    def unseen(self) -> str | None:
        roots = (self.image_root, self.label_root)
        # An empty folder is a mount point with nothing mounted.
        return next((str(root) for root in roots if not root.is_dir() or not any(root.iterdir())), None)


def _decode_any_label(path: Path) -> Decoded:
    data = path.read_bytes()
    if path.suffix.lower() != ".mat":
        return decode_label(data)
    from scipy.io import loadmat

    try:
        return Decoded(np.ascontiguousarray(loadmat(io.BytesIO(data))["LabelMap"], dtype=np.int32))
    except Exception as error:  # SciPy raises many types on a damaged file
        raise SampleError(f"not a MATLAB file with a LabelMap ({error})") from None


@contextlib.contextmanager
def _explained(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SampleError(f"{prefix}{error.strerror}") from None
    except SampleError as error:
        raise SampleError(f"{prefix}{error}") from None
