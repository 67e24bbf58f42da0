"""Files by name, pattern or standard input, as one stream of batches."""

import contextlib
import gzip
import io
import itertools
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator

import numpy as np
import orjson

from streamfit.errors import StreamfitError
from streamfit.formats.cells import Batch, Envelope
from streamfit.formats.messages import Messages
from streamfit.formats.schema import Schema
from streamfit.limits import MESSAGE_BYTES
from streamfit.native.texts import Texts, read_only
from streamfit.transport.files.folders import files_of, partition_fields
from streamfit.transport.files.options import FileOptions

_BLOCK_BYTES = 2 << 20


def _json_lines(stream: io.BufferedReader, offset: int, partition: dict[str, str]) -> Iterator[Batch]:
    """Lines go to the decoder as they are. Blank ones are not records."""
    rest = b""
    while (block := stream.read1(_BLOCK_BYTES)) or rest:
        data = read_only(rest + (block or b"\n"))
        end = np.flatnonzero(data == ord("\n"))
        start = np.concatenate([[0], end + 1])
        # Of an endless line, keep only enough to have it rejected as too large.
        rest = data[start[-1] :][: MESSAGE_BYTES + 1].tobytes()
        lines = Texts(data, start[:-1], end)
        doubtful = np.flatnonzero(data[lines.start] != ord("{"))
        blank = [row for row in doubtful.tolist() if not lines.item(row).strip(b" \t\r\xef\xbb\xbf")]
        lines = lines[np.delete(np.arange(len(lines)), blank)]
        if partition:  # its fields come first, so that a line's own replace them
            opening = orjson.dumps(partition)[:-1] + b","
            lines = Texts.of([opening + line[1:] if line.startswith(b"{") else line for line in lines.tolist()])
        if len(lines):
            yield Messages(lines, Envelope(offset + np.arange(len(lines))))
            offset += len(lines)


class Source:
    def __init__(self, pattern: str, options: FileOptions, key: str | None = None) -> None:
        """`key` is the field that keys the records, where they are read without a schema."""
        self.options, self.key, self.name = options, key, "standard input" if pattern == "-" else pattern
        self.paths = files_of(pattern)
        self.size = sum(map(os.path.getsize, self.paths)) if all(map(os.path.isfile, self.paths)) else None
        self.position = 0  # in bytes, of a source whose size is known
        self._begun: Iterator[Batch] | None = None  # of a pipe, which cannot be read from its start again

    @property
    def is_parquet(self) -> bool:
        if not self.size:
            return False
        with contextlib.suppress(OSError), open(self.paths[0], "rb") as file:
            return file.read(4) == b"PAR1"
        return False

    def first_batch(self) -> Batch:
        """With all its columns. `batches` still begins with it."""
        if (first := next(rest := self.batches(), None)) is None:
            raise StreamfitError(f"{self.name} holds no records.")
        self._begun, self.position = itertools.chain([first], rest) if self.size is None else None, 0
        return first

    def batches(self, schema: Schema | None = None) -> Iterator[Batch]:
        """Offsets run on from file to file. With a schema, columns are matched to its fields."""
        return self._begun or self._batches(schema)

    def _batches(self, schema: Schema | None) -> Iterator[Batch]:
        offset = 0
        for path in self.paths:
            name, before = self.name if path == "-" else path, self.position
            try:
                with contextlib.ExitStack() as stack:
                    raw = stack.enter_context(
                        open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")
                    )
                    for batch in self._read(raw, name, schema, offset, stack):
                        offset += len(batch)
                        self.position = max(self.position, before + raw.tell()) if self.size else 0
                        yield batch
            except UnicodeError:
                raise StreamfitError(
                    f"{name} is not {self.options.encoding} text. Name its encoding with --encoding: "
                    "cp1252 for most files from Windows, utf-16 for Excel's Unicode text."
                ) from None
            except (OSError, EOFError, zlib.error) as error:
                raise StreamfitError(f"{name}: {getattr(error, 'strerror', None) or error}") from None

    def _read(
        self, stream: io.BufferedReader, name: str, schema: Schema | None, offset: int, stack: contextlib.ExitStack
    ) -> Iterator[Batch]:
        # Arrow is imported only for the formats that need it.
        plain = stream.seekable()
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream, plain = io.BufferedReader(gzip.GzipFile(fileobj=stream)), False
        if stream.peek(4).startswith(b"PAR1"):
            from streamfit.transport.files.parquet import read_parquet

            if plain:
                return read_parquet(stream, name, schema, offset, partition_fields(name))
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115  # its index is at the end
            shutil.copyfileobj(stream, copy)
            return read_parquet(copy, name, schema, offset, partition_fields(name))
        if stream.peek(4).startswith(b"Obj\x01"):
            from streamfit.transport.files.avro import read_avro

            return read_avro(stream, name, offset, partition_fields(name))
        if stream.peek(4).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise StreamfitError(f"{name} is a workbook or a zip archive. Save it as CSV, or unpack it.")
        if self.options.encoding.lower().replace("_", "-") not in ("utf-8", "utf8", "utf-8-sig"):
            import pyarrow as pa

            stream = io.BufferedReader(
                pa.transcoding_input_stream(pa.PythonFile(stream, "r"), self.options.encoding, "utf-8")
            )
        start = stream.peek(64).lstrip(b" \t\r\n\xef\xbb\xbf")
        if b"\0" in start[:8]:
            raise UnicodeError
        spread_out, is_list = re.match(rb"[\[{]\s*\n\s*[{\"]", start), re.match(rb"\[\s*\{", start)
        if spread_out or (is_list and not re.search(r"\.(jsonl|ndjson)", name)):
            raise StreamfitError(
                f"{name} is a JSON document, not JSON Lines. Write one object a line: jq -c '.[]' does."
            )
        if start.startswith(b"{") or re.search(r"\.(jsonl?|ndjson)(\.gz)?$", name, re.IGNORECASE):
            return _json_lines(stream, offset, partition_fields(name))
        from streamfit.transport.files.delimited import read_csv

        key = schema.key if schema else self.key
        return read_csv(stream, name, schema, offset, self.options, partition_fields(name), key)
