"""Kafka Connect's logical types in JSON: a decimal is base64 of its unscaled bytes, and a date is a count of days."""

import base64
import binascii
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import orjson

from streamfit.formats.cells import ABSENT, NESTED, NUMBER, STRING, TIMESTAMP, Cells
from streamfit.formats.messages import Messages
from streamfit.formats.schema import Kind, Schema
from streamfit.native.jit import Floats
from streamfit.native.texts import Texts

_DAY = 86400.0
_MOST_DAYS = 1e6
# Seconds in a unit, by the last part of a type's name. Connect's and Debezium's agree.
_UNITS = {"Date": _DAY, "Time": 1e-3, "MicroTime": 1e-6, "NanoTime": 1e-9}
_UNITS |= {"Timestamp": 1e-3, "MicroTimestamp": 1e-6, "NanoTimestamp": 1e-9}
_PAYLOAD = b'"payload"'


def _leaves(declared: Mapping[str, Any], path: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield path, declared
    for field in declared.get("fields", ()):
        yield from _leaves(field, f"{path}.{field['field']}")


def _declared_types(message: bytes) -> dict[str, tuple[float, float]]:
    """By path: a decimal's scale and a time's unit, or NaN."""
    try:
        return {
            path: (
                float(field.get("parameters", {}).get("scale", "nan")),
                _UNITS.get(field.get("name", "").rpartition(".")[2], np.nan),
            )
            for path, field in _leaves(orjson.loads(message)["schema"], "payload")
        }
    except (ValueError, LookupError, TypeError, AttributeError):  # not a schema of Connect's
        return {}


def _types_by_row(values: Texts, paths: list[str]) -> Floats:
    """[path, row, (scale, unit)]. Each message repeats its table's schema, so each different one is parsed once."""
    messages, codes, known, found = values.tolist(), [], dict[bytes, int](), list[list[tuple[float, float]]]()
    for message in messages:
        # The schema comes first. If it does not, this is the whole message.
        schema = message[: message.rfind(_PAYLOAD)] if message.find(b'"schema"', 0, 20) > 0 else message
        if schema not in known:
            known[schema], declared = len(found), _declared_types(message)
            found.append([declared.get(path, (np.nan, np.nan)) for path in paths])
        codes.append(known[schema])
    return np.array(found).reshape(len(found), len(paths), 2)[codes].swapaxes(0, 1)


@functools.lru_cache(maxsize=1 << 16)
def _decimal(text: bytes, scale: float) -> float:
    try:
        return float(f"{int.from_bytes(base64.b64decode(text, validate=True), signed=True)}e{-int(scale)}")
    except (binascii.Error, ValueError, OverflowError):
        return np.nan


def _with_decimals(cells: Cells, encoded: Cells, scales: Floats) -> Cells:
    rows = np.flatnonzero((encoded.kinds == STRING) & ~np.isnan(scales))
    values = np.array([*map(_decimal, encoded.texts[rows].tolist(), scales[rows].tolist())])
    kinds, numbers, rows = cells.kinds.copy(), cells.numbers.copy(), rows[~np.isnan(values)]
    kinds[rows], numbers[rows] = NUMBER, values[~np.isnan(values)]
    return Cells(kinds, numbers, cells.texts)


def _with_times(cells: Cells, units: Floats) -> Cells:
    is_time = (cells.kinds == NUMBER) & ~np.isnan(units)
    kinds = np.where(is_time, np.uint8(TIMESTAMP), cells.kinds)
    return Cells(kinds, np.where(is_time, cells.numbers * units, cells.numbers), cells.texts)


@functools.lru_cache(maxsize=64)
def _parts_of_decimals(schema: Schema, paths: tuple[str, ...]) -> Schema:
    return schema.only(f"{path}.{part}" for path in paths for part in ("scale", "value"))


def with_connect_types(
    row: dict[str, Cells], path: Callable[[str], str], schema: Schema, batch: Messages
) -> dict[str, Cells]:
    """`row` has the cells of the wanted fields, and `path` says where in an event each of them is."""
    inputs = [(field, kind) for field, kind in schema.inputs if kind != Kind.TEXT and field not in schema.categories]
    if not all(kind == Kind.NUMBER and not (row[field].kinds == STRING).any() for field, kind in inputs):
        paths = [path(field) for field, _ in inputs]
        is_declared = paths[0].startswith("payload.")
        types = _types_by_row(batch.values, paths) if is_declared else np.full((len(paths), len(batch), 2), np.nan)
        for (field, kind), (scales, units) in zip(inputs, types.swapaxes(1, 2), strict=True):
            cells = row[field]
            if kind == Kind.NUMBER:
                row[field] = _with_decimals(cells, cells, scales)
            else:
                # Even without a schema, a small number where a date is wanted can only be days.
                is_days = np.isnan(units) & (np.abs(cells.numbers) < _MOST_DAYS) & (kind != Kind.TIME_OF_DAY)
                row[field] = _with_times(cells, np.where(is_days & (cells.kinds != ABSENT), _DAY, units))
    # A column with no fixed scale has it in each of its values.
    if unscaled := [field for field, kind in inputs if kind == Kind.NUMBER and (row[field].kinds == NESTED).any()]:
        parts = batch.cells(_parts_of_decimals(schema, tuple(map(path, sorted(schema.numbers)))))[0]
        for field in unscaled:
            row[field] = _with_decimals(
                row[field], parts[f"{path(field)}.value"], parts[f"{path(field)}.scale"].numbers
            )
    return row
