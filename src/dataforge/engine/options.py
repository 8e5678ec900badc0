"""The options that every kind takes."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from dataforge.core.errors import UsageError, unknown_option
from dataforge.core.size import Size
from dataforge.datasets.options import InputOptions
from dataforge.kinds.base import Kind
from dataforge.kinds.registry import KINDS, kind_named, make_kind, usable_kinds
from dataforge.settings import Settings, option
from dataforge.system.machine import Device

# Of `generate`, `fetch` and `apply`.
_OTHER_ARGUMENTS = ("kind", "recipe", "help", "quiet", "backbone", "image", "label", "key")


@dataclasses.dataclass(frozen=True, kw_only=True)
class JobOptions(InputOptions):
    """What is made. Each job of a recipe has its own."""

    output: str | None = option(
        None,
        "Write the shards into this folder or URL. Default: dataforge-out/<source>-<split>-<variant>.",
        metavar="DIR",
    )
    resize: int | None = option(
        None, "First scale each image so that its shorter side has this many pixels.", low=1, high=10_000
    )
    crop: Size | None = option(None, "Cut each image's centre to this size, after any `resize`.", metavar="WxH")
    seed: int = option(0, "This and a sample's name decide all that is random about its twin.", low=0, high=2**53 - 1)
    limit: int | None = option(None, "Make only this many samples, from all over the dataset.", low=1)
    subset_seed: int | None = option(
        None,
        "Draw the samples of `limit` at random with this seed. A smaller limit gives a part of a larger one.",
        low=0,
    )
    shard_size: int | None = option(
        None, "Put this many samples into each shard. By default, it follows from the input's size.", low=1
    )
    format: Literal["png", "jpg", "webp"] = option("png", "Store the images in this format. Only jpg is lossy.")
    overwrite: bool = option(False, "Replace a set of other settings or input, once the new one is whole.")
    skip_bad: bool = option(False, "Finish without unpaired files and failed samples, and list them.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.subset_seed is not None and not self.limit:
            raise UsageError("`subset_seed` chooses which samples `limit` takes, so it needs `limit`.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    """Where it is made."""

    device: Device = option("auto", "Work on this kind of device. auto takes GPUs if there are any.")
    workers: int | None = option(
        None,
        "Start this many worker processes. 0 works in this process, without Ray. By default, there is one for each "
        "GPU, or as many as fit.",
        low=0,
    )
    address: str | None = option(
        None, "Join the Ray cluster at this address. By default, a private local Ray is started.", metavar="HOST:PORT"
    )
    part: str | None = option(
        None, "Make only every N-th shard, from number I, which counts from 0. This is for job arrays.", metavar="I/N"
    )
    timeout: float = option(3600.0, "Count a worker as lost after this many seconds without progress.", low=1)
    traceback: bool = option(False, "Show the traceback of an unexpected error in a kind, also from a worker.")
    dry_run: bool = option(False, "Estimate counts, disk and time from a few samples, and write no shards.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.address and self.workers == 0:
            raise UsageError("`workers=0` works in this process, so it cannot go with `address`.")
        match = re.fullmatch(r"(\d+)/(\d+)", self.part or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(f"`part` takes I/N with I from 0 to N-1, such as 0/4, not {self.part!r}.")

    def own_shards(self, count: int) -> range:
        """Which of `count` shards this `part` makes."""
        first, step = map(int, (self.part or "0/1").split("/"))
        return range(first, count, step)


def split_off(settings: type[Settings], values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that `settings` takes, and the rest."""
    own = {name: value for name, value in values.items() if name in settings.options()}
    return own, {name: value for name, value in values.items() if name not in own}


def check_names(names: Iterable[str]) -> None:
    """Refuses a name that no kind knows, with the nearest one that some kind does."""
    common = [*JobOptions.options(), *RunOptions.options()]
    built_in = [name for kind in KINDS.values() for name in kind.options()]
    for name in names:
        if name not in common and name not in built_in:  # only then are the plug-ins imported
            of_any_kind = [other for kind in usable_kinds().values() for other in kind.options()]
            if name not in of_any_kind:
                raise unknown_option(name, dict.fromkeys(common + of_any_kind))


def checked_kind(kind: Kind | str) -> type[Kind]:
    """The kind's class. Raises `UsageError` if one of its options has a name that every kind takes already."""
    settings = kind_named(kind) if isinstance(kind, str) else type(kind)
    taken = {*JobOptions.options(), *RunOptions.options(), *_OTHER_ARGUMENTS}
    if clashes := sorted(taken & settings.options().keys()):
        raise UsageError(
            f"The kind {settings.name}, from {settings.__module__}, has an option `{clashes[0]}`, which is one of "
            "dataforge's own. Its author must rename it."
        )
    return settings


def make_job(kind: Kind | str, values: Mapping[str, Any]) -> tuple[Kind, JobOptions]:
    """Divides `values` between the kind's settings and the options that every kind takes."""
    own = checked_kind(kind).options()
    common, rest = split_off(JobOptions, values)
    check_names(name for name in rest if name not in own)
    return make_kind(kind, rest), JobOptions(**common)
