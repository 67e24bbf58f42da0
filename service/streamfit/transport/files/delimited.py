"""A CSV file as batches. Every cell is read as text, and every line is a row, blank, a header, or rejected."""

import io
import itertools
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamfit.errors import StreamfitError, nearest
from streamfit.formats.arrow.tables import Table
from streamfit.formats.cells import Batch, Envelope
from streamfit.formats.schema import Schema
from streamfit.limits import MESSAGE_BYTES
from streamfit.problems import Problem, Reason
from streamfit.transport.files.blocks import Broken, blank_rows, parse_block, read_blocks, refuse_runaway_quote
from streamfit.transport.files.categories import CsvCategories
from streamfit.transport.files.header import Header, find_header, loose, match_names
from streamfit.transport.files.irregular import looks_cut, repeated_headers
from streamfit.transport.files.options import FileOptions
from streamfit.transport.files.spelling import Numbers
from streamfit.transport.files.totals import Totals

log = logging.getLogger(__name__)
_SAMPLE_BYTES = 256 << 10


class _Reader:
    """One file. What its blocks have shown carries over to the next."""

    def __init__(
        self,
        name: str,
        header: Header,
        schema: Schema | None,
        options: FileOptions,
        partition: dict[str, str],
        key: str | None,
    ) -> None:
        self.name, self.header, self.options = name, header, options
        self.partition = [value for field, value in partition.items() if field not in header.names]
        self.names = match_names(
            header.names + [field for field in partition if field not in header.names], schema, name
        )
        self.wanted = schema.fields if schema else self.names
        self.verbatim = tuple(n for n in self.names if loose(n) in map(loose, options.text))
        for field in options.text:
            if loose(field) not in map(loose, self.names):
                raise StreamfitError(f"--text: {name} has no column {field}.{nearest(field, self.names)}")
        if schema and (lost := set(schema.required) & set(self.names[header.width : len(header.names)])):
            raise StreamfitError(
                f"{name}: the header has {len(header.names)} names and the rows have {header.width} cells, "
                f"so none is left for {min(lost)}."
            )
        typed = [n for n in self.names if n not in self.verbatim]
        self.numeric = [n for n in typed if not schema or n in schema.numbers]
        self.named = [n for n in typed if schema and (n in schema.categories or n == key)]
        # NA may well be an id or a key. Among numbers it is read as missing anyway, unless it is to be sent on.
        self.may_be_missing = [n for n in typed if n != key and (n in schema.categories if schema else n != "id")]
        self.numbers, self.categories = Numbers(name, header.separator, options.decimal), CsvCategories(name)
        summed = [i for i in header.numeric if self.names[i] in self.numeric]
        self.totals, self.after_gap = Totals(summed[:1] + summed[1:][-2:]), False

    def _rows(self, block: bytes) -> tuple[list[Any], Broken]:
        """A block's columns, without empty rows and repeated headers, and by row its broken lines."""
        columns, broken = parse_block(block, self.header, self.name)
        if b'"' in block and block.count(b"\n") > len(columns[0]):
            lines = pa.array([line.decode() for _, line in broken.values()], pa.string())
            refuse_runaway_quote([*columns, lines], self.header, self.name)
        blank = blank_rows(columns)
        gaps, kept = np.concatenate([[self.after_gap], blank]), ~blank
        kept[list(broken)], self.after_gap = True, bool(gaps[-1])
        kept[repeated_headers(columns, gaps, self.header, self.name)] = False
        if kept.all():
            return columns, broken
        places = np.cumsum(kept) - 1
        return [column.filter(kept) for column in columns], {int(places[row]): line for row, line in broken.items()}

    def _cut_field(self, block: bytes, table: dict[str, Any]) -> str | None:
        """The last column, if it is wanted and the block seems to end inside its value."""
        field = self.names[min(self.header.width, len(self.header.names)) - 1]
        if field not in self.wanted or block.endswith((b"\n", b"\r", b'"')):
            return None
        if looks_cut(table[field]):
            return field
        log.warning("%s does not end in a newline. Its last value looks whole, and is read.", self.name)
        return None

    def read(self, block: bytes, offset: int, *, is_last: bool) -> Table | None:
        columns, broken = self._rows(block)
        if not (count := len(columns[0])):
            return None
        table = dict(zip(self.names, [*columns, *(pa.repeat(value, count) for value in self.partition)], strict=True))
        table |= self.numbers.plain({n: table[n] for n in self.numeric}, quoted=b'"' in block)
        found = self.totals.find([table[n] for n in self.names[: len(columns)]], is_last=is_last)
        doubts = {row: f"{why}, so it is taken for a row of totals" for row, why in found.items()}
        if field := self._cut_field(block, table):
            doubts.setdefault(count - 1, f"the file seems to be cut inside {field}. If not, end it with a newline")
        for row, detail in doubts.items():
            line = self.header.separator.join(column[row].as_py() for column in columns)
            broken.setdefault(row, (Problem(Reason.BAD_ROW, detail), line.encode()))
        for field in self.named:
            self.categories.refuse_two_spellings(field, table[field])
        table |= {field: self.categories.without_missing(field, table[field]) for field in self.may_be_missing}
        by_offset = {offset + row: line for row, line in broken.items()}
        return Table(table, Envelope(offset + np.arange(count)), False, by_offset, self.verbatim)


def read_csv(
    stream: io.BufferedReader,
    name: str,
    schema: Schema | None,
    offset: int,
    options: FileOptions,
    partition: dict[str, str],
    key: str | None,
) -> Iterator[Batch]:
    start = (stream.read(_SAMPLE_BYTES) + stream.readline(MESSAGE_BYTES)).removeprefix(b"\xef\xbb\xbf")
    sample = start.decode()
    if not (header := find_header(sample, schema.required if schema else [], options.delimiter, name)):
        return
    reader = _Reader(name, header, schema, options, partition, key)
    if titles := [line for line in header.titles if line.strip(f" \r\n{header.separator}")]:
        log.info("%s: the header is line %d. Skipped above it: %r", name, header.lines, "".join(titles)[:200])
    skipped = len("".join(itertools.islice(io.StringIO(sample, newline=""), header.lines)).encode())
    for block in read_blocks(stream, start[skipped:], header.separator, name):
        if table := reader.read(block, offset, is_last=not stream.peek().strip(b" \t\r\n,;|")):
            yield table
            offset += len(table)
