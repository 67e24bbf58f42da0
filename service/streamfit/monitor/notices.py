"""What is worth a line in the log. A flood of rejects becomes one line for each reason, now and then."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from streamfit.engine.output import REASONS, Output
from streamfit.engine.task import Task
from streamfit.errors import nearest
from streamfit.node.questions import field_names

log = logging.getLogger(__name__)
_SUMMARY_SECONDS = 30


def unseen_fields(tasks: list[Task]) -> list[str]:
    """The formula's fields that no record has had, once there have been records."""
    if not any(task.counters["read"] for task in tasks):
        return []
    fields = dict.fromkeys(field for field, _ in tasks[0].formula.schema.inputs)
    return [field for field in fields if not any(task.counters[f"present:{field}"] for task in tasks)]


def awaited_fields(tasks: list[Task]) -> list[str]:
    """The fields that late labels will bring, if any rows are waiting for them."""
    if not any(len(task.waiting) for task in tasks):
        return []
    return [*tasks[0].formula.target_fields, *filter(None, [tasks[0].models.settings.weight])]


def _hints(fields: list[str], output: Output) -> Iterator[tuple[str, str]]:
    """For each field, a sentence that suggests what the messages call it, or nothing."""
    sample = output.columns.batch.cut(slice(20)).as_json().tolist()
    names = {name for message in sample for name in field_names(message)}
    for field in fields:
        leaves = {name.rpartition(".")[2]: name for name in names - {field}}
        others = names - set(output.formula.schema.fields)
        yield field, f" Did you mean {leaves[field]}?" if field in leaves else nearest(field, others)


def _unseen_message(field: str, hint: str) -> str:
    return f"No record has had a usable value for {field}, and nothing is learned until one does.{hint}"


def unseen_messages(fields: list[str], output: Output) -> Iterator[tuple[str, str]]:
    return ((field, _unseen_message(field, hint)) for field, hint in _hints(fields, output))


class Notices:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.held: Counter[str] = Counter()
        self.latest: dict[str, str] = {}
        self.quiet_until: dict[str, float] = {}
        self.hints: dict[str, str] = {}  # for fields that have never come
        self.all_seen = False

    def note(self, what: str, example: str, count: int = 1) -> None:
        """The first of its kind is logged at once, and later ones are counted."""
        self.held[what] += count
        self.latest[what] = example
        self.flush()

    def flush(self, *, everything: bool = False) -> None:
        for what in [what for what in self.held if everything or self.clock() >= self.quiet_until.get(what, 0)]:
            count = self.held.pop(what)
            log.warning(
                "%s%s: %s",
                what,
                f" ({count:,} times; the latest)" if count > 1 else "",
                self.latest[what],
                extra={"count": count},
            )
            self.quiet_until[what] = self.clock() + _SUMMARY_SECONDS

    def fields(self, tasks: list[Task], output: Output) -> None:
        """Keep saying which fields have never come. Late labels may take long, so they are mentioned only once."""
        unseen = [] if self.all_seen else unseen_fields(tasks)
        self.all_seen = not unseen
        due = [field for field in unseen if self.clock() >= self.quiet_until.get(f"Missing field {field}", 0)]
        for field, hint in _hints(due, output) if due else ():
            self.hints[field] = hint
            if field in awaited_fields(tasks):
                level = logging.WARNING if hint else logging.INFO
                log.log(level, "Rows are waiting for labels with the field %s.%s", field, hint)
                self.quiet_until[f"Missing field {field}"] = math.inf
            else:
                self.note(f"Missing field {field}", _unseen_message(field, hint))

    def output(self, partition: int | None, output: Output) -> None:
        place = "" if partition is None else f"partition {partition}, "
        for rejects in output.rejects:
            for code in np.unique(rejects.reasons).tolist():
                rows = np.flatnonzero(rejects.reasons == code)
                offset, topic = rejects.offsets[rows[-1]], output.whose(rejects.sources[rows[-1]])
                example = f"{place}offset {offset}{topic}: {rejects.problem(rows[-1]).detail}"
                self.note(f"Rejected as {REASONS[code]}", example, len(rows))
        for key, offset, source in output.drifts:
            whose = f" for key {key.decode()}" if key else ""
            self.note("Drift", f"the errors rose{whose} before {place}offset {offset}{output.whose(source)}")
