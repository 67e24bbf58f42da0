"""The nonlinear part of a prediction: the network and the effects of pooled levels, which all keys share.

Each is served only as far as it has helped on rows that it had not learned. While the network does not help, it learns
from a dwindling sample of the rows and is not evaluated, so it costs next to nothing.
"""

import math

from streamfit.model import stacking
from streamfit.model.evidence import EVIDENCE_DECAY, helps, slope, weigh
from streamfit.model.examples import add_example, encode, uniform
from streamfit.model.level_effects import learn_effects, pooled_effects
from streamfit.model.network import BATCH, evaluate, train
from streamfit.model.rules import Rules
from streamfit.model.shared import LAGS, Examples, Work
from streamfit.model.state import ModelState, Shared
from streamfit.model.triangle import sum_of_squares
from streamfit.native.jit import Floats, inner, separate

SETTLED_ROWS = 16
TRIAL_ROWS = 1500  # every row is sampled at first
_LONGEST_IDLE_GAP, _LONGEST_SERVED_GAP = 256, 3  # rows for each one sampled, in a long stream
# Few rows are each replayed often. With many, new rows take the place of repeats.
_REPLAYS, _MOST_REPLAYS, _IDLE_REPLAYS, _LEAST_REPLAYS = 140_000, 16.0, 2.0, 1.0
ROUNDING = 1e-7  # in the target's standard deviations: what a perfect fit leaves


@inner
def settle_units(state: ModelState, rules: Rules, triangle: Floats) -> None:
    """Keys share a network though their targets differ in size, so each measures its own from its mean, in its SDs.

    Examples keep the units that they were added in. So these change only when they are far off.
    """
    if triangle[0, 0] > 0 and (rules.is_keyed or state.target_unit == 0):
        mean, deviation = triangle[0, state.width], math.sqrt(sum_of_squares(triangle, state.width, 1) / triangle[0, 0])
        is_off = not state.target_unit / 3 < deviation < 3 * state.target_unit
        if deviation > 1e-12 * abs(mean) and (is_off or abs(mean - state.target_origin) > 4 * deviation):
            state.target_origin, state.target_unit = mean, deviation


@inner
def encode_row(shared: Shared, rules: Rules, state: ModelState, work: Work) -> None:
    """Its terms are in `work` already, as are its signals."""
    if not work.is_encoded:
        fit, per_unit = rules.numbers - LAGS - 1, 1 / state.target_unit
        work.numbers[fit] = (work.fit - state.target_origin) * per_unit
        work.numbers[fit + 1] = work.signals[stacking.LAST_TARGET] * per_unit
        work.numbers[fit + 2] = work.signals[stacking.LAST_FIT_RESIDUAL] * per_unit
        encode(shared.examples, rules, work)


@inner
def _add_network_signals(shared: Shared, rules: Rules, state: ModelState, work: Work) -> None:
    without, with_lags = evaluate(shared.network, rules, work)
    unit = shared.examples.residual_scale * state.target_unit
    work.signals[stacking.NETWORK], work.signals[stacking.NETWORK_LAGS] = without * unit, (with_lags - without) * unit


@inner
def add_nonlinear_signals(shared: Shared, rules: Rules, state: ModelState, work: Work) -> None:
    if shared.network.is_served:
        _add_network_signals(shared, rules, state, work)
    if work.pooled:
        effects, doubt = pooled_effects(shared.level_effects, work)
        work.signals[stacking.LEVEL_EFFECTS] = effects * state.target_unit
        work.doubt += doubt * state.target_unit**2


@inner
def nonlinear_parts(shared: Shared, work: Work) -> tuple[float, float]:
    """The network's, and that of the pooled levels."""
    network = work.signals[stacking.NETWORK] * slope(shared.network.evidence) if shared.network.is_served else 0.0
    return network, work.signals[stacking.LEVEL_EFFECTS] * slope(shared.level_effects.evidence) if work.pooled else 0.0


@inner
def needs_inputs(shared: Shared) -> bool:
    """Whether the next row may be encoded."""
    return shared.network.is_served | shared.spread.is_served | (shared.examples.to_skip == 0)


@inner
def is_sampled(shared: Shared, importance: float) -> bool:
    """Whether the row becomes an example. The gaps are random, so that they follow no cycle of the stream's."""
    examples = shared.examples
    examples.offered += 1
    if examples.to_skip:
        examples.to_skip -= 1
        return False
    plenty, longest = (_REPLAYS, _LONGEST_SERVED_GAP) if shared.network.is_served else (TRIAL_ROWS, _LONGEST_IDLE_GAP)
    if examples.offered > plenty:
        mean_gap = min(examples.offered / plenty, longest) - 1
        examples.to_skip = int(2 * mean_gap * uniform(examples) + uniform(examples))
    return uniform(examples) < importance


@inner
def sample_anew(examples: Examples, rows: int) -> None:
    """At least as often as after so many rows. A drift or a warm start may have brought a bend."""
    examples.offered, examples.to_skip = min(examples.offered, rows), 0


@inner
def _judge_network(shared: Shared, rules: Rules, state: ModelState, residual: float, work: Work) -> None:
    network, examples, signals = shared.network, shared.examples, work.signals
    if signals[stacking.NETWORK] == 0:  # it was not asked when the row was predicted
        _add_network_signals(shared, rules, state, work)
    weigh(network.evidence, signals[stacking.NETWORK] / state.target_unit, residual, EVIDENCE_DECAY)
    # A young fit errs by about columns / rows of the noise. That mends itself, so removing some of it earns nothing.
    network.youth += 0.01 * (min(state.width / (state.own.rows + state.others.rows + 1), 1.0) - network.youth)
    network.is_served = helps(network.evidence, network.youth / 2)
    error = (signals[stacking.NETWORK] + signals[stacking.NETWORK_LAGS]) / state.target_unit - residual
    explained = 1 - min((error / examples.residual_scale) ** 2, 10.0)
    network.explained += max(0.002, 2 / (examples.added + 1)) * (explained - network.explained)


@separate
def learn_nonlinear(shared: Shared, rules: Rules, state: ModelState, target: float, work: Work) -> None:
    """Each part learns what the exact fit and the other part leave. An example is encoded already."""
    network, examples, unit = shared.network, shared.examples, state.target_unit
    by_network, by_levels = nonlinear_parts(shared, work)
    if work.pooled and rules.is_nonlinear:
        predicted = work.signals[stacking.LEVEL_EFFECTS] / unit
        learn_effects(shared.level_effects, work, predicted, (target - work.fit - by_network) / unit)
    if not work.is_example:
        return
    residual = work.numbers[rules.numbers] = (target - work.fit - by_levels) / unit
    if rules.is_nonlinear and network.batches and examples.residual_scale > ROUNDING:
        _judge_network(shared, rules, state, residual, work)
    add_example(examples, rules, work)
    if rules.is_nonlinear and examples.added > SETTLED_ROWS and examples.residual_scale > ROUNDING:
        is_idle = not network.is_served and examples.offered > TRIAL_ROWS
        replays = min(max(_REPLAYS / examples.added, _LEAST_REPLAYS), _MOST_REPLAYS)
        network.replays_due += _IDLE_REPLAYS if is_idle else replays if network.is_served else replays / 2
        if network.replays_due >= BATCH:
            network.replays_due -= BATCH
            train(network, examples, rules, work)
