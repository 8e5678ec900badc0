"""`save_predictions`: a model's masks, as PNGs that `predictions` reads."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from dataforge.core.errors import UsageError
from dataforge.datasets.coding import Coding, in_order
from dataforge.evaluation.masks.readings import stored_coding
from dataforge.evaluation.options import PredictionIds
from dataforge.evaluation.passes import Counted, Processes
from dataforge.imaging import png
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.owned import LEDGER, OwnedFiles
from dataforge.shards.reader import ShardSet
from dataforge.system.writing import output_folder

_MOST_BYTES_HELD = 256 << 20


class MaskWriter:
    """Writes the masks of `data` into `folder`, each at its image's own path.

    `maker` is a hash of the model and its settings. Masks of another maker are replaced only with `overwrite`.
    """

    def __init__(
        self, folder: Path, data: ShardSet, maker: str, ids: PredictionIds | None, processes: Processes, overwrite: bool
    ) -> None:
        self._store = DiskStore(output_folder(folder, "`save_predictions`"))
        self._maker, self._names = maker, _mask_names(data)
        self._coding = _savable(stored_coding(data.manifest), data) if ids == "stored" else None
        self.identity = [self._store.url, ids]
        # Processes that share a ledger would lose each other's entries.
        ledger = LEDGER if processes.size == 1 else f".dataforge-files-{processes.rank}.json"
        self._owned = OwnedFiles(self._store, overwrite=True, ledger=ledger)
        self._held: dict[str, bytes] = {}
        self._bytes_held = 0
        if not overwrite:
            self._refuse_others_files()

    def add(self, counted: Counted) -> None:
        """Takes a group's masks. They are on disk after the next `flush`."""
        for index, mask in zip(counted.counts.indices.tolist(), counted.masks):
            encoded = self._held[self._names[index]] = png.encode(
                self._coding.to_stored(mask) if self._coding else mask
            )
            self._bytes_held += len(encoded)
        if self._bytes_held > _MOST_BYTES_HELD:
            self.flush()

    def flush(self) -> None:
        """Writes the masks that it holds, with one entry into the ledger for all of them."""
        if self._held:
            with self._owned.replacing() as add:
                for name, encoded in self._held.items():
                    add(name, encoded, self._maker)
        self._held, self._bytes_held = {}, 0

    def has(self, indices: Iterable[int]) -> bool:
        """Whether the masks of these images are there."""
        return all(self._store.exists(self._names[index]) for index in indices)

    def _refuse_others_files(self) -> None:
        ledgers = [
            OwnedFiles(self._store, ledger=path.name) for path in self._store.path.glob(".dataforge-files*.json")
        ]
        for name in filter(self._store.exists, self._names):
            own = [owned for owned in ledgers if name in owned.entries and owned.entries[name].group == self._maker]
            if all(owned.objection(name) for owned in own):
                raise UsageError(
                    f"{self._store.url_of(name)} is not this model's mask with these settings, so it is not replaced. "
                    "Choose another `save_predictions`, or add `overwrite=True`."
                )


def subfolders(names: Sequence[str]) -> list[str]:
    """A folder for each of several models or sets, named after it. One alone needs none."""
    if len(names) == 1:
        return [""]
    plain = [re.sub(r"[^\w.+-]+", "_", name).strip("._")[-100:] or "unnamed" for name in names]
    folded = [name.casefold() for name in plain]
    if len(set(folded)) == len(plain):
        return plain
    return [f"{name}-{number}" for number, name in enumerate(plain, 1)]


def _savable(coding: Coding | None, data: ShardSet) -> Coding | None:
    """The coding in which masks are stored like the labels of `data`, if a grey PNG can hold that."""
    if coding and coding.threshold is not None:
        return in_order([0, 255], highest=0)
    if coding and (not coding.train_ids or max(coding.train_ids) > 255):
        raise UsageError(
            f"The labels of {data.store} were colours or large numbers, which `prediction_ids='stored'` cannot write. "
            "Leave it out, to save train ids."
        )
    return coding


def _mask_names(data: ShardSet) -> list[str]:
    """Each image's path, as a PNG that cannot lie outside the folder."""
    names = []
    for index in range(len(data)):
        source = data.locate(index)[1].source
        parts = [
            part for part in source.replace("\\", "/").replace("\0", "_").split("/") if part not in ("", ".", "..")
        ]
        names.append(str(PurePosixPath(*parts or ["unnamed"]).with_suffix(".png")))
    if len(set(names)) < len(names):
        raise UsageError(
            f"Two images of {data.store} differ only in their extension, so their masks would be one file."
        )
    return names
