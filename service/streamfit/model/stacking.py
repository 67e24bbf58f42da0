"""Stacking: a ridge regression that finds how much of each signal to add to the SGD learners' blend.

It is fitted to what the signals were when each prediction was published, so it learns what they are worth at the
labels' real delay. One regression serves all keys, and each key takes as much of its result as has lately helped it.
While it helps little it is idle, and learns from a sample of the rows.
"""

import math

from streamfit.model.evidence import EVIDENCE_DECAY, helps, weigh
from streamfit.model.shared import Evidence, Stacking
from streamfit.native.jit import Floats, inner
from streamfit.native.vectors import Vector, load, store

# The signals, each in the target's units. A residual here is what the exact fit and the nonlinear part leave.
NETWORK, LEVEL_EFFECTS = 0, 1  # the first without its lags
NETWORK_LAGS = 2  # what those add to it
LAST_FIT_RESIDUAL = 3
RESIDUALS = 4  # the last, the one before, and a quick and a slow running mean
LAST_TARGET, BLEND = 8, 9  # each less the exact fit
SIGNALS = 10
_TARGET = SIGNALS

_SOLVE_EVERY = 32
_DECAY = 0.5 ** (_SOLVE_EVERY / 3000)
_PRIOR_ROWS, _TRIAL_ROWS = 4.0, 4096
IDLE_GAP = 13  # rows. A prime, so that it follows no cycle of the stream's.
SHARE_DECAY = 0.5 ** (1 / 100)


@inner
def share_for_key(evidence: Evidence) -> float:
    """The slope of the key's residuals on the stacked correction, from 0 to 1. It is 1 until rows say otherwise."""
    rows, prior = evidence.rows + 1, _PRIOR_ROWS * evidence.residual_squares + 1e-300
    return min(max((rows * evidence.products + prior) / (rows * evidence.signal_squares + prior), 0.0), 1.0)


@inner
def _solve(stacking: Stacking, cells: Floats) -> None:
    """(SᵀS + ridge) w = Sᵀr, by Gauss-Jordan elimination. The ridge fades as the rows grow."""
    for i in range(SIGNALS):
        store(cells[i], load(stacking.products[i]))
        store(stacking.products[i], load(stacking.products[i]) * _DECAY + 1e-100)  # never subnormal
        cells[i, i] += cells[i, i] * (1e-4 + 2 / stacking.rows) + _PRIOR_ROWS
    for i in range(SIGNALS):
        pivot: Vector = load(cells[i]) * (1 / cells[i, i])
        for j in range(SIGNALS):
            store(cells[j], load(cells[j]) - pivot * cells[j, i])
        store(cells[i], pivot)
    for i in range(SIGNALS):
        stacking.weights[i] = cells[i, _TARGET]


@inner
def learn_stacking(
    stacking: Stacking, signals: Floats, stacked: float, residual: float, weight: float, handicap: float, cells: Floats
) -> None:
    """`residual` is the blend's. `weight` is 1 / a squared error, so that the sums are free of units."""
    weigh(stacking.evidence, stacked * math.sqrt(weight), residual * math.sqrt(weight), EVIDENCE_DECAY)
    signals[_TARGET] = residual
    weighted = load(signals) * weight
    for i in range(SIGNALS):
        store(stacking.products[i], load(stacking.products[i]) + weighted * signals[i])
    stacking.rows += 1
    if stacking.rows % _SOLVE_EVERY == 0:
        _solve(stacking, cells)
        stacking.is_idle = stacking.rows > _TRIAL_ROWS and not helps(stacking.evidence, handicap)
