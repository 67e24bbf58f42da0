"""From a batch of records to the columns that a formula reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamfit.formats.cells import Batch, Cells
from streamfit.formats.change_events import Operation, cells_and_operations
from streamfit.formats.envelope_ids import ids_of_envelope
from streamfit.formats.input_ids import with_topic_marks
from streamfit.formats.names import texts_of as texts_of
from streamfit.formats.quantities import read_quantity
from streamfit.formats.schema import Kind, Schema
from streamfit.limits import TEXT_BYTES
from streamfit.native.jit import Bytes, Floats
from streamfit.native.texts import Texts
from streamfit.problems import Problems


@dataclass(frozen=True)
class Columns:
    batch: Batch
    inputs: Floats  # [input, row]. NaN is missing. For text, an index into its words.
    words: dict[int, list[str]]  # by input
    ids: Texts
    id_cells: Cells  # as written, to be echoed
    keys: Texts | None
    problems: Problems
    operations: Bytes | None = None  # if any record is a change event or a tombstone
    passed: dict[str, Cells] = field(default_factory=dict)  # the fields of --pass

    def cut(self, start: int, stop: int) -> "Columns":
        rows = slice(start, stop)
        return Columns(
            self.batch.cut(rows),
            self.inputs[:, rows].copy(),
            self.words,
            self.ids[rows],
            self.id_cells.cut(rows),
            None if self.keys is None else self.keys[rows],
            {row - start: problem for row, problem in self.problems.items() if start <= row < stop},
            None if self.operations is None else self.operations[rows],
            {name: cells.cut(rows) for name, cells in self.passed.items()},
        )


def _read_levels(names: Texts, schema: Schema, out: Floats) -> list[str]:
    """The distinct names. `out` gets each row's index among them."""
    codes, first = names.distinct()
    words = [word.decode() for word in names[first].tolist()]
    out[:] = np.array([*(math.nan if schema.is_missing(word) else i for i, word in enumerate(words)), math.nan])[codes]
    return words


def decode_for_each(batch: Batch, union: Schema, schemas: Sequence[Schema]) -> list[Columns]:
    """Decode once for several formulas. A wrong value is a problem only for those that read its field."""
    cells, unreadable, operations = cells_and_operations(batch, union)
    inputs, words, wrong = np.empty((len(union.inputs), len(batch))), {}, list[Problems]()
    for i, wanted in enumerate(union.inputs):
        if wanted.kind == Kind.TEXT:
            wrong.append({})
            words[i] = _read_levels(texts_of(cells[wanted.field], wanted.field, wrong[i]), union, inputs[i])
        else:
            wrong.append(read_quantity(cells[wanted.field], wanted, union, batch.envelope.timestamps, inputs[i]))
    if envelope_ids := ids_of_envelope(batch.envelope, union.id):
        cells[union.id] = envelope_ids
    wrong_keys: Problems = {}
    keys = texts_of(cells[union.key], union.key, wrong_keys) if union.key else None
    # An id that is unfit to join by is no reason to refuse a row: `id` may mean anything to the producer.
    ids = texts_of(cells[union.id], union.id, {})
    if operations is not None and batch.envelope.keys is not None:  # an event's Kafka key is its row's primary key
        by_key = ~ids.present & (operations != Operation.NONE.value) & (batch.envelope.keys.sizes <= TEXT_BYTES)
        ids = Texts.joined([ids, batch.envelope.keys.where(by_key)])[np.arange(len(ids)) + len(ids) * by_key]
    if origins := batch.envelope.origins:
        ids = with_topic_marks(ids, origins, operations, updates=union.updates)
    passed = {name: cells[name] for name in union.passed}

    def columns_for(schema: Schema) -> Columns:
        is_all = schema.inputs == union.inputs
        own = range(len(inputs)) if is_all else [union.places[wanted] for wanted in schema.inputs]
        problems: Problems = {}
        for found in reversed([unreadable, *(wrong[i] for i in own), wrong_keys]):  # so that a row's first stands
            problems |= found
        own_words = {place: words[i] for place, i in enumerate(own) if i in words}
        own_inputs = inputs if is_all and len(schemas) == 1 else inputs[own]
        return Columns(batch, own_inputs, own_words, ids, cells[union.id], keys, problems, operations, passed)

    return [columns_for(schema) for schema in schemas]


def decode(batch: Batch, schema: Schema) -> Columns:
    return decode_for_each(batch, schema, [schema])[0]
