"""One partition's work. Its results depend on the order of the records alone, never on where a batch ends."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamfit.engine.clock import Clock
from streamfit.engine.expiry import mark_expired, rows_to_next_sweep, sweep
from streamfit.engine.join.delay import Delay
from streamfit.engine.join.waiting import Joined, Waiting
from streamfit.engine.lags.filling import fill_lags
from streamfit.engine.models import REFUSED, Models
from streamfit.engine.offsets import subtract_offsets
from streamfit.engine.outcomes import counts_of, output_of
from streamfit.engine.output import Output
from streamfit.engine.plan import Plan, immediate
from streamfit.engine.screening import Screened, screen
from streamfit.errors import UsageError
from streamfit.features.program import Role
from streamfit.formats.cells import Batch
from streamfit.formats.change_events import CHANGES
from streamfit.formats.columns import Columns, decode
from streamfit.formats.encoding import Encoder
from streamfit.model.rows import Event, Rows, new_events
from streamfit.native.jit import Flags, Floats, Ints
from streamfit.native.records import RecordArray
from streamfit.problems import Problem, Reason

_STEP_BYTES = 6 << 20  # of rows: large enough to spread Python's cost, small enough to stay in the cache


class Task:
    def __init__(self, models: Models, waiting: Waiting, encoder: Encoder, *, needs_kafka_key: bool = False) -> None:
        self.models, self.waiting, self.encoder, self.needs_kafka_key = models, waiting, encoder, needs_kafka_key
        self.formula = models.formula
        self.delay: Delay | None = None
        self.clock = Clock(models.settings)
        self.step_rows = max(1024, _STEP_BYTES // (waiting.row_bytes + 8 * len(self.formula.schema.fields)))
        self._expires = models.settings.key_ttl_seconds > 0
        self._counters: Counter[str] = Counter()
        self._last: Screened | None = None

    @property
    def counters(self) -> Counter[str]:
        self._counters.update(self.models.take_counts())
        return self._counters

    def decode(self, batch: Batch) -> Iterator[Columns]:
        """Changes nothing, so another thread may do it ahead of `feed`."""
        steps = -(-len(batch) // self.step_rows)
        for i in range(steps):
            yield decode(batch.cut(slice(i * len(batch) // steps, (i + 1) * len(batch) // steps)), self.formula.schema)

    def screen(self, columns: Columns) -> Screened:
        """Build the rows. Like `decode`, it may run ahead."""
        return screen(columns, self.formula, needs_kafka_key=self.needs_kafka_key)

    def feed(self, screened: Screened) -> Iterator[Output]:
        """Name the rows' levels, and step through them."""
        self.models.drop_unused_names(self._waiting_levels)
        screened.name_levels(self.models.level_names)
        stamps, start = self._stamps(screened), 0
        clock = self.clock.advance(stamps)
        screened.rows.records["arrived_at"] = np.fmax(stamps, clock)
        while start < len(clock):
            stop = start + self._until_changes(screened, start, self._until_sweep(screened, clock[start:]))
            yield self.step(screened.cut(start, stop), stamps[start:stop], clock[start:stop])
            start = stop
        if self._expires and len(clock):
            self._counters["keys_expired"] += sweep(self.models, clock[-1])

    def step(self, screened: Screened, stamps: Floats, clock: Floats) -> Output:
        """Find each row's model, join late labels, fill in lags, predict, score and learn, and keep what must wait."""
        learnable = self._learnable(screened)
        self._assign_models(screened, learnable, may_create=True)
        plan, joined = self._join(screened, clock)
        if self.delay:
            plan, self._last = self.delay.schedule(plan, stamps), screened
        if self._expires and not self.waiting.tracks_changes:
            self._counters["keys_expired"] += mark_expired(self.models, plan, clock, learnable)
        fill_lags(self.models, screened, plan)
        subtract_offsets(self.formula, plan)

        parts = self.models.process(plan.rows, plan.events)

        self.waiting.keep(plan.rows)
        if self.delay:
            self.delay.keep(plan.rows)
        output = output_of(self.models, self.encoder, screened, plan, joined.dropped, parts)
        self._counters.update(counts_of(output), matched=joined.matched, expired=joined.expired)
        return output

    def finish(self) -> Output | None:
        """At the end of a backtest, learn the rows whose targets were still to come."""
        if not (self.delay and self._last and (rows := self.delay.take_all())):
            return None
        order = np.arange(rows.size)
        plan = Plan(rows, new_events(order, predict=False, learn=True), np.full(rows.size, -1), order)
        fill_lags(self.models, self._last.cut(0, 0), plan)
        subtract_offsets(self.formula, plan)
        self.models.process(rows, plan.events)
        output = output_of(self.models, self.encoder, self._last.cut(0, 0), plan)
        self._counters.update(counts_of(output))
        return output

    def account_for(self, columns: Columns, rows: Rows, events: RecordArray[Event]) -> Output:
        """The output and the counts of records that have reached the models by another way than `feed`."""
        screened, order = screen(columns, self.formula), np.arange(rows.size)
        output = output_of(self.models, self.encoder, screened, Plan(rows, events, order, order))
        self._counters.update(counts_of(output))
        return output

    def count_read(self, records: int) -> None:
        """In place of `account_for`, if all of them were learned."""
        self._counters["read"] += records

    @property
    def read(self) -> int:
        return self._counters["read"]

    def answer(self, columns: Columns, *, explain: bool = False) -> Output:
        """Predict without learning or counting."""
        self.models.drop_unused_names(self._waiting_levels)
        screened = screen(columns, self.formula)
        screened.name_levels(self.models.level_names)
        screened.reject(screened.has_role(Role.LABEL), Problem(Reason.NO_FIELDS, "no feature to predict from"))
        self._assign_models(screened, np.zeros(screened.rows.size, bool), may_create=False)
        chosen = np.flatnonzero(screened.has_features)
        plan = Plan(screened.rows, new_events(chosen, predict=True, learn=False), chosen, chosen)
        fill_lags(self.models, screened, plan, is_question=True)
        parts = self.models.answer(plan.rows, plan.events, explain=explain)
        return output_of(self.models, self.encoder, screened, plan, parts=parts)

    def _until_sweep(self, screened: Screened, clock: Floats) -> int:
        """Drop the keys that are overdue at the first of these times. Returns how many records a step may take."""
        if not self._expires:
            return len(clock)
        self._counters["keys_expired"] += sweep(self.models, clock[0])
        has_changes = (
            self.waiting.tracks_changes or self.models.settings.updates or screened.columns.operations is not None
        )
        keeps_more_of_keys = has_changes or self.formula.lags or self.models.history
        if keeps_more_of_keys or not self.models.has_room_for(len(screened.keys.names) if screened.keys else 0):
            return rows_to_next_sweep(self.models, clock)
        return len(clock)

    def _until_changes(self, screened: Screened, start: int, count: int) -> int:
        """How many of these records to take in one step: a stream is one of changes from its first change event on."""
        operations, updates = screened.columns.operations, self.models.settings.updates
        if self.waiting.tracks_changes or (operations is None and not updates):
            return count
        is_event = np.isin(operations[start : start + count], CHANGES) if operations is not None else np.zeros(1, bool)
        if not (updates or is_event[0]):
            return int(is_event.argmax()) or count
        if self.delay:
            raise UsageError("--delay cannot be used with --updates or change events, which say when each target came.")
        self.formula.check_changes()
        self.waiting.track_changes(has_unknown_rows=bool(self.models.history or self.counters["learned"]))
        return count

    def _join(self, screened: Screened, clock: Floats) -> tuple[Plan, Joined]:
        rows, roles, columns = screened.rows, screened.roles, screened.columns
        if not self.waiting.tracks_changes:
            return self.waiting.join(immediate(rows, roles), roles, columns.ids, clock)
        operations = np.zeros(rows.size, np.uint8) if columns.operations is None else columns.operations
        return self.waiting.join_changes(rows, roles, columns.ids, operations)

    def _learnable(self, screened: Screened) -> Flags:
        """Now, or when their labels come."""
        keeps_rows = self.waiting.wait_ms > 0 or self.waiting.tracks_changes
        will_wait = screened.has_role(Role.UNLABELLED) & screened.columns.ids.present & keeps_rows
        return np.asarray(screened.has_role(Role.LABELLED) | will_wait)

    def _assign_models(self, screened: Screened, learnable: Flags, *, may_create: bool) -> None:
        if not screened.keys:
            return
        settings, records = self.models.settings, screened.rows.records
        codes = np.where(screened.has_features, screened.keys.codes, -1)
        slots = self.models.assign(screened.keys.names, codes, learnable, records["offset"], may_create=may_create)
        too_many = Problem(Reason.TOO_MANY_KEYS, f"{settings.key}: past --max-keys {settings.max_keys}")
        screened.reject(slots == REFUSED, too_many)
        records["slot"] = np.maximum(slots, 0)

    def _waiting_levels(self) -> list[Ints]:
        return [self.waiting.levels(), *(self.delay.levels() if self.delay else ())]

    def _stamps(self, screened: Screened) -> Floats:
        """In milliseconds: Kafka's, or else the event time. NaN for a record that has none or is rejected."""
        timestamps = screened.columns.batch.envelope.timestamps
        stamps = 1000 * screened.rows.records["time"] if timestamps is None else timestamps
        return np.where(screened.has_role(Role.REJECTED), np.nan, stamps)
