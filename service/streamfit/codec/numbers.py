"""Decimal text to the nearest float, inside a kernel.

The digits and the power of ten are each held as the sum of two floats, which gives their product to about 100 bits.
Where even that cannot settle the last bit, the result is NaN and the caller leaves the text to Python.
"""

from fractions import Fraction

import numpy as np

from streamfit.jit import Bytes, fma, inner
from streamfit.texts import byte_at

_REACH = 280
_POWERS = np.array(
    [(float(p), float(p - Fraction(float(p)))) for p in (Fraction(10) ** e for e in range(-_REACH, _REACH + 1))]
)
_FULL = 9 * 10**17  # one more digit still fits 63 bits
_MINUS, _PLUS, _POINT, _ZERO, _E = b"-+.0e"


@inner
def peek(data: Bytes, i: int, end: int) -> int:
    return byte_at(data, i) if i < end else 0


@inner
def _digit(data: Bytes, i: int, end: int) -> int:
    """The digit at i, or more than 9."""
    return (peek(data, i, end) - _ZERO) & 0xFF


@inner
def _nearest(digits: int, tail: float, exponent: int) -> float:
    """(digits + tail) × 10^exponent, with 0 ≤ tail < 1."""
    if digits < 2**53 and abs(exponent) <= 22:  # both are exact, so one operation rounds rightly
        power = _POWERS[_REACH + abs(exponent), 0]
        return float(digits) * power if exponent > 0 else float(digits) / power  # type: ignore[no-any-return]
    if abs(exponent) > _REACH:
        return np.nan
    power, power_rest = _POWERS[_REACH + exponent, 0], _POWERS[_REACH + exponent, 1]
    whole = float(digits)
    product = whole * power
    rest = fma(whole, power, -product) + (whole * power_rest + (float(digits - int(whole)) + tail) * power)
    doubt = product * 2.0**-95
    return product + rest if product + (rest + doubt) == product + (rest - doubt) else np.nan  # type: ignore[no-any-return]


@inner
def read_number(data: Bytes, start: int, end: int, strict: bool) -> tuple[float, int]:
    """The number at `start` and the index after it, or -1 if there is none. Strict means JSON: no +1, 01, .5 or 5."""
    negative = peek(data, start, end) == _MINUS
    i = first = start + (negative or (not strict and peek(data, start, end) == _PLUS))
    digits, tail, place, exponent, point = 0, 0.0, 0.1, 0, -1
    while True:
        digit = _digit(data, i, end)
        if digit <= 9:
            if digits < _FULL:
                digits = digits * 10 + digit
            else:
                tail, place, exponent = tail + digit * place, place * 0.1, exponent + 1
        elif digit == (_POINT - _ZERO) & 0xFF and point < 0:
            point = i
        else:
            break
        i += 1
    whole, fraction = (i - first, 0) if point < 0 else (point - first, i - point - 1)
    if whole + fraction == 0:
        return 0.0, -1
    if strict and (whole == 0 or point == i - 1 or (whole > 1 and byte_at(data, first) == _ZERO)):
        return 0.0, -1
    if peek(data, i, end) | 0x20 == _E:
        sign = peek(data, i + 1, end)
        i, written = i + 1 + (sign in (_MINUS, _PLUS)), 0
        if _digit(data, i, end) > 9:
            return 0.0, -1
        while _digit(data, i, end) <= 9:
            written, i = min(written * 10 + _digit(data, i, end), 10**9), i + 1
        exponent += -written if sign == _MINUS else written
    value = _nearest(digits, tail, exponent - fraction)
    return -value if negative else value, i
