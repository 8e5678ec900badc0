"""After the work: whether a set is whole, whoever made its shards, and its manifest if so."""

import dataclasses
import hashlib
from typing import NamedTuple

from dataforge.core.classes import IGNORE, unnamed_classes
from dataforge.core.hashing import digest
from dataforge.core.sample import Failure
from dataforge.engine.call import call_for
from dataforge.engine.output import Output
from dataforge.engine.plan import Plan
from dataforge.engine.resume import Resume
from dataforge.kinds.base import Kind
from dataforge.shards.cards import CARD, write_set_card, write_timm_index, write_variants_card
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
    """Looks at what each of a job's folders holds now, and gives those that are whole their manifest."""
    plan = resume.plan
    kinds = {kind.variant: kind for kind in plan.job.kind.variants()}
    results = [_finish_set(resume, output, kinds[variant], own_shards) for variant, output in plan.job.outputs.items()]
    if len(results) > 1 and any(result.finished for result in results):
        write_variants_card(plan.root)
    return results


def _finish_set(resume: Resume, output: Output, kind: Kind, own_shards: range) -> SetResult:
    plan, skip_bad = resume.plan, resume.plan.job.options.skip_bad
    shards = range(len(plan.shards))
    recorded = {name for store in output.stores for name in store.sizes(RECEIPTS)}
    all_recorded = all(f"{output.shard_name(shard)}.json" in recorded for shard in shards)

    finder, totals, missing = _ShardFinder(resume, output), _Totals(find_highest_id=not plan.job.dataset.classes), []
    for shard in shards:
        is_own = shard in own_shards
        # Another part may have had its own copy of the input. To compare means reading ours, so that waits for the end.
        found = finder.find(shard, compare=is_own or all_recorded)
        # Another part's failures are that part's to report or to accept.
        if found and (is_own or skip_bad or not found.receipt.failures):
            totals.add(output.shard_name(shard), found)
        else:
            missing.append(shard)

    is_whole = all_recorded and bool(totals.shardlist) and not missing and (skip_bad or not totals.failures)
    if is_whole:
        manifest = _manifest(plan, output, kind, totals)
        output.commit(manifest, totals.staged, alone=len(own_shards) == len(shards))
        if not write_set_card(output.store, manifest, call_for(kind, plan.job.options, manifest)):
            log.warning(f"{output.store.url_of(CARD)} was edited, so it is kept as it is.")
        if manifest.has_targets and not write_timm_index(output.store, manifest):
            log.warning(f"The index for timm in {output.store} was edited, so it is kept as it is.")
    return SetResult(
        path=output.store.url,
        finished=is_whole,
        samples=sum(shard.nsamples for shard in totals.shardlist),
        shards=len(totals.shardlist),
        bytes=sum(shard.filesize for shard in totals.shardlist),
        failures=plan.unpaired + totals.failures,
        missing=missing,
    )


class _ShardFinder:
    """Finds a set's finished shards, in its folder or in its staging folder."""

    def __init__(self, resume: Resume, output: Output) -> None:
        self._resume, self._output = resume, output
        self._sizes = {store.url: store.sizes() for store in output.stores}
        # Staging is looked at first: another run may be moving a shard from there into the folder.
        self._stores = output.stores if output.staging.sizes(RECEIPTS) else [output.store]

    def find(self, shard: int, compare: bool) -> _Found | None:
        """With `compare`, a shard counts only if it was made from today's input."""
        name, candidates = self._output.shard_name(shard), []
        for store in self._stores:
            receipt = Receipt.read(store, name)
            if receipt and compare:
                receipt = self._resume.inputs.compare(shard, self._output.variant, receipt).receipt
            if receipt and self._has_tar(store, name, receipt):
                candidates.append(_Found(receipt, staged=store.url != self._output.store.url))
        # The staged one is the later attempt. It gives way only to a shard that lacks nothing.
        return min(candidates, key=lambda found: bool(found.receipt.failures), default=None)

    def _has_tar(self, store: Store, name: str, receipt: Receipt) -> bool:
        if receipt.entries and self._sizes[store.url].get(name) != receipt.filesize:
            self._sizes[store.url] = store.sizes()  # it may have been published since the listing
            if self._sizes[store.url].get(name) != receipt.filesize:
                return False
        # A tar that was damaged before the run counts only if it has been made again.
        return store.url_of(name) not in self._resume.damaged or store.sha256(name) == receipt.sha256


class _Totals:
    """What a manifest needs of the receipts. Their entries are not kept, since there may be millions."""

    def __init__(self, find_highest_id: bool) -> None:
        self.shardlist: list[ShardInfo] = []
        self.failures: list[Failure] = []
        self.staged: list[str] = []  # the names of the shards that are still to be moved into place
        self.contents: list[str] = []
        self.versions: dict[str, set[str]] = {}
        self.origin = hashlib.sha256()
        self.highest_id = -1
        self._find_highest_id = find_highest_id

    def add(self, name: str, found: _Found) -> None:
        receipt = found.receipt
        self.failures += receipt.failures
        if found.staged:
            self.staged.append(name)
        if not receipt.entries:
            return
        self.shardlist.append(ShardInfo(name, len(receipt.entries), receipt.filesize, receipt.sha256))
        self.contents.append(digest(receipt.contents)[:16])
        self.origin.update("".join(receipt.contents or ()).encode())
        for library, versions in receipt.versions.items():
            self.versions.setdefault(library, set()).update(versions.split(", "))
        if self._find_highest_id:
            ids = (id for entry in receipt.entries for id, _ in entry.pixels if id != IGNORE)
            self.highest_id = max(self.highest_id, max(ids, default=-1))


def _manifest(plan: Plan, output: Output, kind: Kind, totals: _Totals) -> Manifest:
    dataset = plan.job.dataset
    origin: str | None = totals.origin.hexdigest()[:32]
    if dataset.kinds:  # made from shards: they know the files that it all began with, but only as a whole
        origin = None if totals.failures else plan.origin
    common = {name: output.identity[name] for name in ("seed", "resize", "crop", "format")}
    return Manifest(
        name=output.variant,
        hash=output.hash,
        dataset=dataset.name,
        layout=dataset.layout,
        split=dataset.split,
        labelled=dataset.labelled and kind.keeps_labels,
        kinds=[*dataset.kinds, {"kind": kind.name, "variant": kind.variant, **kind.identity(), **common}],
        settings=output.identity | kind.identity(),
        classes=dataset.classes or unnamed_classes(max(dataset.unnamed_count, totals.highest_id + 1)),
        failures=plan.unpaired + totals.failures,
        versions={library: ", ".join(sorted(versions)) for library, versions in totals.versions.items()},
        shardlist=totals.shardlist,
        contents=totals.contents,
        origin=origin,
        has_targets=dataset.has_targets,
        structure=dataset.structure,
        coding=dataset.coding,
    )
