"""`fit_spark` beside Spark ML, on the same Parquet files and the same session. It needs the `spark` extra."""

import time

import numpy as np
import pyarrow as pa
import streamfit
from pyarrow import parquet

from benchmarks.measuring import Bench
from benchmarks.workloads import CITIES, blocks, names
from tests.support.spark import spark_cluster

_FILES = 4


def _write(folder, rows: int) -> None:
    folder.mkdir()
    rng, writers = np.random.default_rng(0), {}
    for start, x, y in blocks(rows, 10):
        city = rng.integers(len(CITIES), size=len(y))
        table = pa.table([*x.T.copy(), pa.array(CITIES).take(city), y + city / 10], [*names(10), "city", "y"])
        if (file := start * _FILES // rows) not in writers:
            writers[file] = parquet.ParquetWriter(folder / f"{file}.parquet", table.schema)
        writers[file].write(table)
    for writer in writers.values():
        writer.close()


def spark(bench: Bench) -> None:
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import RFormula
    from pyspark.ml.regression import LinearRegression

    rows, folder, terms, slopes = bench.size(10_000_000), bench.folder / "history", " + ".join(names(10)), {}
    _write(folder, rows)
    with spark_cluster(bench.folder, 2048) as session:

        def ours(frame) -> np.ndarray:
            return streamfit.fit_spark(frame, f"y ~ {terms} + C(city)").coefficients().estimate[names(10)].to_numpy()

        def theirs(frame) -> np.ndarray:
            stages = [RFormula(formula=f"y ~ {terms} + city"), LinearRegression(solver="normal")]
            return Pipeline(stages=stages).fit(frame).stages[-1].coefficients.toArray()[:10]

        def rate(fit) -> float:
            started = time.perf_counter()
            slopes[fit] = fit(session.read.parquet(str(folder)))
            return rows / (time.perf_counter() - started)

        for fit in (ours, theirs):  # so that neither the JVM's compiling nor ours falls on a measured run
            fit(session.read.parquet(str(folder)).sample(0.05, seed=0))
        results = bench.in_turns(lambda: rate(ours), lambda: rate(theirs))
    np.testing.assert_allclose(slopes[ours], slopes[theirs], rtol=1e-7)
    bench.ratio("`fit_spark`, 10 features and 20 levels", "Spark ML's `RFormula` and `LinearRegression`", *results, 1)
