"""What goes into the models: rows of the design matrix Φ, and the events that say what to do with each."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfit.native import records
from streamfit.native.jit import Flags, Floats, Ints
from streamfit.native.records import Record, RecordArray, new_records, opaque
from streamfit.native.vectors import DOUBLES

LEARNERS = DOUBLES  # of SGD, side by side
KEPT_SIGNALS = 8  # see stacking.py. The others can be worked out again.
MISSING_LEVEL, POOLED_LEVEL = -1, 0  # any other level's id is a positive hash of its name


class Row(Record):
    offset: int  # orders a task's rows. With several inputs it is the record's own plus the next; see Origins.
    other_offsets: int
    arrived_at: float  # in milliseconds, by the clock that expires keys and waiting rows
    time: float  # the event time in seconds, for a half-life
    target: float  # NaN until it is known
    raw_target: float  # before any transform; kept only for lags of the target
    offset_term: float  # the sum of the formula's offset() terms. The models see the target less this.
    weight: float
    # As published, or NaN.
    prediction: float
    lower: float
    upper: float
    error_scale: float  # the mean absolute error that the interval was sized from
    # What each SGD learner predicted, kept for a late label: prediction + learner_step * learner_steps[k].
    learner_step: float
    learner_steps: Annotated[NDArray[np.int16], (np.int16, LEARNERS)]
    # Likewise each signal of the stacking, which is signal_step * signal_steps[k], and the two baselines.
    signal_step: float
    signal_steps: Annotated[NDArray[np.int16], (np.int16, KEPT_SIGNALS)]
    exact_fit: float
    last_target: float
    variance: Annotated[float, np.float32]  # that takes the prediction back to its own units; see smearing.py
    slot: Annotated[int, np.int32]  # of the row's model
    has_signals: bool
    is_faded: bool  # its correction was, since labels had stopped
    is_clamped: bool
    is_from_label_topic: bool
    input: Annotated[int, np.uint8]  # which of several topics
    # How it went into the statistics, to take it out again.
    is_learned: bool
    resets: Annotated[int, np.uint8]  # its model's, modulo 256
    learned_at: float  # the moment as of which it had its full weight


class Rows(NamedTuple):
    """A categorical term fills one column of Φ out of many, so a row holds its value once, and its level's id."""

    records: RecordArray[Row]
    values: Floats  # [row, value]: those of the numeric terms, then those of the categorical terms. NaN is missing.
    levels: Ints  # [row, categorical term]

    @classmethod
    def blank(cls, count: int, values: int, terms: int) -> Rows:
        return cls(new_records(Row, count), np.empty((count, values)), np.empty((count, terms), np.int64))

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        fields, values, levels = zip(*parts, strict=True)
        return cls(records.joined(fields), np.concatenate(values), np.concatenate(levels))

    @property
    def size(self) -> int:
        return len(self.records)

    @property
    def row_bytes(self) -> int:
        return int(self.records.itemsize) + 8 * int(self.values.shape[1] + self.levels.shape[1])

    def cut(self, rows: slice) -> Rows:
        """Without a copy."""
        return Rows(self.records[rows], self.values[rows], self.levels[rows])

    def take(self, rows: Ints) -> Rows:
        return Rows(records.take(self.records, rows), self.values.take(rows, axis=0), self.levels.take(rows, axis=0))

    def put(self, places: Ints, rows: Rows) -> None:
        opaque(self.records)[places] = opaque(rows.records)
        self.values[places], self.levels[places] = rows.values, rows.levels


class Outcome(IntEnum):
    """What became of a row's target. These numbers are stored."""

    NO_TARGET = 0
    LEARNED = 1
    INCOMPLETE = 2  # a feature or the weight is missing
    PAUSED = 3
    ORPHAN = 4  # the row waited, and its model has since expired or been reset
    GLITCH = 5  # an outlier that is too far out to be a measurement
    OUTLIER = 6
    WEIGHTLESS = 7
    NO_MEMORY = 8  # its model would have had to grow past --model-memory


class Event(Record):
    # What to do.
    row: int
    predict: bool
    learn: bool  # after predicting, if both
    remove: bool  # take it out of the statistics, and do nothing else
    expects_label: bool  # the row may be learned by a later event
    has_expired: bool  # its key has, since the last sweep. Its row starts a new model, or its late label is an orphan.
    is_question: bool  # it only asks for a prediction, and must change nothing
    is_repeat: bool  # it comes from a journal, with what was published and decided then
    # What came of it.
    outcome: Outcome
    is_drift: bool
    learned_rows: int  # by the model that predicted


def new_events(rows: Ints, *, predict: Flags | bool, learn: Flags | bool) -> RecordArray[Event]:
    events = new_records(Event, len(rows))
    events["row"], events["predict"], events["learn"] = rows, predict, learn
    return events
