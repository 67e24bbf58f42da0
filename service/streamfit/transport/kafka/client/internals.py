"""kafka-python's private names, used to move whole record batches in and out, and to put a deadline on commits.

The library is pinned to one release, and tests/transport checks these against its public API and confluent-kafka.
"""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka import TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.producer.producer_batch import ProducerBatch
from kafka.record import MemoryRecordsBuilder

from streamfit.native.jit import Records
from streamfit.native.texts import Texts, read_only
from streamfit.transport.kafka.client.record_batches import find_batches


class RawFetch(NamedTuple):
    """One partition's part of a fetch, unopened."""

    offset: int  # that was asked for; the first batch may begin before it
    headers: Records
    batches: Texts
    aborted: list[tuple[int, int]]  # (producer id, first offset)
    end: int


class _WholeBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    stable_end = -1

    def _unpack_records(self, _partition: Any, records: Any, *_deserializers: Any) -> Iterator[RawFetch]:
        headers, batches = find_batches(read_only(records._buffer))
        if len(headers):
            self.leader_epoch = int(headers["leader_epoch"][-1])
            self.next_fetch_offset = int(headers["base_offset"][-1]) + int(headers["last_offset_delta"][-1]) + 1
            aborted = [(txn.producer_id, txn.first_offset) for txn in self.aborted_transactions]
            yield RawFetch(self.fetch_offset, headers, batches, aborted, self.stable_end)
        self.drain()


def fetch_whole_batches(consumer: Any) -> None:
    """Make `poll` return a RawFetch for each partition in place of its records."""
    fetcher = consumer._fetcher
    parse = fetcher._parse_fetched_data

    def parse_noting_end(fetch: Any) -> Any:
        if (records := parse(fetch)) is not None:
            records.stable_end = fetch.partition_data.last_stable_offset
        return records

    fetcher.PartitionRecords, fetcher._parse_fetched_data = _WholeBatches, parse_noting_end


def prefetch(consumer: Any) -> None:
    """Ask for more while we work. The library does so only after a poll that did not have to wait."""
    consumer._fetcher.send_fetches()


def send_batch(producer: Any, partition: TopicPartition, buffer: bytearray, count: int) -> Any:
    """Queue records that `record_batches.build` has laid out. They leave once the producer is woken."""
    accumulator, transactions = producer._accumulator, producer._transaction_manager
    if transactions.is_transactional():
        transactions.maybe_add_partition_to_transaction(partition)
    records = MemoryRecordsBuilder(2, accumulator.config["compression_attrs"], 0)  # size 0: full as it stands
    builder, records._next_offset = records._builder, count
    builder._buffer, builder._num_records, builder._last_offset = buffer, count, count - 1
    builder._first_timestamp = builder._max_timestamp = int(time.time() * 1000)
    batch = ProducerBatch(partition, records)
    accumulator._incomplete.add(batch)
    with accumulator._tp_lock(partition):
        accumulator._batches[partition].append(batch)
    return batch


def wake(producer: Any) -> None:
    producer._sender.wakeup()


def _drop_empty_queue(accumulator: Any, partition: TopicPartition) -> None:
    """The sender looks through every queue twice in each of its turns. The next batch makes its queue anew."""
    with accumulator._tp_lock(partition):
        if not accumulator._batches.get(partition):
            accumulator._batches.pop(partition, None)


def await_batch(producer: Any, batch: Any, seconds: float) -> int:
    """The batch's first offset. The library would commit a transaction whose batch has failed, so we must ask."""
    deadline, pending = time.monotonic() + seconds, producer._accumulator._incomplete
    while not batch.produce_future.wait(0.2):
        if batch not in pending.all() and not batch.is_done:
            raise errors.MessageSizeTooLargeError("the broker refused a batch as too large")  # so the library split it
        if time.monotonic() > deadline:
            raise errors.KafkaTimeoutError("a batch was not acknowledged in time")
    offset, _, failure = batch.produce_future.value
    if failure is not None:
        raise failure(0)
    _drop_empty_queue(producer._accumulator, batch.topic_partition)
    return int(offset)


def _await(producer: Any, result: Any, seconds: float) -> None:
    producer._sender.wakeup()
    if not result.wait(timeout_ms=1000 * seconds):
        raise errors.KafkaTimeoutError("the transaction coordinator did not answer in time")


def commit(producer: Any, offsets: dict[TopicPartition, Any], group: Any, seconds: float) -> None:
    """The public methods for this can wait for ever."""
    transactions = producer._transaction_manager
    if offsets:
        _await(producer, transactions.send_offsets_to_transaction(offsets, group), seconds)
    _await(producer, transactions.begin_commit(), seconds)


def abort(producer: Any, seconds: float) -> None:
    _await(producer, producer._transaction_manager.begin_abort(), seconds)


def close_consumer(consumer: Any, seconds: float) -> None:
    """If leaving the group fails, `close` leaves the thread and the sockets behind."""
    try:
        consumer.close(autocommit=False, timeout_ms=1000 * seconds)
    except BaseException:
        consumer._client.close()
        raise


def discard(producer: Any) -> None:
    """Stop at once. `close` would first wait for unsent batches."""
    producer._closed = True
    producer._sender.force_close()
    producer.close()
