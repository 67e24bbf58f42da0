"""Rows that change: a later record with the same id replaces the row, so the fit is that of the table as it stands.

Each id's latest row is kept, to be taken out of the fit again. Half of the memory goes to rows, and half to remembering
the ids of older ones, so that a change which can no longer be applied is refused, and never learned twice. Of ids
that are older still, forgotten.py keeps a summary.
"""

from typing import NamedTuple

from streamfit.engine.join.forgotten import admit, forget
from streamfit.engine.join.ledger import ENTRY_BYTES, Ledger, Result, State, Verdict, append, find, is_open, note
from streamfit.features.program import Role
from streamfit.formats.change_events import Operation
from streamfit.model.rows import Event, Rows
from streamfit.native.jit import Bytes, Ints, inner, kernel
from streamfit.native.records import Record, RecordArray
from streamfit.native.texts import hash_bytes

MOST_RESULTS = 3  # for each record: what it closes or why it is refused, and rows that leave to make room

Ids = tuple[Bytes, Ints, Ints]


class Filled(Record):
    events: int
    results: int


class Decisions(NamedTuple):
    """What `decide` fills in: the plan's events, with the record that caused each, and the ledger's results."""

    filled: RecordArray[Filled]
    events: RecordArray[Event]
    causes: Ints
    results: RecordArray[Result]


@kernel
def find_open(ledger: Ledger, ids: Ids, found: Ints) -> None:
    """For each id, its entry if that holds a row, or -1."""
    data, start, end = ids
    for row in range(len(start)):
        found[row] = -1
        if start[row] >= 0:
            index = find(ledger, hash_bytes(data, start[row], end[row], 0), data, start[row], end[row])
            found[row] = index if index >= 0 and is_open(ledger.entries[index]) else -1


@inner
def _add_event(out: Decisions, cause: int, row: int, predict: bool, learn: bool, remove: bool) -> None:
    filled = out.filled[0]
    event, out.causes[filled.events] = out.events[filled.events], cause
    event.row, event.predict, event.learn, event.remove = row, predict, learn, remove
    event.expects_label, filled.events = predict and not learn, filled.events + 1


@inner
def _add_result(ledger: Ledger, out: Decisions, verdict: Verdict, cause: int, index: int) -> None:
    """Close the entry, unless the verdict is on the record."""
    counts, entry = ledger.counts[0], ledger.entries[max(index, 0)]
    note(out.results[out.filled[0].results], verdict, cause, max(index, 0), entry)
    out.filled[0].results += 1
    if verdict not in (Verdict.TOO_LATE, Verdict.FORGOTTEN):
        counts.open, counts.kept = counts.open - 1, counts.kept - (entry.state == State.KEPT)
        entry.state = State.CLOSED


@inner
def _make_room(ledger: Ledger, out: Decisions, cause: int) -> None:
    counts, bounds, released = ledger.counts[0], ledger.bounds[0], 0
    counts.first_open = max(counts.first_open, counts.tail)
    while counts.first_open < counts.head:
        entry = ledger.entries[counts.first_open]
        if is_open(entry):
            if 2 * counts.open * bounds.row_bytes <= bounds.most_bytes or released == MOST_RESULTS - 1:
                break
            verdict = Verdict.LAPSED if entry.state == State.ROW_WAITS else Verdict.SUPERSEDED
            _add_result(
                ledger,
                out,
                Verdict.UNMATCHED if entry.state == State.LABEL_WAITS else verdict,
                cause,
                counts.first_open,
            )
            released += 1
        counts.first_open += 1
    most_bytes = bounds.most_id_bytes
    while counts.tail < counts.first_open and (counts.head - counts.tail) * ENTRY_BYTES + counts.id_bytes > most_bytes:
        entry = ledger.entries[counts.tail]
        forget(ledger.series, ledger.ids, entry.id_end - entry.id_size, entry.id_end)
        counts.id_bytes -= entry.id_size
        counts.tail, counts.has_unknown_rows, counts.has_forgotten = counts.tail + 1, 1, 1


@inner
def _same(a: float, b: float) -> bool:
    return a == b or (a != a and b != b)


@inner
def _same_features(rows: Rows, a: int, b: int, has_time: bool) -> bool:
    same = rows.records[a].slot == rows.records[b].slot
    same &= not has_time or _same(rows.records[a].time, rows.records[b].time)
    for j in range(rows.values.shape[1]):
        same &= _same(rows.values[a, j], rows.values[b, j])
    for j in range(rows.levels.shape[1]):
        same &= rows.levels[a, j] == rows.levels[b, j]
    return same


@inner
def _take_features(rows: Rows, label: int, source: int) -> None:
    """Make a label a whole row."""
    new, old = rows.records[label], rows.records[source]
    new.slot, new.offset, new.time, new.is_from_label_topic = old.slot, old.offset, old.time, False
    new.input, new.other_offsets = old.input, old.other_offsets
    new.weight = new.weight if new.weight == new.weight else old.weight
    for j in range(rows.values.shape[1]):
        rows.values[label, j] = rows.values[source, j]
    for j in range(rows.levels.shape[1]):
        rows.levels[label, j] = rows.levels[source, j]


@inner
def _replace(ledger: Ledger, out: Decisions, rows: Rows, row: int, index: int, is_plain: bool, has_time: bool) -> int:
    """Put a record's row in the place of its id's. Returns the row to keep, or -1 if nothing has changed."""
    new, known = rows.records[row], ledger.entries[index]
    old, was_predicted = rows.records[known.row], known.state != State.LABEL_WAITS
    if new.target != new.target and (is_plain or not was_predicted):  # a label that came apart from its row stands
        new.target, new.weight = old.target, new.weight if new.weight == new.weight else old.weight
    has_target, is_same = new.target == new.target, was_predicted and _same_features(rows, known.row, row, has_time)
    if is_same and _same(new.target, old.target) and _same(new.weight, old.weight):
        return -1
    is_label = has_target and known.state != State.KEPT
    if is_label and is_same:
        old.target, old.weight = new.target, new.weight
        _add_event(out, row, known.row, False, True, False)
    else:
        if known.state == State.KEPT:
            _add_event(out, row, known.row, False, False, True)
        if has_target or not is_same:
            _add_event(out, row, row, not was_predicted or not has_target, has_target, False)
    _add_result(ledger, out, Verdict.MATCHED if is_label else Verdict.SUPERSEDED, row, index)
    return known.row if is_label and is_same else row


@kernel
def decide(
    ledger: Ledger, ids: Ids, roles: Bytes, operations: Bytes, rows: Rows, has_time: bool, out: Decisions
) -> None:
    """The rows of all entries that these ids can meet must be among `rows`."""
    counts, (data, start, end) = ledger.counts[0], ids
    for row in range(len(roles)):
        _make_room(ledger, out, row)
        operation, is_label, is_rejected = operations[row], roles[row] == Role.LABEL, roles[row] == Role.REJECTED
        is_plain, is_change = operation == Operation.NONE, operation in (Operation.UPDATE, Operation.DELETE)
        # An event whose row is unfit to learn leaves the fit without the row.
        deletes = operation == Operation.DELETE or (not is_plain and (is_label or is_rejected))
        if operation == Operation.IGNORE or (is_rejected and not deletes):
            continue
        has_id, target = start[row] >= 0, rows.records[row].target
        code = hash_bytes(data, start[row], end[row], 0)
        index = find(ledger, code, data, start[row], end[row]) if has_id else -1
        known, input_bit = ledger.entries[max(index, 0)], 1 << rows.records[row].input
        counts.streaming_inputs |= input_bit * (is_change or operation == Operation.INSERT)
        has_row = index >= 0 and is_open(known)
        is_gone = index >= 0 and not has_row and known.state != State.DELETED
        if is_gone or (index < 0 and is_change and (counts.has_unknown_rows or not has_id)):
            _add_result(ledger, out, Verdict.TOO_LATE, row, index)
            continue
        if has_id and index < 0:
            # A table's first snapshot comes before its changes, so one that comes after them repeats its rows.
            is_repeat = operation == Operation.SNAPSHOT and counts.streaming_inputs & input_bit != 0
            if (is_repeat and counts.has_forgotten) or not admit(ledger.series, data, start[row], end[row]):
                _add_result(ledger, out, Verdict.FORGOTTEN, row, index)
                continue

        kept = row
        if deletes or (is_label and not (has_row and known.state != State.LABEL_WAITS)):
            state = State.DELETED if deletes else State.LABEL_WAITS
            if has_row:
                if known.state == State.KEPT:
                    _add_event(out, row, known.row, False, False, True)
                _add_result(ledger, out, Verdict.SUPERSEDED, row, index)
        else:
            if is_label:
                _take_features(rows, row, known.row)
            if has_row:
                kept = _replace(ledger, out, rows, row, index, is_plain, has_time)
            else:
                _add_event(out, row, row, True, target == target, False)
            target = rows.records[max(kept, 0)].target
            state = State.KEPT if target == target else State.ROW_WAITS
        if has_id and kept >= 0:
            append(ledger, code, data, start[row], end[row], state, kept).arrived_at = rows.records[row].arrived_at
