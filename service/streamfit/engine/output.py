"""What a step gives back, and the fields that subscribers get of it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamfit.features.formula import Formula
from streamfit.formats.cells import NESTED, NOT_FINITE, UNTYPED, Batch, Cells
from streamfit.formats.columns import Columns
from streamfit.formats.encoding import Choice, Encoder, Sometimes, Values
from streamfit.formats.input_ids import without_topic_marks
from streamfit.model.rows import Event, Row, Rows
from streamfit.native.jit import Flags, Floats, Ints
from streamfit.native.records import RecordArray, take
from streamfit.native.texts import Texts
from streamfit.problems import Problem, Problems, Reason

REASONS = list(Reason)
REASON_NAMES = Texts.of([reason.encode() for reason in REASONS])
LABEL_TOPIC = -1  # in place of an input's index


def own_offsets(rows: RecordArray[Row]) -> Ints:
    """Those that the rows' records have in their topics."""
    return rows["offset"] - rows["other_offsets"]  # type: ignore[no-any-return]


class Rejects(NamedTuple):
    offsets: Ints
    sources: Ints  # the index of each record's input, or LABEL_TOPIC
    reasons: Ints  # indexes into REASONS
    details: Texts
    records: Texts
    keys: Texts
    headers: Texts | None = None

    @classmethod
    def of_batch(cls, batch: Batch, problems: Problems) -> Rejects:
        rows, envelope = np.array(sorted(problems), np.int64), batch.envelope
        found = [problems[row] for row in rows.tolist()]
        inputs = envelope.origins.inputs[rows] if envelope.origins else np.zeros(len(rows), np.int64)
        return cls(
            envelope.offsets[rows],
            inputs if envelope.is_label is None else np.where(envelope.is_label[rows], LABEL_TOPIC, inputs),
            np.array([REASONS.index(problem.reason) for problem in found], np.int64),
            Texts.of([problem.detail.encode() for problem in found]),
            batch.originals(rows),
            Texts.absent(len(rows)) if envelope.keys is None else envelope.keys[rows],
            None if envelope.headers is None else envelope.headers[rows],
        )

    @classmethod
    def of_waiting(
        cls, rows: RecordArray[Row], ids: Texts, problem: Problem, formula: Formula, encoder: Encoder
    ) -> Rejects:
        """Rows whose bytes were not kept: the record holds their id and target, and the offset leads to the rest."""
        count, targets, ids = len(rows), rows["target"], without_topic_marks(ids)
        fields = {
            formula.schema.id: Sometimes(Cells(ids.present * np.uint8(UNTYPED), np.empty(0), ids), ids.present),
            formula.target: Sometimes(targets, ~np.isnan(targets)),
        }
        reasons, details = np.full(count, REASONS.index(problem.reason)), Texts.repeated(problem.detail.encode(), count)
        sources = np.where(rows["is_from_label_topic"], LABEL_TOPIC, rows["input"].astype(np.int64))
        return cls(own_offsets(rows), sources, reasons, details, encoder(count, fields), Texts.absent(count))

    def problem(self, row: int) -> Problem:
        return Problem(REASONS[self.reasons[row]], self.details.item(row).decode())

    def encoded(self, encoder: Encoder) -> Texts:
        """As `replay` writes them."""
        records = Texts.of([record.decode(errors="backslashreplace").encode() for record in self.records.tolist()])
        reasons = REASON_NAMES[self.reasons]
        return encoder(
            len(records), {"offset": self.offsets, "reason": reasons, "detail": self.details, "record": records}
        )


class Drift(NamedTuple):
    key: bytes
    offset: int
    input: int


@dataclass(frozen=True)
class Output:
    formula: Formula
    encoder: Encoder
    columns: Columns
    rows: Rows  # the batch's, and after them any that waited
    events: RecordArray[Event]  # in the order that the models saw them. One that they refused does not say `learn`.
    records_with_id: Ints  # for each event, a record of the batch that has its row's id; -1 in a delayed backtest
    answered: Ints  # the batch's rows that have a prediction
    learned_rows: Ints  # by the model, for each of those
    partial: Flags  # for each of those, whether a feature was missing
    lagged: Floats  # [the batch's row, lag]
    rejects: Sequence[Rejects]
    drifts: Sequence[Drift]
    parts: Floats | None = None  # of each row's prediction, if they were asked for

    @functools.cached_property
    def published(self) -> RecordArray[Row]:
        """The answered rows."""
        is_every_row = len(self.answered) == len(self.columns.batch)
        return self.rows.records[: len(self.answered)] if is_every_row else take(self.rows.records, self.answered)

    @property
    def targets(self) -> Floats:
        """Of the answered rows; NaN where one is yet to come."""
        return self.published["target"]

    def latest_scored(self, count: int) -> Floats:
        """Of the last rows that met their target: the target, the prediction, and the ends of its interval."""
        events = self.events[-2 * count :]
        rows = take(self.rows.records, events["row"][events["learn"]][-count:])
        return np.column_stack([rows[name] for name in ("target", "prediction", "lower", "upper")])

    def encoded_by(self, encoder: Encoder) -> Output:
        return self if encoder is self.encoder else dataclasses.replace(self, encoder=encoder)

    def predictions(self, model: str, partition: int | None) -> Texts:
        """Without a partition, the input has no position to be told."""
        rows, columns, published = self.answered, self.columns, self.published
        fields: dict[str, Values] = {"id": self.ids(rows)}
        if partition is not None:
            fields |= self.positions(published, partition)
        fields |= {name: published[name] for name in ("prediction", "lower", "upper")}
        if self.formula.transform:
            fields["original"] = self.formula.transform.of_published(published)
        fields |= {"rows": self.learned_rows, "model": model}
        if columns.keys is not None:
            fields["key"] = columns.keys[rows]
        if self.partial.any():
            fields["imputed"] = Sometimes(self._imputed(), self.partial)
        if published["is_clamped"].any():
            fields["clamped"] = Sometimes(True, published["is_clamped"])
        if explanation := self.explanation():
            fields["explanation"] = explanation
        return self.encoder(len(rows), fields | self.passed(rows))

    def positions(self, rows: RecordArray[Row], partition: int) -> dict[str, Values]:
        """Where these rows' records are. The topic is told only if there are several."""
        fields: dict[str, Values] = {"partition": partition, "offset": own_offsets(rows)}
        if not (origins := self.columns.batch.envelope.origins):
            return fields
        return {"topic": Texts.of([topic.encode() for topic in origins.topics])[rows["input"]]} | fields

    def whose(self, source: int) -> str:
        """For people: words to follow a record's offset or partition, if there are several inputs."""
        if not (origins := self.columns.batch.envelope.origins):
            return ""
        return f" of {'the labels' if source == LABEL_TOPIC else origins.topics[source]}"

    def explanation(self) -> dict[str, Any] | None:
        """For the answered rows: each term's share, the nonlinear part and the recent correction, which add up."""
        if self.parts is None:
            return None
        formula, parts = self.formula, self.parts[self.answered]
        parts[np.isnan(self.published["prediction"])] = np.nan
        names, terms = np.array(formula.value_names, object), {"Intercept": parts[:, 0]} if formula.intercept else {}
        terms |= {term.name: parts[:, 1:-2][:, names == term.name].sum(axis=1) for term in formula.terms}
        if formula.offsets:
            terms[" + ".join(formula.offsets)] = self.published["offset_term"]
        return {"terms": terms, "nonlinear": parts[:, -2], "recent": parts[:, -1]}

    def ids(self, records: Ints) -> Cells | None:
        """As they came."""
        if not len(self.columns.batch) or not (has_id := self.columns.ids.present[records] & (records >= 0)).any():
            return None
        cells = self.columns.id_cells.cut(records)
        return cells._replace(kinds=cells.kinds * has_id)

    def passed(self, records: Ints) -> dict[str, Values]:
        """The fields of --pass. One that holds an object or a list is null."""
        fields = {}
        for name, column in self.columns.passed.items() if len(self.columns.batch) else ():
            cells = column.cut(records)
            is_value = (cells.kinds != NESTED) & (cells.kinds != NOT_FINITE) & (records >= 0)
            fields[name] = cells._replace(kinds=cells.kinds * is_value)
        return {"input": fields} if fields else {}

    def _imputed(self) -> Choice:
        """The names of each row's missing features, listed once for each pattern."""
        features = np.flatnonzero(self.formula.program.is_feature)
        missing = np.isnan(np.hstack([self.columns.inputs[features].T, self.lagged])[self.answered], order="C")
        codes, first = Texts.packed(missing, np.full(len(missing), missing.shape[1])).distinct()
        names = [self.formula.schema.inputs[i].field for i in features] + [lag.name for lag in self.formula.lags]
        fields = np.array(names, object)
        return Choice([list(dict.fromkeys(fields[pattern])) for pattern in missing[first]], codes)
