"""Where everything lives in the arrays that the kernels share. Snapshots store these as they are."""

import numpy as np

RUNGS = 12  # learners in the ladder

NEWCOMERS = 0  # with keys, the slot that learns each key's first row and answers for keys that have learned nothing
CLIP = 4.0  # the rungs see standardised columns cut off here

# A batch is a table of floats, with these cells in each row.
SLOT = 0  # the model that the row belongs to
TARGET, WEIGHT, TIME, OFFSET = 1, 2, 3, 4
WILD = 5  # 1 if a feature lies far outside the range seen
FROM_LABEL_TOPIC = WILD  # in the row of a label, which has no features
PREDICTION, REACH, SPREAD = 6, 7, 8  # as published: the interval is PREDICTION ± REACH, sized from SPREAD
UNIT, MEMO = 9, 10  # what each rung predicted, kept for a late label
VALUES = MEMO + RUNGS // 4  # the dense columns of Φ, then (column, value) for each categorical one

# What is to be done with a row, and what came of it.
PREDICT, LEARN = 1, 2
ASK = 5  # predict, for a row that will never be learned
LEARNED, INCOMPLETE, PAUSED, GLITCH, ORPHAN, CLAMPED, BLOCK_END = 1, 2, 4, 8, 16, 32, 64

# For each column of a model. The first three are as of the last refit.
THETA, MEAN, SCALE, LOW, HIGH, COUNT = range(6)
COLUMN_FACTS = 6

# Sums over published predictions, kept overall and with recent ones weighing most.
SCORED, SQUARED, ABSOLUTE, SIGNED, INTERVALS, COVERED, BASELINE = range(7)
OVERALL, RECENT = 0, 1
SCORES = (2, 7)

HEAD = np.dtype(
    [
        ("born", "<f8"),  # rows from before this offset belong to an earlier model in the slot
        ("seen_at", "<f8"),
        # The statistics.
        ("rows", "<i8"),
        ("count", "<f8"),  # rows, after forgetting
        ("clock", "<f8"),  # the moment to which the triangle has been decayed
        ("ticks", "<i8"),  # rows ever learned
        ("era", "<i8"),  # times that drift has emptied the statistics
        ("leaps", "<i8"),
        # Those of the other partitions.
        ("other_rows", "<i8"),
        ("other_count", "<f8"),
        ("other_clock", "<f8"),
        ("other_ticks", "<i8"),
        # Serving.
        ("fitted", "<i8"),
        ("refit_in", "<i8"),
        ("batched", "<i8"),
        ("losses", "<f8", (RUNGS,)),
        ("loss_count", "<f8"),
        ("lean", "<f8", (RUNGS,)),
        ("lean_norm", "<f8"),
        ("spread", "<f8"),
        ("spread_count", "<i8"),
        ("multiplier", "<f8"),
        # Guards.
        ("arrivals", "<i8"),
        ("feature_glitches", "<i8"),
        ("target_glitches", "<i8"),
        ("target_low", "<f8"),
        ("target_high", "<f8"),
        # Monitoring.
        ("scores", "<f8", SCORES),
        ("block_error", "<f8"),
        ("block_rows", "<i8"),
        ("detector", "<f8", (4,)),
        ("drifts", "<i8"),
        ("drift_offset", "<i8"),
    ]
)

# What all models of a task have in common.
RULES = np.dtype(
    [
        ("dense", "i8"),  # columns before the categorical ones, the constant included
        ("intercept", "?"),
        ("keyed", "?"),
        ("paused", "?"),
        ("rungs", "i8"),
        ("rates", "f8", (RUNGS,)),
        ("intercept_rates", "f8", (RUNGS,)),
        ("batch_size", "i8"),
        ("refit_every", "i8"),
        ("ridge", "f8"),
        ("half_life", "f8"),
        ("timed", "?"),
        ("descent_iterations", "i8"),  # 0 solves the normal equations
        ("descent_rate", "f8"),
        ("descent_tolerance", "f8"),
        ("stop_at_blocks", "?"),
        # Totals, which the kernel adds to.
        ("refits", "i8"),
        ("failed_refits", "i8"),
        ("scores", "f8", SCORES),
    ],
    align=True,
)
