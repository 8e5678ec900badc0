"""Replacing files safely: only dataforge's own, only unedited ones, and only once their replacements are whole.

`generate`, `export`, `preview`, `train` and `eval` all write through this. A hidden ledger in the folder holds the
hash of each file that was written there. Shards have their receipts instead.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dataforge.core.errors import UsageError
from dataforge.core.hashing import digest
from dataforge.shards.store import Store

LEDGER = ".dataforge-files.json"


class Owned(NamedTuple):
    """The ledger's entry for one file."""

    hashes: list[str]  # two while the file is being replaced
    group: str = ""  # files that belong together, such as one set's export


class OwnedFiles:
    """The files that dataforge has written into a folder.

    `recognise(name, data)` tells dataforge's files that no ledger lists, as in a copy of the folder.
    """

    def __init__(
        self,
        store: Store,
        *,
        overwrite: bool = False,
        recognise: Callable[[str, bytes], bool] = lambda name, data: False,
        ledger: str = LEDGER,
    ) -> None:
        self.store, self._overwrite, self._recognise, self._ledger = store, overwrite, recognise, ledger
        self.entries = self._read_ledger()

    def objection(self, name: str, new_hash: str | None = None) -> str | None:
        """Why the file that is there may not be replaced unasked, if there is one."""
        found = self.store.sha256(name)
        if found in (None, new_hash) or (name in self.entries and found in self.entries[name].hashes):
            return None
        if name in self.entries:
            return "has changed since dataforge wrote it"
        return None if self._recognise(name, self.store.read(name)) else "is not known to be from dataforge"

    def check(self, name: str, new_hash: str | None = None) -> None:
        """Raises `UsageError` if the file may not be replaced."""
        if not self._overwrite and (objection := self.objection(name, new_hash)):
            raise UsageError(
                f"{self.store.url_of(name)} {objection}, so it is not replaced. "
                "Move it away, write somewhere else, or add `overwrite=True`."
            )

    def write(self, name: str, data: bytes) -> None:
        """Checks, replaces and records one file."""
        new = {name: Owned([hashlib.sha256(data).hexdigest()])}
        self.check(name, new[name].hashes[0])
        with self._recording(new):
            self.store.write(name, data)

    @contextlib.contextmanager
    def replacing(self, removing: Iterable[str] = ()) -> Iterator[Callable[..., None]]:
        """Yields a function that takes a name, bytes and a group, on any thread. Nothing is replaced before the end."""
        new: dict[str, Owned] = {}

        def add(name: str, data: bytes, group: str = "") -> None:
            new_hash = hashlib.sha256(data).hexdigest()
            self.check(name, new_hash)
            new[name] = Owned([new_hash], group)
            self.store.write_draft(_draft_of(name), data)

        try:
            yield add
            gone = [name for name in removing if name not in new]
            with self._recording(new, gone):
                for name in new:
                    self.store.move(_draft_of(name), name)
                for name in gone:
                    self.store.remove(name)
        except BaseException:
            for name in list(new):
                with contextlib.suppress(OSError):
                    self.store.remove(_draft_of(name))
            raise

    @contextlib.contextmanager
    def _recording(self, new: dict[str, Owned], gone: Iterable[str] = ()) -> Iterator[None]:
        """Meanwhile both the old and the new bytes count as ours, so that an interruption leaves no stranger."""
        self.entries |= self._read_ledger()  # another command may have written here
        both = {
            name: Owned([*self.entries[name].hashes, *owned.hashes], owned.group) if name in self.entries else owned
            for name, owned in new.items()
        }
        self.store.write_json(self._ledger, self.entries | both)
        yield
        self.entries |= new
        for name in gone:
            self.entries.pop(name, None)
        self.store.write_json(self._ledger, self.entries)

    def _read_ledger(self) -> dict[str, Owned]:
        """A damaged one lists nothing, which errs on the side of keeping files."""
        try:
            stored = self.store.read_json(self._ledger).items()
            return {name: Owned(list(hashes), str(group)) for name, (hashes, group) in stored}
        except (AttributeError, TypeError, ValueError):
            return {}


def _draft_of(name: str) -> str:
    """Hidden, beside the file, and the same each time: the next run replaces what a killed one has left."""
    folder, slash, base = name.rpartition("/")
    return f"{folder}{slash}.dataforge-{digest(base)[:16]}.new"
