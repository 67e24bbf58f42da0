"""Seeded inputs: rows, and topics of JSON, Avro or Protobuf messages."""

import itertools
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import fastavro
import numpy as np
import orjson
from confluent_kafka import Producer
from streamfit.formats.registry.decoder import frame_of

from tests.support.binary_oracles import avro_bytes, proto, record
from tests.support.kafka import Broker

CITIES = [f"city {i}" for i in range(20)]
KINDS = ["flat", "house", "loft", "cabin", "barn"]
LAG = 24
_BLOCK = 100_000


def names(features: int) -> list[str]:
    return [f"x{i}" for i in range(features)]


def blocks(rows: int, features: int, bent: bool = False) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Features of different scales and offsets, and a target with noise: linear, or also with a bend and a product."""
    rng = np.random.default_rng(features)
    scales, slopes = rng.lognormal(1, 1.5, features), rng.normal(size=features)
    for start in range(0, rows, _BLOCK):
        z = rng.normal(size=(min(_BLOCK, rows - start), features))
        bends = z[:, 0] * z[:, 1] + np.abs(z[:, 2]) if bent else 0
        yield start, (z + 2) * scales, 10 + z @ slopes + bends + rng.normal(0, 0.5, len(z))


@dataclass(frozen=True)
class Workload:
    messages: int = 1_500_000
    features: int = 10
    partitions: int = 4
    bent: bool = False
    categories: bool = False
    nested: bool = False
    bad_share: float = 0
    keys: int = 0
    changes: bool = False  # Debezium's events
    lags: bool = False
    scores: bool = False
    format: str = "json"  # or avro or protobuf, in Confluent's framing under the id 1
    compression: str = "none"
    producer_batch: int = 10_000

    @property
    def formula(self) -> str:
        terms = [f"features.{name}" if self.nested else name for name in names(self.features)]
        terms += ["C(city)", "C(kind)"] * self.categories
        terms += ["lag(y, 1)", f"lag(y, {LAG})", f"rolling_mean(y, {LAG})"] * self.lags
        return "y ~ " + " + ".join(terms)

    @property
    def flags(self) -> list[str]:
        return ["--key", "sensor"] * bool(self.keys) + ["--publish-scores", "all"] * self.scores

    @property
    def predictions(self) -> float:
        """At least how many there are to publish."""
        return self.messages * (0.45 if self.changes else 0.98)

    @property
    def avro_schema(self) -> dict:
        types = {"id": "long", **dict.fromkeys(names(self.features), "double"), "y": ["null", "double"]}
        return record("Row", **types)

    @property
    def proto_schema(self) -> str:
        fields = ["int64 id", "optional double y", *(f"double {name}" for name in names(self.features))]
        return 'syntax = "proto3"; message Row {' + "".join(f"{f} = {i};" for i, f in enumerate(fields, 1)) + "}"

    @property
    def registered_schema(self) -> dict:
        if self.format == "protobuf":
            return {"schema": self.proto_schema, "schemaType": "PROTOBUF"}
        return {"schema": orjson.dumps(self.avro_schema).decode()}

    def _serializer(self) -> Callable[[dict], bytes]:
        frame = frame_of(1)
        if self.format == "avro":
            schema = fastavro.parse_schema(self.avro_schema)
            return lambda row: frame + avro_bytes(schema, row)
        if self.format == "protobuf":
            message = proto(self.proto_schema)[1]
            return lambda row: frame + b"\0" + message(**row).SerializeToString()  # 0 picks the schema's first message
        return orjson.dumps

    def _rows(self) -> Iterator[dict]:
        rng, fields = random.Random(1), ["id", *names(self.features), "y"]
        for start, x, y in blocks(self.messages, self.features, self.bent):
            for values in zip(range(start, start + len(y)), *x.T.tolist(), y.tolist(), strict=True):
                row = dict(zip(fields, values))  # noqa: B905  # the check would cost a fifth of loading
                if self.nested:
                    source = {"host": f"edge-{values[0] % 7}", "tags": ["eu", "retail"], "note": "née Müller"}
                    trace = f"{rng.getrandbits(128):032x}"
                    row = {"id": row.pop("id"), "y": row.pop("y"), "source": source, "features": row, "trace": trace}
                if self.categories:
                    row |= {"city": rng.choice(CITIES), "kind": rng.choice(KINDS)}
                if self.keys:
                    row["sensor"] = f"sensor-{rng.randrange(self.keys)}"
                yield row

    def records(self) -> Iterator[tuple[bytes | None, bytes]]:
        rng, serialize = random.Random(2), self._serializer()
        if self.changes:
            for event in itertools.islice(_change_events(self._rows()), self.messages):
                yield b'{"id":%d}' % event["after"]["id"], serialize(event)
            return
        for row in self._rows():
            key, value = row["sensor"].encode() if self.keys else None, serialize(row)
            yield key, value[: len(value) // 2] if rng.random() < self.bad_share else value

    def load(self, broker: Broker) -> str:
        topic, settings = broker.topic(self.partitions), {"compression.type": self.compression}
        if self.producer_batch < 100:  # idempotence would allow only five of these small requests in flight
            settings |= {"batch.num.messages": self.producer_batch, "enable.idempotence": False}
        producer = _producer(broker, settings)
        for i, (key, value) in enumerate(self.records()):
            _produce(producer, topic, value, key, -1 if key else i % self.partitions)
        producer.flush()
        return topic


def _change_events(rows: Iterator[dict]) -> Iterator[dict]:
    """Each row is inserted without its target, and gets it 10,000 inserts later. One in twenty is then corrected."""
    source = {"version": "3.7.1.Final", "connector": "postgresql", "name": "shop", "db": "shop", "table": "orders"}
    unlabelled, labelled = deque(), deque()

    def event(op: str, row: dict) -> dict:
        return {"before": None, "after": row, "source": source, "op": op, "ts_ms": 1_710_522_300_000 + row["id"]}

    for row in rows:
        yield event("c", row | {"y": None})
        unlabelled.append(row)
        if len(unlabelled) > 10_000:
            yield event("u", due := unlabelled.popleft())
            if due["id"] % 20 == 0:
                labelled.append(due)
        if len(labelled) > 500:
            wrong = labelled.popleft()
            yield event("u", wrong | {"y": wrong["y"] + 0.25})


def _producer(broker: Broker, settings: dict) -> Producer:
    return Producer({"bootstrap.servers": broker.address, "linger.ms": 50, "enable.idempotence": True, **settings})


def _produce(producer: Producer, *arguments, **keywords) -> None:
    while True:
        try:
            return producer.produce(*arguments, **keywords)
        except BufferError:
            producer.poll(0.01)


def load_late_labels(broker: Broker, waiting: int, labelled: int) -> tuple[str, str]:
    """Orders at 2,000 a second, each label arriving `waiting` orders after its features."""
    orders, labels, producer = broker.topic(4), broker.topic(4), _producer(broker, {})
    began, fields = int(1000 * time.time()) - waiting - labelled, names(10)
    for start, x, y in blocks(waiting + labelled, 10):
        for i, (row, target) in enumerate(zip(x.tolist(), y.tolist(), strict=True), start):
            order = f"order-{i:010d}"
            value = orjson.dumps({"id": order, **dict(zip(fields, row, strict=True))})
            _produce(producer, orders, value, order, partition=i % 4, timestamp=began + i // 2)
            if i < labelled:
                label = orjson.dumps({"id": order, "y": target})
                _produce(producer, labels, label, order, partition=i % 4, timestamp=began + (i + waiting) // 2)
    producer.flush()
    return orders, labels
