"""What the values in a user's own masks mean: by the class file, by the options, or by all the masks together.

Where two readings remain, the user is shown the values, and the option or the class file that settles it.
"""

import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from dataforge.core.classes import IGNORE, Colour, LabelClass, distinct_colour, unnamed_classes
from dataforge.core.errors import UsageError
from dataforge.core.hashing import digest
from dataforge.core.wording import counted, listed
from dataforge.datasets.census import Census, take_census
from dataforge.datasets.class_file import BACKGROUND, IGNORED, ClassFile, ClassLine
from dataforge.datasets.coding import Coding, Stored
from dataforge.datasets.options import InputOptions
from dataforge.datasets.pairs import FileReader
from dataforge.datasets.source import Input, Record, Source
from dataforge.system.messages import log

_BLACK_AND_WHITE = {0, IGNORE}
_STRAY_SHARE = 0.05  # of the pixels that hold 255: fewer in all other classes but 0 may be soft edges
_MOST_OPTIONS_SHOWN = 40
_HIGHEST_STREET_ID = 34  # GTA5's folders are any dataset's, and a copy without its palette has nothing to tell it by


class Meaning(NamedTuple):
    """How a dataset's masks are read."""

    classes: tuple[LabelClass, ...]  # empty if nobody has named them
    coding: Coding
    census: Census
    doubt: str | None = None  # see `Source.doubt`

    def applied_to(self, source: Source) -> Source:
        """A split whose reader is a `FileReader`, with these classes."""
        assert isinstance(source.reader, FileReader)
        count = len(set(self.coding.train_ids.values()) - {IGNORE})
        info = dataclasses.replace(source.info, classes=self.classes, unnamed_count=0 if self.classes else count)
        reader = dataclasses.replace(source.reader, coding=self.coding)
        doubt = self.doubt if info.labelled else None
        return dataclasses.replace(source, info=info, reader=reader, doubt=doubt, reading=self._reading())

    def _reading(self) -> dict[str, Any]:
        """Nothing for the plain readings, which the classes determine: ids, black and white, or RGB colours."""
        coding = self.coding
        if coding.threshold:
            is_plain = False
        elif coding.colours is None:
            is_plain = coding.train_ids == {0: 0, IGNORE: 1} or all(
                number == id or (id == IGNORE and number == IGNORE) for number, id in coding.train_ids.items()
            )
        else:
            palette_values = [stored for stored in self.census.values if None not in stored]
            is_plain = all(coding.train_id(stored) == stored.number for stored in palette_values)
        return {} if is_plain else {"stored_values": digest(repr(coding))[:16]}


class Ignored(NamedTuple):
    """What `ignore` names."""

    numbers: frozenset[int]
    colours: frozenset[Colour]
    names: frozenset[str]

    @classmethod
    def parse(cls, given: Sequence[str], class_names: Collection[str]) -> "Ignored":
        """A whole number is a stored value, even if a class is called so."""
        numbers, colours, names = set(), set(), {IGNORED}
        for text in given:
            if re.fullmatch(r"-?\d+", text):
                numbers.add(int(text))
            elif text in class_names:
                names.add(text)
            elif match := re.fullmatch(r"(\d+),(\d+),(\d+)", text.replace(" ", "")):
                colours.add((int(match[1]), int(match[2]), int(match[3])))
            else:
                known = f"Its classes are:{listed(list(class_names), 30)}" if class_names else "Its classes have none."
                raise UsageError(f"`ignore` {text} is neither a stored value nor the name of a class. {known}")
        return cls(frozenset(numbers), frozenset(colours), frozenset(names))

    def covers(self, line: ClassLine) -> bool:
        return line.name in self.names or line.number in self.numbers or line.colour in self.colours


def understand_masks(input: Input, reader: FileReader, records: Sequence[Record], file: ClassFile | None) -> Meaning:
    """Reads the masks of `records`, which must be those of all the splits, and says what their values mean."""
    options = input.options
    if options.threshold:
        coding = dataclasses.replace(reader.coding, train_ids={0: 0, 1: 1}, threshold=options.threshold)
        reader = dataclasses.replace(reader, coding=coding)
    meaning = meaning_of(take_census(reader, records, input.progress), file, options, reader.labels.place)
    return meaning._replace(coding=dataclasses.replace(meaning.coding, red_channel=reader.coding.red_channel))


def meaning_of(census: Census, file: ClassFile | None, options: InputOptions, where: object) -> Meaning:
    """What the values of a census mean. Raises `UsageError` if that cannot be known."""
    if census.unclear and not census.values:
        raise UsageError(f"The masks of {where} cannot be read as they are.{listed(census.unclear, 3)}")
    ignored = Ignored.parse(options.ignore, [line.name for line in file.lines] if file else [])
    if options.threshold:
        meaning = _by_threshold(census, file, options.threshold, ignored, where)
    elif file:
        meaning = _by_class_file(census, file, ignored, where)
    else:
        meaning = _by_values_alone(census, ignored, where)
    if census.unclear:
        count = counted(len(census.unclear), "mask")
        return meaning._replace(doubt=f"{count} of {where} cannot be read as they are.{listed(census.unclear, 3)}")
    return meaning


def _by_threshold(census: Census, file: ClassFile | None, threshold: int, ignored: Ignored, where: object) -> Meaning:
    if ignored.numbers or ignored.colours or ignored.names != {IGNORED}:
        raise UsageError("`threshold` gives every stored value one of two classes, so it cannot go with `ignore`.")
    lines = [line for line in file.lines if line.name != IGNORED] if file else []
    if file and len(lines) != 2:
        raise UsageError(
            f"`threshold` makes two classes, but {file.url} names {len(lines)}. Give `classes` a file with two lines: "
            "the background, and then the object."
        )
    if census.values and max(census.numbers) < threshold:
        raise UsageError(f"No mask of {where} reaches `threshold={threshold}`. Give a lower one.{census.shown()}")
    return Meaning(_classes(lines) or unnamed_classes(2), Coding({0: 0, 1: 1}, threshold=threshold), census)


def _by_values_alone(census: Census, ignored: Ignored, where: object) -> Meaning:
    colours = [stored for stored in census.in_order() if stored.number is None]
    if colours:
        example = " ".join(map(str, colours[0].appearance))
        raise UsageError(
            f"The masks of {where} hold colours, and no class file says what they mean. Give `classes` a file with a "
            f"line for each, such as 'road {example}'. If all but black is one class, add `threshold=1` instead."
            f"{census.shown()}"
        )
    _refuse_disagreeing_palettes(census, where)
    numbers = census.numbers - ignored.numbers
    if numbers == _BLACK_AND_WHITE:
        train_ids = {0: 0, IGNORE: 1} | dict.fromkeys(sorted(ignored.numbers), IGNORE)
        return Meaning(unnamed_classes(2), Coding(train_ids), census)
    ids = numbers - {IGNORE}
    expected = [number for number in range(len(ids) + len(ignored.numbers)) if number not in ignored.numbers]
    if sorted(ids) != expected[: len(ids)] or len(ids) >= IGNORE - 1:
        raise UsageError(
            f"The masks of {where} hold values that are not the ids 0, 1, 2 and so on, and no class file says what "
            f"they mean. {_remedies(census, ids, ignored)}{census.shown()}"
        )
    _refuse_doubtful_255(census, ignored, where)
    train_ids = {number: id for id, number in enumerate(sorted(ids))}
    return Meaning((), Coding(train_ids | dict.fromkeys(sorted(ignored.numbers), IGNORE)), census)


def _remedies(census: Census, ids: set[int], ignored: Ignored) -> str:
    commonest = sorted(census.values, key=lambda stored: -census.values[stored].pixels)
    example = next((stored.number for stored in commonest if stored.number), 0)
    remedies = f"Give `classes` a file with a line for each value, such as '{example} road'."
    if sorted(ids) == list(range(1, len(ids) + 1)) and 0 not in ignored.numbers:
        return f"{remedies} If the ids start at 1, add `ignore=0` instead."
    if 0 in ids and (brightest := max(census.numbers)) > 0:
        threshold = 128 if 128 <= brightest <= 255 else 1
        remedies += f" If there are only two classes, add `threshold={threshold}` instead."
    if max(ids) <= _HIGHEST_STREET_ID:
        remedies += " If it is a known dataset, name it, as in `layout='gta5'`."
    return remedies


def _refuse_disagreeing_palettes(census: Census, where: object) -> None:
    """An index must have one colour in all the files, and a colour one index."""
    seen: dict[object, Stored] = {}
    for stored in census.in_order():
        if stored.number is None or stored.colour is None:
            continue
        same_index, same_colour = seen.setdefault(stored.number, stored), seen.setdefault(stored.colour, stored)
        # Within one file, a palette that repeats a colour is only a poor way to show ids.
        in_other_files = set(census.values[same_colour].examples).isdisjoint(census.values[stored].examples)
        if same_index != stored or (same_colour != stored and in_other_files and any(stored.colour)):
            example = " ".join(map(str, stored.colour))
            raise UsageError(
                f"The masks of {where} have palettes that disagree, so an index does not tell a class. Give `classes` "
                f"a file with a line for each colour, such as 'road {example}'.{census.shown()}"
            )


def _refuse_doubtful_255(census: Census, ignored: Ignored, where: object) -> None:
    """255 is "ignore", but not where it may as well be the object in black and white masks with some odd values."""
    if IGNORE not in census.numbers or IGNORE in ignored.numbers or census.numbers == {IGNORE}:
        return
    white = sum(tally.pixels for stored, tally in census.values.items() if stored.number == IGNORE)
    between = sum(tally.pixels for stored, tally in census.values.items() if stored.number not in _BLACK_AND_WHITE)
    if between < _STRAY_SHARE * white:
        threshold = 128
    elif census.numbers == {0, 1, IGNORE} and not census.has_255_among_ids:
        threshold = 1  # some masks are 0 and 1, and the others 0 and 255
    else:
        return
    raise UsageError(
        f'In the masks of {where}, 255 may be an object or "ignore". For two classes, add `threshold={threshold}`. '
        f'For "ignore", add `ignore=255`.{census.shown()}'
    )


def _by_class_file(census: Census, file: ClassFile, ignored: Ignored, where: object) -> Meaning:
    lines = list(file.lines)
    by_colour = file.has_colours and _is_by_colour(census, file, ignored)
    is_black_and_white = census.numbers == _BLACK_AND_WHITE and IGNORE not in ignored.numbers and not by_colour
    if is_black_and_white and [line.number for line in lines] == [0, 1]:
        lines[1] = lines[1]._replace(number=IGNORE)
    elif is_black_and_white and len(lines) == 1 and lines[0].number != IGNORE:
        raise UsageError(
            f"{file.url} names one class, but the masks of {where} have two: 0 and 255. Put a line for the "
            f"background above '{lines[0].name}'."
        )
    kept = [line for line in lines if not ignored.covers(line)]
    if len(kept) > IGNORE:
        raise UsageError(f"{file.url} names {len(kept)} classes, and labels can hold {IGNORE}.")
    ids = dict.fromkeys(lines, IGNORE) | {line: id for id, line in enumerate(kept)}
    if by_colour:
        greys = [(number, number, number) for number in sorted(ignored.numbers)]
        colours = dict.fromkeys([*greys, *sorted(ignored.colours)], IGNORE)
        coding = Coding({}, colours=colours | {line.colour: id for line, id in ids.items() if line.colour})
    else:
        _refuse_disagreeing_palettes(census, where)
        train_ids = {line.number: id for line, id in ids.items() if line.number is not None}
        coding = Coding(train_ids | dict.fromkeys(sorted(ignored.numbers), IGNORE))
    if strays := [stored for stored in census.in_order() if coding.train_id(stored) is None]:
        message = _stray_message(census, strays, file, by_colour, where)
        if 2 * sum(census.values[stored].masks for stored in strays) > census.masks:
            raise UsageError(message)  # too many to leave out
        return Meaning(_classes(kept), coding, census, message)
    if not by_colour and IGNORE not in coding.train_ids and (len(kept) <= 2 or is_black_and_white):
        _refuse_doubtful_255(census, ignored, where)
    if not file.is_numbered and not by_colour and not is_black_and_white:
        _check_for_a_title(census, file)
    return Meaning(_classes(kept), coding, census)


def _is_by_colour(census: Census, file: ClassFile, ignored: Ignored) -> bool:
    """Whether the file's colours are those of the masks, and not only for showing ids."""
    colours = {line.colour for line in file.lines}
    if any(stored.number is None for stored in census.values):
        return True
    in_palettes = {stored.colour for stored in census.values if stored.colour and any(stored.colour)}
    if in_palettes and any(len(set(colour)) > 1 for colour in in_palettes):
        return not in_palettes.isdisjoint(colours)
    greys = {stored.appearance for stored in census.values if stored.number not in ignored.numbers}
    return greys <= colours and (census.has_rgb or any(map(any, greys)))


def _stray_message(census: Census, strays: list[Stored], file: ClassFile, by_colour: bool, where: object) -> str:
    problem = f"The masks of {where} hold values that {file.url} gives no class."
    if not by_colour and any(stored.number is None for stored in strays):
        example = " ".join(map(str, strays[-1].appearance))
        return f"{problem} Give each of its lines a colour, such as 'road {example}'.{census.shown(strays)}"
    remedies = ["Add a line for each."]
    classes = [line for line in file.lines if line.name != IGNORED]
    if not by_colour and not file.is_numbered:
        remedies = [f"Start each of its lines with the value that it names, such as '{strays[0].number} road'."]
        if census.numbers - {IGNORE} <= set(range(len(classes) + 1)):
            remedies.insert(0, "If it leaves out the background, put a line for that first.")
    if len(strays) <= _MOST_OPTIONS_SHOWN:
        values = [f"'{Stored(None, stored.appearance)}'" if by_colour else stored.number for stored in strays]
        remedies.append(f"To ignore them, add {' '.join(f'`ignore={value}`' for value in values)}.")
    if len(classes) == 2 and max(census.numbers, default=0) >= 128:
        remedies.append("If they are soft edges, add `threshold=128`.")
    return f"{problem} {' '.join(remedies)}{census.shown(strays)}"


def _check_for_a_title(census: Census, file: ClassFile) -> None:
    """A title above the classes shifts every name by one, so that the last class never occurs."""
    lines = [line for line in file.lines if line.name != IGNORED]
    if not census.values or lines[-1].number in census.numbers or BACKGROUND.fullmatch(lines[0].name):
        return
    if len(lines) > 2 and BACKGROUND.fullmatch(lines[1].name) and not file.has_colours:
        raise UsageError(
            f"The first line of {file.url}, '{lines[0].name}', seems to be a title: the last class never occurs in "
            f"the masks. Remove it, or start each line with its stored value, as in '0 {lines[1].name}'."
        )
    if not file.has_colours:
        log.warning(
            f"The last class of {file.url}, '{lines[-1].name}', never occurs in the masks. Its first line, "
            f"'{lines[0].name}', is taken as the value 0: remove it if it is a title."
        )


def _classes(lines: Sequence[ClassLine]) -> tuple[LabelClass, ...]:
    return tuple(LabelClass(line.name, line.colour or distinct_colour(id)) for id, line in enumerate(lines))
