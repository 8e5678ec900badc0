"""Progress on standard error: a bar on a terminal, and a line now and then elsewhere."""

import contextlib
import datetime
import time
from typing import Self

from rich import progress
from rich.console import Console

from dataforge.core.wording import as_text
from dataforge.system.messages import messages_shown

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Shows one count at a time. Within its `with` block, logged messages are shown too: see `messages_shown`."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar: progress.Progress | None = None
        self._on_exit = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._on_exit.enter_context(messages_shown(self._quiet))
        self._on_exit.callback(self.end)
        return self

    def __exit__(self, *exception: object) -> None:
        self._on_exit.close()

    def begin(self, total: int, unit: str, done: int = 0) -> None:
        """Starts a count up to `total`, of which an earlier run has `done` some."""
        self.end()
        self._total, self._unit, self._first, self._done = total, unit, done, done
        self._began = self._printed = time.monotonic()
        if self._console.is_terminal and not self._quiet:
            text = progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(progress.BarColumn(20), text, console=self._console, refresh_per_second=4)
            self._bar.add_task("starting", total=total, completed=done)
            self._bar.start()

    def update(self, done: int, detail: str = "") -> None:
        """Shows how many are `done` in all, with the rate and the time left."""
        now = time.monotonic()
        just_finished = done == self._total and done != self._done
        self._done = done
        line = f"{as_text(detail)}  {done}/{self._total} {self._unit}".strip()
        if rate := (done - self._first) / max(now - self._began, 1e-9):
            left = datetime.timedelta(seconds=round((self._total - done) / rate))
            line += f"  {rate:.{2 if rate < 10 else 0}f} {self._unit}/s  {left} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, description=line)
        elif just_finished or now - self._printed > _SECONDS_BETWEEN_LINES:
            self._printed = now
            self._console.print(line)

    def end(self) -> None:
        """Stops the bar, if there is one."""
        if self._bar:
            self._bar.stop()
            self._bar = None
