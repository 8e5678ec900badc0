"""Which shards of a plan are still to be made, and whether making them would replace other work."""

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

from dataforge.core.errors import UsageError
from dataforge.core.hashing import digest
from dataforge.core.wording import counted, listed
from dataforge.engine.inputs import Comparison, Inputs
from dataforge.engine.job import Task
from dataforge.engine.output import Output
from dataforge.engine.plan import Plan
from dataforge.shards.receipt import Receipt
from dataforge.shards.store import Store
from dataforge.system.machine import usable_cores
from dataforge.system.memory import collector_paused
from dataforge.system.messages import log
from dataforge.system.threads import map_ahead

_NOTICEABLE_BYTES = 5e9


class _Existing(NamedTuple):
    """One shard of the set that is there, against today's input."""

    samples: int
    comparison: Comparison
    from_elsewhere: bool


class Resume:
    """Compares a plan with what its folders hold already."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.inputs = plan, Inputs(plan)
        self.damaged: set[str] = set()  # the URLs of tars that do not have their receipt's hash
        outputs = plan.job.outputs.values()
        self._listings = {store.url: store.sizes() for output in outputs for store in output.stores}
        self._manifests = {output.variant: output.own_manifest() for output in outputs}
        self._listed = {
            variant: {shard.url: index for index, shard in enumerate(manifest.shardlist if manifest else [])}
            for variant, manifest in self._manifests.items()
        }

    def task(self, shard: int, variants: list[str]) -> Task:
        """The task that makes `shard` in each of `variants`."""
        records, planned = self.plan.shards[shard], self.plan.planned
        own = {record.key: planned[record.key] for record in records if record.key in planned}
        return Task(shard, records, own, variants, {one: self.inputs.provenance(shard, one) for one in variants})

    @collector_paused()
    def pending(self, own_shards: range) -> list[Task]:
        """The tasks that are left among `own_shards`.

        Reads every finished shard once, since only its hash shows a flipped bit.

        Raises `UsageError` if what is there was made from another input.
        """
        size = sum(sum(sizes.values()) for sizes in self._listings.values())
        if size > _NOTICEABLE_BYTES:
            log.info(f"{self.plan.name}: checking what is already there, up to {size / 1e9:.0f} GB.")
        examined = list(map_ahead(self._examine, own_shards, usable_cores() if any(self._listings.values()) else 0))
        existing = [one for _, found in examined for one in found]
        if not self.plan.job.options.overwrite:
            existing += self._of_other_parts(own_shards, any(one.comparison.changed for one in existing))
            self._refuse_other_input(existing)
        if changed := {source for one in existing for source in one.comparison.changed}:
            verb = "has" if len(changed) == 1 else "have"
            log.info(
                f"{self.plan.name}: the input of {counted(len(changed), 'sample')} {verb} changed, and is made again."
            )
        return [task for task, _ in examined if task.variants]

    def _examine(self, shard: int) -> tuple[Task, list[_Existing]]:
        """The task for the variants that lack this shard, and how those that have one compare with the input."""
        lacking, existing = [], []
        for variant, output in self.plan.job.outputs.items():
            name = output.shard_name(shard)
            found = self._existing(shard, output)
            if found:  # without its receipt, since those of a million samples would take a gigabyte
                existing.append(found._replace(comparison=found.comparison._replace(receipt=None)))
            in_place = found is not None and self._is_whole(output.store, name, found.comparison.receipt)
            if not in_place and not self._is_staged(shard, output):
                lacking.append(variant)
        return self.task(shard, lacking), existing

    def _is_staged(self, shard: int, output: Output) -> bool:
        name = output.shard_name(shard)
        if name not in self._listings[output.staging.url] or not (
            both := self._compared(shard, output, output.staging)
        ):
            return False
        _, comparison = both
        return self._is_whole(output.staging, name, comparison.receipt)

    def _is_whole(self, store: Store, name: str, receipt: Receipt | None) -> bool:
        if receipt is None or receipt.failures:
            return False
        if store.sha256(name) != receipt.sha256:
            self.damaged.add(store.url_of(name))
        return store.url_of(name) not in self.damaged

    def _compared(self, shard: int, output: Output, store: Store) -> tuple[Receipt, Comparison] | None:
        """The receipt as it was found, and the comparison. One that still holds is saved with today's shortcut."""
        name = output.shard_name(shard)
        if not (receipt := Receipt.read(store, name)):
            return None
        if not receipt.versions and (manifest := self._manifests[output.variant]):
            receipt = receipt.with_versions(manifest.versions)
        comparison = self.inputs.compare(shard, output.variant, receipt)
        if comparison.receipt and comparison.receipt is not receipt:
            with contextlib.suppress(OSError):  # a finished set may be read-only
                comparison.receipt.write(store, name)
        return receipt, comparison

    def _existing(self, shard: int, output: Output) -> _Existing | None:
        name, manifest = output.shard_name(shard), self._manifests[output.variant]
        index = self._listed[output.variant].get(name)
        if name not in self._listings[output.store.url] and index is None:
            return None
        if both := self._compared(shard, output, output.store):
            receipt, comparison = both
            elsewhere = bool(receipt.places) and self.inputs.place not in receipt.places
            return _Existing(len(receipt.entries), comparison, elsewhere)
        if not manifest or index is None:
            return None
        # Without its receipt, the manifest still knows what the shard as a whole was made from.
        failed = {failure.source for failure in manifest.failures}
        contents = self.inputs.contents(shard)
        found = [
            (record.source, contents[record.key]) for record in self.plan.shards[shard] if record.source not in failed
        ]
        if unreadable := tuple(f"{source}: {content}" for source, content in found if not isinstance(content, str)):
            return _Existing(len(found), Comparison(None, unreadable=unreadable), False)
        same = manifest.contents and manifest.contents[index] == digest([content for _, content in found])[:16]
        changed = () if same else tuple(source for source, _ in found)
        return _Existing(len(found), Comparison(None, changed, certain=bool(manifest.contents)), False)

    def _of_other_parts(self, own_shards: range, suspicious: bool) -> list[_Existing]:
        """One of their shards is compared, since the input may be large. All are if anything has changed."""
        others = (shard for shard in range(len(self.plan.shards)) if shard not in own_shards)
        found = []
        for shard in others:
            found += [one for output in self.plan.job.outputs.values() if (one := self._existing(shard, output))]
            suspicious = suspicious or any(one.comparison.changed for one in found)
            if found and not suspicious:
                break
        return found

    def _refuse_other_input(self, existing: list[_Existing]) -> None:
        root = self.plan.root
        if unreadable := _distinct(one.comparison.unreadable for one in existing):
            raise UsageError(
                f"{root} is left as it is, because {counted(len(unreadable), 'sample')} that it was made from cannot "
                f"be read now. Is a disk not mounted? To go on without them, add `overwrite=True` `skip_bad=True`."
                f"{listed(unreadable)}"
            )
        changed = [one for one in existing if one.comparison.changed]
        most = 2 * sum(len(one.comparison.changed) for one in changed) > sum(one.samples for one in existing)
        if not most and not any(one.from_elsewhere for one in changed):
            return
        names = _distinct(one.comparison.changed for one in changed)
        if not all(one.comparison.certain for one in changed):
            cause = "records no content, and the input's files cannot be shown to be the ones that it was made from"
        elif any(one.from_elsewhere for one in changed):
            cause = f"was made from files in another place, and {len(names)} of these have other content"
        else:
            cause = f"was made from other content, in {counted(len(names), 'sample')}"
        raise UsageError(
            f"{root} {cause}. Choose another `output`, or replace it with `overwrite=True`.{listed(names, 5)}"
        )


def _distinct(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(line for group in groups for line in group))
