"""Calls from Python against River."""

import functools
import time

import pandas as pd
from river import linear_model, preprocessing
from streamfit import Regressor

from benchmarks.measuring import Bench
from benchmarks.workloads import Workload, blocks, names


def _river_many(batches: list) -> None:
    model = preprocessing.StandardScaler() | linear_model.LinearRegression()
    for x, y in batches:
        model.predict_many(x)
        model.learn_many(x, y)


def _river_one(rows: list) -> None:
    scaler, model = preprocessing.StandardScaler(), linear_model.LinearRegression()
    for x, y in rows:  # by hand, which is faster than a pipeline
        scaler.learn_one(x)
        z = scaler.transform_one(x)
        model.predict_one(z)
        model.learn_one(z, y)


def _streamfit(method: str, items: list) -> None:
    model = Regressor(Workload().formula)
    predict, learn = getattr(model, f"predict_{method}"), getattr(model, f"learn_{method}")
    for x, y in items:
        predict(x)
        learn(x, y)


def python(bench: Bench) -> None:
    titles = {method: f"`predict_{method}` + `learn_{method}`" for method in ("many", "one")}
    if not bench.wants(*titles.values()):
        return
    batches = [
        (pd.DataFrame(x[at : at + 1000], columns=names(10)), pd.Series(y[at : at + 1000]))
        for _, x, y in blocks(bench.size(3_000_000), 10)
        for at in range(0, len(y), 1000)
    ]
    rows = [
        pair for x, y in batches[: len(batches) // 10] for pair in zip(x.to_dict("records"), y.tolist(), strict=True)
    ]

    def rate(count: int, run, *arguments) -> float:
        started = time.perf_counter()
        run(*arguments)
        return count / (time.perf_counter() - started)

    for method, items, count, river, must in (
        ("many", batches, 1000 * len(batches), _river_many, 3),
        ("one", rows, len(rows), _river_one, 1.2),
    ):
        if not bench.wants(titles[method]):
            continue
        _streamfit(method, items[:300])
        river(items[:300])
        results = bench.in_turns(
            functools.partial(rate, count, _streamfit, method, items), functools.partial(rate, count, river, items)
        )
        bench.ratio(titles[method], "River's scaler and `LinearRegression`", *results, must)
