"""Making shards without Ray: for `workers=0`, for a short job, and where Ray cannot be kept off the network."""

import traceback
from collections.abc import Callable

from dataforge.core.errors import DataforgeError, IncompleteError
from dataforge.engine.backlog import Backlog, reason_for, traceback_hint
from dataforge.engine.job import Job
from dataforge.engine.options import RunOptions
from dataforge.engine.worker import Worker
from dataforge.system.gpus import usable_gpus
from dataforge.system.machine import usable_cores
from dataforge.system.memory import release_memory
from dataforge.system.messages import log


class InlineRunner:
    """Makes one shard after the other, in this process."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options

    def check(self, job: Job) -> None:
        """Raises `UsageError` if a GPU is asked for and there is none."""
        self._device_for(job)

    def start(self, job: Job) -> Worker:
        """Loads the job's kind, with all the cores."""
        release_memory()
        return Worker(job, self._device_for(job), usable_cores(), job.samples)

    def run(self, job: Job, backlog: Backlog, report: Callable[[int], None]) -> None:
        """Works until the backlog is empty, reporting how many images are done."""
        worker = self.start(job)
        while backlog:
            task = backlog.waiting.popleft()
            try:
                for images, _ in enumerate(worker.make(task), 1):
                    report(backlog.images_done + (0 if task.trial else images))
                backlog.succeeded(task)
            except DataforgeError:
                raise
            except Exception as error:
                if self._options.traceback:
                    log.warning(traceback.format_exc())
                backlog.lost(task, reason_for(error))
                if backlog.is_hopeless():
                    hint = traceback_hint(self._options)
                    raise IncompleteError(f"Every sample fails with {reason_for(error)}. {hint}") from error

    def _device_for(self, job: Job) -> str:
        return "cuda" if job.kind.uses_gpu and usable_gpus(self._options.device) else "cpu"
