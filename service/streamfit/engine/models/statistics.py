"""One model's statistics as a value that can be merged with those of other partitions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamfit.features.formula import Formula
from streamfit.features.layout import Layout
from streamfit.features.levels import Level
from streamfit.model.triangle import merge, widened
from streamfit.native.jit import Floats, Ints


class Ranges(NamedTuple):
    """For each column of [Φ y]. They are what the guards know."""

    low: Floats
    high: Floats
    rows: Floats  # that had the column's level

    def on_columns(self, columns: Ints) -> Ranges:
        """A level's column that these rows never had was 0 in all of them."""
        if columns.tolist() == list(range(len(columns))):
            return self
        low, high, rows = np.zeros((3, columns[-1] + 1))
        low[columns], high[columns] = np.inf, -np.inf
        np.minimum.at(low, columns, self.low)
        np.maximum.at(high, columns, self.high)
        np.add.at(rows, columns, self.rows)
        return Ranges(low, high, rows)

    def union(self, other: Ranges) -> Ranges:
        return Ranges(np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.rows + other.rows)


class Clusters(NamedTuple):
    """See model/clusters.py."""

    triangle: Floats
    weights: float = 0.0
    squared_weights: float = 0.0


class Statistics(NamedTuple):
    """`Sample` and `ModelState` in model/state.py explain the counts."""

    levels: list[Level]  # in the order of their columns
    triangle: Floats
    ranges: Ranges
    clusters: Clusters
    rows: int = 0
    effective_rows: float = 0.0
    decayed_to: float = 0.0
    rows_ever: int = 0
    resets: int = 0

    @classmethod
    def empty(cls, formula: Formula) -> Statistics:
        size = formula.numeric_width + 1
        return cls([], np.zeros((size, size)), Ranges(*np.zeros((3, size))), Clusters(np.zeros((size, size))))


def on_columns(triangle: Floats, columns: Ints) -> Floats:
    """The triangle with each column j moved to columns[j]."""
    return _sum(np.zeros((1, 1)), triangle, 1.0, columns)


def _sum(a: Floats, b: Floats, weight: float, columns: Ints) -> Floats:
    triangle = widened(a, columns[-1])
    merge(triangle, b, weight, columns)
    return triangle


def combined(a: Statistics, b: Statistics, formula: Formula, half_life: float) -> Statistics:
    """The statistics of both sets of rows, matched by level and decayed to the later moment.

    Rows from before the latest reset by a drift are left out.
    """
    rows_ever = a.rows_ever + b.rows_ever
    if a.resets != b.resets or not (a.rows and b.rows):
        return max(a, b, key=lambda part: (part.resets, part.rows))._replace(rows_ever=rows_ever)
    if a.decayed_to < b.decayed_to:
        a, b = b, a
    weight = 0.5 ** ((a.decayed_to - b.decayed_to) / half_life) if half_life else 1.0
    layout = Layout(formula, a.levels)
    columns = layout.columns_for(b.levels)
    clusters = Clusters(
        _sum(a.clusters.triangle, b.clusters.triangle, weight**2, columns),
        a.clusters.weights + weight * b.clusters.weights,
        a.clusters.squared_weights + weight**2 * b.clusters.squared_weights,
    )
    return Statistics(
        layout.levels,
        _sum(a.triangle, b.triangle, weight, columns),
        a.ranges.on_columns(layout.columns_for(a.levels)).union(b.ranges.on_columns(columns)),
        clusters,
        a.rows + b.rows,
        a.effective_rows + weight * b.effective_rows,
        a.decayed_to,
        rows_ever,
        a.resets,
    )
