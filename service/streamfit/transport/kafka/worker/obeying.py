"""Carrying out a command of the control topic. A rollback or reset can write every model, so it takes many commits.

First come the checkpoints that undo it. Then the new models are written, and the heads that make them count go last, in
one commit. A worker that takes over before that finds the old models, and carries out the command again.
"""

import logging
from collections.abc import Iterator

from streamfit.node.commands import Command
from streamfit.transport.kafka.ports import Member
from streamfit.transport.kafka.worker.checkpointing import Checkpointer
from streamfit.transport.kafka.worker.transaction import Transaction

log = logging.getLogger(__name__)
_RECORD_BYTES = 16  # that Kafka adds to a key


def _write_ahead(transaction: Transaction, partition: int) -> Iterator[None]:
    """Delete the reports of the keys that have gone, and write the new models, each a lot at a time."""
    node, budget = transaction.node, transaction.budget
    gone = node.tasks[partition].models.take_dropped_keys()
    deletion_bytes = max(map(len, gone), default=0) + _RECORD_BYTES
    while gone:
        count = budget.lot_bytes // deletion_bytes + 1
        with transaction.alone(partition):
            transaction.publisher.withdraw(partition, gone[-count:])
        del gone[-count:]
        yield
    while True:
        with transaction.service.observer.lock:
            lot = node.recorders[partition].ahead_of_commit(budget.lot_bytes)
        if not lot:
            return
        with transaction.alone(partition):
            transaction.state.write(transaction.writer, partition, lot)
        yield


def carry_out(
    command: Command, number: int, partitions: list[int], checkpointer: Checkpointer, member: Member
) -> Iterator[None]:
    """Yields after each commit, and leaves the last to the caller. `number` is the command's offset."""
    service, transaction, node = checkpointer.service, checkpointer.transaction, checkpointer.node
    for partition in partitions if command.replaces_models else ():
        for _ in checkpointer.take(partition, command.at):
            transaction.commit()
            member.keep_alive()
            yield
    for partition in partitions:
        at = command.checkpoints.get(str(partition))
        checkpoint = checkpointer.store.read(partition, at, member.keep_alive) if at else None
        if at and not checkpoint:
            log.error("Partition %d cannot roll back: its checkpoint is no longer in the topic.", partition)
        offset = sum(node.progress[partition].offsets.get(topic, 0) for topic in service.topics.inputs)
        with service.observer.lock:
            node.obey(partition, command, number, checkpoint, offset)
        for _ in _write_ahead(transaction, partition):
            member.keep_alive()
            yield
