"""A pass over a set: a model predicts each variant of each image, and the pixels are counted."""

import abc
import contextlib
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dataforge.core.size import Size
from dataforge.evaluation.counts import Counts
from dataforge.evaluation.metrics import Confusion
from dataforge.evaluation.variants import CLEAN, StoredVariants, Variants
from dataforge.shards.reader import ShardSet

if TYPE_CHECKING:  # saved predictions are scored without PyTorch
    from dataforge.system.compute import Compute

Group = list[int]  # the indices of images that are read and predicted together

_LARGEST_GROUP = 64


class Counted(NamedTuple):
    """A group's counts, and the masks that were predicted for its first variant, where they had to be computed."""

    counts: Counts
    masks: Sequence[np.ndarray] = ()


class Prediction(NamedTuple):
    """One variant of one image, as it is shown in a report."""

    image: np.ndarray  # uint8, H x W x 3
    label: np.ndarray  # uint8, H x W
    mask: np.ndarray  # uint8, H x W


class Predictor(abc.ABC):
    """Whatever can be scored: a network, or the masks that another program has saved."""

    name: str  # as the user gave it
    unscored: frozenset[int] = frozenset()  # the ids that are left out of its mIoU

    @abc.abstractmethod
    def check(self, variants: Variants) -> None:
        """Raises `UsageError` if it cannot be scored on `variants`. This is called before any pass."""

    @abc.abstractmethod
    def settings(self, data: ShardSet) -> dict[str, Any]:
        """How it predicts on `data`, and with which weights, for the report."""

    @abc.abstractmethod
    def identity(self, variants: Variants) -> Any:
        """All that decides its predictions of `variants`, as JSON can hold it."""

    @abc.abstractmethod
    def group_size(self, size: Size) -> int:
        """How many images of `size` it takes at once."""

    @abc.abstractmethod
    def count(self, variants: Variants, groups: Sequence[Group]) -> Generator[Counted, None, None]:
        """Predicts and counts each of `groups`, in order."""

    @abc.abstractmethod
    def predict(self, variants: Variants, variant: str, index: int) -> Prediction:
        """Predicts one variant of one image."""

    @contextlib.contextmanager
    def running(self, compute: "Compute | None") -> Iterator[None]:
        """Holds what it needs on the device. The methods above are called within this."""
        yield


class Processes(NamedTuple):
    """This process among those that share a pass, as under torchrun."""

    rank: int = 0
    size: int = 1

    @classmethod
    def of(cls, compute: "Compute | None") -> "Processes":
        """Without a device to share, each process is alone."""
        return cls(compute.rank, compute.world_size) if compute else cls()

    def share(self, groups: list[Group]) -> list[Group]:
        """The groups that this process takes."""
        return groups[self.rank :: self.size]

    def gather(self, own: list[Counts]) -> Counts:
        """The counts of all the processes. Each must call this."""
        if self.size == 1:
            return Counts.joined(own)
        from torch import distributed

        everyones: list[Any] = [None] * self.size
        distributed.all_gather_object(everyones, [Counts.joined(own)] if own else [])
        return Counts.joined([part for parts in everyones for part in parts])


def is_first_process() -> bool:
    """Whether torchrun, if it started this process, numbered it 0."""
    return os.environ.get("RANK", "0") == "0"


def groups_of(data: ShardSet, group_size: Callable[[Size], int]) -> list[Group]:
    """Divides a set into groups of images of one size.

    A network's rounding may depend on its batch, so they are the same for any number of processes, and on resuming.
    """
    by_size: dict[Size, list[int]] = {}
    for index in range(len(data)):
        by_size.setdefault(Size(*data.locate(index)[1].size), []).append(index)
    groups = []
    for size, indices in by_size.items():
        step = min(_LARGEST_GROUP, max(1, group_size(size)))
        groups += [indices[start : start + step] for start in range(0, len(indices), step)]
    return sorted(groups)


def clean_confusion(predictor: Predictor, data: ShardSet, compute: "Compute") -> Confusion:
    """A plain pass over `data`, for validation during training. Each process must call this."""
    processes = Processes.of(compute)
    with predictor.running(compute):
        groups = processes.share(groups_of(data, predictor.group_size))
        own = [counted.counts for counted in predictor.count(StoredVariants(data, {CLEAN: data}), groups)]
    return Confusion(processes.gather(own).confusion)
