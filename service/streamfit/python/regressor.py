"""streamfit's model as a River regressor."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import narwhals as nw
from river import base

from streamfit.engine.models import Models
from streamfit.errors import UsageError
from streamfit.features.completion import as_saved, has_dot, unordered_fields, without_dot
from streamfit.features.formula import Formula
from streamfit.node.merging import check_mergeable
from streamfit.python.answers import as_published, explanations, frame_like, intervals
from streamfit.python.arguments import changed, is_pandas, settings_of
from streamfit.python.completing import completed_from_frame, completed_from_rows
from streamfit.python.feeder import Feeder, column_names
from streamfit.python.summary import Summary, coefficient_frame
from streamfit.reporting.report import Report
from streamfit.settings import ModelSettings
from streamfit.state import format1, model_file
from streamfit.transport.files.saving import load_models, save_models

_KEYS_SHOWN = 10


class Regressor(base.Regressor):  # type: ignore[misc]
    """Linear regression by gradient steps and exact refits.

    Parameters
    ----------
    formula
        As for the command line. `y` is the value of the field on its left.
    settings
        Any model setting of the command line, such as `half_life=5000` or `key="sensor"`.

    Examples
    --------
    >>> model = Regressor("y ~ x")
    >>> for x in range(50):
    ...     model.learn_one({"x": x}, 1 + 2 * x)
    >>> round(model.predict_one({"x": 60}), 3)
    121.0
    """

    _incomplete: ModelSettings | None = None  # while the formula waits for the first rows; see completing.py

    def __init__(self, formula: str, **settings: Any) -> None:
        self.formula, self.settings = formula, settings
        chosen = settings_of(formula, settings)
        self._start(without_dot(chosen))
        self._incomplete = chosen if has_dot(formula) or unordered_fields(formula) else None

    def _start(self, settings: ModelSettings) -> None:
        self._feeder = Feeder(Models(settings, Formula(settings)))

    def _complete(self, by: Callable[[ModelSettings, Any], ModelSettings], rows: Any) -> None:
        with self._feeder.lock:
            if self._incomplete and (settings := by(self._incomplete, rows)) != self._feeder.task.models.settings:
                self._start(settings)
            self._incomplete = None

    @property
    def feeder(self) -> Feeder:
        """For the package's own use."""
        return self._feeder

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float | None = None) -> None:
        """`w` is the row's weight."""
        if self._incomplete:
            self._complete(completed_from_rows, [x])
        self._feeder.learn_row(x, y, w)

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """0.0 until something is learned, as is River's way."""
        return self._feeder.predict_row(x)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:  # noqa: N803
        """The same as `learn_one` for each row of a data frame. A pandas series is matched to X by its index."""
        if self._incomplete and column_names(X) and len(X):
            self._complete(completed_from_frame, X)
        self._feeder.learn_frame(X, y, w)

    def predict_many(self, X: Any) -> Any:  # noqa: N803
        """A series of the frame's own library."""
        predictions = self._feeder.predict_frame(X)
        if is_pandas(X):
            return nw.dependencies.get_pandas().Series(predictions, X.index, copy=False)
        return nw.new_series("prediction", predictions, backend=nw.get_native_namespace(X)).to_native()

    def interval_one(self, x: Mapping[Any, Any]) -> dict[str, float]:
        """The `prediction` with its interval's `lower` and `upper` ends. Each is NaN while it cannot be known."""
        return {name: values.item() for name, values in intervals(self._feeder.answer_row(x)).items()}

    def interval_many(self, X: Any) -> Any:  # noqa: N803
        """The same as a frame of X's own library."""
        return frame_like(X, intervals(self._feeder.answer_frame(X)))

    def explain_one(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        """The `prediction`, its `lower` and `upper` ends, and its `explanation`, as `--explain` publishes them."""
        return as_published(self._feeder.answer_row(x, explain=True))

    def explain_many(self, X: Any) -> Any:  # noqa: N803
        """A frame of the terms' shares, the nonlinear part and the recent correction. They sum to the prediction."""
        return frame_like(X, explanations(self._feeder.answer_frame(X, explain=True)))

    def report(self, *, statistics: bool = False) -> Report:
        """What `streamfit replay --json` would print."""
        with self._feeder.lock:
            return self._feeder.global_model.report(sums=statistics)

    def summary(self) -> Summary:
        """The exact fit, to print or to show in a notebook. Of many keys, it has the worst few."""
        with self._feeder.lock:
            whole = self._feeder.global_model
            if (count := len(whole.keys())) <= _KEYS_SHOWN:
                return Summary(whole.report())
            remark = (
                f"These are the {_KEYS_SHOWN} of {count:,} keys with the largest recent errors. coefficients() has all."
            )
            return Summary(whole.report(whole.worst(_KEYS_SHOWN)), remark)

    def coefficients(self) -> Any:
        """A pandas data frame with a row for each term, or for each key and term."""
        return coefficient_frame(self.report(), is_keyed=bool(self.settings.get("key")))

    def __repr__(self) -> str:
        call = ", ".join([repr(self.formula), *(f"{name}={value!r}" for name, value in self.settings.items())])
        with self._feeder.lock:
            overview = self._feeder.task.models.overview()
        keys = f" of {overview.models:,} keys" if self.settings.get("key") else ""
        return f"{type(self).__name__}({call})" + (
            f"  # has learned {overview.rows:,} rows{keys}" * bool(overview.rows)
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def save(self, path: str | os.PathLike[str]) -> None:
        with self._feeder.lock:
            save_models(self._feeder.task.models, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A model that `save`, `replay --save` or `inspect --save` wrote."""
        return cls.of(Feeder(load_models(path)))

    @classmethod
    def of(cls, feeder: Feeder) -> Self:
        """For the package's own use."""
        settings = feeder.task.models.settings
        model = cls(settings.formula, **changed(settings))
        model._feeder, model._incomplete = feeder, None
        return model

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """With `include_attributes`, the clone goes on from what has been learned, under any new settings."""
        clone = type(self)(**copy.deepcopy(self._get_params() | (new_params or {})))
        if include_attributes:
            with self._feeder.lock:
                if not self._incomplete:
                    clone._complete(as_saved, self._feeder.task.models.settings)
                task, blank = self._feeder.task, clone._feeder.task.models
                way_out = "Keep those settings, or leave out include_attributes."
                model_file.check_same_shape(task.models.settings, blank.settings, "What the model learned", way_out)
                models = Models(blank.settings, blank.formula, task.models.contents())
                models.lags.adopt(task.models.lags, task.models.lags.keys)
                clone._feeder = Feeder(models, *self._feeder.progress())
            clone.__dict__.update(copy.deepcopy({k: v for k, v in vars(self).items() if k not in vars(clone)}))
        return clone

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_calls" in state:  # format 1
            saved, counters, clock, scores = state.pop("_calls")
            old = model_file.load(saved, "The pickled model")
            models = Models(old.settings, old.formula, format1.with_scores(old.contents(), scores.tobytes()))
            state["_feeder"] = Feeder(models, counters, [clock, 0, 0])
        self.__dict__.update(state)

    def __copy__(self) -> Self:
        """Two estimators never share what they learn."""
        return copy.deepcopy(self)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"formula": "y ~ gallup + ipsos + morning_consult + rasmussen + you_gov"}


def merge(*models: Regressor) -> Regressor:
    """A new model whose fit is that of all these models' rows. They must have learned different rows."""
    if not models or not all(isinstance(model, Regressor) for model in models):
        raise TypeError("merge takes one or more Regressors, as in merge(a, b) or merge(*models).")
    if len(set(map(id, models))) < len(models):
        raise UsageError("A model is given twice, and its rows would count twice.")
    if any(model.settings.get("updates") for model in models):
        raise UsageError("Models with updates=True cannot be merged, since their kept rows could no longer change.")
    feeders = [copy.deepcopy(model._feeder) for model in models]
    check_mergeable({f"Model {i}": feeder.task.models for i, feeder in enumerate(feeders, 1)})
    return Regressor.of(Feeder.merged(feeders))
