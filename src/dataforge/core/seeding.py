"""Where all randomness comes from."""

from typing import Any

import numpy as np

from dataforge.core.hashing import digest


def generator(*parts: Any) -> np.random.Generator:
    """A generator that depends on `parts` alone: never on order, batch, worker or device."""
    return np.random.Generator(np.random.PCG64(int(digest(*parts)[:32], 16)))
