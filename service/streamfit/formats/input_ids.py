"""Ids in a service with several input topics. Row 7 of one is not row 7 of another.

An id therefore gets a mark of its topic, unless a record of one topic is meant to find a row of another.
"""

import numpy as np

from streamfit.formats.cells import Origins
from streamfit.formats.change_events import Operation
from streamfit.formats.gathering import concatenated
from streamfit.native.jit import Bytes
from streamfit.native.texts import Texts

MARK_END = 0xFF  # the second of a mark's two bytes. No UTF-8 has it.


def with_topic_marks(ids: Texts, origins: Origins, operations: Bytes | None, *, updates: bool) -> Texts:
    """A label topic serves every input, and with --updates a plain message may correct any row."""
    if origins.has_label_topic or (updates and operations is None):
        return ids
    marks = Texts.of([bytes([0x80 + index, MARK_END]) for index in range(len(origins.topics))])[origins.inputs]
    if updates and operations is not None:
        marks = marks.where(operations != Operation.NONE.value)
    return concatenated(len(ids), [ids, marks]).where(ids.present)


def without_topic_marks(ids: Texts) -> Texts:
    end, rows = ids.end.copy(), np.flatnonzero(ids.sizes >= 2)
    end[rows[ids.data[end[rows] - 1] == MARK_END]] -= 2
    return Texts(ids.data, ids.start, end)
