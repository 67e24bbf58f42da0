"""Outliers: rows that would overturn the fit by themselves.

Range alone cannot tell a mistake from news. So a row is an outlier only if one of its values lies far outside what the
model has seen, and its target also lies far off the fitted line. Outliers that persist are a change, and are learned.
"""

import math

import numpy as np

from streamfit.model.bank import Bank, Model, Scratch, model_at
from streamfit.model.refit import gather
from streamfit.model.rows import Outcome, Row
from streamfit.model.state import Extremes, Guards
from streamfit.model.triangle import delete_dependent_columns, sum_of_squares
from streamfit.native.intrinsics import square
from streamfit.native.jit import Floats, inner, subroutine

# A value's distance is from the mean, as a multiple of that of the furthest value so far.
_OUTSIDE = 1.25
_LEAST_BAR, _MOST_BAR = 2.0, 30.0  # the second for a feature or a residual, however heavy its tail
_VERY_FAR_FEATURE = 100.0  # such a row would outweigh all the others, so its leverage is no excuse
GLITCH = 1e6
_YOUNG_GLITCH = 1e15  # a few rows prove little about a range
_NO_MEASUREMENT = 1e30  # what devices write for "no value", such as the largest float32
_LARGEST_FLOAT32 = 3.4e38, 3.403e38
_RESIDUE = 1e-9

_LEAST_FREEDOM = 4
_UNDETERMINED = 1e-6  # of a dependent column's size: a row that departs from it by more is of a new kind
_OFF_THE_LINE = 4.0  # standard errors
VARIETY, _VARIETY_FADES = 12, 1 / 200  # so many different far values, if over one row in 200 has one, are a change
RUN = 60  # and so are this many outliers in a row, though they are all the same
_SETTLED_ROWS = 100


@inner
def leaves_range(model: Model, x: Floats) -> bool:
    leaves = False
    for j in range(1, len(model.columns)):
        leaves |= (x[j] < model.columns[j].low) | (x[j] > model.columns[j].high)
    return leaves


@inner
def _is_residue(value: float) -> bool:
    """A difference of two floats that should be equal is tiny, and has only a few significant bits."""
    return abs(value) < _RESIDUE and math.frexp(value)[0] * 4096 % 1 == 0


@inner
def has_range(low: float, high: float) -> bool:
    """A value that has been constant, but for rounding, is free to move."""
    return high - low > 1e-12 * max(high, -low) and not (_is_residue(low) and _is_residue(high))


@inner
def _degree(bank: Bank, model: Model, j: int) -> float:
    value = j - 1 if j < bank.rules[0].numeric_width else model.columns[j].value + 0
    return float(bank.degrees[value])


@inner
def _allowance(rows: float) -> float:
    """For a range that few rows have made."""
    return 1 + 30 / max(rows, 1.0)


@inner
def _bar(furthest: float, deviation: float, rows: float) -> float:
    """How many times the furthest value so far a new one must be, to be more than the tail can explain.

    The furthest value lies r standard deviations out, where r ≤ √N. So t = log r / log √N runs from near 0 for a
    uniform distribution to 1 for the heaviest of tails.
    """
    tail = min(2 * math.log(furthest / deviation) / math.log(rows), 1.0) if deviation > 0 and rows > 2 else 1.0
    return _LEAST_BAR * 1000 ** (tail * tail) * _allowance(rows)  # type: ignore[no-any-return]


@subroutine
def _distance(value: float, low: float, high: float, triangle: Floats, j: int, rows: float) -> tuple[float, float]:
    """A value's distance, and the bar from which values of its column count as far."""
    if _is_near(value, low, high):
        return 0.0, 1.0
    if not has_range(low, high):
        return np.inf if abs(value) > _NO_MEASUREMENT * max(1.0, abs(low)) else 0.0, 1.0
    weights = triangle[0, 0]
    mean = triangle[0, j] if weights > 0 else (low + high) / 2
    deviation = math.sqrt(sum_of_squares(triangle, j, 1) / weights) if weights > 0 else 0.0
    furthest = max(high - mean, mean - low, deviation)
    distance = abs(value - mean) / furthest
    return distance, _bar(furthest, deviation, rows) if distance > _LEAST_BAR else _LEAST_BAR


@inner
def residual_and_leverage(triangle: Floats, x: Floats, rows: int) -> tuple[float, float, int]:
    """y − ŷ under the exact fit, h = xᵀ(ΦᵀΦ)⁻¹x, and the fit's rank. x is [x y]; it and the triangle are used up.

    h is infinite if the rows so far don't determine ŷ, as for a slope within a level that has had one row.
    """
    delete_dependent_columns(triangle, rows)
    target, leverage, rank = len(triangle) - 1, 0.0, 0
    for i in range(target):
        if triangle[i, i] > 0:
            leverage, rank = leverage + x[i] * x[i] / triangle[i, i], rank + 1
            for k in range(i + 1, target + 1):
                x[k] -= x[i] * triangle[i, k]
        elif x[i] * x[i] * triangle[0, 0] > _UNDETERMINED**2 * sum_of_squares(triangle, i, 0):
            leverage = np.inf
    return x[target], leverage, rank


@inner
def _is_off_the_line(
    error: float, deviation: float, extremes: Extremes, rows: float, has_far_feature: bool, has_far_target: bool
) -> bool:
    """`error` is |y − ŷ| / √(1/w + h), and `deviation` the residual standard deviation."""
    if has_far_feature:
        return error > _OFF_THE_LINE * deviation
    if 8 * extremes.rows < rows or deviation == 0:  # a quiet partition knows little of the residuals' tail
        return has_far_target and error > _OFF_THE_LINE * deviation
    largest = max(extremes.residual, deviation)
    bar = _bar(largest, deviation, extremes.rows)
    return error > largest * (min(bar, _MOST_BAR) if has_far_target else bar)


@inner
def _has_persisted(guards: Guards, signature: float, evidence: float) -> bool:
    """Note an outlier. A sentinel, such as -999, has the same signature each time."""
    is_new = True
    for k in range(len(guards.signatures)):
        is_new &= guards.signatures[k] != signature
    if is_new:
        for k in range(len(guards.signatures) - 1):
            guards.signatures[k] = guards.signatures[k + 1]
        guards.signatures[-1], guards.variety = signature, min(guards.variety + evidence, VARIETY + 1.0)
    guards.run += 1
    return (is_new and guards.variety > VARIETY) or (guards.run > RUN and abs(signature) < _NO_MEASUREMENT)


@inner
def note_ordinary_row(guards: Guards) -> None:
    guards.run, guards.variety = 0, max(guards.variety - _VARIETY_FADES, 0.0)


@inner
def _has_float32_sentinel(x: Floats, width: int) -> bool:
    found = False
    for j in range(width + 1):
        found |= _LARGEST_FLOAT32[0] <= abs(x[j]) <= _LARGEST_FLOAT32[1]
    return found


@inner
def _is_near(value: float, low: float, high: float) -> bool:
    """Whether its distance is at most _OUTSIDE wherever the mean is, which spares a look at the statistics."""
    return not max(low - value, value - high) > (_OUTSIDE - 1) * (high - low) / 2


@subroutine
def judge(bank: Bank, slot: int, row: Row, scratch: Scratch, is_on_a_known_line: bool) -> Outcome:
    """LEARNED if nothing speaks against it. For a row in scratch.x that leaves some range.

    A row is on no known line if it lacks a value, or has a new level or key: then only a glitch can be told.
    """
    model, x = model_at(bank, slot), scratch.vectors[1]
    state, guards, width = model.state, model.state.guards, len(model.columns)
    for j in range(width):
        x[j] = scratch.x[j]
    x[width] = row.target
    if not guards.has_ranges:
        return Outcome.GLITCH if _has_float32_sentinel(x, width) else Outcome.LEARNED
    is_near = _is_near(row.target, guards.target_low, guards.target_high)
    for j in range(1, width):
        is_near &= _is_near(x[j], model.columns[j].low, model.columns[j].high)
    if is_near:
        note_ordinary_row(guards)
        return Outcome.LEARNED
    triangle = square(scratch.cells, 0, width + 1)
    rows = gather(bank, slot, triangle, scratch.queue)

    # The signature is the first feature that is outside, which terms made from it would follow, and such a target.
    furthest_feature, has_far_feature, signature, span = 0.0, False, 0.0, np.inf
    for j in range(1, width):
        low, high = model.columns[j].low, model.columns[j].high
        distance, bar = _distance(x[j], low, high, triangle, j, rows)
        if distance > _OUTSIDE and _degree(bank, model, j) != 1:
            distance **= 1 / _degree(bank, model, j)
        if distance > _OUTSIDE:
            signature, span = (signature, span) if furthest_feature else (x[j], high - low)
            furthest_feature = max(furthest_feature, distance)
            has_far_feature |= distance > min(bar, _MOST_BAR * _allowance(rows))
    distance, bar = _distance(row.target, guards.target_low, guards.target_high, triangle, width, rows)
    if distance > _OUTSIDE:
        signature, span = signature + row.target, min(span, guards.target_high - guards.target_low)
    furthest = max(furthest_feature, distance)
    if furthest <= _OUTSIDE:
        note_ordinary_row(guards)
        return Outcome.LEARNED

    residual, leverage, rank = residual_and_leverage(triangle, x, state.own.rows + state.others.rows)
    is_glitch = furthest > (GLITCH if rows >= _SETTLED_ROWS and is_on_a_known_line else _YOUNG_GLITCH)
    is_outlier = is_glitch
    if is_on_a_known_line and rows - rank >= _LEAST_FREEDOM and furthest < np.inf:
        error = abs(residual) / math.sqrt(1 / row.weight + (leverage if furthest_feature < _VERY_FAR_FEATURE else 0.0))
        deviation = math.sqrt(triangle[width, width] / (rows - rank))
        # Noise may grow with size, so a miss of under half of ŷ − ȳ is no fault.
        is_outlier = abs(residual) > abs(row.target - residual - triangle[0, width]) / 2
        is_outlier &= _is_off_the_line(error, deviation, state.extremes, rows, has_far_feature, distance > bar)
    if not is_outlier or not (is_glitch or bank.rules[0].rejects_outliers):
        note_ordinary_row(guards)
        return Outcome.LEARNED
    if _has_persisted(guards, signature, VARIETY / RUN if is_glitch and span > _RESIDUE else 1.0):
        return Outcome.LEARNED
    return Outcome.GLITCH if is_glitch else Outcome.OUTLIER
