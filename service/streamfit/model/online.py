"""Predict, then learn: the loop over a batch's events, for any mix of models."""

from typing import Any

import numpy as np

from streamfit.jit import Bytes, Floats, Ints, Record, Records, inner, kernel, prefetch
from streamfit.model import ladder
from streamfit.model.bank import Bank, Scratch, model_at
from streamfit.model.guards import row_is_glitch, target_is_glitch
from streamfit.model.lanes import Lanes, first_lane, least, load, store
from streamfit.model.layout import (
    BLOCK_END,
    CLIP,
    COUNT,
    GLITCH,
    HIGH,
    INCOMPLETE,
    LEARN,
    LEARNED,
    LOW,
    MEAN,
    MEMO,
    NEWCOMERS,
    OFFSET,
    ORPHAN,
    PAUSED,
    PREDICT,
    PREDICTION,
    REACH,
    RUNGS,
    SCALE,
    SLOT,
    SPREAD,
    TARGET,
    THETA,
    TIME,
    UNIT,
    VALUES,
    WEIGHT,
    WILD,
)
from streamfit.model.refit import refit
from streamfit.model.scores import add_score, calibrate, interval_reach
from streamfit.model.triangle import decay, rotate_in

BLOCK_ROWS = 100  # the drift detector sees one figure for this many errors
_PREFETCH_WIDTH = 32  # the processor streams wider models in by itself
_LEAP_HALF_LIVES, _LEAP_ROWS = 30, 3

EVENT = np.dtype([("row", "i8"), ("learned_rows", "i8"), ("block_error", "f8"), ("action", "u1"), ("outcome", "u1")])


def new_events(rows: Ints, actions: Bytes | int) -> Records:
    events = np.zeros(len(rows), EVENT)
    events["row"], events["action"] = rows, actions
    return events


@inner
def _design_row(row: Floats, dense: int, x: Floats, width: int) -> bool:
    """The row of Φ, as it is learned. Returns whether it is complete."""
    complete = True
    x[0] = 1
    for j in range(1, dense):
        x[j] = row[np.uint64(VALUES + j - 1)]
        complete &= x[j] == x[j]
    for j in range(dense, width):
        x[j] = 0
    for at in range(VALUES + dense - 1, len(row), 2):
        if row[at] >= 0 and row[at + 1] == row[at + 1]:
            x[int(row[at])] = row[at + 1]
        else:
            complete = False
    return complete


@inner
def _fill_unknown_levels(facts: Floats, family: Ints, row: Floats, dense: int, z: Floats) -> None:
    """A level that is missing or not yet fitted stands for all levels, each as often as it was seen."""
    for at in range(VALUES + dense - 1, len(row), 2):
        pair, value = (at - VALUES - dense + 1) // 2, row[at + 1]
        if row[at] >= 0 and value == value and (facts[SCALE, int(row[at])] > 0 or facts[MEAN, int(row[at])] != 0):
            continue
        total = 0.0
        for j in range(dense, len(family)):
            if family[j] == pair and (facts[SCALE, j] > 0 or facts[MEAN, j] != 0):
                total += facts[COUNT, j]
        for j in range(dense, len(family)):
            if family[j] == pair:
                z[j] = value * facts[COUNT, j] / total if total > 0 else np.nan


@inner
def _evaluate(model: Record, rules: Record, family: Ints, row: Floats, x: Floats, z: Floats) -> Lanes:
    """Standardise the row into z, and return each rung's prediction."""
    facts, served = model.columns, x
    if row[WILD] or len(family) > rules.dense:
        for j in range(len(family)):
            clamped = row[WILD] and facts[HIGH, j] > facts[LOW, j] and x[j] == x[j]
            z[j] = min(max(x[j], facts[LOW, j]), facts[HIGH, j]) if clamped else x[j]
        _fill_unknown_levels(facts, family, row, rules.dense, z)
        served = z
    base = facts[THETA, 0]
    for j in range(1, len(family)):
        centred = served[j] - facts[MEAN, j]
        if centred != centred:  # a missing value stands at its mean
            centred = 0.0 if rules.intercept else model.triangle[0, j]
        base += facts[THETA, j] * centred
        z[j] = max(min(centred * facts[SCALE, j], CLIP), -CLIP)
    z[0] = rules.intercept
    return ladder.rung_predictions(model.rungs, base, z)


@inner
def _remember(row: Floats, predictions: Lanes, spare: Floats) -> None:
    """Keep what each rung said, in 16 bits about the prediction, since millions of rows may wait."""
    memo: Any = row[MEMO:VALUES].view(np.int16)
    differences = predictions - row[PREDICTION]
    row[UNIT] = 1e-290 - min(least(differences), least(0.0 - differences)) / 32767
    store(spare, differences * (1 / row[UNIT]))
    for k in range(RUNGS):
        memo[k] = np.rint(spare[k]) if spare[k] == spare[k] else 0


@inner
def _recall(row: Floats, spare: Floats) -> Lanes:
    memo: Any = row[MEMO:VALUES].view(np.int16)
    for k in range(RUNGS):
        spare[k] = memo[k]
    return load(spare) * row[UNIT] + row[PREDICTION]


@inner
def _step(model: Record, rules: Record, z: Floats, residuals: Lanes, importance: float) -> None:
    head = model.head
    ladder.gradient_step(model.pending if rules.batch_size > 1 else model.rungs, rules, z, residuals, importance)
    head.batched += 1
    if rules.batch_size > 1 and head.batched % rules.batch_size == 0:
        ladder.apply_batch(model.rungs, model.pending, rules.batch_size)
    if rules.rungs > 1 and head.batched & 31 == 0:
        ladder.catch_up(head, rules, model.rungs)


@inner
def _forget(model: Record, rules: Record, time: float) -> float:
    """Decay the statistics up to this row's moment. Returns the share of its weight that a row from the past keeps."""
    head = model.head
    if not rules.timed:
        time = max(head.clock, head.ticks + head.other_ticks) + 1.0
    elif time != time:
        return 1.0
    elif head.rows == 0 or head.clock == 0:
        head.clock = time
    half_lives = (time - head.clock) / rules.half_life
    if half_lives <= 0:
        head.leaps = 0
        return 0.5**-half_lives  # type: ignore[no-any-return]
    # One mistyped year would erase everything and leave all later rows weightless, so a leap must be confirmed.
    head.leaps = head.leaps + 1 if rules.timed and half_lives > _LEAP_HALF_LIVES else 0
    if not 0 < head.leaps < _LEAP_ROWS:
        factor = 0.5**half_lives
        decay(model.triangle, factor)
        head.count, head.clock, head.leaps = head.count * factor, time, 0
    return 1.0


@inner
def _accumulate(model: Record, rules: Record, row: Floats, x: Floats) -> None:
    """Add the row to the statistics and the ranges, and count down to the next refit."""
    head, facts, target = model.head, model.columns, row[TARGET]
    width = facts.shape[1]
    if head.ticks == 0:
        head.target_low, head.target_high = target, target
        for j in range(width):
            facts[LOW, j], facts[HIGH, j] = x[j], x[j]
    head.target_low, head.target_high = min(head.target_low, target), max(head.target_high, target)
    stretched = False
    for j in range(width):
        low, high = facts[LOW, j], facts[HIGH, j]
        if x[j] < low or x[j] > high:
            facts[LOW, j], facts[HIGH, j] = min(low, x[j]), max(high, x[j])
            stretched |= facts[HIGH, j] - facts[LOW, j] > 2 * (high - low)
    for at in range(VALUES + rules.dense - 1, len(row), 2):
        facts[COUNT, int(row[at])] += 1
    share = _forget(model, rules, row[TIME]) if rules.half_life > 0 else 1.0
    x[width] = target
    rotate_in(model.triangle, x, row[WEIGHT] * share, 0)
    head.rows, head.ticks, head.count = head.rows + 1, head.ticks + 1, head.count + share
    head.refit_in -= 1
    if stretched and rules.rungs > 1:
        # The last refit knows nothing of this range. A wide model waits a little, as its refits are dear.
        used = 0
        for j in range(width):
            used += facts[HIGH, j] > facts[LOW, j]
        head.refit_in = min(head.refit_in, used * used // 512)


@inner
def _score(model: Record, rules: Record, row: Floats, refit_error: float, own: bool) -> None:
    head, error = model.head, row[PREDICTION] - row[TARGET]
    last = len(model.triangle) - 1
    # The baseline is the running mean; before this partition has one, it gets the benefit of the doubt.
    baseline_error = model.triangle[0, last] - row[TARGET] if head.rows else error
    add_score(head.scores, error, row[REACH], baseline_error)
    if not own:
        return
    add_score(rules.scores, error, row[REACH], baseline_error)
    if not rules.paused and head.ticks >= BLOCK_ROWS:
        # The rungs can hide a change within a few rows, but the refit beneath them goes on showing it.
        head.block_error += abs(error) + abs(refit_error)
        head.block_rows += 1


@kernel
def process(bank: Bank, all_rules: Records, scratch: Scratch, table: Floats, events: Records, first: int) -> int:
    """Carry out events from `first` on. Returns where it stopped: the end, or a block's end if the rules say so."""
    rules, vectors, width = all_rules[0], scratch.vectors, len(scratch.family)
    x, z, spare = vectors[0], vectors[1], vectors[2]
    for index in range(first, len(events)):
        event = events[index]
        row = table[event.row]
        if rules.keyed and index + 1 < len(events) and width < _PREFETCH_WIDTH:
            coming = int(table[events[index + 1].row, SLOT])
            prefetch(bank.head, coming)
            prefetch(bank.columns, coming)
            prefetch(bank.rungs, coming)
            prefetch(bank.triangle, coming)
        own, learning = int(row[SLOT]), (event.action & LEARN) != 0
        head, event.outcome = bank.head[own], 0
        if learning and row[OFFSET] < head.born:
            event.outcome = ORPHAN
            continue
        if learning and target_is_glitch(head, row[TARGET]):
            event.outcome = GLITCH
            continue
        newcomer = rules.keyed and not head.fitted
        for turn in range(2 if newcomer and learning else 1):
            slot = NEWCOMERS if newcomer and turn == 0 else own
            model = model_at(bank, slot)
            complete = _design_row(row, rules.dense, x, width)
            predictions = _evaluate(model, rules, scratch.family, row, x, z)
            # The blend is judged by what the rungs said when the prediction was made, however long ago.
            published = row[PREDICTION] == row[PREDICTION]
            said = _recall(row, spare) if published and not event.action & PREDICT else predictions
            blended, signals = ladder.blend(model.head, rules, said)
            if event.action & PREDICT and turn == 0:
                published = model.head.fitted > 0
                row[PREDICTION] = blended if published else np.nan
                row[REACH], row[SPREAD] = interval_reach(model.head), model.head.spread
                event.learned_rows = 0 if rules.keyed and slot == NEWCOMERS else head.rows + head.other_rows
                if event.action == PREDICT:
                    _remember(row, predictions, spare)
            target = row[TARGET]
            if not learning or (slot != own and row_is_glitch(model, x, target)):
                continue
            if published:
                _score(model, rules, row, first_lane(said) - target, slot == own)
            if rules.paused or not complete or row[WEIGHT] != row[WEIGHT]:
                event.outcome = PAUSED if rules.paused else INCOMPLETE
                continue
            if (published or model.head.fitted) and row[WEIGHT] > 0:
                calibrate(model.head, (row[PREDICTION] if published else blended) - target, row[SPREAD])
            if model.head.fitted and row[WEIGHT] > 0:
                weights = model.triangle[0, 0]
                importance = row[WEIGHT] * model.head.count / weights if weights > 0 else 1.0
                if published and rules.rungs > 1:
                    ladder.weigh_rungs(model.head, said - target, signals, blended - target, importance)
                _step(model, rules, z, predictions - target, importance)
            _accumulate(model, rules, row, x)
            if model.head.refit_in <= 0:
                refit(bank, slot, rules, scratch)
            event.outcome = LEARNED
        if head.block_rows >= BLOCK_ROWS:
            # The floor keeps the rounding errors of a perfect fit from looking like drift.
            event.block_error = head.block_error / head.block_rows + 1e-9 * (head.target_high - head.target_low)
            event.outcome |= BLOCK_END
            head.block_error, head.block_rows = 0, 0
            if rules.stop_at_blocks:
                return index + 1
    return len(events)
