"""Rows that wait for their labels, and labels that came first, within bounds of time and memory."""

from typing import Any, NamedTuple

import numpy as np

from streamfit.engine.join import changes, ledger
from streamfit.engine.join.forgotten import MOST_SERIES, Series
from streamfit.engine.join.ledger import Bounds, Counts, Entry, Ledger, Result, State, Verdict
from streamfit.engine.join.pool import Pool, grow
from streamfit.engine.plan import Plan, with_learning
from streamfit.features.formula import Formula
from streamfit.features.program import Role
from streamfit.model.rows import Event, Rows
from streamfit.native.jit import Bytes, Floats, Ints
from streamfit.native.records import RecordArray, new_records, opaque, take
from streamfit.native.texts import Texts

_LEAST_ID_BYTES = 32 << 20
_STORED_COUNTS = (
    *("allowance", "labels", "shared_ids", "ids_entered"),
    *("tracks_changes", "has_unknown_rows", "has_forgotten", "streaming_inputs", "kept"),
)
ON_THE_RECORD = Verdict.DUPLICATE, Verdict.SHARED_ID, Verdict.TOO_LATE, Verdict.FORGOTTEN  # and close no entry
_IS_ON_THE_RECORD = np.isin(np.arange(len(Verdict)), ON_THE_RECORD)
_IS_OPEN = np.isin(np.arange(len(State)), [State.ROW_WAITS, State.LABEL_WAITS, State.KEPT])


class Dropped(NamedTuple):
    """What the join gave up on."""

    verdicts: Bytes
    rows: Ints  # of the plan
    ids: Texts


class Joined(NamedTuple):
    matched: int = 0
    expired: int = 0  # rows that are only counted, since the stream has never had a late label
    dropped: Dropped | None = None


class Chunk(NamedTuple):
    """A stretch of entries as it is logged, with what has become of earlier ones."""

    first: int  # the number of its first entry
    tail: int  # that of the oldest that had not left
    entries: RecordArray[Entry]
    ids: Bytes
    rows: Rows  # of the open entries
    closed: Ints


class Waiting:
    """Entries are numbered from the partition's start; the arrays hold those from `_base` on."""

    def __init__(self, formula: Formula, wait_seconds: float = 0, most_bytes: int = 0) -> None:
        self.wait_ms, self._most_bytes, self.formula = 1000 * wait_seconds, most_bytes, formula
        self._logged = 0  # entries before this number are in the log
        self._closed: list[Ints] = []  # logged entries that have closed since
        self._start_at(0)

    def _start_at(self, number: int) -> None:
        self._base, self._fresh, self._borrowed = number, 0, np.empty(0, np.int64)
        self._pool = Pool(self.formula.values, len(self.formula.categorical_terms))
        self.row_bytes, bounds = self._pool.rows.row_bytes, new_records(Bounds, 1)
        bounds[0].wait_ms, bounds[0].most_bytes, bounds[0].row_bytes = (self.wait_ms, self._most_bytes, self.row_bytes)
        bounds[0].most_id_bytes = max(self._most_bytes // 2, _LEAST_ID_BYTES)
        ids, buckets, series = np.zeros(0, np.uint8), np.zeros(0, np.int64), new_records(Series, MOST_SERIES)
        self._ledger = Ledger(bounds, new_records(Counts, 1), new_records(Entry, 0), ids, buckets, series)
        self._counts = self._ledger.counts[0]
        self._counts.allowance = ledger.MOST_ALLOWANCE

    def __len__(self) -> int:
        return int(self._counts.open - self._counts.kept)

    def levels(self) -> Ints:
        """The ids of the waiting rows' levels; a view."""
        return self._pool.rows.levels

    def _reserve(self, entries: int, id_bytes: int, *, index: bool = True) -> None:
        counts, (_, _, known, ids, buckets, _) = self._counts, self._ledger
        tail, head = int(counts.tail), int(counts.head)
        id_end = int(known["id_end"][head - 1]) if head else 0
        if tail > max(1024, (head - tail) // 2):  # slide down over the entries that have left
            gone, raw = int(known["id_end"][tail - 1]), known.view(np.uint8)
            raw[: (head - tail) * known.itemsize] = raw[tail * known.itemsize : head * known.itemsize]
            ids[: id_end - gone] = ids[gone:id_end]
            known["id_end"][: head - tail] -= gone
            self._base, head, id_end, buckets = self._base + tail, head - tail, id_end - gone, buckets[:0]
            counts.tail, counts.first_open, counts.head = 0, 0, head
        grow(known, head + entries)
        grow(ids, id_end + id_bytes)
        self._ledger = self._ledger._replace(buckets=buckets)
        if index and 4 * (counts.indexed + entries + 1) > 3 * len(buckets):
            del buckets  # before its successor is made
            self._ledger = self._ledger._replace(buckets=np.zeros(0, np.int64))
            size = 1 << (3 * int(head - counts.tail + entries) // 2 + 1).bit_length()
            self._ledger = self._ledger._replace(buckets=np.zeros(size, np.int64))
            ledger.build_index(self._ledger)

    def _store(self, entries: Ints, rows: Rows) -> None:
        self._ledger.entries["row"][entries], self._ledger.entries["is_in_pool"][entries] = self._pool.store(rows), True

    def _ids(self, entries: RecordArray[Entry]) -> Texts:
        end = entries["id_end"].copy()
        return Texts.joined([Texts(self._ledger.ids, end - entries["id_size"], end)])

    def _match(self, ids: Texts, roles: Bytes, rows: Rows, clock: Floats) -> RecordArray[Result]:
        self._reserve(int(ids.present.sum()) + 1, int(ids.sizes.sum()))
        self._fresh = int(self._counts.head)
        results = new_records(Result, min(len(self), ledger.MOST_ALLOWANCE) + 6 * len(roles))
        return results[: ledger.match(self._ledger, (ids.data, ids.start, ids.end), roles, rows, clock, results)]

    def join(self, plan: Plan, roles: Bytes, ids: Texts, clock: Floats) -> tuple[Plan, Joined]:
        """Add to the plan the learning that this batch makes possible."""
        joins = (roles == Role.LABEL.value) | ((roles == Role.LABELLED.value) & (self.wait_ms > 0))
        joins[plan.events["row"][plan.events["expects_label"]]] = self.wait_ms > 0
        joins &= ids.present
        counts, self._fresh = self._counts, int(self._counts.head)
        if not joins.any() and counts.tail == counts.head:
            counts.allowance = min(counts.allowance + ledger.ALLOWANCE_PER_ROW * len(roles), ledger.MOST_ALLOWANCE)
            return plan, Joined()
        if not len(results := self._match(ids.where(joins), roles, plan.rows, clock)):
            return plan, Joined()

        plan, rows, joined = self._follow_up(plan, results)
        met = results["verdict"] == Verdict.MATCHED.value
        label_was_first, causes = results["state"][met] == State.LABEL_WAITS.value, results["cause"][met]
        features, labels = np.where(label_was_first, [causes, rows[met]], [rows[met], causes])
        targets, weights = plan.rows.records["target"], plan.rows.records["weight"]
        targets[features] = targets[labels]
        weights[features] = np.where(np.isnan(weights[labels]), weights[features], weights[labels])
        return with_learning(plan, features, causes, labels, "right"), joined

    def _bring(self, rows: Rows, entries: Ints) -> Rows:
        """Move these entries' rows from the pool to the end of the batch's."""
        known = self._ledger.entries
        places = known["row"][entries]
        known["row"][entries], known["is_in_pool"][entries] = rows.size + np.arange(len(entries)), False
        rows = Rows.joined([rows, self._pool.rows.take(places)]) if len(entries) else rows
        self._pool.release(places)
        return rows

    def _follow_up(self, plan: Plan, results: RecordArray[Result]) -> tuple[Plan, Ints, Joined]:
        """Bring each closed entry's row into the plan. Also returns the row that each result is about."""
        verdicts, known = results["verdict"], self._ledger.entries
        is_on_record = _IS_ON_THE_RECORD.take(verdicts)
        closed = results["entry"][~is_on_record]
        if len(logged := closed[self._base + closed < self._logged]):
            self._closed.append(self._base + logged)
        plan = plan._replace(rows=self._bring(plan.rows, closed[known["is_in_pool"][closed]]))
        rows, met = (
            np.where(is_on_record, results["cause"], known["row"][results["entry"]]),
            verdicts == Verdict.MATCHED.value,
        )
        dropped = (
            None if met.all() else Dropped(verdicts[~met], rows[~met], self._ids(take(known, results["entry"][~met])))
        )
        return plan, rows, Joined(int(met.sum()), int(np.count_nonzero(verdicts == Verdict.LAPSED.value)), dropped)

    @property
    def tracks_changes(self) -> bool:
        return bool(self._counts.tracks_changes)

    def track_changes(self, *, has_unknown_rows: bool) -> None:
        """From now on, `join_changes` takes the place of `join`."""
        self._counts.tracks_changes = 1
        self._counts.has_unknown_rows |= has_unknown_rows

    def join_changes(self, rows: Rows, roles: Bytes, ids: Texts, operations: Bytes) -> tuple[Plan, Joined]:
        """The plan for a batch in which a record replaces the row that has its id."""
        self._reserve(len(ids) + 1, int(ids.sizes.sum()))
        spans, count, self._fresh = (ids.data, ids.start, ids.end), len(roles), int(self._counts.head)
        changes.find_open(self._ledger, spans, found := np.empty(count, np.int64))
        self._borrowed = np.unique(found[found >= 0])
        rows = self._bring(rows, self._borrowed)
        events, results = new_records(Event, 2 * count), new_records(Result, changes.MOST_RESULTS * count)
        out = changes.Decisions(new_records(changes.Filled, 1), events, np.empty(len(events), np.int64), results)
        changes.decide(self._ledger, spans, roles, operations, rows, self.formula.has_time, out)
        filled = out.filled[0]
        plan = Plan(rows, events[: filled.events], out.causes[: filled.events], out.causes[: filled.events])
        plan, _, joined = self._follow_up(plan, results[: filled.results])
        return plan, joined

    def keep(self, rows: Rows) -> None:
        """Store the plan's rows that still wait or may change, now that they hold their predictions."""
        indexes, known = np.append(self._borrowed, np.arange(self._fresh, self._counts.head)), self._ledger.entries
        if len(indexes := indexes[_IS_OPEN.take(known["state"][indexes])]):
            self._store(indexes, rows.take(known["row"][indexes]))

    def drop_kept_rows(self) -> None:
        """After a rollback or a reset, it is not known which of them the fit has."""
        kept = self._counts.tail + np.flatnonzero(
            self._ledger.entries["state"][self._counts.tail : self._counts.head] == State.KEPT.value
        )
        self._close(kept)
        self._closed.append(self._base + kept)
        self._counts.kept = 0

    # The log. It is only appended to, and trimmed from its oldest end.

    @property
    def tail(self) -> int:
        """The number of the oldest entry that has not left."""
        return self._base + int(self._counts.tail)

    def summary(self) -> dict[str, Any]:
        counts, series = self._counts, self._ledger.series[: np.count_nonzero(self._ledger.series["ids"])]
        return {
            "tail": self.tail,
            "head": self._base + int(counts.head),
            "open": int(counts.open),
            **{name: int(getattr(counts, name)) for name in _STORED_COUNTS},
            "series": {name: series[name].tolist() for name in series.dtype.names or () if len(series)},
        }

    @property
    def _bytes_per_entry(self) -> int:
        """Roughly. The ids of complete rows are entered without the rows."""
        counts = self._counts
        return (
            self.row_bytes
            if counts.open
            else ledger.ENTRY_BYTES + int(counts.id_bytes // (counts.head - counts.tail + 1))
        )

    @property
    def unlogged_bytes(self) -> int:
        return int(self._base + self._counts.head - self._logged) * self._bytes_per_entry

    def take_chunks(self, most_bytes: int) -> list[Chunk]:
        """What has happened since the last call. The chunks' entries are views."""
        tail, head, chunks = self.tail, self._base + int(self._counts.head), []
        closed = np.concatenate([np.empty(0, np.int64), *self._closed])
        closed, first = closed[(closed >= tail) & (closed < self._logged)], max(self._logged, tail)
        while first < head or len(closed):
            stop = min(head, first + most_bytes // self._bytes_per_entry + 1)
            entries = self._ledger.entries[first - self._base : stop - self._base]
            rows = self._pool.rows.take(entries["row"][_is_open(entries)])
            chunks.append(Chunk(first, tail, entries, self._ids(entries).data, rows, closed))
            first, closed = stop, closed[:0]
        self._logged, self._closed = head, []
        return chunks

    def apply(self, chunk: Chunk) -> None:
        """Replay the log. Compaction may have removed any chunk whose entries had all left."""
        if chunk.first != self._base + self._counts.head:
            self._start_at(chunk.first)
        self._close(chunk.closed - self._base)
        self._trim(chunk.tail)
        self._reserve(len(chunk.entries), len(chunk.ids), index=False)
        counts, known, head = self._counts, self._ledger.entries, int(self._counts.head)
        at, added = int(known["id_end"][head - 1]) if head else 0, slice(head, head + len(chunk.entries))
        opaque(known)[added], self._ledger.ids[at : at + len(chunk.ids)] = opaque(chunk.entries), chunk.ids
        known["id_end"][added] = at + np.cumsum(chunk.entries["id_size"], dtype=np.int64)
        self._store(head + np.flatnonzero(_is_open(chunk.entries)), chunk.rows)
        counts.head, counts.open = added.stop, counts.open + chunk.rows.size
        counts.id_bytes += len(chunk.ids)

    def _close(self, indexes: Ints) -> None:
        entries = self._ledger.entries
        indexes = indexes[indexes >= self._counts.tail]
        indexes = indexes[_is_open(take(entries, indexes))]
        self._pool.release(entries["row"][indexes])
        entries["state"][indexes] = State.CLOSED
        self._counts.open -= len(indexes)

    def _trim(self, tail: int) -> None:
        leaving = np.arange(self._counts.tail, min(tail - self._base, self._counts.head))
        self._close(leaving)
        self._counts.id_bytes -= int(self._ledger.entries["id_size"][leaving].sum(dtype=np.int64))
        self._counts.tail += len(leaving)

    def resume(self, summary: dict[str, Any]) -> bool:
        """Finish a replay. Returns whether the log held all that the summary says it should."""
        if summary["tail"] == summary["head"]:
            self._start_at(summary["head"])
        self._trim(summary["tail"])
        self._logged = summary["head"]
        for name in _STORED_COUNTS:
            setattr(self._counts, name, summary.get(name, 0))
        for name, values in summary.get("series", {}).items():
            self._ledger.series[name][: len(values)] = values
        return all(self.summary()[name] == summary[name] for name in ("tail", "head", "open"))

    def stand_in(self, summary: dict[str, int]) -> None:
        """For whoever only looks at a partition: know how many wait, and hold none of them."""
        self._counts.open, self._counts.kept = summary["open"], summary.get("kept", 0)


def _is_open(entries: RecordArray[Entry]) -> np.ndarray:
    return _IS_OPEN.take(entries["state"])
