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


class News(NamedTuple):
    images: dict[int, int]  # done so far, for each task in flight by its ticket
    messages: list[tuple[int, str]]  # logged since the last report, each with its level


@functools.cache
def build() -> str:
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
    """Errors that are meant for the user are returned. Whatever is raised counts as a crash."""

    _worker: Worker

    def __init__(self) -> None:
        tune_process()
        self._outbox = _Outbox()
        log.addHandler(self._outbox)
        log.setLevel(logging.INFO)
        self._images: dict[int, int] = {}

    def build(self) -> str:
        return build()

    def load(self, job: Job, device: str, threads: int, share: int) -> DataforgeError | None:
        vars(self).pop("_worker", None)  # the last job's weights go first
        release_memory()
        try:
            if unseen := job.unseen():
                return UsageError(f"it cannot see {unseen}")
            self._worker = Worker(job, device, threads, share)
        except DataforgeError as error:
            return error
        return None

    def make(self, task: Task, ticket: int) -> News | DataforgeError:
        try:
            for images, _ in enumerate(self._worker.make(task), 1):
                self._images[ticket] = images
        except DataforgeError as error:
            return error
        finally:
            self._images.pop(ticket, None)
        return self.news()

    def news(self) -> News:
        return News(dict(self._images), self._outbox.take())
