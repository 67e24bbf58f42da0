import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streamfit.model.fit import least_squares
from streamfit.model.triangle import factors, merge, rotate_rows, triangle_of

seeds = st.integers(0, 2**32)


def sample(seed):
    """Columns of very different sizes after a constant, and weights."""
    rng = np.random.default_rng(seed)
    count, width = rng.integers(12, 200), rng.integers(2, 9)
    rows = rng.normal(1, size=(count, width)) * 10.0 ** rng.integers(-6, 7, width)
    rows[:, 0] = 1
    return rows, rng.uniform(0.1, 10, count)


def products(triangle):
    unit, diagonal = factors(triangle)
    return unit.T * diagonal @ unit


@given(seeds)
def test_the_triangle_holds_the_weighted_products(seed):
    rows, weights = sample(seed)
    np.testing.assert_allclose(products(triangle_of(rows, weights)), rows.T * weights @ rows, rtol=1e-10)


@given(seeds, st.integers(0, 12))
def test_merged_statistics_equal_those_of_one_pass_whatever_the_order_of_columns(seed, cut):
    rows, weights = sample(seed)
    order = np.random.default_rng(seed).permutation(rows.shape[1])
    merged = triangle_of(rows[:cut], weights[:cut])
    merge(merged, triangle_of(rows[cut:, order], weights[cut:]), 1.0, order)
    np.testing.assert_allclose(merged, triangle_of(rows, weights), rtol=1e-8)


@given(seeds)
def test_residuals_are_orthogonal_to_each_column(seed):
    rows, weights = sample(seed)
    design, target = rows[:, :-1], rows[:, -1]
    residuals = design @ least_squares(rows, weights, len(rows)).estimates - target
    cosines = design.T @ (weights * residuals) / np.linalg.norm(design, axis=0) / np.linalg.norm(residuals)
    assert np.abs(cosines).max() < 1e-12


@given(seeds)
def test_deleting_a_dependent_column_loses_no_row(seed):
    rows, weights = sample(seed)
    combination = rows[:, :-1] @ np.random.default_rng(seed).normal(size=rows.shape[1] - 1)
    plain = least_squares(rows, weights, len(rows))
    fit = least_squares(np.insert(rows, -1, combination, axis=1), weights, len(rows))
    assert fit.independent.tolist() == [True] * plain.rank + [False]
    assert fit.residual_squares == pytest.approx(plain.residual_squares, rel=1e-9)


def test_a_small_difference_of_large_columns_is_dependent():
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.integers(0, 10**6, 500), rng.integers(1, 60, 500)
    rows = np.column_stack([np.ones(500), start, start + duration, duration, rng.normal(size=500)])
    assert least_squares(rows, np.ones(500), 500).independent.tolist() == [True, True, True, False]


def test_dependence_is_still_seen_after_millions_of_rows():
    x = np.random.default_rng(0).normal(5, size=(3_000_000, 3))
    rows = np.column_stack(
        [np.ones(len(x)), x[:, 0], x[:, 1], 0.1 * x[:, 0] - 0.7 * x[:, 1], np.full(len(x), 0.1), x[:, 2]]
    )
    assert least_squares(rows, np.ones(len(x)), len(x)).independent.tolist() == [True, True, True, False, False]


def test_an_ill_conditioned_polynomial_keeps_its_rank():
    x = np.linspace(-9, -3, 80)
    design = x[:, None] ** np.arange(11)
    fit = least_squares(np.column_stack([design, design @ 0.5 ** np.arange(11)]), np.ones(80), 80)
    assert fit.rank == 11 and fit.condition_number > 1e9
    np.testing.assert_allclose(fit.estimates[5:], 0.5 ** np.arange(5, 11), rtol=1e-4)


@given(seeds, st.integers(2, 40))
def test_rows_give_the_same_bits_four_at_a_time_as_one_by_one(seed, width):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(61, width)) * 10.0 ** rng.choice([-160, -3, 0, 0, 40], width)
    rows *= rng.random(rows.shape) < rng.random()
    weights, one_by_one = rng.exponential(size=61) * (rng.random(61) < 0.9), np.zeros((width, width))
    for i in range(len(rows)):
        rotate_rows(one_by_one, rows[i : i + 1], weights[i : i + 1])
    assert np.array_equal(triangle_of(rows, weights), one_by_one)
