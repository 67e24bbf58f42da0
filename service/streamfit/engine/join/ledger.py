"""The ids of a partition in order of arrival, with a hash index: the kernels of the late-label join.

An entry is open while a row waits for its label or a label for its row. Once closed it is remembered for a while, so
that a second label is known for a duplicate. Entries leave from the oldest end only.

An id that different complete rows have had, such as a device's, is no row's id, and joins nothing. To notice that, the
ids of complete rows are entered too: all of them at first and for as long as repeats turn up, and otherwise a sample.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from streamfit.engine.join.forgotten import Series
from streamfit.features.program import Role
from streamfit.model.rows import Rows
from streamfit.model.state import WITNESSES
from streamfit.native.intrinsics import copy_bytes
from streamfit.native.jit import Bytes, Floats, Ints, inlined, inner, kernel
from streamfit.native.records import Record, RecordArray, dtype_of
from streamfit.native.texts import hash_bytes, same_bytes

# Expiry is paced by arrivals, so that one row after a long silence cannot make millions of rejects at once.
MOST_ALLOWANCE, ALLOWANCE_PER_ROW = 50_000, 4
_FREE_IDS, _SAMPLED_ONE_IN = 20_000, 64
_LOW_BITS = (1 << 32) - 1


class State(IntEnum):
    """These numbers are stored."""

    CLOSED = 0
    ROW_WAITS = 1
    LABEL_WAITS = 2
    COMPLETE = 3  # a row had the id, and its own target
    SHARED = 4  # different such rows had
    KEPT = 5  # a row with its target, which a later record may replace; see changes.py
    DELETED = 6


class Verdict(IntEnum):
    MATCHED = 0
    EXPIRED = 1  # a row got no label in time
    UNMATCHED = 2  # a label got no row in time
    REPLACED = 3  # by a later row with its id
    DUPLICATE = 4  # a second label
    SHARED_ID = 5  # a label whose id is no row's
    LAPSED = 6  # as EXPIRED, in a stream that has never had a late label
    SUPERSEDED = 7  # as REPLACED, in such a stream or by a complete row
    TOO_LATE = 8  # a change of a row that is no longer kept
    FORGOTTEN = 9  # a row that may have been learned, under an id that is no longer remembered


class Entry(Record):
    arrived_at: float
    checksum: float  # of a complete row, to tell a repeat of its id from a repeat of the message
    id_end: int
    row: Annotated[int, np.int32]  # of the pool or of the batch at hand, while the entry is open
    id_size: Annotated[int, np.int16]
    state: State
    is_in_pool: bool


class Counts(Record):
    tail: int  # the oldest entry
    head: int  # the next to be made
    open: int
    id_bytes: int
    allowance: int  # how many may expire now
    labels: int  # late ones, ever
    shared_ids: int  # ever found
    ids_entered: int  # of complete rows, less a credit for each shared one
    tracks_changes: int  # 1 from the first change event on, or with --updates
    has_unknown_rows: int  # 1 if the fit may have rows whose ids are not here
    has_forgotten: int  # 1 once an id has left a ledger that tracks changes
    streaming_inputs: int  # a bit for each input that has had an insert, an update or a delete
    kept: int  # of the open entries
    first_open: int  # none before it is
    indexed: int  # buckets in use


class Bounds(Record):
    wait_ms: float
    most_bytes: int
    row_bytes: int
    most_id_bytes: int  # where changes are tracked


class Result(Record):
    cause: int  # the batch's row
    entry: int
    verdict: Verdict
    state: State  # that the entry had


ENTRY_BYTES = dtype_of(Entry).itemsize + 20  # with its share of the index


class Ledger(NamedTuple):
    bounds: RecordArray[Bounds]  # one, as is the next
    counts: RecordArray[Counts]
    entries: RecordArray[Entry]
    ids: Bytes
    buckets: Ints  # the high bits of an id's hash, and its latest entry's index + 1
    series: RecordArray[Series]


@inner
def _bucket(ledger: Ledger, code: int, data: Bytes, start: int, end: int) -> tuple[int, int]:
    """The bucket that holds the id or else the free one for it, and the high bits of the id's hash."""
    mask = len(ledger.buckets) - 1
    bucket, tag = code & mask, code & ~_LOW_BITS
    while ledger.buckets[bucket]:
        if ledger.buckets[bucket] & ~_LOW_BITS == tag:
            entry = ledger.entries[(ledger.buckets[bucket] & _LOW_BITS) - 1]
            if same_bytes(data, start, end, ledger.ids, entry.id_end - entry.id_size, entry.id_end):
                break
        bucket = (bucket + 1) & mask
    return bucket, tag


@inner
def find(ledger: Ledger, code: int, data: Bytes, start: int, end: int) -> int:
    """The index of an id's latest entry, or -1. `code` is its hash."""
    index: int = (ledger.buckets[_bucket(ledger, code, data, start, end)[0]] & _LOW_BITS) - 1
    return index if index >= ledger.counts[0].tail else -1


@inlined
def append(ledger: Ledger, code: int, data: Bytes, start: int, end: int, state: State, row: int) -> Entry:
    counts, (bucket, tag) = ledger.counts[0], _bucket(ledger, code, data, start, end)
    entry, at = ledger.entries[counts.head], ledger.entries[counts.head - 1].id_end if counts.head else 0
    entry.state, entry.row, entry.is_in_pool, entry.id_size, entry.checksum = state, row, False, end - start, 0.0
    entry.id_end = copy_bytes(ledger.ids, at, data, start, end - start)
    counts.head, counts.id_bytes = counts.head + 1, counts.id_bytes + end - start
    counts.open, counts.kept = counts.open + is_open(entry), counts.kept + (state == State.KEPT)
    ledger.buckets[bucket], counts.indexed = tag | counts.head, counts.indexed + 1
    return entry


@kernel
def build_index(ledger: Ledger) -> None:
    counts = ledger.counts[0]
    for index in range(counts.tail, counts.head):
        entry = ledger.entries[index]
        start, end = entry.id_end - entry.id_size, entry.id_end
        bucket, tag = _bucket(ledger, hash_bytes(ledger.ids, start, end, 0), ledger.ids, start, end)
        ledger.buckets[bucket] = tag | (index + 1)
    counts.indexed = counts.head - counts.tail


@inner
def note(result: Result, verdict: Verdict, cause: int, index: int, entry: Entry) -> None:
    result.verdict, result.cause, result.entry, result.state = verdict, cause, index, entry.state


@inner
def is_open(entry: Entry) -> bool:
    return entry.state in (State.ROW_WAITS, State.LABEL_WAITS, State.KEPT)


@inner
def _most_closed(bounds: Bounds) -> int:
    return bounds.most_bytes // (32 * ENTRY_BYTES)


@inner
def _expire(ledger: Ledger, now: float, cause: int, results: RecordArray[Result], found: int) -> int:
    """Let the oldest entries go, for as long as their time or the memory has run out."""
    counts, bounds = ledger.counts[0], ledger.bounds[0]
    counts.allowance = min(counts.allowance + ALLOWANCE_PER_ROW, MOST_ALLOWANCE)
    while counts.tail < counts.head:
        oldest, entries = ledger.entries[counts.tail], counts.head - counts.tail
        # One that was stamped far ahead is no younger than those behind it.
        arrived_at = min(oldest.arrived_at, ledger.entries[counts.tail + WITNESSES * (entries > WITNESSES)].arrived_at)
        used_bytes = entries * ENTRY_BYTES + counts.id_bytes + counts.open * bounds.row_bytes
        is_due = arrived_at + bounds.wait_ms < now or used_bytes > bounds.most_bytes
        if not is_open(oldest):
            if not is_due and entries - counts.open <= _most_closed(bounds):
                break
        elif is_due and counts.allowance:
            verdict = Verdict.EXPIRED if counts.labels else Verdict.LAPSED
            note(
                results[found],
                verdict if oldest.state == State.ROW_WAITS else Verdict.UNMATCHED,
                cause,
                counts.tail,
                oldest,
            )
            oldest.state, counts.open, counts.allowance = State.CLOSED, counts.open - 1, counts.allowance - 1
            found += 1
        else:
            break
        counts.tail, counts.id_bytes = counts.tail + 1, counts.id_bytes - oldest.id_size
    return found


@inner
def _state_for_complete_row(ledger: Ledger, index: int, checksum: float, now: float, is_sampled: bool) -> State:
    """That of the entry to make, or CLOSED for none. `index` is that of the id's latest entry."""
    counts, bounds = ledger.counts[0], ledger.bounds[0]
    if index >= 0:
        known = ledger.entries[index]
        if known.state == State.SHARED:
            is_fading = known.arrived_at + bounds.wait_ms / 2 < now or counts.head - index > _most_closed(bounds) // 2
            return State.SHARED if is_fading else State.CLOSED
        if known.state == State.COMPLETE and known.checksum == checksum:
            return State.CLOSED
        if known.state == State.COMPLETE:
            counts.shared_ids, counts.ids_entered = counts.shared_ids + 1, counts.ids_entered - 2 * _SAMPLED_ONE_IN
            return State.SHARED
    counts.ids_entered += counts.ids_entered < _FREE_IDS
    return State.COMPLETE if is_sampled else State.CLOSED


@inner
def _verdict_on_waiting(counts: Counts, waiting: State, arriving: State) -> Verdict:
    if arriving == State.COMPLETE:
        return Verdict.SUPERSEDED if waiting == State.ROW_WAITS else Verdict.UNMATCHED
    if arriving != waiting:
        return Verdict.MATCHED
    return Verdict.REPLACED if counts.labels else Verdict.SUPERSEDED


@kernel
def match(
    ledger: Ledger, ids: tuple[Bytes, Ints, Ints], roles: Bytes, rows: Rows, clock: Floats, results: RecordArray[Result]
) -> int:
    """Enter each row that has an id here, and list what that closes or refuses. Returns the number of results."""
    counts, (data, start, end), found = ledger.counts[0], ids, 0
    for row in range(len(roles)):
        found = _expire(ledger, clock[row], row, results, found)
        if start[row] < 0:
            continue
        state = State.LABEL_WAITS if roles[row] == Role.LABEL else State.ROW_WAITS
        state = State.COMPLETE if roles[row] == Role.LABELLED else state
        code = hash_bytes(data, start[row], end[row], 0)
        is_sampled = counts.ids_entered < _FREE_IDS or (code >> 40) % _SAMPLED_ONE_IN == 0
        if state == State.COMPLETE and not is_sampled and not counts.open:
            continue
        index = find(ledger, code, data, start[row], end[row])
        known, is_known = ledger.entries[max(index, 0)], index >= 0
        is_shared = is_known and (
            known.state == State.SHARED or (known.state == State.COMPLETE and counts.shared_ids > 0)
        )
        counts.labels += state == State.LABEL_WAITS and not is_shared

        if state == State.LABEL_WAITS and is_known and known.state != State.ROW_WAITS:
            note(results[found], Verdict.SHARED_ID if is_shared else Verdict.DUPLICATE, row, index, known)
            found += 1
            continue
        if is_known and is_open(known):
            verdict = _verdict_on_waiting(counts, known.state, state)
            note(results[found], verdict, row, index, known)
            known.state, counts.open, found = State.CLOSED, counts.open - 1, found + 1
            if verdict == Verdict.MATCHED:
                continue
        checksum = 0.0
        if state == State.COMPLETE:
            checksum = rows.records[row].target + rows.values[row].sum()
            state = _state_for_complete_row(ledger, index, checksum, clock[row], is_sampled)
        if state == State.CLOSED or (state == State.ROW_WAITS and is_shared):
            continue

        entry = append(ledger, code, data, start[row], end[row], state, row)
        entry.arrived_at, entry.checksum = rows.records[row].arrived_at, checksum
    return found
