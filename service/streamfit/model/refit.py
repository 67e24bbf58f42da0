"""The periodic refit that predictions rest on: least squares of all partitions' rows, slightly shrunk."""

import numpy as np

from streamfit.model.bank import FALLBACK, Bank, Model, Scratch, model_at, other_triangle
from streamfit.model.descent import COST_ROSE, descend
from streamfit.model.rotations import Queue, enqueue, flush
from streamfit.model.rules import Rules
from streamfit.model.sgd import rebase
from streamfit.model.state import Column
from streamfit.model.triangle import add_triangle, back_substitute, decay, rounding_noise, sum_of_squares
from streamfit.native.intrinsics import square
from streamfit.native.jit import Floats, inner, separate, subroutine
from streamfit.native.records import RecordArray

_PRIOR_ROWS = 2.0  # the shrinkage weighs as much as this many rows, so it fades as 1/N
_TYPICAL_KEYS = 20  # with this many keys seen, a key's coefficients are shrunk towards theirs and not towards 0
_ROWS_TO_SHOW_SIZE, _OVERSIZED = 4, 10.0
_USUAL_INTERVAL = 1000


@subroutine
def gather(bank: Bank, slot: int, triangle: Floats, queue: Queue) -> float:
    """Put a model's own and others' statistics together, decayed to one moment. Returns their effective rows."""
    model, half_life = model_at(bank, slot), bank.rules[0].half_life
    own, others = model.state.own, model.state.others
    flush(model.triangle, queue)
    for i in range(len(triangle)):
        for j in range(np.uint64(i), np.uint64(len(triangle))):
            triangle[i, j] = model.triangle[i, j]
    if others.rows == 0:
        return own.effective_rows
    ours, theirs = 1.0, 1.0
    if half_life > 0 and own.rows > 0:
        now = max(own.decayed_to, others.decayed_to)
        ours, theirs = 0.5 ** ((now - own.decayed_to) / half_life), 0.5 ** ((now - others.decayed_to) / half_life)
    decay(triangle, ours)
    add_triangle(triangle, other_triangle(bank, model.state), theirs, queue)
    return ours * own.effective_rows + theirs * others.effective_rows


@inner
def _set_prior(bank: Bank, slot: int, fit: RecordArray[Column]) -> None:
    """The coefficients to shrink towards, and their columns' scales: those of the fallback model, or 0."""
    rules, model, fallback = bank.rules[0], model_at(bank, slot), model_at(bank, FALLBACK)
    has_prior = slot != FALLBACK and fallback.state.own.rows + fallback.state.others.rows >= _TYPICAL_KEYS
    for j in range(len(model.columns)):
        fit[j].coefficient, fit[j].scale = 0.0, 0.0
        if has_prior and rules.ridge == 0:
            column, is_numeric = model.columns[j], j < rules.numeric_width
            for k in range(j if is_numeric else rules.numeric_width, len(fallback.columns)):
                theirs = fallback.columns[k]
                if is_numeric or (theirs.level == column.level and theirs.value == column.value):
                    fit[j].coefficient, fit[j].scale = theirs.coefficient, theirs.scale
                    break


@inner
def _fit_prior_to_size(triangle: Floats, first: int, fit: RecordArray[Column]) -> None:
    """Scale down a prior that varies far more over this key's rows than their targets do: it is of much larger keys."""
    target, of_prior = len(triangle) - 1, 0.0
    for i in range(1, target):
        along = fit[i].coefficient
        for k in range(i + 1, target):
            along += triangle[i, k] * fit[k].coefficient
        of_prior += triangle[i, i] * along * along
    of_target = sum_of_squares(triangle, target, first)
    if of_prior > _OVERSIZED**2 * of_target:
        for j in range(1, target):
            fit[j].coefficient *= np.sqrt(of_target / of_prior)


@inner
def _noise_share(triangle: Floats, first: int, rows: float) -> float:
    """Residual variance ÷ the target's variance, or 1 while there are too few rows to tell."""
    target, rank = len(triangle) - 1, 0
    for j in range(target):
        rank += triangle[j, j] > 0
    variance = sum_of_squares(triangle, target, first) / rows
    if rows > rank + 2 and variance > 0:
        return min(1.0, triangle[target, target] / (rows - rank) / variance)
    return 1.0


@inner
def _standardise(
    model: Model, rules: Rules, triangle: Floats, rows: float, fit: RecordArray[Column], penalties: Floats
) -> None:
    """Choose each column's mean, scale and shrinkage. All follow the column's units. `fit` holds the prior's scales."""
    weights, first = triangle[0, 0], 1 if rules.has_intercept else 0
    strength = _PRIOR_ROWS * _noise_share(triangle, first, rows) * weights / rows
    rounding = (100 * rounding_noise(model.state.own.rows + model.state.others.rows)) ** 2
    for j in range(1, len(triangle) - 1):
        column, squares = fit[j], sum_of_squares(triangle, j, first)
        about_zero = squares + first * weights * triangle[0, j] ** 2
        # By span, so that a rare level or a spiky feature needs more than one row to earn a large coefficient.
        size = (model.columns[j].high - model.columns[j].low) ** 2 / 4
        if rules.half_life > 0 and j < rules.numeric_width:
            size = min(size, 25 * squares / weights)  # a span is never forgotten
        size = max(size, squares / weights, 1 / column.scale**2 if column.scale > 0 else 0)
        column.mean = triangle[0, j] * first
        if squares > rounding * about_zero:
            column.scale = np.sqrt(weights / squares)
            penalties[j] = rules.ridge + strength * size + max(rounding * about_zero / 100, 1e-16 * squares)
        else:
            column.scale, penalties[j] = 0, about_zero  # constant: its coefficient is pinned to the prior
    penalties[0] = 0 if rules.has_intercept else 1e40 * weights


@inner
def _solve(model: Model, rules: Rules, triangle: Floats, scratch: Scratch, penalties: Floats) -> bool:
    """Minimise Σ w (ŷ − y)² + Σ penalty · (θ − prior)², and replace the prior in scratch.columns by θ.

    Returns False if gradient descent made the cost rise.
    """
    fit, queue, theta, target = scratch.columns, scratch.queue, scratch.vectors[2], len(triangle) - 1
    for j in range(target):
        x = queue.rows[queue.length[0]]
        for k in range(target):
            x[k] = k == j
        x[target], theta[j] = fit[j].coefficient if j else 0.0, model.columns[j].coefficient
        enqueue(triangle, queue, penalties[j])
    flush(triangle, queue)
    if rules.descent_iterations == 0:
        back_substitute(triangle, target, theta)
    elif descend(triangle, np.int64(1), rules, theta, scratch.vectors[3:])[0] == COST_ROSE:  # type: ignore[arg-type]
        return False
    for j in range(1, target):
        if fit[j].scale > 0:
            fit[j].coefficient = theta[j]
    return True


@separate
def refit(bank: Bank, slot: int, scratch: Scratch) -> None:
    rules, model, fit, penalties = bank.rules[0], model_at(bank, slot), scratch.columns, scratch.vectors[1]
    state, width = model.state, len(model.columns)
    triangle = square(scratch.cells, 0, width + 1)
    effective_rows, rows = gather(bank, slot, triangle, scratch.queue), state.own.rows + state.others.rows
    # Young statistics change fast, and so do those that forget.
    interval = min(max(min(rows // 3, 10), rows // 8), int(effective_rows / 2))
    state.rows_to_refit = max(1, min(interval, rules.refit_every or _USUAL_INTERVAL))
    if triangle[0, 0] == 0:
        return
    _set_prior(bank, slot, fit)
    if slot != FALLBACK and rows >= _ROWS_TO_SHOW_SIZE:
        _fit_prior_to_size(triangle, np.int64(rules.has_intercept), fit)  # type: ignore[arg-type]
    _standardise(model, rules, triangle, effective_rows, fit, penalties)
    # Without refits, the gradient steps still start from the fit of any rows that were learned elsewhere.
    solves = rules.refit_every > 0 or (state.others.rows > 0 and not state.is_fitted)
    # With the columns centred, the intercept is the mean target.
    fit[0].coefficient, fit[0].scale = triangle[0, width] if rules.has_intercept else 0.0, 0.0
    solved = solves and _solve(model, rules, triangle, scratch, penalties)
    if solved:
        rebase(model, fit)
    bank.counts[0].refits += solved
    bank.counts[0].failed_refits += solves and not solved
    for j in range(width):
        column = model.columns[j]
        if solved or (solves and j == 0):
            column.coefficient = fit[j].coefficient
        elif not solves:
            model.columns[0].coefficient += column.coefficient * (fit[j].mean - column.mean)  # the same line
        column.mean, column.scale = fit[j].mean, fit[j].scale
    state.is_fitted = True
