"""The errors that users meet. Each message is a whole sentence with the file or option and the remedy."""

import difflib
from collections.abc import Iterable, Mapping, Sequence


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
    """A disk or a server keeps failing, or refuses. That is never a sample's fault."""

    def __init__(self, message: str, denied: bool = False) -> None:
        super().__init__(message)
        self.denied = denied


def unknown(what: str, name: str, valid: Iterable[str]) -> UsageError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    names = list(valid)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return UsageError(f"Unknown {what} '{name}'. Did you mean '{nearest[0]}'?")
    return UsageError(f"Unknown {what} '{name}'. Choose from: {', '.join(names)}.")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(lines: Sequence[str], most: int = 10) -> str:
    """The first few of `lines`, indented, to follow a sentence."""
    rest = [f"... and {len(lines) - most} more"] if len(lines) > most else []
    return "".join(f"\n  {line}" for line in [*lines[:most], *rest])


def differences(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    """The settings that differ, to follow a sentence."""
    names = [name for name in {**new, **old} if old.get(name) != new.get(name)]
    return listed([f"{name}: {old.get(name)} there, {new.get(name)} now" for name in names])
