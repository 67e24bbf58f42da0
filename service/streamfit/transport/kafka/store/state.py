"""The state topic: each task's entries, under keys that begin with its partition."""

import contextlib
from collections.abc import Callable, Iterator

import orjson

from streamfit.errors import StreamfitError
from streamfit.features.formula import Formula
from streamfit.formats.json.encoding import encode_json
from streamfit.formats.messages import Messages
from streamfit.reporting.global_model import GlobalModel
from streamfit.settings import ModelSettings
from streamfit.state.snapshot import COMMIT_ENTRIES, DamagedStateError, Entries, Progress, Snapshot
from streamfit.transport.kafka.options import Topics
from streamfit.transport.kafka.ports import Cluster, TopicPartition, Writer
from streamfit.transport.kafka.reading import read_until
from streamfit.transport.kafka.store.entries import EntryLog
from streamfit.transport.kafka.store.manifest import Manifest, read_manifest


class StateLog:
    def __init__(self, topic: str, manifest: Manifest, blank: Callable[[int], Snapshot | None]) -> None:
        """`blank` gives the snapshot to gather a partition's entries into, or None to pass them over."""
        self.topic, self.manifest, self.blank = topic, manifest, blank
        self.entries = EntryLog()
        self.snapshots: dict[int, Snapshot | None] = {}
        self.updated: set[int] = set()

    def topic_partition(self, partition: int) -> TopicPartition:
        return TopicPartition(self.topic, partition % self.manifest.state_partitions)

    def snapshot(self, partition: int) -> Snapshot | None:
        if partition not in self.snapshots:
            self.snapshots[partition] = self.blank(partition)
        return self.snapshots[partition]

    def read(self, messages: Messages) -> None:
        for key, value in self.entries.read(messages):
            partition, _, name = key.partition("/")
            if partition.isdecimal() and (snapshot := self.snapshot(int(partition))):
                snapshot.apply(name, value)
                if name in COMMIT_ENTRIES and value is not None:
                    self.updated.add(int(partition))

    def check(self, partition: int, *, settled: bool) -> None:
        """Settled means that the log is read to its end, and nobody is writing this partition."""
        for key in self.entries.corrupt | (self.entries.unfinished if settled else set()):
            if key.startswith(f"{partition}/"):
                raise DamagedStateError(partition, f"the entry {key} is incomplete or fails its checksum")
        if settled and (snapshot := self.snapshot(partition)) and snapshot.staged:
            raise DamagedStateError(partition, "its last commit is cut short")

    def take(self, partition: int) -> Snapshot:
        """The snapshot of a partition that this worker is to write from now on."""
        self.check(partition, settled=True)
        snapshot, self.snapshots[partition] = self.snapshot(partition), None
        return snapshot or Snapshot(partition)

    def write(self, writer: Writer, partition: int, entries: Entries) -> None:
        self.entries.write(
            writer, self.topic_partition(partition), {f"{partition}/{name}": value for name, value in entries.items()}
        )


class Viewer:
    """The committed state of a service, for commands that only look."""

    def __init__(self, cluster: Cluster, topics: Topics) -> None:
        state = topics.own["state"]
        cluster.partitions(state)
        if not (manifest := read_manifest(cluster, topics)):
            raise StreamfitError(f"{state} is empty: {topics.service} has not run yet.")
        self.cluster, self.manifest, self.log = cluster, manifest, StateLog(state, manifest, Snapshot)
        self.positions = cluster.offsets(map(self.log.topic_partition, range(manifest.state_partitions)), "first")

    def refresh(self) -> None:
        with contextlib.closing(self.cluster.reader()) as reader:
            ends = self.cluster.offsets(self.positions, "stable")
            for fetched in filter(None, read_until(reader, dict(self.positions), ends)):
                self.log.read(fetched.messages)
                self.positions[fetched.topic_partition] = fetched.next_offset

    def _snapshots(self) -> Iterator[Snapshot]:
        for partition in range(max(self.log.snapshots, default=-1) + 1):
            snapshot = self.log.snapshots.get(partition)
            self.log.check(partition, settled=False)
            if snapshot and snapshot.has_commit:
                yield snapshot

    def progress(self) -> dict[int, Progress]:
        return {snapshot.partition: snapshot.progress() for snapshot in self._snapshots()}

    def is_paused(self) -> bool:
        """As the partition has it that has obeyed the most commands."""
        latest = sorted(self._snapshots(), key=lambda snapshot: snapshot.progress().command)[-1:]
        return any(task.models.paused for task in self._restored(latest).tasks.values())

    def global_model(self) -> GlobalModel:
        return self._restored(list(self._snapshots()))

    def _restored(self, snapshots: list[Snapshot]) -> GlobalModel:
        settings = self.manifest.settings
        if snapshots:
            settings = ModelSettings.from_stored(orjson.loads(snapshots[0].entries["settings"]))
        formula = Formula(settings)
        tasks = {
            each.partition: each.restore(settings, formula, self.manifest.history, encode_json) for each in snapshots
        }
        return GlobalModel(settings, formula, tasks, self.manifest.history)
