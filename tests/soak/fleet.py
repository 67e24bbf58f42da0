"""Three workers, each started again whenever it ends, as an orchestrator would."""

import contextlib
import threading
from pathlib import Path
from typing import NamedTuple

from tests.soak.stream import FORMULA, PARTITIONS
from tests.support.kafka import Worker, fetch

WORKERS = 3
OLDEST = 0  # after its upgrade it is never ended, so that a leak has time to show
# The first is so small that the rows kept for corrections reach their bound within minutes.
_FLAGS = "--label-memory", "8MB", "--checkpoint-every", "30s"


class Usage(NamedTuple):
    pid: int
    megabytes: float
    threads: int
    files: int


def client_id(place):
    return f"worker-{place}"


class Fleet:
    def __init__(self, stream, address, released, folder, flags):
        self.stream, self.address, self.released, self.folder, self.flags = stream, address, released, folder, flags
        self.is_upgraded, self.workers = [False] * WORKERS, [None] * WORKERS
        self.failures, self.expected_exits = [], 0
        self._locks, self._stopping = [threading.Lock() for _ in range(WORKERS)], threading.Event()
        self._supervisor = threading.Thread(target=self._supervise)

    def __enter__(self):
        for place in range(WORKERS):
            self._start(place)
        self._supervisor.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._supervisor.join()
        for place, worker in enumerate(self.workers):
            worker.kill()
            self._keep_log(place)

    def _start(self, place):
        stream, is_new = self.stream, self.is_upgraded[place]
        flags = [*_FLAGS, *self.flags, "--labels", stream.labels, "--client", f"client_id={client_id(place)}"]
        if is_new:
            flags += ["--schema-registry", stream.registry.url, "--output-format", "avro"]
            flags += ["--updates", "--publish-scores", "all"]
        environment = None if is_new else self.released
        self.workers[place] = Worker(
            stream.cluster, FORMULA, stream.topic, *flags, address=self.address, environment=environment
        )

    def _keep_log(self, place):
        worker = self.workers[place]
        with open(self.folder / f"{client_id(place)}.log", "a") as file:
            file.write(f"{worker.log}--- exit status {worker.process.returncode} ---\n")
        if self.is_upgraded[place] and "Traceback" in worker.log:
            self.failures.append(f"{client_id(place)} logged a traceback")

    def _judge_exit(self, place):
        """One that cannot start, for want of Kafka, exits with the cause. One of the release exits at new state."""
        worker = self.workers[place]
        last = worker.log.strip().rpartition("\n")[2]
        has_begun = "Working on" in worker.log or "Standing by" in worker.log
        if not self.is_upgraded[place] or (worker.process.returncode == 1 and not has_begun):
            self.expected_exits += 1
        else:
            self.failures.append(f"{client_id(place)} exited with {worker.process.returncode}: {last}")

    def _supervise(self):
        while not self._stopping.wait(1):
            for place, lock in enumerate(self._locks):
                if lock.acquire(blocking=False):
                    if self.workers[place].process.poll() is not None:
                        self._judge_exit(place)
                        self._keep_log(place)
                        self._start(place)
                    lock.release()

    @contextlib.contextmanager
    def holding(self, place):
        """The worker, which is not started again meanwhile."""
        with self._locks[place]:
            yield self.workers[place]

    @contextlib.contextmanager
    def replacing(self, place, *, upgrade=False):
        """The worker, to be ended."""
        with self.holding(place) as worker:
            if worker.process.poll() is not None:
                self._judge_exit(place)
            yield worker
            worker.kill()
            self._keep_log(place)
            self.is_upgraded[place] |= upgrade
            self._start(place)

    def is_ready(self):
        is_each_ready = all(fetch(f"{worker.url}/readyz")[0] == 200 for worker in self.workers)
        return is_each_ready and all(w.metric("streamfit_partitions") == PARTITIONS / WORKERS for w in self.workers)

    def troubles(self):
        return [fetch(f"{worker.url}/readyz") for worker in self.workers]

    def usage_of_the_oldest(self):
        folder = Path(f"/proc/{(pid := self.workers[OLDEST].process.pid)}")
        status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
        megabytes = int(status["VmRSS"].split()[0]) * 1024 / 1e6
        return Usage(pid, megabytes, int(status["Threads"]), len(list((folder / "fd").iterdir())))

    def stop(self):
        self._stopping.set()
        self._supervisor.join()
        for worker in self.workers:
            worker.stop()
