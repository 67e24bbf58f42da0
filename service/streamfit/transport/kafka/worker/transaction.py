"""The open transaction of an assignment: what it holds, when it is due, and the order of a commit."""

import contextlib
from collections.abc import Iterator

from streamfit.node.node import Node
from streamfit.transport.kafka.ports import Membership, TopicPartition, Writer
from streamfit.transport.kafka.store.state import StateLog
from streamfit.transport.kafka.worker.budget import Budget
from streamfit.transport.kafka.worker.health import Health
from streamfit.transport.kafka.worker.positions import sources_of
from streamfit.transport.kafka.worker.publisher import Publisher
from streamfit.transport.kafka.worker.service import Service
from streamfit.transport.kafka.worker.topic_watch import TopicWatch

_COMMIT_SECONDS, _BACKLOG_COMMIT_SECONDS = 0.07, 2.0


class Oversight:
    """What a worker keeps from one assignment to the next."""

    def __init__(self, service: Service) -> None:
        self.budget, self.health, self.topics = Budget(), Health(service), TopicWatch(service)


class Transaction:
    def __init__(
        self,
        service: Service,
        oversight: Oversight,
        node: Node,
        state: StateLog,
        writer: Writer,
        membership: Membership,
    ) -> None:
        self.service, self.node, self.state, self.writer, self.membership = service, node, state, writer, membership
        self.budget, self.health, self.watch = oversight.budget, oversight.health, oversight.topics
        self.publisher = Publisher(service, writer, self.watch.known)
        self.changed: set[int] = set()  # the partitions whose state the commit must write
        self._state_bytes: dict[int, int] = {}  # of those, as measured since their last change
        self.has_input = False
        self.checkpoint_bytes = 0
        self._opened_at = self._not_before = 0.0

    def note_change(self, partition: int) -> None:
        self._state_bytes.pop(partition, None)
        if not self.changed:
            self._opened_at = self.service.clock()
        self.changed.add(partition)

    @property
    def size(self) -> int:
        """In bytes, with the state that the commit will add."""
        for partition in self.changed - self._state_bytes.keys():
            self._state_bytes[partition] = self.node.recorders[partition].pending_bytes
        return self.writer.uncommitted_bytes + sum(self._state_bytes.values())

    def due_at(self, *, behind: bool) -> float:
        """On a backlog, fewer commits are faster. Otherwise subscribers are waiting."""
        if not self.changed:
            return float("inf")
        if self.budget.is_spent(self.size):
            return self._opened_at
        return self._opened_at + _BACKLOG_COMMIT_SECONDS if behind else self._not_before

    def stretch(self) -> None:
        """Let a spent budget grow without a commit, which would cost more. After an abort, progress comes first."""
        if self.changed and self.budget.has_committed and self.budget.is_spent(self.size):
            with self.health.doing("waiting for Kafka to take a transaction"):
                self.writer.flush()
            self.budget.acknowledged(self.writer.uncommitted_bytes, self.service.clock() - self._opened_at)

    def commit(self) -> None:
        if not self.changed:
            return
        started, size = self.service.clock(), self.size
        spare_bytes = self.budget.spare_bytes(size) // len(self.changed)
        for partition, task in self.node.tasks.items():
            self.publisher.withdraw(partition, task.models.take_dropped_keys())
        for partition in sorted(self.changed):
            with self.service.observer.lock:
                changes = self.node.recorders[partition].changes(spare_bytes)
            self.state.write(self.writer, partition, changes)
        self._send_commit(self.changed, self._opened_at, max(size, self.writer.uncommitted_bytes))
        self.changed, self._state_bytes, took = set(), {}, self.service.clock() - started
        self._not_before = started + min(max(_COMMIT_SECONDS, 2 * took), _BACKLOG_COMMIT_SECONDS)
        self.service.observer.committed(took)

    @contextlib.contextmanager
    def alone(self, partition: int) -> Iterator[None]:
        """Commit what the block sends, without any state. The partition must have no uncommitted input."""
        opened_at = self.service.clock()
        yield
        self._send_commit({partition}, opened_at, self.writer.uncommitted_bytes)

    def _send_commit(self, partitions: set[int], opened_at: float, size: int) -> None:
        # Offsets go along even if they have not moved, since they make the broker check the group's generation.
        offsets: dict[TopicPartition, int] = {
            tp: self.node.progress[partition].offsets[tp.topic]
            for partition in partitions
            for tp in sources_of(self.service, partition, self.watch.known)
        }
        with self.health.doing("waiting for Kafka to take a transaction"):
            self.watch.check()
            self.writer.commit(offsets, self.membership)
        self.budget.committed(size, self.service.clock() - opened_at)
        self.health.committed(with_input=self.has_input)
        self.has_input, self.checkpoint_bytes = False, 0
