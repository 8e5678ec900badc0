"""What the kinds that render on a device share: batches, divided into groups that can be rendered at once."""

import copy
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from dataforge.core.sample import Sample
from dataforge.core.size import Size
from dataforge.kinds.base import Transform

P = TypeVar("P")  # a prepared sample
S = TypeVar("S")  # a staged group

_LARGEST_BATCH = 64


class Group(NamedTuple):
    """Samples of a batch that are rendered at once."""

    indices: list[int]  # in the batch
    staged: Any


class GroupedTransform(Transform, Generic[P, S]):
    """A transform that divides each batch into groups, such as of one size, and renders a group at a time.

    A subclass writes `group_key`, `stage` and `apply_group`, and takes all its draws from `self.seed`.
    """

    seed = 0

    def with_seed(self, seed: int) -> Transform:
        other = copy.copy(self)
        other.seed = seed
        return other

    def group_key(self, prepared: P) -> Hashable:
        """Samples with equal keys are rendered together."""
        raise NotImplementedError

    def stage(self, group: list[P]) -> S:
        """Plans the group's rendering, and packs what the device will need."""
        raise NotImplementedError

    def apply_group(self, staged: S, variants: Sequence[str]) -> Iterable[Sequence[Sample]]:
        """For each of `variants`, the group's samples."""
        raise NotImplementedError

    def collate(self, batch: Sequence[P]) -> list[Group]:
        groups: dict[Hashable, list[int]] = {}
        for index, prepared in enumerate(batch):
            groups.setdefault(self.group_key(prepared), []).append(index)
        return [Group(indices, self.stage([batch[index] for index in indices])) for indices in groups.values()]

    def apply(self, batch: Sequence[Group], variants: Sequence[str]) -> Iterator[Sample]:
        if [len(group.indices) for group in batch] == [1]:  # it may be large, so its variants are not held together
            yield from (sample for (sample,) in self.apply_group(batch[0].staged, variants))
            return
        results: dict[int, Sequence[Sample]] = {}
        for indices, staged in batch:
            results.update(zip(indices, zip(*self.apply_group(staged, variants))))
        for index in range(len(results)):
            yield from results.pop(index)


def batch_size_for(size: Size, pixels: int) -> int:
    """How many images of a typical `size` have about so many `pixels`. A power of two, as shards' sizes mostly are."""
    return min(_LARGEST_BATCH, 2 ** max(0, round(math.log2(pixels / math.prod(size)))))
