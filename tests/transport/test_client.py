"""What the worker assumes of Kafka and of kafka-python, on the real broker."""

import contextlib
import json
import random
import subprocess
import sys
import threading
import time

import kafka
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions
from streamfit.native.texts import Texts
from streamfit.transport.kafka.client import failover
from streamfit.transport.kafka.client.cluster import KafkaCluster
from streamfit.transport.kafka.options import Connection
from streamfit.transport.kafka.ports import Interrupted, Membership, Reassigned, TopicPartition, TopicsChanged
from streamfit.transport.kafka.reading import read_until

from tests.support.kafka import wait_for


@pytest.fixture(scope="module")
def cluster(broker):
    with KafkaCluster(Connection(broker.address)) as connected:
        yield connected


def ours(cluster, topic, start=0):
    tp = TopicPartition(topic, 0)
    with contextlib.closing(cluster.reader()) as reader:
        found = [f.messages for f in read_until(reader, {tp: start}, cluster.offsets([tp], "last")) if f]
    columns = [
        (m.envelope.offsets.tolist(), m.envelope.timestamps.tolist(), m.envelope.keys.tolist(), m.values.tolist())
        for m in found
    ]
    return [row for part in columns for row in zip(*part, strict=True)]


def theirs(broker, topic):
    return [(m.offset(), m.timestamp()[1], m.key() or b"", m.value() or b"") for m in broker.read(topic)]


def transactional(broker, **config):
    producer = Producer(broker.config | {"transactional.id": broker.fresh_name(), **config})
    producer.init_transactions()
    return producer


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_committed_records_are_read_as_confluent_kafka_reads_them(broker, cluster, codec):
    topic = broker.topic(config={"message.timestamp.type": "LogAppendTime"} if codec == "lz4" else {})
    first, second = (transactional(broker, **{"compression.type": codec}) for _ in range(2))
    for turn in range(4):  # two producers interleave, and each aborts every other transaction
        for producer in (first, second):
            producer.begin_transaction()
        for producer in (first, second, first):
            for i in range(700):
                producer.produce(
                    topic,
                    None if i == 5 else f"{turn} {i} ".encode() * 200,
                    None if i % 2 else b"k",
                    headers={"h": "v"},
                )
            producer.flush()
        (first, second)[turn % 2].commit_transaction()
        (second, first)[turn % 2].abort_transaction()
    expected = wait_for(lambda: len(found := theirs(broker, topic)) == 4200 and found)
    assert ours(cluster, topic) == expected
    assert ours(cluster, topic, expected[1234][0]) == expected[1234:]  # from the middle of a batch


@pytest.mark.parametrize("codec", ["null", "gzip", "snappy", "lz4", "zstd"])
def test_written_batches_fit_the_topic_and_read_back_through_both_public_clients(broker, cluster, codec):
    topic = broker.topic(config={"max.message.bytes": "70000"})
    values = [json.dumps({"i": i, "pad": "x" * (i % 900)}).encode() for i in range(3000)]
    with (
        KafkaCluster(Connection(broker.address, client=(f"compression_type={codec}",))) as compressing,
        contextlib.closing(compressing.writer([topic])) as writer,
    ):
        writer.send(TopicPartition(topic, 0), Texts.of([b"k"] * 3000), Texts.of(values))
        writer.commit({}, None)
        writer.send(TopicPartition(topic, 0), Texts.absent(1), Texts.of([b"never committed"]))
        writer.flush()
    assert [row[3] for row in theirs(broker, topic)] == values == [row[3] for row in ours(cluster, topic)]
    consumer = kafka.KafkaConsumer(
        bootstrap_servers=broker.address, isolation_level="read_committed", consumer_timeout_ms=10_000
    )
    consumer.assign([kafka.TopicPartition(topic, 0)])
    consumer.seek_to_beginning()
    assert [next(consumer).value for _ in values] == values
    consumer.close()


@pytest.mark.parametrize("count", [1, 40], ids=["refused", "split"])
def test_a_transaction_with_a_failed_batch_is_never_committed(broker, cluster, count):
    topic = broker.topic(config={"max.message.bytes": "70000"})
    with contextlib.closing(cluster.writer([topic])) as writer:
        writer.max_message_bytes = lambda _: 1 << 20  # as if the limit had been lowered since
        writer.send(TopicPartition(topic, 0), Texts.absent(1), Texts.of([b"fine"]))
        writer.send(TopicPartition(topic, 0), Texts.absent(count), Texts.of([b"x" * (100_000 // count)] * count))
        with pytest.raises(Interrupted, match="TooLarge"):
            writer.commit({}, None)
    assert theirs(broker, topic) == []


def test_a_new_writer_aborts_what_its_partitions_earlier_owners_left_open(broker, cluster):
    topic = broker.topic()
    tp = TopicPartition(topic, 0)
    with contextlib.closing(cluster.writer([f"{topic}-1"])) as old:
        old.send(tp, Texts.absent(1), Texts.of([b"open"]))
        old.flush()
        assert [cluster.offsets([tp], which)[tp] for which in ("stable", "last")] == [0, 1]
        cluster.writer([f"{topic}-0", f"{topic}-1"]).close()
        assert wait_for(lambda: cluster.offsets([tp], "stable")[tp], 5) == 2
        with pytest.raises(Interrupted):
            old.commit({}, None)
    assert ours(cluster, topic) == []  # and the read ends, though the log ends in a marker


def test_offsets_of_an_old_or_negative_generation_cannot_be_committed(broker, cluster):
    topic = broker.topic(2)
    with contextlib.closing(cluster.member(topic, [topic])) as member:
        old = wait_for(lambda: member.join(0.05), every=0)
        member.consumer._coordinator.reset_generation(old.token.member_id)  # as the client does on an eviction
        evicted = Membership([0], member.consumer.group_metadata())
        assert evicted.token.generation_id == -1
        member.consumer._coordinator.reset_generation()
        wait_for(lambda: (new := member.join(0.05)) and new.token.generation_id > old.token.generation_id, every=0)
        for membership in (old, evicted):
            with contextlib.closing(cluster.writer([topic])) as writer, pytest.raises(Interrupted):
                writer.send(TopicPartition(topic, 0), Texts.absent(1), Texts.of([b"late"]))
                writer.commit({(topic, 0): 7}, membership)
    assert broker.committed(topic) == 0 and theirs(broker, topic) == []


def test_a_rebalance_for_new_partitions_ends_though_polls_never_wait(broker):
    topic = broker.topic(1)
    with (
        KafkaCluster(Connection(broker.address, client=("metadata_max_age_ms=200",))) as cluster,
        contextlib.closing(cluster.member(topic, [topic])) as member,
    ):
        assert wait_for(lambda: member.join(0.05), every=0).partitions == [0]
        broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        with pytest.raises(Reassigned):
            wait_for(lambda: list(member.poll(0)), 20)
        time.sleep(0.5)
        assert wait_for(lambda: member.join(0.05), 20, every=0).partitions == [0, 1, 2]


@pytest.mark.parametrize("codec", ["snappy", "lz4", "gzip", "zstd"])
@pytest.mark.parametrize("limit", [70_000, 1_000_012])
def test_full_batches_fit_a_topic_that_compresses_them_anew(broker, cluster, codec, limit):
    topic, rng = broker.topic(config={"compression.type": codec, "max.message.bytes": limit}), random.Random(0)
    with contextlib.closing(cluster.writer([topic])) as writer:
        values = [rng.randbytes(size) for size in (writer.limit(topic), *[5000] * 450)]
        writer.send(TopicPartition(topic, 0), Texts.absent(len(values)), Texts.of(values))
        writer.commit({}, None)
    assert wait_for(lambda: [row[3] for row in ours(cluster, topic)]) == values


def test_a_topic_that_is_gone_is_not_taken_for_one_whose_settings_are_denied(broker, cluster):
    with pytest.raises(TopicsChanged, match="was deleted"):
        cluster.topic_config(broker.fresh_name())


def test_the_library_is_left_as_it_is_for_other_clients_in_the_process(broker):
    program = """
import logging, sys, kafka
def library():
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "kafka"]
    classes = [c for m in modules for c in vars(m).values() if isinstance(c, type) and c.__module__.startswith("kafka")]
    logger = logging.getLogger("kafka")
    functions = {(o, name): f for o in modules + classes for name, f in vars(o).items() if callable(f)}
    return functions | {"logging": (list(logger.handlers), logger.propagate, logger.level)}
before = library()
from streamfit.transport.kafka.client import failover
from streamfit.transport.kafka.client.cluster import KafkaCluster
from streamfit.transport.kafka.options import Connection
with KafkaCluster(Connection(sys.argv[1])) as cluster:
    cluster.reader().close()
    cluster.producer().close()
after = library()
assert len(before) > 1000 and not (changed := [key for key in before if after[key] != before[key]]), changed
"""
    subprocess.run([sys.executable, "-c", program, broker.address], check=True)


@pytest.mark.parametrize("when", ["joining", "leaving"])
def test_a_member_that_loses_its_connection_leaves_no_thread_behind(broker, cluster, monkeypatch, when):
    def cut(*_, **__):
        raise kafka.errors.KafkaConnectionError("socket disconnected")

    topic, before = broker.topic(), set(threading.enumerate())
    if when == "joining":
        monkeypatch.setattr(failover, "await_metadata", cut)
        with pytest.raises(Interrupted):
            cluster.member(topic, [topic])
    else:
        member = cluster.member(topic, [topic])
        monkeypatch.setattr(member.consumer._coordinator, "maybe_leave_group", cut)
        member.close()
    wait_for(lambda: set(threading.enumerate()) <= before, 10)
