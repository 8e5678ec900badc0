"""One set's folder, from claiming it to putting the finished set in its place.

Where the folder already holds a set, new shards are made in a hidden staging folder. They move into place only when
the new set is whole, and what they replace goes last.
"""

import contextlib
import dataclasses
import json
import re
from typing import Any

from dataforge.core.errors import UsageError
from dataforge.core.hashing import digest
from dataforge.core.wording import differences
from dataforge.shards.cards import CARD, CARD_MARK
from dataforge.shards.manifest import MANIFEST, SHARD_NAME, Manifest
from dataforge.shards.receipt import RECEIPTS, Receipt
from dataforge.shards.store import Store
from dataforge.shards.writer import remove_temporaries
from dataforge.system.locations import STATE_FOLDER

STAGING = f"{STATE_FOLDER}/next"
_CLAIM = re.compile(r"job-([0-9a-f]{8})\.json")


@dataclasses.dataclass(frozen=True)
class Output:
    """The folder of one variant.

    A folder is claimed by a file named after the hash. So runs that overlap see each other, with no lock.
    """

    store: Store
    variant: str
    hash: str
    identity: dict[str, Any]  # all that the hash covers
    replaces: bool = False  # the folder holds a finished set, or other shards

    @classmethod
    def of(cls, store: Store, variant: str, identity: dict[str, Any], overwrite: bool) -> "Output":
        """Raises `UsageError` if the folder cannot be used for a set of this `identity`. Changes nothing."""
        store.check_writable()
        output = cls(store, variant, digest(identity)[:8], json.loads(json.dumps(identity)))
        names = store.sizes()
        output._refuse_foreign_files(list(names))
        if not overwrite:
            output._refuse_others()
        return dataclasses.replace(output, replaces=MANIFEST in names or (overwrite and bool(names)))

    @property
    def staging(self) -> Store:
        return self.store / STAGING

    @property
    def stores(self) -> list[Store]:
        """Where its shards may be."""
        return [self.staging, self.store]

    @property
    def workplace(self) -> Store:
        """Where new shards go."""
        return self.staging if self.replaces else self.store

    def shard_name(self, index: int) -> str:
        return f"{self.variant}-{self.hash}-{index:06d}.tar"

    def own_manifest(self) -> Manifest | None:
        """The folder's manifest, if it is intact and of these settings."""
        with contextlib.suppress(UsageError):
            if self.store.exists(MANIFEST) and (manifest := Manifest.read(self.store)).hash == self.hash:
                return manifest
        return None

    def is_claimed(self) -> bool:
        return any(store.exists(self._claim) for store in self.stores)

    def claim(self) -> None:
        """Marks the folder as this job's. Raises `UsageError` if another job has claimed it in the same moment."""
        if self.is_claimed() and (self.replaces or self.store.exists(self._claim)):
            return
        self.workplace.write_json(self._claim, self.identity, indent=1)
        if not self.replaces:
            try:
                self._refuse_others()  # again, for a run that began at the same moment
            except UsageError:
                self.store.remove(self._claim)
                raise

    def commit(self, manifest: Manifest, staged: list[str], *, alone: bool) -> None:
        """Moves the `staged` shards in, writes the manifest, and removes all that it replaces.

        If this is interrupted, each shard is still whole in one of the two places, and the same command goes on.
        Unless this run is `alone`, other parts may still be repairing their shards, and their work is left to them.
        """
        stored = self.store.read_json(MANIFEST)
        is_new = stored != json.loads(json.dumps(manifest.to_json()))
        if self.store.read_json(self._claim) != self.identity:
            self.store.write_json(self._claim, self.identity, indent=1)
        if staged and is_new and isinstance(stored, dict) and stored.get("hash") == self.hash:
            self.store.remove(MANIFEST)  # its tars are about to change under their names
        for name in staged:
            if receipt := Receipt.read(self.staging, name):  # else another run has just moved it
                receipt.write(self.store, name)
                with contextlib.suppress(FileNotFoundError):
                    self.store.move(f"{STAGING}/{name}", name)
        if is_new:
            manifest.write(self.store)
        for name in staged:
            self.staging.remove(f"{RECEIPTS}/{name}.json")
        self._remove_all_but({shard.url for shard in manifest.shardlist}, alone)

    def _remove_all_but(self, kept: set[str], alone: bool) -> None:
        for name in filter(SHARD_NAME.fullmatch, self.store.sizes().keys() - kept):
            self.store.remove(name)
        for name in self._other_shards(RECEIPTS, ".json"):
            self.store.remove(f"{RECEIPTS}/{name}.json")
        others = set(self._claims(self.store)) - {self.hash}
        for other in others:
            self.store.remove(f"{STATE_FOLDER}/job-{other}.json")
        # A replacement that another command has begun stays, unless this one has just replaced the set itself.
        begun = set(self._claims(self.staging))
        abandoned = (others | begun) - {self.hash} if others else set()
        for hash in abandoned | {self.hash} if alone else abandoned:
            staged = [*self.staging.sizes(), *(f"{RECEIPTS}/{name}" for name in self.staging.sizes(RECEIPTS))]
            for name in staged:
                if f"-{hash}-" in name:
                    self.staging.remove(name)
            for store in self.stores:
                remove_temporaries(store, f"*-{hash}-*")
        for hash in begun & (abandoned | {self.hash}):
            self.staging.remove(f"{STATE_FOLDER}/job-{hash}.json")

    @property
    def _claim(self) -> str:
        return f"{STATE_FOLDER}/job-{self.hash}.json"

    @staticmethod
    def _claims(store: Store) -> list[str]:
        return [match[1] for name in store.sizes(STATE_FOLDER) if (match := _CLAIM.fullmatch(name))]

    def _other_shards(self, folder: str = "", ending: str = "") -> list[str]:
        names = (name.removesuffix(ending) for name in self.store.sizes(folder))
        return [name for name in names if SHARD_NAME.fullmatch(name) and f"-{self.hash}-" not in name]

    def _refuse_foreign_files(self, names: list[str]) -> None:
        foreign = [name for name in names if name.endswith(".tar") and not SHARD_NAME.fullmatch(name)]
        if not self._claims(self.store) and not any(map(SHARD_NAME.fullmatch, names)):
            if CARD in names and CARD_MARK.encode() not in self.store.read(CARD):
                foreign.append(CARD)
            stored = self.store.read_json(MANIFEST)
            if MANIFEST in names and not (isinstance(stored, dict) and {"format_version", "hash"} <= stored.keys()):
                foreign.append(MANIFEST)
        if foreign:
            raise UsageError(
                f"{self.store} holds a {foreign[0]} that dataforge did not write. Choose another `output`."
            )

    def _refuse_others(self) -> None:
        others = [other for other in self._claims(self.store) if other != self.hash]
        if not others and not self._other_shards():
            return
        old = self.store.read_json(f"{STATE_FOLDER}/job-{others[0]}.json") if others else None
        old = old if isinstance(old, dict) else None
        remedy = "Choose another `output`, or replace them with `overwrite=True`."
        if old and old.get("samples") != self.identity["samples"]:
            remedy += (
                " If you deleted a bad image, put an empty file in its place and add `skip_bad=True`: that resumes."
            )
        raise UsageError(
            f"{self.store} holds shards that were made with other settings or samples. {remedy}"
            f"{differences(old, self.identity) if old else ''}"
        )


def claimed_layouts(store: Store) -> list[str]:
    """The layout of each job that has claimed the folder."""
    claims = [store.read_json(f"{STATE_FOLDER}/{name}") for name in store.sizes(STATE_FOLDER) if _CLAIM.fullmatch(name)]
    return [claim["layout"] for claim in claims if isinstance(claim, dict) and "layout" in claim]
