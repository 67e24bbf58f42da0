"""What must hold at the end. A verdict is whether it holds (None if the run cannot tell), and a line of the report."""

import functools
import io
import json
import math
import statistics
from collections import Counter

import fastavro
import pandas as pd
import statsmodels.formula.api as smf

from tests.soak.stream import FORMULA
from tests.support.kafka import fetch

_DIGITS = 9
_LEAST_SAMPLES = 16
_MOST_GROWTH = {"megabytes": 15, "threads": 2, "files": 4}


class Reader:
    """A subscriber that reads committed predictions all along, so that it would also see what is later taken back."""

    def __init__(self, cluster, name, registry):
        self.registry, self.predictions, self._ids = registry, [], set()
        self._consumer = cluster.reader(f"{name}.predictions", {"fetch.wait.max.ms": 500})
        self._schema = functools.cache(self._fetch_schema)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._consumer.close()

    def _fetch_schema(self, schema_id):
        _, reply = fetch(f"{self.registry.url}/schemas/ids/{schema_id}")
        return fastavro.parse_schema(json.loads(json.loads(reply)["schema"]))

    def decoded(self, message):
        if (value := message.value())[0]:
            return json.loads(value)
        return fastavro.schemaless_reader(io.BytesIO(value[5:]), self._schema(int.from_bytes(value[1:5])))

    def has_answers_to(self, rows):
        while messages := self._consumer.consume(10_000, 0):
            self.predictions += (found := [self.decoded(message) for message in messages if not message.error()])
            self._ids.update(prediction["id"] for prediction in found)
        return self._ids.issuperset(range(rows))


def exits(fleet):
    expected = f"{fleet.expected_exits} exits of the old release, or of a worker that could not start"
    return not fleet.failures, "; ".join(fleet.failures) or f"No worker crashed. There were {expected}."


def _once_each(what, expected, found):
    expected, found = Counter(expected), Counter(found)
    missing, extra = list((expected - found).elements()), list((found - expected).elements())
    examples = f" For example {missing[:3]} and {extra[:3]}." if missing or extra else ""
    return not examples, f"{expected.total():,} {what}: {len(missing)} missing, {len(extra)} too many.{examples}"


def outputs(cluster, stream, stored, reader):
    inputs = [(*place, identity) for identity, place in stored.first_places.items()]
    again = map(reader.decoded, cluster.read(f"{stream.topic}.predictions"))
    for when, predictions in ("as they came", reader.predictions), ("read again at the end", again):
        yield _once_each(f"predictions, {when}", inputs, ((p["partition"], p["offset"], p["id"]) for p in predictions))

    scored = [reader.decoded(message)["id"] for message in cluster.read(f"{stream.topic}.scores")]
    # Of the rows from before the switch to Avro, those that an upgraded worker completed have a score too.
    yield _once_each("scores", stream.avro_ids.union(scored), scored)

    rejects = [(r["topic"], int(r["partition"]), int(r["offset"])) for r in cluster.rejects(stream.topic)]
    yield _once_each("rejects", ((stream.topic, *place) for place in stored.bad_places), rejects)


def fit(report, stream, stored, keyed):
    table, worst = pd.DataFrame(stream.table.values()), 0.0
    tables = dict(iter(table.groupby("k"))) if keyed else {None: table}
    counts = report["read"], {model["key"]: model["rows"] for model in report["models"]}
    if counts != (expected := (stored.records, {key: len(rows) for key, rows in tables.items()})):
        return False, f"The records read and the rows in the fit are {counts}, and should be {expected}."
    for model in report["models"]:
        estimates = {each["term"]: each["estimate"] for each in model["coefficients"]}
        for term, exact in smf.ols(FORMULA, tables[model["key"]]).fit().params.items():
            worst = max(worst, abs(estimates[term] / exact - 1))
    digits = -math.log10(max(worst, 1e-16))
    changes = f"{stream.corrections:,} corrections and {stream.deletes:,} deletes"
    return (
        digits >= _DIGITS,
        f"The fit of {len(table):,} rows, after {changes}, is statsmodels' to {digits:.1f} digits.",
    )


def memory(usage):
    """Of the oldest worker, after each wave. In the first quarter of its life, its state is still filling."""
    if len({sample.pid for sample in usage}) > 1:
        return False, "The oldest worker did not last."
    if len(usage) < _LEAST_SAMPLES:
        return (
            None,
            f"Memory: {len(usage)} waves are too few to tell. The oldest worker has {usage[-1].megabytes:.0f} MB.",
        )
    quarter, holds, changes = len(usage) // 4, True, []
    for what, most in _MOST_GROWTH.items():
        values = [getattr(sample, what) for sample in usage]
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        holds &= late - early <= most
        changes.append(f"{early:.0f} to {late:.0f} {what}")
    return holds, f"From its second quarter to its last, the oldest worker went from {', '.join(changes)}."
