"""The report: the exact fit of a model's statistics, and how its published predictions did."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfit.engine.models.statistics import Statistics
from streamfit.engine.models.summaries import Performance
from streamfit.features.coding import reported_columns
from streamfit.features.formula import Formula
from streamfit.features.layout import Layout
from streamfit.model.descent import COST_ROSE, descend
from streamfit.model.fit import Fit, least_squares, spans_a_constant, squared_error
from streamfit.model.rules import Rules, new_rules
from streamfit.model.scores import as_scores, summarise
from streamfit.model.triangle import factors, sum_of_squares
from streamfit.native.jit import Floats, kernel
from streamfit.reporting.robust import robust_variances
from streamfit.settings import ModelSettings

Report = dict[str, Any]
COUNTERS = (
    "read",
    "learned",
    "removed",
    "rejected",
    "predicted",
    "imputed",
    "incomplete",
    "paused",
    "clamped",
    "pooled",
    "drifts",
)
_DESCENT_OUTCOMES = ("converged", "iteration limit", "cost rose")
_descend = kernel(descend)


class Solved(NamedTuple):
    names: list[str]
    coding: Floats  # stored columns to reported ones
    rows: Floats  # with `weights`, they have the statistics of the reported columns and the target
    weights: Floats
    fit: Fit


def _figure(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def solve(statistics: Statistics, formula: Formula, ridge: float) -> Solved:
    unit, weights = factors(statistics.triangle)
    squares = weights @ unit**2
    names, coding = reported_columns(Layout(formula, statistics.levels), squares > 0)
    rows, penalties = unit @ coding, None
    if ridge:
        penalties = np.full(len(names), float(ridge))
        penalties[: formula.intercept] = 0
    return Solved(names, coding, rows, weights, least_squares(rows, weights, statistics.rows, penalties))


def _inferences(estimates: Floats, variances: Floats, freedom: float) -> list[Report]:
    from scipy import special  # slow to import, and not needed before the first report

    errors = np.sqrt(variances)
    t, half_width = estimates / errors, special.stdtrit(freedom, 0.975) * errors
    columns = errors, t, 2 * special.stdtr(freedom, -np.abs(t)), estimates - half_width, estimates + half_width
    names = "std_error", "t", "p_value", "lower", "upper"
    return [dict(zip(names, map(_figure, figures), strict=True)) for figures in np.array(columns).T.tolist()]


def _coefficients(
    solved: Solved, statistics: Statistics, settings: ModelSettings, freedom: float, partitions: int
) -> list[Report]:
    fit = solved.fit
    estimates = np.where(fit.independent, fit.estimates, np.nan)
    # No standard error here allows for the bias of shrunken estimates.
    variances = np.where(
        fit.independent & (not settings.ridge), fit.residual_squares / freedom * fit.inverse_diagonal, np.nan
    )
    robust = _inferences(estimates, *robust_variances(statistics, solved.coding, fit, variances, partitions))
    classical = _inferences(estimates, variances * (np.nan if settings.half_life else 1), freedom)
    return [
        {
            "term": name,
            "estimate": _figure(estimate),
            **textbook,
            "robust": {k: v for k, v in sturdy.items() if k != "t"},
        }
        for name, estimate, textbook, sturdy in zip(solved.names, estimates.tolist(), classical, robust, strict=True)
    ]


def _descent(solved: Solved, rules: Rules, total: float) -> Report:
    """Batch gradient descent from zero on the same statistics, to set beside the exact answer."""
    triangle, first = solved.fit.triangle, int(rules.has_intercept)
    theta = np.zeros(len(solved.names))
    outcome, iterations = _descend(triangle, first, rules, theta, np.zeros((3, len(theta))))
    report: Report = {"outcome": _DESCENT_OUTCOMES[outcome], "iterations": iterations, "cost": None, "estimates": None}
    if outcome != COST_ROSE:
        theta[:first] = triangle[0, -1] - triangle[0, 1:-1] @ theta[1:]
        cost = squared_error(solved.rows, solved.weights, theta) / (2 * total)
        report |= {"cost": _figure(cost), "estimates": theta.tolist()}
    return report


def published_report(scores: Floats) -> Report:
    sums = as_scores(scores)
    return {"scored": int(sums.overall.scored), "overall": summarise(sums.overall), "recent": summarise(sums.recent)}


@np.errstate(all="ignore")  # whatever the data cannot determine becomes NaN here, and null in the report
def model_report(
    key: bytes,
    statistics: Statistics,
    performances: Sequence[Performance],
    settings: ModelSettings,
    formula: Formula,
    *,
    sums: bool = False,
) -> Report:
    """`performances` are the model's in each partition that has it."""
    solved = solve(statistics, formula, settings.ridge)
    fit, triangle, count = solved.fit, statistics.triangle, np.float64(statistics.effective_rows)
    freedom = count - fit.rank if count > fit.rank else np.nan
    variance = fit.residual_squares / freedom
    centred = formula.intercept or spans_a_constant(solved.rows, solved.weights, statistics.rows)
    variation = np.float64(sum_of_squares(triangle, len(triangle) - 1, int(centred)))
    if variation <= 1e-26 * sum_of_squares(triangle, len(triangle) - 1, 0):
        variation = np.float64(np.nan)  # a constant target, but for rounding
    unexplained = fit.residual_squares / variation
    scores, rates, drifts, drift_offsets = zip(*performances, strict=True)
    report: Report = {
        "key": key.decode() if settings.key else None,
        "rows": statistics.rows,
        "cost": _figure(fit.residual_squares / (2 * triangle[0, 0])),
        "residual_sd": _figure(np.sqrt(variance)),
        "r_squared": _figure(1 - unexplained),
        "adjusted_r_squared": _figure(1 - unexplained * (count - centred) / freedom),
        "degrees_of_freedom": _figure(freedom),
        "condition_number": _figure(fit.condition_number),
        "dependent_terms": [name for name, kept in zip(solved.names, fit.independent, strict=True) if not kept],
        "coefficients": _coefficients(solved, statistics, settings, freedom, len(performances)),
        "published": published_report(np.sum(scores, axis=0)),
        "learning_rate": float(np.mean(rates)),
        "drifts": sum(drifts),
        "last_drift_offset": max(drift_offsets) if any(drifts) else None,
    }
    if settings.refit == "gradient":
        rules = new_rules(settings, formula.numeric_width, 0, formula.intercept, formula.target)[0]
        report["gradient_descent"] = _descent(solved, rules, triangle[0, 0])
    if sums:
        products = solved.rows.T * solved.weights @ solved.rows
        report["statistics"] = {"phi_t_phi": products[:-1, :-1].tolist(), "phi_t_y": products[:-1, -1].tolist()}
    return report


def totals_report(counters: Mapping[str, int], waiting: int) -> Report:
    reasons = {name.partition(":")[2]: n for name, n in sorted(counters.items()) if name.startswith("rejected:") and n}
    labels = {"matched": counters.get("matched", 0), "waiting": waiting}
    labels |= {name: reasons.get(name, 0) for name in ("expired", "duplicate", "unmatched")}
    labels["expired"] += counters.get("expired", 0)
    others = {name: counters.get(name, 0) for name in ("refits", "failed_refits", "keys_expired", "skipped")}
    return {
        **{name: counters.get(name, 0) for name in COUNTERS},
        **others,
        "rejected_by_reason": reasons,
        "labels": labels,
    }
