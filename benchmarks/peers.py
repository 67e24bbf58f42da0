"""The peers on Kafka, each as its own expert would write it. None is exactly-once, and none keeps an exact fit.

    python -m benchmarks.peers PEER BROKER TOPIC OUTPUT COUNT WORKLOAD_JSON

Prints messages a second, from the first message in to the last one acknowledged.
"""

import gc
import io
import operator
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import fastavro
import numpy as np
import orjson
from confluent_kafka import Consumer, Producer

from benchmarks.workloads import CITIES, KINDS, LAG, Workload, blocks, names
from tests.support.binary_oracles import proto

# By default librdkafka sleeps for a second whenever its queue is full.
_CONSUMER = {"fetch.queue.backoff.ms": 5, "max.partition.fetch.bytes": 4 << 20}
_PRODUCER = {"linger.ms": 20, "queue.buffering.max.messages": 2_000_000}


class Job:
    def __init__(self, broker: str, topic: str, output: str, count: str, workload: str) -> None:
        self.broker, self.topic, self.output, self.count = broker, topic, output, int(count)
        self.workload, self.group = Workload(**orjson.loads(workload)), str(uuid.uuid4())
        self.scores = f"{output}.scores"
        self.started = self.ended = 0.0
        self.done = 0

    def confluent(self) -> Iterator[tuple[list, Producer]]:
        """Batches of 1,000 messages, and the producer for their answers."""
        common = {"bootstrap.servers": self.broker}
        consumer = Consumer({**common, **_CONSUMER, "group.id": self.group, "auto.offset.reset": "earliest"})
        producer = Producer(common | _PRODUCER)
        consumer.subscribe([self.topic])
        while self.done < self.count:
            if batch := consumer.consume(min(1000, self.count - self.done), 1):
                self.started = self.started or time.perf_counter()
                yield batch, producer
                producer.poll(0)
                self.done += len(batch)
        producer.flush()
        self.ended = time.perf_counter()
        consumer.close()


def copy(job: Job) -> None:
    for batch, producer in job.confluent():
        produce, output = producer.produce, job.output
        for message in batch:
            produce(output, message.value())


def _deserializer(workload: Workload) -> Callable[[bytes], Any]:
    """With the schema at hand, which is faster than confluent-kafka's deserializers."""
    if workload.format == "avro":
        schema, read = fastavro.parse_schema(workload.avro_schema), fastavro.schemaless_reader
        return lambda value: read(io.BytesIO(value[5:]), schema)
    if workload.format == "protobuf":
        parse = proto(workload.proto_schema)[1].FromString
        return lambda value: parse(value[6:])
    return orjson.loads


class _Learner:
    """scikit-learn's SGD. The running moments are by hand, since StandardScaler's checks cost more than its sums."""

    def __init__(self) -> None:
        import sklearn
        from sklearn.linear_model import SGDRegressor

        sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
        self.model, self.seen, self.mean, self.square = SGDRegressor(shuffle=False), 0, 0.0, 0.0

    def scaled(self, x: np.ndarray) -> np.ndarray:
        self.seen += len(x)
        self.mean += (x.mean(0) - self.mean) * len(x) / self.seen
        self.square += ((x * x).mean(0) - self.square) * len(x) / self.seen
        return (x - self.mean) / np.sqrt(self.square - self.mean * self.mean + 1e-12)

    def predict(self, z: np.ndarray) -> np.ndarray:
        return self.model.predict(z) if hasattr(self.model, "coef_") else np.zeros(len(z))


def _lags(earlier: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The three lagged columns for a batch, and the targets to keep for the next."""
    series = np.concatenate([earlier, y])
    sums = np.concatenate([[0], np.cumsum(series[:-1])])
    return np.column_stack([series[LAG - 1 : -1], series[:-LAG], (sums[LAG:] - sums[:-LAG]) / LAG]), series[-LAG:]


def scikit_learn(job: Job) -> None:
    workload, learner, output = job.workload, _Learner(), job.output
    getter = operator.attrgetter if workload.format == "protobuf" else operator.itemgetter
    pick, id_of, target_of = getter(*names(workload.features)), getter("id"), getter("y")
    codes = {level: i for i, level in enumerate(CITIES + KINDS)}
    loads, dumps, earlier, scores, variance = _deserializer(workload), orjson.dumps, np.zeros(LAG), job.scores, 0.0
    for batch, producer in job.confluent():
        produce, rows = producer.produce, []
        for message in batch:
            try:
                rows.append(loads(message.value()))
            except orjson.JSONDecodeError:
                produce(output, message.value())
        x = np.array([pick(row["features"]) for row in rows] if workload.nested else list(map(pick, rows)))
        ids, y = list(map(id_of, rows)), np.array(list(map(target_of, rows)))
        if workload.lags:
            lagged, earlier = _lags(earlier, y)
            x = np.hstack([x, lagged])
        x = learner.scaled(x)
        if workload.categories:
            dummies = np.zeros((len(x), len(codes)))
            for field in ("city", "kind"):
                dummies[np.arange(len(x)), [codes[row[field]] for row in rows]] = 1
            x = np.hstack([x, dummies])
        predictions = learner.predict(x)
        for identity, prediction in zip(ids, predictions.tolist(), strict=True):
            produce(output, dumps({"id": identity, "prediction": prediction}))
        if workload.scores:
            residuals = y - predictions
            columns = predictions, y, residuals, residuals**2 > 1.96**2 * variance
            for i, p, actual, r, anomaly in zip(ids, *(column.tolist() for column in columns), strict=True):
                produce(scores, dumps({"id": i, "prediction": p, "actual": actual, "residual": r, "anomaly": anomaly}))
            variance += 0.5 * (np.mean(residuals**2) - variance)
        learner.model.partial_fit(x, y)


def scikit_learn_on_changes(job: Job) -> None:
    """It keeps each id's latest row, to tell a label or a correction from a repeat. SGD cannot unlearn the old one."""
    learner, output, loads, dumps, table = _Learner(), job.output, orjson.loads, orjson.dumps, {}
    pick = operator.itemgetter(*names(job.workload.features), "y")
    for batch, producer in job.confluent():
        produce, asked, unlabelled, labelled = producer.produce, [], [], []
        for message in batch:
            event = loads(message.value())
            if event["op"] == "d":
                table.pop(event["before"]["id"], None)
            elif table.get(identity := event["after"]["id"]) != (row := pick(event["after"])):
                table[identity] = row
                if row[-1] is None:
                    asked.append((identity, message.key()))
                    unlabelled.append(row[:-1])
                else:
                    labelled.append(row)
        if asked:
            predictions = learner.predict(learner.scaled(np.array(unlabelled)))
            for (identity, key), prediction in zip(asked, predictions.tolist(), strict=True):
                produce(output, dumps({"id": identity, "prediction": prediction}), key)
        if labelled:
            rows = np.array(labelled)
            learner.model.partial_fit(learner.scaled(rows[:, :-1]), rows[:, -1])


def lightgbm(job: Job, threads: int = 0) -> None:
    """100 trees of 31 leaves, fitted before the clock starts and never again."""
    import lightgbm

    _, x, y = next(blocks(20_000, job.workload.features, job.workload.bent))
    trees = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(x, y), 100)
    pick, output, loads, dumps = operator.itemgetter(*names(x.shape[1])), job.output, orjson.loads, orjson.dumps
    for batch, producer in job.confluent():
        produce, rows = producer.produce, [loads(message.value()) for message in batch]
        predictions = trees.predict(np.array(list(map(pick, rows))), num_threads=threads)
        for row, prediction in zip(rows, predictions.tolist(), strict=True):
            produce(output, dumps({"id": row["id"], "prediction": prediction}))


def lightgbm_on_one_thread(job: Job) -> None:
    lightgbm(job, threads=1)


def river_step():
    """Predicts and learns one message. The scaler and model are called by hand, which is faster than a pipeline."""
    from river import linear_model, preprocessing

    models = defaultdict(lambda: (preprocessing.StandardScaler(), linear_model.LinearRegression()))

    def step(row: dict) -> dict:
        (scaler, model), identity, y = models[row.pop("sensor", None)], row.pop("id"), row.pop("y")
        scaler.learn_one(row)
        z = scaler.transform_one(row)
        prediction = model.predict_one(z)
        model.learn_one(z, y)
        return {"id": identity, "prediction": float(prediction)}

    return step


def river_confluent(job: Job) -> None:
    step = river_step()
    for batch, producer in job.confluent():
        for message in batch:
            producer.produce(job.output, orjson.dumps(step(orjson.loads(message.value()))), message.key())


def river_kafka_python(job: Job) -> None:
    from kafka import KafkaConsumer, KafkaProducer

    step, common = river_step(), {"bootstrap_servers": job.broker, "metrics_enabled": False}
    consumer = KafkaConsumer(
        job.topic, group_id=job.group, auto_offset_reset="earliest", max_poll_records=1000, **common
    )
    producer = KafkaProducer(linger_ms=20, batch_size=1 << 18, **common)
    while job.done < job.count:
        for records in consumer.poll(1000).values():
            job.started = job.started or time.perf_counter()
            for record in records:
                producer.send(job.output, orjson.dumps(step(orjson.loads(record.value))))
            job.done += len(records)
    producer.flush()
    job.ended = time.perf_counter()
    consumer.close()


def river_quix(job: Job) -> None:
    from quixstreams import Application

    step = river_step()
    tuned = {"consumer_extra_config": _CONSUMER, "producer_extra_config": _PRODUCER, "state_dir": tempfile.gettempdir()}
    app = Application(job.broker, consumer_group=job.group, auto_offset_reset="earliest", loglevel="ERROR", **tuned)

    def timed(row: dict) -> dict:
        job.started, job.done = job.started or time.perf_counter(), job.done + 1
        if job.done == job.count:
            job.ended = time.perf_counter()  # before its last flush and its slow shutdown
            app.stop()
        return step(row)

    app.dataframe(app.topic(job.topic)).apply(timed).to_topic(app.topic(job.output))
    app.run()


if __name__ == "__main__":
    gc.set_threshold(200_000)
    job = Job(*sys.argv[2:])
    globals()[sys.argv[1]](job)
    print(job.done / (job.ended - job.started))
