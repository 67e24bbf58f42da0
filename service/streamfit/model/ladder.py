"""Gradient learners at several rates, and the blend of their predictions.

Each rung is a linear correction to the last refit, on standardised columns z. Rung 0 has rate 0, so it is the refit
itself. With a fixed rate there is one rung.
"""

import numpy as np

from streamfit.jit import Floats, Record, inner
from streamfit.model.layout import RUNGS

_LOSS_DECAY = 0.5 ** (1 / 100)
_OUTLIER_LOSS = 9.0  # no row counts for more than this many usual rows: 3 standard deviations
_LEAN_RATE = 0.012
_LEAN_DECAY = 0.5 ** (1 / 2000)
_LEFT_BEHIND = 4.0


@inner
def rung_predictions(rungs: Floats, base: float, z: Floats, predictions: Floats) -> None:
    for k in range(rungs.shape[1]):
        predictions[k] = base
    for j in range(len(rungs)):
        value = z[j]
        for k in range(rungs.shape[1]):
            predictions[k] += rungs[j, k] * value


@inner
def gradient_step(into: Floats, rules: Record, z: Floats, residuals: Floats, importance: float, gains: Floats) -> None:
    """θ ← θ − α (ŷ − y) z / (1 + ‖z‖²) for each rung, all weights at once.

    z[0] is the constant, which supplies the 1. A row's importance r scales z by √r, so no weight makes a step overshoot.
    """
    squares = 0.0
    for j in range(1, len(into)):
        squares += z[j] * z[j]
    damping = importance / (1 + importance * squares) if importance <= 1 else 1 / (1 + squares)
    for k in range(into.shape[1]):
        gains[k] = rules.rates[k] * residuals[k] * damping
        into[0, k] -= rules.intercept_rates[k] * residuals[k] * min(importance, 1.0) * z[0]
    for j in range(len(into)):
        value = z[j]
        for k in range(into.shape[1]):
            into[j, k] -= gains[k] * value


@inner
def apply_batch(rungs: Floats, pending: Floats, rows: int) -> None:
    """Take the mean of a mini-batch's steps."""
    for j in range(len(rungs)):
        for k in range(RUNGS):
            rungs[j, k] += pending[j, k] / rows
            pending[j, k] = 0


@inner
def _least(values: Floats) -> float:
    least = values[0]
    for k in range(1, RUNGS):
        least = values[k] if values[k] < least else least
    return least  # type: ignore[no-any-return]


@inner
def merits(head: Record, out: Floats) -> None:
    """Least recent loss ÷ each rung's. While the least is 0, the first rung that has it takes all."""
    least = _least(head.losses)
    if least > 0:
        for k in range(RUNGS):
            out[k] = least / head.losses[k]
        return
    left = 1.0
    for k in range(RUNGS):
        out[k] = left if head.losses[k] == 0 else 0.0
        left -= out[k]


@inner
def blend_weight(merit: float) -> float:
    return merit * (merit * merit) * (merit * merit)


@inner
def blend(predictions: Floats, merit: Floats) -> float:
    total, weights = 0.0, 0.0
    for k in range(RUNGS):
        total += blend_weight(merit[k]) * (predictions[k] - predictions[0])
        weights += blend_weight(merit[k])
    return predictions[0] + total / weights  # type: ignore[no-any-return]


@inner
def lean(head: Record, predictions: Floats, merit: Floats, blended: float) -> float:
    """A learned push towards or away from each rung: a mean alone can never leave the rungs' range."""
    push = 0.0
    for k in range(RUNGS):
        push += head.lean[k] * merit[k] * (predictions[k] - blended)
    return push


@inner
def weigh_rungs(
    head: Record, predictions: Floats, merit: Floats, blended: float, target: float, importance: float, work: Floats
) -> None:
    """Charge each rung for what it predicted, and take a gradient step on the lean."""
    error = target - blended - lean(head, predictions, merit, blended)
    squares = 0.0
    for k in range(RUNGS):
        work[k] = merit[k] * (predictions[k] - blended)
        squares += work[k] * work[k]
    head.lean_norm = head.lean_norm * _LOSS_DECAY + squares + error * error
    head.loss_count = head.loss_count * _LOSS_DECAY + 1
    norm = head.lean_norm / head.loss_count + squares
    gain = _LEAN_RATE * min(importance, 1.0) * error / norm if norm > 1e-290 else 0.0
    for k in range(RUNGS):
        head.lean[k] = head.lean[k] * _LEAN_DECAY + gain * work[k]
        work[k] = importance * (predictions[k] - target) ** 2

    cap, smallest = _OUTLIER_LOSS * _least(head.losses) / head.loss_count, _least(work)
    share = cap / smallest if smallest > cap > 0 and head.loss_count > 18 else 1.0
    for k in range(RUNGS):
        head.losses[k] = head.losses[k] * _LOSS_DECAY + share * work[k]


@inner
def catch_up(head: Record, rules: Record, rungs: Floats) -> None:
    """After a sudden change, slow rungs start again from the best one, and so settle the noise that it leaves."""
    best = 0
    for k in range(RUNGS):
        if head.losses[k] < head.losses[best]:
            best = k
    if rules.intercept_rates[best] > 0:
        return
    for k in range(1, best):
        if head.losses[k] > _LEFT_BEHIND * head.losses[best]:
            head.losses[k] = head.losses[best]
            for j in range(len(rungs)):
                rungs[j, k] = rungs[j, best]


@inner
def reset_rungs(head: Record, rungs: Floats, pending: Floats) -> None:
    """At a refit, drop the corrections that have lately done no better than none."""
    for k in range(RUNGS):
        if not head.losses[k] < head.losses[0]:
            for j in range(len(rungs)):
                rungs[j, k] = 0
                if pending.shape[1]:
                    pending[j, k] = 0


def rates_in_use(heads: Record, rules: Record) -> Floats:
    """Each model's learning rates, averaged as the blend averages its rungs."""
    losses = heads["losses"][:, : rules["rungs"]] + np.finfo(np.float64).tiny
    weights = blend_weight(losses.min(axis=1, keepdims=True) / losses)
    return np.asarray(weights @ rules["rates"][: rules["rungs"]] / np.sum(weights, axis=1))
