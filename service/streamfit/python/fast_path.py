"""Rows that are plain numbers already go straight to the kernels, on buffers that are made once.

Decoding a batch costs a hundred times what learning one row does, and `make bench` holds this to River's speed. It runs
the same two kernels as `Task.feed`, and declines before anything has changed if a row is not whole and valid. It never
says what a value means: any type that could be read in two ways is left to the decoder.
tests/python/test_fast_path.py holds both ways to the same results.
"""

import operator
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from streamfit.features.program import Role, expand
from streamfit.formats.schema import Kind
from streamfit.model.rows import Outcome, Rows, new_events
from streamfit.native.binding import bound
from streamfit.native.jit import Floats
from streamfit.python.arguments import is_pandas
from streamfit.python.asked import OneRow
from streamfit.python.task import CalledTask, weigh

_MOST_ROWS, _MOST_SIZES = 4096, 8
_PLAIN = frozenset([float, int, bool, *(np.dtype(code).type for code in "?bBhHiIlLqQefd")])


class FastPath:
    """For a fixed number of rows. Fill `inputs`, and with keys or levels `rows`; then call."""

    def __init__(self, task: CalledTask, count: int) -> None:
        formula, self._order = task.formula, np.arange(count)
        self.inputs = np.zeros((len(formula.schema.inputs), count))
        self.rows = rows = Rows.blank(count, formula.values, len(formula.categorical_terms))
        self.buffer, self.slots = self.inputs.reshape(-1).data, rows.records["slot"]
        self.predictions = rows.records["prediction"]
        self._roles, faults = bytearray(count), np.empty(count, np.int64)
        self._unlabelled, self._labelled, self._learned = (
            bytes([code]) * count for code in (Role.UNLABELLED, Role.LABELLED, Outcome.LEARNED)
        )
        roles, categories = np.frombuffer(self._roles, np.uint8), np.empty((count, len(formula.categories)))
        arguments = formula.program, self.inputs, np.ones(count, bool), roles, rows, categories, faults
        self._expand = bound(expand, *arguments, keeps_gil=count == 1)
        self.events, questions = (new_events(self._order, predict=True, learn=learn) for learn in (True, False))
        questions["is_question"], questions["expects_label"] = True, count == 1
        outcomes, self._offsets = self.events["outcome"], rows.records["offset"]
        self._outcomes = outcomes.data if count == 1 else outcomes  # whichever gives its bytes sooner
        self._learn, self._ask = (task.models.bind(rows, events) for events in (self.events, questions))
        self._weights, self._recall, self.count = rows.records["weight"], task.asked.recall, count
        self.first_row = OneRow(rows.cut(slice(1)), task.models)

    def _decline(self) -> bool:
        self._roles[:] = self._labelled  # or the role of a label or a reject would stand for the next row
        return False

    def predict(self) -> bool:
        if self._expand() or self._roles != self._unlabelled:
            return self._decline()
        self._ask()
        return True

    def learn(self, first_offset: int, weights: Floats | None, may_recall: bool) -> bool:
        if self._expand() or self._roles != self._labelled:
            return self._decline()
        if self.count == 1:
            self._offsets[0] = first_offset
        else:
            np.add(self._order, first_offset, out=self._offsets)
        if weights is not None:
            weigh(self._weights, weights)
        was_asked = may_recall and self._recall(self.first_row, first_offset, self.events, self._learn)
        self._learn()
        if was_asked:
            self.events["predict"] = True
        return True

    def learned_all(self) -> bool:
        return self._outcomes.tobytes() == self._learned


def _matrix(frame: Any, names: Sequence[Any], fields: list[str]) -> Floats | None:
    """The fields as [field, row], if the frame has them all and they are plain numbers."""
    if is_pandas(frame) and names == fields:
        values = frame.to_numpy().T
    elif not fields or not set(fields) <= set(names):
        return None
    elif is_pandas(frame):
        values = frame.take([names.index(name) for name in fields], axis=1).to_numpy().T
    else:
        chosen = nw.from_native(frame)[:, fields]
        if not all(kind.is_float() or kind.is_integer() or kind == nw.Boolean for kind in chosen.schema.dtypes()):
            return None  # beside floats, a date would be turned into a count of days
        values = chosen.to_numpy().T
    return values if values.dtype.kind in "fiub" and values.shape == (len(fields), len(frame)) else None


def _name(value: Any) -> str | None:
    """As a level or key would be stored, for the types where that is plain."""
    return value if type(value) is str else str(value) if type(value) is int else None


def _getter(fields: list[str]) -> Callable[[dict[Any, Any]], Sequence[Any]]:
    return operator.itemgetter(*fields) if len(fields) > 1 else lambda row: [row[field] for field in fields]


class FastPaths:
    """Fills a path with plain numbers, and with keys and levels that have been decoded before."""

    def __init__(self, task: CalledTask, target: str) -> None:
        self._task, self._models, self._paths = task, task.models, dict[int, FastPath]()
        formula, settings = task.formula, task.models.settings
        inputs, levels = formula.schema.inputs, [category.level for category in formula.categories]
        numeric = [i for i, (field, kind) in enumerate(inputs) if kind == Kind.NUMBER and field != target]
        self._numbers, self._key = [inputs[i].field for i in numeric], settings.key
        self._get_numbers = _getter(self._numbers)
        self._number_cells, self._target_cell = np.array(numeric, int), [field for field, _ in inputs].index(target)
        self._pack = struct.Struct("".join("d" if i in numeric else "8x" for i in range(len(inputs)))).pack_into
        is_plain = (
            not (formula.schema.times or settings.missing or settings.updates or formula.lags or formula.offsets)
            and set(levels) == formula.text_inputs.keys()
        )
        self.takes_rows = is_plain
        self.takes_frames = is_plain and not levels and not settings.key
        self._level_fields = [
            [inputs[formula.text_inputs[category.level]].field for category in term.categories]
            for term in (formula.categorical_terms if is_plain else ())
        ]

    def _path(self, count: int) -> FastPath:
        if count not in self._paths:
            if len(self._paths) > _MOST_SIZES:
                self._paths.clear()
            self._paths[count] = FastPath(self._task, count)
        return self._paths[count]

    def for_row(self, x: Mapping[Any, Any], y: Any) -> FastPath | None:
        if not self.takes_rows:
            return None
        path = self._paths.get(1) or self._path(1)
        try:
            # A defaultdict would make up a value for a field that it lacks.
            values = self._get_numbers(x) if type(x) is dict else [*map(x.get, self._numbers)]
            if not (_PLAIN.issuperset(map(type, values)) and type(y) in _PLAIN):
                return None
            self._pack(path.buffer, 0, *values)
            path.buffer[self._target_cell] = float(y)  # type: ignore[call-overload]
        except (KeyError, OverflowError, struct.error):  # a field is absent, or an integer is beyond any float
            return None
        return path if self.takes_frames or self._find_names(x, path) else None

    def _find_names(self, x: Mapping[Any, Any], path: FastPath) -> bool:
        for term, fields in enumerate(self._level_fields):
            names: Any = tuple(map(_name, map(x.get, fields)))
            if (level := self._models.level_names.find(names)) is None:
                return False
            path.rows.levels[0, term] = level
        if self._key:
            key = _name(x.get(self._key))
            if not key or not (slot := self._models.slot_of(key.encode(errors="surrogatepass"))):
                return False
            path.slots[0] = slot
        return True

    def for_frame(self, frame: Any, names: Sequence[Any], targets: Any) -> Iterator[tuple[slice, FastPath | None]]:
        """The frame in pieces, each with its path if it has one."""
        is_plain = self.takes_frames and targets.dtype.kind in "fiub"
        if not is_plain or (matrix := _matrix(frame, names, self._numbers)) is None:
            yield slice(None), None
            return
        for start in range(0, len(targets), _MOST_ROWS):
            rows = slice(start, min(start + _MOST_ROWS, len(targets)))
            path = self._path(rows.stop - start)
            path.inputs[self._number_cells], path.inputs[self._target_cell] = matrix[:, rows], targets[rows]
            yield rows, path
