"""What has happened, and when: restarts, faults, commands, drifts, and the latest reject of each reason."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from streamfit.engine.output import Output
from streamfit.node.commands import Command
from streamfit.node.observer import RejectExample

Kind = Literal["restart", "fault", "command", "drift"]
_EVENTS_OF_A_KIND = 30  # so that a flood of one kind cannot push out the others


class Event(NamedTuple):
    time: float
    kind: Kind
    text: str


def _spelled(command: Command) -> str:
    if command.action == "reset":
        return f"Reset of the key {command.key}." if command.key else "Reset of every model."
    return {"pause": "Learning paused.", "resume": "Learning resumed.", "rollback": "Rollback."}[command.action]


def drifts_of(partition: int, output: Output) -> Iterator[Event]:
    for key, offset, source in output.drifts[-_EVENTS_OF_A_KIND:]:
        whose = f" of the key {key.decode()}" if key else ""
        place = f"offset {offset} of partition {partition}{output.whose(source)}"
        yield Event(time.time(), "drift", f"The errors{whose} rose, at {place}.")


def examples_of(partition: int, output: Output, topics: Sequence[str]) -> Iterator[RejectExample]:
    """A step's last reject of each reason. `topics` are the inputs and any topic of labels."""
    for rejects in output.rejects:
        for code in np.unique(rejects.reasons):
            row = int(np.flatnonzero(rejects.reasons == code)[-1])
            (reason, detail), topic = rejects.problem(row), topics[rejects.sources[row]]
            place = topic, partition, int(rejects.offsets[row])
            yield RejectExample.of(time.time(), reason.value, detail, *place, rejects.records.item(row))


class Journal:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._events: dict[Kind, deque[Event]] = {}
        self._examples: dict[str, RejectExample] = {}
        self._causes: set[str] = set()  # of the present fault

    def note(self, kind: Kind, text: str) -> None:
        self.note_events([Event(time.time(), kind, text)])

    def note_events(self, events: Iterable[Event]) -> None:
        with self._lock:
            for event in events:
                kept = self._events.setdefault(event.kind, deque(maxlen=_EVENTS_OF_A_KIND))
                if event not in kept:  # the control topic may be read more than once
                    kept.append(event)

    def note_trouble(self, cause: str | None) -> None:
        """Each cause of a fault is listed once, however often it is told and whatever figures it holds."""
        if cause is None:
            if self._causes:
                self._causes = set()
                self.note("restart", "The fault is over.")
        elif (wording := re.sub(r"[\d.,]", "", cause)) not in self._causes:
            self._causes.add(wording)
            self.note("fault", cause)

    def note_commands(self, commands: Sequence[Command]) -> None:
        latest = commands[-_EVENTS_OF_A_KIND:]
        self.note_events(Event(command.at / 1000, "command", _spelled(command)) for command in latest)

    def note_rejects(self, examples: Iterable[RejectExample]) -> None:
        with self._lock:
            for example in examples:
                kept = self._examples.get(example.reason)
                if not kept or (example.time >= kept.time and example.place != kept.place):
                    self._examples[example.reason] = example

    def events(self) -> list[Event]:
        """The latest first."""
        with self._lock:
            return sorted((event for kept in self._events.values() for event in kept), reverse=True)

    def examples(self) -> list[RejectExample]:
        with self._lock:
            return list(self._examples.values())
