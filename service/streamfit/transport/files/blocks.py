"""CSV text to columns through Arrow's reader, a block of whole rows at a time."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from streamfit.errors import StreamfitError
from streamfit.formats.arrow.tables import texts_of_column
from streamfit.limits import MESSAGE_BYTES
from streamfit.problems import Problem, Reason
from streamfit.transport.files.header import Header, unnamed_column
from streamfit.transport.files.irregular import is_repeated_header
from streamfit.transport.files.plain_blocks import plain_columns

_BLOCK_BYTES = 4 << 20
_LINE_BYTES = 256 << 10
Broken = dict[int, tuple[Problem, bytes]]  # by row: why a line is no row, and the line


def read_blocks(stream: io.BufferedReader, block: bytes, separator: str, name: str) -> Iterator[bytes]:
    """Whole rows, a block at a time. Arrow's own streaming reads ahead on threads that outlive an error."""
    mark = re.escape(separator).encode()
    # As for Arrow, a quote opens a cell only at the cell's start.
    closed = re.compile(rb'(?:[^"]*+(?:(?<![^%b\r\n])"(?:[^"]*+"")*+[^"]*+"|(?<=[^%b\r\n])"))*+[^"]*+' % (mark, mark))
    while more := stream.read(_BLOCK_BYTES) + stream.readline(_LINE_BYTES):  # a block that ends a line needs no cutting
        block += more
        end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        while b'"' in block and (opens := closed.match(block, 0, end).end()) < end:  # type: ignore[union-attr]
            end = max(block.rfind(b"\n", 0, opens), block.rfind(b"\r", 0, opens)) + 1
        if not stream.peek(1):  # a last line without a newline stays with the rows that it is judged by
            break
        if end:
            yield block[:end]
        elif len(block) > MESSAGE_BYTES:
            raise StreamfitError(f"{name}: a row is longer than {MESSAGE_BYTES >> 20} MiB, or a quote is never closed.")
        block = block[end:]
    if block:
        yield block


def _arrow_columns(block: bytes, separator: str, width: int) -> tuple[list[Any], deque[Any]]:
    """And the lines of another width, which they leave out."""
    misfits, names = deque[Any](), [str(i) for i in range(width)]

    def set_aside(row: Any) -> str:
        misfits.append(row)
        return "skip"

    table = arrow_csv.read_csv(
        pa.BufferReader(block),
        arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=len(block) + 1),
        arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns], misfits


def parse_block(block: bytes, header: Header, source: str) -> tuple[list[Any], Broken]:
    """A block's columns, and by row the lines that have the wrong number of cells."""
    if not block.isascii():
        block.decode()  # raises on another encoding
    plain = plain_columns(block, header.separator, header.width)
    columns, misfits = (plain, deque[Any]()) if plain else _arrow_columns(block, header.separator, header.width)
    count, lines = len(header.names), len(columns[0])
    if any(pc.ascii_trim_whitespace(extra).unique().to_pylist() not in ([], [""]) for extra in columns[count:]):
        raise unnamed_column(source)
    columns = columns[:count] + [pa.repeat("", lines) for _ in range(count - header.width)]
    if not misfits:
        return columns, {}
    patched, broken = [], {}
    named = min(header.width, max(i for i, name in enumerate(header.names, 1) if name))
    for row in misfits:
        cells = next(csv.reader([row.text], delimiter=header.separator)) if len(row.text) < 100_000 else ["?"]
        # Only separators that end a line are forgiven: a short row may be a cut one.
        if not "".join(cells).strip() or is_repeated_header(cells, header, source):
            cells = []
        elif len(cells) < named or "".join(cells[count:]).strip():
            problem = Problem(Reason.BAD_ROW, f"expected {count} cells, got {row.actual_columns}")
            broken[row.number - 1], cells = (problem, row.text.encode()), []
        patched.append((cells + [""] * count)[:count])
    places = np.array([row.number - 1 for row in misfits])
    order = np.insert(np.arange(lines), places - np.arange(len(places)), lines + np.arange(len(places)))
    added = [pa.array(cells, pa.string()) for cells in zip(*patched, strict=True)]
    return [pa.concat_arrays(pair).take(order) for pair in zip(columns, added, strict=True)], broken


def blank_rows(columns: list[Any]) -> Any:
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        blank &= texts_of_column(column).sizes == 0
        if not blank.any():
            break
    return blank


def refuse_runaway_quote(texts: list[Any], header: Header, name: str) -> None:
    """A cell with whole rows inside it is a quote that nobody closed."""
    mark = re.escape(header.separator)
    whole_row = rf"[\r\n]([^\r\n{mark}]*{mark}){{{min(max(len(header.names) - 1, 1), 999)}}}[^\r\n{mark}]*[\r\n]"
    for column in texts:
        if len(cells := column.filter(pc.match_substring_regex(column, whole_row))):
            raise StreamfitError(
                f"{name}: the quote before {cells[0].as_py()[:40]!r} runs on over other rows. Close it."
            )
