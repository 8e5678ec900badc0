"""One set's folder, from claiming it to writing its manifest."""

import dataclasses
import json
import re
from typing import Any

from dataforge.errors import UsageError, differences
from dataforge.files import STATE_FOLDER
from dataforge.hashing import digest
from dataforge.shards.manifest import CARD, CARD_MARK, MANIFEST, SHARD_NAME, Manifest
from dataforge.shards.receipt import RECEIPTS
from dataforge.shards.store import Store
from dataforge.shards.writer import remove_temporaries

_CLAIM = re.compile(r"job-([0-9a-f]{8})\.json")


@dataclasses.dataclass(frozen=True)
class Output:
    """A folder is claimed by a file named after the hash. So runs that overlap see each other, with no lock."""

    store: Store
    variant: str
    hash: str
    identity: dict[str, Any]  # all that the hash covers

    @classmethod
    def of(cls, store: Store, variant: str, identity: dict[str, Any]) -> "Output":
        return cls(store, variant, digest(identity)[:8], json.loads(json.dumps(identity)))

    def shard_name(self, index: int) -> str:
        return f"{self.variant}-{self.hash}-{index:06d}.tar"

    def is_claimed(self) -> bool:
        return self.store.read_json(self._claim) is not None

    def check(self, overwrite: bool) -> None:
        """Raises `UsageError` if the folder cannot be used. Changes nothing."""
        names = self.store.sizes()
        foreign = [name for name in names if name.endswith(".tar") and not SHARD_NAME.fullmatch(name)]
        if CARD in names and CARD_MARK.encode() not in self.store.read(CARD):
            foreign.append(CARD)
        if MANIFEST in names and not self._manifest() and not self._claims():
            foreign.append(MANIFEST)
        if foreign:
            raise UsageError(
                f"{self.store} holds a {foreign[0]} that dataforge did not write. Choose another --output."
            )
        if not overwrite:
            self._refuse_others()

    def claim(self, overwrite: bool) -> None:
        if overwrite:
            self._remove_others()
        if not self.is_claimed():
            self.store.write_json(self._claim, self.identity, indent=1)
            try:
                self._refuse_others()  # again, for a run that began at the same moment
            except UsageError:
                self.store.remove(self._claim)
                raise

    def reopen(self) -> None:
        """Marks the set as unfinished, before any of its shards changes."""
        self.store.remove(MANIFEST)

    def finish(self, manifest: Manifest) -> None:
        if self._manifest() != json.loads(json.dumps(manifest.to_json())) or CARD not in self.store.sizes():
            manifest.write(self.store)
        remove_temporaries(self.store, f"{self.variant}-{self.hash}-*")

    @property
    def _claim(self) -> str:
        return f"{STATE_FOLDER}/job-{self.hash}.json"

    def _claims(self) -> list[str]:
        return [match[1] for name in self.store.sizes(STATE_FOLDER) if (match := _CLAIM.fullmatch(name))]

    def _manifest(self) -> dict[str, Any]:
        stored = self.store.read_json(MANIFEST)
        return stored if isinstance(stored, dict) and {"format_version", "hash"} <= stored.keys() else {}

    def _other_shards(self, folder: str = "", ending: str = "") -> list[str]:
        names = (name.removesuffix(ending) for name in self.store.sizes(folder))
        return [name for name in names if SHARD_NAME.fullmatch(name) and f"-{self.hash}-" not in name]

    def _refuse_others(self) -> None:
        others = [other for other in self._claims() if other != self.hash]
        if not others and not self._other_shards():
            return
        old = self.store.read_json(f"{STATE_FOLDER}/job-{others[0]}.json") if others else None
        remedy = "Choose another --output, or replace them with --overwrite."
        if old and old.get("samples") != self.identity["samples"]:
            remedy += " If you deleted a bad image, put an empty file in its place and add --skip-bad: that resumes."
        raise UsageError(
            f"{self.store} holds shards that were made with other settings or samples. {remedy}"
            f"{differences(old, self.identity) if old else ''}"
        )

    def _remove_others(self) -> None:
        if self._manifest().get("hash", self.hash) != self.hash:
            self.store.remove(MANIFEST)
            self.store.remove(CARD)
        for name in self._other_shards():
            self.store.remove(name)
        for name in self._other_shards(RECEIPTS, ".json"):
            self.store.remove(f"{RECEIPTS}/{name}.json")
        for other in self._claims():
            if other != self.hash:
                remove_temporaries(self.store, f"*-{other}-*")
                self.store.remove(f"{STATE_FOLDER}/job-{other}.json")
