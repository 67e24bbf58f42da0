"""All the models of a partition, in a few arrays that a kernel can take.

Each model has a slot in `states`, and a stretch of each other array that is as long as its own columns need. A model
that gains a level moves to the free space at the end. When that runs out, all are packed into larger arrays.
"""

from typing import Any, NamedTuple

import numpy as np

from streamfit import limits
from streamfit.model.network import initial_weights, weight_rows
from streamfit.model.rotations import Queue, new_queue
from streamfit.model.rows import LEARNERS, Rows
from streamfit.model.rules import Rules
from streamfit.model.shared import EFFECT_PLACES, UNITS, Work
from streamfit.model.state import WITNESSES, Column, ModelState, Shared
from streamfit.native.intrinsics import square
from streamfit.native.jit import Floats, Ints, inlined, inner, kernel, subroutine
from streamfit.native.records import Record, RecordArray, dtype_of, new_records

# Slot 0 holds the only model. With keys, it learns each key's first row, and answers for keys that have learned none.
FALLBACK = 0
_STATE_BYTES, _COLUMN_BYTES = dtype_of(ModelState).itemsize, dtype_of(Column).itemsize


class Term(Record):
    """Which of a row's values belong to a categorical term. Each of its levels has a column for each."""

    first_value: int
    values: int


class Usage(Record):
    columns: int  # taken from the arrays, by models present and past
    cells: int
    model_bytes: int  # of the present ones
    most_bytes: int  # 0 is no bound
    # The place of the last model to expire, for the next new one to take. A cell of 0 is none.
    spare_column: int
    spare_cell: int


class Counts(Record):
    """What has happened since they were last collected."""

    predicted: int
    clamped: int
    learned: int
    removed: int
    incomplete: int
    paused: int
    pooled: int
    drifts: int
    refits: int
    failed_refits: int


class Bank(NamedTuple):
    rules: RecordArray[Rules]  # one, as are the next three
    shared: RecordArray[Shared]
    usage: RecordArray[Usage]
    counts: RecordArray[Counts]
    terms: RecordArray[Term]
    degrees: Floats  # for each of a row's values, the power of the fields that it grows as
    states: RecordArray[ModelState]
    columns: RecordArray[Column]
    corrections: Floats  # [column, learner]: each SGD learner's weights
    pending: Floats  # like corrections: the steps of a mini-batch so far. Empty without mini-batches.
    triangles: Floats  # flat
    cluster_triangles: Floats  # like triangles; see clusters.py
    other_triangles: Floats  # like triangles, for each model's `others`. Never stored.
    held: Rows  # see event_time.py


class Model(NamedTuple):
    """Views of one model's stretches."""

    state: ModelState
    triangle: Floats
    cluster_triangle: Floats
    columns: RecordArray[Column]
    corrections: Floats
    pending: Floats


class Scratch(NamedTuple):
    """Working space, since kernels don't allocate. Each part is large enough for the widest model."""

    x: Floats  # a row of [Φ y]
    z: Floats  # the same row, standardised
    positions: Ints  # for each of a row's values, the column that it fills, or -1
    shares: Floats  # for each column, its part in the exact fit's prediction
    work: RecordArray[Work]  # one
    cells: Floats  # a triangle
    columns: RecordArray[Column]  # as a refit works them out
    vectors: Floats
    queue: Queue  # of rows for one triangle. It is empty between calls.


@inlined
def model_at(bank: Bank, slot: int) -> Model:
    state = bank.states[slot]
    first, last = state.first_column, state.first_column + state.width
    return Model(
        state,
        square(bank.triangles, state.first_cell, state.width + 1),
        square(bank.cluster_triangles, state.first_cell, state.width + 1),
        bank.columns[first:last],
        bank.corrections[first:last],
        bank.pending[first:last],
    )


@inlined
def other_triangle(bank: Bank, state: ModelState) -> Floats:
    return square(bank.other_triangles, state.first_cell, state.width + 1)


@subroutine
def _copy_triangle(source: Floats, state: ModelState, target: Floats, start: int, width: int) -> None:
    """Into empty cells. Any new columns go before the target's, which stays last."""
    old, new = square(source, state.first_cell, state.width + 1), square(target, start, width + 1)
    for i in range(state.width):
        for j in range(i, state.width):
            new[i, j] = old[i, j]
        new[i, width] = old[i, state.width]
    new[width, width] = old[state.width, state.width]


@inner
def model_bytes(bank: Bank, width: Any) -> Any:
    """What a model of this width takes; or, given an array of widths, what each does."""
    column_bytes = _COLUMN_BYTES + 8 * (LEARNERS + bank.pending.shape[1])
    return (width > 0) * (_STATE_BYTES + width * column_bytes + 16 * (width + 1) ** 2)


@kernel
def shared_bytes(shared: RecordArray[Shared], rules: RecordArray[Rules]) -> int:
    """About how much of what the keys share is in use. The rest is zeros, which take next to no room when stored."""
    examples = min(shared[0].examples.added, rules[0].most_examples) * rules[0].example_width * 2
    network = 3 * weight_rows(rules[0]) * UNITS * 4 if shared[0].network.batches else 0
    return examples + network + (8 * EFFECT_PLACES if shared[0].level_effects.evidence.rows else 0)


@inner
def is_full(bank: Bank) -> bool:
    return 0 < bank.usage[0].most_bytes <= bank.usage[0].model_bytes


@subroutine
def move_model(source: Bank, state: ModelState, target: Bank, width: int) -> None:
    """Copy the arrays that `state` points at into the target's free space, `width` columns wide, and point it there."""
    usage = target.usage[0]
    usage.model_bytes += model_bytes(target, width) - model_bytes(target, state.width)
    if state.width:
        _copy_triangle(source.triangles, state, target.triangles, usage.cells, width)
        _copy_triangle(source.cluster_triangles, state, target.cluster_triangles, usage.cells, width)
        if state.others.rows:
            _copy_triangle(source.other_triangles, state, target.other_triangles, usage.cells, width)
    for j in range(state.width):
        old, new = state.first_column + j, usage.columns + j
        target.columns[new] = source.columns[old]
        for k in range(LEARNERS):
            target.corrections[new, k] = source.corrections[old, k]
        for k in range(min(source.pending.shape[1], target.pending.shape[1])):
            target.pending[new, k] = source.pending[old, k]
    state.width, state.first_column, state.first_cell = width, usage.columns, usage.cells
    usage.columns, usage.cells = usage.columns + width, usage.cells + (width + 1) ** 2


@kernel
def move_models(source: Bank, target: Bank, slots: Ints) -> None:
    """For these slots of the target, whose states still point into the source."""
    for slot in slots:
        move_model(source, target.states[slot], target, target.states[slot].width)


@inner
def has_room(bank: Bank, width: int, moves: int) -> bool:
    """For so many models of this width to move in."""
    columns, cells = bank.usage[0].columns + moves * width, bank.usage[0].cells + moves * (width + 1) ** 2
    return columns <= len(bank.columns) and cells <= len(bank.triangles)


def space_for(widths: Ints) -> tuple[int, int]:
    """The columns and cells that models of these widths take."""
    return int(widths.sum()), int(((widths[widths > 0] + 1) ** 2).sum())


def empty_bank(
    rules: RecordArray[Rules],
    shared: RecordArray[Shared],
    terms: RecordArray[Term],
    degrees: Floats,
    slots: int,
    columns: int,
    cells: int,
) -> Bank:
    return Bank(
        rules,
        shared,
        new_records(Usage, 1),
        new_records(Counts, 1),
        terms,
        degrees,
        new_records(ModelState, slots),
        new_records(Column, columns),
        np.zeros((columns, LEARNERS)),
        np.zeros((columns, LEARNERS if rules[0].batch_size > 1 else 0)),
        np.zeros(cells),
        np.zeros(cells),
        np.zeros(cells),
        Rows.blank(WITNESSES, len(degrees), len(terms)),
    )


def repacked(bank: Bank, more: Ints) -> Bank:
    """The same models without gaps, with room for models of `more` widths and for as much again as there is."""
    slots = np.flatnonzero(bank.states["width"])
    columns, cells = space_for(bank.states["width"][slots])
    more_columns, more_cells = space_for(more)
    space = 2 * columns + more_columns, 2 * cells + more_cells
    packed = empty_bank(bank.rules, bank.shared, bank.terms, bank.degrees, 0, *space)
    packed = packed._replace(counts=bank.counts, states=bank.states, held=bank.held)
    packed.usage[0].model_bytes, packed.usage[0].most_bytes = bank.usage[0].model_bytes, bank.usage[0].most_bytes
    move_models(bank, packed, slots)
    return packed


def new_scratch(rules: Rules, terms: RecordArray[Term]) -> Scratch:
    level_values = int(terms["values"].sum())
    size = min(rules.numeric_width + (int(rules.max_levels) + 1) * level_values, limits.COLUMNS + 1) + 1
    work, initial = new_records(Work, 1), initial_weights(rules)
    work[0].initial[: len(initial)] = initial
    return Scratch(
        np.zeros(size),
        np.zeros(size),
        np.zeros(rules.numeric_width + level_values, np.int64),
        np.zeros(size),
        work,
        np.empty(size * size),
        new_records(Column, size),
        np.zeros((6, size)),
        new_queue(size),
    )
