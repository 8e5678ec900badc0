"""Loading from the Hugging Face hub."""

import contextlib
from collections.abc import Iterator

from dataforge.errors import DataforgeError, UsageError


@contextlib.contextmanager
def loading(what: str, remedy: str) -> Iterator[None]:
    """Turns a failure to find, download or read weights into one message."""
    try:
        yield
    except DataforgeError:
        raise
    except Exception as error:  # the hub's clients and the weight readers raise many types
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise UsageError(f"Cannot load {what}. {remedy}\n  {reason}") from error
