"""Whether a signal predicts a residual, judged on recent rows that it had not learned: a regression through 0."""

from streamfit.model.shared import Evidence
from streamfit.native.jit import inner

EVIDENCE_DECAY = 0.5 ** (1 / 1000)
_MOST_SQUARES = 50.0  # no row counts for more than this many usual rows
_LEAST_GAIN, _BY_CHANCE = 0.015, 6.0


@inner
def weigh(evidence: Evidence, signal: float, residual: float, decay: float) -> None:
    squares, usual = signal * signal + residual * residual, evidence.signal_squares + evidence.residual_squares
    cap = _MOST_SQUARES * usual / (evidence.rows + 1)
    weight = cap / squares if squares > cap > 0 else 1.0
    evidence.rows = evidence.rows * decay + 1
    evidence.products = evidence.products * decay + weight * signal * residual
    evidence.signal_squares = evidence.signal_squares * decay + weight * signal * signal
    evidence.residual_squares = evidence.residual_squares * decay + weight * residual * residual


@inner
def slope(evidence: Evidence) -> float:
    """How much of the signal to serve, from 0 to 1."""
    return min(evidence.products / evidence.signal_squares, 1.0) if evidence.products > 0 else 0.0


@inner
def helps(evidence: Evidence, handicap: float) -> bool:
    """Whether it removes a share of the squared residuals that is worth its cost, and more than chance would."""
    if not evidence.products > 0:
        return False
    gain = evidence.products / evidence.signal_squares * (evidence.products / evidence.residual_squares)
    return gain > _LEAST_GAIN + _BY_CHANCE / evidence.rows + handicap
