"""On one partition, results depend on the order of the records alone."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.engine import Run, assert_exact

FORMULA = "y ~ poly(x, 2) + z * C(shop) + C(hour(at))"
SETTINGS = {
    "defaults": {},
    "mini-batches": {"optimizer": "minibatch", "batch_size": 7, "learning_rate": 0.3, "refit_every": 50},
    "forgetting": {"half_life": 80, "weight": "w", "on_drift": "forget", "max_levels": 4},
    "event time": {"half_life": "2m", "time": "at", "refit": "gradient", "label_wait": "20s"},
    "keys": {"key": "k", "max_keys": 6, "key_ttl": "30s", "label_memory": "6kB"},
}


def mixed_stream(seed, count=900):
    """A little of everything: late and early labels, gaps, glitches, bad records, new levels and keys, and a shift."""
    rng, records, labels = random.Random(seed), [], []
    for i in range(count):
        x, z = rng.gauss(0, 1), rng.gauss(5, 2)
        y = (x if i < 600 else -9 * x) + z + rng.gauss(0, 0.1)
        row = {
            "x": x,
            "z": z,
            "shop": rng.randrange(1 + i // 120),
            "at": 1_700_000_000 + 9 * i,
            "w": rng.random(),
            "k": int(rng.expovariate(0.6)),
        }
        kind = rng.random()
        if kind < 0.55:
            records.append(row | {"y": y})
        elif kind < 0.8:
            name = rng.randrange(400)
            halves = [row | {"id": name}, {"id": name, "y": y if kind < 0.79 else 1e40}][:: rng.choice((1, 1, -1))]
            records.append(halves[0])
            labels.append(halves[1])
        else:
            odd = [
                row,
                row | {"x": None, "y": y},
                row | {"shop": "new"},
                row | {"x": 1e30, "y": y},
                row | {"z": 900},
                b"{",
            ]
            records.append(rng.choice(odd))
        if labels and rng.random() < 0.23:
            records.append(labels.pop(rng.randrange(len(labels))))
    return records


@pytest.mark.parametrize("restart", [0, 1, 3])
@pytest.mark.parametrize("name", SETTINGS)
@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), cuts=st.lists(st.integers(0, 1000), min_size=1, max_size=25))
def test_neither_poll_boundaries_nor_restarts_change_any_result(name, restart, seed, cuts):
    records = mixed_stream(seed)
    common = {"timestamps": [500 * i for i in range(len(records))], **SETTINGS[name]}
    whole, cut = Run(FORMULA, records, **common), Run(FORMULA, records, cuts=cuts, restart=restart, **common)
    assert cut.predictions == whole.predictions
    assert cut.rejects == whole.rejects
    assert cut.drifts == whole.drifts
    assert cut.report == whole.report
    assert whole.report["learned"] > 300


def test_one_record_at_a_time_is_the_same_too():
    records = mixed_stream(0)
    assert Run(FORMULA, records, cuts=range(len(records))).predictions == Run(FORMULA, records).predictions


@pytest.mark.parametrize("options", [{}, {"on_drift": "forget", "weight": "w"}, {"updates": True}])
def test_nor_do_they_once_a_mature_models_rows_go_through_in_fours(options):
    rng, names = random.Random(5), [f"x{j}" for j in range(70)]
    records = [{name: rng.gauss(0, 1) for name in names} | {"id": i, "w": rng.random()} for i in range(4000)]
    for i, row in enumerate(records):
        row["shop"] = rng.randrange(1 + i // 700)
        row["y"] = row["x1"] + row["shop"] + rng.gauss(0, 0.1) + 5 * (i > 3500) + 1e4 * (i == 2500)
        row["id"] = rng.randrange(i) if i % 97 == 96 else i
    formula, cuts = f"y ~ C(shop) + {' + '.join(names)}", rng.sample(range(1400, 4000), 60)
    whole, cut = Run(formula, records, **options), Run(formula, records, cuts=cuts, restart=7, **options)
    assert (cut.predictions, cut.drifts, cut.report) == (whole.predictions, whole.drifts, whole.report)
    assert whole.drifts and whole.reasons == {2500: "outlier"}
    if not options:
        assert_exact(whole.model, formula, records[:2500] + records[2501:])


@pytest.mark.parametrize("options", [{}, {"delay": 3}, {"half_life": "1m", "time": "at"}])
@pytest.mark.parametrize("ttl", ["2s", "9s"])
def test_keys_that_expire_within_a_step_do_so_as_they_would_between_steps(ttl, options):
    records = mixed_stream(1, 500)
    common = {"timestamps": [10**9 + 500 * i for i in range(len(records))], "key": "k", "key_ttl": ttl, **options}
    apart = Run(FORMULA, records, cuts=range(len(records)), **common)
    for cuts in (), range(0, len(records), 70):
        run = Run(FORMULA, records, cuts=cuts, restart="delay" not in options, **common)
        assert (run.predictions, run.rejects, run.report) == (apart.predictions, apart.rejects, apart.report)
        assert run.task.counters["keys_expired"] == apart.task.counters["keys_expired"] > 15
