"""Prediction intervals, from the errors of published predictions. No distribution is assumed.

    scale = the model's recent mean absolute error × the row's own factor
    each side = √((multiplier × scale)² + z² × doubt)

The log of the factor is a sum of one table entry for each input and one for the prediction's size. Each side has its
own multiplier, which rises on a miss and falls on a hit. The doubt is variance that past errors cannot show.
"""

import math

import numpy as np

from streamfit.model.evidence import helps, slope, weigh
from streamfit.model.examples import KNOT_BITS, STEPS, code_of
from streamfit.model.rules import Rules
from streamfit.model.shared import Spread, Work
from streamfit.model.state import Calibration, Guards
from streamfit.native.jit import inner

_SCALE_RATE = 1 - 0.5 ** (1 / 50)
_SD_PER_MEAN_ERROR = math.sqrt(math.pi / 2)
_LEAST_TABLE_RATE, _EVIDENCE_DECAY = 0.003, 0.5 ** (1 / 2000)


@inner
def _side(calibration: Calibration, rules: Rules, side: int, scale: float) -> float:
    return rules.normal_quantile * _SD_PER_MEAN_ERROR * (1 + calibration.stretches[side]) * scale  # type: ignore[no-any-return]


@inner
def half_widths(calibration: Calibration, rules: Rules, scale: float, doubt: float) -> tuple[float, float]:
    """Below the prediction and above it. Few errors say little, so they start wide, as Student's t does."""
    if calibration.errors == 0:
        return np.nan, np.nan
    scale *= 1 + 3 / calibration.errors
    below, above = _side(calibration, rules, 0, scale), _side(calibration, rules, 1, scale)
    if doubt > 0:
        more = rules.normal_quantile * math.sqrt(doubt)
        return math.hypot(below, more), math.hypot(above, more)
    return below, above


@inner
def calibrate(calibration: Calibration, rules: Rules, residual: float, scale_then: float, factor: float) -> None:
    """Track the mean absolute error, and the multiples of the scale that the right share of residuals pass.

    A multiple is judged by today's value and the scale at prediction time, so late labels don't make it overshoot.
    """
    if calibration.errors and scale_then > 0:
        rate = rules.multiplier_rate
        for side in range(2):
            is_miss = (residual if side else -residual) > _side(calibration, rules, side, scale_then)
            multiple = (1 + calibration.stretches[side]) * (1 + rate * (is_miss - rules.tail))
            calibration.stretches[side] = min(max(multiple, 0.02), 30.0) - 1
    size = abs(residual) / factor
    if calibration.error_scale > 0 and calibration.errors > 20:
        size = min(size, 20 * calibration.error_scale)
    calibration.errors += 1
    calibration.error_scale += (size - calibration.error_scale) * max(_SCALE_RATE, 4 / (calibration.errors + 3))


@inner
def _entry(rules: Rules, work: Work, j: int) -> int:
    """A number has that of its nearest knot."""
    return int((work.codes[j] + STEPS // 2) >> KNOT_BITS if j <= rules.numbers else work.codes[j] + 0)


@inner
def log_factor(spread: Spread, rules: Rules, guards: Guards, prediction: float, work: Work) -> float:
    """For the row at hand, which is encoded. The prediction's size takes the place of its residual."""
    work.codes[rules.numbers] = code_of(prediction, guards.target_low, guards.target_high)
    log = -spread.mean_log
    for j in range(rules.example_width):
        log += spread.entries[j, _entry(rules, work, j)]
    return min(max(log, -4.0), 4.0)


@inner
def served_factor(spread: Spread, log: float) -> float:
    return math.exp(slope(spread.evidence) * log) if spread.is_served else 1.0


@inner
def learn_factor(spread: Spread, rules: Rules, log: float, size: float, work: Work) -> None:
    """A step up the likelihood of Laplace errors. `size` is the absolute error over the model's mean one."""
    weigh(spread.evidence, log, min(size, 6.0) - 1, _EVIDENCE_DECAY)
    spread.is_served = helps(spread.evidence, 0.0)
    spread.mean_log += 0.01 * log
    gradient = min(size * math.exp(-log), 6.0) - 1
    for j in range(rules.example_width):
        entry = _entry(rules, work, j)
        spread.rows[j, entry] += 1
        spread.entries[j, entry] += gradient * max(
            1 / (2 * rules.example_width + spread.rows[j, entry]), _LEAST_TABLE_RATE
        )
