"""Any field of a kind's settings as JSON, so that it can be hashed and recorded."""

import dataclasses
import enum
import hashlib
import os
import pickle
from collections.abc import Mapping, Set
from typing import Any


def as_json(value: Any) -> Any:
    """Equal for equal values, in any process. What is large, private or opaque is given by its hash."""
    if isinstance(value, enum.Enum):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [as_json(part) for part in value]
    if isinstance(value, Set):
        return sorted(map(as_json, value), key=repr)
    if isinstance(value, Mapping):
        return {str(name): as_json(part) for name, part in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return as_json({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if isinstance(value, os.PathLike):
        return _hashed(os.fsencode(value))
    if hasattr(value, "state_dict"):  # a network
        return _hashed(repr(as_json(value.state_dict())).encode())
    if hasattr(value, "tolist"):  # an array or a tensor
        return _hashed(repr(value.tolist()).encode())
    if hasattr(value, "__code__"):  # a function, with the values that it has captured
        captured = [cell.cell_contents for cell in value.__closure__ or () if cell.cell_contents is not value]
        constants = [constant for constant in value.__code__.co_consts if not hasattr(constant, "co_code")]
        parts = as_json([value.__code__.co_names, constants, captured, value.__defaults__])
        return f"{value.__name__} {_hashed(value.__code__.co_code + repr(parts).encode())}"
    return _hashed(pickle.dumps(value))


def _hashed(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()[:16]}"
