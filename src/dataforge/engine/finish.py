"""After the work: whether a set is whole, whoever made its shards, and its manifest if so."""

import dataclasses
import hashlib
from typing import Any, NamedTuple

from dataforge.core.classes import IGNORE, unnamed_classes
from dataforge.core.hashing import digest
from dataforge.core.sample import Failure
from dataforge.engine.output import Output
from dataforge.engine.resume import Resume
from dataforge.kinds.base import Kind
from dataforge.shards.cards import CARD, write_set_card, write_variants_card
from dataforge.shards.manifest import Manifest, ShardInfo
from dataforge.shards.receipt import RECEIPTS, Receipt
from dataforge.shards.store import Store
from dataforge.system.memory import collector_paused
from dataforge.system.messages import log


@dataclasses.dataclass(frozen=True)
class SetResult:
    """One folder after a run."""

    path: str
    finished: bool  # it holds the whole set that was asked for, with its manifest
    samples: int
    shards: int
    bytes: int
    failures: list[Failure]
    missing: list[int]  # shards that are not there yet


class _Found(NamedTuple):
    receipt: Receipt
    staged: bool


@collector_paused()
def finish(resume: Resume, own_shards: range) -> list[SetResult]:
    """Puts each set that is whole in its place."""
    plan = resume.plan
    kinds = {kind.variant: kind for kind in plan.job.kind.variants()}
    results = [_Tally(resume, output, own_shards).finish(kinds[name]) for name, output in plan.job.outputs.items()]
    if len(results) > 1 and any(result.finished for result in results):
        write_variants_card(plan.root)
    return results


class _Tally:
    """Goes through one set's receipts. It keeps only their sums, since there may be millions of samples."""

    def __init__(self, resume: Resume, output: Output, own_shards: range) -> None:
        self._resume, self._output, self._job = resume, output, resume.plan.job
        self._sizes = {store.url: store.sizes() for store in output.stores}
        recorded = {name for store in output.stores for name in store.sizes(RECEIPTS)}
        shards = range(len(resume.plan.shards))
        may_be_whole = all(f"{output.shard_name(shard)}.json" in recorded for shard in shards)
        self._alone = len(own_shards) == len(shards)
        self._has_staged = bool(output.staging.sizes(RECEIPTS))

        self._shardlist: list[ShardInfo] = []
        self._failures: list[Failure] = []
        self._missing: list[int] = []
        self._staged: list[str] = []
        self._contents: list[str] = []
        self._versions: dict[str, set[str]] = {}
        self._origin, self._highest_id = hashlib.sha256(), -1
        for shard in shards:
            # Another part may have had its own copy of the input. To compare means reading ours, so it is done last.
            found = self._find(shard, compare=may_be_whole or shard in own_shards)
            # Another part's failures are that part's to report or to accept.
            if not found or (found.receipt.failures and shard not in own_shards and not self._job.options.skip_bad):
                self._missing.append(shard)
            else:
                self._add(output.shard_name(shard), *found)
        self._whole = may_be_whole and bool(self._shardlist) and not self._missing
        self._whole &= not self._failures or self._job.options.skip_bad

    def _find(self, shard: int, compare: bool) -> _Found | None:
        """Staging is looked at first: another run may be moving the shard from there into the folder."""
        name, candidates = self._output.shard_name(shard), []
        for store in self._output.stores if self._has_staged else [self._output.store]:
            receipt = Receipt.read(store, name)
            if receipt and compare:
                receipt = self._resume.inputs.compare(shard, self._output.variant, receipt).receipt
            if receipt and self._has_tar(store, name, receipt):
                candidates.append(_Found(receipt, store.url != self._output.store.url))
        # The staged one is the later attempt. It gives way only to a shard that lacks nothing.
        return min(candidates, key=lambda found: bool(found.receipt.failures), default=None)

    def _has_tar(self, store: Store, name: str, receipt: Receipt) -> bool:
        if receipt.entries and self._sizes[store.url].get(name) != receipt.filesize:
            self._sizes[store.url] = store.sizes()  # published since the listing?
        if receipt.entries and self._sizes[store.url].get(name) != receipt.filesize:
            return False
        return store.url_of(name) not in self._resume.damaged or store.sha256(name) == receipt.sha256

    def _add(self, name: str, receipt: Receipt, staged: bool) -> None:
        self._failures += receipt.failures
        self._staged += [name] * staged
        if not receipt.entries:
            return
        self._shardlist.append(ShardInfo(name, len(receipt.entries), receipt.filesize, receipt.sha256))
        self._contents.append(digest(receipt.contents)[:16])
        self._origin.update("".join(receipt.contents or ()).encode())
        for library, version in receipt.versions.items():
            self._versions.setdefault(library, set()).update(version.split(", "))
        if not self._job.dataset.classes:
            ids = (id for entry in receipt.entries for id, _ in entry.pixels if id != IGNORE)
            self._highest_id = max(self._highest_id, max(ids, default=-1))

    def finish(self, kind: Kind) -> SetResult:
        output, failures = self._output, self._resume.plan.unpaired + self._failures
        if self._whole:
            manifest = self._manifest(kind, failures)
            output.commit(manifest, self._staged, alone=self._alone)
            if not write_set_card(output.store, manifest):
                log.warning(f"{output.store.url_of(CARD)} was edited, so it is kept as it is.")
        samples, size = (sum(getattr(shard, name) for shard in self._shardlist) for name in ("nsamples", "filesize"))
        return SetResult(output.store.url, self._whole, samples, len(self._shardlist), size, failures, self._missing)

    def _manifest(self, kind: Kind, failures: list[Failure]) -> Manifest:
        dataset, output = self._job.dataset, self._output
        origin: str | None = self._origin.hexdigest()[:32]
        if dataset.kinds:  # made from shards: they know the files that it all began with, but only as a whole
            origin = None if self._failures else self._resume.plan.origin
        return Manifest(
            name=output.variant,
            hash=output.hash,
            dataset=dataset.name,
            layout=dataset.layout,
            split=dataset.split,
            labelled=dataset.labelled and kind.keeps_labels,
            kinds=[*dataset.kinds, _described(kind, output)],
            settings=output.identity | kind.identity(),
            classes=dataset.classes or unnamed_classes(self._highest_id + 1),
            failures=failures,
            versions={library: ", ".join(sorted(versions)) for library, versions in self._versions.items()},
            shardlist=self._shardlist,
            contents=self._contents,
            origin=origin,
        )


def _described(kind: Kind, output: Output) -> dict[str, Any]:
    common = {name: output.identity[name] for name in ("seed", "resize", "crop", "format")}
    return {"kind": kind.name, "variant": kind.variant, **kind.identity(), **common}
