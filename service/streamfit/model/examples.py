"""A bounded sample of the rows learned, which the network is trained on and suggestions are tested on.

An example is a row of 16-bit codes. A number's code is its place among 16 knots that span its range: 4 bits for the
knot below it, and 12 for the way on to the next. A level's code is its turn among the first levels of its term. So
examples are small, and whatever learns from them gives the same result in any units.

    the numeric terms, the exact fit, two lags │ the exact fit's residual │ the categorical terms, the key

The lags are the last known target less this row's exact fit, and the last residual.
"""

import math

import numpy as np

from streamfit.model.rules import Rules
from streamfit.model.shared import KNOT_COUNT, LEVELS, Codes, Examples, Work
from streamfit.native.jit import Ints, inlined, inner, subroutine

OTHER_LEVEL = LEVELS - 1
RECENT = 512  # the first examples are the latest rows. The others are a random sample, which slowly forgets.
_LEAST_KEPT = 0.25

# As shares of the range. They crowd towards its ends, where ratios grow steep and skewed fields have most rows.
_HALF = np.array([-1, 0, 0.001, 0.005, 0.025, 0.1, 0.26, 0.42])
KNOTS = np.concatenate([_HALF, 1 - _HALF[::-1]])
KNOT_BITS, STEPS = 12, 4096
MIDDLE = (KNOT_COUNT - 1) * STEPS // 2
_STEPS_PER_SHARE = STEPS / np.diff(KNOTS)


@inlined
def example_at(examples: Examples, rules: Rules, index: int) -> Codes:
    return examples.codes[index * rules.example_width : (index + 1) * rules.example_width]


@inner
def uniform(examples: Examples) -> float:
    """From 0 to 1, by a linear congruential generator whose seed is stored, so that a restart changes nothing."""
    examples.seed = (examples.seed * 1103515245 + 12345) & 0x7FFFFFFF
    return examples.seed / 2**31


@inner
def code_of(number: float, low: float, high: float) -> int:
    if not high - low > 1e-12 * max(high, -low):  # constant, but for rounding
        return MIDDLE
    share, knot = min(max((number - low) / (high - low), -1.0), 1.9999), 0
    for half in (8, 4, 2, 1):
        knot += half * (share >= KNOTS[knot + half])
    return int(knot * STEPS + (share - KNOTS[knot]) * _STEPS_PER_SHARE[knot] + 0.5)


@inner
def number_of(code: int, low: float, high: float) -> float:
    """Outside a kernel, this also takes an array of codes."""
    knot = code >> KNOT_BITS
    share: float = KNOTS[knot] + (code & (STEPS - 1)) / _STEPS_PER_SHARE[knot]
    return low + (high - low) * share


@inner
def level_code(known: Ints, level: int) -> int:
    code = OTHER_LEVEL
    for k in range(OTHER_LEVEL):
        code = min(code, k if known[k] == level else OTHER_LEVEL)
    return code


@subroutine
def encode(examples: Examples, rules: Rules, work: Work) -> None:
    """From the row's numbers and levels to its codes."""
    for j in range(rules.numbers):
        work.codes[j] = code_of(work.numbers[j], examples.lows[j], examples.highs[j])
    for j in range(rules.categories):
        work.codes[rules.numbers + 1 + j] = level_code(examples.levels[j], work.levels[j])
    work.is_encoded = True


@inner
def _fit_range(examples: Examples, rules: Rules, j: int, number: float) -> bool:
    """Make a column's range hold its examples and one more number. It shrinks only by half or more, to keep still.

    Returns whether it changed.
    """
    places = range(j, min(examples.added, rules.most_examples) * rules.example_width, rules.example_width)
    was_low, was_high, least, most = examples.lows[j], examples.highs[j], 0xFFFF, 0
    for i in places:
        least, most = min(least, examples.codes[i]), max(most, examples.codes[i])
    low, high = min(number, number_of(least, was_low, was_high)), max(number, number_of(most, was_low, was_high))
    if not 0 < high - low < 0.49 * (was_high - was_low):
        if least >= STEPS and most <= (KNOT_COUNT - 2) * STEPS and was_low <= number <= was_high:
            return False
        low, high = min(low, was_low), max(high, was_high)
    for i in places:
        examples.codes[i] = code_of(number_of(examples.codes[i], was_low, was_high), low, high)
    examples.lows[j], examples.highs[j] = low, high
    return True


@inner
def _move_on(examples: Examples, rules: Rules, index: int) -> None:
    """An example that is no longer recent may join the random sample."""
    if examples.added < rules.most_examples:
        onward = examples.added
    elif uniform(examples) < max(_LEAST_KEPT, rules.most_examples / examples.added):
        onward = RECENT + int(uniform(examples) * (rules.most_examples - RECENT))
    else:
        return
    for j in range(rules.example_width):
        examples.codes[onward * rules.example_width + j] = examples.codes[index * rules.example_width + j]


@inner
def residual_of(examples: Examples, rules: Rules, index: int) -> float:
    j = rules.numbers
    return number_of(examples.codes[index * rules.example_width + j], examples.lows[j], examples.highs[j])


@subroutine
def add_example(examples: Examples, rules: Rules, work: Work) -> None:
    """The row is encoded, but for its residual."""
    is_review, numbers = examples.added >= examples.next_review, work.numbers
    for j in range(rules.numbers + 1):
        if examples.added == 0:
            examples.lows[j] = examples.highs[j] = numbers[j]
        low, high = examples.lows[j], examples.highs[j]
        is_due = examples.added > 0 and (is_review or max(low - numbers[j], numbers[j] - high) > 0.99 * (high - low))
        if (is_due and _fit_range(examples, rules, j, numbers[j])) or j == rules.numbers or examples.added == 0:
            work.codes[j] = code_of(numbers[j], examples.lows[j], examples.highs[j])
    for j in range(rules.categories):
        if work.codes[rules.numbers + 1 + j] == OTHER_LEVEL and examples.levels[j, OTHER_LEVEL - 1] == 0:
            code = work.codes[rules.numbers + 1 + j] = level_code(examples.levels[j], 0)
            examples.levels[j, code] = work.levels[j]

    index = examples.added % RECENT
    if examples.added >= RECENT:
        _move_on(examples, rules, index)
    for j in range(rules.example_width):
        examples.codes[index * rules.example_width + j] = work.codes[j]
    examples.added += 1

    if is_review:
        squares, count = 0.0, min(examples.added, rules.most_examples)
        for i in range(count):
            squares += residual_of(examples, rules, i) ** 2
        examples.residual_scale = math.sqrt(squares / count)
        examples.next_review = examples.added + min(examples.added // 4, rules.most_examples)
