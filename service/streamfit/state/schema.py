"""Every section of format 2, and the stored name of each field of a record.

The names on the left are a promise to whoever has stored state. The paths on the right follow model/state.py, and may
change with it. To store a new field, add a line: older state reads it as 0.
"""

from streamfit.state.sections import Section


def _same(*names: str, within: str = "") -> dict[str, str]:
    return {name: f"{within}.{name}" if within else name for name in names}


def _prefixed(prefix: str, within: str, *names: str) -> dict[str, str]:
    return {f"{prefix}_{name}": f"{within}.{name}" for name in names}


_SAMPLE = "rows", "effective_rows", "decayed_to", "rows_ever"
_SUMS = (
    *("scored", "squared_error", "absolute_error", "error", "intervals", "covered", "baseline_squared_error"),
    *("compared", "exact_fit_squared_error", "last_value_squared_error"),
)
_EVIDENCE = "rows", "products", "signal_squares", "residual_squares"
_SCORES = _prefixed("overall", "scores.overall", *_SUMS) | _prefixed("recent", "scores.recent", *_SUMS)

# Models: a snapshot, a checkpoint or a model file.
SETTINGS = Section("settings")
KEYS = Section("keys")
LEVELS = Section("levels")
TRIANGLES = Section("triangles")
LEARNERS = Section("learners")
SHARED = Section(
    "shared",
    fields={
        "is_paused": "is_paused",
        **_prefixed("clock", "clock", "now", "rows", "held", "learned_at", "rows_in_the_present"),
        **_prefixed("examples", "examples", "offered", "to_skip", "added", "next_review", "seed", "residual_scale"),
        **_prefixed("examples", "examples", "lows", "highs", "levels", "codes"),
        **_prefixed("network", "network", "is_served", "batches", "examples_seen", "replays_due"),
        **_prefixed("network", "network", "youth", "squared_error", "explained", "weights", "averages", "squares"),
        **_prefixed("network_evidence", "network.evidence", *_EVIDENCE),
        **_prefixed("level", "level_effects", "names", "rows", "effects"),
        **_prefixed("level_evidence", "level_effects.evidence", *_EVIDENCE),
        **_prefixed("stacking", "stacking", "is_idle", "rows", "weights", "products"),
        **_prefixed("stacking_evidence", "stacking.evidence", *_EVIDENCE),
        **_prefixed("spread", "spread", "is_served", "mean_log", "entries", "rows"),
        **_prefixed("spread_evidence", "spread.evidence", *_EVIDENCE),
        **_prefixed("warm_start", "warm_start", "usual_error", "rows", "errors"),
        **_SCORES,
    },
)
COLUMNS = Section(
    "columns",
    fields=_same("coefficient", "mean", "scale", "low", "high", "cluster_sum", "rows", "level", "term", "value"),
)
MODELS = Section(
    "models",
    fields={
        **_same("width", "first_offset", "seen_at", "resets", "is_fitted", "rows_to_refit", "steps"),
        **_same("key_id", "target_origin", "target_unit"),
        **_same("labels", "last_target", "last_fit_residual", "residuals", "moment", "labelled_at", within="recent"),
        **_same("usual_gap", "is_stale", "squared_correction", "squared_error", "squared_swing", within="recent"),
        **_prefixed("stacking_evidence", "stacking_evidence", *_EVIDENCE),
        **_same(*_SAMPLE, within="own"),
        **_prefixed("other", "others", *_SAMPLE),
        **_prefixed("cluster", "clusters", "open_rows", "open_weights", "weights", "squared_weights"),
        **_same("losses", "loss_rows", within="blend"),
        **_same("error_scale", "errors", "stretches", "smearing_excess", "smearing_slope", within="calibration"),
        **_same("has_ranges", "target_low", "target_high", within="guards"),
        **_prefixed("outlier", "guards", "run", "variety", "signatures"),
        **_prefixed("drift", "drift", "window_error", "window_squares", "window_rows", "window_length"),
        **_prefixed("drift", "drift", "windows", "average", "rise", "least_rise", "last_offset"),
        "drifts": "drift.drifts",
        **_prefixed("extreme", "extremes", "residual", "rows"),
        **_prefixed("jump", "jump", "scale", "rows", "last", "run", "run_sum"),
        **_SCORES,
    },
)

# Rows: those that wait for labels, those of the journal, and those that the models' clock holds.
ROWS = Section(
    "rows",
    fields={
        **_same("offset", "arrived_at", "time", "target", "weight", "slot", "is_clamped", "is_from_label_topic"),
        **_same("is_learned", "resets", "learned_at"),
        **_same("raw_target", "offset_term", "input", "other_offsets"),
        **_same("prediction", "lower", "upper", "error_scale", "learner_step", "learner_steps"),
        **_same("signal_step", "signal_steps", "exact_fit", "last_target", "has_signals", "is_faded", "variance"),
    },
)
IDS = Section("ids", fields=_same("arrived_at", "checksum", "id_size", "state"))
EVENTS = Section(
    "events", fields=_same("predict", "learn", "remove", "expects_label", "has_expired", "outcome", "is_drift")
)
CHANGES = Section("changes")

COMMIT = Section("commit")
