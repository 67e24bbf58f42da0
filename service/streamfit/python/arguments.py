"""What a caller passes besides the rows: settings, targets and weights. Each is checked once, here."""

import dataclasses
import sys
from collections.abc import Mapping
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from streamfit import limits
from streamfit.errors import UsageError, nearest
from streamfit.native.jit import Floats
from streamfit.settings import ModelSettings

SETTINGS = {field.name: field for field in dataclasses.fields(ModelSettings) if field.metadata}


def _setting(name: str, value: Any) -> Any:
    """On the command line, the option's type does this."""
    if name not in SETTINGS:
        raise UsageError(f"There is no setting {name}.{nearest(name, SETTINGS)}")
    field, value = SETTINGS[name], value.item() if isinstance(value, np.generic) else value
    if field.default == ():
        return (str(value),) if isinstance(value, str | Real) else value
    if field.type is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, field.type) and not (isinstance(value, int) and isinstance(0.0, field.type)):  # type: ignore[arg-type]
        raise UsageError(f"{name}: expected {getattr(field.type, '__name__', field.type)}, got {value!r}.")
    return value


def settings_of(formula: str, given: Mapping[str, Any]) -> ModelSettings:
    return ModelSettings.from_stored({name: _setting(name, given[name]) for name in given} | {"formula": formula})


def changed(settings: ModelSettings) -> dict[str, Any]:
    """Those that are not at their defaults."""
    return {name: getattr(settings, name) for name in SETTINGS if getattr(settings, name) != SETTINGS[name].default}


def is_pandas(frame: Any) -> bool:
    """narwhals' own test takes ten times as long, which shows in calls of a thousand rows."""
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def has_other_index(frame: Any, values: Any) -> bool:
    is_indexed = is_pandas(frame) or nw.dependencies.is_pandas_like_dataframe(frame)
    are_indexed = is_indexed and nw.dependencies.is_pandas_like_series(values)
    return are_indexed and not values.index.equals(frame.index)


def for_each_row(frame: Any, values: Any, name: str) -> Any:
    """An array in the order of the frame's rows. A pandas series is matched by its index, as pandas would."""
    if has_other_index(frame, values):
        if not values.index.is_unique or ((places := values.index.get_indexer(frame.index)) < 0).any():
            raise ValueError(
                f"The index of {name} does not have each label of X's index exactly once, so their rows cannot be "
                f"matched. To pair them by position, pass {name}.to_numpy()."
            )
        values = values.iloc[places]
    if hasattr(values, "to_numpy"):
        array = values.to_numpy()
    elif np.ma.isMaskedArray(values):
        array = np.array(values.tolist(), object)
    elif (array := np.asarray(values)).dtype.kind in "US":  # numpy makes every value text if one is
        array = np.array(values, object)
    if array.shape != (len(frame),):
        raise ValueError(f"X has {len(frame)} rows, and {name} has the shape {array.shape}.")
    return array


def checked_weights(given: Any, count: int) -> Floats:
    weights = np.empty(count)
    try:
        weights[:] = given
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"w: expected numbers, got {given!r:.60}.") from None
    if len(wrong := weights[~((weights >= 0) & (weights <= limits.MAGNITUDE))]):
        raise ValueError(f"w: expected a finite weight of 0 or more, got {wrong[0]:g}.")
    return weights
