"""Images and labels that are files: pairing them by name, and reading them."""

import contextlib
import dataclasses
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dataforge.core.errors import SampleError, StorageError
from dataforge.core.hashing import content_digest
from dataforge.core.sample import NO_IMAGE, Failure, Sample
from dataforge.core.size import Size
from dataforge.core.wording import printable
from dataforge.datasets.coding import Coding
from dataforge.datasets.source import Record, make_key
from dataforge.imaging.decode import Decoded, decode_image, decode_label, open_picture, read_picture
from dataforge.imaging.geometry import align, upright
from dataforge.system.reading import stamp_of, with_file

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
        label_path = record.where[1]
        files = self._files(record, with_image)
        image, content = decode_image(files[0]) if with_image else Decoded(NO_IMAGE), content_digest(*files)
        if label_path is None:
            return Sample(record.key, upright(*image), drawn={"source": record.source}, content=content)
        with self._explained(label_path):
            stored = _decode_any_label(label_path, files[1])
            label = Decoded(self.coding.to_train_ids(stored.pixels), stored.orientation)
        pixels, ids, resized = align(image, label) if with_image else (image.pixels, label.pixels, False)
        drawn = {"source": record.source, "label_resized": resized}
        return Sample(record.key, pixels, ids, drawn=drawn, content=content)

    def content(self, record: Record) -> str:
        return content_digest(*self._files(record, with_image=True))

    def _files(self, record: Record, with_image: bool) -> list[bytes]:
        image_path, label_path = record.where
        with self._explained():
            files = [with_file(f"{self.image_root}/{image_path}", read_picture) if with_image else b""]
        if label_path is not None:
            with self._explained(label_path):
                files.append(with_file(f"{self.label_root}/{label_path}", read_picture))
        return files

    def size(self, record: Record) -> Size:
        with self._explained():
            return Size(*with_file(self.image_root / record.where[0], open_picture).size)

    def stamp(self, record: Record, *, brief: bool = False) -> list[int]:
        stamps: list[int] = []
        for root, path in zip((self.image_root, self.label_root), record.where):
            try:
                if path is not None:
                    stamps += stamp_of(f"{root}/{path}")[: 2 if brief else None]
            except OSError:
                continue  # reading it will fail, and say why
        return stamps

    @property
    def place(self) -> str:
        return f"{self.image_root.resolve()} {self.label_root.resolve()}"

    @contextlib.contextmanager
    def _explained(self, label_path: str | None = None) -> Iterator[None]:
        try:
            yield
        except (OSError, SampleError) as error:
            if isinstance(error, FileNotFoundError) and (root := self.unseen()):
                raise StorageError(f"{root} has gone. Once it is back, the same command resumes.") from None
            prefix = f"its label {printable(label_path)}: " if label_path else ""
            raise SampleError(f"{prefix}{error.strerror if isinstance(error, OSError) else error}") from None

    def unseen(self) -> str | None:
        roots = (self.image_root, self.label_root)
        # An empty folder is a mount point with nothing mounted.
        return next((str(root) for root in roots if not root.is_dir() or not any(root.iterdir())), None)


def _decode_any_label(path: str, data: bytes) -> Decoded:
    if not path.lower().endswith(".mat"):
        return decode_label(data)
    from scipy.io import loadmat

    try:
        return Decoded(np.ascontiguousarray(loadmat(io.BytesIO(data))["LabelMap"], dtype=np.int32))
    except Exception as error:  # SciPy raises many types on a damaged file
        raise SampleError(f"not a MATLAB file with a LabelMap ({error})") from None
