"""Seeded inputs in files."""

import contextlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from benchmarks.workloads import blocks, names


def _table(x: np.ndarray, y: np.ndarray) -> pa.Table:
    return pa.table([*x.round(4).T.copy(), y.round(4)], [*names(x.shape[1]), "y"])


def _for_vowpal_wabbit(table: pa.Table) -> pa.Table:
    pieces = [table["y"].cast(pa.string()), " |"]
    for i, column in enumerate(table.columns[:-1]):  # numbered features spare it the hashing
        pieces += [f" {i}:", column.cast(pa.string())]
    return pa.table({"line": pc.binary_join_element_wise(*pieces, "")})


def _writer(path: Path, schema: pa.Schema) -> csv.CSVWriter | parquet.ParquetWriter:
    if path.suffix == ".parquet":
        return parquet.ParquetWriter(path, schema)
    bare = csv.WriteOptions(include_header=False, quoting_style="none")
    return csv.CSVWriter(path, schema, write_options=bare if path.suffix == ".vw" else None)


def write_file(path: Path, rows: int, features: int = 10, time_format: str | None = None) -> Path:
    """The same rows, to four decimals, whether the name ends in .csv, .parquet or .vw.

    With a `time_format` for strftime, rows also have the time `t`, a second apart, and one of 1,000 values of `sensor`.
    """
    rng, writer = np.random.default_rng(0), None
    with contextlib.ExitStack() as stack:
        for start, x, y in blocks(rows, features):
            table = _for_vowpal_wabbit(_table(x, y)) if path.suffix == ".vw" else _table(x, y)
            if time_format:
                times = pa.array(1_710_522_300 + start + np.arange(len(y)), pa.timestamp("s"))
                table = table.append_column("t", pc.strftime(times, time_format))
                table = table.append_column("sensor", pa.array(rng.integers(1000, size=len(y))))
            writer = writer or stack.enter_context(_writer(path, table.schema))
            writer.write(table)
    return path
