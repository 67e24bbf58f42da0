"""Whole commands on files, start-up included: against Vowpal Wabbit, the first release, and their own plain forms."""

import functools
import os
import sys
from pathlib import Path

import orjson

from benchmarks.files import write_file
from benchmarks.measuring import Bench, seconds
from benchmarks.workloads import Workload
from tests.support.kafka import STREAMFIT, streamfit
from tests.support.release import RELEASE, unpack_release

FORMULA = Workload().formula
_ISO = "%Y-%m-%dT%H:%M:%SZ"
_REHEARSAL_ROWS = 3000


def _rate(rows: int, *command: object, **environment: str) -> float:
    return rows / seconds(*command, **environment)


def _against_vowpal_wabbit(bench: Bench, how: str, rows: int, out: Path | None) -> None:
    titles = {kind.lower(): f"`replay` of {kind}{how}" for kind in ("CSV", "Parquet")}
    if not (titles := {kind: title for kind, title in titles.items() if bench.wants(title)}):
        return
    flags = ["--predictions", out] if out else []
    for kind in titles:
        seconds(*STREAMFIT, "replay", write_file(bench.folder / f"rows.{kind}", _REHEARSAL_ROWS), FORMULA, *flags)
    *paths, text = (write_file(bench.folder / f"rows.{kind}", rows) for kind in (*titles, "vw"))
    driver = [sys.executable, "-m", "vowpalwabbit", "--quiet", "-d", text]

    def rate(*command: object) -> float:
        if out:
            out.unlink(missing_ok=True)
        return _rate(rows, *command)

    def wabbit() -> float:
        # Its two threads sometimes slow each other, so it also gets a try on one core. Writing is slower there.
        if out:
            return rate(*driver, "-p", out)
        return max(rate(*driver), rate("taskset", "-c", min(os.sched_getaffinity(0)), *driver))

    replays = (functools.partial(rate, *STREAMFIT, "replay", path, FORMULA, *flags) for path in paths)
    theirs, *results = bench.in_turns(wabbit, *replays)
    for title, ours in zip(titles.values(), results, strict=True):
        bench.ratio(title, "Vowpal Wabbit's native driver", ours, theirs, 2)
    for path in (*paths, text):
        path.unlink()


def files(bench: Bench) -> None:
    _against_vowpal_wabbit(bench, ", learning", bench.size(10_000_000), None)
    _against_vowpal_wabbit(bench, ", writing predictions", bench.size(2_500_000), bench.folder / "predictions")


def wide(bench: Bench) -> None:
    for features, rows in (300, bench.size(250_000)), (1000, bench.size(50_000)):
        if not bench.wants(title := f"`replay` of {features:,} features"):
            continue
        path, released = bench.folder / "wide.parquet", unpack_release()
        command = *STREAMFIT, "replay", path, Workload(features=features).formula, "--json"
        contenders = [functools.partial(_rate, rows, *command, **environment) for environment in ({}, released)]
        write_file(path, min(rows, _REHEARSAL_ROWS), features)
        for contender in contenders:
            contender()
        write_file(path, rows, features)
        bench.ratio(title, f"the release {RELEASE}", *bench.in_turns(*contenders), 3)
        path.unlink()


def forms(bench: Bench) -> None:
    """No ordinary input may be over 3 times slower than its plain form."""
    rows, timed, keyed = bench.size(3_000_000), ("replay", "--time", "t"), ("replay", "--time", "t", "--key", "sensor")

    @functools.cache
    def path(time_format: str | None, rows: int) -> Path:
        return write_file(bench.folder / f"form-{abs(hash(time_format))}-{rows}.csv", rows, time_format=time_format)

    def contender(time_format: str | None, command: str, *flags: str) -> functools.partial:
        report = streamfit(command, path(time_format, _REHEARSAL_ROWS), FORMULA, *flags, "--json").stdout
        assert command == "compare" or orjson.loads(report)["rejected"] < _REHEARSAL_ROWS / 100
        return functools.partial(_rate, rows, *STREAMFIT, command, path(time_format, rows), FORMULA, *flags, "--json")

    # A key comes back after 1,000 s on average, so with the short lifetime most rows start a model.
    for plain_title, plain, others in (
        (
            "ISO times",
            (_ISO, *timed),
            {
                "`replay`, times as 15/03/2024 17:05:00": ("%d/%m/%Y %H:%M:%S", *timed),
                "`replay`, times as Mar 15, 2024 05:05:00 PM": ("%b %d, %Y %I:%M:%S %p", *timed),
            },
        ),
        ("keys that stay", (_ISO, *keyed), {"`replay`, a short `--key-ttl`": (_ISO, *keyed, "--key-ttl", "60s")}),
        ("`replay`", (None, "replay"), {"`compare`": (None, "compare")}),
    ):
        if others := {title: form for title, form in others.items() if bench.wants(title)}:
            usual, *results = bench.in_turns(contender(*plain), *(contender(*form) for form in others.values()))
            for title, rates in zip(others, results, strict=True):
                bench.ratio(title, f"streamfit, {plain_title}", rates, usual, 1 / 3)
    for written in bench.folder.glob("form-*"):
        written.unlink()


def columns(bench: Bench) -> None:
    """How the cost of a row grows with the columns, and the time with the rows."""
    for features, rows in (1, 10_000_000), (10, 1_000_000), (10, 10_000_000), (30, 2_000_000), (100, 500_000):
        rows = bench.size(rows)
        if bench.wants(title := f"A row's cost in Parquet, {rows:,} rows by {features}"):
            path = write_file(bench.folder / "columns.parquet", rows, features)
            took = seconds(*STREAMFIT, "replay", path, Workload(features=features).formula, "--json")
            bench.figure(f"{title} ({took:.1f} s)", 1e6 * took / rows, "µs")
