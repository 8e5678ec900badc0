"""Shards as an iterable PyTorch dataset, for storage where many small reads are slow."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from dataforge.core.errors import UsageError
from dataforge.core.seeding import generator
from dataforge.shards.dataset import Item, as_item
from dataforge.shards.manifest import ShardInfo
from dataforge.shards.reader import Location, ShardSet, open_together
from dataforge.shards.receipt import Entry
from dataforge.shards.variants import checked_weights, choose_variant

_READ_BYTES = 32 << 20
_RUN = 4  # neighbours that come from one variant, and so in one request


class _Raw(NamedTuple):
    """A sample that is read but not decoded. The shuffle buffer holds these, which are far smaller than pixels."""

    shards: ShardSet
    shard: ShardInfo
    entry: Entry
    image: bytes
    label: bytes | None
    variant: int | None = None


class ShardStream(IterableDataset[Any]):
    """Reads shards front to back, in few large requests. Items are those of `ShardDataset`.

    The shards are put in a row, and the row is cut into one equal stretch per rank, whatever the shards'
    sizes. So every rank takes the same number of steps; fewer than `world_size` samples sit out an epoch.
    Give the loader's `batch_size`, so that workers are handed whole batches and `len(loader)` is exact.

    With `weights`, the sets are variants of one, and each epoch draws anew which of them an image comes from.

    Example:
        stream = dataforge.ShardStream("s3://bucket/voronoi", batch_size=4)
        loader = DataLoader(stream, batch_size=4, num_workers=2)
        stream.set_epoch(0)
    """

    def __init__(
        self,
        path: Location | Sequence[Location],
        transform: Callable[[Item], Any] | None = None,
        *,
        batch_size: int = 1,
        shuffle: bool = True,
        buffer: int = 64,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        weights: Sequence[float] | None = None,
    ) -> None:
        self.sets = open_together(path)
        self._chances = () if weights is None else checked_weights(self.sets, weights, "`weights`")
        self.transform = transform
        self.batch_size, self.shuffle, self.buffer, self.seed = batch_size, shuffle, buffer, seed
        joined = distributed.is_available() and distributed.is_initialized()
        # Under torchrun, a stream may be made before the processes have joined.
        own_rank = distributed.get_rank() if joined else int(os.environ.get("RANK", 0))
        ranks = distributed.get_world_size() if joined else int(os.environ.get("WORLD_SIZE", 1))
        self.world_size = world_size or ranks
        self.rank = rank if rank is not None else own_rank if self.world_size > 1 else 0
        if not 0 <= self.rank < self.world_size:
            raise UsageError(f"`rank` must be from 0 to `world_size` - 1, not {self.rank} of {self.world_size}.")
        # In shared memory, so that persistent workers see `set_epoch`.
        self._position = torch.zeros(2, dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int, *, batches_done: int = 0) -> None:
        """Call before each epoch. `batches_done` resumes it, given as many workers as before."""
        self._position.copy_(torch.tensor([epoch, batches_done]))

    def __len__(self) -> int:
        return max(0, self._per_rank - int(self._position[1]) * self.batch_size)

    @property
    def _per_rank(self) -> int:
        return sum(map(len, self._distinct_sets)) // self.world_size

    @property
    def _distinct_sets(self) -> list[ShardSet]:
        return self.sets[:1] if self._chances else self.sets

    def __iter__(self) -> Iterator[Any]:
        epoch, batches_done = self._position.tolist()
        info = get_worker_info()
        process, workers = (info.id, info.num_workers) if info else (0, 1)
        # The loader takes batches from its workers in turn, and always asks process 0 first. On a resume, that process
        # must therefore stand in for the worker whose turn it was.
        worker = (process + batches_done) % workers

        shares = [_dealt(self._per_rank, self.batch_size, other, workers) for other in range(workers)]
        start = self.rank * self._per_rank + sum(shares[:worker])
        samples = self._read(epoch, start, start + shares[worker])
        if self.shuffle:
            samples = self._shuffled(samples, epoch, worker)
        already_given = _dealt(batches_done * self.batch_size, self.batch_size, worker, workers)
        for raw in itertools.islice(samples, already_given, None):
            item = as_item(raw.shards.decode(raw.shard, raw.entry, raw.image, raw.label), raw.variant)
            yield self.transform(item) if self.transform else item

    def _read(self, epoch: int, start: int, stop: int) -> Iterator[_Raw]:
        """The samples from `start` up to `stop`, counted along this epoch's row of shards."""
        # Each shard with its set, and the number there of its first sample.
        row = [
            (shards, shard, first_number)
            for shards in self._distinct_sets
            for shard, first_number in zip(
                shards.shards, itertools.accumulate((shard.nsamples for shard in shards.shards), initial=0)
            )
        ]
        if self.shuffle:
            row = [row[index] for index in generator(self.seed, epoch).permutation(len(row))]
        shard_start = 0
        for shards, shard, first_number in row:
            first, last = max(start - shard_start, 0), min(stop - shard_start, shard.nsamples)
            if first < last and self._chances:
                yield from self._read_variants(epoch, range(first_number + first, first_number + last))
            elif first < last:
                yield from _read_entries(shards, shard, shards.entries(shard)[first:last])
            shard_start += shard.nsamples

    def _read_variants(self, epoch: int, numbers: range) -> Iterator[_Raw]:
        """These samples, each run of a few from the set that is drawn for it."""
        for run, in_run in itertools.groupby(numbers, lambda number: number // _RUN):
            variant = choose_variant(self._chances, generator(self.seed, epoch, "variant", run).random())
            shards = self.sets[variant]
            for shard, located in itertools.groupby(map(shards.locate, in_run), lambda place: place[0]):
                for raw in _read_entries(shards, shard, [entry for _, entry in located]):
                    yield raw._replace(variant=variant)

    def _shuffled(self, samples: Iterator[_Raw], epoch: int, worker: int) -> Iterator[_Raw]:
        random = generator(self.seed, epoch, self.rank, worker)
        held = list(itertools.islice(samples, max(1, self.buffer)))
        while held:
            yield held.pop(random.integers(len(held)))
            held.extend(itertools.islice(samples, 1))


def _dealt(samples: int, batch_size: int, worker: int, workers: int) -> int:
    """How many of `samples` go to `worker`, when they are dealt out in turn, a batch at a time."""
    whole_rounds, rest = divmod(samples, batch_size * workers)
    in_last_round = min(batch_size, max(0, rest - worker * batch_size))
    return whole_rounds * batch_size + in_last_round


def _read_entries(shards: ShardSet, shard: ShardInfo, entries: list[Entry]) -> Iterator[_Raw]:
    """Reads consecutive samples of a tar, in requests of about `_READ_BYTES`."""
    for _, neighbours in itertools.groupby(entries, lambda entry: entry.image[0] // _READ_BYTES):
        yield from _read_adjacent(shards, shard, list(neighbours))


def _read_adjacent(shards: ShardSet, shard: ShardInfo, entries: list[Entry]) -> Iterator[_Raw]:
    """Reads samples that follow each other in a tar with one request."""
    first = entries[0].image[0]
    data = shards.member(shard, (first, entries[-1].json[0] - first))

    def cut(offset: int, size: int) -> bytes:
        return data[offset - first : offset - first + size]

    for entry in entries:
        yield _Raw(shards, shard, entry, cut(*entry.image), cut(*entry.label) if entry.label else None)
