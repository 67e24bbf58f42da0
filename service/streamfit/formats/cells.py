"""One field of a batch of records, as it was written: before anyone asks for a number or a level."""

import functools
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from streamfit.formats.schema import Schema
from streamfit.native.jit import Bytes, Floats, Ints
from streamfit.native.texts import Texts
from streamfit.problems import Problems

# NUMBER has its value, and its text if the schema wants text. UNTYPED is a cell of a CSV file. NOT_FINITE is NaN or
# Infinity in a message. TIMESTAMP has the seconds on the wall clock as its number.
ABSENT, NUMBER, STRING, UNTYPED, BOOLEAN, NESTED, NOT_FINITE, TIMESTAMP = range(8)


@functools.lru_cache(maxsize=4)
def no_texts(count: int) -> Texts:
    """For cells whose numbers say all. They share it, so nobody may write to it."""
    return Texts.absent(count)


class Cells(NamedTuple):
    kinds: Bytes
    numbers: Floats  # NaN where there is none, and also where only the text can say
    texts: Texts  # undefined in rows that are ABSENT, or whose number says all

    @classmethod
    def absent(cls, count: int) -> Self:
        return cls(np.zeros(count, np.uint8), np.full(count, np.nan), Texts.absent(count))

    def cut(self, rows: slice | Ints) -> "Cells":
        return Cells(self.kinds[rows], self.numbers[rows], self.texts[rows])


@dataclass(frozen=True)
class Origins:
    """Where records came from, in a service with several input topics.

    An offset says nothing of the order among topics. But a record's offset plus `other_offsets`, the sum of those that
    the other inputs had reached when it was taken, rises from each of a task's records to the next.
    """

    topics: tuple[str, ...]
    inputs: Ints  # indexes into `topics`. A record of the label topic has 0 here and in the next.
    other_offsets: Ints
    has_label_topic: bool

    def __getitem__(self, rows: slice | Ints) -> "Origins":
        return Origins(self.topics, self.inputs[rows], self.other_offsets[rows], self.has_label_topic)


class Envelope(NamedTuple):
    """What is known of records besides their fields."""

    offsets: Ints
    timestamps: Ints | None = None  # in milliseconds; a file has none
    keys: Texts | None = None
    is_label: Bytes | None = None  # 1 where the record came from the label topic
    headers: Texts | None = None  # as formats/headers.py reads them; None if no record has any
    origins: Origins | None = None

    def cut(self, rows: slice | Ints) -> "Envelope":
        return Envelope(self.offsets[rows], *(None if part is None else part[rows] for part in self[1:]))  # type: ignore[arg-type]


class Batch(Protocol):
    """Records from Kafka or from a file."""

    @property
    def envelope(self) -> Envelope: ...

    def __len__(self) -> int: ...

    def cut(self, rows: slice) -> Self: ...

    def cells(self, schema: Schema) -> tuple[dict[str, Cells], Problems]: ...

    def originals(self, rows: Ints) -> Texts:
        """The records' own bytes."""

    def as_json(self) -> Texts: ...
