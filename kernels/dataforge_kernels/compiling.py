"""Numba's disk cache, made safe to share between jobs that start at the same moment."""

import functools
import hashlib
import types
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba import njit
from numba.core import codegen, config


@functools.cache
def cpu_features() -> frozenset[str]:
    """The instruction sets that Numba compiles for, by LLVM's names: this CPU's, or `NUMBA_CPU_FEATURES`."""
    chosen = getattr(config, "CPU_FEATURES", None)
    features = codegen.get_host_cpu_features() if chosen is None else chosen
    return frozenset(feature[1:] for feature in features.split(",") if feature.startswith("+"))


def cached(function: Callable[..., Any], variant: object = "", **options: Any) -> Callable[..., Any]:
    """`function` compiled, with a cache entry of its own for this `variant` and this kind of CPU.

    Numba numbers a function's versions in one index, without a lock. Two processes that save different versions
    at once can take the same number, and one would then load the other's code ever after.
    """
    cpu = hashlib.sha256(" ".join([binding.get_host_cpu_name(), *sorted(cpu_features())]).encode())
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}{variant}_{cpu.hexdigest()[:8]}"
    return njit(cache=True, nogil=True, **options)(copy)
