"""Givens rotations without square roots, which add a row to a triangle (Gentleman 1974). See triangle.py.

One row's rotations must wait for each other, and read and write the whole triangle. So rows may be put in a queue, and
go through four at a time. The arithmetic is the same, bit for bit, so it makes no difference when a queue is flushed.
"""

from typing import NamedTuple

import numpy as np

from streamfit.native.jit import Floats, Ints, inner, subroutine
from streamfit.native.vectors import Numbers, fma, load_four, store_at

NEGLIGIBLE = 1e-290  # smaller pivots would slow the processor, and their reciprocals overflow
_ONE, _FOUR = np.uint64(1), np.uint64(4)  # unsigned indexes spare numba's test for negative ones
Rotation = tuple[float, float, float]  # the pivot, and the shares of the triangle's row and of x in that row's update


class Queue(NamedTuple):
    rows: Floats  # four
    weights: Floats
    length: Ints  # one number


def new_queue(size: int) -> Queue:
    return Queue(np.zeros((4, size)), np.zeros(4), np.zeros(1, np.int64))


@inner
def _rotation(diagonal: float, pivot: float, weight: float) -> tuple[Rotation, float, float]:
    """d' = d + w x². Returns the rotation (x, d / d', w x / d'), d', and the weight that is left: w d / d'."""
    total = fma(weight, pivot * pivot, diagonal)
    if (total < NEGLIGIBLE) | (weight == 0):
        return (0.0, 1.0, 0.0), diagonal, weight
    return (pivot, diagonal / total, weight * pivot / total), total, weight * (diagonal / total)


@inner
def _rotated(rotation: Rotation, x: Numbers, u: Numbers) -> tuple[Numbers, Numbers]:
    """Entries of the row and of the triangle, after the pivot's column."""
    return fma(-rotation[0], u, x), fma(rotation[1], u, rotation[2] * x)


@inner
def rotate_column(triangle: Floats, x: Floats, weight: float, i: int | np.uint64) -> float:
    """Move x[i] into the triangle's row i. Returns the weight that the rest of x has left."""
    row = triangle[i]
    rotation, row[i], weight = _rotation(row[i], x[i], weight)
    # From the far end, so that vector loads line up with the last column's stores.
    k = np.uint64(len(row))
    while k > i + _FOUR:
        k -= _FOUR
        values, entries = _rotated(rotation, load_four(x, k), load_four(row, k))
        store_at(x, k, values)
        store_at(row, k, entries)
    while k > i + _ONE:
        k -= _ONE
        x[k], row[k] = _rotated(rotation, x[k], row[k])
    return weight


@subroutine
def rotate_in(triangle: Floats, x: Floats, weight: float, first: int) -> float:
    """Add weight · x xᵀ. x counts as 0 before `first`, and is used up.

    Its last entry ends as the row's residual under the fit so far. Returns the weight of that: w / (1 + w h).
    """
    weight_left = weight
    for i in range(np.uint64(first), np.uint64(len(triangle))):
        weight_left = weight
        if weight == 0:
            break
        if x[i] != 0:
            weight = rotate_column(triangle, x, weight, i)
    return weight_left


@subroutine
def _rotate_four(triangle: Floats, rows: Floats, weights: Floats) -> None:
    a, b, c, d = rows[0], rows[1], rows[2], rows[3]
    weight_a, weight_b, weight_c, weight_d = weights[0], weights[1], weights[2], weights[3]
    for i in range(np.uint64(len(triangle))):
        if weight_a == 0 and weight_b == weight_c == weight_d == 0:
            return
        if a[i] == 0 and b[i] == c[i] == d[i] == 0:
            continue
        row, k = triangle[i], np.uint64(len(triangle))
        of_a, diagonal, weight_a = _rotation(row[i], a[i], weight_a)
        of_b, diagonal, weight_b = _rotation(diagonal, b[i], weight_b)
        of_c, diagonal, weight_c = _rotation(diagonal, c[i], weight_c)
        of_d, row[i], weight_d = _rotation(diagonal, d[i], weight_d)
        while k > i + _FOUR:
            k -= _FOUR
            new_a, entries = _rotated(of_a, load_four(a, k), load_four(row, k))
            new_b, entries = _rotated(of_b, load_four(b, k), entries)
            new_c, entries = _rotated(of_c, load_four(c, k), entries)
            new_d, entries = _rotated(of_d, load_four(d, k), entries)
            store_at(a, k, new_a)
            store_at(b, k, new_b)
            store_at(c, k, new_c)
            store_at(d, k, new_d)
            store_at(row, k, entries)
        while k > i + _ONE:
            k -= _ONE
            a[k], entry = _rotated(of_a, a[k], row[k])
            b[k], entry = _rotated(of_b, b[k], entry)
            c[k], entry = _rotated(of_c, c[k], entry)
            d[k], row[k] = _rotated(of_d, d[k], entry)


@subroutine
def flush(triangle: Floats, queue: Queue) -> None:
    if queue.length[0] == 4:
        _rotate_four(triangle, queue.rows, queue.weights)
    else:
        for k in range(queue.length[0]):
            rotate_in(triangle, queue.rows[k], queue.weights[k], 0)
    queue.length[0] = 0


@inner
def enqueue(triangle: Floats, queue: Queue, weight: float) -> None:
    """The row that has been written to queue.rows[queue.length[0]]."""
    queue.weights[queue.length[0]] = weight
    queue.length[0] += 1
    if queue.length[0] == 4:
        flush(triangle, queue)
