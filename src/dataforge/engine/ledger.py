"""Compares a plan with what its folders hold: which shards are still to be made, and whether a set is finished."""

import dataclasses
import importlib.metadata
from collections.abc import Iterable
from typing import Any

from dataforge.engine.job import Task
from dataforge.engine.output import Output
from dataforge.engine.plan import Plan
from dataforge.hashing import digest
from dataforge.kinds.base import Kind, Say
from dataforge.machine import usable_cores
from dataforge.memory import collector_paused
from dataforge.sample import IGNORE, unnamed_classes
from dataforge.shards.manifest import Manifest, ShardInfo
from dataforge.shards.receipt import Failure, Receipt, is_done
from dataforge.threads import map_ahead
from dataforge.version import __version__

_NOTICEABLE_BYTES = 5e9


@dataclasses.dataclass(frozen=True)
class SetResult:
    """One folder after a run."""

    path: str
    finished: bool  # it has its manifest
    samples: int
    shards: int
    bytes: int
    failures: list[Failure]
    missing: list[int]  # shards that are not there yet


class Ledger:
    @collector_paused()
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        job = plan.job
        self._kinds = {kind.variant: kind for kind in job.kind.variants()}
        self._inputs = [
            digest([(r.key, r.source, job.reader.stamp(r), plan.planned.get(r.key)) for r in records])
            for records in plan.shards
        ]

    def task(self, shard: int, variants: list[str]) -> Task:
        records, planned = self.plan.shards[shard], self.plan.planned
        own = {record.key: planned[record.key] for record in records if record.key in planned}
        return Task(
            shard,
            records,
            own,
            variants,
            {variant: self._fingerprint(shard, variant) for variant in variants},
        )

    @collector_paused()
    def pending(self, shards: Iterable[int], say: Say) -> list[Task]:
        """Reads every finished shard once, since only its hash shows a flipped bit."""
        outputs = self.plan.job.outputs
        present = {variant: output.store.sizes() for variant, output in outputs.items()}

        if (size := sum(sum(sizes.values()) for sizes in present.values())) > _NOTICEABLE_BYTES:
            say(f"{self.plan.name}: checking what is already there, up to {size / 1e9:.0f} GB.")

        def lacking(shard: int) -> Task:
            variants = [
                variant
                for variant, output in outputs.items()
                if (name := output.shard_name(shard)) not in present[variant]
                or not is_done(output.store, name, self._fingerprint(shard, variant))
            ]
            return self.task(shard, variants)

        threads = usable_cores() if any(present.values()) else 0
        return [task for task in map_ahead(lacking, shards, threads) if task.variants]

    @collector_paused()
    def settle(self, own_shards: range) -> list[SetResult]:
        """Writes the manifest of each set that is whole, whoever made its shards."""
        return [self._settle(output, own_shards) for output in self.plan.job.outputs.values()]

    def _settle(self, output: Output, own_shards: range) -> SetResult:
        sizes = output.store.sizes()
        shardlist, missing, failures, highest_id = [], [], [], -1
        for shard in range(len(self.plan.shards)):
            name = output.shard_name(shard)
            receipt = Receipt.read(output.store, name)
            if receipt and name not in sizes and receipt.entries:  # published since the listing?
                sizes = output.store.sizes()
            if (
                not receipt
                or receipt.inputs != self._fingerprint(shard, output.variant)
                or receipt.filesize != sizes.get(name, 0)
                # Another part's failures are that part's to report or to accept.
                or (receipt.failures and shard not in own_shards and not self.plan.job.options.skip_bad)
            ):
                missing.append(shard)
                continue
            failures += receipt.failures
            if receipt.entries:
                shardlist.append(ShardInfo(name, len(receipt.entries), receipt.filesize, receipt.sha256))
            if not self.plan.job.dataset.classes:
                ids = (id for entry in receipt.entries for id, _ in entry.pixels if id != IGNORE)
                highest_id = max(highest_id, max(ids, default=-1))
        finished = bool(shardlist) and not missing and (not failures or self.plan.job.options.skip_bad)
        failures = self.plan.unpaired + failures
        if finished:
            output.finish(self._manifest(output, shardlist, failures, highest_id))
        samples, size = sum(shard.nsamples for shard in shardlist), sum(shard.filesize for shard in shardlist)
        return SetResult(output.store.url, finished, samples, len(shardlist), size, failures, missing)

    def _fingerprint(self, shard: int, variant: str) -> str:
        """Includes the surveyed settings, which the hash in the shard's name leaves out."""
        return digest(self._inputs[shard], self._kinds[variant].identity())[:32]

    def _manifest(
        self, output: Output, shardlist: list[ShardInfo], failures: list[Failure], highest_id: int
    ) -> Manifest:
        dataset, kind = self.plan.job.dataset, self._kinds[output.variant]
        return Manifest(
            name=output.variant,
            hash=output.hash,
            dataset=dataset.name,
            layout=dataset.layout,
            split=dataset.split,
            labelled=dataset.labelled and kind.keeps_labels,
            kinds=[*dataset.kinds, _described(kind, output)],
            settings=output.identity | kind.identity(),
            classes=dataset.classes or unnamed_classes(highest_id + 1),
            failures=failures,
            versions={"dataforge": __version__}
            | {name: importlib.metadata.version(name) for name in ("numpy", "torch", "pillow", "isal")},
            shardlist=shardlist,
        )


def _described(kind: Kind, output: Output) -> dict[str, Any]:
    common = {name: output.identity[name] for name in ("seed", "resize", "crop", "format")}
    return {"kind": kind.name, "variant": kind.variant, **kind.identity(), **common}
