"""A small neural network that learns the exact fit's residual from the examples.

Its first layer is a sum of one learned vector for each input: a level's own, or for a number a line through the vectors
of the knots on either side. A second layer and the output follow:

    h = relu(b₁ + Σⱼ embeddingⱼ(xⱼ))        g = relu(b₂ + W h)        residual ≈ v·g

It is trained by RMSprop on mini-batches, and what it serves is a running average of its weights (Polyak averaging).
Some examples are shown without their lags, so that it can also answer without them.
"""

import math

import numpy as np

from streamfit.model.examples import KNOT_BITS, MIDDLE, RECENT, STEPS, example_at, residual_of, uniform
from streamfit.model.rules import Rules
from streamfit.model.shared import (
    EMBEDDINGS,
    FIRST_BIAS,
    LAG_BIAS,
    LAGS,
    LEVELS,
    NUMBER_ROWS,
    OUTPUT,
    SECOND_BIAS,
    UNITS,
    Codes,
    Examples,
    Network,
    Singles,
    Work,
)
from streamfit.native.jit import inner, subroutine
from streamfit.native.vectors import Vector, load, root, store, total, where_positive

BATCH = 32
_PER_CODE, _PER_STEP = np.float32(0.5 / STEPS), np.float32(1 / STEPS)
_RATE, _OUTPUT_RATE = 0.008, 0.4  # the second is a share of the first
_RATE_BATCHES, _LAST_SLOWING = 400, 20_000
_SQUARES_RATE, _AVERAGE_RATE = 0.02, 0.04
_DECAY, _KNOT_DECAY = 0.07, 1.0
_OUTLIER_SQUARES = 100.0
_RECENT_SHARE, _WITHOUT_LAGS = 0.15, 0.25


@inner
def weight_rows(rules: Rules) -> int:
    return EMBEDDINGS + rules.numbers * NUMBER_ROWS + rules.categories * LEVELS


def initial_weights(rules: Rules) -> Singles:
    """The same in every run. The knots' vectors start at 0, so that each number starts as a smooth curve."""
    first_level, size = EMBEDDINGS + rules.numbers * NUMBER_ROWS, 1 / math.sqrt(rules.numbers + rules.categories)
    sizes = np.zeros(weight_rows(rules))
    sizes[:UNITS], sizes[OUTPUT], sizes[FIRST_BIAS] = math.sqrt(3 / UNITS), 0.1, 0.5
    sizes[EMBEDDINGS::NUMBER_ROWS], sizes[first_level:] = size, 0.3 * size
    bits = np.random.PCG64(0).random_raw((len(sizes), UNITS))  # numpy promises this stream, and not its distributions'
    return np.asarray((bits / 2.0**63 - 1) * sizes[:, None], np.float32)


@inner
def _add_to(row: Singles, vector: Vector) -> None:
    store(row, load(row) + vector)


@inner
def _number_rows(codes: Codes, j: int) -> tuple[np.uint64, np.uint64, np.float32, np.float32]:
    """A number's first row and that of the knot below it; what multiplies the first, and the way to the next knot."""
    first, code = EMBEDDINGS + j * NUMBER_ROWS, np.int64(codes[np.uint64(j)])
    below, onward = first + 1 + (code >> KNOT_BITS), np.float32(code & (STEPS - 1)) * _PER_STEP
    return np.uint64(first), np.uint64(below), np.float32(code - MIDDLE) * _PER_CODE, onward


@inner
def _level_row(codes: Codes, numbers: int, j: int) -> np.uint64:
    return np.uint64(EMBEDDINGS + numbers * NUMBER_ROWS + j * LEVELS + codes[numbers + 1 + j])


@inner
def _plus_numbers(sums: Vector, weights: Singles, codes: Codes, start: int, stop: int) -> Vector:
    for j in range(start, stop):
        first, below, size, onward = _number_rows(codes, j)
        low, high = load(weights[below]), load(weights[below + np.uint64(1)])
        sums = sums + (load(weights[first]) * size + low + (high - low) * onward)
    return sums


@inner
def _sums_without_lags(weights: Singles, codes: Codes, numbers: int) -> Vector:
    sums = _plus_numbers(load(weights[FIRST_BIAS]), weights, codes, 0, numbers - LAGS)
    for j in range(len(codes) - numbers - 1):
        sums = sums + load(weights[_level_row(codes, numbers, j)])
    return sums


@inner
def _plus_lags(sums: Vector, weights: Singles, codes: Codes, numbers: int) -> Vector:
    return _plus_numbers(sums + load(weights[LAG_BIAS]), weights, codes, numbers - LAGS, numbers)


@inner
def _second_layer(weights: Singles, sums: Vector, work: Work) -> tuple[Vector, int]:
    """g, and the number of active units. Listing those first spares a branch that could not be foreseen."""
    store(work.hidden, sums)
    count = 0
    for unit in range(UNITS):
        work.active[np.uint64(count)] = unit
        count += work.hidden[unit] > 0
    second: Vector = load(weights[SECOND_BIAS])
    for k in range(count):
        second = second + load(weights[work.active[k]]) * work.hidden[work.active[k]]
    return where_positive(second, second), count


@subroutine
def evaluate(network: Network, rules: Rules, work: Work) -> tuple[float, float]:
    """The output for the row at hand without its lags, and with them."""
    weights, codes, output = network.averages, work.codes[: rules.example_width], load(network.averages[OUTPUT])
    sums = _sums_without_lags(weights, codes, rules.numbers)
    without = total(_second_layer(weights, sums, work)[0] * output)
    return without, total(_second_layer(weights, _plus_lags(sums, weights, codes, rules.numbers), work)[0] * output)


@inner
def add_gradient(network: Network, codes: Codes, numbers: int, has_lags: bool, target: float, work: Work) -> None:
    """Of half the squared error, by backpropagation. An error far above the usual counts for less (pseudo-Huber)."""
    weights, gradients = network.weights, work.gradients
    sums = _sums_without_lags(weights, codes, numbers)
    second, count = _second_layer(weights, _plus_lags(sums, weights, codes, numbers) if has_lags else sums, work)
    error = total(second * load(weights[OUTPUT])) - target
    error /= math.sqrt(1 + error * error / (_OUTLIER_SQUARES * network.squared_error + 1e-12))
    network.squared_error += 0.002 * (error * error - network.squared_error)

    by_second = where_positive(second, load(weights[OUTPUT]) * error)
    _add_to(gradients[OUTPUT], second * error)
    _add_to(gradients[SECOND_BIAS], by_second)
    store(work.slopes, by_second * 0.0)
    for k in range(count):
        unit = work.active[k]
        work.slopes[unit] = total(load(weights[unit]) * by_second)
        _add_to(gradients[unit], by_second * work.hidden[unit])

    by_sums = load(work.slopes)
    _add_to(gradients[FIRST_BIAS], by_sums)
    if has_lags:
        _add_to(gradients[LAG_BIAS], by_sums)
    for j in range(numbers if has_lags else numbers - LAGS):
        first, below, size, onward = _number_rows(codes, j)
        _add_to(gradients[first], by_sums * size)
        _add_to(gradients[below], by_sums - by_sums * onward)
        _add_to(gradients[below + np.uint64(1)], by_sums * onward)
    for j in range(len(codes) - numbers - 1):
        _add_to(gradients[_level_row(codes, numbers, j)], by_sums)


@inner
def _take_step(network: Network, rules: Rules, work: Work) -> None:
    """w ← w − α gradient / √(mean of its squares). The noisier the stream, the more w decays back to where it began."""
    network.batches += 1
    rate = _RATE / math.sqrt(1 + min(network.batches, _LAST_SLOWING) / _RATE_BATCHES)
    squares_rate, average_rate = max(_SQUARES_RATE, 1 / network.batches), max(_AVERAGE_RATE, 4 / (network.batches + 3))
    decay = rate * (1 - max(network.explained, 0.0))
    first_level = EMBEDDINGS + rules.numbers * NUMBER_ROWS
    for row in range(weight_rows(rules)):
        gradient, weights = load(work.gradients[row]), load(network.weights[row])
        if total(gradient * gradient) > 0:  # most batches leave many knots and levels out
            squares = load(network.squares[row])
            squares = squares + (gradient * gradient + 1e-5 - squares) * squares_rate
            weights = weights - gradient * (rate * _OUTPUT_RATE if row == OUTPUT else rate) / root(squares)
            is_knot = EMBEDDINGS <= row < first_level and (row - EMBEDDINGS) % NUMBER_ROWS > 0
            initial = load(work.initial[row]) + 1e-12  # so that no weight decays into the slow subnormal numbers
            weights = weights + (initial - weights) * (decay * (_KNOT_DECAY if is_knot else _DECAY))
            store(network.squares[row], squares)
            store(network.weights[row], weights)
            store(work.gradients[row], gradient * 0.0)
        _add_to(network.averages[row], (weights - load(network.averages[row])) * average_rate)


@subroutine
def train(network: Network, examples: Examples, rules: Rules, work: Work) -> None:
    """One mini-batch: the examples that are new since the last, and others at random, the recent more often."""
    count = min(examples.added, rules.most_examples)
    if network.batches == 0:
        network.squared_error = 1.0
        for row in range(len(network.weights)):
            store(network.weights[row], load(work.initial[row]))
    for k in range(BATCH):
        if k < examples.added - network.examples_seen and k < count:
            index = (examples.added - 1 - k) % RECENT
        else:
            index = int((min(count, RECENT) if uniform(examples) < _RECENT_SHARE else count) * uniform(examples))
        target, has_lags = (
            residual_of(examples, rules, index) / examples.residual_scale,
            uniform(examples) >= _WITHOUT_LAGS,
        )
        add_gradient(network, example_at(examples, rules, index), rules.numbers, has_lags, target, work)
    network.examples_seen = examples.added
    _take_step(network, rules, work)
