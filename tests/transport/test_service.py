"""`run` and the commands around it, on the real broker, with nothing going wrong."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from confluent_kafka import Producer
from streamfit import Regressor

from tests.support.engine import assert_exact, bent, figures, houses, line
from tests.support.kafka import Broker, Worker, fetch, streamfit, wait_for
from tests.support.orders import FORMULA, Orders

HOUSES = "price ~ size + age + C(city)"


def latest_reports(broker, name):
    return {m.key().decode(): m.value() and json.loads(m.value()) for m in broker.read(f"{name}.models")}


def test_a_file_sent_to_four_partitions_gets_one_prediction_a_row_and_the_exact_fit(broker, tmp_path):
    topic, rows = broker.topic(4), [row | {"id": i} for i, row in enumerate(houses(9000))]
    pd.DataFrame(rows).to_csv(tmp_path / "houses.csv.gz", index=False)
    streamfit("send", tmp_path / "houses.csv.gz", "--brokers", broker.address, "--topic", topic, "--key", "id")
    bad = [b"\xff not json", json.dumps({"size": "12 m²", "price": 1}).encode(), None, b"{" + b" " * 1_047_900]
    broker.produce(topic, bad, partition=lambda *_: 2, key=lambda *_: "bad", config={"message.max.bytes": 2_000_000})
    with Worker(broker, HOUSES, topic) as worker:
        worker.wait_done()
        report = wait_for(
            lambda: (found := latest_reports(broker, topic).get(topic)) and found["read"] == 9004 and found
        )

    inputs = {(m.partition(), m.offset()): m for m in broker.read(topic)}
    answers = broker.read(f"{topic}.predictions")
    assert sorted(json.loads(m.value())["id"] for m in answers) == list(range(9000))
    for message in answers:
        answer = json.loads(message.value())
        source = inputs[answer["partition"], answer["offset"]]
        assert (message.key(), answer["id"], answer["model"]) == (source.key(), json.loads(source.value())["id"], topic)
    rejects = broker.rejects(topic)
    bad.remove(None)  # a tombstone is no error
    assert [r["reason"] for r in rejects] == ["bad_json", "wrong_type", "bad_json"]
    assert [r["record"] for r in rejects[:2]] == bad[:2] and bad[2].startswith(rejects[2]["record"])
    assert [inputs[2, int(r["offset"])].value() for r in rejects] == bad and rejects[2]["size"] == "1047901"
    assert_exact(broker.inspect(topic)["models"][0], HOUSES, rows)
    assert_exact(report, HOUSES, rows)
    assert "Stopped, having committed 9,004 records" in worker.log


def test_on_a_backlog_the_later_partition_knows_the_bend_from_its_first_rows(broker):
    topic, rows = broker.topic(2), bent(60_000)  # more than one fetch brings
    padded = [row | {"note": "." * 300} for row in rows]
    broker.produce(topic, padded, partition=lambda i, _: i % 2)
    with Worker(broker, "y ~ x", topic) as worker:
        worker.wait_done()
    errors = np.zeros((2, 30_000))
    for answer in broker.predictions(topic):
        target = rows[2 * answer["offset"] + answer["partition"]]["y"]
        errors[answer["partition"], answer["offset"]] = abs((answer["prediction"] or 0) - target)
    later, earlier = sorted(errors[:, :100].mean(axis=1))
    assert later < 0.15 and earlier > 0.4
    assert_exact(broker.inspect(topic)["models"][0], "y ~ x", rows)


def test_send_places_keys_as_the_java_client_does_and_keeps_to_its_rate(broker):
    ours, reference, rows = broker.topic(5), broker.topic(5), [{"k": f"key {i}"} for i in range(60)]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    streamfit("send", "-", "--brokers", broker.address, "--topic", ours, "--key", "k", "--rate", 50, stdin=lines)
    broker.produce(reference, rows, key=lambda _, row: row["k"], config={"partitioner": "murmur2_random"})
    sent = broker.read(ours)
    assert {m.key(): m.partition() for m in sent} == {m.key(): m.partition() for m in broker.read(reference)}
    assert len({m.timestamp()[1] for m in sent}) > 30  # one by one, not in a burst


def test_send_keeps_a_csv_keys_numbers_as_numbers_and_na_as_a_name(broker):
    topic, text = broker.topic(), "k,x\n7,1\nNA,2\n"
    streamfit("send", "-", "--brokers", broker.address, "--topic", topic, "--key", "k", stdin=text)
    assert [(m.key(), json.loads(m.value())["k"]) for m in broker.read(topic)] == [(b"7", 7), (b"NA", "NA")]


def test_sigterm_commits_what_was_read(broker):
    topic = broker.topic()
    broker.produce(topic, line(30_000))
    with Worker(broker, "y ~ gaussian(x, -3, 3, 300)", topic) as worker:
        wait_for(lambda: worker.wait_ready().metric("streamfit_model_rows") > 0, every=0.01)
    read = broker.inspect(topic)["read"]
    assert 0 < read == broker.committed(topic) == len(broker.predictions(topic))


def test_workers_converge_on_one_fit_with_categories_and_a_half_life(broker):
    topic, rows, now = broker.topic(3), sorted(houses(3000), key=lambda row: row["city"]), int(1000 * time.time())
    ages, flags = np.random.default_rng(0).integers(0, 3_600_000, 3000), ("--half-life", "20m", "--optimizer", "none")
    with Worker(broker, HOUSES, topic, *flags) as first, Worker(broker, HOUSES, topic, *flags) as second:
        wait_for(lambda: sorted(w.wait_ready().metric("streamfit_partitions") for w in (first, second)) == [1, 2])
        broker.produce(topic, rows, partition=lambda i, _: i // 1000, timestamp=lambda i, _: now - int(ages[i]))
        for worker in (first, second):
            worker.metric("streamfit_model_rows", settle=3000)
            fit = assert_exact(
                json.loads(fetch(f"{worker.url}/model")[1])["models"][0], HOUSES, rows, 0.5 ** (ages / 1_200_000)
            )
            served = json.loads(fetch(f"{worker.url}/predict", json.dumps(rows[::300]).encode())[1])
            np.testing.assert_allclose([answer["prediction"] for answer in served], fit.fittedvalues[::300], rtol=0.005)
        assert sum(worker.metric("streamfit_rows_learned_total") for worker in (first, second)) == 3000


def test_a_backlog_expires_nothing_merely_because_one_topic_is_faster(broker):
    orders, topic, labels = Orders(60_000, keys=2), broker.topic(2), broker.topic(2)
    start, padding = int(1000 * time.time()) - 70_000_000, {"padding": "x" * 300}
    for name, made in ((topic, orders.inputs), (labels, orders.labels)):
        records = [record | padding if name == topic and isinstance(record, dict) else record for _, record, _ in made]
        broker.produce(
            name,
            records,
            partition=lambda i, _, m=made: int(m[i][0][1:]),
            timestamp=lambda i, _, m=made: start + 1000 * m[i][2],
        )
    with Worker(broker, FORMULA, topic, "--labels", labels, "--label-wait", "2m", "--label-memory", "100kB") as worker:
        worker.wait_done(labels)
    orders.judge(broker.inspect(topic), broker.predictions(topic), len(broker.rejects(topic)), keyed=False)


@pytest.mark.parametrize("odd", ["old labels", "a row far ahead", "a label far ahead"])
def test_on_a_backlog_labels_meet_their_rows_whatever_their_timestamps(broker, odd):
    rows, now = [row | {"id": i} for i, row in enumerate(line(5000))], int(1000 * time.time())
    topic, labels, start = broker.topic(), broker.topic(), now - 60_000 * 5000  # a row a minute, for 3.5 days
    shift = -30 * 86_400_000 if odd == "old labels" else 5000
    broker.produce(
        topic,
        [row | {"y": None} for row in rows],
        timestamp=lambda i, _: now if (i, odd) == (9, "a row far ahead") else start + 60_000 * i,
    )
    broker.produce(
        labels,
        [{"id": row["id"], "y": row["y"]} for row in rows],
        timestamp=lambda i, _: now if (i, odd) == (9, "a label far ahead") else start + 60_000 * i + shift,
    )
    with Worker(broker, "y ~ x", topic, "--labels", labels, "--label-memory", "100kB") as worker:
        worker.wait_done(labels)
    report = broker.inspect(topic)
    assert (report["labels"]["matched"], report["rejected"]) == (5000, 0)


def test_inspect_waits_for_a_service_that_is_starting_and_says_when_none_has_run(broker):
    topic = broker.topic()
    with Worker(broker, "y ~ x", topic) as worker:
        assert broker.inspect(topic)["read"] == 0
        worker.wait_ready()
    said = broker.command("inspect", topic + "x", status=1).stderr
    assert f"{topic}x has not run yet" in said and f"Did you mean {topic}?" in said


def test_lag_counts_what_an_open_transaction_holds_back(broker):
    topic = broker.topic()
    upstream = Producer(broker.config | {"transactional.id": topic, "transaction.timeout.ms": 300_000})
    upstream.init_transactions()
    with Worker(broker, "y ~ x", topic) as worker:
        upstream.begin_transaction()
        upstream.produce(topic, json.dumps(line(1)[0]))
        upstream.flush()
        broker.produce(topic, line(500))
        worker.metric("streamfit_consumer_lag", settle=501)
        assert worker.wait_ready().metric("streamfit_rows_read_total") == 0
        upstream.commit_transaction()
        worker.metric("streamfit_rows_read_total", settle=501)
        worker.metric("streamfit_consumer_lag", settle=0)


def test_keys_are_found_merged_if_split_and_withdrawn_when_they_expire(broker):
    topic, now = broker.topic(2), int(1000 * time.time())
    rows = [
        row | {"k": k}
        for k, noise in (("calm", 0.1), ("wild", 9), ("split", 1), ("old", 1))
        for row in line(200, noise=noise)
    ]
    rows.sort(key=lambda row: row["k"] != "old")
    with Worker(broker, "y ~ x", topic, "--key", "k", "--key-ttl", "1h") as worker:
        broker.produce(
            topic, rows[:200], key=lambda *_: "old", partition=lambda *_: 0, timestamp=lambda *_: now - 9_000_000
        )
        wait_for(lambda: worker.wait_ready() and latest_reports(broker, topic).get("old"))
        broker.produce(
            topic, rows[200:], key=lambda _, row: row["k"], partition=lambda i, row: i % 2 * (row["k"] == "split")
        )
        broker.produce(topic, rows[:1])
        worker.wait_done()
    reports = latest_reports(broker, topic)
    assert reports["old"] is None and reports["wild"]["rows"] == 200
    assert [reject["reason"] for reject in broker.rejects(topic)] == ["no_key"]
    assert [model["key"] for model in broker.inspect(topic, "--worst", 2)["models"]] == ["wild", "split"]
    (split,) = broker.inspect(topic, "--key", "split")["models"]
    assert_exact(split, "y ~ x", [row for row in rows if row["k"] == "split"])
    assert split["partitions"] == [0, 1] and "is split over partitions" in broker.command("inspect", topic).stdout
    assert "\n\nKey wild\n" in broker.command("inspect", topic, "--worst", 1).stdout
    assert "Did you mean wild?" in broker.command("inspect", topic, "--key", "wlid", status=1).stderr


@pytest.mark.parametrize("keyed", [[], ["--key", "kind"]], ids=["one model", "keys"])
def test_a_saved_first_half_and_a_second_half_through_kafka_make_the_whole(broker, tmp_path, keyed):
    topic, rows, saved = broker.topic(3), houses(2000), tmp_path / "model"
    for i in range(4):
        pd.DataFrame(rows[250 * i : 250 * (i + 1)]).to_parquet(tmp_path / f"part-{i}.parquet")
    streamfit("replay", tmp_path / "part-*.parquet", HOUSES, "--save", saved, *keyed)
    where = {"key": lambda _, row: row["kind" if keyed else "city"]}
    broker.produce(topic, rows[:1000], **where)  # the history is in the topic too, and must not count again
    flags = "--init", saved, "--start", "latest", *keyed
    with Worker(broker, HOUSES, topic, *flags) as first, Worker(broker, HOUSES, topic, *flags) as second:
        first.wait_ready(), second.wait_ready()
        broker.produce(topic, rows[1000:1500], **where)
        first.wait_done()
    saved.unlink()  # once there is state, the file is not even read
    broker.produce(topic, rows[1500:], **where)
    with Worker(broker, HOUSES, topic, *flags) as third:
        third.wait_done()
    report, answers = broker.inspect(topic, "--save", saved), broker.predictions(topic)
    assert len(answers) == 1000 and min(answer["rows"] for answer in answers) > 250
    loaded = Regressor.load(saved)
    for model, again in zip(report["models"], loaded.report()["models"], strict=True):
        assert_exact(model, HOUSES, [row for row in rows if model["key"] in (None, row["kind"])])
        np.testing.assert_allclose(figures(again), figures(model), rtol=1e-11)
    assert np.mean([abs(loaded.predict_one(row) - row["price"]) for row in rows[:200]]) < 45


def test_a_new_formula_can_run_beside_the_old_and_share_its_topic(broker):
    topic = broker.topic()
    broker.produce(topic, line(100))
    with (
        Worker(broker, "y ~ x", topic) as old,
        Worker(
            broker, "y ~ poly(x, 2)", topic, "--predictions-topic", f"{topic}.predictions", name=f"{topic}-v2"
        ) as new,
    ):
        old.wait_done(), new.wait_done()
    assert sorted(answer["model"] for answer in broker.predictions(topic)) == [topic] * 100 + [f"{topic}-v2"] * 100


def test_check_tries_everything_and_changes_nothing(broker):
    topic = broker.topic(2)
    broker.produce(topic, [*houses(50), b"{"])
    passed = broker.command("check", topic, HOUSES, "--input", topic).stdout
    assert (
        "Can create" in passed
        and "50 learned" in passed
        and "1 rejected as bad_json" in passed
        and "FAIL" not in passed
    )
    assert [name for name in broker.admin.list_topics().topics if name.startswith(topic)] == [topic]
    broker.topic(name=f"{topic}.state")
    failed = broker.command("check", topic, "price ~ sise + age", "--input", topic, status=1).stdout
    assert "Set it to compact" in failed and "Did you mean size?" in failed


def test_check_works_on_a_cluster_that_has_never_had_a_group(needs, tmp_path):
    needs("java", "mvn")
    with Broker(tmp_path) as new:
        assert "FAIL" not in new.command("check", "n", "y ~ x", "--input", new.topic()).stdout


def test_a_setup_that_cannot_work_is_refused_in_one_message(broker):
    topic, labels = broker.topic(2), broker.topic(3)
    assert f"no topic {topic}x. Did you mean {topic}?" in Worker(broker, "y ~ x", topic + "x").refusal()
    assert "give both the same number" in Worker(broker, "y ~ x", topic, "--labels", labels).refusal()
    broker.topic(name=f"{topic}.state")
    assert "cleanup.policy=delete, so Kafka would delete saved state" in Worker(broker, "y ~ x", topic).refusal()


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_batch_that_unpacks_past_the_limit_is_rejected_and_the_stream_goes_on(broker, compression):
    topic, rows = broker.topic(config={"max.message.bytes": 5_000_000}), line(40)
    one_batch = {"batch.size": 900_000_000, "message.max.bytes": 900_000_000, "linger.ms": 20_000}
    broker.produce(topic, rows[:20])
    padded = [b'{"x": 1, "y": 1}' + b" " * 5_000_000] * 30
    broker.produce(topic, padded, config=one_batch | {"compression.type": compression})
    broker.produce(topic, rows[20:])
    with Worker(broker, "y ~ x", topic) as worker:
        worker.wait_done()
    assert [(r["reason"], int(r["offset"])) for r in broker.rejects(topic)] == [("too_large", i) for i in range(20, 50)]
    assert [answer["offset"] for answer in broker.predictions(topic)] == [*range(20), *range(50, 70)]
    assert_exact(broker.inspect(topic)["models"][0], "y ~ x", rows)
