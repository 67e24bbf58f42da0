"""The faults. The seed decides which come and when; where each finds a worker is up to the machine."""

import contextlib
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from kafka.errors import KafkaError

from tests.soak.fleet import OLDEST, WORKERS, client_id
from tests.support import proxy
from tests.support.kafka import wait_for

_WAVE_SECONDS = 8  # in which its faults begin
_GRACE_SECONDS = 30  # from SIGTERM to SIGKILL, as in Kubernetes
_STEPS_OF_A_COMMIT = proxy.PRODUCE, proxy.ADD_OFFSETS, proxy.COMMIT_OFFSETS, proxy.END_TRANSACTION
# How often each comes, and the most seconds that it lasts. The group evicts after 6, and a request times out after 10.
_KINDS = {
    "kill": (14, 3),
    "stop": (4, 3),
    "freeze": (14, 12),
    "lost request": (9, 0),
    "lost answer": (9, 0),
    "held request": (8, 13),
    "cut off": (8, 10),
    "quota": (8, 10),
    "registry outage": (9, 10),
    "broker kill": (6, 3),
    "broker stop": (4, 3),
    "broker freeze": (4, 8),
}


class Fault(NamedTuple):
    kind: str
    at: float  # seconds into its wave
    seconds: float
    worker: int
    broker: int
    api: int
    bytes_a_second: int


def wave(rng, *, is_upgraded, upgrades):
    """Faults that overlap. At most one is of a broker, since the other must hold everything."""

    def fault(kind, at, seconds, worker):
        return Fault(
            kind, at, seconds, worker, rng.randrange(2), rng.choice(_STEPS_OF_A_COMMIT), 2000 << rng.randrange(6)
        )

    faults = [fault("upgrade", _WAVE_SECONDS * place, 0, place) for place in range(WORKERS * upgrades)]
    for _ in range(rng.randint(5, 11)):
        barred = ["broker"] * any("broker" in each.kind for each in faults) + ["registry"] * (not is_upgraded)
        kinds = [kind for kind in _KINDS if kind.split()[0] not in barred]
        (kind,) = rng.choices(kinds, [_KINDS[kind][0] for kind in kinds])
        spares_the_oldest = is_upgraded and kind in ("kill", "stop")
        worker = rng.choice([place for place in range(WORKERS) if place != OLDEST or not spares_the_oldest])
        at = rng.uniform(0, _WAVE_SECONDS * (WORKERS if upgrades else 1))
        faults.append(fault(kind, at, rng.uniform(0.2, 1) * _KINDS[kind][1], worker))
    return sorted(faults, key=lambda each: each.at)


class Faults:
    """A method for each kind. It returns once the fault has passed, and returns False if it met nothing to strike."""

    def __init__(self, cluster, registry, network, stream, fleet):
        self.cluster, self.registry, self.network, self.stream, self.fleet = cluster, registry, network, stream, fleet
        self.struck, self._registry_lock = Counter(), threading.Lock()
        self._network_locks = [threading.Lock() for _ in range(WORKERS)]

    def inflict(self, faults):
        def one(fault):
            time.sleep(fault.at)
            with open(self.fleet.folder / "faults.log", "a") as log:
                print(time.strftime("%T"), fault, file=log)
            return getattr(self, fault.kind.replace(" ", "_"))(fault) is not False

        with ThreadPoolExecutor(len(faults)) as threads:
            self.struck.update(f.kind for f, struck in zip(faults, threads.map(one, faults), strict=True) if struck)

    def _in_mid_commit(self, fault, action):
        with self._network_locks[fault.worker]:
            return self.network.at_request(client_id(fault.worker), fault.api, action)

    def kill(self, fault):
        with self.fleet.replacing(fault.worker) as worker:
            self._in_mid_commit(fault, worker.kill)
            worker.kill()
            time.sleep(fault.seconds)

    def stop(self, fault, *, upgrade=False):
        with self.fleet.replacing(fault.worker, upgrade=upgrade) as worker:
            worker.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.process.wait(_GRACE_SECONDS)
            time.sleep(fault.seconds)

    def upgrade(self, fault):
        self.stop(fault, upgrade=True)

    def freeze(self, fault):
        with self.fleet.holding(fault.worker) as worker:
            if not self._in_mid_commit(fault, lambda: worker.process.send_signal(signal.SIGSTOP)):
                worker.process.send_signal(signal.SIGSTOP)
            time.sleep(fault.seconds)
            worker.process.send_signal(signal.SIGCONT)

    def lost_request(self, fault):
        return self._in_mid_commit(fault, lambda: "request")

    def lost_answer(self, fault):
        return self._in_mid_commit(fault, lambda: "response")

    def held_request(self, fault):
        """It reaches the broker in the end, perhaps after the worker has given it up."""
        return self._in_mid_commit(fault, lambda: time.sleep(fault.seconds))

    def cut_off(self, fault):
        self.network.cut_off(client_id(fault.worker), fault.seconds)
        time.sleep(fault.seconds)

    def _throttle(self, worker, bytes_a_second):
        # A broker charges for what was fetched just before too, so a harsh quota after a restore lasts for minutes.
        quotas = f"producer_byte_rate={bytes_a_second},consumer_byte_rate={200 * bytes_a_second}"
        with contextlib.suppress(KafkaError):  # while a broker goes down
            self.cluster.throttle(client_id(worker), quotas)
            return True
        return False

    def quota(self, fault):
        wait_for(lambda: self._throttle(fault.worker, fault.bytes_a_second))
        time.sleep(fault.seconds)
        wait_for(lambda: self._throttle(fault.worker, 1 << 30))

    def registry_outage(self, fault):
        """The producers change their schema just then, or no running worker would notice."""
        with self._registry_lock:
            schemas = self.stream.register_new_schemas()
            with self.registry.down():
                self.stream.schemas = schemas
                time.sleep(fault.seconds)

    def _broker(self, fault):
        wait_for(self.cluster.is_in_sync, 120, 0.5)
        return self.cluster.brokers[fault.broker]

    def broker_kill(self, fault, how=signal.SIGKILL):
        (broker := self._broker(fault)).stop(how)
        time.sleep(fault.seconds)
        broker.__enter__()

    def broker_stop(self, fault):
        self.broker_kill(fault, signal.SIGTERM)

    def broker_freeze(self, fault):
        (broker := self._broker(fault)).send_signal(signal.SIGSTOP)
        time.sleep(fault.seconds)
        broker.send_signal(signal.SIGCONT)
