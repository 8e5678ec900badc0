"""What a kind is: its settings (`Kind`), and its implementation once it is loaded (`Transform`).

Their hooks are called in this order, by `generate`, `apply` and `eval` alike. Only `load` and one of `apply_one` and
`apply` must be written. A kind with several variants needs `apply`, which is told their names.

    once, before any work     Kind.resolve          checks files and weights, and fills in defaults
                              Kind.variants         the sets to write, each named by `variant`
                              Kind.identity         all that decides their pixels
                              Kind.survey           on every sample, if `surveys` asks for that
                              Kind.plan             from all that the survey found
    once in each worker       Kind.load             gives the transform
                              Transform.check       only on a GPU
    for each sample           Transform.prepare     the draw, on the decoding threads
    for each batch            Transform.collate     ahead of the device too
                              Transform.apply       the render. By default, `apply_one` of each sample
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from dataforge.core.size import Size
from dataforge.kinds.identity import as_json
from dataforge.settings import Settings

if TYPE_CHECKING:  # these import NumPy, which the command line's help need not wait for
    import numpy as np

    from dataforge.core.classes import LabelClass
    from dataforge.core.sample import DatasetInfo, Sample
    from dataforge.kinds.checks import Check


@dataclasses.dataclass(frozen=True)
class Context:
    """Where and how a transform runs."""

    seed: int
    device: str  # "cpu" or "cuda", perhaps with an index
    threads: int
    classes: "tuple[LabelClass, ...]"
    samples: int = 1  # roughly how many this worker will make
    size: Size = Size(1024, 1024)  # of a typical one

    def generator(self, sample: "Sample", *purpose: str | int) -> "np.random.Generator":
        """The random generator for `sample`. It depends on the seed, the key and `purpose`, and on nothing else."""
        from dataforge.core.seeding import generator

        return generator(self.seed, sample.key, *purpose)


class Transform:
    """A kind at work in one worker. Several threads may call its methods at once.

    Example:
        class Invert(Transform):
            def apply_one(self, sample):
                return sample.replace(image=255 - sample.image)
    """

    batch_size = 1  # how many prepared samples `collate` gets at most

    def prepare(self, sample: "Sample") -> Any:
        """Does the work on one sample that can run ahead of the device, on the decoding threads."""
        return sample

    def collate(self, batch: Sequence[Any]) -> Sequence[Any]:
        """Does the work on a batch of prepared samples that can run ahead too. `apply` gets the result."""
        return batch

    def apply(self, batch: Sequence[Any], variants: Sequence[str]) -> Iterator["Sample"]:
        """For each prepared sample in turn, yields each of `variants`. Raises `SampleError` for a bad one."""
        return map(self.apply_one, batch)

    def apply_one(self, prepared: Any) -> "Sample":
        """Makes one sample's twin, from what `prepare` gave."""
        return prepared

    def with_seed(self, seed: int) -> "Transform | None":
        """The same transform with another seed, or None if that means loading it again."""
        return None

    def check(self) -> Iterable["Check"]:
        """Compares the device with the CPU, on a small picture and in about a second."""
        return ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Kind(Settings):
    """The settings of one way to make twins. They travel to every worker, so they hold nothing heavy.

    Example:
        @dataclasses.dataclass(frozen=True, kw_only=True)
        class Inverted(Kind):
            name = "inverted"
            uses_gpu = False

            def load(self, context):
                return Invert()
    """

    name: ClassVar[str]
    uses_gpu: ClassVar[bool] = True
    worker_memory: ClassVar[int] = 3 << 30  # bytes that a CPU worker may need

    @property
    def seconds_per_megapixel(self) -> float | None:
        """Roughly, on one core, with decoding and encoding. A job that this shows to be short is done without Ray."""
        return None

    @property
    def variant(self) -> str:
        """The name of the folder and of the shards."""
        return self.name

    @property
    def keeps_labels(self) -> bool:
        """Whether the twin's labels are true enough to be stored."""
        return True

    def fetch(self) -> None:
        """Downloads whatever the job will need, for `dataforge fetch`."""

    def resolve(self, dataset: "DatasetInfo") -> Self:
        """Checks weights and files, and returns the settings with their defaults filled in. Raises `UsageError`."""
        return self

    def variants(self) -> list[Self]:
        """The settings of each set that this kind writes."""
        return [self]

    def identity(self) -> dict[str, Any]:
        """All that changes the output, and no path. It is hashed, and recorded in the manifest.

        By default that is every field, but for those that are `derived` or have `compare=False`. An option of the type
        `Path` counts by what its file or folder holds.
        """
        options, identity = self.options(), {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name in options and options[field.name].type is Path:
                identity[field.name] = [_content(field.name, path) for path in _paths(value)]
            elif field.name in options:
                identity[field.name] = value
            elif field.compare and "derived" not in field.metadata:
                identity[field.name] = as_json(value)
        return identity

    def content_of(self, name: str) -> str:
        """A hash of one of the kind's own files. A sample names those that went into it in `Sample.uses`."""
        raise NotImplementedError

    def stamp(self) -> Any:
        """A value that changes when any of those files does. It spares calling `content_of` for an untouched set."""

    def require_gpu_libraries(self) -> None:
        """Raises `UsageError` if this machine lacks a library that the kind needs on a GPU."""

    def needed_paths(self) -> list[Path]:
        """What every node must be able to see. By default, the options of the type `Path`."""
        names = [name for name, spec in self.options().items() if spec.type is Path]
        return [path for name in names for path in _paths(getattr(self, name))]

    @property
    def surveys(self) -> Literal["images", "labels", "keys"] | None:
        """What `survey` must see of every sample before any is made."""
        return None

    def survey(self, sample: "Sample") -> Any:
        """A small finding about one sample, which JSON can hold."""

    def plan(self, findings: Mapping[str, Any], seed: int, dataset: "DatasetInfo") -> tuple[Self, dict[str, Any]]:
        """From each key's finding, gives the final settings, and `Sample.planned` for each key."""
        return self, {}

    def load(self, context: Context) -> Transform:
        """Makes the transform, once in each worker. Heavy imports belong here."""
        raise NotImplementedError


def _paths(value: Path | tuple[Path, ...] | None) -> tuple[Path, ...]:
    return (value,) if isinstance(value, Path) else value or ()


def _content(option: str, path: Path) -> str:
    from dataforge.system.contents import content_of_path

    return content_of_path(path, option)
