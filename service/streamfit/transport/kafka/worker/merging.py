"""One partition's input, with its labels merged in as they would have come live.

On a backlog, the topic that is ahead in time waits for the other. So no row expires, or is pushed out of memory, only
because one topic is read faster. Producers choose the timestamps, so two things are guarded against: a record stamped
far from its neighbours takes their time, and a label stamped earlier than its own row is held until after that row.
"""

import bisect
from collections.abc import Callable
from typing import Protocol

import numpy as np

from streamfit.formats.cells import Envelope
from streamfit.formats.messages import Messages
from streamfit.native.jit import Bytes, Ints
from streamfit.native.texts import Texts
from streamfit.transport.kafka.ports import Fetched

_FULL_BYTES = 4 << 20
_SEARCHED_BYTES = 2 << 20  # of input, in which the row of a label with an old timestamp is looked for
_RECORD_BYTES = 64  # that each takes besides its value
_LOOK_AHEAD = 8  # a timestamp is not judged before this many follow it
_DISORDER_MS = 60_000  # up to this, timestamps out of order are only those of several producers
_OLD_MS = 1000


def _joined(parts: list[Messages]) -> Messages:
    offsets, timestamps = (np.concatenate([part.envelope[field] for part in parts]) for field in (0, 1))
    keys = Texts.joined([part.envelope.keys or Texts.absent(len(part)) for part in parts])
    envelope = Envelope(offsets, timestamps, keys)
    if any(part.envelope.headers for part in parts):
        headers = Texts.joined([part.envelope.headers or Texts.absent(len(part)) for part in parts])
        envelope = envelope._replace(headers=headers)
    return Messages(Texts.joined([part.values for part in parts]), envelope, parts[-1].decoder)


def interleaved(parts: list[Messages], sources: Ints | Bytes) -> Messages:
    """The records of all parts, each part's in their order. `sources` ranks the part that each place is filled from."""
    if len(parts := [part for part in parts if len(part)] or parts[:1]) == 1:
        return parts[0]
    order = np.empty(len(sources), np.int64)
    order[np.argsort(sources, kind="stable")] = np.arange(len(sources))
    return _joined(parts).cut(order)


def _in_order(stamps: list[int]) -> list[int]:
    """The indexes of a longest non-decreasing subsequence, by patience sorting."""
    ends: list[int] = []  # for each length, the index at which the best subsequence of that length ends
    before = []
    for index, stamp in enumerate(stamps):
        length = bisect.bisect_right(ends, stamp, key=stamps.__getitem__)
        before.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    chosen = ends[-1:]
    while before[chosen[-1]] >= 0:
        chosen.append(before[chosen[-1]])
    return chosen[::-1]


def steady_times(stamps: Ints) -> Ints:
    """Times that never decrease. A timestamp that is far out of order gives way to the one before it."""
    latest: Ints = np.maximum.accumulate(stamps)
    if (latest - stamps <= _DISORDER_MS).all():
        return latest
    trusted = _in_order(stamps.tolist())
    times = np.full(len(stamps), stamps[trusted[0]])
    times[trusted] = stamps[trusted]
    return np.maximum.accumulate(times)


class FetchBuffer:
    """What has been fetched from one partition of one topic, and not yet taken."""

    def __init__(self, offset: int, end: int) -> None:
        self.fetched_to, self.end = offset, end
        self.messages = Messages(Texts.absent(0), Envelope(np.empty(0, np.int64), np.empty(0, np.int64)))
        self._times: Ints | None = None

    @property
    def offset(self) -> int:
        """The next to be processed."""
        return int(self.messages.envelope.offsets[0]) if len(self.messages) else self.fetched_to

    @property
    def has_all(self) -> bool:
        return self.fetched_to >= self.end

    def holds(self, size: int) -> bool:
        count = len(self.messages)
        return count > _LOOK_AHEAD and int(self.messages.values.sizes.sum()) + _RECORD_BYTES * count > size

    @property
    def is_full(self) -> bool:
        return self.holds(_FULL_BYTES)

    @property
    def times(self) -> Ints:
        """Of the messages that can be put in order already."""
        if self._times is None:
            self._times = steady_times(np.asarray(self.messages.envelope.timestamps))
        return self._times if self.has_all else self._times[:-_LOOK_AHEAD]

    def add(self, fetched: Fetched) -> None:
        self.fetched_to, self.end = fetched.next_offset, max(self.end, fetched.end)
        if len(fetched.messages):
            self.messages = _joined([self.messages, fetched.messages]) if len(self.messages) else fetched.messages
            self._times = None

    def take(self, count: int) -> Messages:
        taken, self.messages = self.messages.cut(slice(count)), self.messages.cut(slice(count, None))
        if not len(self.messages):  # or it would keep the whole fetch in memory
            self.messages = _joined([self.messages])
        self._times = None if self._times is None else self._times[count:]
        return taken


class RowBuffer(Protocol):
    """What labels are merged into: a `FetchBuffer`, or those of several inputs together."""

    @property
    def has_all(self) -> bool: ...

    @property
    def times(self) -> Ints: ...

    @property
    def messages(self) -> Messages: ...

    def holds(self, size: int) -> bool: ...

    def take(self, count: int) -> Messages: ...


def _own_rows(row_ids: Texts, label_ids: Texts) -> Ints:
    """For each label, the index of the one row with its id, or -1."""
    codes, first = Texts.joined([row_ids, label_ids]).distinct()
    of_rows, of_labels = codes[: len(row_ids)], codes[len(row_ids) :]
    rows_with_code = np.bincount(of_rows[of_rows >= 0], minlength=len(first) + 1)  # the last is for no id
    return np.where(rows_with_code[of_labels] == 1, np.append(first, -1)[of_labels], -1)


def _rows_before(rows: RowBuffer, labels: FetchBuffer, most: int, ids_of: Callable[[Messages], Texts]) -> Ints:
    """For each of the next labels, how many of the buffered rows come before it."""
    row_times, label_times = rows.times, labels.times[:most]
    counts = np.searchsorted(row_times, label_times, "right")
    if len(row_times) and len(label_times) and label_times[0] < row_times[0] - _OLD_MS:
        if not (rows.has_all or rows.holds(_SEARCHED_BYTES)):
            return counts[:0]
        own_rows = _own_rows(ids_of(rows.messages), ids_of(labels.messages.cut(slice(len(counts)))))
        counts = np.maximum(counts, own_rows + 1)
    return np.maximum.accumulate(counts)


def take_with_labels(
    rows: RowBuffer, labels: FetchBuffer, most: int, ids_of: Callable[[Messages], Texts]
) -> Messages | None:
    """The next messages, at most `most` from each buffer."""
    rows_before, known_rows = _rows_before(rows, labels, most, ids_of), len(rows.times)
    # A label that comes after every known row may come after some that are still to be fetched.
    label_count = int(np.searchsorted(rows_before, min(most, known_rows - (not rows.has_all)), "right"))
    if label_count < len(rows_before) or (labels.has_all and label_count == len(labels.messages)):
        row_count = min(most, known_rows)
    else:  # the next label's turn is not known
        row_count = int(rows_before[-1]) if label_count else 0
    parts = [buffer.take(count) for buffer, count in ((rows, row_count), (labels, label_count)) if count]
    if not parts:
        return None
    is_label = np.zeros(row_count + label_count, np.uint8)
    is_label[rows_before[:label_count] + np.arange(label_count)] = 1
    merged = interleaved(parts, is_label)
    return Messages(merged.values, merged.envelope._replace(is_label=is_label), merged.decoder)
