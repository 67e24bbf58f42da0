"""The partitions assigned to this worker, from restore to revocation.

One transaction carries predictions, rejects, changed state and input offsets. Nothing is repaired in place: after an
interruption the whole assignment is thrown away, and the next one restores what was committed.
"""

import contextlib
from collections.abc import Callable, Iterator

from streamfit.node.commands import Command
from streamfit.node.node import Node
from streamfit.state.snapshot import DamagedStateError, Snapshot
from streamfit.transport.kafka.ports import Fetched, Member, Membership, TopicPartition
from streamfit.transport.kafka.reading import read_until
from streamfit.transport.kafka.store.state import StateLog
from streamfit.transport.kafka.worker.checkpointing import Checkpointer
from streamfit.transport.kafka.worker.intake import Intake, Piece
from streamfit.transport.kafka.worker.obeying import carry_out
from streamfit.transport.kafka.worker.outbox import Outbox
from streamfit.transport.kafka.worker.positions import seek, sources_of
from streamfit.transport.kafka.worker.results import Results
from streamfit.transport.kafka.worker.service import Service
from streamfit.transport.kafka.worker.transaction import Oversight, Transaction

_IDLE_SECONDS, _BACKLOG_WAIT_SECONDS = 0.5, 0.05
_EVICTION_POLLS = 50
_WRITE_AHEAD_BYTES = 1 << 20


class Pace:
    """Lets a chore run at an interval, or more rarely if it would take over a tenth of the time."""

    def __init__(self, clock: Callable[[], float], interval: float) -> None:
        self.clock, self.interval, self.next = clock, interval, clock()

    def run(self, chore: Callable[[], object]) -> None:
        if (start := self.clock()) >= self.next:
            chore()
            self.next = start + max(self.interval, 10 * (self.clock() - start))


class Assignment:
    def __init__(
        self,
        service: Service,
        oversight: Oversight,
        member: Member,
        membership: Membership,
        stack: contextlib.ExitStack,
    ) -> None:
        self.service, self.member, self.stack, self.partitions = service, member, stack, membership.partitions
        self.budget, self.health, self.watch = oversight.budget, oversight.health, oversight.topics
        cluster, topics = service.cluster, service.topics
        self.observer, self.control = service.observer, TopicPartition(topics.own["control"], 0)
        self.node = Node(service.settings, self.watch.partitions, service.manifest.history)
        # An id for each partition, so that every transaction of a dead worker is aborted by one of its successors.
        self.transactional_ids = [f"{topics.service}-{partition}" for partition in self.partitions]
        outbox = Outbox(cluster.writer(self.transactional_ids), service.new_executor())
        self.writer = stack.enter_context(contextlib.closing(outbox))
        self.state_reader = stack.enter_context(contextlib.closing(cluster.reader()))
        self.state = StateLog(topics.own["state"], service.manifest, self._blank)
        self.transaction = Transaction(service, oversight, self.node, self.state, self.writer, membership)
        self.results = Results(service, self.writer, self.watch.known)
        self.checkpointer = Checkpointer(service, self.transaction)
        self.commands: list[tuple[int, Command | None]] = []
        self.following, self.sharing = Pace(service.clock, _IDLE_SECONDS), Pace(service.clock, 1)
        self.report_at = self.probe_at = 0.0

    def _blank(self, partition: int) -> Snapshot | None:
        if partition in self.partitions:
            return self.node.blank(partition)
        return None if self.service.settings.key else Snapshot(partition)

    def restore(self) -> Iterator[None]:
        """Yields between polls. Reads to the high watermark, so an undecided transaction is waited for."""
        cluster, node = self.service.cluster, self.node
        peers = [] if self.service.settings.key else sorted(set(range(node.partitions)) - set(self.partitions))
        logs = [self.control, *sorted(set(map(self.state.topic_partition, self.partitions + peers)))]
        positions, ends = cluster.offsets(logs, "first"), cluster.offsets(logs, "last")
        watching = Pace(self.service.clock, 1)
        for fetched in read_until(self.state_reader, dict(positions), ends):
            if fetched:
                self._follow(fetched)
                positions[fetched.topic_partition] = fetched.next_offset
            else:
                list(self.member.poll(0))  # to notice a rebalance
                watching.run(self.watch.check)
                yield
        self.watch.check()
        try:
            for partition in self.partitions:
                node.adopt(self.state.take(partition))
        except DamagedStateError:
            # A worker that was evicted while it read may have seen half of its successor's commit. It will soon hear.
            for _ in range(_EVICTION_POLLS if cluster.offsets(logs, "last") != ends else 0):
                list(self.member.poll(0))
                self.service.sleep(0.2)
                yield
            raise
        for task in node.tasks.values():
            task.models.take_dropped_keys()  # so that those that go from now on are kept
        self.state_reader.start({tp: positions[tp] for tp in (self.control, *map(self.state.topic_partition, peers))})
        self.observer.serving(node)
        others = [snapshot.progress() for peer in peers if (snapshot := self.state.snapshots.get(peer))]
        for partition in seek(self.service, node, self.watch.known, others):
            self.transaction.note_change(partition)
        assigned = [tp for partition in self.partitions for tp in sources_of(self.service, partition, self.watch.known)]
        intake = Intake(self.service, self.member, node, self.budget, assigned)
        self.intake = self.stack.enter_context(contextlib.closing(intake))
        self._share()

    def turn(self) -> None:
        """One piece of input, or a wait for one, and whatever has fallen due."""
        clock, intake, transaction = self.service.clock, self.intake, self.transaction
        self.checkpointer.keep_up(busy=intake.readable > 0)
        for partition, recorder in self.node.recorders.items():
            if recorder.snapshot_underway:
                transaction.note_change(partition)
        with self.health.doing("waiting for Kafka to deliver it"):
            seconds = transaction.due_at(behind=intake.is_catching_up) - clock()
            piece = intake.next(min(max(seconds, 0), _BACKLOG_WAIT_SECONDS if intake.is_catching_up else _IDLE_SECONDS))
        if piece:
            self._process(piece)
        if clock() >= self.probe_at:
            self._probe()
        self.observer.lagging(intake.lag)
        self.following.run(self._keep_up)
        self.sharing.run(self._share)
        if clock() >= self.report_at:
            self.report(0.02 if transaction.has_input else 0.2)
        if intake.behind:
            transaction.stretch()
        if clock() >= transaction.due_at(behind=intake.is_catching_up):
            transaction.commit()

    def _process(self, piece: Piece) -> None:
        transaction, offsets = self.transaction, self.node.progress[piece.partition].offsets
        if piece.offsets.items() <= offsets.items():
            return
        self.health.input_waits()
        if piece.steps:
            with self.observer.lock:
                self.node.warm_start(piece.partition, self.budget.step_bytes)
        transaction.note_change(piece.partition)
        size_before, transaction.has_input = transaction.size, True
        # Results that are put off are counted a step or two late, which only a large budget can bear.
        later = self.intake.behind and self.budget.is_ample
        for screened in piece.steps:
            with self.observer.lock:
                outputs = list(self.node.feed(piece.partition, screened))
            for output in outputs:
                self.results.send(piece.partition, output, self.node.tasks[piece.partition].models, later=later)
                self.observer.stepped(piece.partition, output)
        offsets |= piece.offsets
        if entries := self.node.recorders[piece.partition].waiting_rows(_WRITE_AHEAD_BYTES):
            self.state.write(self.writer, piece.partition, entries)
        transaction.note_change(piece.partition)  # again, now that its state has grown
        if not later:
            self.budget.stepped(piece.records, transaction.size - size_before)

    def _probe(self) -> None:
        """Ask the brokers what an idle consumer cannot tell."""
        if not self.transaction.changed:
            self.watch.check()
        if self.intake.ask_for_ends():
            self.health.input_waits()
        elif not self.transaction.changed:
            self.health.working()
        self.probe_at = self.service.clock() + (5 if self.intake.behind else 1)

    def _follow(self, fetched: Fetched) -> None:
        if fetched.topic_partition == self.control:
            commands = map(Command.decode, fetched.messages.values.tolist())
            self.commands += zip(fetched.messages.envelope.offsets.tolist(), commands, strict=True)
        else:
            self.state.read(fetched.messages)

    def _keep_up(self) -> None:
        """With the control topic, and with the other workers' state."""
        deadline = self.service.clock() + _IDLE_SECONDS
        while fetches := list(self.state_reader.poll(0)):
            for fetched in fetches:
                self._follow(fetched)
            if sum(fetched.end - fetched.next_offset for fetched in fetches) <= 0 or self.service.clock() > deadline:
                break
            self.service.sleep(0.002)

    def _share(self) -> None:
        with self.observer.lock:
            while self.state.updated:
                if snapshot := self.state.snapshots[self.state.updated.pop()]:
                    self.node.observe(snapshot)
                    self.observer.shared()
            self.node.share()

    def obey(self) -> Iterator[None]:
        """The commands that have come. It yields between commits, where the assignment may end but must not commit."""
        while self.commands:
            number, command = self.commands.pop(0)
            if not (partitions := [p for p in self.partitions if self.node.progress[p].command <= number]):
                continue
            self.transaction.commit()
            if command:
                with self.health.doing(f"carrying out a {command.action}"):
                    yield from carry_out(command, number, partitions, self.checkpointer, self.member)
            for partition in partitions:
                self.node.progress[partition].command = number + 1
                self.transaction.note_change(partition)
            self._share()
            self.transaction.commit()
            self.observer.obeyed(command)

    def rescue_models(self) -> None:
        """If the state topic has gone, leave the models where `inspect --save` can find them."""
        if self.watch.only_checkpoints_remain():
            with contextlib.closing(self.service.cluster.writer(self.transactional_ids)) as writer:
                self.checkpointer.take_last(writer)

    def report(self, seconds: float) -> None:
        started = self.service.clock()
        with self.observer.lock:
            if self.transaction.publisher.reports(self.node, seconds, self.budget.step_bytes):
                self.transaction.note_change(self.partitions[0])
        self.report_at = started + max(1 if self.intake.behind else 0.5, 2 * (self.service.clock() - started))
