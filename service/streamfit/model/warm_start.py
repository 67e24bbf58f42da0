"""A partition that begins after another of its worker starts from that one's nonlinear part and stacking regression.

Those suit its rows only if the rows are alike. So its first errors are compared with the other's usual one, and if they
are clearly larger or smaller, it throws away what it was given and learns from nothing.
"""

import math

from streamfit.model.nonlinear import TRIAL_ROWS, sample_anew
from streamfit.model.state import ModelState, Shared
from streamfit.native.intrinsics import clear_record
from streamfit.native.jit import subroutine

_TOLERANCE, _BY_CHANCE = 0.05, 3.0  # the second is four standard errors of a mean of absolute normal errors, times √n
_LARGEST_ERROR = 10.0  # times the usual. One far-out row must not decide.
_MOST_OFFERED = 16 * TRIAL_ROWS  # so that enough rows are sampled to find a slight bend, which the errors don't show


def begin_warm_start(shared: Shared, usual_error: float) -> None:
    """The other partition's parts have been copied."""
    shared.warm_start.usual_error = usual_error
    sample_anew(shared.examples, _MOST_OFFERED)


@subroutine
def check_warm_start(shared: Shared, state: ModelState, error: float) -> None:
    """Count a published prediction's absolute error."""
    test = shared.warm_start
    test.rows, test.errors = test.rows + 1, test.errors + min(error, _LARGEST_ERROR * test.usual_error)
    if abs(test.errors / (test.rows * test.usual_error) - 1) > _TOLERANCE + _BY_CHANCE / math.sqrt(test.rows):
        clear_record(shared.examples)
        clear_record(shared.network)
        clear_record(shared.level_effects)
        clear_record(shared.stacking)
        clear_record(shared.spread)
        state.target_origin = state.target_unit = 0.0
        clear_record(test)
    elif test.rows >= TRIAL_ROWS:
        clear_record(test)
