"""Ids, keys and levels are names. Each has one spelling, whatever the format and the program that wrote it."""

import decimal
import unicodedata

import numpy as np

from streamfit.formats.cells import ABSENT, NESTED, NOT_FINITE, NUMBER, UNTYPED, Cells
from streamfit.formats.numbers import is_json_number, skip_digits
from streamfit.limits import TEXT_BYTES
from streamfit.native.jit import Bytes, Ints, inner, kernel
from streamfit.native.texts import Texts, byte_at, word_at
from streamfit.problems import Problem, Problems, Reason

_ZERO, _POINT, _MINUS = b"0.-"
_TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"false"))
_LOWER_CASE = 0x2020202020
_FLOAT_DIGITS = 15  # a decimal that has no more is the shortest spelling of its float
_PLAIN_DIGITS = 40  # a number that needs more keeps its exponent
_FIRST_COMBINING = 0xCC  # text in UTF-8 with no byte from this on is in normal form
_SETTLED, _AS_TEXT, _AS_NUMBER = range(3)


def name_of_text(text: str) -> str:
    """An accent is part of its letter, and True is true."""
    return text.lower() if text.lower() in ("true", "false") else unicodedata.normalize("NFC", text)


def name_of_number(text: str) -> str:
    """1.50 and 15e-1 are 1.5. A whole number keeps all its digits, and a fraction those of the nearest float."""
    try:
        number = decimal.Decimal(text)
    except decimal.InvalidOperation:  # an exponent of twenty digits
        return text
    if abs(number.adjusted()) > 300:
        return text
    if number != number.to_integral_value():
        number = decimal.Decimal(repr(float(text)))
    number = number.normalize(decimal.Context(prec=TEXT_BYTES))
    plain = abs(number.adjusted()) < _PLAIN_DIGITS or text.lstrip("-").isdigit()
    return format(number, "f" if plain else "e") if number else "0"


@inner
def _trim(data: Bytes, start: int, end: int, may_be_number: bool) -> tuple[int, int]:
    """Where a name ends without a fraction's last zeros, and whether it needs more work than that."""
    first = start + (byte_at(data, start) == _MINUS)
    point = skip_digits(data, first, end)
    if point == end and not (first > start and end == first + 1):
        return end, _SETTLED
    is_number = may_be_number and point > first and is_json_number(data, start, end)
    if point + 1 < end and byte_at(data, point) == _POINT and skip_digits(data, point + 1, end) == end:
        last = end
        while byte_at(data, last - 1) == _ZERO:
            last -= 1
        if is_number and (last - first > _FLOAT_DIGITS or (first > start and byte_at(data, first) == _ZERO)):
            return end, _AS_NUMBER
        # Even as text, 7.0 is 7. But the text 1.10 may be a version, and is not 1.1.
        return point if start < point == last - 1 else last if is_number else end, _SETTLED
    if is_number:
        return end, _AS_NUMBER
    word = word_at(data, start, end)
    if (end - start == 4 and word | _LOWER_CASE >> 8 == _TRUE) or (end - start == 5 and word | _LOWER_CASE == _FALSE):
        return end, _SETTLED if word in (_TRUE, _FALSE) else _AS_TEXT
    for i in range(start, end):
        if byte_at(data, i) >= _FIRST_COMBINING:
            return end, _AS_TEXT
    return end, _SETTLED


@kernel
def _trim_all(kinds: Bytes, data: Bytes, start: Ints, end: Ints, work: Bytes) -> int:
    """Settles the usual names without a Python call for each. Returns how many are left."""
    left = 0
    for row in range(len(start)):
        if start[row] >= 0:
            end[row], work[row] = _trim(data, start[row], end[row], kinds[row] == NUMBER or kinds[row] == UNTYPED)
            left += work[row] != _SETTLED
    return left


def _respelled(names: Texts, work: Bytes) -> Texts:
    spellings, order = list[bytes](), np.arange(len(names))
    for kind, spell in ((_AS_TEXT, name_of_text), (_AS_NUMBER, name_of_number)):
        rows = np.flatnonzero(work == kind)
        codes, first = names[rows].distinct()
        order[rows] = len(names) + len(spellings) + codes
        spellings += [spell(name.decode()).encode() for name in names[rows[first]].tolist()]
    return Texts.joined([names, Texts.of(spellings)])[order]


def texts_of(cells: Cells, field: str, problems: Problems) -> Texts:
    """A field as a name: absent where it is null, empty or NaN."""
    kinds = cells.kinds
    texts = cells.texts.where((kinds != ABSENT) & (kinds != NOT_FINITE) & (cells.texts.sizes > 0))
    unfit = (kinds == NESTED) | (texts.sizes > TEXT_BYTES)
    if unfit.any():
        too_long = Problem(Reason.TOO_LARGE, f"{field}: longer than {TEXT_BYTES} bytes")
        for row in np.flatnonzero(unfit).tolist():
            found = "an object" if texts.item(row) == b"{" else "a list"
            nested = Problem(Reason.WRONG_TYPE, f"{field}: expected text or a number, got {found}.")
            problems.setdefault(row, nested if kinds[row] == NESTED else too_long)
        texts = texts.where(~unfit)
    names, work = Texts(texts.data, texts.start, texts.end.copy()), np.zeros(len(texts), np.uint8)
    return _respelled(names, work) if _trim_all(kinds, names.data, names.start, names.end, work) else names
