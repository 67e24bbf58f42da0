"""Single instructions and views that numba has no spelling for. None of them checks bounds."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bytes = NDArray[np.uint8]


def _multiply_wide(_context: Any, a: Any, b: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        halves = builder.lshr(product, wide(64)), product
        return cgutils.pack_array(builder, [builder.trunc(half, ir.IntType(64)) for half in halves])

    return numba.types.UniTuple(numba.uint64, 2)(numba.uint64, numba.uint64), emit


def _copy_bytes(_context: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to, origin = (
            builder.gep(context.make_array(signature.args[i])(context, builder, values[i]).data, [values[i + 1]])
            for i in (0, 2)
        )
        cgutils.raw_memcpy(builder, to, origin, values[4], 1)
        return builder.add(values[1], values[4])

    return numba.int64(target, numba.int64, source, numba.int64, numba.int64), emit


def _load_word(_context: Any, source: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])
        word = context.get_value_type(numba.int64)
        return builder.load(builder.bitcast(first, word.as_pointer()), align=1, typ=word)

    return numba.int64(source, numba.int64), emit


def _square(_context: Any, cells: Any, start: Any, size: Any) -> Any:
    kind = numba.float64[:, ::1]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flat, square = (
            context.make_array(cells)(context, builder, values[0]),
            context.make_array(kind)(context, builder),
        )
        strides = [builder.mul(values[2], flat.itemsize), flat.itemsize]
        populate_array(square, builder.gep(flat.data, [values[1]]), [values[2]] * 2, strides, flat.itemsize, None)
        return square._getvalue()

    return kind(cells, numba.int64, numba.int64), emit


def _stretch(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """The first byte of array[start : start + count], and how many there are."""
    view = context.make_array(signature.args[0])(context, builder, values[0])
    stride = functools.reduce(builder.mul, cgutils.unpack_tuple(builder, view.shape)[1:], view.itemsize)
    first = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [builder.mul(values[1], stride)])
    return first, builder.mul(values[2], stride)


def _clear(_context: Any, array: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.memset(builder, *_stretch(context, builder, signature, values), 0)

    return numba.void(array, numba.int64, numba.int64), emit


def _clear_record(_context: Any, record: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        cgutils.memset(builder, builder.bitcast(values[0], cgutils.voidptr_t), cgutils.intp_t(record.size), 0)

    return numba.void(record), emit


def _prefetch(_context: Any, array: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first, size = _stretch(context, builder, signature, values)
        hints = [cgutils.int32_t(flag) for flag in (1, 2, 1)]  # data, to be written soon
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(64)) as (at, _):
            builder.call(hint, [builder.gep(first, [at]), *hints])

    return numba.void(array, numba.int64, numba.int64), emit


# load_word(source, start): the eight bytes from `start` on, the first of them lowest.
load_word: Callable[[Bytes, int], int] = intrinsic(_load_word)
# square(cells, start, size): cells[start : start + size**2] as a square matrix, without a copy.
square: Callable[[Floats, int, int], Floats] = intrinsic(_square)
# clear(array, start, count): set array[start : start + count] to 0, whatever its type.
clear: Callable[[Any, int, int], None] = intrinsic(_clear)
# clear_record(record): set every field to 0.
clear_record: Callable[[Any], None] = intrinsic(_clear_record)
# prefetch(array, start, count): begin to load array[start : start + count] into the cache.
prefetch: Callable[[Any, int, int], None] = intrinsic(_prefetch)
# multiply_wide(a, b): the upper and the lower word of the product of two unsigned words.
multiply_wide: Callable[[np.uint64, np.uint64], tuple[np.uint64, np.uint64]] = intrinsic(_multiply_wide)
# copy_bytes(target, at, source, start, count) returns at + count.
copy_bytes: Callable[[Bytes, int, Bytes, int, int], int] = intrinsic(_copy_bytes)
# trailing_zeros(word): how many of its lowest bits are 0.
trailing_zeros: Callable[[int], int] = numbers.trailing_zeros
leading_zeros: Callable[[int], int] = numbers.leading_zeros
