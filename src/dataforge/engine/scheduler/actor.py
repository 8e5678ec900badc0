"""The worker's side of the scheduler. Ray calls these methods on several threads."""

import functools
from pathlib import Path
from typing import NamedTuple

import dataforge_kernels

from dataforge import version
from dataforge.engine.job import Job, Task
from dataforge.engine.worker import Worker
from dataforge.errors import DataforgeError, UsageError
from dataforge.hashing import digest, file_digest
from dataforge.memory import release_memory, tune_process


class News(NamedTuple):
    images: dict[int, int]  # done so far, for each task in flight by its ticket
    messages: list[str]


@functools.cache
def build() -> str:
    """The version, and a hash of the code: installs from two commits may share a version."""
    roots = Path(version.__file__).parent, Path(dataforge_kernels.__file__).parent
    files = [path for root in roots for path in sorted(root.rglob("*")) if path.suffix in (".py", ".cu")]
    return f"{version.__version__} ({digest([file_digest(path) for path in files])[:8]})"


class Actor:
    """Errors that are meant for the user are returned. Whatever is raised counts as a crash."""

    _worker: Worker

    def __init__(self) -> None:
        tune_process()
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
        return News(dict(self._images), self._worker.take_messages())
