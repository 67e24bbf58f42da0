"""All that a worker is given. The clocks and threads are among it, so that a simulation can bring its own."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

from streamfit.node.observer import Observer
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.options import Running, Topics
from streamfit.transport.kafka.ports import Cluster, Member
from streamfit.transport.kafka.store.manifest import Manifest
from streamfit.transport.kafka.wire import Wire


@contextlib.contextmanager
def _twice_a_second(chore: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(0.5):
            chore()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@dataclass(frozen=True)
class Service:
    cluster: Cluster
    topics: Topics
    settings: ModelSettings
    running: Running
    manifest: Manifest
    observer: Observer
    state_id: str | None = None  # of the topic that the manifest was read from
    prepare_topics: Callable[[], None] = lambda: None  # creates those that are missing, and refuses the unfit
    wire: Wire = Wire()
    clock: Callable[[], float] = time.monotonic
    wall_clock: Callable[[], float] = time.time
    sleep: Callable[[float], None] = time.sleep
    new_executor: Callable[[], Executor] = lambda: ThreadPoolExecutor(1)
    in_background: Callable[[Callable[[], None]], contextlib.AbstractContextManager[None]] = _twice_a_second

    def join_group(self, widest_input: str) -> Member:
        topics = sorted(self.topics.sources, key=lambda topic: topic != widest_input)
        return self.wire.reading(self.cluster.member(self.topics.service, topics))
