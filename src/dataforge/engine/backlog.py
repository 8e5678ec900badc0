"""The shards that wait for a worker, and what to do about one whose worker is lost."""

import dataclasses
from collections import Counter, deque
from collections.abc import Hashable, Iterable

from dataforge.engine.job import Task
from dataforge.engine.options import RunOptions

UNEXPECTED = "an unexpected"  # starts the reason for a loss that an exception caused

_LOSSES_BEFORE_TRIALS = 2
_LOSSES_BEFORE_GIVING_UP = 5
_LOSSES_IN_A_ROW = 12  # in one place, which no few bad samples explain
_LOSSES_TO_BLAME_A_SAMPLE = 2  # one might be a pre-empted node


def raised(error: BaseException) -> str:
    """The reason for a loss."""
    return f"{UNEXPECTED} {type(error).__name__}: {error}"


def traceback_hint(options: RunOptions) -> str:
    return "Its traceback is above." if options.traceback else "Add `traceback=True` to see where it comes from."


class Backlog:
    """A shard that keeps losing its worker has its samples tried one by one. Those that lose theirs too are
    excluded, and so fail alone. Every count is bounded, so a backlog always comes to an end.
    """

    def __init__(self, tasks: Iterable[Task]) -> None:
        self.waiting = deque(tasks)
        self.images_done = 0
        self.given_up: dict[int, str] = {}  # shard -> how its worker was last lost
        self._open = len(self.waiting)
        self._losses: Counter[tuple[int, str | None]] = Counter()
        self._in_a_row: Counter[Hashable] = Counter()
        self._on_trial: dict[int, Task] = {}
        self._trials_left: Counter[int] = Counter()

    def __bool__(self) -> bool:
        return self._open > 0

    @property
    def has_begun(self) -> bool:
        return bool(self.images_done or self._losses)

    def is_hopeless(self, place: Hashable = None) -> bool:
        """Whether the fault lies with the workers there, such as a broken GPU, and not with the samples."""
        return self._in_a_row[place] >= _LOSSES_IN_A_ROW

    def succeeded(self, task: Task, place: Hashable = None) -> None:
        if any(record.key not in task.excluded for record in task.records):
            self._in_a_row[place] = 0
        if task.trial:
            self._end_trial(task)
        else:
            self.images_done += task.images
            self._open -= 1

    def lost(self, task: Task, reason: str, place: Hashable = None) -> None:
        self._in_a_row[place] += 1
        subject = task.shard, task.records[0].key if task.trial else None
        self._losses[subject] += 1
        losses = self._losses[subject]
        if task.trial and losses == _LOSSES_TO_BLAME_A_SAMPLE:
            shard = self._on_trial[task.shard]
            cause = reason if reason.startswith(UNEXPECTED) else f"it keeps stopping its worker ({reason})"
            excluded = shard.excluded | {task.records[0].key: cause}
            self._on_trial[task.shard] = dataclasses.replace(shard, excluded=excluded)
            self._end_trial(task)
        elif not task.trial and losses == _LOSSES_BEFORE_TRIALS:
            self._on_trial[task.shard] = task
            self._trials_left[task.shard] = len(task.records)
            self.waiting.extendleft(dataclasses.replace(task, records=[one], trial=True) for one in task.records)
        elif losses == _LOSSES_BEFORE_GIVING_UP:
            self.given_up[task.shard] = reason
            self._open -= 1
        else:
            self.waiting.appendleft(task)

    def _end_trial(self, trial: Task) -> None:
        self._trials_left[trial.shard] -= 1
        if not self._trials_left[trial.shard]:
            self.waiting.appendleft(self._on_trial.pop(trial.shard))
