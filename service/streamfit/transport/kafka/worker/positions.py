"""Where each task goes on reading. The offsets come from its snapshot; the group's are only for others to see."""

import logging
from collections.abc import Iterator

from streamfit.engine.task import Task
from streamfit.errors import StreamfitError
from streamfit.node.node import Node
from streamfit.state.snapshot import Progress
from streamfit.transport.kafka.ports import TopicInfo, TopicPartition
from streamfit.transport.kafka.store.manifest import input_made_anew
from streamfit.transport.kafka.store.state import Viewer
from streamfit.transport.kafka.worker.service import Service

log = logging.getLogger(__name__)


def _check_partition_counts(service: Service, node: Node, topics: dict[str, TopicInfo]) -> None:
    """Topics gain partitions one after the other, so only labels or an --updates that came later are refused."""
    counts, labels = [topics[name].partitions for name in service.topics.sources], service.topics.labels
    if mismatch := service.topics.partition_mismatch(counts, service.settings):
        has_new_labels = labels and 0 in node.tasks and labels not in node.progress[0].offsets
        first_mismatch = service.topics.partition_mismatch(counts, service.manifest.settings)
        if has_new_labels or not first_mismatch:
            raise StreamfitError(mismatch)
        log.warning(mismatch)


def _resume_commands(
    service: Service, task: Task, progress: Progress, control_id: str, first: int, everyone: list[Progress]
) -> None:
    """`first` is the oldest offset that the control topic still has."""
    control = TopicPartition(service.topics.own["control"], 0)
    if not progress.offsets:
        progress.command = service.manifest.first_command
    if known_id := (service.manifest.topic_ids | progress.topic_ids).get(control.topic):
        made_anew = known_id != control_id
    else:
        made_anew = progress.command > service.cluster.offsets([control], "last")[control]
    if made_anew:
        log.warning("%s was made anew, so its commands are read from the start.", control.topic)
        progress.command = progress.epoch = 0  # both are offsets in that topic
    if not progress.offsets and first > progress.command:
        # A new partition has missed commands that have aged out. Its rows must still mix with those of the others.
        epochs = [each.epoch for each in everyone if each.topic_ids.get(control.topic, control_id) == control_id]
        progress.epoch = min(max(epochs), first)
    if not progress.offsets and (made_anew or first > progress.command):
        viewer = Viewer(service.cluster, service.topics)  # since with --key, a worker follows no other partition
        viewer.refresh()
        task.models.pause(viewer.is_paused())


def _saved_offset(service: Service, progress: Progress, tp: TopicPartition, topic_id: str) -> int | None:
    """None means the beginning."""
    manifest = service.manifest
    if (manifest.topic_ids | progress.topic_ids).get(tp.topic, topic_id) != topic_id:
        if tp.topic != service.topics.labels:
            raise input_made_anew(tp.topic)
        # A label is learned only when it meets a waiting row, so none can count twice.
        log.warning("%s was made anew, so partition %d is read from the start.", *tp)
        return None
    starts = manifest.starts.get(tp.topic, []) if manifest.topic_ids.get(tp.topic, topic_id) == topic_id else []
    return progress.offsets.get(tp.topic, starts[tp.partition] if tp.partition < len(starts) else None)


def sources_of(service: Service, partition: int, topics: dict[str, TopicInfo]) -> list[TopicPartition]:
    """The inputs and then the labels, as far as they have this partition."""
    return [TopicPartition(name, partition) for name in service.topics.sources if partition < topics[name].partitions]


def seek(service: Service, node: Node, topics: dict[str, TopicInfo], others: list[Progress]) -> Iterator[int]:
    """Bring each task's progress in line with the topics. Yields the partitions where that must be committed.

    `others` is the progress of the partitions that other workers have.
    """
    _check_partition_counts(service, node, topics)
    control, checkpoints = service.topics.own["control"], service.topics.own["checkpoints"]
    assigned = [tp for partition in node.tasks for tp in sources_of(service, partition, topics)]
    commands = TopicPartition(control, 0)
    firsts, lasts = service.cluster.offsets([commands, *assigned], "first"), service.cluster.offsets(assigned, "last")
    everyone = [*others, *node.progress.values()]
    for partition, progress in node.progress.items():
        before = progress.command, dict(progress.offsets), dict(progress.topic_ids)
        _resume_commands(service, node.tasks[partition], progress, topics[control].id, firsts[commands], everyone)
        for tp in sources_of(service, partition, topics):
            saved = _saved_offset(service, progress, tp, topics[tp.topic].id)
            if saved is not None and saved > lasts[tp]:
                ending = f"partition {partition} of {tp.topic} ends at offset {lasts[tp]}, but was read up to {saved}"
                if tp.topic != service.topics.labels:
                    raise input_made_anew(tp.topic, ending)
                log.warning("Reading the labels from the start, since %s.", ending)
                saved = None
            if saved is not None and (gap := firsts[tp] - saved) > 0:
                log.warning("%s records of %s, partition %d, were deleted before they were read.", f"{gap:,}", *tp)
                node.tasks[partition].counters["skipped"] += gap
            progress.offsets[tp.topic] = max(saved or 0, firsts[tp])
            progress.topic_ids[tp.topic] = topics[tp.topic].id
            if (end := service.manifest.first_published(tp, topics[tp.topic].id)) > progress.offsets[tp.topic]:
                log.info("Learning %s, partition %d, in silence up to offset %d.", *tp, end)
        if progress.topic_ids.get(checkpoints, topics[checkpoints].id) != topics[checkpoints].id:
            progress.checkpoints.clear()  # they went with the old topic, so one is due at once
        progress.topic_ids |= {name: topics[name].id for name in (control, checkpoints)}
        if before != (progress.command, progress.offsets, progress.topic_ids):
            yield partition
