"""The sufficient statistics in square-root form (Gentleman 1974).

[Φ y]ᵀ[Φ y] = UᵀDU, with U unit upper triangular and D diagonal; the R of a QR factorisation is √D U. One square array
holds D on its diagonal and U above it. Column 0 is the constant 1 and the last is the target, so row 0 holds the sum of
weights and the means, and the last diagonal entry is the residual sum of squares.
"""

import numpy as np

from streamfit.model.rotations import NEGLIGIBLE, Queue, enqueue, flush, new_queue, rotate_in
from streamfit.native.jit import Floats, Ints, inner, kernel, subroutine

_EPSILON = float(np.finfo(np.float64).eps)


@kernel
def _rotate_rows(triangle: Floats, rows: Floats, weights: Floats, queue: Queue) -> None:
    for i in range(len(rows)):
        for j in range(len(triangle)):
            queue.rows[queue.length[0], j] = rows[i, j]
        enqueue(triangle, queue, weights[i])
    flush(triangle, queue)


def rotate_rows(triangle: Floats, rows: Floats, weights: Floats) -> None:
    _rotate_rows(triangle, rows, weights, new_queue(len(triangle)))


@inner
def add_triangle(triangle: Floats, other: Floats, weight: float, queue: Queue) -> None:
    """Add weight times the statistics of `other`, which has the same columns: its rows of U, weighted by D."""
    for i in range(len(other)):
        if other[i, i] > 0:
            x = queue.rows[queue.length[0]]
            for j in range(len(other)):
                x[j] = other[i, j] if j > i else j == i
            enqueue(triangle, queue, weight * other[i, i])
    flush(triangle, queue)


@kernel
def _merge(triangle: Floats, other: Floats, weight: float, columns: Ints, queue: Queue) -> None:
    for i in range(len(other)):
        if other[i, i] > 0:
            x = queue.rows[queue.length[0]]
            for j in range(len(triangle)):
                x[j] = 0
            x[columns[i]] = 1
            for j in range(i + 1, len(other)):
                x[columns[j]] += other[i, j]
            enqueue(triangle, queue, weight * other[i, i])
    flush(triangle, queue)


def merge(triangle: Floats, other: Floats, weight: float, columns: Ints) -> None:
    """As `add_triangle`, where column j of `other` is our columns[j]. Several may share one of ours."""
    _merge(triangle, other, weight, columns, new_queue(len(triangle)))


@inner
def decay(triangle: Floats, factor: float) -> None:
    """Multiply every past row's weight by `factor`."""
    for i in range(len(triangle)):
        triangle[i, i] = triangle[i, i] * factor if triangle[i, i] * factor > NEGLIGIBLE else 0


@inner
def sum_of_squares(triangle: Floats, column: int, first: int) -> float:
    """Σ w x² of a column: about 0 if `first` is 0, and about its mean if `first` is 1."""
    total = triangle[column, column]
    for i in range(first, column):
        total += triangle[i, i] * triangle[i, column] * triangle[i, column]
    return total  # type: ignore[no-any-return]


@inner
def back_substitute(triangle: Floats, column: int, beta: Floats) -> None:
    """Solve the normal equations that regress `column` on the columns before it. An empty column gets 0."""
    for i in range(column - 1, -1, -1):
        value = triangle[i, column]
        for k in range(i + 1, column):
            value -= triangle[i, k] * beta[k]
        beta[i] = value if triangle[i, i] > 0 else 0


@inner
def rounding_noise(rows: int) -> float:
    """How large the pivot of a dependent column can come out, as a share of the norms involved."""
    return 40 * _EPSILON * float(np.sqrt(rows + 10.0))


@subroutine
def delete_column(triangle: Floats, column: int) -> None:
    """The rest of its row may be a real observation, so that moves down instead of being dropped."""
    rotate_in(triangle, triangle[column], triangle[column, column], column + 1)
    for k in range(column, len(triangle)):
        triangle[column, k] = 0


@subroutine
def delete_dependent_columns(triangle: Floats, rows: int) -> None:
    """Those whose pivots are rounding noise. It is quicker and rougher than the test in `solve`."""
    for j in range(1, len(triangle) - 1):
        if 0 < triangle[j, j] <= (100 * rounding_noise(rows)) ** 2 * sum_of_squares(triangle, j, 0):
            delete_column(triangle, j)


@kernel
def solve(triangle: Floats, rows: int, beta: Floats, inverse_diagonal: Floats, norms: Floats) -> None:
    """Least squares of the last column on the others, and the diagonal of (ΦᵀΦ)⁻¹.

    A column that depends on earlier ones is deleted, which leaves 0 on its diagonal.
    """
    target = len(triangle) - 1
    for j in range(target):
        norms[j] = np.sqrt(sum_of_squares(triangle, j, 0))
    for j in range(target):
        back_substitute(triangle, j, beta)
        # A difference of large columns carries their rounding, however small it is itself.
        scale = norms[j]
        for i in range(j):
            scale += abs(beta[i]) * norms[i]
        pivot = triangle[j, j]
        if np.sqrt(pivot) > rounding_noise(rows) * scale:
            inverse_diagonal[j] = 1 / pivot
            for i in range(j):
                inverse_diagonal[i] += beta[i] * beta[i] / pivot
        else:
            delete_column(triangle, j)
    back_substitute(triangle, target, beta)


def factors(triangle: Floats) -> tuple[Floats, Floats]:
    """U and the diagonal of D: rows and weights that have the same statistics as the data."""
    return np.triu(triangle, 1) + np.eye(len(triangle)), triangle.diagonal().copy()


def triangle_of(rows: Floats, weights: Floats) -> Floats:
    triangle = np.zeros((rows.shape[1],) * 2)
    rotate_rows(triangle, np.array(rows, np.float64, order="C"), weights)
    return triangle


def widened(triangles: Floats, width: int) -> Floats:
    """The same statistics with empty columns before the target, up to `width` columns of Φ."""
    if (old := triangles.shape[-1] - 1) == width:
        return triangles.copy()
    wider = np.zeros((*triangles.shape[:-2], width + 1, width + 1))
    wider[..., :old, :old] = triangles[..., :old, :old]
    wider[..., :old, -1] = triangles[..., :old, -1]
    wider[..., -1, -1] = triangles[..., -1, -1]
    return wider
