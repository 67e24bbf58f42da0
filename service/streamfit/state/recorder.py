"""What each commit writes of a task's state: about as much as its rows changed. snapshot.py lists the entries.

A commit writes its journal, or a snapshot if that is smaller. Once the journal has grown long, a snapshot is taken and
written a little with each commit. It counts from the commit that ends it, and what it replaces is then deleted.
"""

import re
from collections import deque
from dataclasses import replace

import orjson

from streamfit.engine.lags.store import Logged
from streamfit.engine.models.journal import Journal
from streamfit.engine.task import Task
from streamfit.state import format1, frames, schema
from streamfit.state.encoding import encode_chunk, encode_journal, encode_models
from streamfit.state.lags import encode_lags, encode_log
from streamfit.state.sections import Writer
from streamfit.state.snapshot import Entries, Extent, Progress, Snapshot

_CHUNK_BYTES = 600_000  # of waiting rows: with their ids, about one Kafka record
_PART_BYTES = 128 << 10
_DELETION_BYTES = 64
# A journal may grow to the size of the models, or for small ones to 16 times that: it is the time to repeat it at a
# restore that sets the bound. By that measure even the smallest entry costs as much as a few hundred rows.
_SMALL_MODELS_FACTOR, _SMALL_JOURNAL_BYTES, _LEAST_ENTRY_BYTES = 16, 16 << 20, 16 << 10


def _serials(names: list[str], pattern: str) -> list[int]:
    return [int(found[1]) for name in names if (found := re.fullmatch(pattern, name))]


class Recorder:
    def __init__(self, task: Task, progress: Progress, restored: Snapshot) -> None:
        self.task, self.progress = task, progress
        self._start_journal()
        commit, names = restored.commit(), list(restored.entries)
        self._extent = Extent(**commit.get("extent", {}))
        self._journal_bytes = sum(
            max(len(restored.entries[name]), _LEAST_ENTRY_BYTES) for name in self._extent.journal_names
        )
        self._generation = max(_serials(names, r"snapshot/(\d+)/\d+"), default=0)
        self._chunks = dict(restored.chunks)
        self._chunk_serial = commit.get("chunk_serial", 0)
        self._lists = self._current_lists() | {"settings": None}
        # Format 1's models stay until a snapshot replaces them, and its levels while one of its chunks may need them.
        self._old = [name for name in names if name == "head" or format1.MODEL_ENTRY.fullmatch(name)]
        in_use = {"commit", *self._lists, *self._extent.snapshot_names, *self._extent.journal_names}
        self._old = [] if self._extent.generation else self._old
        in_use |= {
            *self._old,
            *(["levels"] if self._old or any(map(format1.WAITING_ENTRY.fullmatch, self._chunks)) else []),
        }
        self._garbage = deque(name for name in names if name not in in_use)
        # The snapshot that is underway.
        self._next: Extent | None = None
        self._unwritten: deque[tuple[str, memoryview]] = deque()
        self._is_urgent = False  # the next commit cannot do without it

    def _start_journal(self) -> None:
        self._journal = self.task.models.journal = Journal()
        self._lag_log = self.task.models.lags.log = list[Logged]()

    @property
    def _snapshot_bytes(self) -> int:
        return self.task.models.size + self.task.models.lags.size

    def _current_lists(self) -> dict[str, object]:
        return {"checkpoints": list(self.progress.checkpoints), "settings": self.task.models.settings}

    @property
    def pending_bytes(self) -> int:
        """About how much `changes` must write if it is called now."""
        models = self._journal.size if self._journal.is_complete else self._snapshot_bytes
        return self.task.waiting.unlogged_bytes + models

    @property
    def snapshot_underway(self) -> bool:
        """Whether `changes` has more of a snapshot to write, even if no input comes."""
        return bool(self._next or self._garbage)

    def waiting_rows(self, least_bytes: int = 0) -> Entries:
        """They may be written ahead of the commit, in its transaction, so that they don't pile up."""
        waiting, entries = self.task.waiting, Entries()
        if waiting.unlogged_bytes < least_bytes:
            return entries
        for chunk in waiting.take_chunks(_CHUNK_BYTES):
            name, self._chunk_serial = f"waiting/{self._chunk_serial}", self._chunk_serial + 1
            entries[name] = encode_chunk(chunk, self.task.models.level_names)
            self._chunks[name] = chunk.first + len(chunk.entries)
        while self._chunks and self._chunks[oldest := next(iter(self._chunks))] <= waiting.tail:
            del self._chunks[oldest]
            entries[oldest] = None
        return entries

    def _take_snapshot(self) -> None:
        if self._next:
            self._garbage += self._next.snapshot_names[: self._next.parts - len(self._unwritten)]
        whole = encode_models(self.task.models)
        if self.task.formula.lags:
            whole = frames.pack({}, whole, encode_lags(self.task.models.lags))
        data, self._generation = memoryview(whole), self._generation + 1
        parts = [data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES)]
        self._next = Extent(self._generation, len(parts), self._extent.journal_stop)
        self._unwritten = deque(zip(self._next.snapshot_names, parts, strict=True))
        self._is_urgent, self._journal_bytes = not self._journal.is_complete, 0
        self._start_journal()

    def _snapshot_parts(self, most_bytes: float) -> Entries:
        """At least one, if any is left."""
        entries = Entries()
        while self._unwritten and (not entries or (len(entries) + 1) * _PART_BYTES <= most_bytes):
            name, part = self._unwritten.popleft()
            entries[name] = bytes(part)
        return entries

    def ahead_of_commit(self, most_bytes: int) -> Entries:
        """After a command has replaced the models: the next parts of their snapshot, or nothing once it is written.

        No commit refers to them yet, so each lot may be a transaction of its own. `changes` then makes them count.
        """
        if not self._journal.is_complete:
            self._take_snapshot()
        return self._snapshot_parts(most_bytes) if self._is_urgent else {}

    def _journal_entry(self) -> Entries:
        if not self._journal.entries:
            return {}
        data, serial = encode_journal(self._journal.entries), self._extent.journal_stop
        if self.task.formula.lags:
            data = frames.pack({}, data, encode_log(self._lag_log))
        self._start_journal()
        self._extent = replace(self._extent, journal_stop=serial + 1)
        self._journal_bytes += max(len(data), _LEAST_ENTRY_BYTES)
        return {f"journal/{serial}": data}

    def _models(self, spare_bytes: int) -> Entries:
        entries, size = self._journal_entry(), self._snapshot_bytes
        is_long = self._journal_bytes > max(size, min(_SMALL_MODELS_FACTOR * size, _SMALL_JOURNAL_BYTES))
        if not self._journal.is_complete or (not self._next and (is_long or self._old)):
            self._take_snapshot()
        entries |= self._snapshot_parts(float("inf") if self._is_urgent else spare_bytes)
        if self._next and not self._unwritten:
            replaced = replace(self._extent, journal_stop=self._next.journal_start)
            self._garbage += [*replaced.snapshot_names, *replaced.journal_names, *self._old]
            self._extent = replace(self._next, journal_stop=self._extent.journal_stop)
            self._next, self._is_urgent, self._old = None, False, []
        for _ in range(min(len(self._garbage), 100 + spare_bytes // _DELETION_BYTES)):
            entries[self._garbage.popleft()] = None
        return entries

    def changes(self, spare_bytes: int = 1 << 30) -> Entries:
        """All that this commit needs, and up to `spare_bytes` of a snapshot that is underway."""
        task, entries = self.task, self.waiting_rows() | self._models(spare_bytes)
        old, self._lists = self._lists, self._current_lists()
        entries |= {name: orjson.dumps(values) for name, values in self._lists.items() if values != old[name]}
        writer = Writer()
        writer.add(
            schema.COMMIT,
            progress={name: value for name, value in vars(self.progress).items() if name != "checkpoints"},
            counters=+task.counters,
            clock=task.clock.stored(),
            waiting=task.waiting.summary(),
            chunk_serial=self._chunk_serial,
            extent=vars(self._extent),
            is_upgraded=bool(self._old),
        )
        return entries | {"commit": writer.encode()}
