"""A commit writes about what its rows changed, and what it wrote restores the same models."""

import dataclasses
import json

import numpy as np
import pytest
from streamfit.engine.join.ledger import Entry
from streamfit.errors import StreamfitError
from streamfit.model.rows import Row
from streamfit.model.state import Column, ModelState, Shared
from streamfit.native.records import dtype_of, new_records
from streamfit.node.commands import Command
from streamfit.state import schema
from streamfit.state.sections import Reader, Section, Writer
from streamfit.state.snapshot import DamagedStateError

from tests.support.engine import Run, assert_exact, line, messages


def trickle(run, records, per_commit, spare_bytes=1 << 30):
    """Returns the bytes that each commit wrote."""
    written = []
    for start in range(0, len(records), per_commit):
        list(run.node.step(0, messages(records[start : start + per_commit], run.task.read)))
        written.append(run.commit(spare_bytes))
    return written


def keyed(count, keys):
    chosen = np.random.default_rng(0).integers(0, keys, count).tolist()
    return [row | {"k": key} for row, key in zip(line(count), chosen, strict=True)]


def test_a_wide_model_writes_little_more_than_its_rows():
    names = [f"x{j}" for j in range(300)]
    rows = [
        dict(zip([*names, "y"], row, strict=True)) for row in np.random.default_rng(0).normal(size=(700, 301)).tolist()
    ]
    run = Run("y ~ " + " + ".join(names), rows[:350], restart=True)
    assert sum(trickle(run, rows[350:], 7)) < 2800 * 350


def test_many_keys_write_a_small_multiple_of_their_input():
    rows = keyed(60_000, 10_000)
    run = Run("y ~ x", rows[:40_000], key="k", restart=True)
    assert sum(trickle(run, rows[40_000:], 140)) < 2 * len(json.dumps(rows[40_000:]))


@pytest.mark.parametrize("crash_every", [3, 1000])
def test_a_snapshot_is_spread_over_commits_and_replaces_the_journal(crash_every):
    rows = keyed(4000, 1000) + keyed(3000, 1000)
    run, written = Run("y ~ x", rows[:4000], key="k", restart=True), []
    for start in range(4000, 7000, 2):
        written += trickle(run, rows[start : start + 2], 2, spare_bytes=0)
        if run.node.recorders[0].snapshot_underway and start % crash_every == 0 and start < 6200:
            run.restore()
    assert max(written) < 150_000 < sum(len(value) for name, value in run.log.items() if "snapshot" in name)
    assert len({name.split("/")[1] for name in run.log if "snapshot" in name}) == 1 and len(run.log) < 1100
    run.restore()
    assert run.node.global_model.report([b"1", b"2"]) == Run("y ~ x", rows, key="k").node.global_model.report(
        [b"1", b"2"]
    )


@pytest.mark.parametrize("lost", ["snapshot/", "journal/", "commit", "waiting/"])
def test_a_lost_entry_is_noticed(lost):
    run = Run("y ~ x", keyed(500, 50), key="k", restart=True)
    trickle(run, [{"id": 1, "k": 1, "x": 1}], 1)
    del run.log[next(name for name in run.log if name.startswith(lost))]
    with pytest.raises(DamagedStateError):
        run.restore()


@pytest.mark.parametrize("action", ["reset", "rollback"])
def test_a_command_drops_the_levels_that_came_since(action):
    junk, real = ([row | {"g": f"{kind}{i % 3}"} for i, row in enumerate(line(90))] for kind in ("junk", "real"))
    run, checkpoint = Run("y ~ x + C(g)", junk, max_levels=3), Run("y ~ x + C(g)", max_levels=3).task.models
    run.node.obey(0, Command(action, 1), 0, checkpoint, 90)
    run.restart()
    trickle(run, real, 90)
    assert_exact(run.model, "y ~ x + C(g)", real)


def paths(dtype, prefix=""):
    for name in dtype.names:
        yield from paths(dtype[name], f"{prefix}{name}.") if dtype[name].names else [prefix + name]


@pytest.mark.parametrize(
    ("section", "kind", "rebuilt"),
    [
        (schema.MODELS, ModelState, {"first_column", "first_cell"}),
        (schema.COLUMNS, Column, set()),
        (schema.SHARED, Shared, set()),
        (schema.ROWS, Row, set()),
        (schema.IDS, Entry, {"id_end", "row", "is_in_pool"}),
    ],
)
def test_every_field_is_stored_or_rebuilt(section, kind, rebuilt):
    assert set(paths(dtype_of(kind))) - set(section.fields.values()) == rebuilt


def test_a_new_field_or_section_needs_no_migration_and_a_new_meaning_is_refused():
    older, newer = Section("columns", 1, {"a": "mean"}), Section("columns", 1, {"a": "mean", "b": "low"})
    columns = new_records(Column, 1)
    columns["mean"], columns["low"] = 1, 2
    for written, read in ((older, newer), (newer, older)):
        writer = Writer()
        writer.add(Section("unknown"), anything=np.ones(3))
        writer.add(written, columns)
        found = Reader(writer.encode()).records(read, Column)[0]
        assert (found.mean, found.low) == (1, 0)
    writer.add(dataclasses.replace(newer, name="later", version=2))
    with pytest.raises(StreamfitError, match="Upgrade streamfit"):
        Reader(writer.encode()).values(Section("later"))


def test_a_commit_in_which_keys_arrive_one_after_another_can_be_restored():
    rows = [{"k": i, "x": 1, "y": 1} for i in range(20)]
    assert Run("y ~ x", rows, key="k", cuts=range(20), restart=20).report == Run("y ~ x", rows, key="k").report
