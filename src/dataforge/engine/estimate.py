"""`dry_run=True`: counts, disk and time, from a few real samples."""

import dataclasses
import time

from dataforge.core.errors import IncompleteError
from dataforge.core.sample import Failure
from dataforge.core.wording import listed
from dataforge.engine.options import RunOptions
from dataforge.engine.plan import Plan
from dataforge.engine.resume import Resume
from dataforge.engine.runners.inline import InlineRunner
from dataforge.engine.survey import survey
from dataforge.system.progress import Progress

_MOST_SAMPLES = 16
_ENOUGH_SECONDS = 3
_TAR_BYTES_PER_SAMPLE = 2304  # three headers, and half a block of padding after each member


@dataclasses.dataclass(frozen=True)
class Estimate:
    """What a job would make, and cost."""

    name: str
    path: str
    images: int
    shards: int
    bytes: int
    seconds: float  # in one process on this machine, with all its cores and one GPU if it has any
    tried: int  # samples that the estimate rests on


def estimate(plan: Plan, options: RunOptions) -> Estimate:
    """Makes a few of the plan's samples without writing them, and multiplies up."""
    own = options.own_shards(plan.job.shards)
    samples = sum(len(plan.shards[shard]) for shard in own)
    few = [record for shard in plan.shards[:_MOST_SAMPLES] for record in shard][:_MOST_SAMPLES]
    small = dataclasses.replace(plan, job=dataclasses.replace(plan.job, samples=len(few)), shards=[few])
    small = survey(small, Progress(quiet=True), cached=False)
    task = dataclasses.replace(Resume(small).task(0, list(plan.job.outputs)), trial=True)
    worker = InlineRunner(options).start(small.job)

    failures: list[str] = []

    def timed(count: int) -> tuple[float, list[int]]:
        """Seconds per sample, and the size in bytes of each image that was made."""
        began = time.perf_counter()
        results = list(worker.make(dataclasses.replace(task, records=few[-count:] if count > 1 else few[:1])))
        failures.extend(str(result) for result in results if isinstance(result, Failure))
        return (time.perf_counter() - began) / count, [result for result in results if isinstance(result, int)]

    tried = 1
    seconds, sizes = timed(1)  # also pays for compiling and for cold caches, so it stands only if it is slow
    if seconds < 10 * _ENOUGH_SECONDS:
        tried = min(len(few), max(2, int(_ENOUGH_SECONDS / seconds) * 4))
        seconds, sizes = timed(tried)
    if not sizes and tried < len(few):
        tried = len(few)
        seconds, sizes = timed(tried)
    if not sizes:
        raise IncompleteError(f"{plan.name}: every sample that was tried fails.{listed(sorted(set(failures)))}")
    images = samples * len(task.variants)
    size = round(images * (sum(sizes) / len(sizes) + _TAR_BYTES_PER_SAMPLE))
    return Estimate(plan.name, plan.root.url, images, len(own) * len(task.variants), size, seconds * samples, tried)
