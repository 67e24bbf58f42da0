"""What robust standard errors need: Σ g gᵀ over clusters of consecutive rows, where g = Σ w x e within a cluster.

Errors that are correlated or of unequal size within a cluster then do no harm (Liang and Zeger 1986). The final fit is
not known as a row goes by, so e is its recursive residual, which the Givens rotations leave behind. Clusters grow with
the rows, so that there are always a few dozen that matter. The sum is kept as a triangle, and so merges like one.
"""

from streamfit.model.bank import Model
from streamfit.model.rotations import rotate_in
from streamfit.model.rules import Rules
from streamfit.model.triangle import decay
from streamfit.native.jit import Floats, inner

_ROWS_PER_CLUSTER_ROW = 16  # half of that with a half-life, under which only the latest clusters count


@inner
def add_to_cluster(model: Model, rules: Rules, x: Floats, weight: float, weighted_residual: float) -> None:
    """x is used up."""
    clusters, columns = model.state.clusters, model.columns
    for j in range(len(columns)):
        columns[j].cluster_sum += x[j] * weighted_residual
    clusters.open_rows, clusters.open_weights = clusters.open_rows + 1, clusters.open_weights + weight
    divisor = _ROWS_PER_CLUSTER_ROW // 2 if rules.half_life > 0 else _ROWS_PER_CLUSTER_ROW
    if clusters.open_rows * divisor >= model.state.own.effective_rows:
        for j in range(len(columns)):
            x[j], columns[j].cluster_sum = columns[j].cluster_sum, 0.0
        x[len(columns)] = 0.0
        rotate_in(model.cluster_triangle, x, 1.0, 0)
        clusters.weights += clusters.open_weights
        clusters.squared_weights += clusters.open_weights**2
        clusters.open_rows, clusters.open_weights = 0, 0.0


@inner
def decay_clusters(model: Model, factor: float) -> None:
    clusters = model.state.clusters
    decay(model.cluster_triangle, factor * factor)
    for j in range(len(model.columns)):
        model.columns[j].cluster_sum *= factor
    clusters.weights, clusters.open_weights = clusters.weights * factor, clusters.open_weights * factor
    clusters.squared_weights *= factor * factor
