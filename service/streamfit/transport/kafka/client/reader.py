"""Committed records from kafka-python's consumer, alone or in the group."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import kafka
from kafka import ConsumerRebalanceListener

from streamfit.transport.kafka.client import failover, internals
from streamfit.transport.kafka.client.faults import translated
from streamfit.transport.kafka.client.unpacking import unpack
from streamfit.transport.kafka.ports import Fetched, Interrupted, Membership, Reassigned, TopicPartition


class KafkaReader:
    def __init__(self, consumer: Any) -> None:
        self.consumer = consumer
        internals.fetch_whole_batches(consumer)

    def start(self, offsets: dict[TopicPartition, int]) -> None:
        self.consumer.assign([kafka.TopicPartition(*tp) for tp in offsets])
        for tp, offset in offsets.items():
            self.consumer.seek(kafka.TopicPartition(*tp), offset)

    def _fetch(self, seconds: float) -> dict[kafka.TopicPartition, list[internals.RawFetch]]:
        if fetches := self.consumer.poll(timeout_ms=1000 * seconds):
            internals.prefetch(self.consumer)
        return fetches  # type: ignore[no-any-return]

    def poll(self, seconds: float) -> Iterator[Fetched]:
        with translated():
            for partition, fetches in self._fetch(seconds).items():
                for raw in fetches:
                    yield from unpack(TopicPartition(partition.topic, partition.partition), raw)

    def close(self) -> None:
        with contextlib.suppress(Interrupted), translated():
            internals.close_consumer(self.consumer, 2)


class KafkaMember(KafkaReader, ConsumerRebalanceListener):  # type: ignore[misc]
    """The listener's methods run on the client's I/O thread, where nothing may block."""

    def __init__(self, consumer: Any, topics: list[str]) -> None:
        super().__init__(consumer)
        self.latest: Membership | None = None
        self.joined: Membership | None = None
        self.assigned_at, self.input = 0.0, topics[0]
        try:
            consumer.subscribe(topics, listener=self)
            failover.await_metadata(consumer, topics)
        except BaseException:
            self.close()
            raise

    def on_partitions_revoked(self, _revoked: Any) -> None:
        self.latest = None
        failover.insist_on_rejoin(self.consumer)

    def on_partitions_assigned(self, assigned: set[kafka.TopicPartition]) -> None:
        for partition in assigned:
            self.consumer.seek(partition, 0)  # so that the group's offsets are never asked for: the snapshot has ours
        self.consumer.pause(*assigned)
        self.assigned_at = time.monotonic()
        # Taken now, because after an eviction the client reports generation -1, which the broker does not check.
        self.latest = Membership(
            sorted(tp.partition for tp in assigned if tp.topic == self.input), self.consumer.group_metadata()
        )

    def join(self, seconds: float) -> Membership | None:
        with translated():
            self.consumer.pause(*self.consumer.assignment())
            self.consumer.poll(timeout_ms=0 if self.latest else 1000 * seconds)
        self.joined = self.latest
        return self.joined

    def start(self, offsets: dict[TopicPartition, int]) -> None:
        for tp, offset in offsets.items():
            if kafka.TopicPartition(*tp) not in self.consumer.assignment():
                raise Interrupted(
                    f"the group has yet to assign partition {tp.partition} of {tp.topic} with the input's"
                )
            self.consumer.seek(kafka.TopicPartition(*tp), offset)
            self.pause(tp, False)

    def keep_alive(self) -> None:
        failover.postpone_eviction(self.consumer)

    def pause(self, tp: TopicPartition, paused: bool) -> None:
        with translated():
            (self.consumer.pause if paused else self.consumer.resume)(kafka.TopicPartition(*tp))

    def _fetch(self, seconds: float) -> dict[kafka.TopicPartition, list[internals.RawFetch]]:
        fetches = super()._fetch(seconds)
        if self.latest is not self.joined:
            raise Reassigned("the group has rebalanced")
        if failover.coordinator_is_silent(self.consumer, self.assigned_at):
            raise Interrupted("the group's coordinator does not answer")
        return fetches
