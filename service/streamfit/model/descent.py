"""Batch gradient descent on the statistics: each iteration costs the same, however many rows were seen."""

import numpy as np

from streamfit.model.rules import Rules
from streamfit.model.triangle import sum_of_squares
from streamfit.native.jit import Floats, subroutine

CONVERGED, ITERATION_LIMIT, COST_ROSE = 0, 1, 2


@subroutine
def _residuals(triangle: Floats, first: int, theta: Floats, target_weight: float, residuals: Floats) -> float:
    """r = U [θ; target_weight]; returns rᵀDr over the rows of Φ."""
    target, total = len(triangle) - 1, 0.0
    for i in range(first, target):
        value = theta[i] + target_weight * triangle[i, target]
        for k in range(i + 1, target):
            value += triangle[i, k] * theta[k]
        residuals[i] = value
        total += triangle[i, i] * value * value
    return total


@subroutine
def descend(triangle: Floats, first: int, rules: Rules, theta: Floats, work: Floats) -> tuple[int, int]:
    """θ ← θ − α ∇E on standardised columns from `first` on. Returns the outcome and the iterations taken.

    A rate of 0 takes the best α along each gradient, which cannot make E rise.
    """
    target = len(triangle) - 1
    residuals, step, squares = work[0], work[1], work[2]
    for j in range(first, target):
        squares[j] = sum_of_squares(triangle, j, first)
    floor = triangle[target, target] + 1e-14 * sum_of_squares(triangle, target, first)
    excess = _residuals(triangle, first, theta, -1.0, residuals)  # 2N(E − least E)
    for iteration in range(1, rules.descent_iterations + 1):
        slope = 0.0
        for j in range(first, target):
            gradient = triangle[j, j] * residuals[j]
            for i in range(first, j):
                gradient += triangle[i, i] * residuals[i] * triangle[i, j]
            step[j] = gradient / squares[j] if squares[j] > 0 else 0
            slope += gradient * step[j]
        if slope == 0:
            return CONVERGED, iteration - 1
        rate = rules.descent_rate or slope / _residuals(triangle, first, step, 0.0, residuals)
        for j in range(first, target):
            theta[j] -= rate * step[j]
        before, excess = excess, _residuals(triangle, first, theta, -1.0, residuals)
        if not np.isfinite(excess) or excess > before + 1e-9 * floor:
            return COST_ROSE, iteration
        if before - excess <= rules.descent_tolerance * (excess + floor):
            return CONVERGED, iteration
    return ITERATION_LIMIT, rules.descent_iterations
