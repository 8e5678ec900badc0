"""Robustness datasets for semantic segmentation, as WebDataset shards."""

import importlib
from typing import TYPE_CHECKING, Any

from dataforge.errors import DataforgeError, IncompleteError, SampleError, UsageError
from dataforge.kinds import EED, Corrupt, Diffusion, Original, Shuffle, Voronoi
from dataforge.version import __version__

if TYPE_CHECKING:
    from dataforge.engine.api import generate, generate_recipe
    from dataforge.evaluation.api import evaluate
    from dataforge.kinds.in_memory import apply
    from dataforge.shards.dataset import ShardDataset
    from dataforge.shards.stream import ShardStream
    from dataforge.training.api import train, train_stylizer

# Imported on first use, so that the command line starts at once.
_LATE = {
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
    "Corrupt",
    "DataforgeError",
    "Diffusion",
    "IncompleteError",
    "Original",
    "SampleError",
    "ShardDataset",
    "ShardStream",
    "Shuffle",
    "UsageError",
    "Voronoi",
    "__version__",
    "apply",
    "evaluate",
    "generate",
    "generate_recipe",
    "train",
    "train_stylizer",
]


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'dataforge' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dataforge.{_LATE[name]}"), name)
