"""Class files, as people write them and as annotation tools export them."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from dataforge.core.classes import IGNORE, Colour
from dataforge.core.errors import UsageError
from dataforge.datasets.coding import BLACK
from dataforge.datasets.source import Input
from dataforge.datasets.tree import FolderTree, Tree, folder_of, name_of
from dataforge.system.listing import extension_of
from dataforge.system.messages import log

LARGEST_YAML = 1 << 20  # bytes
IGNORED = "__ignore__"  # LabelMe's name for "ignore", which any class file may use
BACKGROUND = re.compile(r"_*background_*", re.IGNORECASE)
# The files that are taken for a dataset's class file without being named.
CLASS_FILE_NAMES = frozenset(
    {
        *("classes.txt", "classes.csv", "classes.json", "classes.yaml", "class_names.txt", "labels.txt"),
        *("labelmap.txt", "label_colors.txt", "_classes.csv", "class_dict.csv", "id2label.json", "obj.names"),
    }
)
_EXTENSIONS = frozenset(map(extension_of, CLASS_FILE_NAMES))

_RGB = r"[(\[]?(?P<rgb>\d{1,3}[\s,;]+\d{1,3}[\s,;]+\d{1,3})[)\]]?"
_COLOUR = rf"(?:{_RGB}|#(?P<hex>[0-9A-Fa-f]{{6}}))"
_WITH_COLOUR = (
    re.compile(rf"(?P<name>[^:]+):{_COLOUR}:[^:]*:[^:]*"),  # CVAT's, with parts and actions
    re.compile(rf"(?P<name>.*?[^\s,;:=])[\s,;:=]+{_COLOUR}"),
    re.compile(rf"{_COLOUR}[\s,;:=]+(?P<name>.+)"),
)
_NUMBER_FIRST = re.compile(r"(?P<number>-?\d{1,9})(?:[\s,;:=)]|\.(?!\d))[\s,;:=.)-]*(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.*?[^\s,;:=])[\s,;:=]+(?P<number>-?\d{1,9})")
_COLUMNS = {
    "name": re.compile(r"((class|label|category) ?)?names?|class(es)?|labels?|category"),
    "number": re.compile(r"((class|label|category|pixel|gr[ae]y) ?)?(id|index|value)"),
    "colour": re.compile(r"colou?r( rgb| hex)?|rgb|hex"),
    "red": re.compile(r"r|red"),
    "green": re.compile(r"g|green"),
    "blue": re.compile(r"b|blue"),
}
_LONGEST_LINE = 500
_MOST_TITLE_LINES = 5


class ClassLine(NamedTuple):
    """One class, as far as its file describes it."""

    name: str
    number: int | None = None  # its stored value
    colour: Colour | None = None


class ClassFile(NamedTuple):
    """The classes of one file, in the order of their numbers. Every line has a number, given or from its place."""

    url: str
    lines: tuple[ClassLine, ...]
    is_numbered: bool  # the file gives the numbers
    path: str = ""  # where an export puts its `text`
    text: str = ""

    @property
    def has_colours(self) -> bool:
        return any(line.colour for line in self.lines)


def given_class_file(input: Input) -> ClassFile | None:
    """The file that `classes` names, if it is given."""
    return read_class_file(Path(input.options.classes)) if input.options.classes else None


def class_file_of(input: Input, labels: Collection[str], *, above_all: bool = False) -> ClassFile | None:
    """The file that `classes` names, or else the one that lies beside or above some, or all, of the `labels`."""
    if given := given_class_file(input):
        return given
    tree, covers = input.tree, all if above_all else any
    folders = {folder_of(label) for label in labels}
    named = [path for path in tree.files(_EXTENSIONS) if name_of(path).lower() in CLASS_FILE_NAMES]
    near = [path for path in named if covers(folder.startswith(folder_of(path)) for folder in folders)]
    if named and not near:
        log.warning(f"Passing over {tree.url_of(named[0])}, which lies apart from the labels. `classes` can name it.")
    found = [parse_class_file(tree.read_text(path), tree.url_of(path), path) for path in near]
    for other in found[1:]:
        if [line[:2] for line in other.lines] != [line[:2] for line in found[0].lines]:
            raise UsageError(f"{found[0].url} and {other.url} have different classes. Give the right one as `classes`.")
    return max(found, key=lambda file: file.has_colours, default=None)


def read_class_file(path: Path) -> ClassFile:
    """The class file at a path that the user gave."""
    path = path.expanduser().absolute()
    try:
        text = FolderTree(path.parent).read_text(path.name)
    except OSError as error:
        raise UsageError(f"Cannot read `classes` {path}: {error.strerror}.") from None
    known_ending = {".json": ".json", ".yaml": ".yaml", ".yml": ".yaml"}.get(extension_of(path.name), ".txt")
    return parse_class_file(
        text, str(path), "labelmap.txt" if path.name == "labelmap.txt" else f"classes{known_ending}"
    )


def parse_class_file(text: str, url: str, path: str = "") -> ClassFile:
    """The classes in `text`, which is JSON or YAML if `url` ends so. Raises `UsageError` with the line at fault."""
    if extension_of(url) == ".json":
        lines = lines_of_names(parse_json(text, url), url)
    elif extension_of(url) in (".yaml", ".yml"):
        lines = lines_of_names(parse_yaml(text, url), url)
    else:
        lines = _lines_of_text(text, url)
    is_from_cvat = name_of(url) == "labelmap.txt" and all(line.colour and line.number is None for line in lines)
    if lines and is_from_cvat and not any(BACKGROUND.fullmatch(line.name) or line.colour == BLACK for line in lines):
        lines.insert(0, ClassLine("background", colour=BLACK))  # as CVAT does when it reads the file
    return numbered_classes(lines, url)._replace(path=path, text=text)


def numbered_classes(lines: list[ClassLine], url: str) -> ClassFile:
    """Checks a file's lines, and numbers them by their places if they have no numbers."""
    lines = [
        line._replace(name=IGNORED) if (line.name.lower(), line.number) == ("ignore", IGNORE) else line
        for line in lines
    ]
    classes = [line for line in lines if line.name != IGNORED]
    if not classes:
        raise UsageError(f"{url} names no class. Put one on each line.")
    if any(line.colour for line in classes) and (plain := next((one for one in classes if not one.colour), None)):
        raise UsageError(f"{url} gives colours, but none in the line '{plain.name}'.")
    for what, values in (
        ("name", [line.name for line in classes]),
        ("number", [line.number for line in lines if line.number is not None]),
        ("colour", [line.colour for line in lines if line.colour]),
    ):
        for value, count in Counter[Any](values).items():
            if count > 1:
                raise UsageError(f"{url} has the {what} {value!r} {count} times. Give each class its own.")
    if all(line.number is not None for line in lines):
        return ClassFile(url, tuple(sorted(lines, key=lambda line: line.number or 0)), is_numbered=True)
    ignored = [line._replace(number=IGNORE) for line in lines if line.name == IGNORED]
    in_place = [line._replace(number=number) for number, line in enumerate(classes)]
    return ClassFile(url, (*in_place, *ignored), is_numbered=False)


def parse_json(text: str | bytes, url: str) -> Any:
    """Raises `UsageError` with the place of the fault."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{url} is not valid JSON: {error}.") from None


def parse_yaml(text: str, url: str) -> Any:
    """Every scalar stays text, so that a class may be called `no` or `007`."""
    import yaml

    if len(text) > LARGEST_YAML:
        raise UsageError(f"{url} is over the limit of {LARGEST_YAML >> 20} MB for YAML.")
    try:
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{url} is not valid YAML: {' '.join(str(error).split())}.") from None


def read_yaml(tree: Tree, path: str) -> Any:
    return parse_yaml(tree.read_text(path, LARGEST_YAML), tree.url_of(path))


def lines_of_names(names: Any, url: str) -> list[ClassLine]:
    """The classes of parsed JSON or YAML: a list of names, or a mapping between numbers and names."""
    if isinstance(names, dict):
        holders = [key for key in ("names", "id2label", "classes") if isinstance(names.get(key), list | dict)]
        names = names[holders[0]] if holders else names
    if isinstance(names, list) and all(isinstance(name, str | int) for name in names):
        return [ClassLine(str(name).strip()) for name in names]
    if isinstance(names, dict) and all(isinstance(value, str | int) for value in names.values()):
        for pairs in (list(names.items()), [(number, name) for name, number in names.items()]):
            if all(re.fullmatch(r"-?\d{1,9}", str(number).strip()) for number, _ in pairs):
                return [ClassLine(str(name).strip(), int(number)) for number, name in pairs]
    raise UsageError(f"{url} holds neither a list of class names nor a mapping from stored values to names.")


def _lines_of_text(text: str, url: str) -> list[ClassLine]:
    # Spreadsheets add quotes, and separators for their empty cells.
    rows = [row.strip() for row in text.splitlines() if row.strip(',; \t"')]
    if too_long := next((row for row in rows if len(row) > _LONGEST_LINE), None):
        raise UsageError(f"{url} has a line that is too long for one class: '{too_long[:40]}...'.")
    rows = [row for row in rows if not row.startswith("#") or _WITH_COLOUR[2].fullmatch(row)]
    for start, row in enumerate(rows[:_MOST_TITLE_LINES]):
        if header := _header(row):
            return _lines_of_table(rows[start + 1 :], *header, url)
    rows = [row.replace('"', "").strip(",; \t") for row in rows]
    first = rows[0] if rows and not _WITH_COLOUR[2].fullmatch(rows[0]) else ""
    if first.startswith(("[", "{")) or _COLUMNS["name"].fullmatch(_heading(first)):
        raise UsageError(f"{url} starts with '{first}', which is no class. Remove it, and keep one class a line.")
    lines = [_split_colour(row, url) for row in rows]
    if numbered := _split_numbers(lines, url):
        return numbered
    if len(lines) == 1 and re.search("[,;\t]", lines[0].name):
        raise UsageError(f"{url} has all its classes on one line. Put one on each line.")
    if lines and all(re.search(r"[,;\t]\s*\d+\s*([,;\t]|$)", line.name) for line in lines[-2:]):
        raise UsageError(f"{url} has columns that are not understood, as in '{rows[-1]}'. Head them id,name,r,g,b.")
    return lines


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", " ", cell).strip().lower()


def _cells(row: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([row], delimiter=delimiter, skipinitialspace=True))]


def _header(row: str) -> tuple[dict[str, int], str] | None:
    """If `row` heads a table: the place of each column that is understood, and the delimiter."""
    for delimiter in ",;\t| ":
        headings = [_heading(cell) for cell in _cells(row, delimiter)]
        columns = {
            column: place
            for place, heading in reversed(list(enumerate(headings)))
            for column, pattern in _COLUMNS.items()
            if pattern.fullmatch(heading)
        }
        names = [place for place, heading in enumerate(headings) if _COLUMNS["name"].fullmatch(heading)]
        if len(names) > 1:  # as in "label,name", whose first column is the number
            columns["name"] = next((place for place in names if "name" in headings[place]), names[0])
        if "name" in columns and len(columns) > 1:
            return columns, delimiter
    return None


def _lines_of_table(rows: list[str], columns: dict[str, int], delimiter: str, url: str) -> list[ClassLine]:
    lines = []
    for row in rows:
        cells = _cells(row, delimiter)
        try:
            fields = {column: cells[place] for column, place in columns.items()}
            number = int(fields["number"].removesuffix(".0")) if "number" in fields else None
            channels = [fields[channel].removesuffix(".0") for channel in ("red", "green", "blue") if channel in fields]
            written = fields.get("colour", " ".join(channels))
            match = re.fullmatch(_COLOUR, written)
            if not fields["name"] or ((channels or "colour" in fields) and not match):
                raise ValueError
        except (IndexError, ValueError):
            raise UsageError(f"{url} has a line that does not fit its header: '{row}'.") from None
        lines.append(ClassLine(fields["name"], number, _colour(match, row, url) if match else None))
    return lines


def _split_colour(row: str, url: str) -> ClassLine:
    for pattern in _WITH_COLOUR:
        if match := pattern.fullmatch(row):
            return ClassLine(match["name"].strip(), colour=_colour(match, row, url))
    return ClassLine(row)


def _colour(match: re.Match[str], row: str, url: str) -> Colour:
    red, green, blue = bytes.fromhex(match["hex"]) if match["hex"] else map(int, re.findall(r"\d+", match["rgb"]))
    if max(red, green, blue) > 255:
        raise UsageError(f"{url} has a colour beyond 255 in the line '{row}'.")
    return red, green, blue


def _split_numbers(lines: list[ClassLine], url: str) -> list[ClassLine] | None:
    """The lines with their numbers split off, if all have one at the same end."""
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        matches = [pattern.fullmatch(line.name) for line in lines]
        found = [match for match in matches if match]
        if any(re.search(r"[,;\t]\s*\d+\s*([,;\t]|$)", match["name"]) for match in found):
            continue  # there are more columns
        if pattern is _NUMBER_LAST and len({match["name"] for match in found}) < len(found):
            continue  # "class 0" and "class 1" are names
        if len(found) == len(lines):
            return [ClassLine(match["name"], int(match["number"]), line.colour) for match, line in zip(found, lines)]
        if pattern is _NUMBER_FIRST and len(found) > max(1, len(lines) / 2):
            raise UsageError(f"{url} numbers its classes, but not the line '{lines[matches.index(None)].name}'.")
    return None
