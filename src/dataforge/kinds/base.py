"""What a kind is: its settings (`Kind`), and its implementation once loaded (`Transform`)."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from dataforge.kinds.identity import as_json
from dataforge.settings import Settings, Size

if TYPE_CHECKING:
    from dataforge.kinds.checks import Check
    from dataforge.sample import DatasetInfo, LabelClass, Sample

Say = Callable[[str], None]


@dataclasses.dataclass(frozen=True)
class Context:
    """Where and how a transform runs."""

    seed: int
    device: str  # "cpu" or "cuda", perhaps with an index
    threads: int
    classes: "tuple[LabelClass, ...]"
    warn: Say  # each distinct message reaches the user once
    samples: int = 1  # roughly how many this worker will make
    size: Size = Size(1024, 1024)  # of a typical one


class Transform:
    """Several threads may call these methods at once."""

    batch_size = 1

    def prepare(self, sample: "Sample") -> Any:
        """Work on one sample that can run ahead of the device, on the decoding threads."""
        return sample

    def collate(self, batch: Sequence[Any]) -> Sequence[Any]:
        """Work on a batch of prepared samples that can run ahead too. `apply` gets the result."""
        return batch

    def apply(self, batch: Sequence[Any], variants: Sequence[str]) -> Iterator["Sample"]:
        """For each prepared sample in turn, yields each of `variants`. Raises `SampleError` for a bad one."""
        return map(self.apply_one, batch)

    def apply_one(self, prepared: Any) -> "Sample":
        return prepared

    def with_seed(self, seed: int) -> "Transform | None":
        """The same with another seed, if that needs no loading again."""
        return None

    def check(self) -> Iterable["Check"]:
        """Compares the device with the CPU, on a small picture and in about a second."""
        return ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Kind(Settings):
    """Subclasses declare their options as fields, and import nothing heavy before `resolve` or `load`."""

    name: ClassVar[str]
    uses_gpu: ClassVar[bool] = True
    worker_memory: ClassVar[int] = 3 << 30  # bytes that a CPU worker may need

    @property
    def variant(self) -> str:
        """Names the folder and the shards."""
        return self.name

    @property
    def keeps_labels(self) -> bool:
        return True

    def fetch(self, say: Say) -> None:
        """Downloads whatever the job will need."""

    def resolve(self, dataset: "DatasetInfo", say: Say) -> Self:
        """Runs once, before any work: checks weights and files, and fills in defaults. Raises `UsageError`."""
        return self

    def variants(self) -> list[Self]:
        """The settings of each set that this kind writes."""
        return [self]

    def identity(self) -> dict[str, Any]:
        """All that changes the output, and no path. It is hashed, and recorded in the manifest.

        By default that is every field, but for those that are `derived` or have `compare=False`.
        """
        plain = [
            field.name
            for field in dataclasses.fields(self)
            if field.compare and not field.metadata.keys() & {"help", "derived"}
        ]
        return self.values() | {name: as_json(getattr(self, name)) for name in plain}

    def content_of(self, name: str) -> str:
        """A hash of one of the kind's own files. A sample names those that went into it in `Sample.uses`."""
        raise NotImplementedError

    def stamp(self) -> Any:
        """Changes when any of those files does. It spares calling `content_of` for an untouched set."""

    def require_gpu_libraries(self) -> None:
        """Raises `UsageError` if this machine lacks a library that the kind needs on a GPU."""

    def needed_paths(self) -> list[Path]:
        """What every node must be able to see."""
        return []

    @property
    def surveys(self) -> Literal["images", "labels", "keys"] | None:
        """What `survey` must see of every sample before any is made."""
        return None

    def survey(self, sample: "Sample") -> Any:
        """A small finding that JSON can hold."""

    def plan(self, findings: Mapping[str, Any], seed: int, dataset: "DatasetInfo") -> tuple[Self, dict[str, Any]]:
        """From each key's finding: the final settings, and `Sample.planned` for each key."""
        return self, {}

    def load(self, context: Context) -> Transform:
        """Runs once per worker."""
        raise NotImplementedError
