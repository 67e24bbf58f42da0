"""The kernels of the nonlinear part and of the stacking, against their equations in plain numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streamfit.model import examples, network, shared, stacking
from streamfit.model.rules import new_rules
from streamfit.native.jit import kernel
from streamfit.native.records import new_records
from streamfit.settings import ModelSettings

add_example = kernel(examples.add_example)
RULES = new_rules(ModelSettings("y ~ a + b + C(g)"), 3, 1, True, "y")[0]
NUMBERS, ROWS = RULES.numbers, network.weight_rows(RULES)


def random_network(rng):
    state, work = new_records(shared.Network, 1)[0], new_records(shared.Work, 1)[0]
    state.weights[:ROWS] = state.averages[:ROWS] = rng.normal(0, 0.2, (ROWS, shared.UNITS))
    work.codes[: NUMBERS + 2] = [*rng.integers(0, 15 * examples.STEPS, NUMBERS + 1), rng.integers(32)]
    return state, work


def output(weights, codes, has_lags):
    weights = weights.astype(float)
    sums = weights[shared.FIRST_BIAS] + has_lags * weights[shared.LAG_BIAS]
    for j in range(NUMBERS if has_lags else NUMBERS - 2):
        (slope, *knots), place = weights[shared.EMBEDDINGS + 17 * j :][:17], codes[j] / examples.STEPS
        sums = sums + slope * (place - 7.5) / 2 + np.maximum(1 - np.abs(np.arange(16) - place), 0) @ knots
    hidden = np.maximum(sums + weights[shared.EMBEDDINGS + 17 * NUMBERS + codes[NUMBERS + 1]], 0)
    return np.maximum(weights[shared.SECOND_BIAS] + hidden @ weights[: shared.UNITS], 0) @ weights[shared.OUTPUT]


@given(st.integers(0, 2**32))
def test_the_compiled_network_follows_its_equations(seed):
    state, work = random_network(np.random.default_rng(seed))
    expected = [output(state.averages, work.codes, has_lags) for has_lags in (False, True)]
    assert kernel(network.evaluate)(state, RULES, work) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("has_lags", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_backpropagation_gives_the_slope_of_the_squared_error(seed, has_lags):
    rng = np.random.default_rng(seed)
    state, work = random_network(rng)
    state.squared_error = 1e12  # so that no error is an outlier
    network.add_gradient(state, work.codes[: NUMBERS + 2], NUMBERS, has_lags, 3.0, work)
    for direction in rng.normal(size=(5, ROWS, shared.UNITS)):
        moved = [output(state.weights[:ROWS] + step * direction, work.codes, has_lags) for step in (-1e-7, 1e-7)]
        slope = np.diff((np.array(moved) - 3) ** 2 / 2).item() / 2e-7
        assert np.sum(work.gradients[:ROWS] * direction) == pytest.approx(slope, rel=1e-3, abs=1e-3)


@given(st.floats(-0.999, 1.999), st.floats(-1e6, 1e6), st.floats(1e-3, 1e9))
def test_a_code_keeps_a_number_closely_and_most_closely_near_the_ends_of_the_range(share, low, span):
    code = examples.code_of(low + share * span, low, low + span)
    assert code == pytest.approx(np.interp(share, examples.KNOTS, np.arange(16) * examples.STEPS), abs=2)
    closeness = 1e-6 if 0 <= share <= 0.005 or 0.995 <= share <= 1 else 2e-4
    assert (examples.number_of(code, low, low + span) - low) / span == pytest.approx(share, abs=closeness)


def test_examples_keep_their_numbers_as_the_range_grows_and_hold_both_new_and_old_rows():
    state, work = new_records(shared.Examples, 1)[0], new_records(shared.Work, 1)[0]
    work.levels[0] = 7
    for i in range(20_000):
        work.numbers[: NUMBERS + 1] = i
        work.codes[:NUMBERS], work.codes[NUMBERS + 1] = (
            examples.code_of(i, state.lows[0], state.highs[0]),
            31 * (i == 0),
        )
        add_example(state, RULES, work)
    codes = state.codes[: 4096 * RULES.example_width : RULES.example_width].astype(int)
    kept = examples.number_of(codes, state.lows[0], state.highs[0])
    np.testing.assert_allclose(np.sort(kept[: examples.RECENT]), np.arange(20_000 - 512, 20_000), atol=4)
    assert np.histogram(kept[examples.RECENT :], 4, (-5, 20_000))[0].min() > 600
    assert state.levels[0].tolist() == [7] + [0] * 31


@given(st.integers(0, 2**32))
def test_the_stacking_weights_are_a_weighted_ridge_regression(seed):
    rng, state = np.random.default_rng(seed), new_records(shared.Stacking, 1)[0]
    signals, residuals, weights = rng.normal(size=(32, 10)), rng.normal(size=32), rng.uniform(0.5, 2, 32)
    for row, residual, weight in zip(signals, residuals, weights, strict=True):
        stacking.learn_stacking(state, np.append(row, [0, 0]), 0.0, residual, weight, 0.0, np.zeros((12, 12)))
    products = signals.T * weights @ signals
    ridge = np.diag(np.diag(products) * (1e-4 + 2 / 32) + 4)
    np.testing.assert_allclose(state.weights[:10], np.linalg.solve(products + ridge, signals.T * weights @ residuals))
