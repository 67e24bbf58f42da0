import json
import os
import pty
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streamfit.cli.samples import DATASETS
from streamfit.monitor.notices import Notices

from tests.support.engine import houses, line
from tests.support.kafka import STREAMFIT, streamfit


@pytest.fixture
def data(cli):
    pd.DataFrame(line(300)).to_csv("line.csv", index=False)
    return "line.csv"


def test_a_flag_beats_a_variable_which_beats_the_config_file(cli, data, monkeypatch):
    def slope(*flags):
        return cli("replay", data, "--json", *flags)["models"][0]["coefficients"][1]["estimate"]

    expected = [slope("y ~ x", "--ridge", ridge) for ridge in (10, 200, 3000)]
    Path("c.toml").write_text(
        '\ufeffformula = "y ~ x"\nridge = 10\nmax-levels = 5\nmissing = [-999]\n'
        'clamp = false\nbrokers = ["a:1", "b:2"]\n'
    )
    found = [slope("--config", "c.toml")]
    monkeypatch.setenv("STREAMFIT_RIDGE", "200")
    assert [*found, slope("--config", "c.toml"), slope("--config", "c.toml", "--ridge", 3000)] == expected
    Path("c.toml").write_text("half_live = 3")
    assert "Did you mean half_life?" in cli("replay", data, "y ~ x", "--config", "c.toml", status=2)


@pytest.mark.parametrize(
    "flags",
    [
        *(
            "--learning-rate fast",
            "--learning-rate 5",
            "--learning-rate 0",
            "--half-life 3x",
            "--half-life 0",
            "--half-life 1h",
        ),
        *(
            "--ridge -1",
            "--ridge nan",
            "--batch-size 0",
            "--optimizer adam",
            "--valid x",
            "--valid x=2..1",
            "--valid z=0..1",
        ),
        *(
            "--label-wait 30",
            "--key-ttl 1h",
            "--delay 5m",
            "--encoding klingon",
            "--separator ab",
            "--config absent.toml",
        ),
        *("--predictions line.csv", "--rejects no/such/folder", "--label-memory lots"),
    ],
)
def test_a_wrong_setting_is_named_with_status_2(cli, data, flags):
    assert flags.split()[0] in cli("replay", data, "y ~ x", *flags.split(), status=2)
    assert len(pd.read_csv(data)) == 300


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--name a", "--input"),
        ("--input a/b", "cannot name a topic"),
        ("--input a --predictions-topic a", "two purposes"),
        ("--input a --brokers kafka://a:1", "HOST:PORT"),
        ("--input a --http nowhere", "HOST:PORT"),
        ("--input a --http off --client acks=0", "cannot be set"),
        ("--input a --http off --client sasl_plain_password=x", "cannot be set"),
        ("--input a --http off --client linger_m=1", "Did you mean linger_ms?"),
        ("--input a --http off --sasl-mechanism PLAIN", "--sasl-username"),
    ],
)
def test_wrong_kafka_settings_are_refused_before_connecting(cli, flags, cause):
    assert cause in cli("run", "y ~ x", *flags.split(), status=2)


def test_a_missing_file_fails_with_status_1(cli, data):
    assert cli("replay", "absent.csv", "y ~ x", status=1) == "streamfit: absent.csv: no such file.\n"
    assert "No such file" in cli("replay", data, "y ~ x", "--init", "absent", status=1)


def test_the_table_shows_the_fit_and_keeps_text_as_text(cli):
    pd.DataFrame(houses()).replace({"loft": "[red]\x1b[2J"}).to_csv("h.csv")
    shown = cli("replay", "h.csv", "price ~ size + C(kind) + I(2 * size) - 1", "--statistics")
    assert r"C(kind)[[red]\x1b[2J]" in shown and "\x1b" not in shown
    assert all(
        text in shown
        for text in ("600 read, 600 learned", "robust error", "adjusted", "determine them: I(2 * size)", "Φᵀy")
    )


def test_a_saved_model_predicts_a_file_that_has_no_targets(cli, data):
    cli("replay", data, "y ~ x", "--save", "model")
    Path("new.csv").write_text("id,x\na,1\n")
    answer = json.loads(cli("replay", "new.csv", "y ~ x", "--init", "model", "--predictions", "-"))
    assert answer["lower"] < 1 < answer["upper"] < 1.5 and (answer["id"], answer["rows"]) == ("a", 300)


def test_logs_can_be_json_and_repeated_rejects_are_summarised(cli):
    Path("d.jsonl").write_text('{"x": 1, "y": 1}\n' + '{"x": "a\\nb", "y": 1}\n' * 500)
    cli("replay", "d.jsonl", "y ~ x", "--log-format", "json", "--log-level", "warning")
    events = list(map(json.loads, cli.log.splitlines()))
    assert len(events) <= 2 and sum(event["count"] for event in events) == 500 and "wrong_type" in events[0]["message"]
    assert json.loads(cli("replay", "absent", "y ~ x", "--log-format", "json", status=1))["level"] == "error"


def test_a_flood_gets_a_line_at_once_and_then_one_now_and_then(cli, data, capsys):
    cli("replay", data, "y ~ x")  # sets up the log
    now = [0]
    notices = Notices(lambda: now[0])
    for now[0] in range(70):
        notices.note("Rejected", f"at {now[0]}", 10)
    assert re.findall(r"\((\d+) times; the latest\): at (\d+)", capsys.readouterr().err) == [
        ("10", "0"),
        ("300", "30"),
        ("300", "60"),
    ]


def test_a_terminal_gets_a_progress_bar(data):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [*STREAMFIT, "replay", data, "y ~ x"], stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True
    )
    assert "300 rows" in os.read(ours, 1 << 16).decode()


def test_a_terminal_without_unicode_still_gets_its_report(data):
    assert "300 learned" in streamfit("replay", data, "y ~ x", environment={"PYTHONIOENCODING": "ascii"}).stdout


def test_help_loads_nothing_heavy():
    code = "import sys, streamfit.cli.main; print({'numpy', 'numba', 'kafka', 'river', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_demo_follows_the_market_shift(cli):
    shown = cli("demo", "--rows", 6000, "--rate", 100_000, "--http", "off")
    assert (
        float(re.search(r"^size +(\S+)", shown, re.MULTILINE)[1]) == pytest.approx(3, abs=0.05) and "Drift: 1" in shown
    )


@pytest.mark.parametrize("name", DATASETS)
def test_the_demo_learns_each_real_data_set(cli, name):
    assert re.search(
        r"([\d,]+) read, \1 learned, 0 rejected", cli("demo", "--dataset", name, "--rate", 100_000, "--http", "off")
    )


def test_compare_shows_overfitting_and_its_costs_are_numpys(cli):
    rng = np.random.default_rng(0)
    (x, y), (new_x, new_y) = (
        (x, np.sin(2 * np.pi * x) + rng.normal(0, 0.3, len(x))) for x in (np.linspace(0, 1, 10), rng.random(100))
    )
    pd.DataFrame({"x": x, "y": y}).to_csv("ten.csv")
    pd.DataFrame({"x": new_x, "y": new_y}).to_csv("new.csv")
    *rows, river = cli(
        "compare", "ten.csv", "y ~ x", "--degrees", "0..9", "--holdout", "new.csv", "--plot", "p.png", "--json"
    )["formulas"]
    for degree, row in enumerate(rows):
        fit = np.polynomial.Polynomial.fit(x, y, degree)
        expected = np.mean((fit(x) - y) ** 2) / 2, np.mean((fit(new_x) - new_y) ** 2) / 2
        assert (row["cost"], row["exact_fit_holdout_cost"]) == pytest.approx(expected, rel=1e-7, abs=1e-15)
    assert rows[9]["exact_fit_holdout_cost"] > rows[3]["exact_fit_holdout_cost"] and len(rows) == 10
    assert river["formula"].startswith("River") and Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_compare_and_replay_suggest_a_term_and_the_holdout_is_scored_as_it_would_be_served(cli):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 4000))
    frame = pd.DataFrame({"a": a, "b": b, "y": a + a * b + 0.1 * noise})
    frame[:3000].to_csv("a.csv")
    frame[3000:].to_csv("b.csv")
    row = cli("compare", "a.csv", "y ~ a + b", "--holdout", "b.csv", "--json")["formulas"][0]
    assert row["holdout_cost"] < 0.03 and row["exact_fit_holdout_cost"] == pytest.approx(0.5, abs=0.1)
    assert row["exact_fit_cost"] == pytest.approx(0.5, abs=0.1) and row["suggestions"][0]["term"] == "a:b"
    assert "a:b (9" in cli("compare", "a.csv", "y ~ a + b")
    shown = cli("replay", "a.csv", "y ~ a + b")
    assert "a:b" in shown and "robust error" in shown and "add nothing" not in shown and "last known" not in shown


def test_the_table_says_when_the_terms_add_nothing_to_the_last_value(cli):
    x, steps = np.random.default_rng(0).normal(size=(2, 2000))
    pd.DataFrame({"x": x, "y": steps.cumsum()}).to_csv("a.csv")
    shown = cli("replay", "a.csv", "y ~ x")
    assert "The formula's terms add nothing" in shown and "Repeating the last known target" in shown


@pytest.mark.parametrize(("key", "delay"), [(None, 0), ("floors", 7)])
def test_the_baseline_of_compare_is_rivers(cli, key, delay):
    from river import linear_model, preprocessing

    rows, models = houses(), defaultdict(lambda: preprocessing.StandardScaler() | linear_model.LinearRegression())
    pd.DataFrame(rows[:-50]).to_csv("a.csv"), pd.DataFrame(rows[-50:]).to_csv("b.csv")
    examples = [(row.get(key), {"age": row["age"], row["city"]: row["size"]}, row["price"]) for row in rows]
    trained, errors = examples[:-50], []
    for i in range(len(trained) + delay):
        if i < len(trained) and (name := trained[i][0]) in models:
            errors.append(models[name].predict_one(trained[i][1]) - trained[i][2])
        if i >= delay:
            models[trained[i - delay][0]].learn_one(*trained[i - delay][1:])
    held = [models[name].predict_one(x) - y for name, x, y in examples[-50:]]
    flags = ("--key", key, "--delay", delay) if key else ()
    *_, river = cli("compare", "a.csv", "price ~ age + size:C(city)", "--holdout", "b.csv", *flags, "--json")[
        "formulas"
    ]
    expected = [np.mean(np.square(each)) / 2 for each in (errors, held)]
    assert [river["prediction_cost"], river["holdout_cost"]] == pytest.approx(expected, rel=1e-9)


def test_compare_matches_levels_by_name(cli):
    frame = pd.DataFrame(houses())
    frame.to_csv("a.csv")
    frame[::-1].to_csv("b.csv")
    plain, rich, _ = cli(
        "compare", "a.csv", "price ~ size", "price ~ size * C(city) + age", "--holdout", "b.csv", "--json"
    )["formulas"]
    assert (
        rich["exact_fit_holdout_cost"] == pytest.approx(rich["cost"])
        and rich["cost"] < rich["prediction_cost"] < plain["cost"]
    )
    assert "on unseen rows" in cli("compare", "a.csv", "price ~ size", "price ~ age", "--plot", "p.svg")
