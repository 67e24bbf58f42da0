"""From what a kernel noted in its slots to cells, for each type of value. `as_text` asks for numbers' spelling too."""

import functools
import uuid
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from streamfit.formats.cells import BOOLEAN, NESTED, NOT_FINITE, NUMBER, STRING, TIMESTAMP, Cells, no_texts
from streamfit.formats.gathering import gathered, gathered_texts
from streamfit.formats.json.objects import numbers_as_json
from streamfit.formats.numbers import numbers_of
from streamfit.native.jit import Bytes, Floats, Ints
from streamfit.native.texts import Texts

_SECONDS = {"D": 86_400, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_EXACT_BYTES, _EXACT_SCALE = 6, 22  # within these, a decimal's digits and its power of ten are both exact floats
_DECIMAL_BYTES = 512


class Slot(NamedTuple):
    """For the rows that have the value."""

    data: Bytes
    words: Ints
    ends: Ints

    @property
    def texts(self) -> Texts:
        return Texts(self.data, self.words, self.ends)

    @property
    def int32(self) -> Ints:
        return self.words.astype(np.int32).astype(np.int64)


Reading = Callable[..., Cells]  # of `as_text`, and then a slot for each of the value's parts


def _numbers(kind: int, numbers: Floats, texts: Texts | None) -> Cells:
    count = len(numbers)
    return Cells(np.full(count, kind, np.uint8), numbers, no_texts(count) if texts is None else texts)


def _words(kind: int, texts: Texts) -> Cells:
    return _numbers(kind, np.full(len(texts), np.nan), texts)


def number(kind: Any, as_text: bool, slot: Slot) -> Cells:
    """`kind` is the numpy type whose bits are at the low end of each word."""
    values = slot.words.astype(f"u{np.dtype(kind).itemsize}", copy=False).view(kind)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        cells = _numbers(NUMBER, values.astype(np.float64, copy=False), numbers_as_json(values) if as_text else None)
    if (finite := np.isfinite(values)).all():
        return cells
    good, bad = np.flatnonzero(finite), np.flatnonzero(~finite)
    names = Texts.of([b"NaN", b"Infinity", b"-Infinity"])[(values[bad] > 0) + 2 * (values[bad] < 0)]
    kept = Cells(cells.kinds[good], cells.numbers[good], cells.texts[good])
    return gathered(len(values), [(good, kept), (bad, _words(NOT_FINITE, names))])


def number_of(kind: Any) -> Reading:
    return functools.partial(number, kind)


def boolean(_as_text: bool, slot: Slot) -> Cells:
    return _words(BOOLEAN, Texts.of([b"false", b"true"])[(slot.words != 0).astype(np.int64)])


def string(_as_text: bool, slot: Slot) -> Cells:
    return _words(STRING, slot.texts)


def hexadecimal(_as_text: bool, slot: Slot) -> Cells:
    packed = Texts.joined([slot.texts])
    return _words(STRING, Texts(packed.data.tobytes().hex().encode(), 2 * packed.start, 2 * packed.end))


def fixed_uuid(_as_text: bool, slot: Slot) -> Cells:
    return _words(STRING, Texts.of([str(uuid.UUID(bytes=item)).encode() for item in slot.texts.tolist()]))


def nested(bracket: bytes) -> Reading:
    return lambda _as_text, slot: _words(NESTED, Texts.repeated(bracket, len(slot.words)))


def enumeration(numbers: Sequence[int], names: Sequence[str]) -> Reading:
    """A number that has no name stands for itself. Of two names for one number, the first is used."""
    known, firsts = np.unique(np.array(numbers, np.int64), return_index=True)
    spelled = Texts.of([names[first].encode() for first in firsts.tolist()])

    def read(_as_text: bool, slot: Slot) -> Cells:
        values = slot.int32
        is_named = np.isin(values, known)
        named, others = np.flatnonzero(is_named), np.flatnonzero(~is_named)
        parts = [(named, spelled[np.searchsorted(known, values[named])]), (others, numbers_as_json(values[others]))]
        return _words(STRING, gathered_texts(len(values), parts))

    return read


def decimals(as_text: bool, unscaled: Texts, scales: Ints) -> Cells:
    """unscaled / 10^scale, with the integer in two's complement, its highest byte first."""
    sizes, whole = unscaled.sizes, np.zeros(len(unscaled), np.int64)
    for k in range(min(_EXACT_BYTES, sizes.max(initial=0))):
        byte = unscaled.data.take(unscaled.start + k, mode="clip")
        whole = np.where(k < sizes, 256 * whole + (byte if k else byte.view(np.int8)), whole)
    numbers = whole / 10.0 ** np.clip(scales, 0, _EXACT_SCALE)
    rows = np.flatnonzero(as_text | (sizes > _EXACT_BYTES) | (scales < 0) | (scales > _EXACT_SCALE))
    if not len(rows):
        return _numbers(NUMBER, numbers, None)
    spelled = [
        str(Decimal(f"{int.from_bytes(item, signed=True)}e{-scale}")) if len(item) <= _DECIMAL_BYTES else "1e999"
        for item, scale in zip(unscaled[rows].tolist(), scales[rows].tolist(), strict=True)
    ]
    texts = Texts.of([text.encode() for text in spelled])
    numbers[rows] = numbers_of(texts)
    return _numbers(NUMBER, numbers, gathered_texts(len(sizes), [(rows, texts)]))


def decimal(scale: int) -> Reading:
    return lambda as_text, slot: decimals(as_text, slot.texts, np.full(len(slot.words), scale))


def scaled_decimal(as_text: bool, unscaled: Slot, scale: Slot) -> Cells:
    """One that brings its own scale."""
    return decimals(as_text, unscaled.texts, scale.int32)


def times(as_text: bool, counts: Ints, unit: str, *, with_date: bool = True) -> Cells:
    """Counts of numpy's unit since 1970, or since midnight."""
    size = _SECONDS[unit]
    seconds: Any = counts * float(size) if size >= 1 else counts / float(round(1 / size))
    if not as_text:
        return _numbers(TIMESTAMP, seconds, None)
    spelled = np.datetime_as_string(counts.astype(f"datetime64[{unit}]")).tolist()
    plain = (text.rstrip("0").rstrip(".") if "." in text else text for text in spelled)
    texts = Texts.of([(text if with_date else text.rpartition("T")[2]).encode() for text in plain])
    return _numbers(TIMESTAMP, seconds, texts)


def time(unit: str, *, with_date: bool = True) -> Reading:
    return lambda as_text, slot: times(as_text, slot.words, unit, with_date=with_date)
