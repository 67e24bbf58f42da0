"""What a step gives, into its topics: predictions, scores and rejects."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamfit.engine.models import Models
from streamfit.engine.output import REASON_NAMES, Output, Rejects, own_offsets
from streamfit.engine.scored import Scores, scores_of
from streamfit.formats.cells import Cells
from streamfit.formats.headers import SCHEMA_HEADER
from streamfit.formats.json.objects import numbers_as_json
from streamfit.limits import KAFKA_KEY_BYTES
from streamfit.model.rows import Row
from streamfit.native.jit import Ints
from streamfit.native.records import RecordArray
from streamfit.native.texts import Texts
from streamfit.transport.kafka.client.passed_headers import TRACE_HEADERS, PassedHeaders
from streamfit.transport.kafka.client.record_batches import encode_headers
from streamfit.transport.kafka.ports import TopicInfo, TopicPartition
from streamfit.transport.kafka.worker.outbox import Outbox
from streamfit.transport.kafka.worker.service import Service


def _shortened(texts: Texts, most: object) -> Texts:
    return Texts(texts.data, texts.start, texts.start + np.minimum(texts.sizes, most))  # type: ignore[call-overload]


def _with_null_for_passed_fields(output: Output) -> Output:
    columns = output.columns
    passed = dict.fromkeys(columns.passed, Cells.absent(len(columns.batch)))
    return replace(output, columns=replace(columns, passed=passed))


class Results:
    def __init__(self, service: Service, outbox: Outbox, known: dict[str, TopicInfo]) -> None:
        self.service, self.topics, self.known = service, service.topics, known
        self.outbox, self.writer = outbox, outbox.writer
        self.sources = Texts.of([topic.encode() for topic in self.topics.sources])
        names = [*service.running.pass_header, *(TRACE_HEADERS if service.running.trace_headers else ())]
        self.passed = PassedHeaders(names)
        self.passed_to_rejects = PassedHeaders([*names, SCHEMA_HEADER])  # without which the bytes cannot be read

    def send(self, partition: int, output: Output, models: Models, *, later: bool) -> None:
        # Scores name their keys by slot, and a later step may give the slot of an expired key to another.
        if later and not (self.topics.publish_scores and models.settings.key_ttl):
            for role in self.topics.own.keys() & {"predictions", "scores", "rejects"}:
                self.writer.limit(self.topics.own[role])  # the first call asks the cluster, which only this thread may
            self.outbox.put_off(functools.partial(self._send, partition, output, models))
        else:
            self.outbox.wait()
            self._send(partition, output, models)

    def _send(self, partition: int, output: Output, models: Models) -> None:
        self._predictions(partition, output)
        if self.topics.publish_scores:
            self._scores(partition, output, models)
        for rejects in output.rejects:
            self._rejects(partition, rejects)

    def _topic_partition(self, role: str, partition: int) -> TopicPartition:
        topic = self.topics.own[role]
        return TopicPartition(topic, partition % self.known[topic].partitions)

    def _published(self, partition: int, offsets: Ints, sources: Ints) -> Ints | slice:
        """Which of these input records are past the silence of --publish-from."""
        manifest = self.service.manifest
        if not manifest.publish_from:
            return slice(None)
        firsts = [
            manifest.first_published(TopicPartition(topic, partition), self.known[topic].id)
            for topic in self.topics.sources
        ]
        return np.flatnonzero(offsets >= np.take(firsts, sources))

    def _published_rows(self, partition: int, rows: RecordArray[Row]) -> Ints | slice:
        return self._published(partition, own_offsets(rows), rows["input"])

    def _predictions(self, partition: int, output: Output) -> None:
        chosen = self._published_rows(partition, output.published)
        if not len(records := output.answered[chosen]):
            return

        def encode(output: Output) -> Texts:
            return output.predictions(self.topics.service, partition)[chosen]

        output = output.encoded_by(self.service.wire.encoder("predictions"))
        self._answer(self._topic_partition("predictions", partition), output, records, encode(output), encode)

    def _scores(self, partition: int, output: Output, models: Models) -> None:
        def score(output: Output) -> Scores:
            only_anomalies = self.topics.publish_scores == "anomalies"
            return scores_of(output, models, self.topics.service, partition, only_anomalies=only_anomalies)

        output = output.encoded_by(self.service.wire.encoder("scores"))
        records, values, rows = score(output)
        chosen = self._published_rows(partition, rows)
        tp = self._topic_partition("scores", partition)
        self._answer(tp, output, records[chosen], values[chosen], lambda other: score(other).values[chosen])

    def _answer(
        self, tp: TopicPartition, output: Output, records: Ints, values: Texts, encode: Callable[[Output], Texts]
    ) -> None:
        """Send values under the keys and headers of these records. `encode` makes the values again, if need be."""
        envelope, count = output.columns.batch.envelope, len(records)
        keys = Texts.absent(count) if envelope.keys is None else envelope.keys[records]
        headers = None if envelope.headers is None else self.passed.of(envelope.headers[records])
        if output.columns.passed:  # which can be as large as a message, and must not stop the service
            sizes = keys.sizes + values.sizes + (0 if headers is None else headers.sizes)
            if (is_too_large := sizes > self.writer.limit(tp.topic)).any():
                both = Texts.joined([values, encode(_with_null_for_passed_fields(output))])
                values = both[np.arange(count) + count * is_too_large]
        self.writer.send(tp, keys, values, headers)

    def _rejects(self, partition: int, rejects: Rejects) -> None:
        tp, count = self._topic_partition("rejects", partition), len(rejects.offsets)
        headers = encode_headers(
            {
                "reason": REASON_NAMES[rejects.reasons],
                "detail": rejects.details,
                # Labels may have waited since a run that had a label topic.
                "topic": self.sources[rejects.sources],
                "partition": Texts.repeated(b"%d" % partition, count),
                "offset": numbers_as_json(rejects.offsets),
                "size": numbers_as_json(rejects.records.sizes),
            }
        )
        if rejects.headers is not None:
            headers = self.passed_to_rejects.of(rejects.headers, headers)
        # A message near the topic's limit cannot fit beside its headers; `size` shows that it was cut.
        keys = _shortened(rejects.keys, KAFKA_KEY_BYTES)
        records = _shortened(rejects.records, self.writer.limit(tp.topic) - keys.sizes - headers.sizes)
        chosen = self._published(partition, rejects.offsets, rejects.sources)
        self.writer.send(tp, keys[chosen], records[chosen], headers[chosen])
