"""What a row with a target does to a model's statistics."""

import math

import numpy as np

from streamfit.model.bank import Model, Scratch
from streamfit.model.clusters import add_to_cluster
from streamfit.model.forgetting import decay_to
from streamfit.model.rotations import enqueue, flush, rotate_column, rotate_in
from streamfit.model.rows import POOLED_LEVEL, Row
from streamfit.model.rules import Rules
from streamfit.native.jit import Floats, inner

_MATURE_CELLS = 100_000  # rows × columns
_ORDINARY_ERROR = 4.0  # times the mean absolute residual, and so too small to count as a jump


@inner
def widen_ranges(model: Model, rules: Rules, x: Floats, target: float) -> None:
    """If some column's range more than doubles, the next refit comes soon, since the last knows nothing of it."""
    state, guards, columns = model.state, model.state.guards, model.columns
    if not guards.has_ranges:
        guards.has_ranges, guards.target_low, guards.target_high = True, target, target
        for j in range(len(columns)):
            columns[j].low, columns[j].high = x[j], x[j]
    guards.target_low, guards.target_high = min(guards.target_low, target), max(guards.target_high, target)
    stretched, used = False, 0
    for j in range(len(columns)):
        column = columns[j]
        span = column.high - column.low
        column.low, column.high = min(column.low, x[j]), max(column.high, x[j])
        stretched |= column.high - column.low > 2 * span
        used += column.high > column.low
    if stretched and rules.learners > 1:
        state.rows_to_refit = min(state.rows_to_refit, 1 + used * used // 512)  # a wide model's refits are dear


@inner
def count_levels(model: Model, rules: Rules, values: Floats, scratch: Scratch) -> bool:
    """Returns whether one of the row's levels is past the cap."""
    is_pooled = False
    for value in range(rules.numeric_width - 1, len(values)):
        column = model.columns[scratch.positions[value]]
        column.rows += 1
        is_pooled |= column.level == POOLED_LEVEL
    return is_pooled


@inner
def _may_wait(model: Model, rules: Rules, error: float) -> bool:
    """Whether a row may join the queue, which gives no recursive residual: the last refit's error must stand for that.

    It can once the fit has settled, if it is of the usual size. With keys or a half-life, the next row could not join.
    """
    state, width = model.state, len(model.columns)
    is_mature = state.own.rows > 2 * width and state.own.rows * width > _MATURE_CELLS and state.target_unit > 0
    return is_mature and not rules.is_keyed and rules.half_life == 0 and abs(error) < _ORDINARY_ERROR * state.jump.scale


@inner
def accumulate(model: Model, rules: Rules, row: Row, time: float, error: float, scratch: Scratch) -> float:
    """[Φ y]ᵀ[Φ y] += w [x y]ᵀ[x y], using up scratch.x. Returns the recursive residual, √w (y − ŷ) / √(1 + w h).

    `error` is y − ŷ by the last refit. Only the triangle's first row is up to date until scratch.queue is flushed.
    """
    own, width, queue = model.state.own, len(model.columns), scratch.queue
    share = decay_to(model, rules, time) if rules.half_life > 0 else 1.0
    rotated, weight = queue.rows[queue.length[0]], row.weight * share
    for j in range(width):
        rotated[j] = scratch.x[j]
    rotated[width] = row.target
    residual = error * math.sqrt(weight * own.rows / (own.rows + width))  # h is width / rows on average
    if _may_wait(model, rules, residual):
        weight_left = rotate_column(model.triangle, rotated, weight, np.uint64(0))
        rotated[0] = 0
        enqueue(model.triangle, queue, weight_left)
    else:
        if queue.length[0]:
            flush(model.triangle, queue)
        weight_left = rotate_in(model.triangle, rotated, weight, 0)
        residual = rotated[width] * math.sqrt(weight_left)
    own.rows, own.rows_ever, own.effective_rows = own.rows + 1, own.rows_ever + 1, own.effective_rows + share
    model.state.rows_to_refit -= 1
    extremes = model.state.extremes
    extremes.residual, extremes.rows = max(extremes.residual, abs(residual)), extremes.rows + 1
    add_to_cluster(model, rules, scratch.x, weight, residual * math.sqrt(weight))
    return residual
