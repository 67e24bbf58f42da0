"""The rows that `predict_one` has answered, in case their targets come after other rows have been learned.

A fresh prediction would then rest on targets that were not known at the time. Judged by it, the model would report
too small an error, give too narrow intervals, and trust corrections that work only in hindsight. So a row is judged by
the answer that it got, as a late label is in a service. Calls have no ids, so a row is known by its values.
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from streamfit.engine.models import Models
from streamfit.engine.task import Task
from streamfit.model.rows import Event, Rows
from streamfit.native.records import RecordArray

_MOST_BYTES, _ENTRY_BYTES = 32 << 20, 300  # Python's own, for each row
_BROUGHT_BY_THE_TARGET = "offset", "arrived_at", "time", "target", "raw_target", "weight"


class OneRow:
    """Views of a row's bytes, which the fast path makes once."""

    def __init__(self, rows: Rows, models: Models) -> None:
        self.rows, self.record = rows, rows.records.view(np.uint8).data
        formula = models.formula
        is_used = {"slot": models.settings.key, "time": formula.has_time, "offset_term": formula.offsets}
        parts = rows.values, rows.levels, *(rows.records[name] for name in is_used if is_used[name])
        self.identity = [part.data.cast("B") for part in parts if part.size]


class Asked:
    """The oldest are forgotten first."""

    def __init__(self, task: Task) -> None:
        self._is_timed = task.formula.has_time
        self._most = _MOST_BYTES // (_ENTRY_BYTES + task.waiting.row_bytes)
        self._answers = OrderedDict[bytes, tuple[int, bytes]]()  # with how many rows had been read by then
        self._now = math.nan  # the event time of the last question

    def note(self, row: OneRow, read: int) -> None:
        """After a question whose event said `expects_label`."""
        self._answers[b"".join(row.identity)] = read, row.record.tobytes()
        if len(self._answers) > self._most:
            self._answers.popitem(last=False)
        if self._is_timed:
            self._now = row.rows.records["time"][0]

    def recall(self, row: OneRow, read: int, events: RecordArray[Event], process: Callable[[], object]) -> bool:
        """If the row was answered before others were learned, give it that answer and make its event only learn."""
        found = self._answers.pop(b"".join(row.identity), None)
        if not found or found[0] == read:
            return False
        record: Any = row.rows.records[0]
        event = events[0]
        brought = [record[name] for name in _BROUGHT_BY_THE_TARGET]
        # The question changed nothing. It counts as a prediction now, so that the model knows how time has gone on.
        event.learn, record["time"] = False, np.fmax(self._now, record["time"])
        process()
        row.record[:] = found[1]
        for name, value in zip(_BROUGHT_BY_THE_TARGET, brought, strict=True):
            record[name] = value
        event.predict, event.learn = False, True
        return True
