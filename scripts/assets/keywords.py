"""Writes `core/keywords.py` from the settings classes, so that editors and type checkers know every option.

python -m scripts.assets.keywords
"""

import textwrap
from pathlib import Path
from typing import Literal, get_args, get_origin

from dataforge.core.size import Size
from dataforge.engine.options import JobOptions, RunOptions
from dataforge.evaluation.options import EvalOptions
from dataforge.kinds.registry import KINDS
from dataforge.settings import REQUIRED, Option, Settings
from dataforge.training.options import StylizerOptions, TrainOptions

FILE = Path(__file__).parents[2] / "src/dataforge/core/keywords.py"

_HEAD = '''"""The keywords of the public functions, for editors and type checkers.

Written by `python -m scripts.assets.keywords`. Change the settings classes, and run that again.
"""

# fmt: off
from collections.abc import Sequence
from os import PathLike
from typing import Literal, Required, TypedDict

Text = str | PathLike[str]
Sides = str | tuple[int, int]  # "1024x512", or the width and the height
'''
_TYPES = {int: "int", float: "float", bool: "bool", str: "Text", Path: "Text", Size: "Sides"}


def source() -> str:
    return "\n\n".join(
        [
            _HEAD,
            _typed_dict("GenerateKeywords", [JobOptions, RunOptions, *KINDS.values()], named=("input", "output")),
            _typed_dict("TrainKeywords", [TrainOptions]),
            _typed_dict("StylizerKeywords", [StylizerOptions]),
            _typed_dict("EvaluateKeywords", [EvalOptions], named=("model",)),
        ]
    )


def _typed_dict(name: str, classes: list[type[Settings]], named: tuple[str, ...] = ()) -> str:
    """The options in `named` are parameters of the function itself. Several kinds may have an option of one name."""
    owners: dict[str, dict[str, Option]] = {}
    for settings in classes:
        for option in settings.options().values():
            if option.name not in named:
                owners.setdefault(option.name, {})[getattr(settings, "name", "")] = option
    lines = [f"class {name}(TypedDict, total=False):"]
    for keyword, options in owners.items():
        hint = " | ".join(dict.fromkeys(part for option in options.values() for part in _types(option)))
        if any(option.default is REQUIRED for option in options.values()):
            hint = f"Required[{hint}]"
        help = " ".join(f"{kind}: {option.help}" if kind else option.help for kind, option in options.items())
        lines.append(f"    {keyword}: {hint}")
        lines += textwrap.wrap(f'"""{help}"""', 120, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines) + "\n"


def _types(option: Option) -> list[str]:
    if get_origin(option.type) is Literal:
        one = "Literal[" + ", ".join(f'"{choice}"' for choice in get_args(option.type)) + "]"
    else:
        one = _TYPES[option.type]
    return [one] + [f"Sequence[{one}]"] * option.repeatable + ["None"] * (option.default is None)


if __name__ == "__main__":
    FILE.write_text(source())
