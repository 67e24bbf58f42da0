"""Orders and their late labels: in JSON at first, and then in Avro, with corrections and deletes.

It keeps the table as it stands.
"""

import itertools
import json
import random
import threading
from collections import defaultdict
from typing import NamedTuple

import fastavro
from confluent_kafka import Producer

from tests.support.binary_oracles import avro_bytes, record
from tests.support.kafka import fetch

FORMULA = "y ~ x + z + C(shop)"
PARTITIONS, KEYS = 6, 12
_TICK_SECONDS, _ROWS_A_TICK, _MOST_TICKS_LATE = 0.5, 40, 30
_TYPES = {
    "row": {"id": "long", "k": "string", "x": "double", "z": "double", "shop": "string", "y": ["null", "double"]},
    "label": {"id": "long", "y": "double"},
    "delete": {"op": "string", "before": record("Key", id="long")},
}


class Stored(NamedTuple):
    first_places: dict  # by id, the partition and offset of the record that must be answered
    bad_places: list
    records: int


class Stream:
    def __init__(self, cluster, registry, seed):
        self.cluster, self.registry, self.random = cluster, registry, random.Random(seed)
        self.topic, self.labels = cluster.topic(PARTITIONS, "orders"), cluster.topic(PARTITIONS, "labels")
        self.table, self.avro_ids, self.undelivered = {}, set(), []
        self.rows_sent = self.records_sent = self.corrections = self.deletes = 0
        self.schemas, self._versions, self._due, self._tick = None, itertools.count(), defaultdict(list), 0
        self._producer = Producer(cluster.config | {"enable.idempotence": True, "message.timeout.ms": 0})
        self._finishing, self._thread = threading.Event(), threading.Thread(target=self._produce)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._finishing.set()
        self._thread.join()

    def finish(self):
        self.__exit__()
        assert self._producer.flush(120) == 0 and not self.undelivered and not self._due, self.undelivered

    @property
    def is_avro(self):
        return self.schemas is not None

    def switch_to_avro(self):
        self.schemas = self.register_new_schemas()

    def register_new_schemas(self):
        """By kind of record, its frame and its schema. Each version starts with another field that nobody reads."""
        schemas, unread = {}, {f"note{next(self._versions)}": ["null", "string"]}
        for kind, types in _TYPES.items():
            schema, url = record(kind.title(), **unread, **types), f"{self.registry.url}/subjects/{kind}/versions"
            body = json.dumps({"schema": json.dumps(schema)}).encode()
            _, reply = fetch(url, body, {"Content-Type": "application/json"})
            schemas[kind] = b"\0" + json.loads(reply)["id"].to_bytes(4), fastavro.parse_schema(schema)
        return schemas

    def _encoded(self, kind, fields):
        if not (schemas := self.schemas):
            return json.dumps(fields).encode()
        frame, schema = schemas[kind]
        return frame + avro_bytes(schema, fields)

    def _send(self, topic, key, value, role="other"):
        """The header is for the judge: the record's number, and the id that it brings or whether it is `bad`."""
        headers, self.records_sent = {"sent": f"{self.records_sent} {role}"}, self.records_sent + 1
        self._producer.produce(topic, value, key, int(key[1:]) % PARTITIONS, on_delivery=self._note, headers=headers)

    def _note(self, error, _):
        if error:
            self.undelivered.append(error)

    def stored(self):
        """What the topics hold. Even an idempotent producer can write a batch twice when brokers fail."""
        found, numbers = Stored({}, [], 0), set()
        for message in (messages := self.cluster.read(self.topic) + self.cluster.read(self.labels)):
            (number, role), place = message.headers()[0][1].split(), (message.partition(), message.offset())
            numbers.add(int(number))
            if role == b"bad":
                found.bad_places.append(place)
            elif role.isdigit():
                found.first_places.setdefault(int(role), place)
        assert numbers == set(range(self.records_sent)), "Kafka has lost input"
        return found._replace(records=len(messages))

    def _later(self, after, topic, key, kind, fields):
        tick = after + self.random.randint(1, _MOST_TICKS_LATE)
        self._due[tick].append((topic, key, kind, fields))
        return tick

    def _new_row(self):
        rng, identity = self.random, self.rows_sent
        key, x, z, shop = f"k{rng.randrange(KEYS)}", rng.gauss(0, 1), rng.uniform(50, 90), rng.choice("abc")
        y = 5 + int(key[1:]) / 4 + 2 * x - z / 10 + "abc".index(shop) + rng.gauss(0, 0.5)
        row, is_late = {"id": identity, "k": key, "x": x, "z": z, "shop": shop, "y": y}, rng.random() < 0.5
        is_avro, tick = self.is_avro, self._tick
        value = self._encoded("row", row | {"y": None} if is_late else row)
        self._send(self.topic, key, value, identity)
        self.table[identity], self.rows_sent = row, identity + 1
        if rng.random() < 0.01:
            self._send(self.topic, key, value[:-3], "bad")
        if is_late:
            tick = self._later(tick, self.labels, key, "label", {"id": identity, "y": y})
        if is_avro:
            self.avro_ids.add(identity)
            self._change(row, is_late, tick)

    def _change(self, row, is_late, tick):
        """A change follows what it changes in the same topic, since two topics have no certain order."""
        rng, identity, key = self.random, row["id"], row["k"]
        while rng.random() < 0.15:
            row, self.corrections = row | {"y": row["y"] + rng.gauss(0.3, 0.3)}, self.corrections + 1
            if is_late:
                tick = self._later(tick, self.labels, key, "label", {"id": identity, "y": row["y"]})
            else:
                row |= {"x": row["x"] + rng.gauss(0, 0.1), "shop": rng.choice("abc")}
                tick = self._later(tick, self.topic, key, "row", row)
            self.table[identity] = row
        if not is_late and rng.random() < 0.04:
            self._later(tick, self.topic, key, "delete", {"op": "d", "before": {"id": identity}})
            self.deletes += 1
            del self.table[identity]

    def _produce(self):
        while not (is_finishing := self._finishing.wait(_TICK_SECONDS)) or self._due:
            for _ in range(0 if is_finishing else _ROWS_A_TICK):
                self._new_row()
            for topic, key, kind, fields in self._due.pop(self._tick, ()):
                self._send(topic, key, self._encoded(kind, fields))
            self._tick += 1
            self._producer.poll(0)
