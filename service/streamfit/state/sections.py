"""The container of format 2: named sections, each with a version, plain values and named arrays.

A reader passes over the sections and fields that it does not know, and takes 0 for those that are absent. So adding
either needs no migration. A section's version rises only when something in it changes its meaning.
"""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from streamfit.errors import StreamfitError
from streamfit.native.jit import Bytes
from streamfit.native.records import R, RecordArray, new_records
from streamfit.state import frames

FORMAT = 2  # of snapshots, checkpoints and model files
# In a small entry the names are most of the bytes. In a large one only runs of zeros shrink, which a quick look finds.
_SMALL_BYTES, _SMALL_LEVEL, _LARGE_LEVEL = 256 << 10, -1, -60


def check_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise StreamfitError(
            f"{what} has format {version}, and this streamfit reads up to {FORMAT}. Upgrade streamfit."
        )


@dataclass(frozen=True, eq=False)
class Section:
    """A section's declaration. `fields` maps each stored name to the dotted path of a record's field."""

    name: str
    version: int = 1
    fields: Mapping[str, str] = field(default_factory=dict)


@functools.cache
def _stored_dtype(section: Section, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A view of the records that has the section's fields under their stored names, and none nested."""
    formats, offsets = [], []
    for path in section.fields.values():
        inner: Any = dtype
        offsets.append(0)
        for name in path.split("."):
            inner, offset = inner.fields[name]
            offsets[-1] += offset
        formats.append(inner)
    layout: Any = {"names": list(section.fields), "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}
    stored: np.dtype[Any] = np.dtype(layout)
    return stored


def _columns(section: Section, records: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    stored = records.view(_stored_dtype(section, records.dtype))
    return zip(section.fields, map(stored.__getitem__, section.fields), strict=True)


def _bytes_of(array: NDArray[Any]) -> Bytes:
    return np.frombuffer(np.ascontiguousarray(array), np.uint8)


class Writer:
    def __init__(self) -> None:
        self._sections: dict[str, Any] = {}
        self._blobs: list[Bytes] = []

    def add(self, section: Section, records: NDArray[Any] | None = None, /, **contents: Any) -> None:
        """The declared fields of `records`, and any other arrays or plain values."""
        values = {name: value for name, value in contents.items() if not isinstance(value, np.ndarray)}
        arrays = [(name, array, _bytes_of(array)) for name, array in contents.items() if name not in values]
        if records is not None:
            values["count"] = len(records)
            for name, column in _columns(section, records) if len(records) else ():
                if np.count_nonzero(data := _bytes_of(column)):
                    arrays.append((name, column, data))
        shapes = {name: (array.dtype.str, *array.shape) for name, array, _ in arrays}
        self._sections[section.name] = {"version": section.version, "values": values, "arrays": shapes}
        self._blobs += [data for _, _, data in arrays]

    def encode(self) -> bytes:
        frame = frames.pack(self._sections, *self._blobs)
        return zstandard.compress(frame, _SMALL_LEVEL if len(frame) < _SMALL_BYTES else _LARGE_LEVEL)


class Reader:
    def __init__(self, data: bytes) -> None:
        self._sections, blobs = frames.unpack(zstandard.decompress(data))
        blobs.reverse()
        for stored in self._sections.values():
            for name, (kind, *shape) in stored["arrays"].items():
                stored["values"][name] = np.frombuffer(blobs.pop(), kind).reshape(shape)

    def values(self, section: Section) -> dict[str, Any]:
        """Arrays among them are read-only."""
        stored = self._sections.get(section.name, {"version": 0, "values": {}})
        if stored["version"] > section.version:
            raise StreamfitError(
                f"The saved {section.name} have version {stored['version']}, and this streamfit reads up to "
                f"{section.version}. Upgrade streamfit."
            )
        return stored["values"]  # type: ignore[no-any-return]

    def records(self, section: Section, kind: type[R]) -> RecordArray[R]:
        values = self.values(section)
        records = new_records(kind, values["count"])
        for name, column in _columns(section, records):
            if name in values:
                column[...] = values[name]
        return records
