"""The bank as Python needs it: room made on demand, and one model's statistics in and out. It knows slots, not keys."""

from collections.abc import Callable

import numpy as np

from streamfit.engine.models.contents import packed
from streamfit.engine.models.statistics import Clusters, Ranges, Statistics, on_columns
from streamfit.features.formula import Formula
from streamfit.features.levels import Level, LevelNames
from streamfit.model.bank import (
    FALLBACK,
    Bank,
    Term,
    empty_bank,
    has_room,
    model_bytes,
    move_model,
    new_scratch,
    repacked,
)
from streamfit.model.design import admit_level
from streamfit.model.forgetting import forget_all
from streamfit.model.nonlinear import learn_nonlinear
from streamfit.model.online import process
from streamfit.model.refit import refit
from streamfit.model.rows import Event, Rows
from streamfit.model.rules import new_rules
from streamfit.model.state import Column, ModelState, Sample, Shared
from streamfit.model.triangle import rotate_rows
from streamfit.native.binding import bound
from streamfit.native.jit import Floats, Ints, kernel
from streamfit.native.records import RecordArray, joined, new_records, opaque
from streamfit.settings import ModelSettings

NO_MODEL = np.iinfo(np.int64).max  # the first offset of a free slot, so that no waiting row is learned there
_NO_PARTS = np.zeros((0, 0))
_admit_level, _forget_all = kernel(admit_level), kernel(forget_all)
_move_model, _refit = kernel(move_model), kernel(refit)


class Store:
    def __init__(self, settings: ModelSettings, formula: Formula) -> None:
        self.formula, self.level_names = formula, LevelNames(formula)
        rules = new_rules(
            settings, formula.numeric_width, len(formula.categorical_terms), formula.intercept, formula.target
        )
        if formula.transform:
            rules[0].target_is_transformed, rules[0].target_is_log = True, formula.transform.is_log
        terms = new_records(Term, len(formula.categorical_terms))
        terms["values"] = [len(term.registers) for term in formula.categorical_terms]
        terms["first_value"] = formula.numeric_width - 1 + np.cumsum(terms["values"]) - terms["values"]
        self.bank = empty_bank(rules, new_records(Shared, 1), terms, formula.value_degrees, 1, 0, 0)
        self.scratch = new_scratch(rules[0], terms)
        self.admit(FALLBACK, [])

    def make_slots(self, count: int) -> None:
        if (more := count - len(self.bank.states)) > 0:
            added = new_records(ModelState, more)
            added["first_offset"] = NO_MODEL
            self.bank = self.bank._replace(states=joined([self.bank.states, added]))

    def clear(self, slots: Ints | list[int]) -> None:
        self.bank.usage[0].model_bytes -= model_bytes(self.bank, self.bank.states["width"][slots]).sum()
        opaque(self.bank.states)[slots] = opaque(new_records(ModelState, 1))
        self.bank.states["first_offset"][slots] = NO_MODEL

    def _make_room(self, slot: int, moves: int) -> None:
        """For a model to gain a level of every term so many times."""
        width = max(self.formula.numeric_width, int(self.bank.states["width"][[FALLBACK, slot]].max()))
        widest = width + self.formula.level_values
        if not has_room(self.bank, widest, moves):
            self.bank = repacked(self.bank, np.full(2 * moves, widest))

    def process(self, rows: Rows, events: RecordArray[Event], parts: Floats | None = None, start: int = 0) -> None:
        parts = _NO_PARTS if parts is None else parts
        while len(events) and (start := process(self.bank, self.scratch, rows, events, parts, start)) < len(events):
            self._make_room(rows.records[events[start].row].slot, 2 * len(self.bank.terms) + 1)

    def bind(self, rows: Rows, events: RecordArray[Event]) -> Callable[[], None]:
        """`process` for buffers that are filled again and again, without numba's look at their types each time."""
        count = len(events)

        def bound_to(bank: Bank) -> Callable[[], int]:
            return bound(process, bank, self.scratch, rows, events, _NO_PARTS, 0, keeps_gil=count == 1)

        bank, call = self.bank, bound_to(self.bank)

        def run() -> None:
            nonlocal bank, call
            if bank is not self.bank:
                bank, call = self.bank, bound_to(self.bank)
            if (done := call()) < count:
                self.process(rows, events, start=done)

        return run

    def columns(self, slot: int) -> RecordArray[Column]:
        first = self.bank.states["first_column"][slot]
        return self.bank.columns[first : first + self.bank.states["width"][slot]]

    def _square(self, cells: Floats, slot: int) -> Floats:
        first, size = self.bank.states["first_cell"][slot], self.bank.states["width"][slot] + 1
        return cells[first : first + size * size].reshape(size, size)

    def levels(self, slot: int) -> dict[Level, int]:
        """A model's levels in the order of their columns, each with the first of those."""
        if not len(self.bank.terms):
            return {}
        first, columns = self.formula.numeric_width, self.columns(slot)[self.formula.numeric_width :]
        starts = np.flatnonzero(columns["value"] == self.bank.terms["first_value"][columns["term"]])
        levels = map(self.level_names.level, columns["term"][starts].tolist(), columns["level"][starts].tolist())
        return dict(zip(levels, (first + starts).tolist(), strict=True))

    def admit(self, slot: int, levels: list[Level]) -> Ints:
        """Where a triangle with these levels has its columns in the model, after adding those that the caps allow."""
        if not self.bank.states[slot].width:
            self._make_room(slot, 1)
            _move_model(self.bank, self.bank.states[slot], self.bank, self.formula.numeric_width)
        known, columns = self.levels(slot) if levels else {}, list(range(self.formula.numeric_width))
        for term, names in levels:
            if (first := known.get((term, names))) is None:
                self._make_room(slot, 1)
                first = _admit_level(self.bank, slot, term, self.level_names.add(names))
            columns += range(first, first + len(self.formula.categorical_terms[term].registers))
        return np.array([*columns, self.bank.states[slot].width])

    def _ranges(self, slot: int) -> Ranges:
        columns, guards = self.columns(slot), self.bank.states[slot].guards
        low, high, rows = np.empty(size := len(columns) + 1), np.empty(size), np.zeros(size)
        low[:-1], high[:-1], rows[:-1] = columns["low"], columns["high"], columns["rows"]
        low[-1], high[-1] = guards.target_low, guards.target_high
        return Ranges(low, high, rows)

    def _clusters(self, slot: int) -> Clusters:
        """With the open one closed."""
        counts, triangle = self.bank.states[slot].clusters, self._square(self.bank.cluster_triangles, slot).copy()
        sums = np.zeros((1, len(triangle)))
        sums[0, :-1] = self.columns(slot)["cluster_sum"]
        rotate_rows(triangle, sums, np.ones(1))
        return Clusters(triangle, counts.weights + counts.open_weights, counts.squared_weights + counts.open_weights**2)

    def statistics(self, slot: int) -> Statistics:
        state = self.bank.states[slot]
        if not state.width:
            return Statistics.empty(self.formula)
        own, triangle = state.own, self._square(self.bank.triangles, slot).copy()
        counts = int(own.rows), float(own.effective_rows), float(own.decayed_to), int(own.rows_ever), int(state.resets)
        return Statistics(list(self.levels(slot)), triangle, self._ranges(slot), self._clusters(slot), *counts)

    def _take_in(self, slot: int, statistics: Statistics, sample: Sample) -> Ints:
        """Give a model the columns, ranges and counts of some statistics. Returns where their columns are."""
        columns, guards = self.admit(slot, statistics.levels), self.bank.states[slot].guards
        if statistics.rows:
            ranges = statistics.ranges.on_columns(columns)
            low, high, _ = ranges.union(self._ranges(slot)) if guards.has_ranges else ranges
            own = self.columns(slot)
            own["low"], own["high"] = low[:-1], high[:-1]
            guards.has_ranges, guards.target_low, guards.target_high = True, low[-1], high[-1]
        sample.rows, sample.effective_rows = statistics.rows, statistics.effective_rows
        sample.decayed_to, sample.rows_ever = statistics.decayed_to, statistics.rows_ever
        return columns

    def set_others(self, slot: int, statistics: Statistics) -> None:
        columns = self._take_in(slot, statistics, self.bank.states[slot].others)
        self._square(self.bank.other_triangles, slot)[:] = on_columns(statistics.triangle, columns)

    def set_own(self, slot: int, statistics: Statistics) -> None:
        state, clusters = self.bank.states[slot], statistics.clusters
        columns = self._take_in(slot, statistics, state.own)
        self._square(self.bank.triangles, slot)[:] = on_columns(statistics.triangle, columns)
        self._square(self.bank.cluster_triangles, slot)[:] = on_columns(clusters.triangle, columns)
        self.columns(slot)["rows"], self.columns(slot)["cluster_sum"] = (
            statistics.ranges.on_columns(columns).rows[:-1],
            0,
        )
        state.clusters.open_rows, state.clusters.open_weights = 0, 0.0
        state.clusters.weights, state.clusters.squared_weights = clusters.weights, clusters.squared_weights

    def refit(self, slot: int) -> None:
        _refit(self.bank, slot, self.scratch)

    def trial_refit(self, slot: int) -> Callable[[], None]:
        copy = packed(self.bank, np.array([slot]))
        return lambda: _refit(copy, FALLBACK, self.scratch)

    def compile_separate_kernels(self) -> None:
        """Those of `process`, by calls that change nothing in a new store."""
        bank = self.bank
        kernel(learn_nonlinear)(bank.shared[0], bank.rules[0], bank.states[FALLBACK], 0.0, self.scratch.work[0])
        self.trial_refit(FALLBACK)()

    def forget(self, slot: int, resets: int) -> None:
        _forget_all(self.bank, slot, resets)
