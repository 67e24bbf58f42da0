"""What two services published for the same inputs, with the targets, for `inspect --against`.

A service need not publish scores. So the targets are found by reading the inputs again, through a throwaway task that
joins late labels and sets outliers aside as a worker does.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamfit import limits
from streamfit.engine.output import Output, own_offsets
from streamfit.errors import StreamfitError
from streamfit.features.formula import Formula
from streamfit.formats.columns import decode
from streamfit.formats.messages import Messages
from streamfit.formats.schema import Input, Kind, Schema
from streamfit.native.jit import Floats, Ints
from streamfit.native.records import take
from streamfit.native.texts import Texts
from streamfit.node.node import Node
from streamfit.reporting.paired import LEAST_ROWS
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.admin.control import view
from streamfit.transport.kafka.client.cluster import KafkaCluster
from streamfit.transport.kafka.options import Topics
from streamfit.transport.kafka.ports import Fetched, TopicPartition
from streamfit.transport.kafka.reading import read_until
from streamfit.transport.kafka.store.manifest import Manifest
from streamfit.transport.kafka.wire import Wire
from streamfit.transport.kafka.worker.inputs import next_messages
from streamfit.transport.kafka.worker.merging import FetchBuffer

_PREDICTION = Schema(
    (
        *(Input(field, Kind.NUMBER) for field in ("partition", "offset", "prediction")),
        *(Input(field, Kind.TEXT) for field in ("model", "topic")),
    ),
    ModelSettings(""),
)


def _places(offsets: Floats | Ints, inputs: Floats | Ints) -> Floats:
    """One number for each record of a partition, of whichever input."""
    return np.asarray(offsets * limits.INPUT_TOPICS + inputs, np.float64)


def _check_comparable(new: Manifest, old: Manifest) -> None:
    if not set(new.inputs) & set(old.inputs):
        raise StreamfitError(
            f"{new.service} reads {new.input} and {old.service} reads {old.input}: no input is shared."
        )
    new_target, old_target = (Formula(each.settings).target for each in (new, old))
    if new_target != old_target:
        raise StreamfitError(
            f"{new.service} predicts {new_target} and {old.service} predicts {old_target}, "
            "so their errors cannot be compared."
        )


class Pairing:
    def __init__(self, cluster: KafkaCluster, wire: Wire, last: int) -> None:
        """Of each topic of predictions or labels, the `last` records are read, shared out among its partitions."""
        self.cluster, self.wire, self.last = cluster, wire, last

    def rows(self, new: Topics, old: Topics) -> tuple[Floats, Floats, Floats]:
        """The targets, the new predictions and the old, in order of time."""
        viewer, old_manifest = view(self.cluster, new), view(self.cluster, old).manifest
        _check_comparable(viewer.manifest, old_manifest)
        for manifest in (viewer.manifest, old_manifest):
            manifest.check_input(self.cluster)
        settings, inputs = viewer.global_model().settings, viewer.manifest.inputs
        services = [replace(new, input=inputs), replace(old, input=old_manifest.inputs)]
        ours, theirs = self._predictions(services, inputs)
        found, shared = [np.empty((4, 0))], 0
        for partition, progress in viewer.progress().items():
            (new_places, new_values), (old_places, old_values) = (
                each[1:, each[0] == partition] for each in (ours, theirs)
            )
            places, in_new, in_old = np.intersect1d(new_places, old_places, return_indices=True)
            if len(places):
                offsets, indexes = np.divmod(places.astype(np.int64), limits.INPUT_TOPICS)
                starts = {inputs[index]: int(offsets[indexes == index][0]) for index in np.unique(indexes).tolist()}
                outputs = self._replay(settings, services[0], partition, starts, progress.offsets)
                known = np.hstack([np.empty((3, 0)), *map(_targets, outputs)])
                _, both, in_known = np.intersect1d(places, known[0], return_indices=True)
                found.append(np.vstack([known[1:, in_known], new_values[in_new[both]], old_values[in_old[both]]]))
                shared += len(places)
        times, actual, new_values, old_values = np.hstack(found)
        if len(times) < LEAST_ROWS:
            raise StreamfitError(
                f"Too few rows to compare: {LEAST_ROWS} are needed. The latest predictions hold {ours.shape[1]:,} of "
                f"{new.service} and {theirs.shape[1]:,} of {old.service}; {shared:,} answer the same inputs, and "
                f"{len(times):,} of those have a target. Wait for more, or look further back than --last {self.last}."
            )
        order = np.argsort(times, kind="stable")
        return actual[order], new_values[order], old_values[order]

    def _read(self, starts: dict[TopicPartition, int], ends: dict[TopicPartition, int]) -> Iterator[Fetched]:
        """As if the logs stopped at `ends`, or at the end of the fetch that reaches them."""
        firsts = self.cluster.offsets(starts, "first")
        starts = {tp: max(start, firsts[tp]) for tp, start in starts.items()}
        with contextlib.closing(self.cluster.reader()) as reader:
            for fetched in filter(None, read_until(reader, starts, ends)):
                yield fetched._replace(messages=self.wire.readable(fetched.messages), end=ends[fetched.topic_partition])

    def _predictions(self, services: list[Topics], inputs: tuple[str, ...]) -> list[Floats]:
        """For each service [partition, place or prediction; row], of these inputs. Both may publish into one topic."""
        indexes = {topic: index for index, topic in enumerate(inputs)}
        unnamed = {each.service: each.inputs[0] for each in services}  # with one input, predictions name no topic
        found, unreadable = {each.service: [np.empty((3, 0))] for each in services}, None
        for topic, info in self.cluster.topics({each.own["predictions"] for each in services}).items():
            ends = self.cluster.offsets([TopicPartition(topic, p) for p in range(info.partitions)], "stable")
            starts = {tp: end - _share(self.last, end, sum(ends.values())) for tp, end in ends.items()}
            for fetched in self._read(starts, ends):
                columns = decode(fetched.messages, _PREDICTION)
                partitions, offsets, predictions, models, topics = columns.inputs
                for code, name in [(code, name) for code, name in enumerate(columns.words[3]) if name in found]:
                    known = np.array([indexes.get(each, np.nan) for each in (*columns.words[4], unnamed[name])])
                    places = _places(offsets, known[np.nan_to_num(topics, nan=-1).astype(np.int64)])
                    numbers = np.vstack([partitions, places, predictions])
                    found[name].append(numbers[:, (models == code) & np.isfinite(numbers).all(axis=0)])
                for problem in columns.problems.values():
                    unreadable = f"{topic} cannot be read: {problem.detail}"
        tables = [np.hstack(parts) for parts in found.values()]
        if unreadable and not all(table.size for table in tables):
            raise StreamfitError(unreadable)
        return tables

    def _replay(
        self, settings: ModelSettings, topics: Topics, partition: int, starts: dict[str, int], ends: dict[str, int]
    ) -> Iterator[Output]:
        """A partition's inputs from `starts`, merged with its latest labels, as far as the service has read them."""
        node = Node.alone(replace(settings, optimizer="none", refit="exact", refit_every=1000, explain=False, pass_=()))
        firsts = self.cluster.offsets([TopicPartition(topic, partition) for topic in starts], "first")
        spans = {tp: (max(first, starts[tp.topic]), ends[tp.topic]) for tp, first in firsts.items()}
        task, buffers = node.tasks[0], {tp.topic: FetchBuffer(*span) for tp, span in spans.items()}
        others = self.cluster.topics(ends.keys() - set(topics.inputs))
        for topic, info in [each for each in others.items() if partition < each[1].partitions][:1]:
            labels, topics = TopicPartition(topic, partition), replace(topics, labels=topic)
            end = min(ends[topic], self.cluster.offsets([labels], "stable")[labels])
            buffers[topic] = FetchBuffer(end, end)
            reach = max(2 * sum(stop - start for start, stop in spans.values()), self.last // info.partitions)
            for fetched in self._read({labels: end - reach}, {labels: end}):
                buffers[topic].add(fetched)

        def ids_of(messages: Messages) -> Texts:
            return Texts.joined([columns.ids for columns in task.decode(messages)])

        for fetched in self._read({tp: spans[tp][0] for tp in spans}, {tp: spans[tp][1] for tp in spans}):
            buffers[fetched.topic_partition.topic].add(fetched)
            while messages := next_messages(topics, buffers, task.step_rows, ids_of):
                yield from node.step(0, messages)


def _share(last: int, end: int, all_ends: int) -> int:
    """A busy partition gets more of the records, so that all reach about as far back in time."""
    return -(-last * end // max(all_ends, 1))


def _targets(output: Output) -> Floats:
    """[place, time or target; row] of the rows that met their target and are no outliers."""
    rows = take(output.rows.records, output.events["row"][output.events["learn"]])
    return np.vstack([_places(own_offsets(rows), rows["input"]), rows["arrived_at"], rows["target"]])
