"""What each released format stored still opens whole. Run as a module, this stores the present format's samples."""

import gzip
import json
import random
from pathlib import Path

import pytest
from streamfit import Regressor
from streamfit.node.observer import Observer
from streamfit.settings import ModelSettings
from streamfit.state import model_file
from streamfit.transport.kafka.options import Running, Topics
from streamfit.transport.kafka.store.checkpoints import Checkpoints
from streamfit.transport.kafka.store.manifest import establish
from streamfit.transport.kafka.store.state import Viewer
from streamfit.transport.kafka.worker.loop import work
from streamfit.transport.kafka.worker.service import Service

from tests.support.engine import Run, assert_exact
from tests.support.simulation import Client, Entry, Immediate, Transaction, World

FIXTURES, TOPICS = Path(__file__).parents[1] / "fixtures", Topics(input=("in",))
RELEASED = [1, 2]
FORMULA = "y ~ x + C(shop)"
SETTINGS = ModelSettings(FORMULA, key="k", optimizer="minibatch", label_memory="1GB")
ROWS = [{"id": i, "k": "ab"[i % 2], "x": i * 37 % 101 / 10, "shop": i % 3, "y": i * i % 17 / 4} for i in range(150)]
# A history of 50 rows, 50 learned from the topic, and 50 that wait for their labels.
INPUT = ROWS[50:100] + [row | {"y": None} for row in ROWS[100:]]


def serve(world, records, history=None):
    client = Client(world)
    for record in records:
        world.produce(("in", 0), b"k", record, 1000)
    origin = establish(client, TOPICS, SETTINGS, Running(), lambda: history)
    timing = {"clock": lambda: world.now, "wall_clock": lambda: 1e9, "sleep": lambda _: None}
    until = world.now + 20
    for _ in work(
        Service(client, TOPICS, SETTINGS, Running(), origin, Observer(), **timing, new_executor=Immediate),
        lambda: world.now > until,
    ):
        pass
    viewer = Viewer(client, TOPICS)
    viewer.refresh()
    return viewer


def assert_fits(report, rows):
    assert [model["key"] for model in report["models"]] == ["a", "b"]
    for model in report["models"]:
        assert_exact(model, FORMULA, [row for row in rows if row["k"] == model["key"]])


@pytest.mark.parametrize("version", RELEASED)
def test_a_stored_state_topic_resumes_with_its_history_waiting_rows_and_checkpoints(version):
    world = World(random.Random(0), 1)
    for topic, key, value in json.loads(gzip.decompress((FIXTURES / f"format-{version}.topics.json.gz").read_bytes())):
        world.logs[topic, 0].append(Entry(key.encode(), value and bytes.fromhex(value), Transaction("committed")))
    viewer = serve(world, INPUT + [{"id": row["id"], "y": row["y"]} for row in ROWS[100:]])
    report = viewer.global_model().report()
    assert_fits(report, ROWS)
    assert (report["read"], report["labels"]["matched"], world.committed("in.predictions")) == (150, 50, [])
    assert (
        Checkpoints(Client(world), "in.checkpoints").read(0, viewer.progress()[0].checkpoints[0]).settings == SETTINGS
    )


@pytest.mark.parametrize("version", RELEASED)
def test_a_stored_model_file_goes_on_learning(version):
    model = Regressor.load(FIXTURES / f"format-{version}.model")
    for row in ROWS[100:]:
        model.learn_one(row, row["y"])
    assert_fits(model.report(), ROWS)


def test_names_that_format_1_spelled_otherwise_still_match():
    model = Regressor.load(FIXTURES / "format-1-spellings.model")
    model.learn_one({"open": "True", "city": "Orle\u0301ans"}, 0)
    (report,) = model.report()["models"]
    assert (report["rows"], [c["term"] for c in report["coefficients"]]) == (21, ["Intercept", "C(open)[T.true]"])


if __name__ == "__main__":
    world = World(random.Random(0), 1)
    viewer = serve(world, INPUT, Run(FORMULA, ROWS[:50], key="k").node.global_model.merged())
    world.compact(("in.state", 0))
    stored = [
        (t, e.key.decode(), e.value and e.value.hex())
        for t in ("in.state", "in.checkpoints")
        for e in world.committed(t)
    ]
    with open(FIXTURES / f"format-{model_file.FORMAT}.topics.json.gz", "xb") as file:
        file.write(gzip.compress(json.dumps(stored).encode(), mtime=0))
    with open(FIXTURES / f"format-{model_file.FORMAT}.model", "xb") as file:
        file.write(model_file.dump(viewer.global_model().merged()))
