"""The `classes` file: a class per line, in the order of its id, with or without a colour."""

import re
from collections import Counter
from pathlib import Path

from dataforge.core.classes import IGNORE, Colour, LabelClass, distinct_colour
from dataforge.core.errors import UsageError
from dataforge.system.reading import read_lines

_RGB = r"(?P<red>\d{1,3})[\s,;]+(?P<green>\d{1,3})[\s,;]+(?P<blue>\d{1,3})"
_WITH_COLOUR = (re.compile(rf"(?P<name>.+?)[\s,;:]+{_RGB}"), re.compile(rf"{_RGB}[\s,;:]+(?P<name>.+)"))
_NOT_A_CLASS = re.compile(r"[\[{]|((id|index|names?|class(es)?|labels?)[ _]?)+($|[,;:\t]\D*$)", re.IGNORECASE)
_NUMBERED = re.compile(r"(\d+)[\s,;:.)]+(\D.*)")


def read_class_file(path: Path) -> tuple[tuple[LabelClass, ...], dict[Colour, int] | None]:
    """The classes, and the id of each colour if the file gives colours."""
    # Spreadsheets add quotes, and separators for their empty cells.
    lines = [line.replace('"', "").strip(",; \t") for line in read_lines(path) if not line.startswith("#")]
    lines = [line for line in lines if line]
    if lines and _NOT_A_CLASS.match(lines[0]):
        raise UsageError(f"{path} starts with '{lines[0]}', which is no class. Keep one name a line, and no header.")
    if not 0 < len(lines) <= IGNORE:
        raise UsageError(f"{path} names {len(lines)} classes. It needs 1 to {IGNORE}, one per line.")
    if len(lines) == 1 and re.search("[,;\t]", lines[0]) and not _split_colour(lines[0], path)[1]:
        raise UsageError(f"{path} has all its classes on one line. Put one on each line.")
    names, given = zip(*(_split_colour(line, path) for line in lines))
    if any(given) and not all(given):
        raise UsageError(f"{path} gives colours, but none in the line '{lines[given.index(None)]}'.")
    if all(numbered := [_NUMBERED.fullmatch(name) for name in names]):
        if [int(match[1]) for match in numbered if match] != list(range(len(names))):
            raise UsageError(f"{path} numbers its classes, but not 0, 1, 2 and so on. List every id from 0, in order.")
        names = tuple(match[2] for match in numbered if match)
    for value, count in Counter([*names, *filter(None, given)]).items():
        if count > 1:
            raise UsageError(f"{path} has {value!r} {count} times. Give each class its own name and colour.")
    classes = tuple(LabelClass(name, given[index] or distinct_colour(index)) for index, name in enumerate(names))
    return classes, {colour: index for index, colour in enumerate(given)} if all(given) else None


def _split_colour(line: str, path: Path) -> tuple[str, Colour | None]:
    for pattern in _WITH_COLOUR:
        if match := pattern.fullmatch(line):
            colour = int(match["red"]), int(match["green"]), int(match["blue"])
            if max(colour) > 255:
                raise UsageError(f"{path} has a colour beyond 255 in the line '{line}'.")
            return match["name"], colour
    return line, None
