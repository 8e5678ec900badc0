"""The shards that wait for a worker, and what to do about one whose worker is lost.

A worker counts as lost if it dies, hangs, or raises an error that is not meant for the user.
"""

import dataclasses
from collections import Counter, deque
from collections.abc import Hashable, Iterable

from dataforge.engine.job import Task
from dataforge.engine.options import RunOptions

UNEXPECTED = "an unexpected"  # starts the reason for a loss by an exception, which is stored as text and found by this

_LOSSES_BEFORE_TRIALS = 2
_LOSSES_BEFORE_GIVING_UP = 5
_LOSSES_IN_A_ROW = 12  # in one slot and without a success between, so that the fault hardly lies with the samples
_LOSSES_TO_BLAME_A_SAMPLE = 2  # one might be a pre-empted node


def reason_for(error: BaseException) -> str:
    """The reason for a loss that `error` caused."""
    return f"{UNEXPECTED} {type(error).__name__}: {error}"


def traceback_hint(options: RunOptions) -> str:
    return "Its traceback is above." if options.traceback else "Add `traceback=True` to see where it comes from."


class Backlog:
    """The tasks of one job. It is true while any shard is neither done nor given up.

    A shard that keeps losing its worker has its samples tried one by one. Those that lose theirs too are excluded, and
    so fail alone. Every count is bounded, so a backlog always comes to an end.
    """

    def __init__(self, tasks: Iterable[Task]) -> None:
        self.waiting = deque(tasks)
        self.images_done = 0
        self.given_up: dict[int, str] = {}  # shard -> how its worker was last lost
        self._open = len(self.waiting)  # shards that are neither done nor given up
        self._shard_losses: Counter[int] = Counter()
        self._sample_losses: Counter[str] = Counter()  # by key, in trials
        self._losses_in_a_row: Counter[Hashable] = Counter()  # by slot
        self._on_trial: dict[int, Task] = {}  # shards that wait for their samples' trials
        self._trials_left: Counter[int] = Counter()

    def __bool__(self) -> bool:
        return self._open > 0

    @property
    def has_begun(self) -> bool:
        return bool(self.images_done or self._shard_losses)

    def is_hopeless(self, slot: Hashable = None) -> bool:
        """Whether the fault lies with the workers in `slot`, such as a broken GPU, and not with the samples."""
        return self._losses_in_a_row[slot] >= _LOSSES_IN_A_ROW

    def succeeded(self, task: Task, slot: Hashable = None) -> None:
        """Records that the worker in `slot` has done `task`."""
        if any(record.key not in task.excluded for record in task.records):  # else it has proved nothing
            self._losses_in_a_row[slot] = 0
        if task.trial:
            self._end_trial(task)
        else:
            self.images_done += task.images
            self._open -= 1

    def lost(self, task: Task, reason: str, slot: Hashable = None) -> None:
        """Records that the worker in `slot` was lost during `task`, and queues whatever is to be tried next."""
        self._losses_in_a_row[slot] += 1
        if task.trial:
            self._sample_lost(task, reason)
        else:
            self._shard_lost(task, reason)

    def _shard_lost(self, task: Task, reason: str) -> None:
        self._shard_losses[task.shard] += 1
        if self._shard_losses[task.shard] == _LOSSES_BEFORE_TRIALS:
            self._on_trial[task.shard] = task
            self._trials_left[task.shard] = len(task.records)
            self.waiting.extendleft(dataclasses.replace(task, records=[one], trial=True) for one in task.records)
        elif self._shard_losses[task.shard] == _LOSSES_BEFORE_GIVING_UP:
            self.given_up[task.shard] = reason
            self._open -= 1
        else:
            self.waiting.appendleft(task)

    def _sample_lost(self, trial: Task, reason: str) -> None:
        key = trial.records[0].key
        self._sample_losses[key] += 1
        if self._sample_losses[key] < _LOSSES_TO_BLAME_A_SAMPLE:
            self.waiting.appendleft(trial)
            return
        cause = reason if reason.startswith(UNEXPECTED) else f"it keeps stopping its worker ({reason})"
        task = self._on_trial[trial.shard]
        self._on_trial[trial.shard] = dataclasses.replace(task, excluded=task.excluded | {key: cause})
        self._end_trial(trial)

    def _end_trial(self, trial: Task) -> None:
        self._trials_left[trial.shard] -= 1
        if not self._trials_left[trial.shard]:
            self.waiting.appendleft(self._on_trial.pop(trial.shard))
