"""`details.npz`: a report's measurements, from which it can be joined with others.

It holds NumPy arrays, and one of JSON text that lists the rest. Nothing in it is pickled.
"""

import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dataforge.core.classes import LabelClass
from dataforge.core.errors import UsageError
from dataforge.evaluation.results import Example, Measurement, Result, ScoredSet

DETAILS = "details.npz"
_FORMAT_VERSION = 1


def details_file(results: Sequence[Result]) -> bytes:
    """The bytes of the file."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> str:
        arrays[name := f"array{len(arrays)}"] = array
        return name

    def measurement_json(measured: Measurement) -> dict[str, Any]:
        fields = {name: value for name, value in vars(measured).items() if not isinstance(value, np.ndarray)}
        return fields | {"arrays": {name: set_aside(one) for name, one in vars(measured).items() if name not in fields}}

    index = {
        "format_version": _FORMAT_VERSION,
        "sets": {result.data.name: vars(result.data) for result in results},
        "results": [
            vars(result)
            | {
                "data": result.data.name,
                "measurements": {task: measurement_json(one) for task, one in result.measurements.items()},
            }
            for result in results
        ],
    }
    buffer = io.BytesIO()
    np.savez(buffer, index=np.frombuffer(json.dumps(index).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def read_details(report: str) -> list[Result]:
    """The results of the report in that folder, or of which that is a file."""
    path = Path(report).expanduser()
    folder = path.parent if path.is_file() else path
    if not (folder / DETAILS).is_file():
        if (folder / "report.json").is_file():
            raise UsageError(
                f"`join` {report} has no {DETAILS}. Copy its whole folder or, if it is old, score it again."
            )
        raise UsageError(f"`join` {report} holds no finished report of `dataforge eval`.")
    try:
        with np.load(folder / DETAILS, allow_pickle=False) as arrays:
            index = json.loads(arrays["index"].tobytes())
            if index["format_version"] != _FORMAT_VERSION:
                raise UsageError(f"`join` {report} has format {index['format_version']}. Upgrade dataforge to read it.")
            sets = {name: _scored_set(fields) for name, fields in index["sets"].items()}
            return [_result(fields, sets, arrays) for fields in index["results"]]
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UsageError(f"{folder / DETAILS} is damaged. Copy it again, or score that report again.") from None


def _scored_set(fields: dict[str, Any]) -> ScoredSet:
    classes = [LabelClass(name, (int(red), int(green), int(blue))) for name, (red, green, blue) in fields["classes"]]
    return dataclasses.replace(ScoredSet(**fields), classes=classes)


def _result(fields: dict[str, Any], sets: Mapping[str, ScoredSet], arrays: Mapping[str, np.ndarray]) -> Result:
    measurements = {}
    for task, stored in fields["measurements"].items():
        own_arrays: dict[str, Any] = {name: arrays[key] for name, key in stored.pop("arrays").items()}
        examples = [Example(*example) for example in stored.pop("examples")]
        measurements[task] = Measurement(**stored, **own_arrays, examples=examples)
    return dataclasses.replace(Result(**fields), data=sets[fields["data"]], measurements=measurements)
