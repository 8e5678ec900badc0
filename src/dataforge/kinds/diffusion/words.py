"""The words that prompts are made of, and the colours that ControlNet knows classes by."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from dataforge.core.errors import UsageError, unknown
from dataforge.system.reading import read_toml

# DIDEX's 21 conditions.
# fmt: off
_CONDITIONS = (
    "rain", "fog/mist", "snowy", "sunny", "overcast", "stormy", "overexposure", "underexposure", "evening",
    "morning", "night/darkness", "backlighting", "artificial lighting", "harsh light", "dappled light",
    "sun flare", "hazy/haze", "spring", "autumn", "winter", "summer",
)
# fmt: on
# The colours of ADE20K's classes, by the names that street datasets have for the nearest one.
_ADE20K_COLOURS = {
    ("road",): (140, 140, 140),
    ("sidewalk", "pavement"): (235, 255, 7),
    ("building",): (180, 120, 120),
    ("wall",): (120, 120, 120),
    ("fence",): (255, 184, 6),
    ("pole",): (51, 0, 255),
    ("traffic light",): (41, 0, 255),
    ("traffic sign", "sign", "signboard"): (255, 5, 153),
    ("vegetation", "tree"): (4, 200, 3),
    ("terrain", "grass"): (4, 250, 7),
    ("sky",): (6, 230, 230),
    ("person", "rider", "pedestrian", "bicyclist"): (150, 5, 61),
    ("car",): (0, 102, 200),
    ("truck",): (255, 0, 20),
    ("bus", "train"): (255, 0, 245),
    ("motorcycle", "motorbike", "minibike"): (163, 0, 255),
    ("bicycle",): (255, 245, 0),
}


@dataclasses.dataclass(frozen=True)
class Words:
    """The word lists of the prompts. The defaults are DIDEX's, and the file of the option `words` has the same keys."""

    start: str = "A high quality photo"
    locations: tuple[str, ...] = ("Europe", "Germany")
    extended_locations: tuple[str, ...] = ("Europe", "Germany", "USA", "China", "India")
    traffic: tuple[str, ...] = ("", "highway", "city")
    conditions: tuple[str, ...] = _CONDITIONS
    classes: tuple[tuple[str, str], ...] = ()  # what to call a class; "" never names it
    colours: tuple[tuple[str, tuple[int, int, int]], ...] = ()

    @classmethod
    def read(cls, file: str, class_names: Sequence[str]) -> Self:
        """The defaults, with whatever the TOML `file` replaces. Its tables may name only `class_names`."""
        values: dict[str, Any] = {}
        for written, value in read_toml(Path(file).expanduser()).items():
            key = written.replace("-", "_")
            if key not in _RULES:
                raise unknown(f"key in {file}:", written, _RULES)
            wanted, is_valid = _RULES[key]
            if not is_valid(value):
                raise UsageError(f"In {file}, {written} must be {wanted}.")
            if isinstance(value, dict):
                for name in value:
                    if name not in class_names:
                        raise unknown(f"class in {file}:", name, class_names or ["(the source has none)"])
                value = sorted(value.items())
            values[key] = _frozen(value)
        return cls(**values)

    @property
    def identity(self) -> dict[str, Any] | None:
        """What differs from the defaults."""
        return {key: value for key, value in vars(self).items() if value != getattr(Words, key)} or None

    def word(self, class_name: str) -> str:
        """What a prompt calls this class."""
        return dict(self.classes).get(class_name, class_name)

    def colour(self, class_name: str) -> tuple[int, int, int] | None:
        """The colour that the ControlNet knows this class by, if any."""
        known = (colour for names, colour in _ADE20K_COLOURS.items() if class_name.lower() in names)
        return dict(self.colours).get(class_name) or next(known, None)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_colour(value: object) -> bool:
    return isinstance(value, list) and len(value) == 3 and all(type(part) is int and 0 <= part < 256 for part in value)


def _is_list_of_texts(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_text, value))


def _is_table_of(is_valid: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda value: isinstance(value, dict) and all(map(is_valid, value.values()))


# For each key of a file: what it takes, and the test of that.
_LIST = "a list of one or more texts", _is_list_of_texts
_RULES: dict[str, tuple[str, Callable[[object], bool]]] = {
    "start": ("text", _is_text),
    "locations": _LIST,
    "extended_locations": _LIST,
    "traffic": _LIST,
    "conditions": _LIST,
    "classes": ("a table from class names to words", _is_table_of(_is_text)),
    "colours": ("a table from class names to [red, green, blue]", _is_table_of(_is_colour)),
}


def _frozen(value: Any) -> Any:
    """With tuples in place of lists, so that the settings can be hashed."""
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
