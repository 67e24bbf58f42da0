"""The periodic refit that predictions rest on: least squares of all partitions' rows, slightly shrunk."""

import numpy as np

from streamfit.jit import Floats, Record, inner, kernel
from streamfit.model.bank import Bank, Scratch, model_at
from streamfit.model.descent import COST_ROSE, descend
from streamfit.model.ladder import reset_rungs
from streamfit.model.layout import HIGH, LOW, MEAN, SCALE, THETA
from streamfit.model.triangle import back_substitute, decay, merge, rotate_in, rounding_noise, sum_of_squares

_PRIOR_ROWS = 2.0  # the shrinkage weighs as much as this many rows, so it fades as 1/N
_USUAL_INTERVAL = 1000


@inner
def _gather(model: Record, rules: Record, scratch: Scratch) -> float:
    """Put this partition's and the others' statistics together, decayed to one moment. Returns their count."""
    head, triangle = model.head, scratch.triangle
    for i in range(len(triangle)):
        for j in range(len(triangle)):
            triangle[i, j] = model.triangle[i, j]
    if head.other_rows == 0:
        return head.count  # type: ignore[no-any-return]
    ours, theirs = 1.0, 1.0
    if rules.half_life > 0 and head.rows > 0:
        now = max(head.clock, head.other_clock)
        ours, theirs = (
            0.5 ** ((now - head.clock) / rules.half_life),
            0.5 ** ((now - head.other_clock) / rules.half_life),
        )
    decay(triangle, ours)
    merge(triangle, model.others, theirs, scratch.identity, scratch.vectors[0])
    return ours * head.count + theirs * head.other_count  # type: ignore[no-any-return]


@inner
def _standardise(model: Record, rules: Record, triangle: Floats, count: float, penalties: Floats) -> None:
    """Note each column's mean and scale, and choose its shrinkage. Both follow the column's units."""
    facts, target, total = model.columns, len(triangle) - 1, triangle[0, 0]
    first = 1 if rules.intercept else 0
    rank = 0
    for j in range(target):
        rank += triangle[j, j] > 0
    variation = sum_of_squares(triangle, target, first) / count
    noise_share = 1.0
    if count > rank + 2 and variation > 0:
        noise_share = min(1.0, triangle[target, target] / (count - rank) / variation)
    rounding = (100 * rounding_noise(model.head.rows + model.head.other_rows)) ** 2
    for j in range(1, target):
        squares, about_zero = sum_of_squares(triangle, j, first), sum_of_squares(triangle, j, 0)
        facts[MEAN, j] = triangle[0, j] * first
        if squares > rounding * about_zero:
            facts[SCALE, j] = np.sqrt(total / squares)
            # By span, so that a rare level or a spiky feature needs more than one row to earn a large coefficient.
            size = max(squares / total, (facts[HIGH, j] - facts[LOW, j]) ** 2 / 4)
            shrinkage = _PRIOR_ROWS * noise_share * size * total / count
            penalties[j] = rules.ridge + shrinkage + max(rounding * about_zero / 100, 1e-16 * squares)
        else:
            facts[SCALE, j], penalties[j] = 0, about_zero  # constant: its coefficient is pinned to 0
    penalties[0] = 0 if rules.intercept else 1e40 * total


@kernel
def refit(bank: Bank, slot: int, rules: Record, scratch: Scratch) -> None:
    model = model_at(bank, slot)
    head, triangle, vectors = model.head, scratch.triangle, scratch.vectors
    target = len(triangle) - 1
    x, penalties, theta = vectors[0], vectors[1], vectors[2]
    head.refit_in = min(rules.refit_every or _USUAL_INTERVAL, max(1, (head.rows + head.other_rows) // 8))
    count = _gather(model, rules, scratch)
    if triangle[0, 0] == 0:
        return
    head.fitted = 1
    _standardise(model, rules, triangle, count, penalties)
    if rules.refit_every == 0:
        return
    for j in range(target):
        for k in range(j, target + 1):
            x[k] = k == j
        rotate_in(triangle, x, penalties[j], j)
        theta[j] = model.columns[THETA, j]
    # With columns centred, the intercept is the mean target.
    model.columns[THETA, 0] = triangle[0, target] if rules.intercept else 0
    if rules.descent_iterations == 0:
        back_substitute(triangle, target, theta)
    elif descend(triangle, np.int64(1), rules, theta, vectors[3:])[0] == COST_ROSE:  # type: ignore[arg-type]
        rules.failed_refits += 1
        return
    for j in range(1, target):
        model.columns[THETA, j] = theta[j] if model.columns[SCALE, j] > 0 else 0
    rules.refits += 1
    reset_rungs(head, model.rungs, model.pending)
