"""The fit is that of the table as it stands."""

import base64
import json
import random
import uuid

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streamfit.engine.join import waiting
from streamfit.engine.scored import scores_of
from streamfit.node.commands import Command

from tests.support.engine import Run, assert_exact, figures, line, messages

FORMULA = "minutes ~ km + C(zone)"


def event(op, after=None, before=None, schema=None):
    payload = {"before": before, "after": after, "source": {"table": "orders"}, "op": op, "ts_ms": 1}
    return payload if schema is None else {"schema": schema, "payload": payload}


def history_of_a_table(seed, schema=None):
    """Its events, and its labelled rows at the end."""
    rng, table, events = random.Random(seed), {}, []
    for number in range(600):
        action, name = rng.random(), rng.choice(list(table) or [None])
        if action < 0.35 or name is None:
            table[number] = {"id": number, "km": rng.uniform(1, 9), "zone": rng.choice("abc"), "minutes": None}
            events.append(event(rng.choice("cr"), dict(table[number]), schema=schema))
            continue
        row = table[name]
        if action < 0.43:
            events += [event("d", before={"id": table.pop(name)["id"]}, schema=schema), None]
            continue
        row |= rng.choice(
            [
                *[{"minutes": 8 + 3 * row["km"] + rng.gauss(0, 2)}] * 5,
                {"km": row["km"] + rng.random()},
                {"zone": rng.choice(["a", "b", f"typo{number % 3}"])},
                {"status": number},
                {"minutes": None},
            ]
        )
        events.append(event("u", dict(row), schema=schema))
    return events, [row for row in table.values() if row["minutes"] is not None]


@pytest.mark.parametrize("schema", [None, {"type": "struct"}])
@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), cuts=st.lists(st.integers(0, 600), max_size=12))
def test_inserts_updates_and_deletes_leave_the_fit_of_the_table(schema, seed, cuts):
    events, rows = history_of_a_table(seed, schema)
    whole, cut = Run(FORMULA, events, outliers="keep"), Run(FORMULA, events, outliers="keep", cuts=cuts, restart=True)
    fit = assert_exact(whole.model, FORMULA, rows)
    assert whole.model["cost"] == pytest.approx(fit.ssr / len(rows) / 2, rel=1e-9) and whole.rejects == []
    assert (cut.predictions, cut.report) == (whole.predictions, whole.report)


@pytest.mark.parametrize("first", range(3))
def test_the_form_of_a_batchs_first_records_makes_no_difference_to_the_rest(first):
    forms = [lambda row: row, lambda row: event("c", row), lambda row: event("c", row, schema={})]
    rows = line(400)
    records = [forms[first if i < 20 else i % 3](row) for i, row in enumerate(rows)] + [None, b"{"]
    whole, cut = Run("y ~ x", records), Run("y ~ x", records, cuts=range(0, 400, 7))
    assert_exact(whole.model, "y ~ x", rows)
    assert (cut.predictions, cut.rejects, cut.report) == (whole.predictions, whole.rejects, whole.report)
    assert len(whole.rejects) == 1


def test_a_formula_may_name_the_whole_path():
    events, _ = history_of_a_table(0, {})
    long = Run("payload.after.minutes ~ payload.after.km", events)
    assert np.array_equal(figures(long.model), figures(Run("minutes ~ km", events).model))


def test_an_insert_is_predicted_once_and_its_update_is_the_label():
    rows = [row | {"id": i} for i, row in enumerate(line(60))]
    steps = [[event("c", row | {"y": None}), event("u", row), event("u", row | {"seen": 1})] for row in rows]
    run = Run("y ~ x", [record for step in steps for record in step])
    assert list(run.predictions) == list(range(0, 180, 3))
    assert (run.report["labels"]["matched"], run.model["published"]["scored"], run.report["learned"]) == (60, 59, 60)


@pytest.mark.parametrize("options", [{}, {"key": "k"}, {"weight": "w"}])
def test_with_updates_a_label_can_be_corrected_and_a_repeat_counts_once(options):
    rows = [row | {"id": i, "k": 1, "w": 1 + i % 3} for i, row in enumerate(line(100))]
    features, labels = [row | {"y": None} for row in rows], [{"id": row["id"], "y": row["y"]} for row in rows]
    wrong = [label | {"y": label["y"] + 1} for label in labels]
    records = wrong[:20] + features + wrong[10:] + labels + features + rows + labels
    run = Run("y ~ x", records, updates=True, cuts=[15, 150, 250], restart=True, **options)
    assert_exact(run.model, "y ~ x", rows, [row["w"] for row in rows] if "weight" in options else None)
    assert len(run.predictions) == 100 and run.rejects == []


def test_a_corrected_row_loses_the_weight_that_it_has_left():
    rows = [row | {"id": i} for i, row in enumerate(line(200))]
    run = Run("y ~ x", [rows[0] | {"y": 9}, *rows[1:], rows[0]], updates=True, half_life=50)
    assert_exact(run.model, "y ~ x", rows[1:] + rows[:1], 0.5 ** (np.arange(200)[::-1] / 50))


@pytest.mark.parametrize("spell", [lambda op, row: row, event])
def test_a_change_that_can_no_longer_be_applied_is_rejected_and_never_learned_twice(spell):
    rows = [row | {"id": i} for i, row in enumerate(line(3000))]
    changed = [row | {"y": row["y"] + 0.1} for row in (rows[0], rows[-1])]
    records = [spell("c", row) for row in rows] + [spell("u", row) for row in changed]
    run = Run("y ~ x", records, updates=spell is not event, label_memory="50kB", cuts=[1000, 2999], restart=True)
    assert run.reasons == {3000: "too_late"}
    assert_exact(run.model, "y ~ x", rows[:-1] + changed[1:])


def uuid7(i):
    return str(uuid.UUID(int=(1_800_000_000_000 + i // 3) << 80 | random.Random(i).getrandbits(80)))


def uuid4(i):
    return str(uuid.UUID(int=random.Random(i).getrandbits(128), version=4))


MANY = line(30_000)


@pytest.fixture
def forgetful(monkeypatch):
    """Runs that remember about 2,000 ids."""
    monkeypatch.setattr(waiting, "_LEAST_ID_BYTES", 150_000)
    options = {"label_memory": "50kB", "nonlinear": "off", "cuts": [9000, 29_000, 30_001], "restart": True}
    return lambda records, **more: Run("y ~ x", records, **options, **more)


@pytest.mark.parametrize("name", [lambda i: 3 * (i ^ 21), lambda i: f"shop 2, order {i}.", uuid7])
def test_rising_ids_are_not_learned_twice_once_they_are_forgotten(forgetful, name):
    rows = [row | {"id": name(i)} for i, row in enumerate(MANY)]
    new = [MANY[0] | {"id": name(30_100)}, MANY[1] | {"id": "shop 3, order 5."}]
    run = forgetful(rows + rows[:20_000:100] + new, updates=True)
    assert run.reasons == dict.fromkeys(range(30_000, 30_200), "too_late")
    assert "may have been learned already" in run.rejects[0]["detail"]
    assert_exact(run.model, "y ~ x", rows + new)


@pytest.mark.parametrize("name", [uuid4, lambda i: i * 7919 % 30_011, lambda i: i if i < 26_000 else uuid4(i)])
def test_no_new_row_is_refused_when_ids_do_not_rise(forgetful, name):
    run = forgetful([row | {"id": name(i)} for i, row in enumerate(MANY)], updates=True)
    assert (run.rejects, run.model["rows"]) == ([], len(MANY))


def test_a_second_snapshot_is_not_learned_whatever_the_ids(forgetful):
    rows = [row | {"id": uuid4(i)} for i, row in enumerate(MANY[:9001])]
    snapshot = [event("r", row) for row in rows]
    run = forgetful([*snapshot[:8999], event("c", rows[8999]), *snapshot[:9000], event("c", rows[9000])])
    assert set(run.reasons.values()) == {"too_late"}
    assert_exact(run.model, "y ~ x", rows)


def test_after_a_rollback_earlier_rows_are_not_taken_out_of_a_fit_that_may_lack_them():
    rows = [row | {"id": i} for i, row in enumerate(line(60))]
    run, checkpoint = Run("y ~ x", [event("c", row) for row in rows]), Run("y ~ x", rows[:30]).task.models
    run.node.obey(0, Command("rollback", 1), 0, checkpoint, 60)
    run.restart()
    (output,) = run.node.step(0, messages([event("d", before=rows[50])], 60))
    assert output.rejects[0].problem(0).reason == "too_late"
    assert_exact(run.model, "y ~ x", rows[:30])


def test_a_table_without_an_id_column_goes_by_the_kafka_key():
    rows, run = line(30), Run("y ~ x")
    batch = messages([*(event("c", row) for row in rows), event("d", before={"order": 4})])
    keys = messages([{"order": i} for i in (*range(30), 4)]).values
    list(run.node.step(0, type(batch)(batch.values, batch.envelope._replace(keys=keys))))
    assert_exact(run.model, "y ~ x", rows[:4] + rows[5:])


def test_a_plain_field_called_op_is_no_event():
    rows = [row | {"op": "cd"[i % 2]} for i, row in enumerate(line(40))]
    assert_exact(Run("y ~ x + C(op)", rows).model, "y ~ x + C(op)", rows)


def test_connects_decimals_and_dates_are_numbers_and_dates():
    def encoded(number):
        return base64.b64encode(number.to_bytes(3, signed=True)).decode()

    columns = [
        {
            "field": "price",
            "type": "bytes",
            "name": "org.apache.kafka.connect.data.Decimal",
            "parameters": {"scale": "2"},
        },
        {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTime"},
    ]
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": columns}]}
    row = {"price": encoded(-1234), "free": {"scale": 3, "value": encoded(2500)}, "day": 19800, "at": 17 * 3600 * 10**6}
    (output,) = Run("y ~ price + free + weekday(day) + hour(at)").node.step(
        0, messages([event("c", row, schema=schema)])
    )
    assert output.rows.values.tolist() == [[-12.34, 2.5, 0, 17]]


def test_a_score_has_the_prediction_and_its_target_also_when_that_is_late():
    run = Run("y ~ x", [row | {"k": "a"} for row in line(300)], key="k", pass_=("shop", "at.town"))
    first = [{"id": 1, "k": "a", "x": 0, "shop": 7, "at": {"town": "Graz"}}, {"id": "b", "k": "a", "x": 1, "y": 1}]
    scores = []
    for start, records in (300, first), (302, [{"id": 1, "y": 9}]):
        (output,) = run.node.step(0, messages(records, start))
        run._take(output)
        scores += map(json.loads, scores_of(output, run.task.models, "test", 0, only_anomalies=False)[1].tolist())
    assert run.predictions[300]["input"] == {"shop": 7, "at.town": "Graz"}
    assert [(s["id"], s["offset"], s["key"], s["actual"], s["anomaly"]) for s in scores] == [
        ("b", 301, "a", 1, False),
        (1, 300, "a", 9, True),
    ]
    assert scores[1]["residual"] == 9 - run.predictions[300]["prediction"] == 9 - scores[1]["prediction"]
