"""Two tests for a change in how the target follows the features. Neither depends on units.

The Page-Hinkley test watches the log of each window's mean absolute error, and so notices errors that grow in any way.
The jump test notices within a few rows that the target has moved to another level, as it does when a sensor fails.
"""

import math

from streamfit.model.bank import Model
from streamfit.model.rotations import Queue, flush
from streamfit.model.state import DriftTest, JumpTest
from streamfit.model.triangle import sum_of_squares
from streamfit.native.jit import inner

WINDOW_ROWS = 100
_LEAST_EFFECTIVE_ROWS = 10  # a window whose error comes from fewer rows than this says nothing yet
MARGIN = 0.25  # errors may rise by 28% and be called noise
THRESHOLD = 1.2  # one window with errors 4.3 times the usual is enough; a doubling takes three
LEAST_WINDOWS = 3

JUMP_ROWS, _JUMP_SIZE = 6, 5.5  # in mean absolute residuals, which is 4.4 standard deviations of normal noise
_LEAST_ROWS, _MOST_ROWS = 15, 2000  # in that mean


@inner
def page_hinkley(test: DriftTest, figure: float) -> bool:
    """Whether Σ (figure − mean − margin) has risen above its least value by the threshold. If so, it starts again."""
    test.windows += 1
    test.average += 1 / test.windows * (figure - test.average)
    test.rise = test.rise + (figure - test.average) - MARGIN
    test.least_rise = test.rise if test.windows == 1 else min(test.least_rise, test.rise)
    if test.windows < LEAST_WINDOWS or test.rise - test.least_rise <= THRESHOLD:
        return False
    test.windows, test.average, test.rise = 0, 0.0, 0.0
    return True


@inner
def _window_length(model: Model) -> int:
    """Longer for a spiky target, whose furthest value lies many standard deviations out, so as to hold many spikes."""
    guards, target = model.state.guards, len(model.columns)
    weights, mean = model.triangle[0, 0], model.triangle[0, target]
    squares, furthest = (
        sum_of_squares(model.triangle, target, 1),
        max(guards.target_high - mean, mean - guards.target_low),
    )
    return int(min(3 * furthest**2 * weights / squares, 3 * model.state.own.effective_rows)) if squares > 0 else 0


@inner
def errors_have_grown(model: Model, error: float, queue: Queue) -> bool:
    """Add a row's absolute error to the window, and close that if it is full."""
    test, guards = model.state.drift, model.state.guards
    if test.window_rows == 0:
        flush(model.triangle, queue)
        test.window_length = max(WINDOW_ROWS, _window_length(model))
    test.window_rows += 1
    test.window_error, test.window_squares = test.window_error + error, test.window_squares + error * error
    if test.window_rows < test.window_length or test.window_error**2 < _LEAST_EFFECTIVE_ROWS * test.window_squares:
        return False
    # The floor keeps the rounding errors of a perfect fit from looking like drift.
    mean_error = test.window_error / test.window_rows + 1e-9 * (guards.target_high - guards.target_low)
    test.window_error, test.window_squares, test.window_rows = 0.0, 0.0, 0
    return mean_error > 0 and page_hinkley(test, math.log(mean_error))


@inner
def target_has_jumped(test: JumpTest, residual: float, floor: float) -> bool:
    """Whether several residuals in a row are large and of one sign, after one that was not half as large."""
    size, bound = abs(residual), _JUMP_SIZE * test.scale + floor
    is_sudden = test.run == 0 and abs(test.last) < bound / 2
    goes_on = test.run > 0 and residual * test.last > 0
    test.last = residual
    if test.rows >= _LEAST_ROWS and test.scale > 0 and size > bound and (is_sudden or goes_on):
        test.run, test.run_sum = test.run + 1, test.run_sum + size
        return test.run >= JUMP_ROWS
    # A run that broke off was noise after all.
    test.rows = min(test.rows + test.run + 1, _MOST_ROWS)
    test.scale += (test.run_sum + size - (test.run + 1) * test.scale) * (1 / test.rows)
    test.run, test.run_sum = 0, 0.0
    return False


@inner
def note_drift(test: DriftTest, jump: JumpTest, offset: int) -> None:
    """Both tests start again, so that one change is reported once."""
    test.drifts, test.last_offset = test.drifts + 1, offset
    test.windows, test.average, test.rise = 0, 0.0, 0.0
    test.window_error, test.window_squares, test.window_rows = 0.0, 0.0, 0
    jump.rows, jump.run, jump.run_sum, jump.scale = 0, 0, 0.0, 0.0
