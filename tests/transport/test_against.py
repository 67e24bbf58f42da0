"""Two services on one input, which take their ids from the key and from a header, and `inspect --against`."""

from types import SimpleNamespace

import numpy as np
import pytest
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.admin.topics import prepare_topics
from streamfit.transport.kafka.client.cluster import KafkaCluster
from streamfit.transport.kafka.options import Connection, Running, Topics
from streamfit.transport.kafka.store.manifest import establish

from tests.support.engine import assert_exact, line
from tests.support.kafka import Worker

pytestmark = pytest.mark.xdist_group("against")
ROWS = [row | {"y": row["y"] + row["x"] ** 2} for row in line(1200)]
HISTORY, GLITCH = 400, 1000


@pytest.fixture(scope="module")
def services(broker):
    """Every other target comes late, and no message holds an id. Neither service publishes scores."""
    topic, labels = broker.topic(2), broker.topic(2)

    def send(to, records):
        ids = list(records)
        broker.produce(
            to,
            records.values(),
            key=lambda i, _: ids[i].to_bytes(8, "big"),
            headers=lambda i, _: {"order": f"o{ids[i]}"},
            partition=lambda i, _: ids[i] // 2 % 2,
        )

    def send_rows(start, stop):
        rows = {i: ROWS[i] | {"y": 1e30} if i == GLITCH else ROWS[i] for i in range(start, stop)}
        send(topic, {i: {"x": row["x"]} if i % 2 else row for i, row in rows.items()})
        send(labels, {i: {"y": row["y"]} for i, row in rows.items() if i % 2})

    send_rows(0, HISTORY)
    flags = "--labels", labels, "--optimizer", "none"
    takes_over = "--publish-from", "latest", "--predictions-topic", f"{topic}.predictions", "--id", "kafka:header:order"
    with (
        Worker(broker, "y ~ x", topic, *flags, "--id", "kafka:key") as old,
        Worker(broker, "y ~ poly(x, 2)", topic, *flags, *takes_over, name=f"{topic}-2") as new,
    ):
        new.wait_done(labels)
        send_rows(HISTORY, len(ROWS))
        old.wait_done(labels), new.wait_done(labels)
    answers = broker.predictions(topic)
    by_id = {name: {a["id"]: a["prediction"] for a in answers if a["model"] == name} for name in (old.name, new.name)}
    return SimpleNamespace(old=old.name, new=new.name, predictions=by_id)


@pytest.fixture
def inspect(broker, cli):
    return lambda name, *flags, **options: cli(
        "inspect", "--brokers", broker.address, "--name", name, *flags, **options
    )


def test_labels_meet_their_rows_by_the_kafka_key_or_a_header(broker, services, inspect):
    assert sorted(services.predictions[services.old]) == [f"{i:016x}" for i in range(len(ROWS))]
    assert set(services.predictions[services.new]) == {f"o{i}" for i in range(HISTORY, len(ROWS))}
    assert_exact(inspect(services.old, "--json")["models"][0], "y ~ x", ROWS[:GLITCH] + ROWS[GLITCH + 1 :])
    assert f"{services.new}.scores" not in broker.admin.list_topics().topics


def test_the_better_formula_wins_on_exactly_the_rows_that_both_answered(services, inspect):
    report = inspect(services.new, "--against", services.old, "--json")
    ids = sorted({*range(HISTORY, len(ROWS))} - {GLITCH})
    assert (report["verdict"], report["rows"]) == ("better", len(ids))
    for which, spelling in (("new", "o{}"), ("old", "{:016x}")):
        errors = [services.predictions[report[which]][spelling.format(i)] - ROWS[i]["y"] for i in ids]
        assert report[f"{which}_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_the_verdict_is_said_in_words_and_too_few_rows_are_refused(services, inspect):
    said = inspect(services.old, "--against", services.new)
    assert f"{services.old} predicts worse than {services.new}" in said
    said = inspect(services.new, "--against", services.old, "--last", 50, status=1)
    assert "Too few rows to compare" in said and "--last 50" in said


@pytest.mark.parametrize(
    ("formula", "has_same_input", "cause"),
    [("log(y) ~ x", True, "predicts log(y)"), ("y ~ x", False, "no input is shared")],
)
def test_services_that_do_different_jobs_are_not_compared(broker, services, inspect, formula, has_same_input, cause):
    other = Topics(broker.fresh_name(), (services.old if has_same_input else broker.topic(),))
    with KafkaCluster(Connection(broker.address)) as cluster:
        prepare_topics(cluster, other, Running())
        establish(cluster, other, ModelSettings(formula), Running(), lambda: None)
    assert cause in inspect(services.old, "--against", other.service, status=1)
