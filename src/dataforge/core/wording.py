"""Parts of messages."""

import os
from collections.abc import Mapping, Sequence


def counted(count: int, noun: str) -> str:
    """Such as "1 shard" or "2 shards"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(lines: Sequence[str], most: int = 10) -> str:
    """The first few of `lines`, indented, to follow a sentence."""
    rest = [f"... and {len(lines) - most} more"] if len(lines) > most else []
    return "".join(f"\n  {line}" for line in [*lines[:most], *rest])


def differences(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    """The settings that differ, to follow a sentence."""
    names = [name for name in {**new, **old} if old.get(name) != new.get(name)]
    return listed([f"{name}: {old.get(name)} there, {new.get(name)} now" for name in names])


def as_text(message: str) -> str:
    """Escapes control characters, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in message)


def printable(path: str) -> str:
    """`path` as valid Unicode: a file name may hold bytes that are not UTF-8, which JSON readers refuse."""
    return os.fsencode(path).decode(errors="backslashreplace")
