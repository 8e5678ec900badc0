"""Progress and notices on standard error: a bar on a terminal, plain lines elsewhere."""

import datetime
import time
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._said: set[str] = set()
        self._bar: progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.end()

    def say(self, message: str) -> None:
        """Each distinct message appears once."""
        if message not in self._said:
            self._said.add(message)
            self._console.print(as_text(message))

    def begin(self, total: int, unit: str, done: int = 0) -> None:
        self.end()
        self._total, self._unit, self._first, self._done = total, unit, done, done
        self._began = self._printed = time.monotonic()
        if self._console.is_terminal:
            text = progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(progress.BarColumn(20), text, console=self._console, refresh_per_second=4)
            self._bar.add_task("starting", total=total, completed=done)
            self._bar.start()

    def update(self, done: int, detail: str = "") -> None:
        now, moved, self._done = time.monotonic(), done != self._done, done
        line = f"{as_text(detail)}  {done}/{self._total} {self._unit}".strip()
        if rate := (done - self._first) / max(now - self._began, 1e-9):
            left = datetime.timedelta(seconds=round((self._total - done) / rate))
            line += f"  {rate:.{2 if rate < 10 else 0}f} {self._unit}/s  {left} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, description=line)
        elif now - self._printed > _SECONDS_BETWEEN_LINES or (moved and done == self._total):
            self._printed = now
            self._console.print(line)

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def as_text(message: str) -> str:
    """Escapes control characters, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in message)
