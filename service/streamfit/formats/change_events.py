"""Debezium's change events, in any wire format: each is read as the row that it leaves in its table.

    {"op": "u", "before": null, "after": {"id": 7, "km": 3.2}, "source": {...}}

Connect's JSON converter may put that under `payload`, beside a `schema`. Either way `km` is found in `after`.
"""

import functools
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from streamfit.formats.cells import ABSENT, NESTED, STRING, Batch, Cells
from streamfit.formats.connect import with_connect_types
from streamfit.formats.messages import Messages
from streamfit.formats.schema import Schema
from streamfit.native.jit import Bytes, Flags
from streamfit.native.texts import Texts
from streamfit.problems import Problem, Problems, Reason


class Operation(IntEnum):
    NONE = 0  # a plain message
    INSERT = 1
    UPDATE = 2
    DELETE = 3
    IGNORE = 4  # a tombstone, or an event that is about no row
    SNAPSHOT = 5  # a row that the table had already


CHANGES = Operation.INSERT, Operation.UPDATE, Operation.DELETE, Operation.SNAPSHOT
_WRAPPERS = "", "payload."
_SAMPLE, _FEW = 8, 100  # records
_PARTS = "after", "before", "source"
_OPERATIONS = np.zeros(256, np.uint8)
_OPERATIONS[list(b"cudrmt")] = *CHANGES, Operation.IGNORE, Operation.IGNORE
_TRUNCATED = Problem(Reason.TOO_LATE, "the table was truncated, and its rows are still in the fit. Use `reset --all`.")


def _path(wrapper: str, field: str) -> str:
    """A formula may also name a field by its whole path."""
    field = field.removeprefix("payload.")
    return wrapper + (field if field.partition(".")[0] in (*_PARTS, "op", "ts_ms") else f"after.{field}")


def _id_before(wrapper: str, schema: Schema) -> str:
    return _path(wrapper, schema.id).replace("after.", "before.", 1)


@functools.lru_cache(maxsize=64)
def _marks(schema: Schema) -> Schema:
    return schema.only(f"{wrapper}op" for wrapper in _WRAPPERS)


@functools.lru_cache(maxsize=64)
def _unwrapping(schema: Schema, wrapper: str) -> Schema:
    more = schema.only([_id_before(wrapper, schema), *(wrapper + part for part in _PARTS)])
    return schema.renamed(functools.partial(_path, wrapper)).joined(more)


@functools.lru_cache(maxsize=64)
def _first_pass(schema: Schema, wrappers: tuple[str, ...]) -> Schema:
    """The fields of a plain message, the marks of an event, and the fields of events with these wrappers."""
    return functools.reduce(Schema.joined, [schema, _marks(schema), *(_unwrapping(schema, each) for each in wrappers)])


def _letters(cells: Cells) -> Bytes:
    """Each cell that is one letter; otherwise 0."""
    letters, rows = np.zeros(len(cells.kinds), np.uint8), np.flatnonzero(cells.kinds == STRING)
    rows = rows[cells.texts[rows].sizes == 1]
    letters[rows] = cells.texts.data[cells.texts.start[rows]]
    return letters


def _wrappers_among(cells: dict[str, Cells]) -> tuple[str, ...]:
    marks = {wrapper: cells[f"{wrapper}op"] for wrapper in _WRAPPERS}
    return tuple(wrapper for wrapper, ops in marks.items() if ops.kinds.any() and _OPERATIONS[_letters(ops)].any())


def _either(first: Cells, second: Cells, takes_second: Flags, keeps_text: bool) -> Cells:
    if takes_second.all():
        return second
    if not takes_second.any():
        return first
    if (first.kinds[~takes_second] == ABSENT).all():
        return Cells(second.kinds * takes_second, np.where(takes_second, second.numbers, np.nan), second.texts)
    texts = [
        part.texts.where((part.kinds != ABSENT) & (np.isnan(part.numbers) | keeps_text)) for part in (first, second)
    ]
    order = np.arange(len(takes_second)) + len(takes_second) * takes_second
    kinds, numbers = (np.where(takes_second, second[i], first[i]) for i in (0, 1))  # type: ignore[arg-type]
    return Cells(kinds, numbers, Texts.joined(texts)[order])


def _unwrap(
    batch: Messages, schema: Schema, wrapper: str, letters: Bytes, inside: dict[str, Cells], cells: dict[str, Cells]
) -> Bytes:
    """Replace the cells of the events that have this wrapper by those `inside` them. Returns their operations."""
    is_event = np.any([inside[wrapper + part].kinds == NESTED for part in _PARTS], axis=0)
    operations: Bytes = _OPERATIONS[letters] * is_event
    path: Callable[[str], str] = functools.partial(_path, wrapper)
    if operations.any():
        row = with_connect_types({field: inside[path(field)] for field in schema.fields}, path, schema, batch)
        row[schema.id] = _either(row[schema.id], inside[_id_before(wrapper, schema)], letters == ord("d"), True)
        for field in schema.fields:
            cells[field] = _either(cells[field], row[field], operations > 0, field in schema.texts)
    return operations


def cells_and_operations(batch: Batch, schema: Schema) -> tuple[dict[str, Cells], Problems, Bytes | None]:
    """There are no operations if every record is a plain message."""
    if not isinstance(batch, Messages):
        return *batch.cells(schema), None
    # A second pass is spared if the first records show what the rest are like.
    expected = _wrappers_among(batch.cut(slice(_SAMPLE)).cells(_marks(schema))[0]) if len(batch) > _FEW else ()
    found, problems = batch.cells(_first_pass(schema, expected))
    cells = dict(found)
    operations = ~batch.values.present * np.uint8(Operation.IGNORE)
    for wrapper in _wrappers_among(found):
        letters = _letters(found[f"{wrapper}op"])
        inside, damaged = (found, {}) if wrapper in expected else batch.cells(_unwrapping(schema, wrapper))
        theirs = _unwrap(batch, schema, wrapper, letters, inside, cells)
        operations = np.where(theirs > 0, theirs, operations)
        truncations = np.flatnonzero((theirs > 0) & (letters == ord("t"))).tolist()
        problems = damaged | problems | dict.fromkeys(truncations, _TRUNCATED)
    for row in np.flatnonzero(~batch.values.present).tolist():
        problems.pop(row, None)
    return cells, problems, operations if operations.any() else None
