"""What a shard is made from, and whether a receipt describes just that.

The truth is the content: a hash of each sample's files, taken while they are decoded. The files' sizes, times and
inodes are only a shortcut, which spares reading an untouched input again.
"""

import contextlib
import dataclasses
from typing import NamedTuple

from dataforge.core.errors import SampleError
from dataforge.core.hashing import digest
from dataforge.datasets.source import Record
from dataforge.engine.plan import Plan
from dataforge.shards.receipt import Provenance, Receipt
from dataforge.system.memory import collector_paused


class Comparison(NamedTuple):
    """A receipt against today's input."""

    receipt: Receipt | None  # brought up to date, if its shard is what would be made today
    changed: tuple[str, ...] = ()  # the samples whose content differs, by source
    unreadable: tuple[str, ...] = ()  # those that could be read then and cannot now, with the reason
    certain: bool = True  # else the shard records no content, and `changed` holds all that may have


class Inputs:
    """Today's input of a plan, shard by shard."""

    @collector_paused()
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        job = plan.job
        self._identities = {kind.variant: kind.identity() for kind in job.kind.variants()}
        # With the surveyed settings, which the hash in the shard's name leaves out.
        self._settings = {variant: digest(identity) for variant, identity in self._identities.items()}
        self._meaning = job.reader.meaning
        kind_stamp = job.kind.stamp()
        self._stamps = [digest(kind_stamp, [job.reader.stamp(record) for record in shard]) for shard in plan.shards]
        self._planned = [
            digest([plan.planned.get(record.key) for record in shard]) if plan.planned else "" for shard in plan.shards
        ]
        self._contents: dict[int, dict[str, str | SampleError]] = {}
        self._used: dict[str, str | None] = {}
        self.place = digest(job.reader.place)[:16]

    def provenance(self, shard: int, variant: str) -> Provenance:
        """What a shard that is made now will record in its receipt."""
        plan = digest(self._planned[shard], self._settings[variant], self._meaning)[:32]
        return Provenance(digest(plan, self._stamps[shard])[:32], plan, self.place)

    def compare(self, shard: int, variant: str, receipt: Receipt) -> Comparison:
        """Whether the shard of `receipt` is what would be made today. Files are read only if their stamps differ."""
        now = self.provenance(shard, variant)
        if receipt.inputs == now.inputs:
            return Comparison(receipt)
        contents = self.contents(shard)
        found = [(entry.source, contents.get(entry.key)) for entry in receipt.entries]
        if unreadable := tuple(f"{source}: {content}" for source, content in found if not isinstance(content, str)):
            return Comparison(None, unreadable=unreadable)
        if receipt.contents is None:
            if receipt.inputs != self._fingerprint_by_size_and_time(shard, variant):
                # Where a sample had failed, its repair is what is expected.
                return Comparison(None, () if receipt.failures else tuple(source for source, _ in found), certain=False)
            receipt = dataclasses.replace(receipt, plan=now.plan, contents=[str(content) for _, content in found])
        if other := next((name for name, content in receipt.uses.items() if self._content_of(name) != content), None):
            return Comparison(None, tuple(f"{source}: its shard uses {other}" for source, _ in found))
        changed = tuple(source for (source, content), old in zip(found, receipt.contents or ()) if content != old)
        if changed or receipt.plan != now.plan:
            return Comparison(None, changed)
        places = [*(place for place in receipt.places[-7:] if place != now.place), now.place]
        return Comparison(dataclasses.replace(receipt, inputs=now.inputs, places=places))

    def contents(self, shard: int) -> dict[str, str | SampleError]:
        """By key: the hash of the sample's files, or why they cannot be read. Each file is read once."""
        if shard not in self._contents:
            self._contents[shard] = {record.key: self._content(record) for record in self._plan.shards[shard]}
        return self._contents[shard]

    def _content(self, record: Record) -> str | SampleError:
        try:
            return self._plan.job.reader.content(record)
        except SampleError as error:
            return error

    def _content_of(self, name: str) -> str | None:
        if name not in self._used:
            content = None
            with contextlib.suppress(OSError, SampleError):
                content = self._plan.job.kind.content_of(name)
            self._used[name] = content
        return self._used[name]

    def _fingerprint_by_size_and_time(self, shard: int, variant: str) -> str:
        """What a receipt without `contents` holds as its `inputs`."""
        plan = self._plan
        rows = [
            (record.key, record.source, plan.job.reader.stamp(record, brief=True), plan.planned.get(record.key))
            for record in plan.shards[shard]
        ]
        return digest(digest(rows), self._identities[variant])[:32]
