"""Faults on the real broker. docs/failures.md names each of these."""

import contextlib
import itertools
import json
import random
import re
import signal
import socket
import time

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition

from tests.support import proxy
from tests.support.engine import Run, assert_exact, line
from tests.support.kafka import Broker, Worker, free_port, streamfit, wait_for
from tests.support.trickle import Trickle


@pytest.mark.long
def test_after_each_kill_work_resumes_and_one_partition_equals_an_unbroken_replay(broker, tmp_path):
    topic, rows, rng = broker.topic(), [row | {"id": i} for i, row in enumerate(line(40_000))], random.Random(0)
    for part in range(4):
        with Worker(broker, "y ~ poly(x, 3)", topic) as worker:
            worker.wait_ready()
            for start in range(10_000 * part, 10_000 * (part + 1), 1000):
                broker.produce(topic, rows[start : start + 1000])
            if part < 3:
                time.sleep(rng.random() / 20)
                worker.kill()
            else:
                worker.wait_done()
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    replayed = streamfit(
        "replay", tmp_path / "rows.jsonl", "y ~ poly(x, 3)", "--predictions", "-", "--name", topic
    ).stdout
    assert broker.predictions(topic) == list(map(json.loads, replayed.splitlines()))
    assert broker.inspect(topic)["models"][0]["coefficients"] == Run("y ~ poly(x, 3)", rows).model["coefficients"]


@pytest.mark.parametrize("keyed", [[], pytest.param(["--key", "k"], marks=pytest.mark.long)], ids=["one model", "keys"])
def test_kills_at_random_moments_among_three_workers(broker, keyed):
    stream, rng = Trickle(broker, 6, seconds=150), random.Random(len(keyed))
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(stream.worker(*keyed)) for _ in range(3)]
        for turn in range(5):
            if turn != 2:  # once, the next kill falls in the rebalance
                stream.wait_for_progress()
            time.sleep(2 * rng.random())
            workers.pop(rng.randrange(3)).kill()
            workers.append(stack.enter_context(stream.worker(*keyed)))
        stream.judge(workers[-1].wait_ready(), keyed)


def test_a_worker_frozen_past_its_eviction_commits_nothing_when_it_wakes(broker):
    stream = Trickle(broker, 2, seconds=120)
    with stream.worker() as sleeper, stream.worker() as other:
        wait_for(lambda: [w.wait_ready().metric("streamfit_partitions") for w in (sleeper, other)] == [1, 1])
        stream.wait_for_progress()
        sleeper.process.send_signal(signal.SIGSTOP)
        other.metric("streamfit_partitions", settle=2)
        stream.wait_for_progress()
        sleeper.process.send_signal(signal.SIGCONT)
        other.metric("streamfit_partitions", settle=1)
        stream.judge(other)
        total = len(stream.orders.inputs) + len(stream.orders.labels)
        assert sum(worker.metric("streamfit_rows_read_total") for worker in (sleeper, other)) <= total


def test_a_worker_joins_while_another_is_restoring(broker):
    stream = Trickle(broker, 2, seconds=120)
    with stream.worker():
        stream.wait_for_progress()
    # An undecided transaction in the state topic holds every restore up for as long as we like.
    blocker = Producer(broker.config | {"transactional.id": broker.fresh_name()})
    blocker.init_transactions()
    blocker.begin_transaction()
    blocker.produce(f"{stream.topic}.state", b"undecided", b"0/commit", partition=0)
    blocker.flush()

    def members():
        group = broker.admin.describe_consumer_groups([stream.topic])[stream.topic].result()
        return sum(bool(member.assignment and member.assignment.topic_partitions) for member in group.members)

    with stream.worker() as first:
        wait_for(lambda: members() == 1)
        with stream.worker() as second:
            wait_for(lambda: members() == 2)
            assert first.metric("streamfit_ready") == 0
            blocker.abort_transaction()
            stream.judge(second)
    assert "since the group has rebalanced" in first.log


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory, needs):
    """One that may be killed, with a second listener whose clients all go through a relay."""
    needs("java", "mvn")
    port, controller, behind, front = (free_port() for _ in range(4))
    settings = proxy.relayed_listeners(port, behind, front, f"CONTROLLER://127.0.0.1:{controller}")
    broker = Broker(tmp_path_factory.mktemp("own"), *settings, port=port, controller=controller)
    with broker, contextlib.closing(proxy.Proxy(front, behind)) as relay:
        yield broker, relay, f"127.0.0.1:{front}"


@pytest.mark.xdist_group("own broker")
def test_connections_cut_in_mid_commit(own_broker):
    broker, relay, address = own_broker
    stream = Trickle(broker, 2, seconds=150)
    cuts = list(
        itertools.product(
            (proxy.PRODUCE, proxy.ADD_OFFSETS, proxy.COMMIT_OFFSETS, proxy.END_TRANSACTION), ("request", "response")
        )
    )
    with stream.worker(address=address) as worker:
        stream.wait_for_progress()
        for api, lost in cuts:
            left = [lost] * 3  # the retries are cut too
            relay.cut = lambda asked, api=api, left=left: left.pop() if asked == api and left else None
            wait_for(lambda left=left: not left)
            stream.wait_for_progress()
        stream.judge(worker)


@pytest.mark.long
@pytest.mark.xdist_group("own broker")
def test_the_broker_is_killed_and_restarted(own_broker):
    broker = own_broker[0]
    stream = Trickle(broker, 2, seconds=200)
    with stream.worker() as first, stream.worker() as second, Worker(broker, "y ~ x", broker.topic()) as idle:
        wait_for(lambda: [w.wait_ready().metric("streamfit_partitions") for w in (first, second, idle)] == [1, 1, 1])
        stream.wait_for_progress()
        broker.__exit__()
        wait_for(lambda: all("Interrupted" in w.log and not w.metric("streamfit_ready") for w in (first, second, idle)))
        broker.__enter__()
        idle.wait_ready()
        stream.wait_for_progress(120)
        stream.judge(first)


def test_restore_ends_on_a_compacted_topic_that_ends_in_a_marker_with_a_snapshot_above_1_mb(broker):
    topic, formula, rng = broker.topic(), "y ~ x + C(g)", random.Random(0)
    compacting = {
        "cleanup.policy": "compact",
        "segment.ms": "200",
        "min.cleanable.dirty.ratio": "0.01",
        "delete.retention.ms": "1",
    }
    state = broker.topic(name=f"{topic}.state", config=compacting)
    rows = [row | {"g": i % 600} for i, row in enumerate(line(1500))]
    rng.shuffle(rows)
    with Worker(broker, formula, topic, "--max-levels", 600) as worker:
        for start in range(0, 1200, 200):
            broker.produce(topic, rows[start : start + 200])
            worker.wait_done()
        # So few rows are only journalled. A rollback writes the models whole.
        undo = re.search(r"--to (\S+)", broker.command("reset", topic, "--all").stdout)[1]
        broker.command("rollback", topic, "--to", undo)
        wait_for(lambda: sum(m.key() == b"0/commit" for m in broker.read(state)) < 6)
    records = broker.read(state)
    assert sum(len(m.value() or b"") for m in records if m.key().startswith(b"0/snapshot/")) > 1 << 20
    assert records[-1].offset() == broker.end_offset(state) - 2
    broker.produce(topic, rows[1200:])
    with Worker(broker, formula, topic, "--max-levels", 600) as worker:
        worker.wait_done()
    assert_exact(broker.inspect(topic)["models"][0], formula, rows)


def served(broker, rows):
    topic = broker.topic()
    broker.produce(topic, rows)
    with Worker(broker, "y ~ x", topic) as worker:
        worker.wait_done()
    return topic


def test_group_offsets_that_are_lost_or_reset_make_no_row_count_twice(broker):
    rows = line(400)
    topic = served(broker, rows[:100])

    def move_to(offset):
        return broker.admin.alter_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(topic, [TopicPartition(topic, 0, offset)])]
        )

    for start, meddle in (
        (100, lambda: broker.admin.delete_consumer_groups([topic])),
        (200, lambda: move_to(0)),
        (300, lambda: move_to(390)),
    ):
        meddle()[topic].result()
        broker.produce(topic, rows[start : start + 100])
        with Worker(broker, "y ~ x", topic) as worker:
            worker.metric("streamfit_rows_read_total", settle=100)
    assert [answer["offset"] for answer in broker.predictions(topic)] == list(range(400))
    assert_exact(broker.inspect(topic)["models"][0], "y ~ x", rows)


def test_input_that_has_aged_out_is_logged_and_counted(broker):
    rows = line(300)
    topic = served(broker, rows[:100])
    broker.produce(topic, rows[100:])
    for future in broker.admin.delete_records([TopicPartition(topic, 0, 170)]).values():
        future.result()
    with Worker(broker, "y ~ x", topic) as worker:
        assert worker.metric("streamfit_records_skipped_total", settle=70)
        worker.wait_done()
    report = broker.inspect(topic)
    assert_exact(report["models"][0], "y ~ x", rows[:100] + rows[170:])
    assert report["skipped"] == 70 and f"70 records of {topic}, partition 0, were deleted" in worker.log


def test_changed_settings_and_damaged_or_newer_state_are_refused_and_nothing_is_overwritten(broker):
    topic = served(broker, line(100))
    state = f"{topic}.state"
    sound = {m.key(): m.value() for m in broker.read(state)}
    model = sound[b"0/journal/0"]
    broker.produce(topic, line(50, 1))
    for formula, key, value, cause in (
        ("y ~ x + z", b"0/journal/0", model, "formula: saved y ~ x, now y ~ x + z"),
        ("y ~ x", b"0/journal/0", model[:-9] + b"!" + model[-8:], "0/journal/0 is incomplete or fails its checksum"),
        ("y ~ x", b"0/journal/0", None, "the entry journal/0 is missing"),
        ("y ~ x", b"0/journal/0", model[:2] + b"\x09" + model[3:], "has format 9"),
    ):
        broker.produce(state, [value, sound[b"0/commit"]], key=lambda i, _, key=key: (key, b"0/commit")[i])
        end = broker.end_offset(state)
        assert cause in Worker(broker, formula, topic).refusal()
        assert broker.end_offset(state) == end and broker.committed(topic) == 100
        if formula == "y ~ x":
            assert cause in broker.command("inspect", topic, status=1).stderr


def test_an_unreachable_broker_gives_one_message():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        flags = "--brokers", address, "--http", "off", "--client", "bootstrap_timeout_ms=500"
        said = streamfit("run", "y ~ x", "--input", "t", *flags, status=1).stderr
    assert said.startswith(f"streamfit: Cannot connect to Kafka at {address}") and said.count("\n") == 1
