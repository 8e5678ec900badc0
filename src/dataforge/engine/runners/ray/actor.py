"""The worker's side of the scheduler. Ray calls these methods on several threads."""

import contextlib
import functools
import logging
from collections import deque
from pathlib import Path
from typing import NamedTuple

import dataforge_kernels

from dataforge.core import version
from dataforge.core.errors import DataforgeError, UsageError
from dataforge.core.hashing import digest, file_digest
from dataforge.engine.job import Job, Task
from dataforge.engine.worker import Worker
from dataforge.system.memory import release_memory, tune_process
from dataforge.system.messages import log


class Status(NamedTuple):
    """What an actor tells the driver when it is polled, and after each task."""

    images_done: dict[int, int]  # for each task in flight, by its id
    messages: list[tuple[int, str]]  # logged since the last status, each with its level


@functools.cache
def code_version() -> str:
    """The version, and a hash of the code: installs from two commits may share a version."""
    roots = Path(version.__file__).parents[1], Path(dataforge_kernels.__file__).parent
    files = [path for root in roots for path in sorted(root.rglob("*")) if path.suffix in (".py", ".cu")]
    return f"{version.__version__} ({digest([file_digest(path) for path in files])[:8]})"


class _Outbox(logging.Handler):
    """Holds a worker's messages until the driver asks for them."""

    def __init__(self) -> None:
        super().__init__()
        self._messages: deque[tuple[int, str]] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.append((record.levelno, record.getMessage()))

    def take(self) -> list[tuple[int, str]]:
        messages = []
        with contextlib.suppress(IndexError):  # another thread may take the last one
            while True:
                messages.append(self._messages.popleft())
        return messages


class Actor:
    """A worker as a Ray actor.

    Errors that are meant for the user are returned. Whatever is raised counts as a crash.
    """

    _worker: Worker

    def __init__(self) -> None:
        tune_process()
        self._outbox = _Outbox()
        log.addHandler(self._outbox)
        log.setLevel(logging.INFO)
        self._images_done: dict[int, int] = {}

    def code_version(self) -> str:
        return code_version()

    def load(self, job: Job, device: str, threads: int, expected_samples: int) -> DataforgeError | None:
        """Makes the worker for `job`, of whose samples it will get about `expected_samples`."""
        vars(self).pop("_worker", None)  # the last job's weights go first
        release_memory()
        try:
            if unreachable_path := job.unreachable_path():
                return UsageError(f"it cannot see {unreachable_path}")
            self._worker = Worker(job, device, threads, expected_samples)
        except DataforgeError as error:
            return error
        return None

    def make(self, task: Task, task_id: int) -> Status | DataforgeError:
        """Makes one shard. `task_id` names it in the status meanwhile."""
        try:
            for images, _ in enumerate(self._worker.make(task), 1):
                self._images_done[task_id] = images
        except DataforgeError as error:
            return error
        finally:
            self._images_done.pop(task_id, None)
        return self.status()

    def status(self) -> Status:
        return Status(dict(self._images_done), self._outbox.take())
