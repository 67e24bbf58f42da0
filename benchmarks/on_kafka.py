"""One exactly-once worker against the peers, draining the same backlog."""

import dataclasses
import functools
import subprocess
import sys
import time
from typing import NamedTuple

import orjson

from benchmarks.measuring import Bench, memory_mb
from benchmarks.workloads import Workload
from tests.support.kafka import Worker, wait_for
from tests.support.registry import StandIn


class Peer(NamedTuple):
    title: str
    must: float | None
    share: float = 0.4  # of the topic, that it reads
    functions: tuple[str, ...] = ("scikit_learn",)  # in peers.py. The best of each turn counts.


LOOP = "the scikit-learn loop"
PLAIN = Workload(2_000_000)
VARIANTS = {
    "3 features": Workload(2_000_000, features=3),
    "100 features": Workload(300_000, features=100),
    "categories (25 levels)": Workload(1_200_000, categories=True),
    "nested and unused fields": Workload(1_200_000, nested=True),
    "lz4": Workload(compression="lz4"),
    "zstd": Workload(compression="zstd"),
    "1% bad messages": Workload(bad_share=0.01),
    "producer batches of 1": Workload(800_000, producer_batch=1),
    "producer batches of 10": Workload(producer_batch=10),
    "64 partitions": Workload(partitions=64),
}


def sized(bench: Bench, workload: Workload) -> Workload:
    return dataclasses.replace(workload, messages=bench.size(workload.messages))


def plain_topic(bench: Bench) -> str:
    return bench.shared_topic(sized(bench, PLAIN))


def drain(bench: Bench, worker: Worker, topics: list[str]) -> tuple[float, float]:
    """Messages a second, from the worker's readiness until the last offset is committed, and its peak memory."""
    count = sum(map(bench.broker.end_offset, topics))
    worker.wait_ready()
    started = time.time()
    # Asking the broker often would take time from the worker, so the moment comes from the worker's last commit.
    wait_for(lambda: bench.broker.committed(worker.name) == count, 600, every=0.25)
    assert worker.metric("streamfit_rows_read_total", settle=count) == count
    rate = count / (worker.metric("streamfit_last_learned_timestamp_seconds") - started)
    return rate, memory_mb(worker.process.pid)


def streamfit(bench: Bench, workload: Workload, topic: str, *more: str) -> float:
    flags = *workload.flags, *more
    with Worker(bench.broker, workload.formula, topic, *flags, name=bench.broker.fresh_name()) as worker:
        rate, _ = drain(bench, worker, [topic])
        assert worker.metric("streamfit_predictions_total") >= workload.predictions
        assert worker.metric("streamfit_rows_rejected_total") <= (workload.bad_share + 0.005) * workload.messages
    assert not workload.scores or bench.broker.end_offset(f"{worker.name}.scores") >= 0.95 * workload.messages
    bench.broker.delete(worker.name)
    return rate


def warm_up(bench: Bench) -> None:
    """So that the broker's JIT falls on no measured run."""
    workload = sized(bench, Workload(500_000) if bench.only else PLAIN)
    for _ in range(2 if bench.only else 3):
        streamfit(bench, workload, bench.shared_topic(workload))


def _rehearse(bench: Bench, workload: Workload, *flags: str) -> None:
    """So that what streamfit compiles only for this work falls on no measured run."""
    small = dataclasses.replace(workload, messages=min(workload.messages, 25_000), producer_batch=10_000)
    streamfit(bench, small, topic := small.load(bench.broker), *flags)
    bench.broker.delete(topic)


def _peer(bench: Bench, function: str, workload: Workload, topic: str) -> float:
    """It reads as many messages as the workload has, though the topic may have more."""
    output = bench.broker.topic(workload.partitions)
    if workload.scores:
        bench.broker.topic(workload.partitions, f"{output}.scores")
    arguments = [function, bench.broker.address, topic, output, str(workload.messages), orjson.dumps(workload).decode()]
    done = subprocess.run([sys.executable, "-m", "benchmarks.peers", *arguments], stdout=subprocess.PIPE, check=True)
    assert bench.broker.end_offset(output) >= workload.predictions
    bench.broker.delete(output)
    return float(done.stdout.split()[-1])


def _best(bench: Bench, peer: Peer, workload: Workload, topic: str) -> float:
    part = dataclasses.replace(workload, messages=int(peer.share * workload.messages))
    return max(_peer(bench, function, part, topic) for function in peer.functions)


def race(bench: Bench, works: dict[str, list[str]] | str, workload: Workload, *peers: Peer) -> None:
    """`works` is a title, or several with the flags of each. With `--only`, just the first two peers take part."""
    works = {works: []} if isinstance(works, str) else works
    if not (works := {work: flags for work, flags in works.items() if bench.wants(work)}):
        return
    is_plain, peers = dataclasses.replace(workload, scores=False) == PLAIN, peers[: 2 if bench.only else None]
    workload = sized(bench, workload)
    topic = plain_topic(bench) if is_plain else workload.load(bench.broker)
    for flags in works.values():
        _rehearse(bench, workload, *flags)
    results = bench.in_turns(
        *(functools.partial(streamfit, bench, workload, topic, *flags) for flags in works.values()),
        *(functools.partial(_best, bench, peer, workload, topic) for peer in peers),
    )
    for work, ours in zip(works, results, strict=False):
        for peer, theirs in zip(peers, results[len(works) :], strict=True):
            bench.ratio(work, peer.title, ours, theirs, peer.must)
    if not is_plain:
        bench.broker.delete(topic)


def kafka(bench: Bench) -> None:
    race(
        bench,
        "Kafka, JSON, 10 features",
        PLAIN,
        Peer("confluent-kafka, orjson and scikit-learn", 3, 0.5),
        Peer("confluent-kafka, only copying", None, 1, ("copy",)),
        Peer("River on confluent-kafka", None, 0.08, ("river_confluent",)),
        Peer("River on Quix Streams", None, 0.025, ("river_quix",)),
        Peer("River on kafka-python", None, 0.02, ("river_kafka_python",)),
    )
    trees = Peer("LightGBM's `predict` on 100 trees, no training", 3, 0.2, ("lightgbm", "lightgbm_on_one_thread"))
    race(bench, "Kafka, the nonlinear part at work", Workload(bent=True), Peer(LOOP, 1.5), trees)
    river = Peer("a dict of River models on confluent-kafka", 8, 0.2, ("river_confluent",))
    race(bench, "Kafka, 10,000 keys", Workload(2_000_000, keys=10_000), river)


def formats(bench: Bench) -> None:
    """The peer always answers in JSON, which is quicker for it than Avro."""
    for name, library, outputs in (
        ("Avro", "fastavro", {"": [], ", answered in Avro": ["--output-format", "avro"]}),
        ("Protobuf", "protobuf's own classes", {"": []}),
    ):
        workload = Workload(format=name.lower())
        with StandIn({"/schemas/ids/1": workload.registered_schema}) as registry:
            works = {f"Kafka, {name}{how}": ["--schema-registry", registry.url, *more] for how, more in outputs.items()}
            race(bench, works, workload, Peer(f"the loop with {library}", 3))


def variants(bench: Bench) -> None:
    for title, workload in VARIANTS.items():
        race(bench, f"Kafka, {title}", workload, Peer(LOOP, 3 if workload.features == 100 else 2))


def features(bench: Bench) -> None:
    same = Peer("the loop doing the same", 2)
    race(
        bench,
        "Kafka, change events",
        Workload(1_000_000, changes=True),
        same._replace(functions=("scikit_learn_on_changes",)),
    )
    race(bench, "Kafka, lags, one partition", Workload(lags=True, partitions=1), same)
    race(bench, "Kafka, `--publish-scores all`", dataclasses.replace(PLAIN, scores=True), same._replace(share=0.25))
