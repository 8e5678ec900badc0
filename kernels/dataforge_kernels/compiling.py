"""Numba's disk cache, made safe to share between jobs that start at the same moment."""

import hashlib
import types
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba import njit


def cached(function: Callable[..., None], variant: object = "", **options: Any) -> Callable[..., None]:
    """`function` compiled, with a cache entry of its own for this `variant` and this kind of CPU.

    Numba numbers a function's versions in one index, without a lock. Two processes that save different versions
    at once can take the same number, and one would then load the other's code ever after.
    """
    cpu = hashlib.sha256((binding.get_host_cpu_name() + binding.get_host_cpu_features().flatten()).encode())
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}{variant}_{cpu.hexdigest()[:8]}"
    return njit(cache=True, nogil=True, **options)(copy)
