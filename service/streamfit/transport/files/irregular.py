"""Two more things in a CSV file that look like a row and are not: another header, and a last line that was cut."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfit.errors import StreamfitError
from streamfit.formats.arrow.tables import numbers_of_column, texts_of_column
from streamfit.formats.schema import MISSING_SPELLINGS
from streamfit.native.jit import Flags
from streamfit.transport.files.header import Header, loose

_LEAST_ROWS = 20  # that show what a whole value looks like
_BEGINS_NUMBER = re.compile(r"-?\d").match


def _another_table(source: str, cells: list[str]) -> StreamfitError:
    shown = ", ".join(cell for cell in cells if cell)[:200]
    return StreamfitError(
        f"{source} has a second header, with other columns or another order: {shown}. Save each table as its own file."
    )


def _loose_cells(cells: list[str]) -> list[str]:
    return [loose(cell.lstrip("\ufeff").strip('"')) for cell in cells]


def is_repeated_header(cells: list[str], header: Header, source: str) -> bool:
    """For a line with the wrong number of cells."""
    # Such lines may be many, and most show at once that they are data.
    if any(i < len(cells) and _BEGINS_NUMBER(cells[i]) and not _BEGINS_NUMBER(header.names[i]) for i in header.numeric):
        return False
    names, own = [name for name in _loose_cells(cells) if name], [name for name in _loose_cells(header.names) if name]
    if names != own and len(set(names) & set(own)) >= 2:
        raise _another_table(source, cells)
    return names == own


def repeated_headers(columns: list[Any], after_gap: Flags, header: Header, source: str) -> list[int]:
    """Rows that repeat the header, as in files that were joined. Any other header would mix up the columns below it."""
    own, numeric = _loose_cells(header.names), header.numeric
    probe = numeric[-1] if numeric else 0
    texts = texts_of_column(columns[probe])
    rows = np.flatnonzero(texts.end > texts.start)
    if numeric and not own[probe][:1].isdigit():
        rows = rows[texts.data[texts.start[rows]] - np.uint8(ord("-")) > ord("9") - ord("-")]
    if not len(rows):
        return []
    spelled = pa.array({*own, *(name.lower() for name in header.names)} - {""}, pa.string())
    named = sum(
        pc.is_in(pc.utf8_lower(pc.utf8_trim(column.take(rows), ' "\ufeff')), spelled).to_numpy(False).astype(int)
        for column in columns
    )
    repeated = []
    for row in rows[(named > 0) | after_gap[rows]].tolist():
        cells = [column[row].as_py() for column in columns]
        names, words = _loose_cells(cells), {cells[i].strip() for i in numeric} - MISSING_SPELLINGS
        if all(name == wanted for name, wanted in zip(names, own, strict=True) if wanted):
            repeated.append(row)
            continue
        # Another header has a different word in each column of numbers, and either a known name or a gap above it.
        all_words = len(words) == len(numeric) and all(re.match(r"[^\W\d]", word) for word in words)
        known_names = len(set(names) & set(own) - {""})
        if all_words and (known_names >= (1 if numeric else 2) or (after_gap[row] and len(words) > 1)):
            raise _another_table(source, cells)
    return repeated


def looks_cut(column: Any) -> bool:
    """Whether a column's last value is shorter than whole values are, in its decimals or in all."""
    column = pc.utf8_trim_whitespace(column[-2000:])
    last, others = column[-1].as_py(), column[:-1]
    if not last or last in MISSING_SPELLINGS or last in others.to_pylist():
        return False
    are_numbers = ~np.isnan(numbers_of_column(others))
    values = [value for value in (others.filter(are_numbers) if are_numbers.any() else others).to_pylist() if value]
    if len(values) < _LEAST_ROWS:
        return False
    if not are_numbers.any():
        repeats, same_length = 2 * len(set(values)) < len(values), len(set(map(len, values))) == 1
        if repeats:
            return any(value.startswith(last) for value in values)
        return same_length and len(last) < len(values[0])  # as timestamps are
    fewer_decimals = len(last.partition(".")[2]) < min(len(value.partition(".")[2]) for value in values)
    return fewer_decimals or ("." not in last and len(last) < min(map(len, values)))
