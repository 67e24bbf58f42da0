import pickle

import numpy as np
import pytest

from tests.support.engine import Run, assert_exact, houses, line


def sensors(count, each, seed=0):
    """Each sensor has a gain near 2 and an offset of its own."""
    rng = np.random.default_rng(seed)
    gains, offsets = rng.normal(2, 0.1, count), rng.normal(5, 1, count)
    keys, x = rng.permutation(np.repeat(np.arange(count), each)), rng.uniform(0, 10, count * each)
    y = gains[keys] * x + offsets[keys] + rng.normal(0, 0.1, len(x))
    return [{"k": f"s{k}", "x": a, "y": b} for k, a, b in zip(keys.tolist(), x.tolist(), y.tolist(), strict=True)]


def test_each_key_has_the_exact_fit_of_its_own_rows_and_levels():
    rows = [row for row in houses(900) if (row["city"], row["kind"]) != ("Oslo", "barn")]
    for model in Run("price ~ size + C(kind)", rows, key="city").report["models"]:
        assert_exact(model, "price ~ size + C(kind)", [row for row in rows if row["city"] == model["key"]])


def test_a_new_key_answers_sensibly_from_its_first_row():
    rows = sensors(600, 30)
    run, errors, covered = Run("y ~ x", rows, key="k"), [[] for _ in range(30)], []
    pioneers = {row["k"] for row in rows[:30]}  # these had no others to lean on
    for row, answer in zip(rows, run.predictions.values(), strict=True):
        if row["k"] in pioneers:
            continue
        errors[answer["rows"]].append(answer["prediction"] - row["y"])
        covered.append(answer["lower"] <= row["y"] <= answer["upper"])
    rmse = np.array([np.sqrt(np.mean(np.square(found))) for found in errors])
    assert rmse[0] < 1.3  # other sensors stand in: only the spread of gains and offsets is left
    assert rmse[1:6].max() < 0.5 and rmse[6:].max() < 0.2  # their slope with its own offset, and soon its own line
    assert np.mean(covered) > 0.93


def test_one_keys_glitch_does_not_spoil_the_answers_for_new_keys():
    rows = sensors(300, 1)
    run = Run("y ~ x", [*rows[:150], {"k": "broken", "x": 3.4e38, "y": 1}, *rows[150:]], key="k")
    assert np.abs(run.column(range(151, 301)) - [row["y"] for row in rows[150:]]).max() < 5


def test_keys_past_the_limit_and_rows_without_a_key_are_rejected():
    rows = [{"k": k, "x": 1, "y": 1} for k in ("a", "b", "c", "a", None)] + [{"k": "d", "x": 1}]
    run = Run("y ~ x", rows, key="k", max_keys=2)
    assert run.reasons == {2: "too_many_keys", 4: "no_key"} and [m["key"] for m in run.report["models"]] == ["a", "b"]
    assert run.predictions[5]["rows"] == 0


@pytest.mark.parametrize("cuts", [(), range(90)])
def test_a_silent_key_expires_and_its_place_is_free(cuts):
    records = [{"k": "a", "x": 1, "y": 1}, {"k": "a", "x": 1, "id": 1}, *[{"k": "b", "x": 1, "y": 2}] * 80]
    records += [{"k": "c", "x": 1, "y": 3}, {"id": 1, "y": 1}]
    timestamps = [60_000 * minutes for minutes in (0, 0, *range(80), 80, 80)]
    run = Run("y ~ x", records, key="k", key_ttl="1h", max_keys=2, timestamps=timestamps, cuts=cuts, restart=True)
    assert {m["key"]: m["rows"] for m in run.report["models"]} == {"b": 80, "c": 1}
    assert run.report["keys_expired"] == 1 and run.reasons == {83: "unmatched"}


def test_one_keys_levels_cost_that_key_alone():
    rows = [row | {"k": i % 500, "g": i % 3} for i, row in enumerate(line(6000))]
    junk, new = [rows[0] | {"g": f"junk{i}"} for i in range(300)], [row | {"k": 1, "g": "new"} for row in line(9, 1)]
    plain, spoilt = (Run("y ~ x + C(g)", each, key="k", nonlinear="off") for each in (rows + new, rows + junk + new))
    assert spoilt.task.models.size - plain.task.models.size < 2 * 8 * 270**2 + 2 * 4096 * 8  # and its examples
    assert_exact(
        spoilt.node.global_model.model_report(b"1"),
        "y ~ x + C(g)",
        [r | {"g": str(r["g"])} for r in rows[1::500] + new],
    )


@pytest.mark.parametrize("cuts", [(), range(0, 6000, 700)])
def test_past_the_models_memory_new_keys_and_levels_are_refused_and_the_rest_go_on(cuts):
    rows = [row | {"k": i % 2000, "g": i // 4000} for i, row in enumerate(line(6000))]
    run = Run("y ~ x + C(g)", rows, key="k", model_memory="1MB", cuts=cuts, restart=True)
    kept = min(run.reasons)
    assert (
        set(run.reasons.values()) == {"model_memory"} and run.task.models.size < 1.01e6 and len(run.predictions) == 6000
    )
    assert 300 < kept < 2000 and list(run.reasons) == [i for i in range(6000) if i % 2000 >= kept or i >= 4000]


def test_a_sensors_fault_is_reported_within_twenty_readings():
    rows, readings = sensors(200, 100), np.zeros(200, int)
    for row in rows:
        key = int(row["k"][1:])
        row["reading"], readings[key] = int(readings[key]), readings[key] + 1
        row["y"] += 1.0 * (key < 20 and row["reading"] >= 50)
    found = {drift.key: rows[drift.offset]["reading"] for drift in Run("y ~ x", rows, key="k").drifts}
    assert (
        found.keys() == {f"s{key}".encode() for key in range(20)}
        and 50 <= min(found.values()) <= max(found.values()) < 70
    )


def test_the_worst_keys_are_those_with_the_largest_recent_errors():
    rows = [
        row | {"k": k} for k, noise in (("a", 1), ("b", 30), ("c", 0.1), ("d", 5)) for row in line(300, noise=noise)
    ]
    assert Run("y ~ x", rows, key="k").node.global_model.worst(2) == [b"b", b"d"]


def test_keys_that_come_and_go_leave_nothing_behind():
    def size_after(count):
        rows = [row | {"k": f"key {i}"} for i, row in enumerate(line(count))]
        run = Run(
            "y ~ x", rows, key="k", key_ttl="1m", timestamps=[1000 * i for i in range(count)], cuts=range(0, count, 250)
        )
        return len(pickle.dumps(run.task.models._slots)) + run.task.models.size

    assert size_after(3000) < 1.2 * size_after(500)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("digits", [3, 6])
def test_small_keys_are_not_pulled_towards_far_larger_ones(digits, order):
    sizes, rng = np.tile(np.logspace(-digits, digits, 30)[::order], 400), np.random.default_rng(0)
    x = rng.normal(size=len(sizes))
    y = (3 + 2 * x + rng.normal(0, 0.3, len(x))) * sizes
    run = Run("y ~ x", [{"k": i % 30, "x": x[i], "y": y[i]} for i in range(len(x))], key="k")
    errors = (run.column(range(6000, 12_000)) - y[6000:]) / sizes[6000:]
    assert np.sqrt(np.mean(errors.reshape(-1, 30) ** 2, axis=0)).max() < 1.2 * 0.3
