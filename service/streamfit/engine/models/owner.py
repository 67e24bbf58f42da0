"""All that changes a partition's models, from a key's first row to its expiry. Each change goes into the journal."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from streamfit.engine.lags.store import Lags
from streamfit.engine.models.contents import Contents, packed, unpacked
from streamfit.engine.models.journal import Change, Journal, Processed
from streamfit.engine.models.slots import REFUSED, SHARED, Slots
from streamfit.engine.models.statistics import Statistics
from streamfit.engine.models.view import ModelsView
from streamfit.features.formula import Formula
from streamfit.features.levels import LevelNames, key_ids
from streamfit.model.bank import FALLBACK
from streamfit.model.rows import Event, Rows
from streamfit.model.state import WITNESSES
from streamfit.model.warm_start import begin_warm_start
from streamfit.native.jit import Flags, Floats, Ints
from streamfit.native.records import RecordArray, opaque
from streamfit.settings import ModelSettings

_SPARE_NAMES = 50_000
_LEARNED_TOGETHER = "examples", "network", "level_effects", "stacking", "spread"


class Models(ModelsView):
    def __init__(self, settings: ModelSettings, formula: Formula, contents: Contents | None = None) -> None:
        super().__init__(settings, formula)
        self.history: Models | None = None  # the model given by --init
        self.reset_keys: set[bytes] = set()  # which no longer count their history
        self.journal: Journal | None = None
        self.lags = Lags(formula)  # no part of what was learned: a reset or rollback leaves them
        self._names_in_use = 0
        self.limit_memory(settings.model_memory_bytes)
        if contents:
            self._slots = Slots(dict(zip(contents.keys, contents.slots.tolist(), strict=True)))
            self._take_over(contents)

    def limit_memory(self, most_bytes: int) -> None:
        self._store.bank.usage[0].most_bytes = most_bytes
        self.lags.limit_memory(most_bytes)

    def _take_over(self, contents: Contents) -> None:
        store, self.reset_keys = self._store, set(contents.reset_keys)
        store.bank = unpacked(contents, store.bank, len(self._slots.keys))
        store.clear(list(self._slots.free))
        for names in contents.level_names:
            store.level_names.add(names)

    def contents(self) -> Contents:
        """A copy."""
        slots = self._slots.in_use()
        copy = packed(self._store.bank, slots)
        arrays = copy.states, copy.columns, copy.corrections, copy.pending, copy.triangles, copy.cluster_triangles
        names = self.level_names.of(np.concatenate([copy.columns["level"], copy.held.levels.ravel()]))
        return Contents(self.keys(), slots, *arrays, copy.shared, copy.held, names, sorted(self.reset_keys))

    def _note(self, entry: Processed | Change) -> None:
        if self.journal:
            self.journal.add(entry)
            if isinstance(entry, Processed) and self.journal.size > self.size + self.lags.size:
                self.journal.give_up()

    def _note_upheaval(self) -> None:
        self._slots.unreported[:] = True
        if self.journal:
            self.journal.give_up()

    # Rows.

    def assign(self, keys: list[bytes], codes: Ints, learnable: Flags, offsets: Ints, *, may_create: bool) -> Ints:
        """The slot of each row, whose key is keys[codes[row]], or none if its code is -1.

        Only a row that may be learned makes a new model, unless its key has a history.
        """
        slots = np.array([*map(self._slots.by_key.get, keys, itertools.repeat(FALLBACK)), FALLBACK])
        unknown = (slots[codes] == FALLBACK) & (codes >= 0)
        created_at = np.zeros(len(slots), np.int64)
        if may_create and unknown.any():
            may_start = (
                learnable | np.array([*map(self.has_history, keys), False])[codes] if self.history else learnable
            )
            rows, room = np.flatnonzero(unknown & may_start), self.settings.max_keys - self.key_count()
            rows = np.sort(rows[np.unique(codes[rows], return_index=True)[1]])[: max(room, 0)]
            new_keys = [keys[code] for code in codes[rows].tolist()]
            slots[codes[rows]], created_at[codes[rows]] = self._create(new_keys, offsets[rows].tolist()), rows
        found = np.where(np.arange(len(codes)) < created_at[codes], FALLBACK, slots[codes])
        return np.where(learnable & (found == FALLBACK), REFUSED, found)

    def _carry_out(self, rows: Rows, events: RecordArray[Event], explain: bool) -> Floats | None:
        parts = np.zeros((rows.size, 1 + self.formula.values + 2)) if explain or self.settings.explain else None
        self._store.process(rows, events, parts)
        return parts

    def process(self, rows: Rows, events: RecordArray[Event]) -> Floats | None:
        """Predict and learn, as the events say. The results are written into the rows and the events.

        With --explain, returns the parts of each row's prediction, as model/predicting.py lists them.
        """
        parts = self._carry_out(rows, events, explain=False)
        self._slots.unreported[FALLBACK] = True
        if self.settings.key:
            self._slots.unreported[rows.records["slot"]] = True
        self._note(Processed(rows, events, self.level_names))
        return parts

    def answer(self, rows: Rows, events: RecordArray[Event], *, explain: bool = False) -> Floats | None:
        """Predict, and change nothing."""
        events["is_question"] = True
        return self._carry_out(rows, events, explain)

    def bind(self, rows: Rows, events: RecordArray[Event]) -> Callable[[], None]:
        """A quicker `process` for buffers that are filled again and again, where no journal is kept."""
        return self._store.bind(rows, events)

    def take_counts(self) -> dict[str, int]:
        """Of predictions, rows learned, refits and so on, since the last call."""
        counts = self._store.bank.counts
        taken = dict(zip(counts.dtype.names, counts.item(), strict=True))
        counts[:] = 0
        return taken

    def drop_unused_names(self, waiting_levels: Callable[[], list[Ints]]) -> None:
        """Now and then, forget the names of the levels that no model and no waiting row has."""
        if len(self.level_names) > 2 * self._names_in_use + _SPARE_NAMES:
            copy = packed(self._store.bank, self._slots.in_use())
            ids = [copy.columns["level"], *(levels.ravel() for levels in (copy.held.levels, *waiting_levels()))]
            self._store.level_names = LevelNames(self.formula, self.level_names.of(np.concatenate(ids)))
            self._names_in_use = len(self.level_names)

    # Keys.

    def _create(self, keys: list[bytes], offsets: list[int], slots: list[int] | None = None) -> list[int]:
        if not keys:
            return []
        slots = self._slots.add(keys, slots)
        self._store.make_slots(len(self._slots.keys))
        states, places = self._store.bank.states, np.array(slots)
        states["first_offset"][places], states["key_id"][places] = offsets, key_ids(keys)
        if self.journal:
            self._note(Change("create", ([key.decode() for key in keys], offsets, slots)))
        for key in keys if self.history else ():
            self._take_history(key)
        return slots

    def remove(self, slots: list[int]) -> None:
        if slots:
            self._store.clear(slots)
            self._slots.remove(slots)
            self._note(Change("remove", (slots,)))

    # Rows that were learned elsewhere.

    def has_history(self, key: bytes) -> bool:
        return self.history is not None and key in self.history and not self.reset_keys & {key, SHARED}

    def start_from(self, history: Models | None) -> None:
        """Give each model its history. It is kept once for the whole service, so this follows every restore."""
        self.history = history
        if history:
            self.lags.start_from(history.lags, SHARED)
        for key in self.keys() if history else ():
            self._take_history(key)

    def _copy_serving(self, key: bytes, source: Models) -> None:
        """What a key's predictions rest on, besides its statistics and its SGD learners."""
        for name in ("calibration", "extremes", "recent", "stacking_evidence", "target_origin", "target_unit"):
            self._store.bank.states[name][self.slot_of(key)] = source._store.bank.states[name][source.slot_of(key)]

    def mark_stale(self) -> None:
        """For models from a file. Without event times nobody can tell their corrections' age, so none is served."""
        self._store.bank.states["recent"]["is_stale"] = not self.settings.time

    def _take_history(self, key: bytes) -> None:
        if self.history and self.has_history(key):
            bank = self._store.bank
            if not bank.states[self._slots.by_key[key]].calibration.errors:
                self._copy_serving(key, self.history)
            if key == SHARED and not bank.shared[0].examples.offered:
                self._copy_shared(self.history)
            self.set_others(key, self.history.statistics(key))

    def _copy_shared(self, source: Models) -> None:
        for name in _LEARNED_TOGETHER:
            opaque(self._store.bank.shared[name])[:] = opaque(source._store.bank.shared[name])

    def warm_start_from(self, other: Models) -> None:
        """From another partition, as model/warm_start.py describes. Neither has keys."""
        bank, theirs = self._store.bank, other._store.bank
        recent = theirs.shared[0].scores.recent
        if recent.absolute_error > 0:
            self._copy_shared(other)
            for name in ("target_origin", "target_unit"):
                bank.states[name][FALLBACK] = theirs.states[name][FALLBACK]
            begin_warm_start(bank.shared[0], recent.absolute_error / recent.scored)
            self._note_upheaval()

    def set_others(self, key: bytes, others: Statistics, *, refresh: bool = False) -> None:
        """Give a model the statistics of the rows that it did not learn itself."""
        store, slot = self._store, self._slots.by_key[key]
        state = store.bank.states[slot]
        width = state.width
        if others.resets > state.resets:
            store.forget(slot, others.resets)
            self._note(Change("forget", (slot, others.resets)))
        others = others if others.resets == state.resets else others._replace(rows=0)
        had_rows = state.others.rows
        store.set_others(slot, others)
        if state.width > width:
            self._note(Change("admit", (slot, others.levels)))
        self.count_others(others.rows_ever, slot)
        if refresh or others.rows != had_rows:
            store.refit(slot)

    def count_others(self, rows_ever: int, slot: int = FALLBACK) -> None:
        """A half-life in rows counts the rows of all partitions, whose number is known sooner than their statistics."""
        others = self._store.bank.states[slot].others
        others.rows_ever = rows_ever
        if self.settings.half_life:
            self._note(Change("others", (slot, rows_ever, float(others.decayed_to))))

    def absorb(self, key: bytes, statistics: Statistics, source: Models) -> None:
        """Make these the key's own statistics. If it has no model here, the rest is taken from `source`."""
        if key not in self:
            [slot], seen_at = self._create([key], [0]), source._store.bank.states["seen_at"][source.slot_of(key)]
            self._store.bank.states["seen_at"][slot] = seen_at
            self._copy_serving(key, source)
        slot = self._slots.by_key[key]
        self._store.set_own(slot, statistics)
        self._store.refit(slot)

    def detached(self) -> Models:
        """A copy that belongs to no partition, and knows nothing of the rows of others."""
        contents = self.contents()._replace(reset_keys=[])
        for name in ("first_offset", "others", "resets"):
            contents.states[name] = 0
        contents.shared["scores"], contents.shared["is_paused"] = 0, False
        contents.held.records["offset"] = 0
        return Models(self.settings, self.formula, contents)

    # Commands.

    def pause(self, paused: bool) -> None:
        self._store.bank.shared[0].is_paused = paused
        self._note(Change("pause", (paused,)))

    def reset(self, key: bytes) -> None:
        """Start a key afresh, or with SHARED every model."""
        if self.history:
            self.reset_keys.add(key)
        if key == SHARED:
            self.remove(self._slots.in_use()[1:].tolist())
            blank = Models(self.settings, self.formula).contents()
            self._replace(blank._replace(reset_keys=list(self.reset_keys)), 0)
        elif key in self:
            self.remove([self._slots.by_key[key]])
        self._note_upheaval()

    def roll_back(self, earlier: Models, offset: int) -> None:
        """Return to a checkpoint. `offset` is the next of the input."""
        self._replace(earlier.contents(), offset)
        self.start_from(self.history)
        self._note_upheaval()

    def _replace(self, contents: Contents, offset: int) -> None:
        """Keys keep their slots, so that waiting rows can still be learned. The scores and any pause stay."""
        returning = [key for key in contents.keys if key not in self]
        self._create(returning, [offset] * len(returning))
        old = self._store.bank.states
        for name in ("scores", "is_paused"):
            contents.shared[name] = self._store.bank.shared[name]
        contents.shared[0].clock.held, contents.shared[0].clock.rows = 0, contents.shared[0].clock.rows and WITNESSES
        self._take_over(contents._replace(slots=np.array([self._slots.by_key[key] for key in contents.keys])))
        states = self._store.bank.states
        states["first_offset"], states["others"] = old["first_offset"], 0
        # A key that is back counts as just seen.
        states["seen_at"] = np.where(old["seen_at"] > 0, old["seen_at"], old["seen_at"].max())

    def repeat(self, entries: Iterable[Processed | Change]) -> None:
        """Do again what a journal holds."""
        for entry in entries:
            match entry:
                case Processed(rows, events, _):
                    self.process(rows, events)
                case Change("create", (keys, offsets, slots)):
                    self._create([key.encode() for key in keys], offsets, slots)
                case Change("remove", (slots,)):
                    self.remove(slots)
                case Change("admit", (slot, levels)):
                    self._store.admit(slot, [(term, tuple(names)) for term, names in levels])
                case Change("forget", (slot, resets)):
                    self._store.forget(slot, resets)
                case Change("others", (slot, rows_ever, decayed_to)):
                    others = self._store.bank.states[slot].others
                    others.rows_ever, others.decayed_to = rows_ever, decayed_to
                case Change("pause", (paused,)):
                    self.pause(paused)
