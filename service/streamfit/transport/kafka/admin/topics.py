"""The service's topics: made when absent, and refused when they could lose state."""

import logging
from collections.abc import Iterator

from streamfit.errors import StreamfitError
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.client.cluster import KafkaCluster, NewTopic, RefusedSettingError
from streamfit.transport.kafka.options import Running, Topics
from streamfit.transport.kafka.store.manifest import find_manifest

log = logging.getLogger(__name__)
# The active segment is never compacted, so segments are kept small and young. 50 MiB is Confluent Cloud's least.
_PROMPT_COMPACTION = {"segment.bytes": str(50 << 20), "segment.ms": "600000", "min.cleanable.dirty.ratio": "0.2"}
_LEAST_MESSAGE_BYTES = 64 << 10


def _new_topic(role: str, input_partitions: int, running: Running) -> tuple[NewTopic, dict[str, str]]:
    """The topic as it must be, and the further settings that it is better with."""
    compacted, preferred = role in ("models", "state"), {}
    required = running.topic_config_of("") | {"cleanup.policy": "compact" if compacted else "delete"}
    if compacted:
        preferred = _PROMPT_COMPACTION
    elif role in ("control", "checkpoints"):
        # A retention given for all topics is meant for the output, and must not take commands or checkpoints away.
        keep_ms = -1 if role == "control" else running.checkpoint_keep_ms + running.checkpoint_every_ms
        preferred = {"retention.ms": str(keep_ms), "retention.bytes": "-1"}
        required = {key: value for key, value in required.items() if key not in preferred}
    required |= running.topic_config_of(role)
    partitions = 1 if role in ("models", "control") else input_partitions
    topic = NewTopic(partitions, running.replication_factor or -1, required)
    return topic, {key: value for key, value in preferred.items() if key not in required}


def _with_what_is_allowed(cluster: KafkaCluster, name: str, topic: NewTopic, preferred: dict[str, str]) -> NewTopic:
    """Managed clusters each refuse other settings, and only trying tells which."""
    for key, value in preferred.items():
        better = topic._replace(config={**topic.config, key: value})
        try:
            cluster.create({name: better}, pretend=True)
            topic = better
        except RefusedSettingError:
            log.info("This cluster does not allow %s=%s on %s, so its default applies.", key, value, name)
    return topic


def create_missing(cluster: KafkaCluster, topics: Topics, running: Running, *, pretend: bool = False) -> list[str]:
    """Returns the names of those that were missing."""
    count = max([cluster.partitions(source) for source in topics.sources][: len(topics.inputs)])
    existing = cluster.topics(topics.own.values())
    missing = {name: _new_topic(role, count, running) for role, name in topics.own.items() if name not in existing}
    if missing:
        best = {name: topic._replace(config={**topic.config, **more}) for name, (topic, more) in missing.items()}
        try:
            cluster.create(best, pretend=pretend)
        except RefusedSettingError:
            allowed = {name: _with_what_is_allowed(cluster, name, *wanted) for name, wanted in missing.items()}
            cluster.create(allowed, pretend=pretend)
    return list(missing)


def topic_faults(cluster: KafkaCluster, role: str, topic: str) -> Iterator[str]:
    config = cluster.topic_config(topic)
    if not config:
        yield f"The settings of {topic} cannot be read. Allow DescribeConfigs on it."
        return
    policy = config.get("cleanup.policy", "delete")
    if role == "state" and policy != "compact":
        yield f"{topic} has cleanup.policy={policy}, so Kafka would delete saved state. Set it to compact."
    if role in ("predictions", "scores", "rejects", "control") and "compact" in policy:
        yield f"{topic} is compacted, so Kafka would refuse or drop some of its records. Set cleanup.policy=delete."
    if int(config.get("max.message.bytes") or _LEAST_MESSAGE_BYTES) < _LEAST_MESSAGE_BYTES:
        yield f"{topic} has max.message.bytes={config['max.message.bytes']}. It needs {_LEAST_MESSAGE_BYTES} or more."


def short_retention(cluster: KafkaCluster, topics: Topics, running: Running) -> str | None:
    """A remark, if Kafka would delete checkpoints before their time. A managed cluster may allow no longer."""
    topic = topics.own["checkpoints"]
    if 0 <= (kept_ms := int(cluster.topic_config(topic).get("retention.ms") or -1)) < running.checkpoint_keep_ms:
        return f"{topic} has retention.ms={kept_ms}, so a rollback cannot reach as far back as --checkpoint-keep."
    return None


def check_partition_counts(cluster: KafkaCluster, topics: Topics, settings: ModelSettings) -> None:
    counts = [cluster.partitions(source) for source in topics.sources]
    # A service that has run goes on, since topics gain partitions one after the other.
    if (mismatch := topics.partition_mismatch(counts, settings)) and not find_manifest(cluster, topics):
        raise StreamfitError(mismatch)


def prepare_topics(cluster: KafkaCluster, topics: Topics, running: Running) -> None:
    if not cluster.describe(topics.own["state"]):
        find_manifest(cluster, topics)  # which raises if the state was lost, before an empty topic takes its place
    missing = create_missing(cluster, topics, running)
    for role, topic in topics.own.items():
        if topic not in missing and (fault := next(topic_faults(cluster, role, topic), None)):
            raise StreamfitError(fault)
    if topics.own["checkpoints"] not in missing and (remark := short_retention(cluster, topics, running)):
        log.warning(remark)
