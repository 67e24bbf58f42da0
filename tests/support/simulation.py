"""Kafka in memory, behind the worker's own ports: transactions, groups, compaction, quotas and topic ids."""

import json
from collections import Counter, defaultdict
from concurrent.futures import Executor, Future
from dataclasses import dataclass

import numpy as np
from streamfit.formats.cells import Envelope
from streamfit.formats.messages import Messages
from streamfit.native.texts import Texts
from streamfit.transport.kafka.ports import Fetched, Interrupted, Membership, Reassigned, TopicInfo, TopicPartition

TRANSACTION_SECONDS = 30


class Crash(BaseException):
    pass


@dataclass
class Transaction:
    state: str = "open"
    opened_at: float | None = None


@dataclass
class Entry:
    key: bytes | None
    value: bytes | None
    transaction: Transaction
    timestamp: int = 0
    headers: bytes = b""


class Immediate(Executor):
    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


class World:
    def __init__(self, random, partitions):
        self.random, self.partitions, self.now = random, partitions, 0.0
        self.logs = defaultdict(list)  # None is a record that compaction has removed
        self.members, self.generation, self.writers = [], 0, {}
        self.meddle = lambda client: None  # called at every request, to let something go wrong
        self.missing, self.incarnations, self.groups = set(), Counter(), set()
        self.fewer_partitions = {}  # of the topics that have not got them all
        self.firsts = Counter()  # what is before them has aged out
        self.quota = float("inf")  # bytes written a second

    def delete(self, topic):
        self.missing.add(topic)
        self.incarnations[topic] += 1
        for tp in [tp for tp in self.logs if tp[0] == topic]:
            del self.logs[tp]

    def create(self, *topics):
        self.missing -= set(topics)

    def produce(self, tp, key, record, timestamp):
        value = record if isinstance(record, bytes) else json.dumps(record).encode()
        self.logs[tp].append(Entry(key, value, Transaction("committed"), timestamp))

    def stable(self, tp):
        log = self.logs[tp]
        return next((i for i, entry in enumerate(log) if entry and entry.transaction.state == "open"), len(log))

    def committed(self, topic):
        logs = (self.logs[topic, partition] for partition in range(self.partitions))
        return [entry for log in logs for entry in log if entry and entry.transaction.state == "committed"]

    def compact(self, tp):
        log, seen = self.logs[tp], set()
        for i in reversed(range(self.stable(tp))):
            if log[i] and (log[i].transaction.state == "aborted" or log[i].key in seen):
                log[i] = None
            elif log[i]:
                seen.add(log[i].key)

    def rebalance(self):
        self.generation += 1
        self.random.shuffle(self.members)

    def evict(self, client):
        if gone := [member for member in self.members if member.client is client]:
            self.members.remove(gone[0])
            self.rebalance()


class Client:
    """One process's view of the cluster. Once it is dead, even its clean-up has no effect."""

    def __init__(self, world):
        self.world, self.dead = world, False

    def request(self):
        self.world.meddle(self)

    def partitions(self, topic):
        count = self.world.fewer_partitions.get(topic, self.world.partitions)
        return 1 if topic.endswith((".control", ".models")) else count

    def topics(self, names):
        self.request()
        world = self.world
        return {
            name: TopicInfo(f"{name}-{world.incarnations[name]}", self.partitions(name))
            for name in names
            if name not in world.missing
        }

    def has_offsets(self, group):
        return bool(self.world.groups)

    def hindrance(self):
        return None if self.world.quota == float("inf") else "A quota throttles this client"

    def offsets(self, topic_partitions, which):
        self.request()
        ends = {"stable": self.world.stable, "last": lambda tp: len(self.world.logs[tp])}
        return {tp: ends[which](tp) if which in ends else self.world.firsts[tp] for tp in topic_partitions}

    def reader(self):
        return Reader(self)

    def member(self, group, topics):
        member = Member(self)
        member.first_topic = topics[0]
        return member

    def writer(self, transactional_ids):
        """As in Kafka, taking an id and fencing its last holder are one step. The writer's own id comes last."""
        own, *others = transactional_ids
        for name in (*others, own):
            self.request()
            if old := self.world.writers.get(name):
                old.fence()
            self.world.writers[name] = Writer(self)
        return self.world.writers[own]


class Reader:
    def __init__(self, client):
        self.client, self.world, self.positions, self.paused = client, client.world, {}, set()

    def start(self, offsets):
        self.positions, self.paused = dict(offsets), set()

    def poll(self, seconds):
        self.client.request()
        self.world.now += min(seconds, 0.1)
        for tp, start in list(self.positions.items()):
            end = self.world.stable(tp)
            stop = min(end, start + self.world.random.choice([0, 3, 40, 400]))
            if tp not in self.paused and stop > start:
                self.positions[tp], log = stop, self.world.logs[tp]
                offsets = [i for i in range(start, stop) if log[i] and log[i].transaction.state == "committed"]
                stamps, keys = (
                    np.array([log[i].timestamp for i in offsets], np.int64),
                    Texts.of([log[i].key for i in offsets]),
                )
                envelope = Envelope(np.array(offsets, np.int64), stamps, keys)
                yield Fetched(
                    TopicPartition(*tp), Messages(Texts.of([log[i].value for i in offsets]), envelope), stop, end
                )

    def close(self):
        pass


class Member(Reader):
    generation = None

    def join(self, seconds):
        self.client.request()
        world, self.positions = self.world, {}
        if self not in world.members:
            world.members.append(self)
            world.rebalance()
        self.generation = world.generation
        count = self.client.partitions(self.first_topic)
        return Membership(list(range(world.members.index(self), count, len(world.members))), self.generation)

    def keep_alive(self):
        pass

    def pause(self, tp, paused):
        (self.paused.add if paused else self.paused.discard)(tp)

    def poll(self, seconds):
        # Like a real member, it may go on for a while without having heard of a rebalance.
        if self.generation != self.world.generation and self.world.random.random() < 0.4:
            raise Reassigned("the group has rebalanced")
        return super().poll(seconds)

    def close(self):
        if not self.client.dead:
            self.world.evict(self.client)


class Writer:
    uncommitted_bytes = 0

    def __init__(self, client):
        self.client, self.world, self.transaction, self.fenced = client, client.world, Transaction(), False

    def fence(self):
        self.fenced, self.transaction.state = True, "aborted"

    def _request(self):
        self.client.request()
        if self.transaction.opened_at is not None and self.world.now > self.transaction.opened_at + TRANSACTION_SECONDS:
            self.fence()
        if self.fenced:
            raise Interrupted("fenced")

    def limit(self, topic):
        return 1500 if topic.endswith(".state") else 1 << 20  # so that snapshots come in several parts

    def send(self, tp, keys, values, headers=None):
        self._request()
        if not len(values):
            return
        if tp.topic in self.world.missing:
            raise Interrupted("a batch was not acknowledged in time")
        size = int(keys.sizes.sum() + values.sizes.sum())
        if self.transaction.opened_at is None:
            self.transaction.opened_at = self.world.now
        self.uncommitted_bytes += size
        self.world.now += size / self.world.quota
        extra = headers.tolist() if headers else [b""] * len(values)
        for key, value, has_value, header in zip(keys.tolist(), values.tolist(), values.present, extra, strict=True):
            self.world.logs[tp].append(Entry(key, value if has_value else None, self.transaction, 0, header))

    def flush(self):
        self._request()

    def commit(self, offsets, membership):
        self._request()
        if offsets and membership.token != self.world.generation:
            raise Interrupted("illegal generation")
        self._request()  # the generation is not checked again
        self.transaction.state, self.transaction = "committed", Transaction()
        self.uncommitted_bytes = 0
        self.world.groups.update(offsets)
        self.client.request()  # the answer may be lost

    def close(self):
        if not self.client.dead and self.world.random.random() < 0.8:
            self.fence()
