"""Decimal digits and a power of ten to the nearest float, by the method of Eisel and Lemire (2021).

The digits are multiplied by the first 128 bits of the power. That settles the float's last bit unless the product is
next to halfway between two floats. Then the result is NaN, and Python's `float` must do the rounding.
"""

from fractions import Fraction

import numpy as np

from streamfit.native.intrinsics import leading_zeros, multiply_wide
from streamfit.native.jit import inner

_REACH = 280  # no result is subnormal or infinite
_ONE = np.uint64(1)
_CUT_DOUBT = np.uint64(32)  # in the product's upper word, if digits were dropped after at least 59 bits of them


def _power_of_ten(exponent: int) -> tuple[int, int, int]:
    """Its first 128 bits as two words, and the exponent field of a float of its size."""
    power = Fraction(10) ** exponent
    log = power.numerator.bit_length() - power.denominator.bit_length() - (exponent < 0)
    return *divmod(int(power * Fraction(2) ** (127 - log)), 2**64), log + 1023


_POWERS = np.array([_power_of_ten(exponent) for exponent in range(-_REACH, _REACH + 1)], np.uint64)


@inner
def nearest_float(digits: int, exponent: int, is_cut: bool, is_negative: bool) -> float:
    """±digits × 10^exponent. `is_cut` says that more digits followed."""
    if digits == 0:
        return -0.0 if is_negative else 0.0
    if abs(exponent) > _REACH:
        return np.nan
    power, zeros = _POWERS[np.uint64(_REACH + exponent)], np.uint64(leading_zeros(digits))
    upper, lower = multiply_wide(np.uint64(digits) << zeros, power[0])
    more = multiply_wide(np.uint64(digits) << zeros, power[1])[0]
    lower += more
    upper += np.uint64(lower < more)
    spare = np.uint64(10) + (upper >> np.uint64(63))  # bits below the float's 53
    half = _ONE << (spare - _ONE)
    short_of_half = half - (upper & (half + half - _ONE))
    if short_of_half <= _CUT_DOUBT if is_cut else (lower + np.uint64(2) <= np.uint64(2)) & (short_of_half <= _ONE):
        return np.nan
    fraction = ((upper >> (spare - _ONE)) + _ONE) >> _ONE  # its leading 1 adds to the exponent field
    field = power[2] + spare + np.uint64(52) - zeros
    bits = (field << np.uint64(52)) + fraction | np.uint64(is_negative) << np.uint64(63)
    return float(np.uint64(bits).view(np.float64))
