"""The innermost loop of a matrix product: a few rows times a few vectors of columns, summed in registers.

A library's product would cost a call and a repacking for each of the small matrices that `winograd` has in its cache.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dataforge_kernels.prefetching import emit_prefetch
from dataforge_kernels.vectors import FLOATS, LANES, address, call, intrinsic, repeated

_PAIRS = ir.VectorType(ir.IntType(32), LANES)  # two bfloat16 in each lane


def multiplier(rows: int, vectors: int) -> Callable[..., None]:
    """A Numba function that writes `rows` rows of left @ right, each of `vectors` x `LANES` columns.

    Its arguments are three flat arrays, each with the offset of its first element, and then four numbers:
    - `left` has rows of `depth` values, `left_stride` apart.
    - `right` is packed, depth x columns. In bfloat16 it is depth/2 x columns x 2.
    - `out` is float32, with rows `out_stride` apart.
    - `ahead` is the offset in `right` from which one cache line per step is prefetched.
    """

    @intrinsic
    def multiply(
        typing_context: Any,
        left: Any,
        left_at: Any,
        right: Any,
        right_at: Any,
        out: Any,
        out_at: Any,
        left_stride: Any,
        out_stride: Any,
        depth: Any,
        ahead: Any,
    ) -> Any:
        paired = left.dtype == types.uint16
        operand = _PAIRS if paired else FLOATS

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            number = cgutils.intp_t
            left_start = address(context, builder, left, *arguments[0:2])
            right_start = address(context, builder, right, *arguments[2:4])
            out_start = address(context, builder, out, *arguments[4:6])
            left_stride, out_stride, depth, ahead = arguments[6:]
            ahead_start = address(context, builder, right, arguments[2], ahead)

            def row_of(start: Any, stride: Any, row: int, element: Any) -> Any:
                return builder.bitcast(builder.gep(start, [builder.mul(stride, number(row))]), element.as_pointer())

            def multiply_add(total: Any, factor: Any, column: Any) -> Any:
                if paired:
                    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, total, factor, column)
                return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, factor, column, total)

            left_rows = [row_of(left_start, left_stride, row, operand.element) for row in range(rows)]
            right_vectors = builder.bitcast(right_start, operand.as_pointer())
            sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(vectors)] for _ in range(rows)]
            with cgutils.for_range(builder, builder.lshr(depth, number(int(paired)))) as step:
                emit_prefetch(builder, builder.gep(builder.bitcast(ahead_start, operand.as_pointer()), [step.index]))
                first = builder.gep(right_vectors, [builder.mul(step.index, number(vectors))])
                columns = [builder.load(builder.gep(first, [number(i)]), align=4) for i in range(vectors)]
                for left_row, totals in zip(left_rows, sums):
                    factor = repeated(builder, builder.load(builder.gep(left_row, [step.index])))
                    for total, column in zip(totals, columns):
                        builder.store(multiply_add(builder.load(total), factor, column), total)
            for row, totals in enumerate(sums):
                out_row = row_of(out_start, out_stride, row, FLOATS)
                for i, total in enumerate(totals):
                    builder.store(builder.load(total), builder.gep(out_row, [number(i)]), align=4)

        number = types.intp
        return types.void(left, number, right, number, out, number, number, number, number, number), generate

    return multiply
