"""What the worker needs of Kafka. `client/` provides it with kafka-python, and the tests' simulation without."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, Protocol

from streamfit.formats.messages import Messages
from streamfit.native.texts import Texts


class TopicPartition(NamedTuple):
    topic: str
    partition: int


class TopicInfo(NamedTuple):
    id: str  # Kafka's own. A topic that is deleted and made anew gets another.
    partitions: int


class Interrupted(Exception):  # noqa: N818
    """Something is in doubt. There is one recovery: drop the transaction and the tasks, and restore from Kafka."""


class Reassigned(Interrupted):
    """The group has rebalanced."""


class TopicsChanged(Interrupted):
    """A topic was deleted or made anew, or has gained partitions."""


class OutOfRange(Interrupted):
    """Records were deleted before they were read."""


class Fetched(NamedTuple):
    topic_partition: TopicPartition
    messages: Messages
    next_offset: int  # past any markers and aborted records
    end: int  # the last stable offset


class Membership(NamedTuple):
    partitions: list[int]
    token: Any  # proves the generation when offsets are committed


class Reader(Protocol):
    """Reads committed records."""

    def start(self, offsets: dict[TopicPartition, int]) -> None: ...

    def poll(self, seconds: float) -> Iterator[Fetched]: ...

    def close(self) -> None: ...


class Member(Reader, Protocol):
    """A reader in the consumer group. Its partitions stay paused until `start`; `poll` raises on a rebalance."""

    def join(self, seconds: float) -> Membership | None: ...

    def keep_alive(self) -> None:
        """Stay in the group through long work, without reading."""

    def pause(self, tp: TopicPartition, paused: bool) -> None: ...


class Writer(Protocol):
    @property
    def uncommitted_bytes(self) -> int: ...

    def limit(self, topic: str) -> int:
        """The most bytes in one record."""

    def send(self, tp: TopicPartition, keys: Texts, values: Texts, headers: Texts | None = None) -> None: ...

    def flush(self) -> None:
        """Wait until the brokers have acknowledged all that was sent."""

    def commit(self, offsets: dict[TopicPartition, int], membership: Membership | None) -> None: ...

    def close(self) -> None:
        """Aborts what is not committed."""


class Cluster(Protocol):
    def partitions(self, topic: str) -> int: ...

    def topics(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Those that exist."""

    def has_offsets(self, group: str) -> bool: ...

    def hindrance(self) -> str | None:
        """A quota or a refused login that has lately held up any client. It asks nothing, so any thread may call it."""

    def offsets(
        self, topic_partitions: Iterable[TopicPartition], which: Literal["first", "stable", "last"] | int
    ) -> dict[TopicPartition, int]:
        """`last` counts open transactions too. A number asks for the first offset from that time, or -1."""

    def reader(self) -> Reader: ...

    def member(self, group: str, topics: list[str]) -> Member:
        """Its membership has the partitions that it is given of the first topic."""

    def writer(self, transactional_ids: list[str]) -> Writer:
        """A writer with the first id, after aborting any transaction that is open under any of them."""
