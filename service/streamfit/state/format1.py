"""The reader of format 1, which stored the arrays of its release as they lay in memory.

Its state topic has the entries `head`, `levels`, `m<slot>` for each model and `w<serial>` for each chunk of waiting
rows. All of a partition's models had the same levels, in the order of `levels`, and a row knew a level by its column.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import orjson

from streamfit.engine.join.ledger import Entry
from streamfit.engine.join.waiting import Chunk
from streamfit.engine.models.contents import Contents
from streamfit.features.formula import Formula
from streamfit.features.levels import Level, key_ids, level_id
from streamfit.formats.names import name_of_text
from streamfit.model.rows import MISSING_LEVEL, Rows
from streamfit.model.state import WITNESSES, Column, ModelState, Shared
from streamfit.native.jit import Floats, Ints
from streamfit.native.records import RecordArray, joined, new_records, take
from streamfit.state import frames

Name = TypeVar("Name", bytes, Level)
MODEL_ENTRY, WAITING_ENTRY = re.compile(r"m\d+"), re.compile(r"w(\d+)")
_LEARNERS, _ROW_CELLS = 12, 13
_SUMS = "scored", "squared_error", "absolute_error", "error", "intervals", "covered", "baseline_squared_error"
_COLUMN_FACTS = "coefficient", "mean", "scale", "low", "high", "rows"
_ENTRY = np.dtype([("arrived_at", "<f8"), ("id_end", "<i8"), ("row", "<i4"), ("id_size", "<i2"), ("state", "<i2")])

# A model's fixed part, field after field, each under the path that it has now. Those that begin with - are gone.
_HEAD = np.dtype(
    [
        *((name, "<f8") for name in ("first_offset", "seen_at")),
        *(("own.rows", "<i8"), ("own.effective_rows", "<f8"), ("own.decayed_to", "<f8"), ("own.rows_ever", "<i8")),
        *(("resets", "<i8"), ("-leaps", "<i8")),
        *(("others.rows", "<i8"), ("others.effective_rows", "<f8")),
        *(("others.decayed_to", "<f8"), ("others.rows_ever", "<i8")),
        *((name, "<i8") for name in ("is_fitted", "rows_to_refit", "steps")),
        *(("blend.losses", "<f8", _LEARNERS), ("blend.loss_rows", "<f8")),
        *(("-stacking_weights", "<f8", _LEARNERS), ("-stacking_norm", "<f8")),
        *(("calibration.error_scale", "<f8"), ("calibration.errors", "<i8"), ("-multiplier", "<f8")),
        *((name, "<i8") for name in ("-arrivals", "-feature_glitches", "-target_glitches")),
        *(("guards.target_low", "<f8"), ("guards.target_high", "<f8")),
        *((f"scores.{horizon}.{name}", "<f8") for horizon in ("overall", "recent") for name in _SUMS),
        *(("drift.window_error", "<f8"), ("drift.window_rows", "<i8")),
        *((f"drift.{name}", "<f8") for name in ("windows", "average", "rise", "least_rise")),
        *(("drift.drifts", "<i8"), ("drift.last_offset", "<i8")),
    ]
)


def _model_type(width: int, fields: int, is_batched: int) -> np.dtype[Any]:
    shapes = {
        "triangle": ((width + 1) * (width + 2) // 2,),
        "columns": (len(_COLUMN_FACTS), width),
        "corrections": (width, _LEARNERS),
        "pending": (width, _LEARNERS * is_batched),
        "field_ranges": (2, fields),
    }
    prefix = [(name, "<i4") for name in ("slot", "width", "is_batched")]
    return np.dtype([*prefix, ("head", _HEAD), *((name, "<f8", shape) for name, shape in shapes.items())])


def _states(heads: Any, width: int) -> RecordArray[ModelState]:
    states = new_records(ModelState, len(heads))
    for path in (path for path in heads.dtype.names if not path.startswith("-")):
        column: Any = states
        for name in path.split("."):
            column = column[name]
        column[...] = heads[path]
    states["width"], states["guards"]["has_ranges"], states["drift"]["window_length"] = (
        width,
        heads["own.rows_ever"] > 0,
        100,
    )
    return states


def _all_columns(formula: Formula, levels: list[Level]) -> RecordArray[Column]:
    """With nothing but what says whose each is."""
    sizes = [len(term.registers) for term in formula.categorical_terms]
    first_values = formula.numeric_width - 1 + np.cumsum([0, *sizes])
    owners = [(0, 0, 0)] * formula.numeric_width
    owners += [(level_id(names), term, first_values[term] + k) for term, names in levels for k in range(sizes[term])]
    columns = new_records(Column, len(owners))
    columns["level"], columns["term"], columns["value"] = zip(*owners, strict=True)
    return columns


def _respelled(stored: list[Name], now: list[Name]) -> list[Name]:
    """Format 1 told True from true, and é from e with an accent. Of two that are now one, the second keeps its name."""
    taken, names = set(stored), []
    for old, new in zip(stored, now, strict=True):
        names.append(old if new in taken else new)
        taken.add(new)
    return names


def read_levels(stored: Iterable[Any]) -> list[Level]:
    levels = [(term, tuple(names)) for term, names in stored]
    return _respelled(levels, [(term, tuple(map(name_of_text, names))) for term, names in levels])


def read_models(formula: Formula, levels: list[Level], encoded: list[bytes], reset_keys: list[str]) -> Contents:
    """A model was stored with the levels that there were at the time, so the widths differ."""
    by_shape: dict[bytes, list[bytes]] = {}
    for record in sorted(encoded, key=lambda record: record[:4] != bytes(4)):  # the fallback first
        by_shape.setdefault(record[4:12], []).append(record)
    all_columns, keys, parts = _all_columns(formula, levels), list[bytes](), []
    for shape, group in by_shape.items():
        width, is_batched = np.frombuffer(shape, "<i4").tolist()
        kind = _model_type(width, len(formula.numeric_features), is_batched)
        models = np.frombuffer(b"".join(record[: kind.itemsize] for record in group), kind)
        keys += [record[kind.itemsize :] for record in group]
        columns = take(all_columns, np.tile(np.arange(width), len(models)))
        for index, name in enumerate(_COLUMN_FACTS):
            columns[name] = models["columns"][:, index].ravel()
        triangles = np.zeros((len(models), width + 1, width + 1))
        triangles[:, *np.triu_indices(width + 1)] = models["triangle"]
        corrections = models["corrections"].reshape(-1, _LEARNERS)
        pending = models["pending"].reshape(-1, _LEARNERS) if is_batched else np.zeros_like(corrections)
        parts.append((_states(models["head"], width), columns, models["slot"], corrections, pending, triangles.ravel()))
    states, columns_, *arrays = zip(*parts, strict=True)
    slots, corrections, pending, cells = map(np.concatenate, arrays)
    all_states = joined(states)
    all_states["key_id"] = key_ids(keys)
    shared, latest = new_records(Shared, 1), max(part["own"]["decayed_to"].max() for part in states)
    shared[0].clock.now, shared[0].clock.rows = latest, WITNESSES if latest else 0
    return Contents(
        _respelled(keys, [name_of_text(key.decode()).encode() for key in keys]),
        slots.astype(np.int64),
        all_states,
        joined(columns_),
        corrections,
        pending,
        cells,
        np.zeros_like(cells),
        shared,
        Rows.blank(0, formula.values, len(formula.categorical_terms)),
        [names for _, names in levels],
        [name_of_text(key).encode() for key in reset_keys],
    )


def read_head(entries: Mapping[str, bytes]) -> dict[str, Any]:
    """What a commit's entry holds now."""
    head = frames.unpack(entries["head"])[0]
    waiting = head["waiting"] | {"labels": head["tally"].get("matched", 0)}
    return {"progress": head["progress"], "counters": head["tally"], "clock": [head["clock"], 0, 0], "waiting": waiting}


def read_snapshot(formula: Formula, entries: Mapping[str, bytes]) -> Contents | None:
    """None if a model or a level is missing."""
    head, (scores,) = frames.unpack(entries["head"])
    encoded = [value for name, value in entries.items() if MODEL_ENTRY.fullmatch(name)]
    levels = read_levels(orjson.loads(entries.get("levels", b"[]")))
    if (len(encoded), len(levels)) != (head["models"], head["blocks"]):
        return None
    contents = with_scores(read_models(formula, levels, encoded, head["disowned"]), scores)
    contents.shared["is_paused"] = head["paused"]
    return contents


def with_scores(contents: Contents, scores: bytes) -> Contents:
    """The sums over all of a partition's models were stored apart from them."""
    sums = iter(np.frombuffer(scores))
    for horizon in ("overall", "recent"):
        for name in _SUMS:
            contents.shared["scores"][horizon][name] = next(sums)
    return contents


def _rows(formula: Formula, table: Floats, is_label: Any) -> Rows:
    rows, first_pair = Rows.blank(len(table), formula.values, len(formula.categorical_terms)), formula.numeric_width - 1
    records, values = rows.records, table[:, _ROW_CELLS:]
    for cell, name in enumerate(("slot", "target", "weight", "time", "offset")):
        records[name] = table[:, cell]
    records["is_clamped"], records["is_from_label_topic"] = (table[:, 5] > 0) & ~is_label, (table[:, 5] > 0) & is_label
    records["prediction"], half_width, records["error_scale"], records["learner_step"] = table[:, 6:10].T
    records["lower"], records["upper"] = records["prediction"] - half_width, records["prediction"] + half_width
    records["exact_fit"] = records["last_target"] = np.nan
    records["learner_steps"] = np.ascontiguousarray(table[:, 10:13]).view(np.int16)
    rows.values[:] = np.hstack([values[:, :first_pair], values[:, first_pair + 1 :: 2]])
    sizes = np.array([len(term.registers) for term in formula.categorical_terms], np.int64)
    columns = values[:, first_pair::2][:, np.cumsum(sizes) - sizes]
    rows.levels[:] = np.where(columns > 0, MISSING_LEVEL - columns, MISSING_LEVEL)
    return rows


def read_chunk(formula: Formula, data: bytes) -> Chunk:
    """The levels may come later in the log than the chunk, so its rows need `name_levels` afterwards."""
    description, (stored, ids, table, closed) = frames.unpack(data)
    old = np.frombuffer(stored, _ENTRY)
    entries = new_records(Entry, len(old))
    for name in ("arrived_at", "id_size", "state"):
        entries[name] = old[name]
    width, is_label = _ROW_CELLS + formula.values + formula.level_values, old["state"][old["state"] > 0] == 2
    rows = _rows(formula, np.frombuffer(table).reshape(-1, width), is_label)
    first, tail = description["first"], description["tail"]
    return Chunk(first, tail, entries, np.frombuffer(ids, np.uint8), rows, np.frombuffer(closed, np.int64))


def name_levels(formula: Formula, levels: list[Level], ids: Ints) -> None:
    """Replace what `read_chunk` left in `ids`, which is -1 less a column, by the id of that column's level."""
    is_column = ids < MISSING_LEVEL
    ids[is_column] = _all_columns(formula, levels)["level"][MISSING_LEVEL - ids[is_column]]
