"""Eight floats as one value in compiled loops, so that each instruction serves eight runs.

Numba leaves loops as short as ours unvectorised. These functions emit vector instructions
directly, and LLVM splits them where the processor's registers are narrower. They can be called
only from compiled code. Row ``j`` of a flat array is its entries ``8j`` to ``8j + 7``.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, get_or_insert_function
from numba.extending import intrinsic, models, register_model

from qiskit_magic_bounds.common.costs import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_PERMUTE = "llvm.x86.avx512.permvar.df.512"


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, arguments)


def _splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(
        ir.VectorType(number.type, LANES)(None), number, ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _pure(count: int, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    return _LANES(*[_LANES] * count), lambda context, builder, _, given: emit(builder, *given)


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Read a row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LANES(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """Write a row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _LANES), emit


@intrinsic
def prefetch(typing: Any, array: Any, row: Any) -> Any:
    """Ask for a row to be brought into the second-level cache, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, number = _address(context, builder, signature, arguments), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(2), number(1)])

    return types.void(array, types.intp), emit


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """Put one number into every lane."""
    return _LANES(types.float64), lambda context, builder, _, given: _splat(builder, given[0])


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    """Give ``a + b``."""
    return _pure(2, lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def mul(typing: Any, a: Any, b: Any) -> Any:
    """Give ``a·b``."""
    return _pure(2, lambda builder, a, b: builder.fmul(a, b))


@intrinsic
def mul_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Give ``c + a·b``."""
    return _pure(3, lambda builder, a, b, c: _call(builder, "fmuladd", a, b, c))


@intrinsic
def mul_sub(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Give ``c − a·b``."""
    return _pure(3, lambda builder, a, b, c: _call(builder, "fmuladd", builder.fneg(a), b, c))


@intrinsic
def nearest(typing: Any, a: Any) -> Any:
    """Round to the nearest integer."""
    return _pure(1, lambda builder, a: _call(builder, "rint", a))


def _swapped(builder: Any, value: Any, distance: int) -> Any:
    order = ir.VectorType(ir.IntType(32), LANES)([lane ^ distance for lane in range(LANES)])
    return builder.shuffle_vector(value, value, order)


@intrinsic
def exchange(typing: Any, value: Any, index: Any) -> Any:
    """Give lane ``l`` the value of lane ``l ^ index % 8``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, index = arguments
        low = builder.and_(index, index.type(LANES - 1))
        if "+avx512f" in context.codegen().magic_tuple()[2].split(","):  # one instruction
            kind = ir.VectorType(index.type, LANES)
            order = builder.xor(_splat(builder, low), kind(list(range(LANES))))
            takes = ir.FunctionType(_VECTOR, [_VECTOR, kind])
            permute = get_or_insert_function(builder.module, takes, _PERMUTE)
            return builder.call(permute, [value, order])
        for distance in (1, 2, 4):
            bit = builder.and_(low, low.type(distance))
            swaps = builder.icmp_unsigned("!=", bit, low.type(0))
            value = builder.select(swaps, _swapped(builder, value, distance), value)
        return value

    return _LANES(_LANES, types.intp), emit


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """Add up the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for distance in (4, 2, 1):
            sums = builder.fadd(sums, _swapped(builder, sums, distance))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float64(_LANES), emit


@intrinsic
def parity(typing: Any, bits: Any) -> Any:
    """Give 1 if an integer has an odd number of bits set, and otherwise 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.and_(builder.ctpop(arguments[0]), arguments[0].type(1))

    return types.intp(types.intp), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Give the position of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uintp(types.intp), emit


@intrinsic
def align_stack(typing: Any) -> Any:
    """Keep rows that do not fit the registers from straddling cache lines, which is slow."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = alloca_once(builder, _VECTOR)
        row.align = 8 * LANES
        builder.asm(ir.FunctionType(ir.VoidType(), [row.type]), "", "r", [row], side_effect=True)

    return types.void(), emit
