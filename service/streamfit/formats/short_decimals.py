"""A fast path for the numbers that fill most CSV files. What it declines is left to `numbers.read_numbers`.

It saves about a fifth of the time of replaying such a file, and a test holds both to the results of `float`.
"""

import numpy as np

from streamfit.native.intrinsics import load_word
from streamfit.native.jit import Bytes, Floats, Ints, inner, kernel
from streamfit.native.texts import Texts, byte_at

_MINUS, _POINT, _ZERO = b"-.0"
_ZEROS = 0x3030303030303030  # cancels the text of eight digits, and leaves their values
_ONES = 0x0101010101010101


@inner
def _non_digits(values: int) -> int:
    """Zero in each byte up to the first that is above 9."""
    return (values | (values + 6 * _ONES)) & ~(15 * _ONES)


@inner
def _eight_digits(values: int) -> int:
    """Pairs of digits, then fours, then all eight."""
    values = (values * 10 + (values >> 8)) & 0x00FF00FF00FF00FF
    values = (values * 100 + (values >> 16)) & 0x0000FFFF0000FFFF
    return (values * 10000 + (values >> 32)) & 0xFFFFFFFF


@kernel
def _short_decimals(data: Bytes, start: Ints, end: Ints, words: Ints, out: Floats) -> None:
    # Two loops, since the second runs in vector registers only if it has no text to fetch.
    for row in range(len(out)):
        words[row], out[row] = 0, np.nan
        if end[row] >= 8 and end[row] > start[row]:
            negative = byte_at(data, start[row]) == _MINUS
            size = end[row] - start[row] - negative
            words[row] = (load_word(data, end[row] - 8) ^ _ZEROS) & -1 << (64 - 8 * size & 63)  # zeros in front
            out[row] = 1.0 - 2 * negative if 0 < size <= 8 else np.nan
    for row in range(len(out)):
        point = words[row] >> 4 & _ONES  # a 1 in the point's byte, which read as digits is the divisor
        values, before = words[row] ^ point * (_POINT ^ _ZERO), point - (point != 0)
        wrong = _non_digits(values) | values & point * 0xFF | point & before | (words[row] == (_POINT ^ _ZERO) << 56)
        digits = _eight_digits((values & before) << 8 | values & ~before)
        value = np.int32(digits) / np.int32(max(_eight_digits(point), 1))
        out[row] = np.nan if wrong else out[row] * value


def short_decimals(texts: Texts) -> Floats:
    """The cells that are up to eight digits and point, perhaps after a minus, as most in a file are. Others are NaN."""
    out = np.empty(len(texts))
    _short_decimals(texts.data, texts.start, texts.end, np.empty(len(texts), np.int64), out)
    return out
