"""Records with named, typed fields, declared once for numpy, numba and mypy.

    class Point(Record):
        x: float
        seen: bool

    points = new_records(Point, 100)    # points[3].x is a float, in a kernel or outside; points["x"] is a column

A field is a float, an int, a bool, an IntEnum or another record. `Annotated[int, np.int32]` makes a narrower one, and
`Annotated[Floats, (np.float64, 12)]` an array of fixed length.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast, get_type_hints, overload

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    _Element = object  # so that mypy knows a record by its fields alone
else:
    _Element = np.void


def _field(name: str) -> property:
    return property(operator.itemgetter(name), lambda record, value: operator.setitem(record, name, value))


class Record(_Element):
    """An element of a numpy array, and a view of its memory. numpy's own `record` takes five times as long to read."""

    def __init_subclass__(cls) -> None:
        for name in inspect.get_annotations(cls):
            setattr(cls, name, _field(name))


R = TypeVar("R", bound=Record)


class RecordArray(np.ndarray[Any, Any], Generic[R]):
    """How mypy sees a numpy array of records."""

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def __getitem__(self, index: int) -> R: ...
        @overload
        def __getitem__(self, index: str) -> NDArray[Any]: ...
        @overload
        def __getitem__(self, index: slice | NDArray[Any]) -> "RecordArray[R]": ...
        def __getitem__(self, index: Any) -> Any: ...


def _field_types(kind: type[Record], nested: Callable[..., np.dtype[Any]]) -> list[tuple[str, Any]]:
    def type_of(hint: Any) -> Any:
        if hasattr(hint, "__metadata__"):
            return hint.__metadata__[0]
        return nested(hint) if issubclass(hint, Record) else np.uint8 if issubclass(hint, IntEnum) else hint

    return [(name, type_of(hint)) for name, hint in get_type_hints(kind, include_extras=True).items()]


def _struct(kind: type[Record]) -> np.dtype[Any]:
    """The layout. It is worked out apart, since numpy forgets the alignment of a dtype that it gives a class."""
    return np.dtype(_field_types(kind, _struct), align=True)


@functools.cache
def dtype_of(kind: type[Record]) -> np.dtype[Any]:
    struct: Any = _struct(kind)
    names, formats = zip(*_field_types(kind, dtype_of), strict=True)
    offsets = [struct.fields[name][1] for name in names]
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": struct.itemsize}
    return np.dtype((kind, np.dtype(layout, align=True)))


def new_records(kind: type[R], count: int) -> RecordArray[R]:
    """With every field 0."""
    return cast(RecordArray[R], np.zeros(count, dtype_of(cast(Any, kind))))


def opaque(records: NDArray[Any]) -> NDArray[np.void]:
    """The same memory without its fields. numpy copies records field by field, and these whole."""
    return records.view(f"V{records.itemsize}")


def take(records: RecordArray[R], indexes: NDArray[Any]) -> RecordArray[R]:
    return cast(RecordArray[R], opaque(records)[indexes].view(records.dtype))


def copied(records: RecordArray[R]) -> RecordArray[R]:
    return cast(RecordArray[R], opaque(records).copy().view(records.dtype))


def joined(parts: Sequence[RecordArray[R]]) -> RecordArray[R]:
    return cast(RecordArray[R], np.concatenate([opaque(part) for part in parts]).view(parts[0].dtype))
