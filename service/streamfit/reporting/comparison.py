"""Judging exact fits against each other."""

import numpy as np

from streamfit.engine.models import SHARED
from streamfit.engine.models.statistics import on_columns
from streamfit.engine.screening import screen
from streamfit.errors import UsageError
from streamfit.features.bases import BASES
from streamfit.features.formula import Formula
from streamfit.features.layout import Layout
from streamfit.features.parser import parse
from streamfit.formats.columns import decode
from streamfit.formats.json.values import messages_of
from streamfit.model.triangle import factors
from streamfit.native.jit import Floats
from streamfit.reporting.global_model import GlobalModel
from streamfit.reporting.report import solve


def swept(formula: Formula, degree: int) -> str:
    """The formula with its first term, x or poly(x, n), as a polynomial of this degree."""
    text, first = formula.text, parse(formula.text)[1].operands[0].operands[0]
    inside = first.operands[0] if first.value == "poly" and first.operands else first
    if inside.kind not in ("field", "call") or inside.is_call("C", "offset", *BASES):
        raise UsageError("--degrees sweeps the formula's first term, which must be numeric, as in y ~ x.")
    term = f"poly({text[inside.start : inside.end]}, {degree})" if degree else "1"
    return text[: first.start] + term + text[first.end :]


def stored_weights(global_model: GlobalModel, key: bytes) -> tuple[Floats, Layout]:
    """The exact fit as a weight for each stored column."""
    statistics = global_model.statistics(key)
    solved = solve(statistics, global_model.formula, global_model.settings.ridge)
    return solved.coding[:-1, :-1] @ solved.fit.estimates, Layout(global_model.formula, statistics.levels)


def holdout_cost(trained: GlobalModel, held: GlobalModel) -> float | None:
    """The cost of the trained fits on other rows, from their statistics alone. A new level adds nothing."""
    squares = total = 0.0
    for key in set(trained.keys()) & set(held.keys()):
        theta, layout = stored_weights(trained, key)
        statistics = held.statistics(key)
        unit, weights = factors(on_columns(statistics.triangle, layout.columns_for(statistics.levels)))
        residuals = unit[:, : len(theta)] @ theta - unit[:, -1]
        squares, total = squares + float(weights @ residuals**2), total + weights[0]
    return float(squares / (2 * total)) if total else None


def fitted_curve(global_model: GlobalModel, feature: str, grid: Floats) -> Floats:
    """The exact fit of a formula in one numeric feature."""
    formula = global_model.formula
    columns = decode(messages_of([{feature: x} for x in grid.tolist()], formula.schema, 0), formula.schema)
    values, theta = screen(columns, formula).rows.values, stored_weights(global_model, SHARED)[0]
    return np.asarray(theta[0] + values[:, : formula.numeric_width - 1] @ theta[1 : formula.numeric_width])
