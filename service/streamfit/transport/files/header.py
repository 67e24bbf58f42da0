"""Finding a CSV file's separator and header, and matching a file's column names to a formula's fields."""

import csv
import io
import itertools
import re
from collections import Counter
from typing import NamedTuple

from streamfit.codec.schema import Schema
from streamfit.errors import StreamfitError, nearest

_SEPARATORS = ";\t|,"  # the comma loses a tie, since it may be a decimal mark
_SAMPLE_ROWS = 200


class Header(NamedTuple):
    separator: str
    names: list[str]
    titles: list[str]  # the lines above it
    lines: int  # up to and including it


class MissingFieldError(StreamfitError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find_header(sample: str, wanted: list[str], separator: str) -> Header | None:
    """The row that names the most wanted fields; failing that, the first full row of the commonest length."""
    lines, loose = list(itertools.islice(io.StringIO(sample, newline=""), 5 * _SAMPLE_ROWS)), set(map(_loose, wanted))
    candidates = []
    for mark in separator or _SEPARATORS:
        reader, rows = csv.reader(lines, delimiter=mark), []
        try:
            rows += ((reader.line_num, row) for row in itertools.islice(reader, _SAMPLE_ROWS) if "".join(row).strip())
        except csv.Error:
            pass  # the rows up to a runaway quote are sample enough
        lengths = Counter(len(row) for _, row in rows)
        for line, row in rows:
            filled = sum(bool(cell.strip()) for cell in row)
            worded = any(re.search(r"[^\W\d]", cell) for cell in row)
            # Rows may all end in a separator that the header lacks.
            alike = max(lengths[len(row)], lengths[len(row) + 1]) if len(row) > 1 else 0
            fits = (
                len(loose & set(map(_loose, row))),
                worded and filled > len(row) / 2,
                min(2 * alike // len(rows), 1),
                -line,
                alike,
            )
            candidates.append((fits, Header(mark, [cell.strip() for cell in row], lines[: line - 1], line)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def match_names(names: list[str], schema: Schema | None, source: str) -> list[str]:
    """Unique column names, spelled as the schema spells them where they differ only in case, spaces or dashes."""
    names = [name or f"column {i}" for i, name in enumerate(names, 1)]
    for field in schema.fields if schema else ():
        places = [i for i, name in enumerate(names) if name == field]
        places = places or [
            i for i, name in enumerate(names) if _loose(name) == _loose(field) and name not in schema.fields
        ]  # type: ignore[union-attr]
        if len(places) == 1:
            names[places[0]] = field
        elif places and schema and field in schema.required:
            raise StreamfitError(f"{source} has {len(places)} columns called {field}. Rename all but one.")
        elif schema and field in schema.required:
            hint = nearest(field, names) or f" Its columns are {', '.join(names[:30])}."
            raise MissingFieldError(field, f"{source} has no column {field}.{hint}")
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique
