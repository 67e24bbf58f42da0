"""Dropping the keys that have had no message for --key-ttl.

Time moves in steps of a sixteenth of the TTL, so that keys expire at the same records in every run. A sweep between two
steps drops them. But steps cut at every sweep could be a few rows long. So where no other key can tell the difference,
a step goes on, and a key that comes back too late has its model started anew on the spot.
"""

import numpy as np

from streamfit.engine.models import FALLBACK, Models
from streamfit.engine.plan import Plan
from streamfit.model.rows import Event, Row
from streamfit.native.jit import Flags, Floats, Ints, kernel
from streamfit.native.records import RecordArray

_SWEEPS_PER_TTL = 16


def _deadlines(models: Models, clock: Floats) -> Floats:
    """At each of these times, a key that was last seen before its deadline has expired."""
    ttl = 1000 * models.settings.key_ttl_seconds
    return clock - clock % (ttl / _SWEEPS_PER_TTL) - ttl


def sweep(models: Models, now: float) -> int:
    """Returns how many keys were dropped."""
    overdue = np.flatnonzero(models.last_seen() < _deadlines(models, np.array([now])))
    if len(overdue):
        models.remove(overdue.tolist())
        models.lags.keep_only(models)
    return len(overdue)


def rows_to_next_sweep(models: Models, clock: Floats) -> int:
    """Just after a sweep at clock[0]."""
    oldest = min(models.last_seen().min(), clock[0])
    soon = clock[: np.searchsorted(clock, oldest + 2000 * models.settings.key_ttl_seconds) + 1]
    return int(np.searchsorted(_deadlines(models, soon), oldest, "right"))


@kernel
def _mark(
    rows: RecordArray[Row], events: RecordArray[Event], deadlines: Floats, seen: Floats, firsts: Ints, learnable: Flags
) -> int:
    started_anew = 0
    for index in range(len(events)):
        event = events[index]
        row = rows[event.row]
        is_first = event.predict and row.offset == firsts[row.slot]
        event.has_expired = seen[row.slot] < deadlines[index] and not is_first
        if event.predict and event.has_expired and not learnable[event.row]:
            row.slot, event.has_expired = FALLBACK, False
        if event.predict and row.slot != FALLBACK:
            seen[row.slot], started_anew = row.arrived_at, started_anew + event.has_expired
    return started_anew


def mark_expired(models: Models, plan: Plan, clock: Floats, learnable: Flags) -> int:
    """Find the events whose keys expire within this step. Returns how many of them start a new model."""
    deadlines = _deadlines(models, clock)[plan.causes]
    return _mark(plan.rows.records, plan.events, deadlines, models.last_seen(), models.first_offsets(), learnable)
