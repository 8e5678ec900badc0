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
from dataforge.settings import REQUIRED, Option
from dataforge.training.options import AUGMENTING_KINDS, StylizerOptions, TrainOptions, augment_options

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
    kinds = {name: kind.options() for name, kind in KINDS.items()}
    generate = {"": JobOptions.options() | RunOptions.options(), **kinds}
    train = {"": TrainOptions.options(), **{name: augment_options(name) for name in AUGMENTING_KINDS}}
    return "\n\n".join(
        [
            _HEAD,
            _typed_dict("GenerateKeywords", generate, named=("input", "output")),
            *(_typed_dict(f"{KINDS[name].__name__}Keywords", {"": kinds[name]}) for name in AUGMENTING_KINDS),
            _typed_dict("TrainKeywords", train),
            _typed_dict("StylizerKeywords", {"": StylizerOptions.options()}),
            _typed_dict("EvaluateKeywords", {"": EvalOptions.options()}, named=("model",)),
        ]
    )


def _typed_dict(name: str, by_kind: dict[str, dict[str, Option]], named: tuple[str, ...] = ()) -> str:
    """`by_kind[""]` has the options of no particular kind. Those in `named` are parameters of the function itself."""
    owners: dict[str, dict[str, Option]] = {}  # by keyword, since several kinds may have an option of one name
    for kind, options in by_kind.items():
        for keyword in options:
            if keyword not in named:
                owners.setdefault(keyword, {})[kind] = options[keyword]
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
    if option.name == "ignore":  # a stored value, or a name
        one = "int | Text"
    return [one] + [f"Sequence[{one}]"] * option.repeatable + ["None"] * (option.default is None)


if __name__ == "__main__":
    FILE.write_text(source())
