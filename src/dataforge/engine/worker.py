"""Makes shards. Threads work ahead of the device and behind it, so that it never waits.

record -> decode, and `Transform.prepare` -> `collate` a batch -> `apply` on the device -> encode -> write
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dataforge.core.errors import DataforgeError, SampleError
from dataforge.core.sample import Failure, Sample
from dataforge.datasets.source import ANNOTATION, Record
from dataforge.engine.job import Job, Task
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context
from dataforge.shards.writer import Packed, PackedLabel, ShardWriter, pack
from dataforge.system.messages import log
from dataforge.system.threads import map_ahead

_MOST_COLLATING_THREADS = 4  # each holds a batch


class _Item(NamedTuple):
    """One sample on its way through the worker."""

    record: Record
    source_meta: dict[str, Any]  # the start of its JSON
    content: str
    source_label: np.ndarray | None  # as it was read
    prepared: Any  # what `Transform.prepare` gave, or a `Failure`
    encoded_labels: list[PackedLabel]  # shared by its variants: see `pack`


class _Batch(NamedTuple):
    items: list[_Item]
    collated: Sequence[Any] | None  # of the items that have not failed; None if that is still to be done


class _Rendered(NamedTuple):
    item: _Item
    variant: str
    result: Sample | Failure


class Worker:
    """One device's share of a job. Several threads may each `make` a shard at once."""

    def __init__(self, job: Job, device: str, threads: int, expected_samples: int) -> None:
        self._job = job
        self._threads = job.codec_threads(threads)
        context = Context(job.options.seed, device, threads, job.dataset.classes, expected_samples, job.dataset.size)
        self._transform = lifecycle.load(job.kind, context)
        # On a CPU the device would only wait for the same cores.
        self._collating_threads = 0 if device == "cpu" else min(self._threads, _MOST_COLLATING_THREADS)

    def make(self, task: Task) -> Iterator[int | Failure]:
        """Yields each image's size in bytes, or its failure, and publishes the shards after the last."""
        with contextlib.ExitStack() as stack:
            writers = {}
            for variant in [] if task.trial else task.variants:
                output = self._job.outputs[variant]
                with self._writing(variant):
                    name = output.shard_name(task.shard)
                    writer = ShardWriter(output.workplace, name, task.provenance[variant], self._job.run_id)
                writers[variant] = stack.enter_context(contextlib.closing(writer))

            def write(packed: tuple[str, Packed | Failure]) -> int | Failure:
                variant, result = packed
                if not task.trial:
                    with self._writing(variant):
                        writers[variant].add(result)
                if isinstance(result, Failure):
                    log.warning(f"Failed: {result}")
                    return result
                return len(result.image) + len(result.label or b"") + len(result.json)

            def publish(variant: str) -> None:
                with self._writing(variant):
                    writers[variant].publish()

            def in_threads(function: Any, items: Any, threads: int) -> Any:
                return stack.enter_context(contextlib.closing(map_ahead(function, items, threads)))

            items = in_threads(lambda record: self._read_and_prepare(record, task), task.records, self._threads)
            batches = iter(lambda: list(itertools.islice(items, self._transform.batch_size)), [])
            collated = in_threads(self._collate, batches, self._collating_threads)
            packed = in_threads(self._pack, self._transformed(collated, task.variants), self._threads)
            yield from in_threads(write, packed, 1 if self._threads > 2 else 0)
            # Publishing is mostly waiting for the disk, or for an upload.
            list(in_threads(publish, writers, min(8, len(writers) - 1) if writers else 0))

    @contextlib.contextmanager
    def _writing(self, variant: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataforgeError(
                f"Cannot write to {self._job.outputs[variant].store}: {error.strerror or error}. Finished shards are "
                "kept: once that is put right, the same command resumes."
            ) from error

    def _read_and_prepare(self, record: Record, task: Task) -> _Item:
        try:
            if record.key in task.excluded:
                raise SampleError(task.excluded[record.key])
            sample = self._job.read(record)
            fresh = sample.replace(planned=task.planned.get(record.key), drawn={})
            # A kind may change the label in place, and only a copy could then show that the annotation still fits.
            label = sample.label.copy() if sample.label is not None and sample.drawn.get(ANNOTATION) else sample.label
            return _Item(record, sample.drawn, sample.content, label, self._transform.prepare(fresh), [])
        except (SampleError, MemoryError) as error:
            return _Item(record, {}, "", None, _failure(record, error), [])

    def _collate(self, items: list[_Item]) -> _Batch:
        try:
            return _Batch(items, self._transform.collate([item.prepared for item in _good(items)]))
        except (SampleError, MemoryError):
            return _Batch(items, None)  # `_applied` meets the error again, and finds the sample that causes it

    def _transformed(self, batches: Iterator[_Batch], variants: list[str]) -> Iterator[_Rendered]:
        for items, collated in batches:
            results = self._applied(_good(items), variants, collated)
            for item, variant in itertools.product(items, variants):
                yield _Rendered(item, variant, item.prepared if isinstance(item.prepared, Failure) else next(results))

    def _applied(
        self, batch: list[_Item], variants: list[str], collated: Sequence[Any] | None = None
    ) -> Iterator[Sample | Failure]:
        """One result for each sample and variant. After an error, those that are left are tried one by one."""
        done = 0
        try:
            if collated is None:
                collated = self._transform.collate([item.prepared for item in batch])
            for sample in self._transform.apply(collated, variants):
                done += 1
                yield sample
            if done < len(batch) * len(variants):
                raise SampleError(f"`kind` {self._job.kind.name} gave nothing for it")
        except (SampleError, MemoryError) as error:
            if len(batch) * len(variants) == 1:
                yield _failure(batch[0].record, error)
                return
            for item, variant in list(itertools.product(batch, variants))[done:]:
                yield from self._applied([item], [variant])

    def _pack(self, made: _Rendered) -> tuple[str, Packed | Failure]:
        item, variant, sample = made
        if isinstance(sample, Failure):
            return variant, sample
        try:
            sample = lifecycle.checked(self._job.kind, sample, item.record.key, item.source_label is not None)
            sample = sample.replace(content=item.content, target=item.record.target)
            meta = item.source_meta | sample.drawn
            if meta.get(ANNOTATION) and not _same_label(sample.label, item.source_label):
                meta[ANNOTATION] = ""  # the kind has changed the label, so the source's annotation no longer fits
            return variant, pack(sample, meta, self._job.options.format, item.encoded_labels)
        except SampleError as error:
            return variant, _failure(item.record, error)


def _same_label(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    return one is not None and other is not None and np.array_equal(one, other)


def _good(items: list[_Item]) -> list[_Item]:
    return [item for item in items if not isinstance(item.prepared, Failure)]


def _failure(record: Record, error: Exception) -> Failure:
    no_memory = isinstance(error, MemoryError)
    return Failure(record.source, "it does not fit in memory. Use `resize`" if no_memory else str(error))
