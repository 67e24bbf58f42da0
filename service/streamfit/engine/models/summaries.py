"""What the models tell those who watch them. Each adds up across partitions."""

from typing import NamedTuple

from streamfit.native.jit import Floats, Ints


class Performance(NamedTuple):
    """Of one model in one partition."""

    scores: Floats
    learning_rate: float
    drifts: int
    last_drift_offset: int


class Overview(NamedTuple):
    """Sums over a partition's models."""

    models: int
    rows: int
    residual_squares: float
    weights: float
    learning_rates: float


class ExampleTable(NamedTuple):
    """The examples of model/examples.py as plain numbers. Unlike the others here, it belongs to one partition."""

    numbers: Floats  # [example, numeric term's column]
    codes: Ints  # [example, categorical term], and then the key's
    terms: int  # how many of those are terms'
    fits: Floats  # the exact fit's prediction, in the key's own units
    residuals: Floats  # likewise
    is_perfect: bool  # they are only rounding
