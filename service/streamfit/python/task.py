"""A task that also takes what calls have and messages don't: a weight of the caller's, and an earlier question."""

import dataclasses
import functools

import numpy as np

from streamfit.engine.join.waiting import Joined, Waiting
from streamfit.engine.models import Models
from streamfit.engine.output import Output
from streamfit.engine.plan import Plan
from streamfit.engine.screening import Screened
from streamfit.engine.task import Task
from streamfit.formats.cells import Batch
from streamfit.formats.columns import Columns, decode
from streamfit.formats.json.encoding import encode_json
from streamfit.model.rows import new_events
from streamfit.native.jit import Floats
from streamfit.native.texts import Texts
from streamfit.python.asked import Asked, OneRow


def weigh(weights: Floats, given: Floats) -> None:
    """A caller's weight multiplies that of the row's weight field, or stands in for it."""
    weights[weights != weights] = 1
    weights *= given


def _with_ids(columns: Columns, present: bool) -> Columns:
    count = len(columns.batch)
    return dataclasses.replace(columns, ids=Texts.repeated(b"0", count) if present else Texts.absent(count))


class CalledTask(Task):
    def __init__(self, models: Models, waiting: Waiting) -> None:
        super().__init__(models, waiting, encode_json)
        self.asked = Asked(self)
        self._weights: Floats | None = None  # for the rows that are still to be stepped through
        self._may_recall = False
        self._has_ids = models.settings.updates  # otherwise no call is a late label, even if it has a field `id`
        # A row's lags at the time of its target are not those that it was asked with.
        self._remembers = not (self._has_ids or self.formula.lags)

    def learn(self, batch: Batch, weights: Floats | None = None, *, may_recall: bool = False) -> list[Output]:
        self._weights, self._may_recall = weights, may_recall and self._remembers
        pieces = (columns if self._has_ids else _with_ids(columns, False) for columns in self.decode(batch))
        return [output for columns in pieces for output in self.feed(self.screen(columns))]

    def ask(self, batch: Batch, *, explain: bool) -> Output:
        # A message without features is a question only if it has an id.
        return self.answer(_with_ids(decode(batch, self.formula.schema), not self.formula.features), explain=explain)

    def remember(self, output: Output) -> None:
        """The answer to one row. It is asked again, since an ordinary question keeps nothing for a label."""
        if len(output.answered) and self._remembers:
            rows, events = output.rows.take(output.answered), new_events(np.arange(1), predict=True, learn=False)
            events["expects_label"] = True
            self.models.answer(rows, events)
            self.asked.note(OneRow(rows, self.models), self.read)

    def _join(self, screened: Screened, clock: Floats) -> tuple[Plan, Joined]:
        if self._weights is not None:
            weigh(screened.rows.records["weight"], self._weights[: len(clock)])
            self._weights = self._weights[len(clock) :]
        plan, joined = super()._join(screened, clock)
        if self._may_recall and plan.events["learn"].any():
            process = functools.partial(self.models.process, plan.rows, plan.events)
            self.asked.recall(OneRow(plan.rows, self.models), self.read, plan.events, process)
        return plan, joined
