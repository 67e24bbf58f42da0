"""What River's StandardScaler and LinearRegression do with their defaults, on the rows and columns that a task saw.

River itself goes row by row in Python, which would be nearly all of `compare`'s time. A test holds this to River.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from streamfit.engine.join.pool import grow
from streamfit.engine.models import Models
from streamfit.engine.output import Output
from streamfit.model.rows import MISSING_LEVEL, Event
from streamfit.native.jit import Flags, Floats, Ints, inner, kernel
from streamfit.native.records import Record, RecordArray, new_records, take
from streamfit.native.texts import Texts
from streamfit.reporting.report import Report

_RATE, _MOST_GRADIENT = 0.01, 1e12


class _Feature(Record):
    """Of one key's model. Its intercept is one too, which is not scaled."""

    count: int
    mean: float
    variance: float
    inverse_sd: float  # 0 until the feature has varied
    weight: float


class _Examples(NamedTuple):
    """The events whose rows are complete."""

    events: RecordArray[Event]
    offsets: Ints
    targets: Floats
    values: Floats  # [event, value]
    places: Ints  # among the features, of each event's intercept. Those of the numeric values follow it.
    level_places: Ints  # [event, value of a categorical term]


@inner
def _place(examples: _Examples, i: int, value: int) -> int:
    numeric = examples.values.shape[1] - examples.level_places.shape[1]
    return int(examples.places[i] + 1 + value if value < numeric else examples.level_places[i, value - numeric])


@inner
def _predict(features: RecordArray[_Feature], examples: _Examples, i: int) -> float:
    total: float = features[examples.places[i]].weight
    for value in range(examples.values.shape[1]):
        feature = features[_place(examples, i, value)]
        total += feature.weight * (examples.values[i, value] - feature.mean) * feature.inverse_sd
    return total


@kernel
def _predict_and_learn(features: RecordArray[_Feature], examples: _Examples, learns: Flags, out: Floats) -> None:
    """`out` gets each prediction. As for streamfit, there is none until something is learned."""
    for i in range(len(learns)):
        intercept = features[examples.places[i]]
        out[i] = _predict(features, examples, i) if intercept.count else np.nan
        if intercept.count and out[i] != out[i]:
            out[i] = np.inf  # it has diverged
        if not learns[i]:
            continue
        for value in range(examples.values.shape[1]):  # Welford's update
            feature, x = features[_place(examples, i, value)], examples.values[i, value]
            feature.count, change = feature.count + 1, x - feature.mean
            feature.mean += change / feature.count
            feature.variance += (change * (x - feature.mean) - feature.variance) / feature.count
            feature.inverse_sd = 1 / math.sqrt(feature.variance) if feature.variance > 0 else 0.0
        gradient = 2 * (_predict(features, examples, i) - examples.targets[i])
        step = _RATE * min(max(gradient, -_MOST_GRADIENT), _MOST_GRADIENT)
        intercept.count, intercept.weight = intercept.count + 1, intercept.weight - step
        for value in range(examples.values.shape[1]):
            feature = features[_place(examples, i, value)]
            feature.weight -= step * (examples.values[i, value] - feature.mean) * feature.inverse_sd


class RiverBaseline:
    def __init__(self) -> None:
        self.features, self.size = new_records(_Feature, 0), 0
        self.places: dict[object, int] = {}  # of the first feature of a key's model, or of one of its levels
        self.published: dict[int, float] = {}  # by offset, until the target comes
        self.squares = {"prediction_cost": 0.0, "holdout_cost": 0.0}
        self.counts = {"prediction_cost": 0, "holdout_cost": 0}
        self.rows = 0

    def _places_of(self, names: list[object], width: int) -> Ints:
        for name in names:
            if name not in self.places:
                self.places[name], self.size = self.size, self.size + width
        grow(self.features, self.size)
        return np.array([self.places[name] for name in names], np.int64)

    def _examples(self, output: Output, models: Models) -> _Examples:
        formula, rows, events = output.formula, output.rows, output.events
        is_complete = ~np.isnan(rows.values).any(axis=1) & (rows.levels != MISSING_LEVEL).all(axis=1)
        events = take(events, is_complete[events["row"]])
        slots, offsets, targets = (rows.records[name][events["row"]] for name in ("slot", "offset", "target"))
        used, codes = np.unique(slots, return_inverse=True)
        places = self._places_of([*map(models.key_of, used.tolist())], formula.numeric_width)[codes]
        level_places = [np.empty((len(events), 0), np.int64)]
        for index, term in enumerate(formula.categorical_terms):
            pairs = np.column_stack([places, rows.levels[events["row"], index]])
            codes, first = Texts.packed(pairs.view(np.uint8).ravel(), np.full(len(pairs), 16)).distinct()
            firsts = self._places_of([(index, *pair) for pair in pairs[first].tolist()], len(term.registers))
            level_places.append(firsts[codes, None] + np.arange(len(term.registers)))
        return _Examples(events, offsets, targets, rows.values[events["row"]], places, np.hstack(level_places))

    def _predictions(self, examples: _Examples, learns: Flags) -> Floats:
        _predict_and_learn(self.features, examples, np.ascontiguousarray(learns), out := np.empty(len(learns)))
        return out

    def _score(self, cost: str, errors: Floats) -> None:
        errors = errors[~np.isnan(errors)]
        with np.errstate(over="ignore"):
            self.squares[cost] += float(errors @ errors)
        self.counts[cost] += len(errors)

    def learn(self, output: Output, models: Models) -> None:
        examples = self._examples(output, models)
        predicts, learns, offsets = examples.events["predict"], examples.events["learn"], examples.offsets
        predictions, waits, is_late = self._predictions(examples, learns), predicts & ~learns, learns & ~predicts
        self.published.update(zip(offsets[waits].tolist(), predictions[waits].tolist(), strict=True))
        predictions[is_late] = list(map(self.published.pop, offsets[is_late].tolist(), itertools.repeat(math.nan)))
        self._score("prediction_cost", (predictions - examples.targets)[learns])
        self.rows += int(learns.sum())

    def hold_out(self, output: Output, models: Models) -> None:
        examples = self._examples(output, models)
        predictions = self._predictions(examples, np.zeros(len(examples.events), bool))
        self._score("holdout_cost", (predictions - examples.targets)[examples.events["learn"]])

    def report(self, formula: str) -> Report:
        costs = {name: self.squares[name] / (2 * count) if count else math.nan for name, count in self.counts.items()}
        known = {name: cost if math.isfinite(cost) else None for name, cost in costs.items()}
        return {"formula": f"River LinearRegression: {formula}", "rows": self.rows, "cost": None, **known}
