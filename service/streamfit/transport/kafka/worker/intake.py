"""The input of an assignment, as decoded pieces. On a backlog the next pieces are made on another thread."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

from streamfit.engine.screening import Screened
from streamfit.formats.messages import Messages
from streamfit.native.texts import Texts
from streamfit.node.node import Node
from streamfit.transport.kafka.ports import Fetched, Member, TopicPartition
from streamfit.transport.kafka.worker.budget import Budget
from streamfit.transport.kafka.worker.inputs import next_messages
from streamfit.transport.kafka.worker.merging import FetchBuffer
from streamfit.transport.kafka.worker.service import Service
from streamfit.transport.kafka.worker.topic_watch import ask_twice

_BACKLOG = 10_000  # records
_PIECES_AHEAD = 2
_GATHER_SECONDS, _LAST_PIECES_SECONDS = 0.01, 0.1


class Piece(NamedTuple):
    partition: int
    steps: list[Screened]  # none, if the fetch held only markers or must wait for another topic
    records: int
    offsets: dict[str, int]  # the next to read once this piece is processed
    readable: int  # how many records could be read after it


class Intake:
    def __init__(
        self, service: Service, member: Member, node: Node, budget: Budget, assigned: list[TopicPartition]
    ) -> None:
        self.service, self.member, self.node, self.budget = service, member, node, budget
        self.decoder = next(iter(node.tasks.values()))  # all tasks decode alike
        ends = service.cluster.offsets(assigned, "stable")
        self.buffers = {tp: FetchBuffer(self._processed_to(tp), ends[tp]) for tp in assigned}
        self.high_watermarks = ends
        self.executor = service.new_executor()
        self.coming: deque[Future[Piece | None]] = deque()
        self.fetches: Iterator[Fetched] = iter(())
        self.partition, self.polled_at = -1, 0.0  # of the latest fetch
        self.readable, self._behind_at = self._readable(), -math.inf
        member.start({tp: buffer.offset for tp, buffer in self.buffers.items()})

    def close(self) -> None:
        self.executor.shutdown(cancel_futures=True)

    @property
    def behind(self) -> bool:
        return self.readable > _BACKLOG

    @property
    def is_catching_up(self) -> bool:
        """Behind, or reading a backlog's last records. A commit before those would keep their results waiting."""
        return self.behind or (self.readable > 0 and self.service.clock() < self._behind_at + _LAST_PIECES_SECONDS)

    @property
    def lag(self) -> int:
        """With the records that a producer's open transaction holds back."""
        unprocessed = (max(end - self._processed_to(tp), 0) for tp, end in self.high_watermarks.items())
        return max(self.readable, sum(unprocessed))

    def ask_for_ends(self) -> bool:
        """Returns whether there is input to read, which fetches that bring nothing do not tell."""
        cluster = self.service.cluster
        self.high_watermarks = ask_twice(self.service, lambda: cluster.offsets(self.buffers, "last"))
        longer = [tp for tp, end in self.high_watermarks.items() if end > self._processed_to(tp)]
        ends = ask_twice(self.service, lambda: cluster.offsets(longer, "stable"))
        if not self.coming:  # or the buffers are the other thread's
            for tp, end in ends.items():
                self.buffers[tp].end = max(self.buffers[tp].end, end)
        return any(end > self._processed_to(tp) for tp, end in ends.items())

    def next(self, seconds: float) -> Piece | None:
        piece = self.coming.popleft().result() if self.coming else self._make(seconds)
        self._behind_at = self.service.clock() if self.behind else self._behind_at
        self.readable = piece.readable if piece else self.readable
        while self.behind and len(self.coming) < _PIECES_AHEAD:
            self.coming.append(self.executor.submit(self._make, 0.01))
        return piece

    def _processed_to(self, tp: TopicPartition) -> int:
        return self.node.progress[tp.partition].offsets[tp.topic]

    def _readable(self) -> int:
        return sum(max(buffer.end - buffer.offset, 0) for buffer in self.buffers.values())

    def _fetch(self, seconds: float) -> Fetched | None:
        if fetched := next(self.fetches, None):
            return fetched
        # Let a trickle gather, since each step has a fixed cost.
        pause = 0 if self.readable else min(self.polled_at + _GATHER_SECONDS - self.service.clock(), seconds)
        if pause > 0:
            self.service.sleep(pause)
        self.fetches = self.member.poll(seconds - max(pause, 0))
        fetched, self.polled_at = next(self.fetches, None), self.service.clock()
        return fetched

    def _ids(self, messages: Messages) -> Texts:
        return Texts.joined([columns.ids for columns in self.decoder.decode(messages)])

    def _current_buffers(self) -> dict[str, FetchBuffer]:
        sources = (TopicPartition(topic, self.partition) for topic in self.service.topics.sources)
        return {tp.topic: self.buffers[tp] for tp in sources if tp in self.buffers}

    def _take(self) -> Messages | None:
        most = min(self.decoder.step_rows, self.budget.step_rows)
        return next_messages(self.service.topics, self._current_buffers(), most, self._ids)

    def _make(self, seconds: float) -> Piece | None:
        if not (messages := self._take()):
            if not (fetched := self._fetch(seconds)):
                return None
            self.partition = fetched.topic_partition.partition
            self.buffers[fetched.topic_partition].add(fetched)
            messages = self._take()
        buffers = self._current_buffers()
        for topic, buffer in buffers.items() if len(buffers) > 1 else ():
            self.member.pause(TopicPartition(topic, self.partition), buffer.is_full)
        steps = [*map(self.decoder.screen, self.decoder.decode(messages))] if messages else []
        offsets = {topic: buffer.offset for topic, buffer in buffers.items()}
        return Piece(self.partition, steps, len(messages or ()), offsets, self._readable())
