"""A task that is fed by calls from Python, with dicts and data frames in place of messages."""

import copy
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from streamfit.engine.models import Models
from streamfit.engine.output import Output
from streamfit.errors import UsageError
from streamfit.formats.cells import Batch
from streamfit.formats.columns import decode
from streamfit.formats.json.values import messages_of
from streamfit.native.jit import Floats
from streamfit.node.merging import merged
from streamfit.python.arguments import checked_weights, for_each_row, is_pandas
from streamfit.python.complaints import FieldWatch, complain_of_rejects, names_in
from streamfit.python.fast_path import FastPath, FastPaths
from streamfit.python.kept_rows import KeptRows, Stored
from streamfit.python.task import CalledTask
from streamfit.reporting.global_model import GlobalModel
from streamfit.state import model_file


def column_names(frame: Any) -> list[str]:
    if is_pandas(frame):
        columns = frame.columns
        is_arrow = getattr(columns.dtype, "storage", None) == "pyarrow"  # pandas is slow to list such names
        names = columns.array.__arrow_array__().to_pylist() if is_arrow else columns.tolist()
    elif nw.dependencies.is_into_dataframe(frame):
        names = nw.from_native(frame).columns
    else:
        raise TypeError(f"X: expected a data frame, whose columns have names, got {type(frame).__name__}.")
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {Counter(names).most_common(1)[0][0]}.")
    return [*map(str, names)]


class Feeder:
    """One call runs at a time, since the kernels release the GIL. Hold `lock` to read the models."""

    def __init__(
        self, models: Models, counters: Mapping[str, int] = {}, clock: Sequence[float] = (), kept: Stored | None = None
    ) -> None:
        settings, formula = models.settings, models.formula
        if len(formula.target_fields) != 1:
            raise UsageError("The target must be made from one field, which y supplies.")
        if (settings.forgetting.timed or settings.key_ttl) and not settings.time:
            raise UsageError("A duration needs time=FIELD, since calls have no timestamps.")
        self._kept = KeptRows(models, kept)
        self.task, self.schema = CalledTask(models, self._kept.waiting), copy.copy(formula.schema)
        self.schema.required = [*formula.schema.required, *settings.pass_, *[settings.id] * settings.updates]
        self.task.counters.update(counters)
        if clock:
            self.task.clock.resume(clock)
        self.global_model, self.target = GlobalModel(settings, formula, {0: self.task}, None), formula.target_fields[0]
        self.fast, self._watch = FastPaths(self.task, self.target), FieldWatch(self.task, self.target)
        self.lock = threading.RLock()

    def progress(self) -> tuple[Counter[str], list[float], Stored | None]:
        """What a new feeder needs besides the models, to go on as this one would."""
        return self.task.counters.copy(), self.task.clock.stored(), self._kept.stored()

    def __getstate__(self) -> tuple[Any, ...]:
        with self.lock:
            return model_file.dump(self.task.models), *self.progress()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Feeder.__init__(self, model_file.load(state[0], "The pickled model"), *state[1:])

    @classmethod
    def merged(cls, parts: Sequence["Feeder"]) -> "Feeder":
        """Of feeders that nothing else is using."""
        tasks = [part.task for part in parts]
        counters = sum((task.counters for task in tasks), Counter[str]())
        return cls(merged([task.models for task in tasks]), counters, max(task.clock.stored() for task in tasks))

    def _row(self, x: Mapping[Any, Any], y: Any) -> Batch:
        return messages_of([{**x, self.target: y}], self.schema, self.task.read)

    def _rows(self, frame: Any, rows: slice, targets: Any) -> Batch:
        from streamfit.formats.arrow.dataframes import batch_of  # rows and plain numbers never need Arrow

        return batch_of(frame, rows, {self.target: targets[rows]}, self.schema, self.task.read)

    # Learning.

    def _account_for(self, path: FastPath, batch: Callable[[], Batch]) -> list[Output]:
        """The fast path has run, and not every row was learned."""
        return [self.task.account_for(decode(batch(), self.schema), path.rows, path.events)]

    def learn_row(self, x: Mapping[Any, Any], y: Any, w: Any) -> None:
        weights = None if w is None else checked_weights(w, 1)
        with self.lock:
            if (path := self.fast.for_row(x, y)) and path.learn(self.task.read, weights, True):
                if path.learned_all():
                    return self.task.count_read(1)
                outputs = self._account_for(path, functools.partial(self._row, x, y))
            else:
                self._watch.check_row(x, is_weighted=w is not None)
                outputs = self.task.learn(self._row(x, y), weights, may_recall=True)
            complain_of_rejects(outputs)
            return self._watch.note(outputs, is_weighted=w is not None)

    def learn_frame(self, frame: Any, y: Any, w: Any) -> None:
        names, targets, outputs = column_names(frame), for_each_row(frame, y, "y"), []
        if w is not None:
            w = checked_weights(for_each_row(frame, w, "w") if np.ndim(w) else w, len(targets))
        with self.lock:
            for rows, path in self.fast.for_frame(frame, names, targets):
                weights = None if w is None else w[rows]
                if not (path and path.learn(self.task.read, weights, False)):
                    self._watch.check_columns(names, is_weighted=w is not None)
                    outputs += self.task.learn(self._rows(frame, rows, targets), weights)
                elif path.learned_all():
                    self.task.count_read(path.count)
                else:
                    outputs += self._account_for(path, functools.partial(self._rows, frame, rows, targets))
            if outputs:
                complain_of_rejects(outputs, " Any other rows were learned.")
                self._watch.note(outputs, is_weighted=w is not None)

    # Predicting.

    def _predictions(self, output: Output) -> Floats:
        """A row that was set aside gets the mean target of its key's model."""
        models, keys = self.task.models, output.columns.keys
        predictions = np.full(len(output.columns.batch), models.mean_target())
        if output.rejects and keys is not None:
            means = {key: models.statistics(key).triangle[0, -1] for key in set(keys.tolist()) if key in models}
            predictions[:] = [means.get(key, usual) for key, usual in zip(keys.tolist(), predictions, strict=True)]
        predictions[output.answered] = output.published["prediction"]
        return predictions

    def answer_row(self, x: Mapping[Any, Any], *, explain: bool = False) -> Output:
        """With all that would be published, where `predict_row` gives only the prediction."""
        with self.lock:
            self._watch.check_question(names_in(x), is_frame=False)
            complain_of_rejects([output := self.task.ask(self._row(x, None), explain=explain)])
            self.task.remember(output)
        return output

    def answer_frame(self, frame: Any, rows: slice = slice(None), *, explain: bool = False) -> Output:
        with self.lock:
            self._watch.check_question(column_names(frame), is_frame=True)
            batch = self._rows(frame, rows, np.full(len(frame), np.nan))
            complain_of_rejects([output := self.task.ask(batch, explain=explain)])
        return output

    def predict_row(self, x: Mapping[Any, Any]) -> float:
        with self.lock:
            if (path := self.fast.for_row(x, math.nan)) and path.predict():
                self.task.asked.note(path.first_row, self.task.read)
                prediction: float = path.predictions.item()
            else:
                prediction = self._predictions(self.answer_row(x)).item()
        return prediction if prediction == prediction else 0.0

    def predict_frame(self, frame: Any) -> Floats:
        names, unknown, predictions = column_names(frame), np.full(len(frame), np.nan), np.empty(len(frame))
        with self.lock:
            for rows, path in self.fast.for_frame(frame, names, unknown):
                is_fast = path and path.predict()
                predictions[rows] = (
                    path.predictions if path and is_fast else self._predictions(self.answer_frame(frame, rows))
                )
        predictions[np.isnan(predictions)] = 0.0
        return predictions
