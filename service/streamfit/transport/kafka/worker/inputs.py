"""Several input topics as one: a task takes its partition of each, in order of their timestamps.

On a backlog, a topic that is ahead in time waits for the others. One that has nothing more to read holds up nobody.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from streamfit.formats.cells import Origins
from streamfit.formats.messages import Messages
from streamfit.native.jit import Ints
from streamfit.native.texts import Texts
from streamfit.transport.kafka.options import Topics
from streamfit.transport.kafka.worker.merging import FetchBuffer, interleaved, take_with_labels


class _Inputs:
    """The buffers of the inputs, seen as one for a single `take`. Equal times go by the order of the topics."""

    def __init__(self, buffers: list[FetchBuffer]) -> None:
        self.buffers, self.starts = buffers, [buffer.offset for buffer in buffers]
        self.has_all = all(buffer.has_all for buffer in buffers)
        times = np.concatenate([buffer.times for buffer in buffers])
        order = np.argsort(times, kind="stable")
        self.inputs = np.repeat(np.arange(len(buffers)), [len(buffer.times) for buffer in buffers])[order]
        # What a topic has yet to deliver may come straight after its last known record.
        unfinished = [index for index, buffer in enumerate(buffers) if not buffer.has_all]
        known = min(
            (np.flatnonzero(self.inputs == index).max(initial=-1) + 1 for index in unfinished), default=len(order)
        )
        self.times: Ints = times[order[:known]]
        self.taken = self.inputs[:0]

    def holds(self, size: int) -> bool:
        return all(buffer.has_all or buffer.holds(size) for buffer in self.buffers)

    @functools.cached_property
    def messages(self) -> Messages:
        """All that are buffered, and last those that cannot be put in order yet."""
        rest = [len(buffer.messages) - len(buffer.times) for buffer in self.buffers]
        inputs = np.append(self.inputs, np.repeat(np.arange(len(rest)), rest))
        return interleaved([buffer.messages for buffer in self.buffers], inputs)

    def take(self, count: int) -> Messages:
        self.taken = self.inputs[:count]
        counts = np.bincount(self.taken, minlength=len(self.buffers)).tolist()
        return interleaved([buffer.take(n) for buffer, n in zip(self.buffers, counts, strict=True) if n], self.taken)

    def other_offsets(self, offsets: Ints) -> Ints:
        """For each record that was taken, the sum of the offsets that the other topics had reached by then."""
        total = np.zeros(len(offsets), np.int64)
        for index, start in enumerate(self.starts):
            is_own = self.taken == index
            total += np.maximum.accumulate(np.where(is_own, offsets + 1, start)) * ~is_own
        return total


def next_messages(
    topics: Topics, buffers: dict[str, FetchBuffer], most: int, ids_of: Callable[[Messages], Texts]
) -> Messages | None:
    """Of one partition's inputs and labels. A topic that lacks this partition has no buffer."""
    inputs = [buffers.get(topic) or FetchBuffer(0, 0) for topic in topics.inputs]
    labels = buffers.get(topics.labels or "")
    if len(inputs) == 1 and not labels:
        return inputs[0].take(most) if len(inputs[0].messages) else None
    if len(inputs) == 1 and labels:
        return take_with_labels(inputs[0], labels, most, ids_of)
    rows = _Inputs(inputs)
    if labels:
        messages = take_with_labels(rows, labels, most, ids_of)
    else:
        messages = rows.take(min(most, len(rows.times))) if len(rows.times) else None
    if not messages:
        return None
    envelope, count = messages.envelope, len(messages)
    origins = Origins(topics.inputs, np.zeros(count, np.int64), np.zeros(count, np.int64), bool(topics.labels))
    is_row = np.ones(count, bool) if envelope.is_label is None else envelope.is_label == 0
    origins.inputs[is_row], origins.other_offsets[is_row] = rows.taken, rows.other_offsets(envelope.offsets[is_row])
    return dataclasses.replace(messages, envelope=envelope._replace(origins=origins))
