"""Writes one shard, and publishes it only when it is whole."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import secrets
import tarfile
from typing import Any, NamedTuple

import numpy as np

from dataforge.core.sample import Failure, Sample
from dataforge.core.version import __version__
from dataforge.imaging import png
from dataforge.imaging.encode import ImageFormat, encode_image
from dataforge.imaging.geometry import size_of
from dataforge.imaging.labels import pixels_per_id
from dataforge.shards.receipt import Entry, Provenance, Receipt, Span, is_done
from dataforge.shards.store import Store


class Packed(NamedTuple):
    """A sample as bytes."""

    key: str
    source: str
    format: ImageFormat
    image: bytes
    label: bytes | None
    json: bytes
    size: tuple[int, int]
    pixels: list[tuple[int, int]]
    content: str
    uses: dict[str, str]
    target: int | None = None


class PackedLabel(NamedTuple):
    """A label with its PNG and its pixel count of each id."""

    ids: np.ndarray
    data: bytes
    pixels: list[tuple[int, int]]


def pack(sample: Sample, meta: dict[str, Any], format: ImageFormat, labels: list[PackedLabel]) -> Packed:
    """Encodes a sample, with `meta` as its JSON.

    `labels` remembers what was packed for this sample's other variants, which mostly share one label.
    """
    label = next((known for known in labels if known.ids is sample.label), None)
    if not label and sample.label is not None:
        label = PackedLabel(sample.label, png.encode(sample.label), list(pixels_per_id(sample.label).items()))
        labels[:] = [label]
    return Packed(
        sample.key,
        meta["source"],
        format,
        encode_image(sample.image, format),
        label.data if label else None,
        json.dumps(meta).encode(),
        size_of(sample.image),
        label.pixels if label else [],
        sample.content,
        sample.uses,
        sample.target,
    )


class ShardWriter:
    """Writes one tar, and then its receipt.

    Any number of writers may work on one shard at once. Each has a temporary file of its own.
    """

    def __init__(self, store: Store, name: str, provenance: Provenance, run_id: str) -> None:
        self._store, self._name, self._provenance = store, name, provenance
        store.scratch().mkdir(parents=True, exist_ok=True)
        self._path = store.scratch() / f"{name}.{run_id}.{secrets.token_hex(4)}"
        self._file = self._path.open("xb")
        self._checksum = hashlib.sha256()
        self._size = 0
        self._entries: list[Entry] = []
        self._failures: list[Failure] = []
        self._contents: list[str] = []
        self._uses: dict[str, str] = {}

    def add(self, sample: Packed | Failure) -> None:
        """Appends a sample to the tar, or a failure to the receipt."""
        if isinstance(sample, Failure):
            self._failures.append(sample)
            return
        if sample.target is None:
            image = self._add_member(f"{sample.key}.image.{sample.format}", sample.image)
        else:  # the names that timm and other classifiers' readers look for
            image = self._add_member(f"{sample.key}.{sample.format}", sample.image)
            self._add_member(f"{sample.key}.cls", b"%d" % sample.target)
        label = None if sample.label is None else self._add_member(f"{sample.key}.label.png", sample.label)
        meta = self._add_member(f"{sample.key}.json", sample.json)
        self._entries.append(
            Entry(sample.key, sample.source, image, label, meta, sample.size, sample.pixels, sample.target)
        )
        self._contents.append(sample.content)
        self._uses |= sample.uses

    def publish(self) -> None:
        """Puts the finished shard in its place.

        The tar comes first and its receipt last, so a receipt never describes a tar that is yet to come.
        """
        self._write(bytes(2 * tarfile.BLOCKSIZE))
        self._file.close()
        if not is_done(self._store, self._name, self._provenance.inputs):  # else another writer has won the race
            if self._entries:
                try:
                    self._store.publish(self._path, self._name)
                except FileNotFoundError:
                    if self._path.exists():
                        raise
                    return  # the winner has already cleared our file away
            else:
                self._store.remove(self._name)
            self._receipt().write(self._store, self._name)
        remove_temporaries(self._store, f"{self._name}.*")

    def _receipt(self) -> Receipt:
        return Receipt(
            inputs=self._provenance.inputs,
            filesize=self._size if self._entries else 0,
            sha256=self._checksum.hexdigest(),
            failures=self._failures,
            entries=self._entries,
            plan=self._provenance.plan,
            places=[self._provenance.place],
            contents=self._contents,
            uses=self._uses,
            versions=_versions(),
        )

    def close(self) -> None:
        """Discards whatever was not published."""
        with contextlib.suppress(OSError):  # a full disk fails the last flush too
            self._file.close()
        self._path.unlink(missing_ok=True)

    def _add_member(self, name: str, data: bytes) -> Span:
        header = tarfile.TarInfo(name)  # time 0, owner 0
        header.size = len(data)
        self._write(header.tobuf(tarfile.USTAR_FORMAT))
        span = self._size, len(data)
        self._write(data)
        self._write(bytes(-len(data) % tarfile.BLOCKSIZE))
        return span

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._checksum.update(data)
        self._size += len(data)


@functools.cache
def _versions() -> dict[str, str]:
    """Of dataforge, and of the libraries that decide a shard's bytes."""
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "torch", "pillow", "isal")}
    return {"dataforge": __version__, **libraries}


def remove_temporaries(store: Store, pattern: str) -> None:
    """Removes the unpublished tars that match `pattern`. They are named `<shard>.<run id>.<attempt>`."""
    for path in store.scratch().glob(pattern):
        path.unlink(missing_ok=True)
