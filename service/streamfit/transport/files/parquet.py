"""Parquet through Arrow's reader."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from streamfit.errors import StreamfitError
from streamfit.formats.arrow.nested import inside
from streamfit.formats.arrow.tables import Table
from streamfit.formats.cells import Batch, Envelope
from streamfit.formats.schema import Schema
from streamfit.transport.files.header import match_names

_BATCH_CELLS = 1 << 19


def read_parquet(
    file: IO[bytes], name: str, schema: Schema | None, offset: int, partition: dict[str, str]
) -> Iterator[Batch]:
    try:
        reader = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        names: list[str] = []
        for batch in reader.iter_batches(max(2048, _BATCH_CELLS // len(reader.schema)), use_threads=False):
            table = pa.Table.from_batches([batch])
            while schema and any(pa.types.is_struct(kind) for kind in table.schema.types):
                table = table.flatten()  # a formula reaches a.b by that name
            present = set(table.column_names)  # Arrow makes the list anew each time
            for field in schema.fields if schema else ():
                if field not in present and (column := inside(table, field)) is not None:
                    table = table.append_column(field, column)
            for field in (field for field in partition if field not in batch.schema.names):
                table = table.append_column(
                    field, pa.repeat(pa.scalar(partition[field] or None, pa.string()), len(table))
                )
            names = names or match_names(table.column_names, schema, name)
            columns = {name: column.chunk(0) for name, column in zip(names, table.columns, strict=True)}
            yield Table(columns, Envelope(offset + np.arange(len(batch))), True)
            offset += len(batch)
    except pa.ArrowException as error:
        raise StreamfitError(f"{name} cannot be read as Parquet: {error}") from None
