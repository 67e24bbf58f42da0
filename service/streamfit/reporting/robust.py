"""Standard errors that hold under autocorrelation, unequal variance and forgetting: the cluster-robust sandwich."""

import numpy as np

from streamfit.engine.models.statistics import Statistics
from streamfit.model.fit import Fit
from streamfit.model.triangle import factors
from streamfit.native.jit import Floats

_LEAST_CLUSTERS = 4
_FEW_ROWS = 30
_CHANCE_RATIO = 1.15  # of the robust variance to the classical, on independent rows


def robust_variances(
    statistics: Statistics, coding: Floats, fit: Fit, classical: Floats, partitions: int
) -> tuple[Floats, float]:
    """The diagonal of (ΦᵀΦ)⁻¹ Σ g gᵀ (ΦᵀΦ)⁻¹ for the reported columns, and its degrees of freedom."""
    clusters, kept, variances = statistics.clusters, fit.independent, np.full(len(classical), np.nan)
    count = clusters.weights**2 / clusters.squared_weights if clusters.squared_weights > 0 else 0.0
    if count < _LEAST_CLUSTERS or not kept.any() or not np.isfinite(classical[kept]).all():
        return variances, np.nan
    sums, weights = factors(clusters.triangle)
    unit, diagonal = factors(fit.triangle[:-1, :-1][kept][:, kept])
    reported = (sums @ coding)[:, :-1][:, kept].T
    # Uᵀ is reversed to be upper triangular too, which numpy solves by substitution. scipy.linalg is slow to import.
    solved = np.linalg.solve(unit, np.linalg.solve(unit.T[::-1, ::-1], reported[::-1])[::-1] / diagonal[:, None])
    # Rows that were stored before there were clusters are taken to be like the others.
    variances[kept] = solved**2 @ weights * max(statistics.triangle[0, 0] / clusters.weights, 1)

    # A level with few rows has too few residuals to speak for itself.
    rows = statistics.ranges.rows @ coding[:, :-1]
    variances = np.where((rows > 0) & (rows < _FEW_ROWS), np.maximum(variances, classical), variances)
    # Partitions see the same hours. If rows are correlated within each, then so are the partitions with each other.
    correlation = np.clip(2 * (variances / classical - _CHANCE_RATIO), 0, 1)
    return variances * (1 + (partitions - 1) * np.nan_to_num(correlation)), count - 1
