"""A user's function that builds a network, named as `net.py:build` or `module:build`."""

import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

from torch import nn

from dataforge.core.errors import UsageError, unknown
from dataforge.core.hashing import digest
from dataforge.evaluation.networks.foreign import in_users_code


def is_factory(name: str) -> bool:
    """Whether a value of `model` names a function."""
    return bool(re.fullmatch(r"(.+\.py|[\w.]+):\w+", name)) and not Path(name).expanduser().exists()


def build_network(name: str) -> nn.Module:
    """Imports the function that `name` names, and calls it."""
    place, _, function = name.rpartition(":")
    _make_importable(Path.cwd())
    with in_users_code(f"Cannot import `model` {name}."):
        module = _import_file(Path(place).expanduser()) if place.endswith(".py") else _import_module(place)
    if not callable(getattr(module, function, None)):
        public = [one for one, value in vars(module).items() if callable(value) and not one.startswith("_")]
        raise unknown(f"function of {place}:", function, public)
    with in_users_code(f"Cannot build `model` {name}, which is called without arguments."):
        network = getattr(module, function)()
    if not isinstance(network, nn.Module):
        raise UsageError(f"`model` {name} must return a torch.nn.Module, not {type(network).__name__}.")
    return network


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # it is there, and lacks something itself
        raise UsageError(f"Cannot import `model` {name}: {error}. For a file, give its path, ending in .py.") from None


def _import_file(path: Path) -> ModuleType:
    """Runs the file as a module that can import its neighbours. Within a package, relative imports work too."""
    if not path.is_file():
        raise UsageError(f"`model` names the file {path}, which does not exist.")
    path = path.absolute()
    root, packages = path.parent, list[str]()
    while (root / "__init__.py").is_file():
        root, packages = root.parent, [root.name, *packages]
    _make_importable(root)
    _make_importable(path.parent)
    # A name of its own, since two files may both be net.py.
    name = ".".join([*packages, f"{path.stem.replace('.', '_')}_{digest(str(path))[:8]}"])
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _make_importable(folder: Path) -> None:
    """Comes last on the path, so that a user's file hides no library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
