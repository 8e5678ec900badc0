"""Stable hashes, and the random generators that derive from them."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """SHA-256, in hex, of any values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def generator(*parts: Any) -> np.random.Generator:
    """A generator that depends on `parts` alone: never on order, batch, worker or device."""
    return np.random.Generator(np.random.PCG64(int(digest(*parts)[:32], 16)))
