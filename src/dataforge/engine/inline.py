"""`--workers 0`: the same shard function, in this process."""

import traceback
from collections.abc import Callable

from dataforge.engine.backlog import Backlog, raised, traceback_hint
from dataforge.engine.job import Job
from dataforge.engine.options import RunOptions
from dataforge.engine.worker import Worker
from dataforge.errors import DataforgeError, IncompleteError
from dataforge.gpus import usable_gpus
from dataforge.kinds.base import Say
from dataforge.machine import usable_cores
from dataforge.memory import release_memory


class InlineRunner:
    def __init__(self, options: RunOptions, say: Say) -> None:
        self._options, self._say = options, say

    def check(self, job: Job) -> None:
        self._device_for(job)

    def start(self, job: Job) -> Worker:
        release_memory()
        return Worker(job, self._device_for(job), usable_cores(), job.samples)

    def run(self, job: Job, backlog: Backlog, report: Callable[[int], None]) -> None:
        worker = self.start(job)
        while backlog:
            task = backlog.waiting.popleft()
            try:
                for images, _ in enumerate(worker.make(task), 1):
                    for message in worker.take_messages():
                        self._say(message)
                    report(backlog.images_done + (0 if task.trial else images))
                backlog.succeeded(task)
            except DataforgeError:
                raise
            except Exception as error:
                if self._options.traceback:
                    self._say(traceback.format_exc())
                backlog.lost(task, raised(error))
                if backlog.is_hopeless():
                    hint = traceback_hint(self._options)
                    raise IncompleteError(f"Every sample fails with {raised(error)}. {hint}") from error

    def _device_for(self, job: Job) -> str:
        return "cuda" if job.kind.uses_gpu and usable_gpus(self._options.device, self._say) else "cpu"
