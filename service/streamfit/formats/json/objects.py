"""JSON objects from columns. orjson spells the numbers; kernels only put the pieces in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from streamfit.formats.cells import ABSENT, BOOLEAN, NUMBER, UNTYPED, Cells
from streamfit.formats.json.strings import escape
from streamfit.formats.numbers import is_json_number
from streamfit.native.intrinsics import copy_bytes, trailing_zeros
from streamfit.native.jit import Bytes, Flags, Ints, inner, kernel
from streamfit.native.texts import Texts, byte_at, read_only
from streamfit.native.windows import WINDOW, bytes_between, copy_window

_COMMA, _OPEN = b",{"


@kernel
def _split_list(data: Bytes, end: Ints) -> None:
    row, whole_windows = 0, len(data) - len(data) % WINDOW
    for i in range(0, whole_windows, WINDOW):
        commas = bytes_between(data, i, _COMMA, _COMMA)
        while commas:
            end[row], row, commas = i + trailing_zeros(commas), row + 1, commas & commas - 1
    for i in range(whole_windows, len(data)):
        end[row] = i
        row += byte_at(data, i) == _COMMA
    end[row] = len(data) - 1


@kernel
def _spell(kinds: Bytes, data: Bytes, start: Ints, end: Ints, out: Bytes, sizes: Ints) -> None:
    at = 0
    for row in range(len(kinds)):
        before, kind = at, kinds[row]
        if start[row] < 0:
            sizes[row] = -1
            continue
        if kind in (NUMBER, BOOLEAN) or (kind == UNTYPED and is_json_number(data, start[row], end[row])):
            at = copy_bytes(out, at, data, start[row], end[row] - start[row])
        else:
            at = escape(data, start[row], end[row], out, at)
        sizes[row] = at - before


@kernel
def _measure(sizes: Ints, before: int, start: Ints, end: Ints) -> None:
    for row in range(len(sizes)):
        sizes[row] += before + end[row] - start[row] if start[row] >= 0 else 0


@inner
def _copy(out: Bytes, at: int, row_end: int, data: Bytes, start: int, end: int) -> int:
    """A whole window is quicker to copy than part of one. The row's later members overwrite what is too much."""
    if end - start <= WINDOW <= min(row_end - at, len(data) - start):
        copy_window(out, at, data, start)
        return at + end - start
    return copy_bytes(out, at, data, start, end - start)


@kernel
def _append(out: Bytes, at: Ints, row_ends: Ints, label: Bytes, data: Bytes, start: Ints, end: Ints) -> None:
    """`label` is followed by a window of padding."""
    for row in range(len(at)):
        if start[row] >= 0:
            after = _copy(out, at[row], row_ends[row], label, 0, len(label) - WINDOW)
            at[row] = _copy(out, after, row_ends[row], data, start[row], end[row])


def numbers_as_json(values: Any) -> Texts:
    """The shortest text that reads back as each number. NaN and infinities become null."""
    if not len(values):
        return Texts.absent(0)
    data = read_only(orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY))
    edges = np.zeros(len(values) + 1, np.int64)
    _split_list(data, edges[1:])
    return Texts(data, edges[:-1] + 1, edges[1:])


def cells_as_json(cells: Cells, keep: Flags | None = None) -> Texts:
    """Cells whose text was kept, as JSON values. Untyped text that is a JSON number is written as one."""
    texts = cells.texts.where(cells.kinds != ABSENT if keep is None else keep)
    out, sizes = np.empty(6 * int(texts.sizes.sum()) + 2 * len(texts), np.uint8), np.empty(len(texts), np.int64)
    _spell(cells.kinds, texts.data, texts.start, texts.end, out, sizes)
    return Texts.packed(out, sizes)


def or_null(values: Texts) -> Texts:
    if values.present.all():
        return values
    size = int(values.end.max(initial=0))
    data = np.concatenate([values.data[:size], read_only(b"null")])
    return Texts(data, np.where(values.present, values.start, size), np.where(values.present, values.end, size + 4))


def objects(count: int, members: Sequence[tuple[str, Texts | bytes]]) -> Texts:
    """One object for each row, from values that are JSON already. An absent value leaves its member out.

    The result's buffer is JSON Lines: each object is followed by a newline.
    """
    pieces, fixed, everywhere = [], b"", Texts.repeated(b"", count)
    for name, values in members:
        label = b"," + orjson.dumps(name) + b":"
        if isinstance(values, bytes):
            fixed += label + values
        elif values.present.all():
            pieces.append((fixed + label, values))
            fixed = b""
        else:
            pieces += [(fixed, everywhere)] * bool(fixed) + [(label, values)]
            fixed = b""
    pieces.append((fixed + b"}\n", everywhere))
    sizes = np.zeros(count, np.int64)
    for before, values in pieces:
        _measure(sizes, len(before), values.start, values.end)
    empty = sizes == 2
    end = np.cumsum(sizes + empty)
    start = end - sizes - empty
    out, at = np.empty(end[-1] if count else 0, np.uint8), start + empty
    for before, values in pieces:
        _append(out, at, end, read_only(before + bytes(WINDOW)), values.data, values.start, values.end)
    out[start] = _OPEN  # in place of the first member's comma
    return Texts(out, start, end - 1)
