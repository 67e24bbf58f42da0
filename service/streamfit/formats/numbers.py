"""Decimal text to numbers. `find_number` is the one grammar of numbers, for messages and files alike."""

import math
import re

import numpy as np

from streamfit.formats.rounding import nearest_float
from streamfit.native.intrinsics import trailing_zeros
from streamfit.native.jit import Bytes, Floats, Ints, inner, kernel
from streamfit.native.texts import Texts, byte_at, word_at
from streamfit.native.windows import WINDOW, bytes_between, digits_before

_MOST_DIGITS = 9 * 10**18  # which fits 63 bits
_MINUS, _PLUS, _POINT, _ZERO, _E = b"-+.0e"
_SPACE, _APOSTROPHE, _OPEN, _CLOSE = b" '()"
_TYPOGRAPHIC_MINUS = int.from_bytes("−".encode(), "little")


@inner
def peek(data: Bytes, i: int, end: int) -> int:
    return byte_at(data, i) if i < end else 0


@inner
def digit_at(data: Bytes, i: int, end: int) -> int:
    """The digit at i, or more than 9."""
    return (peek(data, i, end) - _ZERO) & 0xFF


@inner
def skip_digits(data: Bytes, i: int, end: int) -> int:
    while digit_at(data, i, end) <= 9:
        i += 1
    return i


@inner
def _find_digits(data: Bytes, start: int, has_sign: bool, end: int) -> tuple[int, int]:
    """The index after the whole part, and that after the fraction."""
    # The usual number is passed without a loop, whose length the processor could not foresee.
    if start + WINDOW <= len(data):
        inside = (1 << min(end - start, WINDOW)) - 1
        others = ~(bytes_between(data, start, _ZERO, _ZERO + 9) & inside | has_sign)
        point = others & -others & bytes_between(data, start, _POINT, _POINT) & inside
        if trailing_zeros(others ^ point) < WINDOW:
            return start + trailing_zeros(others), start + trailing_zeros(others ^ point)
    point = skip_digits(data, start + has_sign, end)
    return point, skip_digits(data, point + 1, end) if peek(data, point, end) == _POINT else point


@inner
def find_number(data: Bytes, start: int, end: int, strict: bool) -> tuple[int, int, int]:
    """Where the number at `start` has its whole part, its fraction and its exponent end; the last is -1 if it is none.

    Strict means JSON: no +1, 01, .5 or 5.
    """
    has_sign = (peek(data, start, end) == _MINUS) | (not strict and peek(data, start, end) == _PLUS)
    first, (point, stop) = start + has_sign, _find_digits(data, start, has_sign, end)
    if point == first and (strict or stop <= point + 1):
        return point, stop, -1
    if strict and ((stop == point + 1) | ((point > first + 1) & (byte_at(data, first) == _ZERO))):
        return point, stop, -1
    if peek(data, stop, end) | 0x20 != _E:
        return point, stop, stop
    exponent = stop + 1 + (peek(data, stop + 1, end) in (_MINUS, _PLUS))
    return point, stop, skip_digits(data, exponent, end) if digit_at(data, exponent, end) <= 9 else -1


@inner
def _value_of_digits(data: Bytes, first: int, point: int, stop: int) -> tuple[int, int]:
    """Without the point. Returns as many as fit, and how many were dropped after those."""
    if first > stop - WINDOW > 0:
        upper, lower = digits_before(data, stop, stop - first - (point < stop), (stop - point - 1) & (WINDOW - 1))
        if upper < _MOST_DIGITS // 10**16:
            return upper * 10**16 + lower, 0
    digits, dropped = 0, 0
    for i in range(first, stop):
        if i != point and digits < _MOST_DIGITS // 10:
            digits = digits * 10 + byte_at(data, i) - _ZERO
        elif i != point:
            dropped += 1
    return digits, dropped


@inner
def number_at(data: Bytes, start: int, point: int, stop: int, after: int) -> float:
    """The value of what `find_number` found, or NaN if Python must round it."""
    sign, exponent = byte_at(data, start), 0
    digits, dropped = _value_of_digits(data, start + ((sign == _MINUS) | (sign == _PLUS)), point, stop)
    if after > stop:
        for i in range(stop + 1 + (digit_at(data, stop + 1, after) > 9), after):
            exponent = min(exponent * 10 + byte_at(data, i) - _ZERO, 10**9)
        exponent = -exponent if byte_at(data, stop + 1) == _MINUS else exponent
    return nearest_float(digits, exponent + dropped - max(stop - point - 1, 0), dropped > 0, sign == _MINUS)


@inner
def is_json_number(data: Bytes, start: int, end: int) -> bool:
    return find_number(data, start, end, True)[2] == end


@inner
def _read_cell(data: Bytes, start: int, end: int) -> float:
    """A whole cell as a number, or NaN. Infinity stands for a number that Python must round."""
    while start < end and byte_at(data, start) <= _SPACE:
        start += 1
    while start < end and byte_at(data, end - 1) <= _SPACE:
        end -= 1
    start += peek(data, start, end) == _APOSTROPHE  # keeps a spreadsheet from taking -5 for a formula
    # Spreadsheets and ledgers write a negative number as −5, (5) or 5-.
    sign, last = -1.0, peek(data, max(start, end - 1), end)
    if last == _CLOSE and byte_at(data, start) == _OPEN:
        start, end = start + 1, end - 1
    elif last == _MINUS:
        end -= 1
    elif word_at(data, start, min(start + 3, end)) == _TYPOGRAPHIC_MINUS:
        start += 3
    else:
        sign = 1.0
    first, (point, stop, after) = peek(data, start, end), find_number(data, start, end, False)
    if after != end or (sign < 0 and first in (_MINUS, _PLUS)):
        return np.nan
    value = number_at(data, start, point, stop, after)
    return sign * value if value == value else -np.inf if first == _MINUS else sign * np.inf


@kernel
def _read_cells(present: Bytes, data: Bytes, start: Ints, end: Ints, numbers: Floats, left: Ints) -> int:
    count = 0
    for row in range(len(present)):
        if present[row] and numbers[row] != numbers[row] and start[row] < end[row]:
            numbers[row] = _read_cell(data, start[row], end[row])
            left[count] = row
            count += not abs(numbers[row]) < np.inf
    return count


def read_numbers(texts: Texts, present: Bytes, numbers: Floats) -> Ints:
    """Fill the NaNs of `numbers` from the texts, where `present` is not 0. Returns the rows that hold no number."""
    left = np.empty(len(numbers), np.int64)
    left = left[: _read_cells(present, texts.data, texts.start, texts.end, numbers, left)]
    if not len(left):
        return left
    for row in left[np.isinf(numbers[left])].tolist():
        digits = re.search(rb"[\d.]+(e[-+]?\d+)?", texts.item(row).lower())
        numbers[row] = math.copysign(float(digits[0]), numbers[row])  # type: ignore[index]
    left = left[np.isnan(numbers[left])]
    # Full-width digits and no-break spaces get a second try.
    foreign = left[(texts.data[texts.start[left]] | texts.data[texts.end[left] - 1]) > 0x7F]
    if len(foreign):
        codes, first = texts[foreign].distinct()
        plain = [_in_ascii(text.decode()) for text in texts[foreign[first]].tolist()]
        numbers[foreign] = numbers_of(Texts.of(plain))[codes]
    return left[np.isnan(numbers[left])]


def _in_ascii(text: str) -> bytes:
    return re.sub(r"\d", lambda digit: str(int(digit[0])), text.strip().replace("−", "-")).encode("ascii", "replace")


def numbers_of(texts: Texts) -> Floats:
    """Each text as a number, or NaN."""
    numbers = np.full(len(texts), np.nan)
    read_numbers(texts, np.ones(len(texts), np.uint8), numbers)
    return numbers
