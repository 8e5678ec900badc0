"""The errors that users meet. Each message is a whole sentence with the file or option and the remedy."""

import difflib
from collections.abc import Iterable


class DataforgeError(Exception):
    """Reported on the command line as one message, without a traceback."""

    exit_status = 1


class UsageError(DataforgeError):
    """A wrong call or unusable input, found before any work."""

    exit_status = 2


class SampleError(DataforgeError):
    """One sample cannot be read or made. The others go on."""


class IncompleteError(DataforgeError):
    """Some samples or shards are missing after a run. The same command resumes."""


class StorageError(DataforgeError):
    """A disk or a server keeps failing, or has `denied` access. That is never a sample's fault."""

    def __init__(self, message: str, denied: bool = False) -> None:
        super().__init__(message)
        self.denied = denied


def unknown(what: str, name: str, valid: Iterable[str]) -> UsageError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    names = list(valid)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return UsageError(f"Unknown {what} '{name}'. Did you mean '{nearest[0]}'?")
    return UsageError(f"Unknown {what} '{name}'. Choose from: {', '.join(names)}.")


def unknown_option(name: str, valid: Iterable[str]) -> UsageError:
    """Like `unknown`, for an option's name."""
    names = list(valid)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return UsageError(f"Unknown option `{name}`. Did you mean `{nearest[0]}`?")
    choices = ", ".join(f"`{one}`" for one in names) or "none"
    return UsageError(f"Unknown option `{name}`. Choose from: {choices}.")
