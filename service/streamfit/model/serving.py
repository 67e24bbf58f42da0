"""What is published for a row, and what its label teaches the parts that made it.

    prediction = the exact fit + the nonlinear part + freshness × the recent correction

With a fixed learning rate there is no nonlinear part, and the correction is the one SGD learner's.
"""

import numpy as np

from streamfit.model import stacking
from streamfit.model.blend import blended, update_blend
from streamfit.model.evidence import weigh
from streamfit.model.intervals import calibrate, half_widths, learn_factor, log_factor, served_factor
from streamfit.model.nonlinear import add_nonlinear_signals, encode_row, is_sampled, nonlinear_parts
from streamfit.model.recent import freshness, moment_of_row, note_correction, note_label, note_residual
from streamfit.model.rows import Row
from streamfit.model.rules import Rules
from streamfit.model.shared import Work
from streamfit.model.smearing import learn_smearing, smearing_variance
from streamfit.model.state import ModelState, Recent, Shared
from streamfit.native.jit import inner
from streamfit.native.vectors import Vector

_NEVER_NEGATIVE_ROWS = 100


@inner
def _bounds(state: ModelState, rules: Rules) -> tuple[float, float]:
    """Those of --valid. Without a lower one, a target that has never been negative is taken to have 0."""
    rows = state.own.rows_ever + state.others.rows_ever
    has_floor = state.guards.target_low >= 0 and rows >= _NEVER_NEGATIVE_ROWS and rules.learners > 1
    return 0.0 if has_floor and rules.least_target == -np.inf else rules.least_target, rules.most_target


@inner
def _add_recent_signals(recent: Recent, row: Row, work: Work) -> None:
    work.signals[stacking.LAST_TARGET] = row.last_target - work.fit
    work.signals[stacking.LAST_FIT_RESIDUAL] = recent.last_fit_residual
    for k in range(len(recent.residuals)):
        work.signals[stacking.RESIDUALS + k] = recent.residuals[k]


@inner
def _stacked(shared: Shared, blend: float, work: Work) -> float:
    work.signals[stacking.BLEND] = blend - work.fit
    stacked = 0.0
    for k in range(stacking.SIGNALS):  # not as a vector, whose load would wait for the signals that were just written
        stacked += shared.stacking.weights[k] * work.signals[k]
    return stacked


@inner
def predict(shared: Shared, rules: Rules, state: ModelState, row: Row, learners: Vector, work: Work) -> float:
    """The prediction, before its bounds. Fills in the signals and what the row keeps of them. Changes no model."""
    work.blend = blended(state.blend, rules, learners)
    recent, prediction = state.recent, work.blend if state.is_fitted else np.nan
    fresh = freshness(recent, moment_of_row(recent, rules, row)) if rules.learners > 1 else 1.0
    row.exact_fit, row.last_target = work.fit, recent.last_target if recent.labels else work.fit
    row.has_signals, row.is_faded = state.target_unit > 0, fresh < 1
    if row.has_signals:
        _add_recent_signals(recent, row, work)
        if shared.network.is_served or shared.spread.is_served:
            encode_row(shared, rules, state, work)
        if rules.is_nonlinear:
            add_nonlinear_signals(shared, rules, state, work)
            by_network, by_levels = nonlinear_parts(shared, work)
            work.nonlinear = by_network + by_levels
        if rules.learners > 1:
            prediction += stacking.share_for_key(state.stacking_evidence) * _stacked(shared, prediction, work)
    if row.is_faded:
        lasting = work.fit + work.nonlinear
        prediction = lasting + fresh * (prediction - lasting)
        work.doubt += (1 - fresh * fresh) * recent.squared_correction
    return prediction


@inner
def publish(shared: Shared, rules: Rules, state: ModelState, row: Row, prediction: float, work: Work) -> None:
    """Write the prediction and its interval into the row, within the target's bounds."""
    least, most = _bounds(state, rules)
    row.prediction = min(max(prediction, least), most) if prediction == prediction else np.nan
    work.nonlinear += row.prediction - prediction
    row.error_scale = state.calibration.error_scale
    if row.has_signals and shared.spread.is_served:
        row.error_scale *= served_factor(
            shared.spread, log_factor(shared.spread, rules, state.guards, row.prediction, work)
        )
    below, above = half_widths(state.calibration, rules, row.error_scale, work.doubt)
    if rules.target_is_transformed:
        row.variance = smearing_variance(state.calibration, rules, row.error_scale)
    # The interval of a clamped row reaches as far as the line would have.
    lower, upper = row.prediction - below + min(work.left_out, 0.0), row.prediction + above + max(work.left_out, 0.0)
    row.lower, row.upper = (max(lower, least), min(upper, most)) if lower == lower else (np.nan, np.nan)


@inner
def _learn_stacking(shared: Shared, state: ModelState, row: Row, blend: float, importance: float, work: Work) -> None:
    stacked, residual = _stacked(shared, blend, work), row.target - blend
    weigh(state.stacking_evidence, stacked, residual, stacking.SHARE_DECAY)
    # Neither an outlier nor a key that the others' weights don't suit may outweigh the rest.
    squares = state.calibration.error_scale**2 + (stacked - residual) ** 2 / 25
    if squares > 1e-18 * state.target_unit**2:
        stacking.learn_stacking(
            shared.stacking,
            work.signals,
            stacked,
            residual,
            min(importance, 4.0) / squares,
            shared.network.youth / 2,
            work.spare,
        )


@inner
def _learn_spread(shared: Shared, rules: Rules, state: ModelState, row: Row, work: Work) -> float:
    """Returns the factor that the row's interval gets."""
    log, scale = log_factor(shared.spread, rules, state.guards, row.prediction, work), state.calibration.error_scale
    factor = served_factor(shared.spread, log)
    if scale > 1e-9 * state.target_unit and work.doubt < scale * scale:
        learn_factor(shared.spread, rules, log, abs(row.target - row.prediction) / scale, work)
    return factor


@inner
def learn_from_label(
    shared: Shared, rules: Rules, state: ModelState, row: Row, then: Vector, importance: float, work: Work
) -> float:
    """Judge each part by what it said when the prediction was published, so that hindsight earns no trust.

    `then` is what the SGD learners said, and `work` holds the rest. Returns the share of the correction that had not
    faded by now.
    """
    recent, was_published, factor = state.recent, row.prediction == row.prediction, 1.0
    blend = work.blend if work.blend == work.blend else blended(state.blend, rules, then)
    kept = freshness(recent, recent.moment) if rules.learners > 1 else 1.0
    if was_published and state.is_fitted and rules.learners > 1:
        update_blend(state.blend, then - row.target, importance)
    by_network, by_levels = nonlinear_parts(shared, work)
    is_judged = row.has_signals and not row.is_faded
    if state.target_unit > 0:
        is_idle = shared.stacking.is_idle and not shared.network.is_served and not work.pooled
        if is_judged and rules.learners > 1 and (not is_idle or shared.examples.offered % stacking.IDLE_GAP == 0):
            _learn_stacking(shared, state, row, blend, importance, work)
        work.is_example = is_sampled(shared, importance)
        if work.is_example or shared.spread.is_served:
            encode_row(shared, rules, state, work)
            if is_judged:
                factor = _learn_spread(shared, rules, state, row, work)

    if (was_published or state.is_fitted) and not row.is_faded:
        prediction = row.prediction if was_published else blend
        calibrate(state.calibration, rules, row.target - prediction, row.error_scale, factor)
        if rules.target_is_transformed and was_published:
            learn_smearing(state.calibration, rules, row.target - prediction, row.error_scale)
        if state.is_fitted:
            note_correction(recent, prediction - work.fit - by_network - by_levels, row.target - prediction)
    note_residual(recent, row.target, work.fit if state.is_fitted else row.target, by_network + by_levels, kept)
    note_label(recent)
    return kept
