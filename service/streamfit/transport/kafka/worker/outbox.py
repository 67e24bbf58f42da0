"""A writer that can encode and send one step's results on another thread, while the next step is learned."""

import functools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future

from streamfit.native.texts import Texts
from streamfit.transport.kafka.ports import Membership, TopicPartition, Writer

_MOST_PENDING = 3


class Outbox:
    """Whatever is sent or committed here comes after all that was put off, and raises if any of that has failed."""

    def __init__(self, writer: Writer, executor: Executor) -> None:
        self.writer, self._executor, self._pending = writer, executor, deque[Future[None]]()

    def put_off(self, sending: Callable[[], None]) -> None:
        """`sending` uses `writer`, and nothing that a later step changes."""
        self.wait(_MOST_PENDING - 1)
        self._pending.append(self._executor.submit(sending))

    def wait(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._pending[0].result()  # one that has failed stays, so that no commit can follow
            self._pending.popleft()

    @property
    def uncommitted_bytes(self) -> int:
        return self.writer.uncommitted_bytes

    def limit(self, topic: str) -> int:
        return self.writer.limit(topic)

    def send(self, tp: TopicPartition, keys: Texts, values: Texts, headers: Texts | None = None) -> None:
        if not self._pending:
            self.writer.send(tp, keys, values, headers)
        elif len(values):
            self.limit(tp.topic)  # the first call asks the cluster, which only this thread may
            self.put_off(functools.partial(self.writer.send, tp, keys, values, headers))

    def flush(self) -> None:
        self.wait()
        self.writer.flush()

    def commit(self, offsets: dict[TopicPartition, int], membership: Membership | None) -> None:
        self.wait()
        self.writer.commit(offsets, membership)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        self.writer.close()
