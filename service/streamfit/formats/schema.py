"""Which fields are wanted from each record, and as what."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from streamfit.settings import ModelSettings

# How R, pandas, spreadsheets and databases write a missing value where they have only text to write it in.
MISSING_SPELLINGS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "-nan", "NAN", "NaT", "NULL", "null", "(null)", "\\N"]
)


class Kind(Enum):
    NUMBER = "a number"
    TEXT = "text or a number"
    CLOCK = "a timestamp"  # seconds on the wall clock as it was written
    TIME_OF_DAY = "a timestamp or a time of day"  # the same, where the date may be left out
    INSTANT = "a time"  # seconds since 1970, UTC


class Input(NamedTuple):
    field: str
    kind: Kind


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


class Schema:
    def __init__(self, inputs: tuple[Input, ...], settings: ModelSettings) -> None:
        self.id, self.key, self.date_order = settings.id, settings.key, settings.date_order
        self.passed, self.updates = list(settings.pass_), settings.updates
        self.date_orders: dict[str, str] = {}  # by field, where a file has shown its own
        self.markers = {"", *(marker.strip() for marker in settings.missing)}
        self.missing_numbers = [number for number in map(_as_number, self.markers) if not math.isnan(number)]
        self._want(inputs)

    def _want(self, inputs: Iterable[Input]) -> None:
        self.inputs = tuple(inputs)
        self.places = {wanted: i for i, wanted in enumerate(self.inputs)}
        self.required = list(dict.fromkeys([field for field, _ in self.inputs] + ([self.key] if self.key else [])))
        self.fields = list(dict.fromkeys([*self.required, self.id, *self.passed]))
        self.numbers = {field for field, kind in self.inputs if kind == Kind.NUMBER}
        self.categories = {field for field, kind in self.inputs if kind == Kind.TEXT}
        self.times = {field for field, kind in self.inputs if kind not in (Kind.NUMBER, Kind.TEXT)}
        self.texts = self.categories | {self.id, self.key or self.id, *self.passed}

    @staticmethod
    def union(schemas: Sequence["Schema"]) -> "Schema":
        """The inputs of several formulas that have the same settings."""
        union = copy.copy(schemas[0])
        union.date_orders = {}
        union._want(dict.fromkeys(wanted for schema in schemas for wanted in schema.inputs))
        return union

    def joined(self, other: "Schema") -> "Schema":
        """The fields of both, for one pass over the records."""
        both = copy.copy(self)
        both._want(dict.fromkeys([*self.inputs, *other.inputs]))
        both.fields, both.texts = list(dict.fromkeys([*self.fields, *other.fields])), self.texts | other.texts
        return both

    def only(self, texts: Iterable[str]) -> "Schema":
        """These fields in place of ours, as they were written."""
        other = copy.copy(self)
        other._want(())
        other.fields, other.texts = (texts := list(texts)), set(texts)
        return other

    def renamed(self, rename: Callable[[str], str]) -> "Schema":
        """The same fields, to be found under other names."""
        moved = copy.copy(self)
        moved.id, moved.key, moved.passed = rename(self.id), self.key and rename(self.key), [*map(rename, self.passed)]
        moved._want(Input(rename(field), kind) for field, kind in self.inputs)
        return moved

    def is_missing(self, text: str) -> bool:
        """Whether the text is empty or one of the --missing markers."""
        return text.strip() in self.markers or (bool(self.missing_numbers) and _as_number(text) in self.missing_numbers)
