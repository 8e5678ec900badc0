"""Robustness datasets for semantic segmentation, as WebDataset shards."""

import importlib
from typing import TYPE_CHECKING, Any

from dataforge.core.errors import DataforgeError, IncompleteError, SampleError, UsageError
from dataforge.core.version import __version__
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.kinds.corrupt.settings import Corrupt
from dataforge.kinds.diffusion.settings import Diffusion
from dataforge.kinds.eed.settings import EED
from dataforge.kinds.original import Original
from dataforge.kinds.shuffle.settings import Shuffle
from dataforge.kinds.voronoi.settings import Voronoi
from dataforge.ops.corruptions.suite import Corruption, Suite
from dataforge.settings import option

if TYPE_CHECKING:
    from dataforge import testing as testing
    from dataforge import transforms as transforms
    from dataforge.core.sample import Sample
    from dataforge.engine.api import generate, generate_recipe
    from dataforge.evaluation.api import evaluate
    from dataforge.kinds.in_memory import apply
    from dataforge.shards.dataset import ShardDataset
    from dataforge.shards.stream import ShardStream
    from dataforge.training.api import train, train_stylizer

# Imported on first use, so that the command line starts at once.
_LATE = {
    "Sample": "core.sample",
    "ShardDataset": "shards.dataset",
    "ShardStream": "shards.stream",
    "apply": "kinds.in_memory",
    "evaluate": "evaluation.api",
    "train": "training.api",
    "train_stylizer": "training.api",
    "generate": "engine.api",
    "generate_recipe": "engine.api",
}

__all__ = [
    "EED",
    "Context",
    "Corrupt",
    "Corruption",
    "DataforgeError",
    "Diffusion",
    "IncompleteError",
    "Kind",
    "Original",
    "Sample",
    "SampleError",
    "ShardDataset",
    "ShardStream",
    "Shuffle",
    "Suite",
    "Transform",
    "UsageError",
    "Voronoi",
    "__version__",
    "apply",
    "evaluate",
    "generate",
    "generate_recipe",
    "option",
    "train",
    "train_stylizer",
]


def __getattr__(name: str) -> Any:
    if name in ("testing", "transforms"):
        return importlib.import_module(f"dataforge.{name}")
    if name not in _LATE:
        raise AttributeError(f"module 'dataforge' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dataforge.{_LATE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
