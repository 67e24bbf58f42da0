"""Numbers such as 1.234,5 or 1'234.5, spelled again with a decimal point and no groups of digits."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamfit.formats.arrow.tables import texts_of_column
from streamfit.native.jit import Bytes, Ints, inner, kernel
from streamfit.native.texts import byte_at

_ZERO, _POINT, _COMMA, _SPACE, _APOSTROPHE, _NO_NUMBER = b"0., '?"


@inner
def _space_bytes(data: Bytes, at: int, end: int) -> int:
    """The size of a space or an apostrophe here, be it no-break, narrow or curly. Otherwise 0."""
    byte = byte_at(data, at)
    if byte < 0xC2:
        return 1 if byte in (_SPACE, _APOSTROPHE) else 0
    if byte == 0xC2 and at + 1 < end and byte_at(data, at + 1) == 0xA0:
        return 2
    is_punctuation = byte == 0xE2 and at + 2 < end and byte_at(data, at + 1) == 0x80
    return 3 if is_punctuation and byte_at(data, at + 2) in (0xAF, 0x99) else 0


@inner
def _after_digits(data: Bytes, at: int, end: int) -> int:
    while at < end and _ZERO <= byte_at(data, at) <= _ZERO + 9:
        at += 1
    return at


@inner
def _after_affix(data: Bytes, at: int, end: int) -> int:
    """Past a sign, a bracket or whatever else is no digit, point or comma."""
    while at < end and not (_ZERO <= byte_at(data, at) <= _ZERO + 9 or byte_at(data, at) in (_POINT, _COMMA)):
        at += 1
    return at


@inner
def _is_grouped(data: Bytes, start: int, end: int, mark: int, other: int) -> bool:
    """Groups have three digits, and are set apart by the other mark or by spaces. In India, upper ones have two."""
    start = _after_affix(data, start, end)
    at, threes = _after_digits(data, start, end), 0
    if not 1 <= at - start <= 3 or byte_at(data, start) == _ZERO or at == end:
        return False
    by_mark = byte_at(data, at) == other
    while at < end:
        gap = int(byte_at(data, at) == other) if by_mark else _space_bytes(data, at, end)
        digits = _after_digits(data, at + gap, end) - at - gap
        if not gap or not (digits == 3 or (digits == 2 and by_mark and not threes)):
            break
        at, threes = at + gap + digits, threes + (digits == 3)
    if at < end and byte_at(data, at) == mark:
        at = _after_digits(data, at + 1, end)
    return threes > 0 and _after_affix(data, at, end) == end


@kernel
def _respell(data: Bytes, start: Ints, end: Ints, mark: int, out: Bytes, edges: Ints) -> None:
    other, size = _POINT + _COMMA - mark, 0
    for row in range(len(start)):
        at, is_grouped = start[row], _is_grouped(data, start[row], end[row], mark, other)
        while at < end[row]:
            byte = byte_at(data, at)
            gap = (1 if byte == other else _space_bytes(data, at, end[row])) if is_grouped else 0
            if not gap:
                out[np.uint64(size)], size = _POINT if byte == mark else _NO_NUMBER if byte == other else byte, size + 1
            at += max(gap, 1)
        edges[row + 1] = size


def with_point(column: Any, mark: str) -> Any:
    """A column of strings whose decimal mark is `mark`. A cell with the other mark out of place is then no number."""
    texts = texts_of_column(column)
    out, edges = np.empty(texts.sizes.sum(), np.uint8), np.zeros(len(texts) + 1, np.int64)
    _respell(texts.data, texts.start, texts.end, ord(mark), out, edges)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(out))
