"""Whole batches into kafka-python's producer, with or without transactions."""

import contextlib
import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import kafka
import numpy as np
from kafka import OffsetAndMetadata

from streamfit.errors import StreamfitError
from streamfit.native.texts import Texts
from streamfit.transport.kafka.client import internals, record_batches
from streamfit.transport.kafka.client.faults import translated
from streamfit.transport.kafka.ports import Interrupted, Membership, Reassigned, TopicPartition

REQUEST_BYTES = 1_000_000  # of batches. Event Hubs hangs up on a request of more than 1,046,528.
_DEADLINE_SECONDS = 15
_LEAST_HELD_BYTES, _MOST_HELD_BYTES, _UNACKNOWLEDGED_BYTES = 512 << 10, 8 << 20, 24 << 20
_FRAMING_BYTES = record_batches.HEADER_BYTES + record_batches.RECORD_OVERHEAD


class KafkaWriter:
    def __init__(self, producer: Any, max_message_bytes: Callable[[str], int]) -> None:
        self.producer, self.max_message_bytes = producer, functools.cache(max_message_bytes)
        self.transactional, self.in_transaction = producer.config["transactional_id"] is not None, False
        self.unacknowledged: deque[tuple[Any, int]] = deque()
        self.unacknowledged_bytes = self.held_bytes = self.uncommitted_bytes = 0
        self.last_offset = -1  # of the latest batch to be acknowledged

    def limit(self, topic: str) -> int:
        # A topic may compress our batches anew, and then holds the result to its limit. What does not compress grows.
        return min(self.max_message_bytes(topic) * 31 // 32, REQUEST_BYTES) - _FRAMING_BYTES

    def send(self, tp: TopicPartition, keys: Texts, values: Texts, headers: Texts | None = None) -> None:
        if not len(values):
            return
        headers = Texts.absent(len(values)) if headers is None else headers
        sizes, limit = keys.sizes + values.sizes + headers.sizes, self.limit(tp.topic)
        if sizes.max() > (most := self.max_message_bytes(tp.topic) - _FRAMING_BYTES):
            raise StreamfitError(f"A record of {sizes.max():,} bytes is more than {tp.topic} takes ({most:,}).")
        ends, start = np.cumsum(sizes + record_batches.RECORD_OVERHEAD), 0
        with translated():
            self.producer.partitions_for(tp.topic)
            if self.transactional and not self.in_transaction:
                self.producer.begin_transaction()
                self.in_transaction = True
            while start < len(values):
                stop = max(int(np.searchsorted(ends, ends[start] - sizes[start] + limit, "right")), start + 1)
                buffer = record_batches.build(keys[start:stop], values[start:stop], headers[start:stop])
                size = len(buffer)
                self.unacknowledged.append(
                    (internals.send_batch(self.producer, kafka.TopicPartition(*tp), buffer, stop - start), size)
                )
                self.unacknowledged_bytes, start = self.unacknowledged_bytes + size, stop
                self.held_bytes += size
                self.uncommitted_bytes += size
                # Batches are held back for a while, so that each request can be filled.
                if self.held_bytes > min(max(self.uncommitted_bytes // 8, _LEAST_HELD_BYTES), _MOST_HELD_BYTES):
                    self.flush(_UNACKNOWLEDGED_BYTES)
        if not self.transactional:
            self.flush(_UNACKNOWLEDGED_BYTES)

    def flush(self, leave_bytes: int = 0) -> None:
        internals.wake(self.producer)
        self.held_bytes = 0
        with translated():
            while self.unacknowledged and (
                self.unacknowledged_bytes > leave_bytes or self.unacknowledged[0][0].is_done
            ):
                batch, size = self.unacknowledged.popleft()
                self.last_offset = internals.await_batch(self.producer, batch, _DEADLINE_SECONDS)
                self.unacknowledged_bytes -= size

    def commit(self, offsets: dict[TopicPartition, int], membership: Membership | None) -> None:
        # Every record is in the log before the generation is checked, so a later owner's restore waits for the verdict.
        self.flush()
        if membership and membership.token.generation_id < 0:
            raise Reassigned("this worker is no longer in the group")
        positions = {kafka.TopicPartition(*tp): OffsetAndMetadata(offset, "", -1) for tp, offset in offsets.items()}
        with translated():
            internals.commit(self.producer, positions, membership and membership.token, _DEADLINE_SECONDS)
        self.in_transaction, self.uncommitted_bytes = False, 0

    def close(self) -> None:
        if self.in_transaction:
            # Only to spare readers a wait: whoever takes over aborts it otherwise.
            with contextlib.suppress(Interrupted, StreamfitError), translated():
                internals.abort(self.producer, 2)
        internals.discard(self.producer)
