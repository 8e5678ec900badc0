"""Messages for the user. They all go through the logger `dataforge`.

A message names an option as Python spells it, in backticks: `skip_bad=True`. The command line respells it as a flag.
"""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

from dataforge.core.wording import as_text

log = logging.getLogger("dataforge")


class StandardError(logging.Handler):
    """Prints each message on standard error as plain text, after `respell` has had it."""

    def __init__(self, respell: Callable[[str], str] = str) -> None:
        super().__init__()
        self._respell = respell

    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar replaces the stream in order to print above itself.
        print(as_text(self._respell(record.getMessage())), file=sys.stderr, flush=True)


@contextlib.contextmanager
def handled_by(handler: logging.Handler) -> Iterator[None]:
    """Sends messages to `handler`, and keeps them from the root logger's handlers."""
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(level or logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@contextlib.contextmanager
def messages_shown(quiet: bool) -> Iterator[None]:
    """For the length of one command: each distinct message is logged once.

    A program that has set up `logging` gets the messages there. For any other they are printed, unless `quiet`.
    """
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        if (message := record.getMessage()) in seen:
            return False
        seen.add(message)
        return True

    with contextlib.ExitStack() as stack:
        log.addFilter(is_new)
        stack.callback(log.removeFilter, is_new)
        if not log.hasHandlers():
            stack.enter_context(handled_by(logging.NullHandler() if quiet else StandardError()))
        yield


@contextlib.contextmanager
def notices_hidden() -> Iterator[None]:
    """Meanwhile, only warnings and errors are logged."""
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)
