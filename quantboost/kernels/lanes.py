"""Short float32 vectors for kernels. LLVM maps them onto whatever registers the CPU has.

numba vectorises loops, but not `histogram[bin] += row_vector`, which is where boosting spends its
time. A `Lanes` value supports + - * / with another of its width.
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

WIDTH = 16
_ALIGNMENT = 64
_INT = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        self.vector = ir.VectorType(ir.FloatType(), width)
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    size = 4 * int(np.prod(shape))
    raw = np.zeros(size + _ALIGNMENT, np.uint8)
    first = -raw.ctypes.data % _ALIGNMENT
    return raw[first : first + size].view(np.float32).reshape(shape)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), lanes.vector.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """`width` numbers of a contiguous array, from a flat offset."""
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, lanes), align=4)

    return lanes(array, offset, width), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, lanes), align=4)

    return types.void(array, offset, lanes), generate


@intrinsic
def add_at(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array[offset : offset + width] += lanes`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, lanes)
        builder.store(builder.fadd(builder.load(pointer, align=4), args[2]), pointer, align=4)

    return types.void(array, offset, lanes), generate


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, width: Any) -> Any:
    """One number in every lane."""
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = context.cast(builder, args[0], signature.args[0], types.float32)
        first = builder.insert_element(lanes.vector(None), number, _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes.width)(None))

    return lanes(value, width), generate


@intrinsic(prefer_literal=True)
def blend(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes whose bit is set in the constant `mask`, and `other` elsewhere."""
    bits = [mask.literal_value >> lane & 1 for lane in range(chosen.width)]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(ir.VectorType(ir.IntType(1), len(bits))(bits), args[1], args[2])

    return chosen(mask, chosen, other), generate


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(lanes.vector, [lanes.vector])
        name = f"llvm.sqrt.v{lanes.width}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return lanes(lanes), generate


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda context, builder, signature, args: emit(builder, *args)

    return operation


maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
# 1 where the comparison holds, and 0 elsewhere.
is_less = _binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch an element that will be needed soon."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, Lanes(1))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])  # read, keep, data

    return types.void(array, offset), generate


def _define(symbol: Any, instruction: str) -> None:
    operation = _binary(
        lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])
    )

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
    """Zero a contiguous array whose size is a multiple of WIDTH."""
    for offset in range(0, array.size, WIDTH):
        store(array, offset, splat(0, WIDTH))
