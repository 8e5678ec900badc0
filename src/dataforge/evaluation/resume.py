"""The counts of an unfinished evaluation, which the same command goes on from."""

import contextlib
import secrets
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dataforge.evaluation.counts import Counts
from dataforge.evaluation.passes import Processes
from dataforge.system.writing import written_whole

_FOLDER = ".dataforge-counts"


class SavedCounts:
    """One process's counts of one pass, in a hidden folder within `output`.

    `key` is a hash of all that decides the counts, so those of other weights, data or settings are never taken.
    """

    def __init__(self, output: Path, key: str, processes: Processes) -> None:
        self._folder, self._key = output / _FOLDER, key[:24]
        self._prefix = f"{self._key}-{processes.rank}-of-{processes.size}"

    def load(self) -> Iterator[Counts]:
        """The parts that are intact. No image is in two of them."""
        seen: set[int] = set()
        for path in sorted(self._folder.glob(f"{self._prefix}-*.npz")):
            try:
                with np.load(path) as arrays:
                    part = Counts(**arrays)
            except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
                continue  # its images are counted again
            if seen.isdisjoint(part.indices.tolist()):
                seen.update(part.indices.tolist())
                yield part

    def save(self, part: Counts) -> None:
        """Adds the counts of some more images."""
        path = self._folder / f"{self._prefix}-{secrets.token_hex(4)}.npz"
        with written_whole(path, durable=False) as temporary, temporary.open("wb") as file:
            np.savez(file, **vars(part))

    def remove(self) -> None:
        """Removes the parts of every process, once the report holds them."""
        for path in self._folder.glob(f"{self._key}-*.npz"):
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # it may hold those of another command
            self._folder.rmdir()
