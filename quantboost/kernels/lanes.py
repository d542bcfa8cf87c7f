"""Short float32 vectors for kernels. LLVM maps them onto whatever registers the CPU has.

numba vectorises loops, but not `histogram[bin] += row_vector`, which is where boosting spends its
time. A `Lanes` value supports + - * / with another of its width.

Each `@intrinsic` is called at compile time with numba's typing context and its arguments' types,
and returns a signature and a function that emits the instructions. Kernels leave out that first
argument. Arrays must be contiguous, offsets are flat, and nothing checks bounds or dtypes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from quantboost.kernels.compiled import step

WIDTH = 16  # lanes in a full vector, which fills one cache line
_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4  # also the only alignment assumed, so that any offset is allowed
_INT = ir.IntType(32)

# The arguments of llvm.prefetch.
_FOR_READING = _INT(0)
_KEEP_IN_EVERY_CACHE = _INT(3)
_DATA_CACHE = _INT(1)


class Lanes(types.Type):
    """numba's type for a vector of `width` float32 numbers."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.vector = ir.VectorType(ir.FloatType(), width)
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros of a `shape` that start on a cache line, so that no vector straddles two."""
    size = _FLOAT_BYTES * int(np.prod(shape))
    raw = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    first = -raw.ctypes.data % _CACHE_LINE_BYTES
    return raw[first : first + size].view(np.float32).reshape(shape)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    """The address of a vector, for an intrinsic whose first arguments are array and offset."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), lanes.vector.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """`array[offset : offset + width]` as lanes. `width` must be a constant."""
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args, lanes)
        return builder.load(pointer, align=_FLOAT_BYTES)

    return lanes(array, offset, width), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array[offset : offset + width] = lanes`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, lanes)
        builder.store(args[2], pointer, align=_FLOAT_BYTES)

    return types.void(array, offset, lanes), generate


@intrinsic
def add_at(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array[offset : offset + width] += lanes`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, lanes)
        before = builder.load(pointer, align=_FLOAT_BYTES)
        builder.store(builder.fadd(before, args[2]), pointer, align=_FLOAT_BYTES)

    return types.void(array, offset, lanes), generate


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, width: Any) -> Any:
    """`value` in each of `width` lanes. `width` must be a constant."""
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], signature.args[0], types.float32)
        first = builder.insert_element(lanes.vector(None), number, _INT(0))
        all_from_lane_zero = ir.VectorType(_INT, lanes.width)(None)
        return builder.shuffle_vector(first, first, all_from_lane_zero)

    return lanes(value, width), generate


@intrinsic(prefer_literal=True)
def blend(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes whose bit is set in the constant `mask`, and `other` elsewhere."""
    bits = [(mask.literal_value >> lane) & 1 for lane in range(chosen.width)]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        condition = ir.VectorType(ir.IntType(1), len(bits))(bits)
        return builder.select(condition, args[1], args[2])

    return chosen(mask, chosen, other), generate


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    """The square root of each of the `lanes`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(lanes.vector, [lanes.vector])
        name = f"llvm.sqrt.v{lanes.width}f32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, args)

    return lanes(lanes), generate


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic on two vectors of one width, from `emit(builder, left, right)`."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *args)

        return left(left, right), generate

    return operation


# The larger in each lane, and the second where either is NaN.
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
# 1 in the lanes where the first is below the second, and 0 elsewhere.
is_less = _binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch `array[offset]`, which will be needed soon."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, Lanes(1))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _FOR_READING, _KEEP_IN_EVERY_CACHE, _DATA_CACHE])

    return types.void(array, offset), generate


def _define(symbol: Any, instruction: str) -> None:
    """Make the operator `symbol` compile to an LLVM `instruction` between vectors."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        # "contract" lets a multiplication and an addition fuse into one instruction.
        return getattr(builder, instruction)(left, right, flags=["contract"])

    operation = _binary(emit)

    @overload(symbol, jit_options={"forceinline": True}, strict=False)
    def _on_lanes(left: Any, right: Any) -> Any:
        if isinstance(left, Lanes) and left == right:
            return lambda left, right: operation(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@step
def clear(array: np.ndarray) -> None:
    """Zero a contiguous `array` whose size is a multiple of WIDTH."""
    for offset in range(0, array.size, WIDTH):
        store(array, offset, splat(0, WIDTH))
