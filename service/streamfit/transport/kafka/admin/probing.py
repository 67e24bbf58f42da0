"""Questions to the cluster that change nothing, for `streamfit check`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from kafka import errors

from streamfit.errors import StreamfitError
from streamfit.formats.messages import Messages
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.admin.topics import create_missing, short_retention, topic_faults
from streamfit.transport.kafka.client.cluster import KafkaCluster
from streamfit.transport.kafka.client.faults import translated
from streamfit.transport.kafka.options import Running, Topics
from streamfit.transport.kafka.ports import TopicPartition
from streamfit.transport.kafka.reading import read_until

OK, NOTE, FAIL = "ok", "note", "FAIL"
Finding = tuple[str, str]
_SAMPLE = 2000


def check_topics(cluster: KafkaCluster, topics: Topics, running: Running, settings: ModelSettings) -> Iterator[Finding]:
    counts = [cluster.partitions(topic) for topic in topics.sources]
    mismatch = topics.partition_mismatch(counts, settings)
    shown = " and ".join(map(str, counts if len(set(counts)) > 1 else counts[:1]))
    yield (FAIL, mismatch) if mismatch else (OK, f"Partitions in {' and in '.join(topics.sources)}: {shown}.")
    for role, topic in topics.own.items():
        if cluster.describe(topic):
            faults = [(FAIL, fault) for fault in topic_faults(cluster, role, topic)]
            yield from faults or [(OK, f"{topic} is fit for use.")]
    if cluster.describe(topics.own["checkpoints"]) and (remark := short_retention(cluster, topics, running)):
        yield NOTE, remark
    if missing := create_missing(cluster, topics, running, pretend=True):
        yield OK, f"Can create {', '.join(missing)}."


def check_rights(cluster: KafkaCluster, topics: Topics) -> Iterator[Finding]:
    needed = {topic: {"READ"} for topic in topics.sources}
    needed |= {topic: {"WRITE"} for topic in topics.own.values()}
    needed |= {topics.own[role]: {"READ", "WRITE"} for role in ("state", "checkpoints")} | {
        topics.own["control"]: {"READ"}
    }
    lacking = []
    for topic, rights in needed.items():
        try:
            granted = (cluster.describe(topic) or {}).get("authorized_operations")
        except StreamfitError:
            granted = []
        if granted is not None:
            lacking += [f"{right} on the topic {topic}" for right in sorted(rights - set(granted))]
    groups = _asked(cluster.admin.describe_groups, topics.service)
    group = (groups or {}).get(topics.service, {})
    granted = group.get("authorized_operations") or ["READ"]
    if groups is None or "Authorization" in (group.get("error") or "") or "READ" not in granted:
        lacking.append(f"READ on the group {topics.service}")
    if _asked(cluster.admin.describe_transactions, f"{topics.service}-0") is None:
        lacking.append(f"WRITE on transactional ids that begin with {topics.service}-")
    yield from [(FAIL, f"Lacks {right}.") for right in lacking] or [
        (OK, "Has the rights that Kafka can confirm without a write.")
    ]


def _asked(describe: Callable[[list[str]], dict[str, Any]], name: str) -> dict[str, Any] | None:
    """None if access is denied. Empty if it does not exist yet, or the broker is too old to say."""
    with translated():
        try:
            return describe([name])
        except (errors.GroupAuthorizationFailedError, errors.TransactionalIdAuthorizationFailedError):
            return None
        except (errors.BrokerResponseError, errors.IncompatibleBrokerVersion):
            return {}


def sample(cluster: KafkaCluster, topics: Topics) -> Iterator[Messages]:
    """The latest messages of each partition of the inputs, and then of the labels."""
    for topic in topics.sources:
        topic_partitions = [TopicPartition(topic, partition) for partition in range(cluster.partitions(topic))]
        firsts, ends = cluster.offsets(topic_partitions, "first"), cluster.offsets(topic_partitions, "stable")
        starts = {tp: max(firsts[tp], ends[tp] - _SAMPLE // len(topic_partitions) - 10) for tp in topic_partitions}
        with contextlib.closing(cluster.reader()) as reader:
            for fetched in filter(None, read_until(reader, starts, ends)):
                if len(messages := fetched.messages):
                    flags = np.full(len(messages), topic == topics.labels, np.uint8)
                    yield Messages(messages.values, messages.envelope._replace(is_label=flags))
