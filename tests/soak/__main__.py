"""`make soak`: three workers on two real brokers, under waves of overlapping faults. docs/failures.md describes it."""

import argparse
import contextlib
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.soak import judging
from tests.soak.faults import Faults, wave
from tests.soak.fleet import Fleet
from tests.soak.network import Network
from tests.soak.stream import FORMULA, PARTITIONS, Stream
from tests.support.cluster import Cluster
from tests.support.kafka import Worker, wait_for
from tests.support.registry import Apicurio
from tests.support.release import unpack_release

RECOVERY_SECONDS = 180
SHARE_ON_THE_RELEASE = 0.1  # of the faults
# Leaders move back, and the state is compacted, far more often than by default.
BROKER_SETTINGS = "leader.imbalance.check.interval.seconds=20", "log.cleaner.backoff.ms=3000"
STATE_SETTINGS = {"cleanup.policy": "compact", "segment.ms": "15000", "min.cleanable.dirty.ratio": "0.2"}


def recover(stream, fleet, reader):
    """The seconds until all that has been sent is answered, and every worker is ready."""
    started, rows = time.monotonic(), stream.rows_sent
    try:
        wait_for(lambda: fleet.failures or (reader.has_answers_to(rows) and fleet.is_ready()), RECOVERY_SECONDS, 0.5)
    except AssertionError:
        raise AssertionError(f"no recovery in {RECOVERY_SECONDS} s. {fleet.troubles()}") from None
    assert not fleet.failures, fleet.failures[0]
    return time.monotonic() - started


def compile_kernels(cluster, released):
    """Once for each release, and not by three workers at a time."""
    for environment in (released, None):
        with Worker(cluster, FORMULA, cluster.topic(), environment=environment) as worker:
            wait_for(lambda: "Working on" in worker.log, 600, 0.5)


def soak(options, folder, stack):
    rng, released = random.Random(options.seed), unpack_release()
    cluster = stack.enter_context(Cluster(folder, *BROKER_SETTINGS))
    compile_kernels(cluster, released)
    registry = stack.enter_context(Apicurio(folder))
    network = stack.enter_context(Network(cluster.relay_ports))
    stream = stack.enter_context(Stream(cluster, registry, options.seed))
    cluster.topic(PARTITIONS, f"{stream.topic}.state", STATE_SETTINGS)
    cluster.topic(PARTITIONS, f"{stream.topic}.predictions")  # for the reader, which is there first
    reader = stack.enter_context(judging.Reader(cluster, stream.topic, registry))
    fleet = stack.enter_context(Fleet(stream, network.address, released, folder, ["--key", "k"] * options.keyed))
    faults, recoveries, usage, started = Faults(cluster, registry, network, stream, fleet), [], [], time.monotonic()
    recover(stream, fleet, reader)
    while faults.struck.total() < options.faults or not usage:
        upgrades = not stream.is_avro and faults.struck.total() >= SHARE_ON_THE_RELEASE * options.faults
        faults.inflict(planned := wave(rng, is_upgraded=stream.is_avro, upgrades=upgrades))
        recoveries.append(recover(stream, fleet, reader))
        if upgrades:
            stream.switch_to_avro()
        elif stream.is_avro:
            usage.append(fleet.usage_of_the_oldest())
            with open(folder / "usage.log", "a") as log:
                print(usage[-1], file=log)
        kinds = ", ".join(fault.kind for fault in planned)
        print(f"{faults.struck.total():4} faults. Recovered in {recoveries[-1]:.0f} s from: {kinds}", flush=True)
    stream.finish()
    recover(stream, fleet, reader)
    stored = stream.stored()
    wait_for(lambda: cluster.inspect(stream.topic)["read"] >= stored.records, RECOVERY_SECONDS, 2)
    fleet.stop()

    print(f"\nSeed {options.seed}, {(time.monotonic() - started) / 60:.0f} minutes, {faults.struck.total()} faults:")
    print(", ".join(f"{count} {kind}" for kind, count in faults.struck.most_common()))
    print(f"The slowest of {len(recoveries)} recoveries took {max(recoveries):.0f} s.")
    print(f"Of {stream.records_sent:,} records, the producer wrote {stored.records - stream.records_sent} twice.")
    return [
        judging.exits(fleet),
        *judging.outputs(cluster, stream, stored, reader),
        judging.fit(cluster.inspect(stream.topic), stream, stored, options.keyed),
        judging.memory(usage),
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=200, help="at least this many")
    parser.add_argument("--keyed", action="store_true", help="one model for each key")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="streamfit-soak-"))
    print(f"Logs go to {folder}, which stays if the soak fails.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no broker or worker is left behind
    with contextlib.ExitStack() as stack:
        verdicts = soak(options, folder, stack)
    for holds, finding in verdicts:
        print({True: "holds  ", False: "FAILS  ", None: "untold "}[holds], finding)
    if any(holds is False for holds, _ in verdicts):
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
