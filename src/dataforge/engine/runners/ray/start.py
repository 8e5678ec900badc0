"""Starts or joins Ray, and makes the pool of actors on it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dataforge.engine.job import Job
from dataforge.engine.options import RunOptions
from dataforge.engine.runners.ray.placement import Node, place
from dataforge.engine.runners.ray.runtime import joined_cluster, private_ray
from dataforge.system.gpus import usable_gpus
from dataforge.system.machine import usable_cores, usable_memory

if TYPE_CHECKING:
    from dataforge.engine.runners.ray.pool import Pool


@contextlib.contextmanager
def start_pool(jobs: Sequence[Job], options: RunOptions) -> Iterator["Pool"]:
    """A pool on the cluster at `options.address`, or else on a private Ray. Raises `UnfamiliarRayError`."""
    if options.address:
        ray_running = joined_cluster(options.address)
    else:
        gpus = usable_gpus(options.device) if any(job.kind.uses_gpu for job in jobs) else 0
        machine = Node(id="", name="this machine", cores=usable_cores(), gpus=gpus, memory=usable_memory())
        for job in jobs:
            place(job, [machine], options, strict=True)  # refuses before Ray has started
        ray_running = private_ray(machine.cores, machine.gpus, machine.memory)
    with ray_running:
        from dataforge.engine.runners.ray.pool import Pool  # imports Ray, which must not precede the settings

        with contextlib.closing(Pool(options)) as pool:
            yield pool
