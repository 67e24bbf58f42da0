"""One partition's work. Its results depend on the order of the records alone, never on where a batch ends."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamfit.codec.cells import Batch, Envelope
from streamfit.codec.columns import Columns, decode
from streamfit.codec.messages import Messages
from streamfit.codec.schema import Input, Kind
from streamfit.engine import ledger
from streamfit.engine.delay import Delay
from streamfit.engine.models import Models
from streamfit.engine.output import REASONS, Drift, Output, Rejects
from streamfit.engine.plan import Plan, immediate
from streamfit.engine.screening import Screened, glitch_problem, screen
from streamfit.engine.waiting import Dropped, Waiting
from streamfit.features.program import LABEL, PARTIAL
from streamfit.jit import Floats, Records
from streamfit.model import layout
from streamfit.model.drift import detect_drift
from streamfit.model.guards import GLITCH_SPANS
from streamfit.model.layout import BLOCK_END, GLITCH, LEARN, OFFSET, ORPHAN, PREDICT, SLOT, TARGET
from streamfit.model.online import new_events, process
from streamfit.problems import Problem, Problems, Reason
from streamfit.texts import Texts

_STEP_CELLS = 1 << 19  # of one table: large enough to spread Python's cost, small enough to stay in the cache
_DROPPED = {
    ledger.EXPIRED: Problem(Reason.EXPIRED, "no label came within --label-wait and --label-memory"),
    ledger.UNMATCHED: Problem(
        Reason.UNMATCHED, "no features came for this label within --label-wait and --label-memory"
    ),
    ledger.REPLACED: Problem(Reason.DUPLICATE, "a later row with the same id now waits for the label"),
    ledger.DUPLICATE: Problem(Reason.DUPLICATE, "this id has had a label already; the first one stands"),
}
_REFUSED = {
    GLITCH: Problem(Reason.GLITCH, f"the target is over {GLITCH_SPANS:,.0f} spans outside the range seen so far"),
    ORPHAN: Problem(Reason.UNMATCHED, "the model of this label's key has expired or been reset"),
}
_OUTCOMES = {"learned": layout.LEARNED, "incomplete": layout.INCOMPLETE, "paused": layout.PAUSED}


class Task:
    def __init__(self, models: Models, waiting: Waiting, *, needs_kafka_key: bool = False) -> None:
        self.models, self.waiting, self.needs_kafka_key = models, waiting, needs_kafka_key
        self.formula = models.formula
        self.delay: Delay | None = None
        self.tally: Counter[str] = Counter()
        self.clock = 0.0  # the latest timestamp so far, in milliseconds
        self.step_rows = max(64, _STEP_CELLS // (self.formula.row_width + len(self.formula.schema.fields)))

    def decode(self, batch: Batch) -> Iterator[Columns]:
        """Changes nothing, so another thread may do it ahead of `feed`."""
        steps = -(-len(batch) // self.step_rows)
        for i in range(steps):
            yield decode(batch.cut(slice(i * len(batch) // steps, (i + 1) * len(batch) // steps)), self.formula.schema)

    def feed(self, columns: Columns) -> Iterator[Output]:
        """Step through the rows, pausing wherever a key's time runs out."""
        clock, start = self._clock(columns), 0
        while start < len(clock):
            expired, count = self.models.expire(clock[start:])
            self.tally["keys_expired"] += expired
            piece = columns if count == len(clock) else columns.cut(start, start + count)
            yield self.step(piece, clock[start : start + count])
            start += count

    def step(self, columns: Columns, clock: Floats) -> Output:
        """Screen, join late labels, predict and learn, and keep what must wait."""
        screened = screen(columns, self.models, may_learn=True, needs_kafka_key=self.needs_kafka_key)
        plan = immediate(screened.table, screened.roles)
        plan, matched, dropped = self.waiting.join(plan, screened.roles, columns.ids, clock)
        if self.delay:
            plan = self.delay.schedule(plan, clock if self.delay.timed else screened.table[:, OFFSET])

        events, drifts = self._learn(plan)

        self.waiting.keep(plan.table)
        if self.delay:
            self.delay.keep(plan.table)
        self.clock = float(clock[-1])
        self.models.note_arrivals(plan.table[:, SLOT], clock)
        self.tally.update(read=len(clock), matched=matched, pooled=screened.pooled)
        return self._counted(self._output(columns, screened, plan, events, dropped, drifts), screened, events)

    def finish(self) -> Output | None:
        """At the end of a backtest, learn the rows whose targets were still to come."""
        if not self.delay or not self.delay.queue:
            return None
        _, table = self.delay.take(np.inf, self.formula.row_width)
        rows = np.arange(len(table))
        plan = Plan(table, rows, np.full(len(rows), LEARN, np.uint8), np.full(len(rows), -1), rows)
        columns = decode(Messages(Texts.absent(0), Envelope(rows[:0])), self.formula.schema)
        screened = Screened(table[:0], np.empty(0, np.uint8), {}, 0)
        events, drifts = self._learn(plan)
        return self._counted(self._output(columns, screened, plan, events, None, drifts), screened, events)

    def answer(self, columns: Columns) -> Output:
        """Predict without learning or counting."""
        streaks = self.models.bank.head["feature_glitches"].copy()
        screened = screen(columns, self.models, may_learn=False, needs_kafka_key=False)
        self.models.bank.head["feature_glitches"][: len(streaks)] = streaks
        screened.table[:, TARGET] = np.nan
        for row in np.flatnonzero(screened.roles == LABEL).tolist():
            screened.problems[row] = Problem(Reason.NO_FIELDS, "no feature to predict from")
        plan = immediate(screened.table, screened.roles)
        events = new_events(plan.rows, plan.actions)
        process(self.models.bank, self.models.rules, self.models.scratch, plan.table, events, 0)
        return self._output(columns, screened, plan, events, None, [])

    def _clock(self, columns: Columns) -> Floats:
        stamps: Floats = np.zeros(len(columns.batch))
        timestamps, field = columns.batch.envelope.timestamps, self.models.settings.time
        if timestamps is not None:
            stamps = timestamps.astype(np.float64)
        elif field:
            seconds = columns.inputs[self.formula.schema.inputs.index(Input(field, Kind.INSTANT))]
            stamps = np.nan_to_num(seconds * 1000, posinf=0)
        return np.maximum.accumulate(np.maximum(stamps, self.clock))

    def _learn(self, plan: Plan) -> tuple[Records, list[Drift]]:
        models, events, done, drifts = self.models, new_events(plan.rows, plan.actions), 0, []
        while done < len(events):
            first, done = done, process(models.bank, models.rules, models.scratch, plan.table, events, done)
            drifts += self.watch_for_drift(plan.table, events[first:done])
        return events, drifts

    def counted_refits(self) -> Counter[str]:
        """The tally, after moving into it what the kernel has counted."""
        for name in ("refits", "failed_refits"):
            self.tally[name] += int(self.models.rules[name][0])
            self.models.rules[name] = 0
        return self.tally

    def watch_for_drift(self, table: Floats, events: Records) -> list[Drift]:
        """Follow up on events that the kernel has just carried out."""
        models, drifts = self.models, []
        ends = np.flatnonzero(events["outcome"] >= BLOCK_END)
        rows = events["row"][ends]
        slots = table[rows, SLOT].astype(np.int64)
        for position in detect_drift(models.bank.head, slots, events["block_error"][ends].tolist()):
            offset = int(table[rows[position], OFFSET])
            drifts.append(Drift(models.note_drift(slots[position], offset), offset))
        self.tally["drifts"] += len(drifts)
        return drifts

    def _output(
        self,
        columns: Columns,
        screened: Screened,
        plan: Plan,
        events: Records,
        dropped: Dropped | None,
        drifts: list[Drift],
    ) -> Output:
        table, problems, rejects = plan.table, screened.problems, list[Rejects]()
        refusals = events["outcome"] & (GLITCH | ORPHAN)
        if refusals.any():
            rejects += self._refused_targets(columns, plan, refusals, problems)
        for kind, problem in _DROPPED.items():
            if dropped and (chosen := dropped.kinds == kind).any():
                if kind == ledger.DUPLICATE:
                    problems |= dict.fromkeys(dropped.rows[chosen].tolist(), problem)
                else:
                    rows, ids = table[dropped.rows[chosen]], dropped.ids[chosen]
                    rejects.append(Rejects.of_stored(rows, ids, kind == ledger.UNMATCHED, problem, self.formula))
        if problems:
            rejects.append(Rejects.of_batch(columns.batch, problems))
        answers = (plan.actions & PREDICT > 0) & (refusals == 0)
        rows, done = plan.rows[answers], (plan.rows[refusals == 0], plan.actions[refusals == 0])
        partial = screened.roles[rows] == PARTIAL
        return Output(
            self.formula, columns, table, rows, events["learned_rows"][answers], partial, done, rejects, drifts
        )

    def _refused_targets(
        self, columns: Columns, plan: Plan, refusals: Records, problems: Problems
    ) -> Iterator[Rejects]:
        """Blame the message that brought the target: with its own bytes if it is the one at hand."""
        for outcome, problem in _REFUSED.items():
            labels, causes, rows = (part[refusals == outcome] for part in (plan.labels, plan.causes, plan.rows))
            for row in labels[labels == causes].tolist():
                problems[row] = (
                    glitch_problem(self.formula.target, plan.table[row, TARGET]) if outcome == GLITCH else problem
                )
            if len(early := labels[(labels != causes) & (labels != rows)]):
                ids = columns.ids[causes[(labels != causes) & (labels != rows)]]
                yield Rejects.of_stored(plan.table[early], ids, True, problem, self.formula)
            if len(delayed := labels[(labels != causes) & (labels == rows)]):
                yield Rejects.of_stored(plan.table[delayed], Texts.absent(len(delayed)), False, problem, self.formula)

    def _counted(self, output: Output, screened: Screened, events: Records) -> Output:
        tally, outcomes = self.counted_refits(), np.ascontiguousarray(events["outcome"])
        for name, flag in _OUTCOMES.items():
            tally[name] += int(np.count_nonzero(outcomes & flag))
        clamped = int(np.count_nonzero(output.published[0]))
        tally.update(
            predicted=len(output.answered),
            imputed=int(output.partial.sum()),
            clamped=clamped,
        )
        for rejects in output.rejects:
            tally["rejected"] += len(rejects.offsets)
            tally.update(
                {f"rejected:{REASONS[code]}": n for code, n in enumerate(np.bincount(rejects.reasons).tolist()) if n}
            )
        missing = np.isnan(output.columns.inputs)
        absent = dict.fromkeys((field for field, _ in self.formula.schema.inputs), 0)
        if missing.any():
            absent = {f: n for (f, _), n in zip(self.formula.schema.inputs, missing.sum(axis=1).tolist(), strict=True)}
        tally.update({f"present:{field}": len(screened.roles) - count for field, count in absent.items()})
        return output
