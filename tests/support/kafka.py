"""A real broker, worker processes, and confluent-kafka as the independent judge."""

import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic, OffsetSpec
from kafka import KafkaAdminClient
from kafka.errors import KafkaError
from kafka.protocol.admin import AlterClientQuotasRequest
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
STREAMFIT = [sys.executable, "-m", "streamfit"]
# Below the range that the system hands out, and apart for each process.
_PORTS = itertools.cycle(range(10_000 + os.getpid() % 40 * 500, 10_500 + os.getpid() % 40 * 500))


def free_port():
    for port in _PORTS:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise AssertionError


def wait_for(condition, seconds=60, every=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(every)
    return result


def once_it_answers(server, answers):
    """Returns the server, which has been launched. If it never answers, it is ended."""
    with contextlib.ExitStack() as unless_it_answers:
        unless_it_answers.push(server)
        wait_for(answers, 300, every=0.3)
        unless_it_answers.pop_all()
    return server


def streamfit(*arguments, status=0, stdin=None, environment=None):
    command = [*STREAMFIT, *map(str, arguments)]
    done = subprocess.run(
        command,
        capture_output=True,
        text=not isinstance(stdin, bytes),
        timeout=180,
        input=stdin,
        env=os.environ | (environment or {}),
    )
    assert done.returncode == status and "Traceback" not in str(done.stderr), done.stdout + done.stderr
    return done


def fetch(url, body=None, headers=None):
    """The status and the body. Nobody listening is status 0."""
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers or {}), timeout=20) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return 0, b""


def kafka_jars():
    """A class path."""
    return subprocess.check_output([ROOT / "scripts/broker", "--fetch"], text=True).strip() + "/*"


class Kafka:
    """What tests do with a cluster."""

    def __init__(self, address):
        self.address, self.config = address, {"bootstrap.servers": address, "log_level": 0}
        self.admin = self.groups = None

    def fresh_name(self):
        return f"t{uuid.uuid4().hex[:10]}"

    def topic(self, partitions=1, name=None, config=None):
        name = name or self.fresh_name()
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result()
        wait_for(lambda: self._serves(name, partitions), every=0.02)
        return name

    def _serves(self, topic, partitions):
        try:
            return len(self.ends(topic)) == partitions
        except KafkaException:
            return False

    def delete(self, *prefixes):
        doomed = [topic for topic in self.admin.list_topics().topics if topic.startswith(prefixes)]
        for future in self.admin.delete_topics(doomed).values():
            future.result()

    def remake(self, topic, partitions=1, config=None):
        self.drop(topic)
        self.topic(partitions, topic, config)

    def drop(self, topic):
        self.admin.delete_topics([topic])[topic].result()

    def add_partitions(self, topic, count):
        self.admin.create_partitions([NewPartitions(topic, count)])[topic].result()
        wait_for(lambda: self._serves(topic, count), every=0.02)

    def config_of(self, topic):
        (found,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in found.result().items()}

    def throttle(self, client_id, quotas):
        """Neither client has a call for this, and Kafka's own tool takes seconds to start."""
        entry, pairs = AlterClientQuotasRequest.EntryData, (quota.split("=") for quota in quotas.split(","))
        changes = [entry.OpData(key=key, value=float(value), remove=False) for key, value in pairs]
        whose = [entry.EntityData(entity_type="client-id", entity_name=client_id)]
        request = AlterClientQuotasRequest(entries=[entry(entity=whose, ops=changes)], validate_only=False)
        with contextlib.closing(KafkaAdminClient(bootstrap_servers=self.address, request_timeout_ms=5000)) as admin:
            (outcome,) = admin._manager.run(admin._send_request_to_controller, request).entries
        if outcome.error_code:
            raise KafkaError(outcome.error_message)

    def partitions(self, topic):
        return [TopicPartition(topic, p) for p in sorted(self.admin.list_topics(topic, 20).topics[topic].partitions)]

    def ends(self, topic):
        partitions = self.partitions(topic)
        found = self.admin.list_offsets({tp: OffsetSpec.latest() for tp in partitions}) if partitions else {}
        return {tp.partition: future.result().offset for tp, future in found.items()}

    def end_offset(self, topic):
        return sum(self.ends(topic).values())

    def committed(self, group):
        return sum(max(tp.offset, 0) for tp in wait_for(lambda: self._group_offsets(group))[group].values())

    def _group_offsets(self, group):
        # Not librdkafka's admin client, which segfaults if a starting broker answers NOT_COORDINATOR to this.
        try:
            self.groups = self.groups or KafkaAdminClient(bootstrap_servers=self.address)
            return self.groups.list_group_offsets(group)
        except KafkaError:
            return None

    def produce(self, topic, records, key=None, partition=None, timestamp=None, config=None, headers=None):
        """`key`, `partition`, `timestamp` and `headers` are functions of a record's index and the record."""
        producer = Producer(
            self.config | {"enable.idempotence": True, "queue.buffering.max.messages": 0} | (config or {})
        )
        for i, record in enumerate(records):
            given = {"key": key, "partition": partition, "timestamp": timestamp, "headers": headers}
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            producer.produce(topic, value, **{name: choose(i, record) for name, choose in given.items() if choose})
        assert producer.flush(60) == 0

    def reader(self, topic, config=None):
        settings = {"group.id": "judge", "enable.auto.commit": False, "enable.partition.eof": True, "check.crcs": True}
        consumer = Consumer(
            self.config
            | settings
            | {
                "isolation.level": "read_committed",
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 20,
                "fetch.queue.backoff.ms": 10,
            }
            | (config or {})
        )
        consumer.assign(self.partitions(topic))
        return consumer

    def read(self, topic):
        """Every committed record."""
        consumer, records, left = self.reader(topic), [], {tp.partition for tp in self.partitions(topic)}
        deadline = time.monotonic() + 90
        while left:
            assert time.monotonic() < deadline
            for message in consumer.consume(10_000, 0.05):
                if message.error():
                    left.discard(message.partition())
                else:
                    records.append(message)
        consumer.close()
        return records

    def predictions(self, name):
        return [json.loads(message.value()) for message in self.read(f"{name}.predictions")]

    def rejects(self, name):
        found = self.read(f"{name}.rejects")
        return [{key: value.decode() for key, value in m.headers()} | {"record": m.value()} for m in found]

    def command(self, command, name, *flags, **options):
        return streamfit(command, "--brokers", self.address, "--name", name, *flags, **options)

    def inspect(self, name, *flags):
        return json.loads(self.command("inspect", name, "--json", *flags).stdout)


class Broker(Kafka):
    def __init__(self, folder, *settings, port=None, controller=None, format_arguments="--standalone", **variables):
        self.folder, self.settings, self.port = folder, settings, port or free_port()
        super().__init__(f"127.0.0.1:{self.port}")
        self.environment = {
            "BROKER_DIR": str(folder),
            "BROKER_CONTROLLER_PORT": str(controller or free_port()),
            "BROKER_FORMAT_ARGS": format_arguments,
            **variables,
        }

    def launch(self):
        self.folder.mkdir(exist_ok=True)
        self.groups = None
        with open(self.folder / "log", "ab") as log:
            command = [ROOT / "scripts/broker", str(self.port), "log.segment.delete.delay.ms=100", *self.settings]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | self.environment)
        return self

    def __enter__(self):
        return once_it_answers(self.launch(), self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        self.admin = AdminClient(self.config)
        try:
            return self.admin.list_topics(timeout=1).brokers
        except KafkaException:
            return False

    def __exit__(self, *_):
        """The launcher passes this on as kill -9."""
        if self.groups:
            self.groups.close()
        self.process.terminate()
        self.process.wait()

    def send_signal(self, which):
        os.kill(int((self.folder / "pid").read_text()), which)

    def stop(self, how):
        self.send_signal(how)
        self.process.wait(90)
        self.__exit__()


class Worker:
    """`streamfit run` in a process of its own."""

    def __init__(self, broker, formula, topic, *flags, name=None, address=None, environment=None):
        self.broker, self.topic, self.name, self.port = broker, topic, name or topic, free_port()
        self.url, self.output = f"http://127.0.0.1:{self.port}", tempfile.TemporaryFile()  # noqa: SIM115
        where = ["--brokers", address or broker.address, "--input", topic, "--name", self.name]
        command = [*STREAMFIT, "run", formula, *where, "--http", f"127.0.0.1:{self.port}", *map(str, flags)]
        self.process = subprocess.Popen(
            command, stdout=self.output, stderr=self.output, env=os.environ | (environment or {})
        )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.kill()
            print(self.log)
        elif self.process.poll() is None:
            self.stop()

    @property
    def log(self):
        return os.pread(self.output.fileno(), 1 << 22, 0).decode()

    def _alive(self):
        assert self.process.poll() is None, self.log
        return True

    def wait_ready(self):
        wait_for(lambda: self._alive() and fetch(f"{self.url}/readyz")[0] == 200, 120, every=0.02)
        return self

    def trouble(self):
        """What /readyz says while the worker is not ready."""
        status, body = fetch(f"{self.url}/readyz")
        return body.decode() if self._alive() and status == 503 else ""

    def wait_done(self, *topics, seconds=120):
        """Until the group has committed all of the input, and of any other topics named."""
        end = sum(map(self.broker.end_offset, (self.topic, *topics)))
        wait_for(lambda: self._alive() and self.broker.committed(self.name) >= end, seconds)

    def metric(self, name, settle=None, **labels):
        """The sum of the samples. With `settle`, waits for that value: counters move just after a commit."""

        def value():
            families = text_string_to_metric_families(fetch(f"{self.url}/metrics")[1].decode())
            samples = (sample for family in families for sample in family.samples if sample.name == name)
            return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

        if settle is not None:
            wait_for(lambda: self._alive() and value() == settle)
        return value()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(60) == 0 and "Traceback" not in self.log, self.log
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def refusal(self):
        """The message with which it gave up."""
        assert self.process.wait(90) == 1 and "Traceback" not in self.log, self.log
        return self.log
