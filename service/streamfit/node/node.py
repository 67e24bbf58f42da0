"""The tasks of one worker, and what they know of all the others.

Each task owns the statistics of its own rows only. Sharing hands it the merged statistics of every other partition, so
that its refits are of all rows and no row counts twice.
"""

import itertools
from collections.abc import Iterator

from streamfit.engine.join.waiting import Waiting
from streamfit.engine.models import SHARED, Models
from streamfit.engine.models.statistics import Statistics
from streamfit.engine.output import Output
from streamfit.engine.screening import Screened
from streamfit.engine.task import Task
from streamfit.features.formula import Formula
from streamfit.formats.cells import Batch
from streamfit.formats.json.encoding import encode_json
from streamfit.model.nonlinear import TRIAL_ROWS
from streamfit.node.commands import Command, obey
from streamfit.reporting.global_model import GlobalModel
from streamfit.settings import ModelSettings
from streamfit.state.recorder import Recorder
from streamfit.state.snapshot import Progress, Snapshot


class Node:
    def __init__(self, settings: ModelSettings, partitions: int = 1, history: Models | None = None) -> None:
        self.settings, self.partitions, self.history = settings, partitions, history
        self.formula = Formula(settings)
        self.formula.check_partitions(partitions)
        # Answers questions about keys that only the history knows.
        self.historian = Task(history, Waiting(self.formula), encode_json) if history else None
        self.tasks: dict[int, Task] = {}
        self.progress: dict[int, Progress] = {}
        self.recorders: dict[int, Recorder] = {}
        self._peers: dict[int, tuple[Task, Progress]] = {}
        self._rows_ever: dict[int, int] = {}  # by partition
        self._shared_rows, self._stale = 0, False

    @classmethod
    def alone(cls, settings: ModelSettings, history: Models | None = None) -> "Node":
        """A node with the one task that a file needs, which nothing records."""
        node = cls(settings, 1, history)
        node._start(node.blank(0))
        node.share()
        return node

    def blank(self, partition: int) -> Snapshot:
        """A snapshot to gather the log into, for a task that is to run here."""
        memory = self.settings.label_memory_bytes // self.partitions
        return Snapshot(partition, Waiting(self.formula, self.settings.label_wait_seconds, memory))

    def _start(self, snapshot: Snapshot) -> None:
        partition = snapshot.partition
        task = self.tasks[partition] = snapshot.restore(self.settings, self.formula, self.history, encode_json)
        task.needs_kafka_key = bool(self.settings.key) and self.partitions > 1
        self.progress[partition] = snapshot.progress()
        for each in self.tasks.values():
            each.models.limit_memory(self.settings.model_memory_bytes // len(self.tasks))
        self._note(partition, task)

    def adopt(self, snapshot: Snapshot) -> None:
        """Run a partition here, and record what changes."""
        self._start(snapshot)
        partition = snapshot.partition
        self.recorders[partition] = Recorder(self.tasks[partition], self.progress[partition], snapshot)

    def observe(self, snapshot: Snapshot) -> None:
        """Take in the latest state of a partition that runs elsewhere."""
        task = snapshot.restore(self.settings, self.formula, self.history, encode_json)
        self._peers[snapshot.partition] = task, snapshot.progress()
        self._note(snapshot.partition, task)

    def _note(self, partition: int, task: Task) -> None:
        self._rows_ever[partition], self._stale = task.models.rows_ever(), True

    def step(self, partition: int, batch: Batch) -> Iterator[Output]:
        for columns in self.tasks[partition].decode(batch):
            yield from self.feed(partition, self.tasks[partition].screen(columns))

    def feed(self, partition: int, screened: Screened) -> Iterator[Output]:
        self._catch_up(partition)
        yield from self.tasks[partition].feed(screened)
        self._note(partition, self.tasks[partition])

    def warm_start(self, partition: int, most_bytes: int) -> None:
        """Let a partition that has learned nothing start from the one here that has learned most.

        Its next commit must then store its models whole, so they may take no more than `most_bytes`.
        """
        if self.settings.key or self._rows_ever[partition] or self.tasks[partition].models.examples_added:
            return
        experienced = [task.models for other, task in self.tasks.items() if self._rows_ever[other] > TRIAL_ROWS]
        best = max(experienced, key=lambda models: models.examples_added, default=None)
        if best and best.examples_added and best.size <= most_bytes:
            self.tasks[partition].models.warm_start_from(best)

    def _catch_up(self, partition: int) -> None:
        if self.settings.key or self.partitions == 1:
            return
        total = sum(self._rows_ever.values())
        if total > 2 * self._shared_rows:  # young models change fast, and cannot wait for the worker's timer
            self.share()
        past = self.global_model.past(SHARED).rows_ever if self.history else 0
        self.tasks[partition].models.count_others(past + total - self._rows_ever[partition])

    def share(self) -> None:
        if self.settings.key or not self._stale:
            return
        global_model, empty = self.global_model, Statistics.empty(self.formula)
        own = [task.models.statistics() for task in self.tasks.values()]
        elsewhere = global_model.past(SHARED)
        for partition in global_model.tasks.keys() - self.tasks.keys():
            elsewhere = global_model.combine(elsewhere, global_model.tasks[partition].models.statistics())
        # All but one, for each one, in a number of merges that grows only linearly.
        before = itertools.accumulate(own[:-1], global_model.combine, initial=elsewhere)
        after = list(itertools.accumulate(reversed(own[1:]), global_model.combine, initial=empty))
        for task, left, right in zip(self.tasks.values(), before, reversed(after), strict=False):
            task.models.set_others(SHARED, global_model.combine(left, right), refresh=self.partitions > 1)
        self._shared_rows, self._stale = sum(self._rows_ever.values()), False

    @property
    def global_model(self) -> GlobalModel:
        """Without the partitions that have yet to follow a rollback or reset that this node has seen."""
        epoch = max((progress.epoch for progress in self.progress.values()), default=0)
        peers = {partition: task for partition, (task, progress) in self._peers.items() if progress.epoch >= epoch}
        return GlobalModel(self.settings, self.formula, self.tasks | peers, self.history)

    def obey(self, partition: int, command: Command, number: int, checkpoint: Models | None, offset: int) -> None:
        """Carry out the command that has this offset in the control topic."""
        task = self.tasks[partition]
        obey(task.models, command, checkpoint, offset)
        if command.replaces_models:
            self.progress[partition].epoch = number + 1
            if not command.key:
                task.waiting.drop_kept_rows()
            self._note(partition, task)
