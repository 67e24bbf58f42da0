"""A model's row of the design matrix Φ: the constant, the numeric terms, and then the columns of its own levels.

Each model gains columns as it learns levels, so one key's levels cost the other keys nothing. Every level has columns
of its own; the reference level is chosen only when a fit is reported. Levels past the cap share those of a pool.
"""

from streamfit.limits import COLUMNS
from streamfit.model.bank import Bank, Model, Scratch, model_at, move_model
from streamfit.model.rows import MISSING_LEVEL, POOLED_LEVEL
from streamfit.model.rules import Rules
from streamfit.native.jit import Floats, Ints, inner, subroutine


@inner
def design_row(model: Model, rules: Rules, values: Floats, levels: Ints, scratch: Scratch) -> bool:
    """Fill scratch.x and scratch.positions. Returns whether the model has a column for each of the row's levels."""
    x, positions, first = scratch.x, scratch.positions, rules.numeric_width
    x[0] = 1
    for j in range(1, first):
        x[j] = values[j - 1]
    for value in range(first - 1, len(values)):
        positions[value] = -1
    for j in range(first, len(model.columns)):
        column, x[j] = model.columns[j], 0
        level = levels[column.term]
        if column.level == level or (
            column.level == POOLED_LEVEL and level != MISSING_LEVEL and positions[column.value] < 0
        ):
            positions[column.value] = j
    has_columns = True
    for value in range(first - 1, len(values)):
        has_columns &= positions[value] >= 0
        if positions[value] >= 0 and values[value] == values[value]:
            x[positions[value]] = values[value]
    return has_columns


@inner
def is_complete(values: Floats, levels: Ints) -> bool:
    complete = True
    for j in range(len(values)):
        complete &= values[j] == values[j]
    for term in range(len(levels)):
        complete &= levels[term] != MISSING_LEVEL
    return complete


@subroutine
def admit_level(bank: Bank, slot: int, term: int, level: int) -> int:
    """The first of a level's columns, or of its pool's, after adding them if need be. The bank must have room."""
    rules, model, size = bank.rules[0], model_at(bank, slot), bank.terms[term].values
    width, known, pool = len(model.columns), 0, -1
    for j in range(rules.numeric_width, width):
        column = model.columns[j]
        if column.term == term and column.value == bank.terms[term].first_value:
            if column.level == level:
                return j
            known, pool = known + 1, j if column.level == POOLED_LEVEL else pool
    if pool >= 0:
        return pool
    kept_for_pools = 0  # so that every level has somewhere to go
    for other in range(len(bank.terms)):
        kept_for_pools += bank.terms[other].values
    fits = known < rules.max_levels and width + size + kept_for_pools <= COLUMNS + 1
    move_model(bank, model.state, bank, width + size)
    for k in range(size):
        column = bank.columns[model.state.first_column + width + k]
        column.level, column.term, column.value = (
            level if fits else POOLED_LEVEL,
            term,
            bank.terms[term].first_value + k,
        )
    return width
