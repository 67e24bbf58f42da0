"""From decoded fields to rows that are fit for a model. A record that is not gets a problem, and changes nothing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamfit import limits
from streamfit.features.formula import Formula
from streamfit.features.levels import LevelNames
from streamfit.features.program import NO_FIELDS, Role, expand
from streamfit.formats.change_events import Operation
from streamfit.formats.columns import Columns
from streamfit.model.rows import Rows
from streamfit.native.jit import Bytes, Flags, Floats, Ints
from streamfit.problems import Problem, Problems, Reason


class Keys(NamedTuple):
    """The key of row i is names[codes[i]]. A row without one has the code -1."""

    names: list[bytes]
    codes: Ints

    @classmethod
    def of(cls, columns: Columns) -> Keys | None:
        if columns.keys is None:
            return None
        codes, first = columns.keys.distinct()
        return cls(columns.keys[first].tolist(), codes)


class Screened(NamedTuple):
    columns: Columns
    keys: Keys | None
    rows: Rows
    roles: Bytes
    problems: Problems
    lagged: Floats  # [row, lag], missing until engine/lags fills them in
    categories: Floats  # [row, category], from which `name_levels` fills in the rows' levels

    def name_levels(self, level_names: LevelNames) -> None:
        if self.categories.size:
            level_names.identify(self.categories, self.columns.words, self.rows.levels)

    def has_role(self, role: Role) -> Flags:
        return self.roles == role.value  # type: ignore[no-any-return]

    @property
    def has_features(self) -> Flags:
        return ~(self.has_role(Role.LABEL) | self.has_role(Role.REJECTED))

    def reject(self, rows: Flags, problem: Problem) -> None:
        for row in np.flatnonzero(rows & ~self.has_role(Role.REJECTED)).tolist():
            self.problems[row], self.roles[row] = problem, Role.REJECTED

    def cut(self, start: int, stop: int) -> Screened:
        if stop - start == len(self.roles):
            return self
        columns, rows = self.columns.cut(start, stop), slice(start, stop)
        problems = {row - start: problem for row, problem in self.problems.items() if start <= row < stop}
        by_row = self.roles[rows], problems, self.lagged[rows], self.categories[rows]
        return Screened(columns, Keys.of(columns), self.rows.cut(rows), *by_row)


def _fault_problem(formula: Formula, fault: int, inputs: Floats, is_from_label_topic: bool) -> Problem:
    schema, index = formula.schema, fault - 1
    if fault == NO_FIELDS:
        label = f"{schema.id} and {', '.join(formula.target_fields)}"
        features = "" if is_from_label_topic else f"the features ({', '.join(formula.features[:8])}), or "
        return Problem(Reason.NO_FIELDS, f"no usable field: expected {features}a label with {label}")
    if index >= len(inputs):
        name = formula.output_names[index - len(inputs)]
        return Problem(Reason.NOT_FINITE, f"{name}: not finite, or beyond ±{limits.MAGNITUDE:g}")
    field, value = schema.inputs[index].field, inputs[index]
    if not np.isfinite(value):
        return Problem(Reason.NOT_FINITE, f"{field}: not a finite number")
    low, high = (f"{bound:g}" if abs(bound) < 1e308 else "" for bound in formula.program.bounds[index])
    return Problem(Reason.OUT_OF_RANGE, f"{field}: {value:g} is outside its valid range {low}..{high}")


def _check_envelopes(screened: Screened, needs_kafka_key: bool) -> None:
    envelope = screened.columns.batch.envelope
    if envelope.is_label is not None:
        screened.roles[envelope.is_label > 0] = Role.LABEL
    screened.roles[list(screened.problems)] = Role.REJECTED
    if (operations := screened.columns.operations) is not None:  # these have no row, which is no problem
        screened.roles[(operations == Operation.DELETE.value) | (operations == Operation.IGNORE.value)] = Role.REJECTED
    if envelope.keys is not None:
        too_long = Problem(Reason.TOO_LARGE, f"the Kafka key is longer than {limits.KAFKA_KEY_BYTES} bytes")
        screened.reject(envelope.keys.sizes > limits.KAFKA_KEY_BYTES, too_long)
        if needs_kafka_key:
            keyless = Problem(Reason.NO_KEY, "no Kafka key: with --key, each key must keep to one partition")
            screened.reject(~envelope.keys.present, keyless)


def _build_features(screened: Screened, formula: Formula) -> None:
    columns, _, rows, roles, problems, _, categories = screened
    envelope, records, is_named = columns.batch.envelope, rows.records, columns.ids.present
    if formula.lags and columns.keys is not None and not formula.program.marks_a_row.any():
        # As in y ~ lag(y, 1): only its key tells a row from a late label.
        roles[screened.has_features & is_named & ~columns.keys.present] = Role.LABEL
        is_named = is_named | columns.keys.present
    records["offset"] = envelope.offsets
    if origins := envelope.origins:
        records["offset"] += origins.other_offsets
        records["input"], records["other_offsets"] = origins.inputs, origins.other_offsets
    if envelope.is_label is not None:
        records["is_from_label_topic"] = envelope.is_label
    faults = np.empty(rows.size, np.int64)
    if expand(formula.program.with_own_registers(), columns.inputs, is_named, roles, rows, categories, faults):
        for row in np.flatnonzero(faults).tolist():
            inputs, is_label = columns.inputs[:, row], records["is_from_label_topic"][row]
            problems[row] = _fault_problem(formula, int(faults[row]), inputs, is_label)
    if envelope.timestamps is not None and not formula.has_time:
        records["time"] = envelope.timestamps / 1000
    if formula.lags:
        raw, wanted = formula.series.raw_target, formula.schema.inputs
        records["raw_target"] = columns.inputs[wanted.index(raw)] if raw in wanted else records["target"]
        rows.values[np.isnan(rows.values)] = 0  # until the lags are in; the join compares rows by their sums
    if formula.categories:
        categories[~screened.has_features] = np.nan


def screen(columns: Columns, formula: Formula, *, needs_kafka_key: bool = False) -> Screened:
    """Tell the keys apart, check each record, and build its row. It changes nothing, so any thread may do it."""
    count = len(columns.batch)
    rows = Rows.blank(count, formula.values, len(formula.categorical_terms))
    roles, lagged = np.zeros(count, np.uint8), np.full((count, len(formula.lags)), np.nan)
    categories = np.empty((count, len(formula.categories)))
    screened = Screened(columns, Keys.of(columns), rows, roles, dict(columns.problems), lagged, categories)
    _check_envelopes(screened, needs_kafka_key)
    _build_features(screened, formula)
    if screened.keys:
        keyless = Problem(Reason.NO_KEY, f"{formula.schema.key}: missing, and it is the --key")
        screened.reject((screened.keys.codes < 0) & screened.has_features, keyless)
    return screened
