"""Frozen, typed settings. A class's fields are the only definition of its options.

The command line (text), recipes (TOML values) and Python (anything) all construct these classes, so
conversion and checks happen once, here.
"""

import dataclasses
import functools
import math
import numbers
import os
import types
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

from dataforge.errors import UsageError, unknown

REQUIRED: Any = dataclasses.MISSING


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    type: Any  # without `| None`; for a repeatable option, the type of one value
    repeatable: bool
    default: Any
    help: str
    low: float | None
    high: float | None
    metavar: str | None

    @property
    def flag(self) -> str:
        return flag(self.name)

    def convert(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        if self.repeatable:
            return tuple(map(self._convert_one, value if isinstance(value, list | tuple) else [value]))
        return self._convert_one(value)

    def _convert_one(self, value: Any) -> Any:
        if get_origin(self.type) is Literal:
            if value not in get_args(self.type):
                raise unknown(self.flag, str(value), get_args(self.type))
            return value
        wanted, parse = _PARSERS[self.type]
        try:
            parsed = parse(value)
        except (TypeError, ValueError):
            raise UsageError(f"{self.flag} takes {wanted}, not {value!r}.") from None
        if self.low is not None and parsed < self.low:
            raise UsageError(f"{self.flag} must be at least {self.low:g}, not {value}.")
        if self.high is not None and parsed > self.high:
            raise UsageError(f"{self.flag} must be at most {self.high:g}, not {value}.")
        return parsed


def option(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    metavar: str | None = None,
) -> Any:
    """A field that users may set. Other fields are filled in by the program."""
    metadata = {"help": help, "low": low, "high": high, "metavar": metavar}
    return dataclasses.field(default=default, metadata=metadata)


def derived(default: Any) -> Any:
    """A field that the program fills in from the options, and that adds nothing to a kind's identity."""
    return dataclasses.field(default=default, metadata={"derived": True})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        for name, spec in self.options().items():
            object.__setattr__(self, name, spec.convert(getattr(self, name)))

    @classmethod
    def options(cls) -> dict[str, Option]:
        return _options_of(cls)  # type: ignore[arg-type]

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Like the constructor, but an unknown or missing name is a `UsageError`."""
        for name in values:
            if name not in cls.options():
                raise unknown("option", flag(name), map(flag, cls.options()))
        for name, spec in cls.options().items():
            if spec.default is REQUIRED and name not in values:
                raise UsageError(f"{spec.flag} is required: {spec.help}")
        return cls(**values)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.options()}


@functools.cache
def _options_of(cls: type) -> dict[str, Option]:
    options = {}
    for field in dataclasses.fields(cls):
        if "help" not in field.metadata:
            continue
        hint: Any = field.type
        if type(None) in get_args(hint):
            hint = get_args(hint)[0]
        repeatable = isinstance(hint, types.GenericAlias)
        hint = get_args(hint)[0] if repeatable else hint
        options[field.name] = Option(field.name, hint, repeatable, field.default, **field.metadata)
    return options


def _whole_number(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise TypeError
    return int(value)


def _number(value: Any) -> float:
    numerator, _, denominator = str(value).partition("/")
    if float(denominator or 1) == 0 or not math.isfinite(number := float(numerator) / float(denominator or 1)):
        raise ValueError
    return number


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError
    return value


def _text(value: Any) -> str:
    if not isinstance(text := os.fspath(value), str) or not text:
        raise ValueError
    return text


def _size(value: Any) -> Size:
    size = Size(*map(_whole_number, value.lower().split("x") if isinstance(value, str) else value))
    if min(size) < 1:
        raise ValueError
    return size


_PARSERS: dict[type, tuple[str, Any]] = {
    int: ("a whole number", _whole_number),
    float: ("a number", _number),
    bool: ("true or false", _switch),
    str: ("a name or a path", _text),
    Size: ("a size such as 1024x512", _size),
}
