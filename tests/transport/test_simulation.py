"""The real worker loop under seeded faults, commands, quotas and deleted topics. No broker."""

import contextlib
import json
import logging
import os
import random
from collections import Counter

import pytest
from streamfit.errors import StreamfitError
from streamfit.node.commands import Command
from streamfit.node.observer import Observer
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.options import Running, Topics
from streamfit.transport.kafka.ports import Interrupted
from streamfit.transport.kafka.store.checkpoints import Checkpoints
from streamfit.transport.kafka.store.manifest import establish
from streamfit.transport.kafka.store.state import Viewer
from streamfit.transport.kafka.worker import budget, intake
from streamfit.transport.kafka.worker.loop import work
from streamfit.transport.kafka.worker.service import Service

from tests.support.engine import Run, assert_exact, line
from tests.support.orders import FORMULA, Orders
from tests.support.simulation import Client, Crash, Immediate, World

TOPICS = Topics(input=("in",), labels="labels")
# In the last, labels come on their rows' topics, and the first topic has fewer partitions.
LAYOUTS = TOPICS, TOPICS, Topics("in", ("in", "more"), "labels"), Topics("in", ("in", "more"))
CONTROL, UNLIMITED = TOPICS.own["control"], float("inf")
SCHEDULES = int(os.environ.get("SCHEDULES", 400))
FAULTS = {"none": 500, "crash": 1.5, "error": 1.5, "freeze": 1.5, "compact": 3, "throttle": 1, "delete": 0.5}


class Troubles(Observer):
    trouble = None

    def troubled(self, cause):
        self.trouble = cause


class Simulation:
    def __init__(self, world, settings, running=None, history=None, topics=TOPICS):
        self.world, self.settings, self.options = world, settings, running or Running()
        self.topics, self.manifest = topics, establish(Client(world), topics, settings, self.options, lambda: history)
        self.viewer, self.observer = Viewer(Client(world), TOPICS), Troubles()
        self.workers, self.running, self.stopping = {}, set(), False

    def start(self):
        world, client = self.world, Client(self.world)
        service = Service(
            *(client, self.topics, self.settings, self.options, self.manifest, self.observer),
            state_id="in.state-0",
            prepare_topics=lambda: world.create(*TOPICS.own.values()),
            clock=lambda: world.now,
            wall_clock=lambda: 1e9 + world.now,
            sleep=lambda _: None,
            new_executor=Immediate,
            in_background=self.in_background,
        )
        self.workers[client] = work(service, lambda: self.stopping)

    def in_background(self, chore):
        self.check_health = chore
        return contextlib.nullcontext()

    def step(self):
        if not (idle := [client for client in self.workers if client not in self.running]):
            return
        self.running.add(client := self.world.random.choice(idle))
        try:
            next(self.workers[client])
        except BaseException as ending:
            del self.workers[client]
            self.world.evict(client)
            if not isinstance(ending, Crash | StopIteration):
                raise
        finally:
            self.running.remove(client)

    def progress(self):
        meddle, self.world.meddle = self.world.meddle, lambda client: None
        self.viewer.refresh()
        self.world.meddle = meddle
        return self.viewer.progress()

    def work_until(self, condition):
        for _ in range(2000):
            if not self.workers:
                self.start()
            for _ in range(5):
                self.step()
            if condition(self.progress()):
                return
        raise AssertionError("the workers are stuck")

    def finish_input(self):
        total = sum(len(log) for (topic, _), log in self.world.logs.items() if topic in self.topics.sources)
        self.work_until(lambda progress: sum(sum(found.offsets.values()) for found in progress.values()) == total)

    def give(self, command):
        """As an operator would: again, if the control topic is deleted before every partition has obeyed."""
        world, given = self.world, {}

        def obeyed(progress):
            topic_id = f"{CONTROL}-{world.incarnations[CONTROL]}"
            if topic_id not in given and CONTROL not in world.missing:
                given[topic_id] = len(world.logs[CONTROL, 0])
                world.produce((CONTROL, 0), None, command.encode(), 0)
            done = [p.topic_ids[CONTROL] == topic_id and p.command > given[topic_id] for p in progress.values()]
            return sum(done) == world.partitions

        self.work_until(obeyed)

    def stop(self):
        self.stopping = True
        while self.workers:
            self.step()
        self.stopping = False
        self.progress()
        return self.viewer.global_model().report()

    def predictions(self):
        return [json.loads(entry.value) for entry in self.world.committed("in.predictions")]


class Schedule(Simulation):
    def __init__(self, seed):
        self.random, self.faults, self.orders = random.Random(seed), Counter(), Orders(160, seed)
        topics, key = LAYOUTS[seed % len(LAYOUTS)], self.random.choice([None, "k"])
        running = Running(checkpoint_every=self.random.choice(["10s", "1h"]))
        world = World(self.random, self.random.randint(1, 4))
        if not topics.labels and not key:
            world.fewer_partitions["in"] = self.random.randint(1, world.partitions)
        super().__init__(world, ModelSettings(FORMULA, key=key), running, topics=topics)
        self.expendable = ["control", "models", "checkpoints"]

    def meddle(self, client):
        fault = self.random.choices(list(FAULTS), list(FAULTS.values()))[0]
        self.faults[fault] += 1
        if fault == "crash":
            client.dead = True
            raise Crash
        if fault == "error":
            raise Interrupted("connection lost")
        if fault == "freeze":  # in mid-request, while the others evict it and carry on
            self.world.evict(client)
            for _ in range(self.random.randrange(25)):
                self.step()
        if fault == "compact":
            self.world.compact((TOPICS.own["state"], self.random.randrange(self.world.partitions)))
        if fault == "throttle":
            self.world.quota = self.random.choice([300, 3000, UNLIMITED])
        if self.random.random() < 0.01:
            self.world.quota = UNLIMITED
        if fault == "delete":
            self.world.delete(topic := TOPICS.own[self.random.choice(self.expendable)])
            if self.random.random() < 0.5:
                self.world.create(topic)

    def produce(self, topic, key, record, at):
        if topic != self.topics.labels:
            number = record["id"] // 2 if isinstance(record, dict) else at
            topic = self.topics.inputs[number % 3 % len(self.topics.inputs)]
        tp = topic, int(key[1:]) % Client(self.world).partitions(topic)
        self.world.produce(tp, key.encode(), record, 1000 + at)

    def feed(self, due):
        while due:
            for at, topic, key, record in [due.pop(0) for _ in range(min(len(due), self.random.randrange(14)))]:
                self.produce(topic, key, record, at)
            if len(self.workers) < self.random.choice([1, 1, 1, 1, 3]):
                self.start()
            self.step()

    def undo_wrong_rows(self, how):
        """Sends rows that must leave no trace in the fit, between two commands. Returns their ids."""
        self.expendable.remove("checkpoints")
        self.finish_input()
        at = int(1000 * (1e9 + self.world.now)) + 1
        # The reset of an unknown key changes nothing, but takes a checkpoint.
        self.give(Command("reset", at, "nobody") if how == "rollback" else Command("pause", at))
        wrong = [row | {"id": -1 - row["id"], "y": row["y"] + 0.5} for row in self.orders.rows[:20]]
        for row in wrong:
            self.produce("in", row["k"], row, 80)
        self.finish_input()
        checkpoints = {str(partition): at for partition in range(self.world.partitions)}
        self.give(Command("rollback", at + 1, None, checkpoints) if how == "rollback" else Command("resume", at + 1))
        return [row["id"] for row in wrong]

    def run(self):
        world, streams = self.world, (("in", self.orders.inputs), ("labels", self.orders.labels))
        due = [(at, topic, key, record) for topic, made in streams for key, record, at in made]
        due.sort(key=lambda item: item[0])
        world.meddle = self.meddle
        self.feed(due[:120])
        command = self.random.choice([None, None, "rollback", "pause"])
        wrong = self.undo_wrong_rows(command) if command else []
        self.faults[command] += 1
        self.feed(due[120:])
        world.meddle, world.quota = lambda client: None, UNLIMITED
        self.finish_input()
        report, predictions = self.stop(), self.predictions()
        assert sorted(found["id"] for found in predictions if found["id"] < 0) == sorted(wrong)
        for found in predictions:
            answered = world.logs[found.get("topic", "in"), found["partition"]][found["offset"]]
            assert json.loads(answered.value)["id"] == found["id"]
        right, rejected = [found for found in predictions if found["id"] >= 0], len(world.committed("in.rejects"))
        self.orders.judge(report, right, rejected, self.settings.key, len(wrong), len(wrong) * (command == "rollback"))
        if self.random.random() < 0.3:
            self.lose(self.random.choice([self.topics.inputs[-1], "in.state"]))
        return self.faults

    def lose(self, topic):
        """Workers must stop, and publish nothing more, when a topic that they cannot do without is made anew."""
        published = self.predictions()
        self.start()
        for _ in range(self.random.randrange(20)):
            self.step()
        self.world.delete(topic)
        self.world.create(topic)
        for row in 3 * self.orders.rows:
            self.produce("in", row["k"], row, 500)
        with pytest.raises(StreamfitError, match="made anew"):
            for _ in range(200):
                self.step()
        if topic == "in.state":
            self.world.logs[topic, 0].clear()  # of aborted records, which a new worker would wait on
            with pytest.raises(StreamfitError, match="publish every prediction again"):
                establish(Client(self.world), TOPICS, self.settings, Running(), lambda: None)
        assert self.predictions() == published
        self.faults["lose"] += 1


@pytest.mark.parametrize(
    "first", [0, 50, *(pytest.param(first, marks=pytest.mark.long) for first in range(100, SCHEDULES, 50))]
)
def test_no_schedule_loses_or_repeats_anything(first, caplog, monkeypatch):
    caplog.set_level(logging.ERROR)
    for name, size in {"_LEAST_BYTES": 2000, "_FIRST_BYTES": 20_000, "_LOT_BYTES": 2000}.items():
        monkeypatch.setattr(budget, name, size)  # so that even these small models are spread over transactions
    if first % 100:
        monkeypatch.setattr(intake, "_BACKLOG", 10)  # so that the worker reads ahead, and commits seldom
    faults = Counter()
    for seed in range(first, first + 50):
        print("seed", seed)
        faults += Schedule(seed).run()
    assert min(faults[kind] for kind in FAULTS) > 10 and min(faults[k] for k in ("rollback", "pause", "lose")) > 3


@pytest.mark.parametrize("quota", [5_000, 50_000])
@pytest.mark.parametrize("backlog", [100, intake._BACKLOG])
def test_a_backlog_gets_through_a_quota_that_is_imposed_in_mid_stream(quota, backlog, monkeypatch):
    monkeypatch.setattr(intake, "_BACKLOG", backlog)
    world, rows = World(random.Random(0), 1), line(9000)
    simulation = Simulation(world, ModelSettings("y ~ x"))
    for part in (rows[:3000], rows[3000:]):
        for row in part:
            world.produce(("in", 0), None, row, 1000)
        simulation.finish_input()
        world.quota = quota
    assert simulation.observer.trouble is None
    assert_exact(simulation.stop()["models"][0], "y ~ x", rows)
    assert [found["offset"] for found in simulation.predictions()] == list(range(9000))


def test_a_budget_grows_within_a_transaction_but_not_before_one_has_been_committed(monkeypatch):
    monkeypatch.setattr(intake, "_BACKLOG", 100)
    monkeypatch.setattr(budget, "_FIRST_BYTES", 50_000)
    world = World(random.Random(0), 1)
    simulation = Simulation(world, ModelSettings("y ~ x"))
    for row in line(9000):
        world.produce(("in", 0), None, row, 1000)
    simulation.finish_input()
    sizes = list(Counter(id(entry.transaction) for entry in world.committed("in.predictions")).values())
    assert sum(sizes) == 9000 and sizes[0] < 500 and max(sizes[:3]) > 2000


def test_a_checkpoint_and_a_rollback_that_take_minutes_under_a_quota_are_spread_over_transactions():
    world, rows = World(random.Random(0), 1), [row | {"k": f"{i % 2500:0100}"} for i, row in enumerate(line(7500))]
    simulation = Simulation(world, ModelSettings("y ~ x", key="k"))
    for row in rows:
        world.produce(("in", 0), row["k"].encode(), row, 1000)
    simulation.finish_input()
    before = [model["coefficients"] for model in simulation.stop()["models"]]
    world.quota, world.now = 7000, world.now + 3600
    simulation.work_until(lambda progress: len(progress[0].checkpoints) == 2)
    at = simulation.progress()[0].checkpoints[1]
    assert len(Checkpoints(Client(world), "in.checkpoints").read(0, at).keys()) >= 2500
    assert sum(len(entry.value) for entry in world.committed("in.checkpoints")) > 60 * world.quota
    simulation.give(Command("reset", at + 1))
    assert simulation.stop()["models"] == []
    simulation.give(Command("rollback", at + 2, None, {"0": at}))
    assert [model["coefficients"] for model in simulation.stop()["models"]] == before


def test_a_first_model_that_takes_minutes_under_a_quota_is_stored_in_parts():
    world, rows = World(random.Random(0), 1), [row | {"k": f"k{i % 500}"} for i, row in enumerate(line(2000))]
    world.quota, history = 1000, Run("y ~ x", rows, key="k").node.global_model.merged()
    simulation = Simulation(world, history.settings, history=history)
    assert world.now > 60 and len(simulation.stop()["models"]) == 500


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("actions", [["pause"], ["pause", "resume"]])
@pytest.mark.parametrize("is_made_anew", [False, True])
def test_a_new_partition_is_paused_like_the_others_though_the_command_is_gone(key, actions, is_made_anew):
    world = World(random.Random(0), 1)
    simulation = Simulation(world, ModelSettings("y ~ x", key=key))
    for action in actions:
        simulation.give(Command(action, 1))
    simulation.stop()
    if is_made_anew:
        world.delete(CONTROL)
    else:
        world.firsts[CONTROL, 0] = len(actions)
    world.partitions = 2
    for row in line(30):
        world.produce(("in", 1), b"a", row | {"k": "a"}, 1000)
    simulation.finish_input()
    assert simulation.stop()["learned"] == (0 if actions[-1] == "pause" else 30)


def test_a_worker_that_is_blocked_with_input_is_not_ready_and_says_why():
    world, seen = World(random.Random(0), 1), []
    simulation = Simulation(world, ModelSettings("y ~ x"))
    simulation.work_until(bool)

    def block(_client):
        if not seen and world.logs["in.predictions", 0]:
            world.now, world.quota = world.now + 20, 1e6
            simulation.check_health()  # as the other thread would
            seen.append(simulation.observer.trouble)

    world.meddle = block
    world.produce(("in", 0), None, line(1)[0], 1000)
    simulation.finish_input()
    assert "Input has waited over 15 s for a commit" in seen[0] and "A quota throttles" in seen[0]
    assert simulation.observer.trouble is None
