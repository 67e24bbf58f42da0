"""A slow stream of orders and their labels, to meet faults with."""

import json
import threading

from confluent_kafka import Producer

from tests.support.kafka import Worker, wait_for
from tests.support.orders import FORMULA, Orders


class Trickle:
    """Produces the orders bit by bit until told to finish, so that every fault falls in mid-stream."""

    def __init__(self, broker, partitions, count=20_000, keys=12, seconds=70):
        self.broker, self.orders, self.hurry = broker, Orders(count, keys=keys, lag=count // 10), threading.Event()
        self.topic, self.labels, self.partitions = broker.topic(partitions), broker.topic(partitions), partitions
        self.thread = threading.Thread(target=self._produce, args=(count / seconds,), daemon=True)
        self.thread.start()

    def _produce(self, rate):
        producer = Producer(self.broker.config | {"enable.idempotence": True})
        streams = (self.topic, self.orders.inputs), (self.labels, self.orders.labels)
        due = sorted(
            ((at, topic, key, record) for topic, made in streams for key, record, at in made), key=lambda item: item[0]
        )
        for i, (_, topic, key, record) in enumerate(due):
            value = record if isinstance(record, bytes) else json.dumps(record)
            producer.produce(topic, value, key, partition=int(key[1:]) % self.partitions)
            if i % 15 == 0:
                self.hurry.wait(10 / rate)
        self.unsent = producer.flush(120)

    def worker(self, *flags, **options):
        return Worker(self.broker, FORMULA, self.topic, "--labels", self.labels, *flags, **options)

    def wait_for_progress(self, seconds=60):
        before = self.broker.committed(self.topic)
        wait_for(lambda: self.broker.committed(self.topic) > before, seconds)

    def judge(self, worker, keyed=False):
        assert self.thread.is_alive(), "the stream ended before the faults did"
        self.hurry.set()
        self.thread.join()
        assert self.unsent == 0
        worker.wait_done(self.labels)
        broker, name = self.broker, self.topic
        self.orders.judge(broker.inspect(name), broker.predictions(name), len(broker.rejects(name)), keyed)
