"""A window is 32 bytes of text, which a kernel handles at once in a vector register. None of these checks bounds."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from streamfit.native.jit import Bytes
from streamfit.native.vectors import broadcast

WINDOW = 32
_BYTES, _WORD = ir.VectorType(ir.IntType(8), WINDOW), ir.IntType(64)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, _BYTES.as_pointer())


def _load(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    return builder.load(_pointer(context, builder, kind, array, start), align=1, typ=_BYTES)


def _each(builder: Any, number: Any) -> Any:
    return broadcast(builder, _BYTES, builder.trunc(number, _BYTES.element))


def _bytes_between(_context: Any, data: Any, start: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        above = builder.sub(_load(context, builder, data, values[0], values[1]), _each(builder, values[2]))
        is_between = builder.icmp_unsigned("<=", above, _each(builder, builder.sub(values[3], values[2])))
        return builder.zext(builder.bitcast(is_between, ir.IntType(WINDOW)), _WORD)

    return numba.int64(data, numba.int64, numba.int64, numba.int64), emit


def _digits_before(_context: Any, data: Any, stop: Any, count: Any, unbroken: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        def among_last(number: Any) -> Any:
            return builder.icmp_signed("<", _BYTES(list(reversed(range(WINDOW)))), _each(builder, number))

        after, before = (
            _load(context, builder, data, values[0], builder.sub(values[1], _WORD(WINDOW + gap))) for gap in (0, 1)
        )
        digits = builder.and_(builder.select(among_last(values[3]), after, before), _BYTES(15))
        digits = builder.select(among_last(values[2]), digits, _BYTES(0))
        for size in (1, 2, 4):  # join neighbours of so many digits; the lower half of a lane is the earlier one
            lanes = ir.VectorType(ir.IntType(16 * size), WINDOW // size // 2)
            both = builder.bitcast(digits, lanes)
            earlier, later = builder.and_(both, lanes(256**size - 1)), builder.lshr(both, lanes(8 * size))
            digits = builder.add(builder.mul(earlier, lanes(10**size)), later)
        eights = [builder.extract_element(digits, cgutils.int32_t(i)) for i in range(4)]
        halves = [builder.add(builder.mul(eights[i], _WORD(10**8)), eights[i + 1]) for i in (0, 2)]
        return cgutils.pack_array(builder, halves)

    return numba.types.UniTuple(numba.int64, 2)(data, numba.int64, numba.int64, numba.int64), emit


def _copy_window(_context: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        window = _load(context, builder, source, values[2], values[3])
        builder.store(window, _pointer(context, builder, target, values[0], values[1]), align=1)

    return numba.void(target, numba.int64, source, numba.int64), emit


# bytes_between(data, start, low, high): bit i is set if low <= data[start + i] <= high.
bytes_between: Callable[[Bytes, int, int, int], int] = intrinsic(_bytes_between)
# digits_before(data, stop, count, unbroken): the `count` digits that end at `stop`, as (number // 10¹⁶, number % 10¹⁶).
# The byte before the last `unbroken` of them is left out, as a decimal point must be. It reads a window and one byte.
digits_before: Callable[[Bytes, int, int, int], tuple[int, int]] = intrinsic(_digits_before)
# copy_window(target, at, source, start)
copy_window: Callable[[Bytes, int, Bytes, int], None] = intrinsic(_copy_window)
