"""The call that makes a set, for its card. It holds no path: a word in capitals stands for each."""

from pathlib import Path
from typing import Any

from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.engine.options import JobOptions
from dataforge.kinds.base import Kind
from dataforge.settings import Option
from dataforge.shards.manifest import Manifest

_DECIDING_OPTIONS = (
    *("labels", "classes", "ignore", "threshold", "image_suffix", "label_suffix", "white_level"),
    *("resize", "crop", "seed", "limit", "subset_seed", "format"),
)
_PATH_FORMS = {"DIR", "FILE", "FOLDER", "PATH"}


def call_for(kind: Kind, options: JobOptions, manifest: Manifest) -> str:
    """`dataforge.generate` as Python text, with the options that differ from their defaults."""
    arguments = [repr(kind.name), "INPUT", "FOLDER"]
    if len(manifest.kinds) == 1:  # else INPUT is a set, which has its split and its layout
        arguments += [f"layout={manifest.layout!r}"] if manifest.layout in LAYOUTS else []
        arguments.append(f"split={manifest.split!r}")
    # A variant inherits options that only its siblings use, and records those as None.
    used = [name for name in kind.options() if manifest.kinds[-1].get(name, name) is not None]
    for settings, names in ((kind, used), (options, _DECIDING_OPTIONS)):
        for name in names:
            if (value := getattr(settings, name)) != settings.options()[name].default:
                arguments.append(f"{name}={_written(settings.options()[name], value)}")
    return f"dataforge.generate({', '.join(arguments)})"


def _written(option: Option, value: Any) -> str:
    values = list(value) if type(value) is tuple else [value]
    forms = (option.metavar or "").split("|")  # such as vgg19|compact|PATH
    if (set(forms) & _PATH_FORMS and value not in forms) or any(map(_is_path, values)):
        return option.name.upper()
    plain = [one if type(one) in (bool, int, float, type(None)) else str(one) for one in values]
    return repr(plain[0] if len(plain) == 1 else plain)


def _is_path(value: Any) -> bool:
    """Text that names a model may be a hub's id, which has a slash too, or a path."""
    if not isinstance(value, str):
        return isinstance(value, Path)
    return value.startswith(("/", "~", ".")) or (("/" in value or "." in value) and Path(value).exists())
