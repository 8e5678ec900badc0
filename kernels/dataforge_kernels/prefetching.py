"""A hint to the CPU's cache, which Numba has no function for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

_LINE = 64  # bytes


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """In LLVM: starts loading the cache line at `pointer`, which need not be valid."""
    bytes_pointer, number = cgutils.voidptr_t, cgutils.int32_t
    declared = ir.FunctionType(ir.VoidType(), [bytes_pointer, number, number, number])
    hint = builder.module.declare_intrinsic("llvm.prefetch", [bytes_pointer], declared)
    to_read, second_level, data = number(0), number(2), number(1)
    builder.call(hint, [builder.bitcast(pointer, bytes_pointer), to_read, second_level, data])


@intrinsic
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t))

    return types.void(types.uintp), generate


@njit(_nrt=False, forceinline=True)  # type: ignore[call-overload]
def prefetch(array: np.ndarray, start: int, count: int) -> None:
    """Starts loading `count` elements of a contiguous array from the flat offset `start`, and returns at once."""
    for offset in range(start * array.itemsize, (start + count) * array.itemsize, _LINE):
        _prefetch_line(array.ctypes.data + np.uintp(offset))  # type: ignore[call-arg]
