"""`--workers 0`: the same shard function, in this process."""

import logging
from collections.abc import Callable

from dataforge.engine.backlog import Backlog
from dataforge.engine.job import Job
from dataforge.engine.worker import Worker
from dataforge.errors import DataforgeError, IncompleteError
from dataforge.gpus import usable_gpus
from dataforge.kinds.base import Say
from dataforge.machine import Device, usable_cores
from dataforge.memory import release_memory


class InlineRunner:
    def __init__(self, device: Device, say: Say) -> None:
        self._device, self._say = device, say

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
                logging.getLogger("dataforge").debug("Shard %d raised", task.shard, exc_info=True)
                backlog.lost(task, f"{type(error).__name__}: {error}")
                if backlog.is_hopeless():
                    raise IncompleteError(f"Every sample fails with {type(error).__name__}: {error}") from error

    def _device_for(self, job: Job) -> str:
        return "cuda" if job.kind.uses_gpu and usable_gpus(self._device, self._say) else "cpu"
