"""Rows through the engine with no transport, and statsmodels as the oracle."""

import itertools
import json
import warnings

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from streamfit.engine.join.delay import Delay
from streamfit.formats.cells import Envelope
from streamfit.formats.messages import Messages
from streamfit.native.texts import Texts
from streamfit.node.node import Node
from streamfit.settings import ModelSettings, span


def line(count=2000, seed=0, noise=0.1):
    """Rows of y = 3 − 2x + noise."""
    rng = np.random.default_rng(seed)
    return [{"x": x, "y": 3 - 2 * x + noise * e} for x, e in rng.normal(size=(count, 2)).tolist()]


def bent(count, seed=0, bend=1.0):
    """Those of `line`, plus a multiple of x² − 1."""
    return [row | {"y": row["y"] + bend * (row["x"] ** 2 - 1)} for row in line(count, seed)]


def houses(count=600, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.lognormal(4.5, 0.4, count),
            "age": rng.integers(0, 80, count),
            "city": rng.choice(["Oslo", "Bern", "Kyiv", "Łódź"], count),
            "kind": rng.choice(["loft", "flat", "barn"], count),
            "floors": rng.choice([10, 2, 1], count),
            "w": rng.uniform(0.2, 5, count),
        }
    )
    frame["price"] = (
        300 + frame["size"] * (2 + (frame.city == "Oslo")) - frame.age + 9 * frame.floors + rng.normal(0, 20, count)
    )
    return frame.to_dict("records")


def messages(records, first=0, timestamps=None):
    values = [record if isinstance(record, bytes | None) else json.dumps(record).encode() for record in records]
    offsets = first + np.arange(len(values))
    return Messages(Texts.of(values), Envelope(offsets, None if timestamps is None else np.array(timestamps, np.int64)))


class Run:
    """One partition. `cuts` are where batches end. After every `restart` batches, the task commits and is restored."""

    def __init__(
        self, formula, records=(), *, cuts=(), restart=False, timestamps=None, delay=0, history=None, **settings
    ):
        self.settings, self.history = ModelSettings(formula, **settings), history
        self.log = {}
        self.restore()
        self.predictions, self.rejects, self.drifts = {}, [], []
        if delay:
            self.task.delay = Delay(span("delay", delay))
        for batch, (start, stop) in enumerate(itertools.pairwise(sorted({0, *cuts, len(records)})), 1):
            for output in self.node.step(
                0, messages(records[start:stop], start, timestamps and timestamps[start:stop])
            ):
                self._take(output)
            if restart and batch % restart == 0:
                self.restart()
        if last := self.task.finish():
            self._take(last)
        self.rejects.sort(key=lambda reject: (reject["offset"], reject["reason"]))

    def _take(self, output):
        self.predictions |= {p["offset"]: p for p in map(json.loads, output.predictions("test", 0).tolist())}
        self.rejects += [json.loads(text) for some in output.rejects for text in some.encoded(output.encoder).tolist()]
        self.drifts += output.drifts

    def commit(self, spare_bytes=1 << 30):
        """To a log that is compacted at once. Returns the bytes written."""
        changes = self.node.recorders[0].changes(spare_bytes)
        for name, value in changes.items():
            self.log.pop(name, None)
            self.log |= {} if value is None else {name: value}
        return sum(len(name) + len(value or b"") for name, value in changes.items())

    def restart(self):
        self.commit()
        self.restore()

    def restore(self):
        self.node = Node(self.settings, 1, self.history)
        snapshot = self.node.blank(0)
        for name, value in self.log.items():
            snapshot.apply(name, value)
        self.node.adopt(snapshot)
        self.node.share()

    @property
    def task(self):
        return self.node.tasks[0]

    @property
    def report(self):
        return self.node.global_model.report(sums=True)

    @property
    def model(self):
        return self.report["models"][0]

    @property
    def reasons(self):
        return {reject["offset"]: reject["reason"] for reject in self.rejects}

    def column(self, offsets, field="prediction"):
        return np.array([self.predictions[offset][field] for offset in offsets], float)

    def rmse(self, records, start, stop=None):
        offsets = range(start, stop or len(records))
        return float(np.sqrt(np.mean((self.column(offsets) - [records[i]["y"] for i in offsets]) ** 2)))


def figures(model, field="estimate"):
    return np.array([coefficient[field] for coefficient in model["coefficients"]], float)


def oracle(formula, rows, weights=None):
    frame = pd.DataFrame(rows)
    with warnings.catch_warnings(action="ignore"):
        return smf.wls(formula, frame, weights=1.0 if weights is None else weights).fit(method="qr")


def assert_exact(model, formula, rows, weights=None):
    """To 9 digits, term by term."""
    fit = oracle(formula, rows, weights)
    terms = [coefficient["term"] for coefficient in model["coefficients"]]
    assert sorted(terms) == sorted(fit.params.index)
    np.testing.assert_allclose(figures(model), fit.params[terms], rtol=1e-9, atol=1e-12 * fit.params.abs().max())
    assert model["rows"] == len(rows)
    return fit
