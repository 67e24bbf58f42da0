"""A Kafka cluster through kafka-python: its clients, their settings, and questions about topics."""

import contextlib
import time
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

import kafka
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.api_key import ApiKey
from kafka.protocol.consumer import IsolationLevel, OffsetSpec

from streamfit.errors import StreamfitError, UsageError, nearest
from streamfit.transport.kafka.client import failover
from streamfit.transport.kafka.client.assignor import CopartitionedAssignor
from streamfit.transport.kafka.client.faults import translated
from streamfit.transport.kafka.client.network import Diagnosis, NetworkClient
from streamfit.transport.kafka.client.reader import KafkaMember, KafkaReader
from streamfit.transport.kafka.client.tokens import RenewedToken
from streamfit.transport.kafka.client.writer import REQUEST_BYTES, KafkaWriter
from streamfit.transport.kafka.oauth import token_source
from streamfit.transport.kafka.options import Connection
from streamfit.transport.kafka.ports import Interrupted, TopicInfo, TopicPartition, TopicsChanged

_COMMON = {
    "client_id": "streamfit",
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
    "bootstrap_timeout_ms": 8000,
    "request_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 1000,
    "metadata_max_age_ms": 30_000,
}
_CONSUMER = {
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "auto_offset_reset": "none",  # a gap must be noticed, not jumped
    "max_partition_fetch_bytes": 4 << 20,
    "fetch_max_bytes": 8 << 20,
    "retry_backoff_ms": 10,  # also how long a poll sleeps when it just misses a response
    "max_poll_records": 1 << 20,
    "session_timeout_ms": 6000,  # the least that brokers allow by default; a restart waits this long
    "heartbeat_interval_ms": 1000,
    "max_poll_interval_ms": 60_000,
    "partition_assignment_strategy": (CopartitionedAssignor,),
}
_PRODUCER = {
    "enable_idempotence": True,
    "transaction_timeout_ms": 30_000,
    "max_request_size": REQUEST_BYTES,
    "max_block_ms": 15_000,
    "retry_backoff_ms": 10,
}
_COORDINATOR_SECONDS = 10  # that a new cluster may take to choose its first
_OLDEST_BROKER = "2.8"
# The least version of each request that is needed: for topic ids, transactions, and fencing by the group's generation.
_NEEDED_APIS = {ApiKey.Metadata: 10, ApiKey.InitProducerId: 0, ApiKey.TxnOffsetCommit: 3}
_REFUSED_SETTING = errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError


class NewTopic(NamedTuple):
    partitions: int = -1  # -1 is the broker's default
    replication_factor: int = -1
    config: Mapping[str, str] = {}


class RefusedSettingError(StreamfitError):
    """The cluster does not allow a topic with these settings."""


class KafkaCluster:
    def __init__(self, connection: Connection) -> None:
        self.config = connection.config()
        known = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
        for key in self.config.keys() - known.keys():
            raise UsageError(f"--client: kafka-python has no setting {key}.{nearest(key, known)}")
        self.diagnosis = Diagnosis()
        self.token: RenewedToken | None = None
        with contextlib.ExitStack() as opened:
            if connection.mechanism == "OAUTHBEARER":
                self.token = RenewedToken(token_source(connection), connection.extensions)
                opened.callback(self.token.close)
                self.config["sasl_oauth_token_provider"] = self.token
            self.admin = self._connect(connection)
            opened.callback(self.admin.close)
            self._opened = opened.pop_all()

    def _connect(self, connection: Connection) -> Any:
        try:
            return self._client(KafkaAdminClient, {})
        except (Interrupted, OSError) as error:
            raise StreamfitError(
                f"Cannot connect to Kafka at {connection.brokers} over {connection.protocol}: "
                f"{self.hindrance() or self.diagnosis.failure or error}. Check --brokers and the security settings."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, _traceback: Any) -> None:
        self._opened.close()
        if isinstance(error, Interrupted):
            raise StreamfitError(f"Kafka did not complete the request: {error}") from None

    def _client(self, kind: Any, defaults: dict[str, Any], **fixed: Any) -> Any:
        network_clients: list[NetworkClient] = []

        def network_client(**config: Any) -> NetworkClient:
            network_clients.append(NetworkClient(self.diagnosis, **config))
            return network_clients[0]

        config = _COMMON | defaults | self.config | fixed | {"kafka_client": network_client}
        try:
            with translated():
                return kind(**{key: value for key, value in config.items() if key in kind.DEFAULT_CONFIG})
        except Interrupted:
            for abandoned in network_clients:  # or each retry would leave a thread behind
                abandoned.close()
            raise

    def hindrance(self) -> str | None:
        return (self.token.failure if self.token else None) or self.diagnosis.hindrance

    def check_version(self) -> None:
        """By the requests that the broker offers, since it does not tell its release."""
        offered = self.admin.api_versions()
        if lacking := [
            f"{api.name} v{least}" for api, least in _NEEDED_APIS.items() if offered.get(api, (0, -1))[1] < least
        ]:
            raise StreamfitError(
                f"streamfit needs Kafka {_OLDEST_BROKER} or later, with transactions. "
                f"This broker lacks the request {' and '.join(lacking)}."
            )

    def _descriptions(self, topics: Iterable[str]) -> dict[str, dict[str, Any]]:
        existing = {}
        with translated():
            for found in self.admin.describe_topics(list(topics)):
                if (error := errors.for_code(found["error_code"])) is errors.NoError:
                    existing[found["name"]] = found
                elif error is not errors.UnknownTopicOrPartitionError:
                    raise error(found["name"])
        return existing

    def topics(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        descriptions = self._descriptions(names).items()
        return {name: TopicInfo(str(found.get("topic_id")), len(found["partitions"])) for name, found in descriptions}

    def topic_names(self) -> list[str]:
        with translated():
            return list(self.admin.list_topics())

    def describe(self, topic: str) -> dict[str, Any] | None:
        """None if there is no such topic."""
        return self._descriptions([topic]).get(topic)

    def partitions(self, topic: str) -> int:
        if not (found := self.describe(topic)):
            raise StreamfitError(f"There is no topic {topic}.{nearest(topic, self.topic_names())}")
        return len(found["partitions"])

    def topic_config(self, topic: str) -> dict[str, str]:
        """Empty if we may not read it."""
        config = self._describe_config(topic)
        # The client gives the same empty answer for a topic that is gone, or was a moment ago.
        if not config and not self.describe(topic):
            raise TopicsChanged(f"the topic {topic} was deleted")
        return config or self._describe_config(topic)

    def _describe_config(self, topic: str) -> dict[str, str]:
        with translated():
            found = self.admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)], config_filter="all")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def _max_message_bytes(self, topic: str) -> int:
        return int(self.topic_config(topic).get("max.message.bytes") or REQUEST_BYTES)

    def create(self, topics: dict[str, NewTopic], *, pretend: bool = False) -> None:
        """Another worker may be first."""
        wanted = {
            name: {"num_partitions": partitions, "replication_factor": replicas, "configs": config}
            for name, (partitions, replicas, config) in topics.items()
        }
        with translated():
            for result in self.admin.create_topics(wanted, validate_only=pretend, raise_errors=False)["topics"]:
                error = errors.for_code(result["error_code"])
                if error in _REFUSED_SETTING:
                    raise RefusedSettingError(
                        f"Kafka refuses to create {result['name']}: {result['error_message'] or error.__name__}\n"
                        "Give what it asks for with --topic-config or --replication-factor."
                    )
                if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                    raise error(f"creating {result['name']}: {result['error_message']}")
            self.admin.wait_for_topics([] if pretend else list(topics))

    def has_offsets(self, group: str) -> bool:
        deadline = time.monotonic() + _COORDINATOR_SECONDS
        while True:
            try:
                with translated():
                    return any(found.offset >= 0 for found in self.admin.list_group_offsets(group)[group].values())
            except Interrupted:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def offsets(
        self, topic_partitions: Iterable[TopicPartition], which: Literal["first", "stable", "last"] | int
    ) -> dict[TopicPartition, int]:
        spec = which if isinstance(which, int) else OffsetSpec.EARLIEST if which == "first" else OffsetSpec.LATEST
        level = IsolationLevel.READ_COMMITTED if which == "stable" else IsolationLevel.READ_UNCOMMITTED
        if not (specs := {kafka.TopicPartition(*tp): spec for tp in topic_partitions}):
            return {}
        with translated():
            found = self.admin.list_partition_offsets(specs, level)
        return {TopicPartition(tp.topic, tp.partition): found[tp].offset for tp in specs}

    def reader(self) -> KafkaReader:
        return KafkaReader(self._client(KafkaConsumer, _CONSUMER))

    def member(self, group: str, topics: list[str]) -> KafkaMember:
        # With two topics, one may be resumed while a fetch waits on the other.
        wait = {"fetch_max_wait_ms": 100} if len(topics) > 1 else {}
        with translated():
            return KafkaMember(self._client(KafkaConsumer, _CONSUMER | wait, group_id=group), topics)

    def producer(self, transactional_id: str | None = None) -> KafkaWriter:
        writer = KafkaWriter(
            self._client(KafkaProducer, _PRODUCER, transactional_id=transactional_id), self._max_message_bytes
        )
        if transactional_id:
            try:
                with translated():
                    writer.producer.init_transactions()
            except BaseException:
                writer.close()
                raise
        return writer

    def writer(self, transactional_ids: list[str]) -> KafkaWriter:
        own, *others = transactional_ids
        for stale in self._maybe_open(others):
            self.producer(stale).close()
        return self.producer(own)

    def _maybe_open(self, transactional_ids: list[str]) -> set[str]:
        """Fencing an id takes a producer of its own, so ask first, if the broker can say (Kafka 3.0 and later)."""
        if not transactional_ids or ApiKey.ListTransactions not in self.admin.api_versions():
            return set(transactional_ids)
        with translated():
            failover.refresh_brokers(self.admin)
            listings = self.admin.list_transactions(state_filters=["Ongoing"])
        return {txn.transactional_id for found in listings.values() for txn in found} & set(transactional_ids)
