"""What other packages add through entry points. One is imported only when it is asked for by name."""

import functools
import importlib.metadata
from typing import Any

from dataforge.core.errors import UsageError


@functools.cache
def _entry_points(group: str) -> tuple[importlib.metadata.EntryPoint, ...]:
    return tuple(importlib.metadata.entry_points(group=group))


def plugin_names(group: str) -> list[str]:
    """The names that installed packages declare in the entry-point `group`."""
    return sorted({entry.name for entry in _entry_points(group)})


def load_plugin(group: str, name: str) -> Any:
    """Imports what the entry point refers to. Raises a `UsageError` that names the package if that fails."""
    entry, *rivals = (entry for entry in _entry_points(group) if entry.name == name)
    if rivals:
        raise broken_plugin(group, name, "several packages declare it")
    try:
        return entry.load()
    except (Exception, SystemExit) as error:  # importing runs whatever its author wrote
        raise broken_plugin(group, name, f"importing it raises {type(error).__name__}: {error}") from error


def broken_plugin(group: str, name: str, reason: str) -> UsageError:
    """The error for a plug-in that cannot be used."""
    packages = [entry.dist.name for entry in _entry_points(group) if entry.name == name and entry.dist]
    return UsageError(f"The plug-in '{name}' of {' and '.join(packages)} cannot be used: {reason}.")
