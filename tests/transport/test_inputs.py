"""Several input topics in one service. test_simulation.py has them under faults, and test_merging.py their order."""

import json
import random
import time
from collections import Counter

import click
import numpy as np
import pytest
from streamfit.cli.main import cli as group
from streamfit.errors import StreamfitError
from streamfit.formats.headers import header
from streamfit.native.texts import Texts
from streamfit.node.commands import Command
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.options import Running, Topics

from tests.engine.test_changes import event
from tests.support.engine import assert_exact, line
from tests.support.kafka import Worker
from tests.support.simulation import World
from tests.test_docs import blocks
from tests.transport.test_simulation import Simulation

BOTH = Topics("in", ("in", "more"))
ROWS = [row | {"id": i} for i, row in enumerate(line(200))]


def send(world, topic, records, partition=0, key=None):
    for record in records:
        world.produce((topic, partition), key, record, 1000)


def serve(records, topics=BOTH, **settings):
    """Each (topic, records) is processed before the next is sent."""
    simulation = Simulation(World(random.Random(0), 1), ModelSettings("y ~ x", **settings), topics=topics)
    for topic, some in records:
        send(simulation.world, topic, some)
        simulation.finish_input()
    return simulation


def rejects(world):
    """(reason, topic, offset, record) of each."""
    entries = world.committed("in.rejects")
    sections = Texts.of([entry.headers for entry in entries])
    columns = [header(sections, name).tolist() for name in ("reason", "topic", "offset")]
    return [(r.decode(), t.decode(), int(o), e.value) for r, t, o, e in zip(*columns, entries, strict=True)]


@pytest.mark.parametrize(
    ("flags", "variable", "config"),
    [("--input b --input a --input b", "c", ""), ("", "b,a", ""), ("", "a b", ""), ("", "", 'input = ["b", "a"]')],
)
def test_inputs_come_from_flags_a_variable_or_a_file_in_any_order(flags, variable, config, monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMFIT_INPUT", variable)
    (tmp_path / "service.toml").write_text(config)
    arguments = ["y ~ x", "--config", str(tmp_path / "service.toml"), *flags.split()]
    values = group.commands["run"].make_context("run", arguments, click.Context(group)).params
    assert Topics("n", values["input"]).inputs == ("a", "b")


def test_several_inputs_need_a_name(cli):
    assert "name the service with --name" in cli("run", "y ~ x", "--input", "a", "--input", "b", status=2)


@pytest.mark.parametrize("spell", [lambda op, row: row, event])
def test_each_topic_has_its_own_ids(spell):
    """Both number their rows from 0, and all wait at once."""
    tables = {"in": ROWS[:100], "more": [row | {"id": row["id"] - 100} for row in ROWS[100:]]}
    features = [(topic, [spell("c", row | {"y": None}) for row in rows]) for topic, rows in tables.items()]
    labels = [
        (topic, [event("u", row) if spell is event else {"id": row["id"], "y": row["y"]} for row in rows])
        for topic, rows in tables.items()
    ]
    simulation = serve(features + labels)
    assert_exact(simulation.stop()["models"][0], "y ~ x", ROWS)
    assert not rejects(simulation.world)


def test_with_updates_one_topic_corrects_another_and_a_score_names_the_row():
    wrong = [row | {"y": None if row["id"] == 7 else row["y"] + 0.1} for row in ROWS]
    topics = Topics("in", ("in", "more"), publish_scores="all")
    simulation = serve([("in", [b"{"] * 3), ("more", wrong), ("in", ROWS)], topics, updates=True)
    assert_exact(simulation.stop()["models"][0], "y ~ x", ROWS)
    scores = [json.loads(entry.value) for entry in simulation.world.committed("in.scores")]
    assert [(score["topic"], score["offset"]) for score in scores if score["id"] == 7] == [("more", 7)]


def test_a_reject_names_its_topic_and_offset_also_after_it_has_waited():
    waiting = {"id": "w", "x": 1}
    first = [("in", [*ROWS[:30], b"bad"]), ("more", [{"id": "l", "y": 1}, b"worse", waiting])]
    simulation = serve(first)
    simulation.stop()
    send(simulation.world, "more", [waiting])
    simulation.finish_input()
    assert rejects(simulation.world) == [
        ("bad_json", "in", 30, b"bad"),
        ("bad_json", "more", 1, b"worse"),
        ("duplicate", "more", 2, b'{"id":"w"}'),
    ]


def test_a_key_learns_from_a_topic_whose_offsets_are_far_behind_and_not_from_before_its_reset():
    keyed = [row | {"k": "a" if row["id"] < 100 else "b"} for row in ROWS]
    features, labels = [row | {"y": None} for row in keyed], [{"id": row["id"], "y": row["y"]} for row in keyed]
    simulation = serve([("in", keyed[:110] + features[110:120])], key="k")
    simulation.give(Command("reset", 1, "b"))
    for topic, records in ("more", keyed[120:130] + features[130:]), ("in", labels[110:120]), ("more", labels[130:]):
        send(simulation.world, topic, records)
        simulation.finish_input()
    assert_exact(simulation.stop()["models"][1], "y ~ x", ROWS[120:])
    assert Counter(found[:2] for found in rejects(simulation.world)) == {("unmatched", "in"): 10}


@pytest.mark.parametrize(("option", "learned"), [("start", slice(120, None)), ("publish_from", slice(None))])
def test_each_topic_begins_at_its_own_end(option, learned):
    world = World(random.Random(0), 1)
    send(world, "in", ROWS[:100]), send(world, "more", [*ROWS[100:120], b"bad"])
    simulation = Simulation(world, ModelSettings("y ~ x"), Running(**{option: "latest"}), topics=BOTH)
    send(world, "in", ROWS[120:150]), send(world, "more", ROWS[150:])
    simulation.finish_input()
    assert_exact(simulation.stop()["models"][0], "y ~ x", ROWS[learned])
    assert sorted(found["id"] for found in simulation.predictions()) == list(range(120, 200)) and not rejects(world)


def test_a_service_keeps_its_inputs():
    manifest = serve([]).manifest
    manifest.check(Topics("in", ("more", "in")), manifest.settings)
    for inputs in ("in",), ("in", "more", "most"):
        with pytest.raises(StreamfitError, match=r"reads in and more\. A service keeps its inputs"):
            manifest.check(Topics("in", inputs), manifest.settings)


@pytest.mark.long
def test_topics_of_different_sizes_are_answered_once_across_a_kill_and_new_partitions(broker, cli):
    small, large = broker.topic(1), broker.topic(2)
    name, rows = broker.fresh_name(), [row | {"id": i, "z": i % 5} for i, row in enumerate(line(900))]
    where, sent = ("--brokers", broker.address, "--input", small, "--input", large, "--name", name), {}
    for flag in ("--key", "k"), ("--updates",):
        assert "so give both the same number" in cli("run", "y ~ x", *where, *flag, "--http", "off", status=1)

    def produce(some, counts):
        for index, (topic, count) in enumerate(zip((small, large), counts, strict=True)):
            own, ends = some[index::2], broker.ends(topic)
            broker.produce(topic, own, partition=lambda i, _, count=count: i % count)
            sent.update({row["id"]: (topic, i % count, ends[i % count] + i // count) for i, row in enumerate(own)})

    def start():
        return Worker(broker, "y ~ x + z", small, "--input", large, name=name)

    produce(rows[:300], (1, 2))
    with Worker(broker, "y ~ x", large) as old:
        with start() as worker:
            worker.wait_done(large)
            produce(rows[300:600], (1, 2))
            worker.kill()
        with start() as worker:
            worker.wait_done(large)
            broker.add_partitions(small, 3)
            produce(rows[600:], (3, 2))
            worker.wait_done(large)
            worker.metric("streamfit_consumer_lag", settle=0)
        old.wait_done()
    answers = broker.predictions(name)
    assert sorted((a["id"], (a["topic"], a["partition"], a["offset"])) for a in answers) == sorted(sent.items())
    assert_exact(cli("inspect", *where, "--json")["models"][0], "y ~ x + z", rows)

    exec(blocks("operations.md", "python"), defined := {})
    assert list(defined["without_repeats"](answers + answers[100:])) == answers

    for new, other in (name, old.name), (old.name, name):
        report = cli("inspect", "--brokers", broker.address, "--name", new, "--against", other, "--json")
        by_id = [{a["id"]: a["prediction"] for a in broker.predictions(each)} for each in (new, other)]
        ids = [row["id"] for row in rows[1::2] if all(each[row["id"]] is not None for each in by_id)]
        assert report["rows"] == len(ids)
        assert report["new_rmse"] == pytest.approx(np.sqrt(np.mean([(by_id[0][i] - rows[i]["y"]) ** 2 for i in ids])))


@pytest.mark.long
def test_a_backlog_of_two_inputs_meets_its_labels_in_little_memory(broker, cli):
    """Each input is larger than its buffer, and the rows of one alone would overflow --label-memory."""
    topics, names = [broker.topic(2) for _ in range(3)], [broker.fresh_name() for _ in range(2)]
    rows = [row | {"id": i, "k": str(i // 2 % 4), "note": 400 * "-"} for i, row in enumerate(line(60_000))]
    features, labels = [row | {"y": None} for row in rows], [{"id": row["id"], "y": row["y"]} for row in rows]
    start = int(1000 * time.time()) - len(rows)
    for topic, records in zip(topics, (features[::2], features[1::2], labels), strict=True):
        broker.produce(
            topic,
            records,
            key=lambda _, record: rows[record["id"]]["k"],
            partition=lambda _, record: record["id"] // 2 % 2,
            timestamp=lambda _, record: start + record["id"] + 20 * ("x" not in record),
        )
    flags = "--input", topics[1], "--labels", topics[2], "--label-memory", "2MB"
    for name, more in zip(names, (("--key", "k"), ()), strict=True):
        with Worker(broker, "y ~ x", topics[0], *flags, *more, name=name) as worker:
            worker.wait_done(*topics[1:])
    report = broker.inspect(names[0])
    assert (report["rejected"], report["labels"]["matched"]) == (0, len(rows))
    for model in report["models"]:
        assert_exact(model, "y ~ x", [row for row in rows if row["k"] == model["key"]])
    compared = cli("inspect", "--brokers", broker.address, "--name", names[0], "--against", names[1], "--json")
    assert compared["rows"] > len(rows) - 100  # the first have no prediction
