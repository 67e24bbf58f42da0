"""Topics that are deleted, made anew or grown under a service, on the real broker."""

import pytest
from confluent_kafka import TopicPartition
from streamfit import Regressor
from streamfit.transport.kafka.admin.topics import prepare_topics
from streamfit.transport.kafka.client.cluster import KafkaCluster
from streamfit.transport.kafka.options import Connection, Running, Topics

from tests.support.engine import assert_exact, houses, line
from tests.support.kafka import Worker, wait_for

COMPACT = {"cleanup.policy": "compact"}


def test_without_its_state_topic_a_service_stops_and_publishes_nothing_again(broker, tmp_path):
    topic, lost, rows = broker.topic(2), "was deleted or made anew, and the state", houses(100)
    broker.produce(topic, rows, partition=lambda i, _: i % 2)
    with Worker(broker, "price ~ size + C(city)", topic) as worker:
        worker.wait_done()
        broker.drop(f"{topic}.state")
        assert lost in worker.refusal()
    assert_exact(broker.inspect(topic, "--save", tmp_path / "model")["models"][0], "price ~ size + C(city)", rows)
    assert_exact(Regressor.load(tmp_path / "model").report()["models"][0], "price ~ size + C(city)", rows)
    assert lost in Worker(broker, "y ~ x", topic).refusal()
    broker.topic(name=f"{topic}.state", config=COMPACT)
    broker.drop(f"{topic}.checkpoints")  # the group's offsets still tell
    assert lost in Worker(broker, "y ~ x", topic).refusal()
    assert lost in broker.command("inspect", topic, status=1).stderr
    assert len(broker.predictions(topic)) == 100


def test_an_input_topic_that_was_made_anew_is_refused_however_long_it_is(broker):
    topic = broker.topic()
    broker.produce(topic, line(100))
    with Worker(broker, "y ~ x", topic) as worker:
        worker.wait_done()
        broker.drop(topic)
        wait_for(lambda: f"the topic {topic} was deleted" in worker.trouble())
        broker.topic(name=topic)
        broker.produce(topic, line(300))
        assert "deleted and made anew" in worker.refusal()
    assert "deleted and made anew" in Worker(broker, "y ~ x", topic).refusal()
    assert "Standing by" not in worker.log and len(broker.predictions(topic)) == 100


def test_the_other_topics_can_be_deleted_or_made_anew_and_commands_still_work(broker):
    topic, labels, rows = broker.topic(), broker.topic(), [row | {"id": i} for i, row in enumerate(line(400))]

    def feed(part):
        broker.produce(topic, [row | {"y": None} for row in part])
        broker.produce(labels, [{"id": row["id"], "y": row["y"]} for row in part])

    with Worker(broker, "y ~ x", topic, "--labels", labels) as worker:
        worker.wait_ready()
        feed(rows[:100])
        broker.produce(f"{topic}.control", [b'{"action": "resume", "at": 1}'] * 3)
        wait_for(lambda: worker.log.count("Obeyed") == 3 and worker.metric("streamfit_rows_learned_total") == 100)
        broker.remake(labels)
        for role in ("predictions", "rejects", "models", "control", "checkpoints"):
            broker.drop(f"{topic}.{role}")
        feed(rows[100:300])  # more labels than the old topic had
        worker.metric("streamfit_rows_learned_total", settle=300)
        wait_for(lambda: broker.read(f"{topic}.checkpoints") and broker.read(f"{topic}.models"))
        assert "Learning is paused" in broker.command("pause", topic).stdout
        feed(rows[300:])
        worker.metric("streamfit_rows_read_total", settle=800)
    report = broker.inspect(topic)
    assert_exact(report["models"][0], "y ~ x", rows[:300])
    assert report["paused"] == 100 and [answer["id"] for answer in broker.predictions(topic)] == list(range(100, 400))


def test_the_input_may_gain_partitions_before_the_labels_do(broker):
    topic, labels, rows = broker.topic(2), broker.topic(2), [row | {"id": i} for i, row in enumerate(line(600))]

    def feed(name, part, partitions):
        records = [row | {"y": None} if name == topic else {"id": row["id"], "y": row["y"]} for row in part]
        broker.produce(name, records, partition=lambda i, _: partitions[i % len(partitions)])

    with Worker(broker, "y ~ x", topic, "--labels", labels) as first:
        first.wait_ready()
        feed(topic, rows[:200], [0, 1]), feed(labels, rows[:200], [0, 1])
        first.wait_done(labels)
        broker.add_partitions(topic, 3)
        with Worker(broker, "y ~ x", topic, "--labels", labels) as second:  # nor is a start refused meanwhile
            wait_for(lambda: sorted(w.wait_ready().metric("streamfit_partitions") for w in (first, second)) == [1, 2])
            feed(topic, rows[200:400], [0, 1]), feed(labels, rows[200:400], [0, 1]), feed(topic, rows[400:], [2])
            first.wait_done(labels)
            broker.add_partitions(labels, 3)
            feed(labels, rows[400:], [2])
            first.wait_done(labels)
    assert_exact(broker.inspect(topic)["models"][0], "y ~ x", rows)
    assert "give both the same number" in first.log and len(broker.predictions(topic)) == 600


@pytest.mark.long
def test_a_partition_that_is_added_after_a_reset_has_aged_out_still_counts_in_the_fit(broker):
    topic, rows = broker.topic(), line(200)
    with Worker(broker, "y ~ x", topic) as worker:
        worker.wait_ready()
        broker.produce(f"{topic}.control", [b'{"action": "reset", "at": 1}'])
        wait_for(lambda: "Obeyed" in worker.log)
        for future in broker.admin.delete_records([TopicPartition(f"{topic}.control", 0, 1)]).values():
            future.result()
        broker.add_partitions(topic, 2)
        with Worker(broker, "y ~ x", topic) as other:
            wait_for(lambda: [w.wait_ready().metric("streamfit_partitions") for w in (worker, other)] == [1, 1])
            broker.produce(topic, rows, partition=lambda i, _: i % 2)
            for each in (worker, other):
                each.metric("streamfit_model_rows", settle=200)


def test_topics_are_created_with_the_users_settings(broker, cli):
    topic = broker.topic()
    running = Running(topic_config=("retention.ms=7200000", "segment.ms=900000", "state:segment.ms=3600000"))
    with KafkaCluster(Connection(broker.address)) as cluster:
        prepare_topics(cluster, Topics(input=(topic,)), running)
    config = {role: broker.config_of(f"{topic}.{role}") for role in ("predictions", "models", "state", "control")}
    assert [found["segment.ms"] for found in config.values()] == ["900000", "900000", "3600000", "900000"]
    assert (config["predictions"]["retention.ms"], config["control"]["retention.ms"]) == ("7200000", "-1")
    run = "run", "y ~ x", "--brokers", broker.address, "--input", topic, "--name", f"{topic}-2", "--http", "off"
    assert "replication factor" in cli(*run, "--replication-factor", 3, status=1).lower()
    assert "no.such.key" in cli(*run, "--topic-config", "no.such.key=1", status=1)
    assert "cannot be set" in cli(*run, "--topic-config", "state:cleanup.policy=delete", status=2)
    assert "stat is not one of" in cli(*run, "--topic-config", "stat:segment.ms=1", status=2)
