"""The first record of the state topic: what the service was started with. It is written once, by whoever is first."""

import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from streamfit.engine.models import Models
from streamfit.errors import StreamfitError
from streamfit.native.texts import Texts
from streamfit.settings import ModelSettings
from streamfit.state import frames, model_file
from streamfit.transport.kafka.options import Running, Topics
from streamfit.transport.kafka.ports import Cluster, Interrupted, TopicPartition, Writer
from streamfit.transport.kafka.reading import read_until
from streamfit.transport.kafka.store.entries import EntryLog

NAME = "origin"  # as released workers stored it
_ATTEMPTS = 8
_QUIET_SECONDS = 15  # for which a worker that writes the manifest may be throttled


@dataclass(frozen=True)
class Manifest:
    service: str
    input: str  # with commas between several
    settings: ModelSettings
    state_partitions: int  # fixes where each task's entries go, even if the topic grows later
    starts: dict[str, list[int]]  # with --start latest, by topic and partition
    first_command: int
    history: Models | None
    topic_ids: dict[str, str] = field(default_factory=dict)  # of the topics that those offsets are in
    publish_from: dict[str, list[int]] = field(default_factory=dict)  # with --publish-from latest; like `starts`

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.input.split(","))

    def encode(self) -> bytes:
        description = vars(self) | {"settings": self.settings.stored(), "history": None}
        return frames.pack(description, *([model_file.dump(self.history)] if self.history else []))

    @classmethod
    def decode(cls, value: bytes) -> "Manifest":
        description, blobs = frames.unpack(value)
        history = model_file.load(blobs[0], "The saved history") if blobs else None
        description.update(settings=ModelSettings.from_stored(description["settings"]), history=history)
        return cls(**description)

    def first_published(self, tp: TopicPartition, topic_id: str) -> int:
        """Records before this offset are learned in silence. A partition or topic that came later has none."""
        ends = self.publish_from.get(tp.topic, []) if self.topic_ids.get(tp.topic, topic_id) == topic_id else []
        return ends[tp.partition] if tp.partition < len(ends) else 0

    def check(self, topics: Topics, settings: ModelSettings) -> None:
        state = topics.own["state"]
        way_out = "Run with the saved settings, or start a new model under another --name. Nothing was overwritten."
        if (self.service, self.inputs) != (topics.service, topics.inputs):
            if self.service == topics.service:
                way_out = (
                    "A service keeps its inputs. Read others under a new --name, with `--publish-from latest` or with "
                    "this model: `inspect --save`, then `run --init`. Nothing was overwritten."
                )
            inputs = " and ".join(self.inputs)
            raise StreamfitError(f"{state} holds the state of {self.service}, which reads {inputs}. {way_out}")
        model_file.check_same_shape(self.settings, settings, f"The state in {state}", way_out)

    def check_input(self, cluster: Cluster) -> None:
        for topic, info in cluster.topics(self.inputs).items():
            if info.id != self.topic_ids.get(topic, info.id):
                raise input_made_anew(topic)


def input_made_anew(topic: str, evidence: str = "it was deleted and made anew") -> StreamfitError:
    return StreamfitError(
        f"{topic} is not the topic that was read so far: {evidence}. Its records may be new or may have been learned "
        "already. Carry the model to a new --name: `inspect --save`, then `run --init`."
    )


class LostStateError(StreamfitError):
    def __init__(self, topics: Topics) -> None:
        super().__init__(
            f"{topics.own['state']} was deleted or made anew, and the state of {topics.service} with it. Going on "
            "would lose the model and publish every prediction again. Restore the topic from a copy. Or recover the "
            "latest checkpoints with `inspect --save FILE`, and `run --init FILE --start latest` under a new --name. "
            f"To start over as {topics.service}, first delete {topics.own['checkpoints']} and the consumer group."
        )


def _has_run(cluster: Cluster, topics: Topics) -> bool:
    """Whether the service has left traces outside its state topic."""

    def was_written(role: str) -> bool:
        found = cluster.topics([topics.own[role]]).items()
        logs = [TopicPartition(name, partition) for name, info in found for partition in range(info.partitions)]
        return any(cluster.offsets(logs, "last").values())

    return was_written("checkpoints") or (was_written("predictions") and cluster.has_offsets(topics.service))


def read_manifest(cluster: Cluster, topics: Topics) -> Manifest | None:
    tp, log = TopicPartition(topics.own["state"], 0), EntryLog()
    starts, ends, used = cluster.offsets([tp], "first"), cluster.offsets([tp], "last"), False
    if starts == ends:
        used = starts[tp] > 0
    else:
        with contextlib.closing(cluster.reader()) as reader:
            for fetched in filter(None, read_until(reader, starts, ends)):
                # Parts of a manifest alone are from a worker that is writing it, or died doing so.
                keys = fetched.messages.envelope.keys or Texts.absent(len(fetched.messages))
                used = used or any(key.partition(b"#")[0] != NAME.encode() for key in keys.tolist())
                for name, value in log.read(fetched.messages):
                    if name == NAME and value:
                        return Manifest.decode(value)
    if used:
        raise StreamfitError(
            f"{tp.topic} is damaged, or is not a streamfit state topic: its first record is missing. "
            "Nothing was overwritten."
        )
    return None


def find_manifest(cluster: Cluster, topics: Topics) -> Manifest | None:
    """None only if the service has never run."""

    def look() -> Manifest | None:
        return read_manifest(cluster, topics) if cluster.topics([topics.own["state"]]) else None

    manifest = look()
    # Look again, since the traces may be those of a worker that has only just begun.
    if not manifest and _has_run(cluster, topics) and not (manifest := look()):
        raise LostStateError(topics)
    return manifest


class _CommitEachRecord:
    """A writer for a manifest with a large model: under a quota, all of its parts would not fit one transaction."""

    def __init__(self, writer: Writer, most_bytes: int) -> None:
        self.writer, self.most_bytes, self.uncommitted_bytes = writer, most_bytes, 0
        self.flush, self.commit, self.close = writer.flush, writer.commit, writer.close

    def limit(self, topic: str) -> int:
        return min(self.writer.limit(topic), self.most_bytes)

    def send(self, tp: TopicPartition, keys: Texts, values: Texts, headers: Texts | None = None) -> None:
        for row in range(len(values)):
            self.writer.send(tp, keys[row : row + 1], values[row : row + 1])
            self.writer.commit({}, None)


def _create(
    cluster: Cluster, topics: Topics, settings: ModelSettings, running: Running, history: Models | None, part_bytes: int
) -> Manifest:
    state, control = topics.own["state"], TopicPartition(topics.own["control"], 0)
    # Workers that start together share this id, so each fences the one before and at most one finishes.
    with contextlib.closing(cluster.writer([f"{topics.service}-{NAME}"])) as writer:
        if manifest := find_manifest(cluster, topics):
            return manifest
        ids = {name: info.id for name, info in cluster.topics([*topics.sources, control.topic]).items()}
        ends = {}
        for topic in topics.sources if "latest" in (running.start, running.publish_from) else ():
            partitions = [TopicPartition(topic, partition) for partition in range(cluster.partitions(topic))]
            stable = cluster.offsets(partitions, "stable")
            ends[topic] = [stable[tp] for tp in partitions]
        starts, silent = (ends if where == "latest" else {} for where in (running.start, running.publish_from))
        command = cluster.offsets([control], "last")[control]
        manifest = Manifest(
            topics.service,
            ",".join(topics.inputs),
            settings,
            cluster.partitions(state),
            starts,
            command,
            history,
            ids,
            silent,
        )
        EntryLog().write(_CommitEachRecord(writer, part_bytes), TopicPartition(state, 0), {NAME: manifest.encode()})
    return manifest


def _await_manifest(cluster: Cluster, topics: Topics) -> Manifest | None:
    """None if there is none, and nobody is writing one. To fence a worker that is would only make it start again."""
    tp, pause = TopicPartition(topics.own["state"], 0), 0.1
    seen_end, give_up_at = 0, 0.0
    while True:
        end = cluster.offsets([tp], "last")[tp]
        if end != seen_end:
            if manifest := read_manifest(cluster, topics):
                return manifest
            seen_end, give_up_at = end, time.monotonic() + _QUIET_SECONDS
        elif time.monotonic() >= give_up_at:
            return None
        time.sleep(pause := min(2 * pause, _QUIET_SECONDS / 3))


def establish(
    cluster: Cluster, topics: Topics, settings: ModelSettings, running: Running, initial: Callable[[], Models | None]
) -> Manifest:
    """The manifest that is there, or else a new one. Only then is the initial model asked for."""
    failures = 0
    while True:
        try:
            part_bytes = max(1 << 20 >> 2 * failures, 16 << 10)
            return _await_manifest(cluster, topics) or _create(
                cluster, topics, settings, running, initial(), part_bytes
            )
        except Interrupted:
            if (failures := failures + 1) == _ATTEMPTS:
                raise
            time.sleep(0.3 * failures * random.uniform(0.5, 1.5))  # to let the worker that fenced us begin
