"""SIMD vectors of float32 as a Numba type, for loops that LLVM would not keep in registers by itself.

Arrays are addressed by flat offsets, in elements, and nothing is checked. bfloat16 is stored as uint16.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, overload, register_model

from dataforge_kernels.compiling import cpu_features

intrinsic: Callable[..., Any] = numba_intrinsic  # its functions are called without their first argument

LANES = 16 if "avx512f" in cpu_features() else 8 if "avx" in cpu_features() else 4
REGISTERS = 32 if cpu_features() & {"avx512f", "neon"} else 16
HAS_BFLOAT16 = "avx512bf16" in cpu_features()
HAS_MATRIX_UNITS = "amx-bf16" in cpu_features()  # which PyTorch uses, and which are far faster than vectors

_INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_FUSABLE = ("contract",)  # lets a product and a sum become one instruction


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_vector = _Vector()


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """In LLVM: the pointer to an array's element."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def repeated(builder: Any, value: Any) -> Any:
    """In LLVM: a vector with `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, _INTS([0] * LANES))


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """In LLVM: a call of one of its intrinsics."""
    declared = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), arguments)


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _INTS(list(range(LANES))), repeated(builder, builder.trunc(count, _INT)))


@intrinsic
def load(typing_context: Any, array: Any, offset: Any, count: Any) -> Any:
    """The vector at `offset`. If `count` is under `LANES`, only so many are read, and the rest are 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(address(context, builder, array, *arguments[:2]), FLOATS.as_pointer())
        result = cgutils.alloca_once(builder, FLOATS)
        with builder.if_else(builder.icmp_signed(">=", arguments[2], cgutils.intp_t(LANES))) as (whole, partial):
            with whole:
                builder.store(builder.load(pointer, align=4), result)
            with partial:
                masked = pointer, _INT(4), _first_lanes(builder, arguments[2]), FLOATS(None)
                builder.store(call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, *masked), result)
        return builder.load(result)

    return _vector(array, types.intp, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Writes the first `count` lanes at `offset`. An array of bfloat16 gets all lanes, rounded."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, values = address(context, builder, array, *arguments[:2]), arguments[3]
        if array.dtype == types.uint16:
            halves = ir.VectorType(ir.IntType(16), LANES)
            rounded = call(builder, "llvm.x86.avx512bf16.cvtneps2bf16.512", halves, values)
            builder.store(rounded, builder.bitcast(pointer, halves.as_pointer()), align=2)
            return
        pointer = builder.bitcast(pointer, FLOATS.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", arguments[2], cgutils.intp_t(LANES))) as (whole, partial):
            with whole:
                builder.store(values, pointer, align=4)
            with partial:
                masked = values, pointer, _INT(4), _first_lanes(builder, arguments[2])
                call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *masked)

    return types.void(array, types.intp, types.intp, _vector), generate


@intrinsic
def filled(typing_context: Any, value: Any) -> Any:
    """The vector with `value` in every lane."""
    return _vector(types.float32), lambda context, builder, signature, arguments: repeated(builder, arguments[0])


@intrinsic
def maximum(typing_context: Any, first: Any, second: Any) -> Any:
    """Lane by lane. A NaN in `first` stays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), arguments[1], arguments[0])

    return _vector(_vector, _vector), generate


@intrinsic
def permuted(typing_context: Any, vector: Any, lanes: Any, offset: Any) -> Any:
    """The lanes of `vector` in another order, which the int32 array `lanes` gives from `offset` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(address(context, builder, lanes, *arguments[1:]), _INTS.as_pointer())
        order, result = builder.load(pointer, align=4), FLOATS(ir.Undefined)
        if LANES == 16:
            return call(builder, "llvm.x86.avx512.permvar.sf.512", FLOATS, arguments[0], order)
        if "avx2" in cpu_features():
            return call(builder, "llvm.x86.avx2.permps", FLOATS, arguments[0], order)
        for lane in map(_INT, range(LANES)):
            value = builder.extract_element(arguments[0], builder.extract_element(order, lane))
            result = builder.insert_element(result, value, lane)
        return result

    return _vector(_vector, lanes, types.intp), generate


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    """For two vectors, or a number and a vector."""

    @intrinsic
    def lane_by_lane(typing_context: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FUSABLE)

        return _vector(_vector, _vector), generate

    @overload(function, strict=False)
    def choose(left: Any, right: Any) -> Any:
        if left == right == _vector:
            return lambda left, right: lane_by_lane(left, right)
        if isinstance(left, types.Number) and right == _vector:
            return lambda left, right: lane_by_lane(filled(left), right)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
