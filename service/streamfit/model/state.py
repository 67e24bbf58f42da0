"""What a model remembers besides its triangle. Every field starts at 0. state/schema.py says how each is stored."""

from typing import Annotated

import numpy as np

from streamfit.model.rows import LEARNERS
from streamfit.model.shared import Evidence, Examples, LevelEffects, Network, Spread, Stacking
from streamfit.native.jit import Floats
from streamfit.native.records import Record

WITNESSES = 16  # so many records must agree before a clock jumps ahead


class Sample(Record):
    """The rows that a triangle stands for."""

    rows: int
    effective_rows: float  # after forgetting
    decayed_to: float  # the moment as of which they are weighted: an event time, or a count of rows
    rows_ever: int  # those that a drift has dropped included


class Blend(Record):
    """How the SGD learners' predictions are combined."""

    losses: Annotated[Floats, (np.float64, LEARNERS)]  # recent sums of squared errors
    loss_rows: float  # the rows in those sums


class Calibration(Record):
    """What sizes the intervals."""

    error_scale: float  # the recent mean absolute error
    errors: int  # how many have been seen
    stretches: Annotated[Floats, (np.float64, 2)]  # of the lower and upper side, beyond what normal errors would need
    smearing_excess: float  # κ − 1; see smearing.py
    smearing_slope: float


class Recent(Record):
    """See model/recent.py."""

    labels: int
    last_target: float
    last_fit_residual: float
    residuals: Annotated[Floats, (np.float64, 4)]  # see stacking.py
    moment: float  # of the last prediction
    labelled_at: float  # that moment, when the last label came
    usual_gap: float
    is_stale: bool  # it was loaded from a file, nobody knows how much later
    squared_correction: float  # running means
    squared_error: float
    squared_swing: float


class Guards(Record):
    """With each column's range, what tells an outlier."""

    has_ranges: bool
    target_low: float
    target_high: float
    run: int  # outliers in a row
    variety: float  # different outliers of late
    signatures: Annotated[Floats, (np.float64, 4)]  # of the latest different ones


class Extremes(Record):
    """How far off the line a learned row has ever been."""

    residual: float
    rows: int


class ClusterCounts(Record):
    """Sums of the rows' weights in the clusters of model/clusters.py."""

    open_rows: int
    open_weights: float
    weights: float  # of the closed clusters
    squared_weights: float


class ScoreSums(Record):
    """Sums over published predictions whose targets are known."""

    scored: float
    squared_error: float
    absolute_error: float
    error: float
    intervals: float
    covered: float
    baseline_squared_error: float  # of predicting the running mean
    compared: float  # the rows of the next two
    exact_fit_squared_error: float
    last_value_squared_error: float


class Scores(Record):
    overall: ScoreSums
    recent: ScoreSums


class DriftTest(Record):
    """A Page-Hinkley test, which sees one figure for each window of rows."""

    window_error: float
    window_squares: float
    window_rows: int
    window_length: int
    windows: int
    average: float  # of their figures
    rise: float  # the cumulative sum of deviations from that
    least_rise: float
    drifts: int
    last_offset: int  # of the row that set it off


class JumpTest(Record):
    scale: float  # the usual mean absolute residual
    rows: int  # in that mean
    last: float  # residual
    run: int  # large ones in a row
    run_sum: float


class ModelState(Record):
    # Where its arrays lie in the bank.
    width: int  # its columns of Φ; 0 until it has learned a row
    first_column: int
    first_cell: int
    # Its key's life.
    first_offset: int  # rows from before this belong to an earlier model in the slot
    seen_at: float
    key_id: int  # a positive hash of its name
    # Its statistics, and those that it has been given: the other partitions' and the initial model's.
    own: Sample
    others: Sample
    clusters: ClusterCounts
    resets: int  # times that a drift has emptied the statistics. Those from before the latest don't count.
    # Serving.
    is_fitted: bool
    rows_to_refit: int
    steps: int
    blend: Blend
    recent: Recent
    stacking_evidence: Evidence
    target_origin: float  # see model/nonlinear.py
    target_unit: float  # 0 until it has a few rows
    calibration: Calibration
    guards: Guards
    extremes: Extremes
    # Monitoring.
    scores: Scores
    drift: DriftTest
    jump: JumpTest


class Column(Record):
    """One of a model's columns of Φ. Column 0 is the constant."""

    # As of the last refit, which predicts Σ coefficient · (x − mean).
    coefficient: float
    mean: float
    scale: float  # 1 / its standard deviation, or 0 if it has been constant
    # The range of the rows learned, here or elsewhere.
    low: float
    high: float
    cluster_sum: float  # Σ w x e over the open cluster
    # Only for a level's column.
    rows: float  # that had the level
    level: int
    term: Annotated[int, np.int32]  # among the categorical ones
    value: Annotated[int, np.int32]  # which of a row's values fills it


class EventClock(Record):
    """See model/event_time.py."""

    now: float
    rows: int  # that it has seen
    held: int
    learned_at: Annotated[Floats, (np.float64, WITNESSES)]  # for each held row
    rows_in_the_present: int  # since the first of those


class WarmStart(Record):
    """See model/warm_start.py. All is 0 unless one is being checked."""

    usual_error: float  # the mean absolute error of the partition that it came from
    rows: int
    errors: float  # the sum of the absolute ones since


class Shared(Record):
    """What all of a partition's models have in common."""

    is_paused: bool
    clock: EventClock
    scores: Scores
    examples: Examples
    network: Network
    level_effects: LevelEffects
    stacking: Stacking
    spread: Spread
    warm_start: WarmStart
