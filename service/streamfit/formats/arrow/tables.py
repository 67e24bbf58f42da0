"""A batch of rows from a CSV or Parquet file, held as Arrow columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from streamfit.formats.cells import BOOLEAN, NESTED, NUMBER, STRING, TIMESTAMP, UNTYPED, Cells, Envelope, no_texts
from streamfit.formats.json.objects import cells_as_json, numbers_as_json, objects
from streamfit.formats.numbers import read_numbers
from streamfit.formats.schema import Schema
from streamfit.formats.short_decimals import short_decimals
from streamfit.native.jit import Flags, Floats, Ints
from streamfit.native.texts import Texts
from streamfit.problems import Problem, Problems


def texts_of_column(column: Any) -> Texts:
    """A column of Arrow strings, without a copy. A null is empty."""
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset).astype(np.int64)
    return Texts(b"" if data is None else data, edges[:-1], edges[1:])


def column_of_bytes(data: Any, edges: Any) -> Any:
    """Arrow strings, without a copy. `pa.array` would first import pandas, which takes longer than a small file."""
    return pa.StringArray.from_buffers(
        len(edges) - 1, pa.py_buffer(edges.astype(np.int32, copy=False)), pa.py_buffer(data)
    )


def column_of(words: Iterable[str]) -> Any:
    texts = Texts.of([word.encode() for word in words])
    return column_of_bytes(texts.data, np.append(0, texts.end))


def numbers_of_column(column: Any) -> Floats:
    """A column of Arrow strings as numbers, with NaN for any other cell."""
    texts = texts_of_column(column)
    numbers = short_decimals(texts)
    read_numbers(texts, np.ones(len(texts), np.uint8), numbers)
    return numbers


def _values(column: Any, kind: Any) -> Any:
    return np.frombuffer(column.buffers()[1], kind, len(column), column.offset * np.dtype(kind).itemsize)


def _valid(column: Any) -> Flags:
    if not column.null_count:
        return np.ones(len(column), bool)
    return _values(column.is_valid().cast(pa.uint8()), bool)  # type: ignore[no-any-return]


def _csv_cells(column: Any, kind: int, as_text: bool) -> Cells:
    texts = texts_of_column(pc.utf8_trim_whitespace(column) if as_text else column)
    return Cells((texts.end > texts.start) * np.uint8(kind), short_decimals(texts), texts)


def _spelled(column: Any) -> Texts:
    """Floats are spelled as in a message, each with the digits of its own precision: a float32's 0.2 is 0.2."""
    if pa.types.is_floating(column.type):
        values = _values(column, f"f{column.type.byte_width}")
        if values.dtype == np.float16:
            values = values.astype(str).astype(np.float64)
        texts, infinite = numbers_as_json(values), np.isinf(values)
        if infinite.any():
            order = np.where(infinite, len(values) + (values < 0), np.arange(len(values)))
            return Texts.joined([texts, Texts.of([b"1e999", b"-1e999"])])[order]
        return texts
    try:
        return texts_of_column(column.cast(pa.string()))
    except pa.ArrowException:  # bytes that are not text, such as a UUID
        spelled = [value.hex() if isinstance(value, bytes) else str(value) for value in column.to_pylist()]
        return Texts.of([text.encode() for text in spelled])


def _small_decimals(column: Any, present: Flags) -> Floats | None:
    """If both the digits and the power of ten are exact as floats, their quotient is the nearest to the decimal."""
    if not (pa.types.is_decimal128(column.type) and 0 <= column.type.scale <= 22):
        return None
    low, high = _values(column, np.dtype((np.int64, 2))).T
    is_small = (high == low >> 63) & (low > -(2**53)) & (low < 2**53)
    return low / float(10**column.type.scale) if (is_small | ~present).all() else None


def _number_cells(column: Any, as_text: bool) -> Cells:
    floats = column if pa.types.is_float64(column.type) else column.cast(pa.float64(), safe=False)
    numbers = _values(floats, np.float64)
    numbers = np.where(_valid(column), numbers, np.nan) if column.null_count else numbers
    kinds = (numbers == numbers).view(np.uint8) * np.uint8(NUMBER)  # NaN is how data frames say missing
    return Cells(kinds, numbers, _spelled(column) if as_text else no_texts(len(column)))


def _typed_cells(column: Any, as_text: bool) -> Cells:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(kind := column.type) or pa.types.is_integer(kind):
        return _number_cells(column, as_text)
    count, present = len(column), _valid(column)
    numbers = np.broadcast_to(np.nan, count)
    if pa.types.is_nested(kind):
        bracket = b"{" if pa.types.is_struct(kind) else b"["
        return Cells(present * np.uint8(NESTED), numbers, Texts.repeated(bracket, count))
    if pa.types.is_timestamp(kind) and kind.tz is None:
        cell, numbers = TIMESTAMP, _values(column, np.int64) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
    elif not as_text and (decimals := _small_decimals(column, present)) is not None:
        cell, numbers = NUMBER, decimals
    else:
        cell = BOOLEAN if pa.types.is_boolean(kind) else UNTYPED if pa.types.is_decimal(kind) else STRING
        return Cells(present * np.uint8(cell), numbers, _spelled(column))
    numbers = np.where(present, numbers, np.nan) if column.null_count else numbers
    return Cells(present * np.uint8(cell), numbers, _spelled(column) if as_text else no_texts(count))


@dataclass(frozen=True)
class Table:
    columns: dict[str, Any]
    envelope: Envelope
    typed: bool  # Parquet has types; in CSV every cell is text
    broken: dict[int, tuple[Problem, bytes]] = field(default_factory=dict)  # by offset: lines that were not rows
    verbatim: tuple[str, ...] = ()  # CSV columns that are text even where they look like numbers

    def __len__(self) -> int:
        return len(self.envelope.offsets)

    def cut(self, rows: slice) -> Self:
        if rows.indices(len(self)) == (0, len(self), 1):
            return self
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, envelope=self.envelope.cut(rows))

    def _cells(self, name: str, as_text: bool) -> Cells:
        if name not in self.columns:
            return Cells.absent(len(self))
        if self.typed:
            return _typed_cells(self.columns[name], as_text)
        return _csv_cells(self.columns[name], STRING if name in self.verbatim else UNTYPED, as_text)

    def _broken_rows(self, offsets: Ints) -> list[int]:
        return np.flatnonzero(np.isin(offsets, list(self.broken))).tolist() if self.broken else []

    def cells(self, schema: Schema) -> tuple[dict[str, Cells], Problems]:
        offsets = self.envelope.offsets
        cells = {name: self._cells(name, name in schema.texts) for name in schema.fields}
        return cells, {row: self.broken[offsets[row]][0] for row in self._broken_rows(offsets)}

    def originals(self, rows: Ints) -> Texts:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, envelope=self.envelope.cut(rows)).as_json()

    def as_json(self) -> Texts:
        """Each row as an object. A broken line stays as it was, so that whoever reads it rejects it."""
        members = []
        for name, column in self.columns.items():
            if self.typed and pa.types.is_nested(column.type):
                members.append((name, Texts.of([orjson.dumps(value, default=str) for value in column.to_pylist()])))
            else:
                members.append((name, cells_as_json(self._cells(name, as_text=True))))
        spelled = objects(len(self), members)
        if not (rows := self._broken_rows(self.envelope.offsets)):
            return spelled
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(rows))
        return Texts.joined([spelled, Texts.of([self.broken[self.envelope.offsets[row]][1] for row in rows])])[order]
