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
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

from dataforge.core.errors import UsageError, unknown, unknown_option
from dataforge.core.size import Size

REQUIRED: Any = dataclasses.MISSING  # as an option's default


def option(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    metavar: str | None = None,
) -> Any:
    """Declares a field that users may set: as a flag, as a recipe's key, and as a keyword.

    Its type is `int`, `float`, `bool`, `str`, `Path`, `Size` or a `Literal`. `X | None` may be left unset, and
    `tuple[X, ...]` is repeatable. Numbers must lie from `low` to `high`. `metavar` stands for the value in the help.

    Example:
        bits: int = option(3, "Bits to keep.", low=1, high=8)
    """
    metadata = {"help": help, "low": low, "high": high, "metavar": metavar}
    return dataclasses.field(default=default, metadata=metadata)


def derived(default: Any) -> Any:
    """Declares a field that the program fills in from the options, and that adds nothing to a kind's identity."""
    return dataclasses.field(default=default, metadata={"derived": True})


@dataclasses.dataclass(frozen=True)
class Option:
    """All that is known of one field that was declared with `option`."""

    name: str
    type: Any  # without `| None`; for a repeatable option, the type of one value
    repeatable: bool
    default: Any
    help: str
    low: float | None
    high: float | None
    metavar: str | None

    def convert(self, value: Any) -> Any:
        """`value` as the option's own type, or a tuple of those. Raises `UsageError` if it is none, or out of range."""
        if value is None and self.default is None:
            return None
        if not self.repeatable:
            return self._convert_one(value)
        values = value if isinstance(value, list | tuple) else [value]
        return tuple(self._convert_one(one) for one in values)

    def _convert_one(self, value: Any) -> Any:
        if get_origin(self.type) is Literal:
            if value not in get_args(self.type):
                raise unknown(f"`{self.name}`", str(value), get_args(self.type))
            return value
        parser = _PARSERS[self.type]
        try:
            parsed = parser.parse(value)
        except (TypeError, ValueError):
            raise UsageError(f"`{self.name}` takes {parser.takes}, not {value!r}.") from None
        if self.low is not None and parsed < self.low:
            raise UsageError(f"`{self.name}` must be at least {self.low:.16g}, not {value}.")
        if self.high is not None and parsed > self.high:
            raise UsageError(f"`{self.name}` must be at most {self.high:.16g}, not {value}.")
        return parsed


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A dataclass whose options are converted and checked when it is made."""

    def __post_init__(self) -> None:
        for name, spec in self.options().items():
            object.__setattr__(self, name, spec.convert(getattr(self, name)))

    @classmethod
    def options(cls) -> dict[str, Option]:
        """Its options by name, in the order of the fields."""
        return _options_of(cls)  # type: ignore[arg-type]

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Like the constructor, but an unknown or missing name is a `UsageError`."""
        for name in values:
            if name not in cls.options():
                raise unknown_option(name, cls.options())
        for name, spec in cls.options().items():
            if spec.default is REQUIRED and name not in values:
                raise UsageError(f"`{name}` is required: {spec.help}")
        return cls(**values)

    def values(self) -> dict[str, Any]:
        """Each option's value, by name."""
        return {name: getattr(self, name) for name in self.options()}


@functools.cache
def _options_of(cls: type) -> dict[str, Option]:
    options = {}
    for field in dataclasses.fields(cls):
        if "help" not in field.metadata:
            continue
        hint = _type_of(cls, field)
        alternatives = [one for one in get_args(hint) if one is not type(None)]
        if get_origin(hint) in (types.UnionType, typing.Union) and len(alternatives) == 1:
            hint = alternatives[0]
        repeatable = get_origin(hint) is tuple and get_args(hint)[1:] == (...,)
        if repeatable:
            hint = get_args(hint)[0]
        if get_origin(hint) is not Literal and hint not in _PARSERS:
            raise UsageError(
                f"The option '{field.name}' of {cls.__name__} has the type {field.type}. An option is an int, float, "
                "bool, str, Path or Literal, or tuple[X, ...] of one of those."
            )
        options[field.name] = Option(field.name, hint, repeatable, field.default, **field.metadata)
    return options


def _type_of(cls: type, field: dataclasses.Field[Any]) -> Any:
    """Evaluates one field's annotation, which `from __future__ import annotations` leaves as text.

    The other fields are left alone, since their types may be imported for a type checker only.
    """
    if not isinstance(field.type, str):
        return field.type
    owner = next(base for base in cls.__mro__ if field.name in getattr(base, "__annotations__", {}))
    alone = type(owner.__name__, (), {"__annotations__": {field.name: field.type}, "__module__": owner.__module__})
    try:
        return typing.get_type_hints(alone, localns={"Path": Path, "Literal": Literal})[field.name]
    except NameError as error:
        raise UsageError(f"The type of the option '{field.name}' of {cls.__name__} is unknown: {error}.") from None


def _whole_number(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise TypeError
    return int(value)


def _number(value: Any) -> float:
    """Also takes a fraction, such as 1/15."""
    numerator, _, denominator = str(value).partition("/")
    divisor = float(denominator or 1)
    if divisor == 0 or not math.isfinite(number := float(numerator) / divisor):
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


def _path(value: Any) -> Path:
    """Absolute, since workers may have another working folder."""
    return Path(_text(value)).expanduser().absolute()


def _size(value: Any) -> Size:
    sides = value.lower().split("x") if isinstance(value, str) else value
    size = Size(*map(_whole_number, sides))
    if min(size) < 1:
        raise ValueError
    return size


class _Parser(NamedTuple):
    takes: str  # for the error
    parse: Callable[[Any], Any]  # raises TypeError or ValueError


_PARSERS: dict[type, _Parser] = {
    int: _Parser("a whole number", _whole_number),
    float: _Parser("a number", _number),
    bool: _Parser("true or false", _switch),
    str: _Parser("a name or a path", _text),
    Path: _Parser("a path", _path),
    Size: _Parser("a size such as 1024x512", _size),
}
