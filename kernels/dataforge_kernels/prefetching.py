"""A hint to the CPU's cache, which Numba has no function for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

_LINE = 64  # bytes


@intrinsic
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = cgutils.voidptr_t, cgutils.int32_t
        declared = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], declared)
        to_read, second_level, data = number(0), number(2), number(1)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), to_read, second_level, data])

    return types.void(types.uintp), generate


@njit(_nrt=False)  # type: ignore[call-overload]
def prefetch(row: np.ndarray) -> None:
    """Starts loading `row`, and returns at once."""
    for offset in range(0, row.nbytes, _LINE):
        _prefetch_line(row.ctypes.data + np.uintp(offset))  # type: ignore[call-arg]
