"""What an operator feels: latency, start-up, idling, and large state."""

import functools
import http.client
import os
import statistics
import time
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import Producer

from benchmarks.files import write_file
from benchmarks.measuring import Bench, memory_mb, seconds
from benchmarks.on_kafka import PLAIN, drain, plain_topic
from benchmarks.workloads import Workload, load_late_labels
from tests.support.kafka import STREAMFIT, Worker, wait_for

FORMULA = Workload().formula


def _predict_p99(worker: Worker, body: bytes, go_on) -> float:
    connection, took = http.client.HTTPConnection("127.0.0.1", worker.port), []
    while go_on(len(took)):
        started = time.perf_counter()
        connection.request("POST", "/predict", body)
        assert b"prediction" in connection.getresponse().read()
        took.append(time.perf_counter() - started)
        time.sleep(0.002)
    return 1000 * float(np.quantile(took, 0.99))


def _end_to_end_p99(bench: Bench, topic: str, values: list[bytes]) -> float:
    """At 10,000 messages a second, from `produce` to a committed reader. The first two seconds are left out."""
    producer = Producer({"bootstrap.servers": bench.broker.address, "linger.ms": 2})
    reader, sent, waits = bench.broker.reader(f"{topic}.predictions"), [], []
    began = time.perf_counter()
    while len(waits) < len(values):
        while len(sent) < min(len(values), (time.perf_counter() - began) * 10_000):
            producer.produce(topic, values[len(sent)])
            sent.append(time.perf_counter())
        producer.poll(0)
        for message in reader.consume(5000, 0.002):
            if not message.error():
                waits.append(time.perf_counter() - sent[orjson.loads(message.value())["id"]])
        assert time.perf_counter() - began < 120
    reader.close()
    return 1000 * float(np.quantile(waits[min(20_000, len(waits) // 2) :], 0.99))


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _at_leisure(bench: Bench) -> None:
    topic, values = bench.broker.topic(4), [value for _, value in Workload(bench.size(220_000)).records()]
    with Worker(bench.broker, FORMULA, topic) as worker:
        worker.wait_ready()
        bench.figure(
            "Produce to committed reader at 10,000 a second, p99", _end_to_end_p99(bench, topic, values), "ms", 200
        )
        bench.figure(
            "`POST /predict`, idle worker, p99", _predict_p99(worker, values[0], lambda done: done < 2000), "ms", 10
        )
        pid = worker.process.pid
        cpu, memory = _cpu_seconds(pid), memory_mb(pid, "VmRSS")
        time.sleep(30)
        bench.figure("Idle worker, over 30 s", (_cpu_seconds(pid) - cpu) / 0.3, "% of a core", 2)
        bench.figure("Memory gained in those 30 s", memory_mb(pid, "VmRSS") - memory, "MB")


def _under_load(bench: Bench) -> None:
    count, (_, question) = bench.size(6_000_000), next(Workload(1).records())
    with Worker(bench.broker, FORMULA, topic := Workload(count).load(bench.broker)) as worker:
        worker.wait_ready()
        for share in (0.1, 1):
            wait_for(lambda share=share: worker.metric("streamfit_rows_read_total") >= share * count, 300)
            read = worker.metric("streamfit_rows_read_total")
            bench.figure(
                f"Peak memory of a plain worker after {read / 1e6:.1f} million messages",
                memory_mb(worker.process.pid),
                "MB",
                400,
            )
    with Worker(bench.broker, FORMULA, topic, name=bench.broker.fresh_name()) as worker:
        worker.wait_ready()
        busy = _predict_p99(
            worker, question, lambda done: done % 20 or bench.broker.committed(worker.name) < 0.8 * count
        )
        bench.figure("`POST /predict`, under full load, p99", busy, "ms")
    bench.broker.delete(topic, worker.name)


def latency(bench: Bench) -> None:
    if bench.wants("Produce to committed reader", "`POST /predict`, idle worker", "Idle worker"):
        _at_leisure(bench)
    if bench.wants("Peak memory of a plain worker", "`POST /predict`, under full load"):
        _under_load(bench)


def _first_prediction(bench: Bench, topic: str, **environment: str) -> float:
    started = time.perf_counter()
    with Worker(bench.broker, FORMULA, topic, name=bench.broker.fresh_name(), environment=environment) as worker:
        wait_for(lambda: bench.broker.committed(worker.name) > 0, 90, every=0.02)
        return time.perf_counter() - started


def _resumed_after_a_kill(bench: Bench, topic: str) -> float:
    """The dead worker leaves a transaction open, and its place in the group taken."""
    name = bench.broker.fresh_name()
    with Worker(bench.broker, FORMULA, topic, name=name) as worker:
        wait_for(lambda: worker.wait_ready().metric("streamfit_model_rows") > 100_000 * bench.scale, every=0.01)
        worker.kill()
    started, before = time.perf_counter(), bench.broker.committed(name)
    with Worker(bench.broker, FORMULA, topic, name=name):
        wait_for(lambda: bench.broker.committed(name) > before, every=0.02)
        return time.perf_counter() - started


def start_up(bench: Bench) -> None:
    replay = *STREAMFIT, "replay", write_file(bench.folder / "small.csv", 1000), FORMULA

    def run(**environment: str) -> float:
        return _first_prediction(bench, bench.shared_topic(Workload(1000)), **environment)

    for what, measure, most in (
        ("`run` after `kill -9`, launch to next commit", lambda: _resumed_after_a_kill(bench, plain_topic(bench)), 15),
        ("`--help`", lambda: seconds(*STREAMFIT, "--help"), 0.3),
        ("`run`, launch to first committed prediction", run, 2),
        ("`replay` of 1,000 rows, whole command", lambda: seconds(*replay), 2),
    ):
        if bench.wants(what):
            measure()
            bench.figure(what, statistics.median(bench.in_turns(measure)[0]), "s", most)
    for command, measure in ("run", run), ("replay", functools.partial(seconds, *replay)):
        if bench.wants(what := f"`{command}`, the first time (compiling)"):
            bench.figure(what, measure(NUMBA_CACHE_DIR=str(bench.folder / f"kernels-{command}")), "s", 20)


def _large(bench: Bench, topics: list[str], *flags: str) -> tuple[float, float, float]:
    """The rate, the peak memory of draining or restoring, and the seconds from launch to restored."""
    name = bench.broker.fresh_name()
    with Worker(bench.broker, FORMULA, topics[0], *flags, name=name) as worker:
        rate, memory = drain(bench, worker, topics)
        # A key with a dozen rows takes about one ordinary row in a million for an outlier.
        assert (
            worker.metric("streamfit_rows_rejected_total")
            == worker.metric("streamfit_rows_rejected_total", reason="outlier")
            < 20
        )
        state = [worker.metric(f"streamfit_{gauge}") for gauge in ("labels_waiting", "model_rows")]
    started = time.perf_counter()
    with Worker(bench.broker, FORMULA, topics[0], *flags, name=name) as worker:
        worker.wait_ready()
        restore, memory = time.perf_counter() - started, max(memory, memory_mb(worker.process.pid))
        assert state == [worker.metric(f"streamfit_{gauge}") for gauge in ("labels_waiting", "model_rows")]
    bench.broker.delete(name)
    return rate, memory, restore


def large_state(bench: Bench) -> None:
    count = bench.size(PLAIN.messages)

    def keyed(keys: int) -> tuple:
        return [Workload(count, keys=keys).load(bench.broker)], "--key", "sensor"

    def late(waiting: int) -> tuple:
        topics = load_late_labels(bench.broker, bench.size(waiting), count)
        return topics, "--labels", topics[1]

    # The share of the plain rate that must hold, and whether memory and the time to restore have targets.
    states = {
        "10,000 keys": (lambda: keyed(10_000), 0.5, True),
        "100,000 keys": (lambda: keyed(100_000), 0.4, False),
        "late labels, 3.6 million waiting": (lambda: late(3_600_000), 0.5, True),
    }
    if not (loaded := {title: load() for title, (load, *_) in states.items() if bench.wants(f"State of {title}")}):
        return
    contenders = (functools.partial(_large, bench, *each) for each in ([[plain_topic(bench)]], *loaded.values()))
    usual, *measured = (list(zip(*turns, strict=True)) for turns in bench.in_turns(*contenders))
    for title, (rates, _, _) in zip(loaded, measured, strict=True):
        bench.ratio(f"State of {title}", "streamfit, plain", rates, usual[0], states[title][1])
        bench.broker.delete(*loaded[title][0])
    for title, (_, memory, restore) in zip(loaded, measured, strict=True):
        has_targets = states[title][2]
        bench.figure(f"Peak memory, {title}", max(memory), "MB", 1500 if has_targets else None)
        bench.figure(f"Launch to restored, {title}", max(restore), "s", 30 if has_targets else None)
