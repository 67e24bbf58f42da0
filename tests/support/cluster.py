"""Two real brokers that each hold a copy of everything, under a controller of their own."""

import contextlib

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.kafka import Broker, Kafka, free_port, once_it_answers
from tests.support.proxy import relayed_listeners

_REPLICATED = (
    "default.replication.factor=2",
    "offsets.topic.replication.factor=2",
    "transaction.state.log.replication.factor=2",
    "broker.session.timeout.ms=4000",
    "broker.heartbeat.interval.ms=500",
)
_QUICK_TO_START = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}


class Cluster(Kafka):
    def __init__(self, folder, *settings):
        """Each broker has a second listener. `relay_ports` are where a relay for it is to listen, and its target."""
        port, settings, self.brokers = free_port(), (*_REPLICATED, *settings), []
        alone = "process.roles=controller", f"listeners=CONTROLLER://127.0.0.1:{port}"
        self.controller = Broker(folder / "controller", *settings, *alone, controller=port, **_QUICK_TO_START)
        self.relay_ports = [(free_port(), free_port()) for _ in range(2)]
        for node, (front, behind) in enumerate(self.relay_ports, 2):
            own = free_port()
            role = "process.roles=broker", f"node.id={node}", *relayed_listeners(own, behind, front)
            places = {"port": own, "controller": port, "format_arguments": ""}
            self.brokers.append(Broker(folder / f"broker-{node}", *settings, *role, **places, **_QUICK_TO_START))
        super().__init__(",".join(broker.address for broker in self.brokers))

    def __enter__(self):
        self.running, self.admin = contextlib.ExitStack(), AdminClient(self.config)
        for server in (self.controller, *self.brokers):
            self.running.push(server.launch())
        for broker in self.brokers:
            broker.admin = AdminClient(broker.config)
        return once_it_answers(self, self.is_in_sync)

    def __exit__(self, *_):
        self.running.close()

    def is_in_sync(self):
        """Whether either broker could go now, and nothing be lost."""
        try:
            found = self.admin.list_topics(timeout=5)
        except KafkaException:
            return False
        partitions = [partition for topic in found.topics.values() for partition in topic.partitions.values()]
        return len(found.brokers) == 2 and all(len(partition.isrs) == 2 for partition in partitions)
