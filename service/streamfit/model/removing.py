"""Taking a row out of the statistics again, when it is corrected or deleted."""

from streamfit.model.bank import Bank, Scratch, model_at
from streamfit.model.design import design_row
from streamfit.model.rows import Row
from streamfit.model.triangle import delete_column, delete_dependent_columns
from streamfit.native.jit import Floats, Ints, inner, subroutine

_CANCELLED = 1e-9  # a pivot that shrinks to this share of itself was made by the row alone


@inner
def rotate_out(triangle: Floats, x: Floats, weight: float) -> None:
    """Subtract weight · x xᵀ, by the rotations that add it, with the weight negative. x is used up."""
    weight = -weight
    for i in range(len(triangle)):
        pivot, had = x[i], triangle[i, i]
        if pivot == 0 or had == 0:
            continue
        left = had + weight * pivot * pivot
        if left <= _CANCELLED * had:
            for k in range(i, len(triangle)):
                triangle[i, k] = 0
            return
        triangle[i, i] = left
        for k in range(i + 1, len(triangle)):
            x[k] -= pivot * triangle[i, k]
            triangle[i, k] += weight * pivot / left * x[k]
        weight *= had / left


@subroutine
def remove_row(bank: Bank, row: Row, values: Floats, levels: Ints, scratch: Scratch) -> bool:
    """Returns whether the row was in the statistics."""
    rules, model = bank.rules[0], model_at(bank, row.slot)
    state, own = model.state, model.state.own
    if not row.is_learned or row.offset < state.first_offset or row.resets != state.resets % 256 or own.rows == 0:
        return False
    share = 0.5 ** (max(own.decayed_to - row.learned_at, 0.0) / rules.half_life) if rules.half_life > 0 else 1.0
    design_row(model, rules, values, levels, scratch)
    scratch.x[state.width] = row.target
    # A row would not meet their rounding noise on its way out as it did coming in.
    delete_dependent_columns(model.triangle, own.rows_ever)
    rotate_out(model.triangle, scratch.x, row.weight * share)
    for value in range(rules.numeric_width - 1, len(values)):
        j = scratch.positions[value]
        model.columns[j].rows -= 1
        if model.columns[j].rows == 0:  # the level is gone, and must leave no rounding behind
            for i in range(j):
                model.triangle[i, j] = 0
            delete_column(model.triangle, j)
    own.rows, own.effective_rows = own.rows - 1, max(own.effective_rows - share, 0.0)
    state.rows_to_refit -= 1
    return True
