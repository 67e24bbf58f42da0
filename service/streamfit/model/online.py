"""Predict, score, learn: the loop over a batch's events, for any mix of models."""

from streamfit.model.bank import FALLBACK, Bank, Model, Scratch, has_room, is_full, model_at
from streamfit.model.design import admit_level, design_row, is_complete
from streamfit.model.drift import WINDOW_ROWS, errors_have_grown, note_drift, target_has_jumped
from streamfit.model.event_time import moment_of, settle_held_rows
from streamfit.model.forgetting import forget_all
from streamfit.model.guards import judge, leaves_range, note_ordinary_row
from streamfit.model.learning import accumulate, count_levels, widen_ranges
from streamfit.model.memo import recall, remember
from streamfit.model.nonlinear import SETTLED_ROWS, TRIAL_ROWS, learn_nonlinear, needs_inputs, sample_anew, settle_units
from streamfit.model.predicting import copy_inputs, explain, predict_by_learners, take_up_row
from streamfit.model.prefetching import prefetch_columns, prefetch_corrections, prefetch_state, prefetch_triangle
from streamfit.model.recent import note_prediction
from streamfit.model.refit import refit
from streamfit.model.removing import remove_row
from streamfit.model.rotations import flush
from streamfit.model.rows import Event, Outcome, Row, Rows
from streamfit.model.rules import Rules
from streamfit.model.scores import add_score, score_terms
from streamfit.model.serving import learn_from_label, predict, publish
from streamfit.model.sgd import fade_corrections, take_steps
from streamfit.model.shared import Work
from streamfit.model.starting import drop_model, start_model
from streamfit.model.state import WITNESSES, ModelState, Shared
from streamfit.model.warm_start import check_warm_start
from streamfit.native.jit import Floats, Ints, inner, kernel
from streamfit.native.records import RecordArray
from streamfit.native.vectors import Vector, first


@inner
def _predict(
    bank: Bank, model: Model, row: Row, event: Event, learners: Vector, is_own: bool, scratch: Scratch, parts: Floats
) -> None:
    """Publish the prediction, and keep what its label will be judged by."""
    rules, shared, work, own = bank.rules[0], bank.shared[0], scratch.work[0], bank.states[row.slot]
    prediction = predict(shared, rules, model.state, row, learners, work)
    if not event.is_repeat:
        publish(shared, rules, model.state, row, prediction, work)
    if event.expects_label:
        remember(row, learners, work)
    if len(parts):
        explain(model, rules, row.prediction, scratch, parts[event.row])
    event.learned_rows = own.own.rows + own.others.rows if is_own else 0


@inner
def score(model: Model, bank: Bank, row: Row, is_own: bool) -> None:
    """Count the published prediction's error, ŷ − y."""
    state = model.state
    # The baseline is the running mean; before this partition has one, it gets the benefit of the doubt.
    baseline = model.triangle[0, state.width] if state.own.rows else row.prediction
    terms = score_terms(row, baseline)
    add_score(state.scores, terms)
    if is_own:
        add_score(bank.shared[0].scores, terms)


@inner
def _learn_corrections(
    shared: Shared, rules: Rules, model: Model, row: Row, z: Floats, now: Vector, then: Vector, work: Work
) -> None:
    """`now` is what the SGD learners predict for the row, and `then` what they did when it was published."""
    state, weights = model.state, model.triangle[0, 0]
    importance = row.weight * state.own.effective_rows / weights if weights > 0 else 1.0
    kept = learn_from_label(shared, rules, state, row, then, importance, work)
    if kept < 1:
        fade_corrections(model.corrections, kept)
        now = (now - first(now)) * kept + first(now)
    if state.is_fitted:
        take_steps(model, rules, z, now - row.target, importance)


@inner
def _add_columns(bank: Bank, slot: int, values: Floats, levels: Ints, scratch: Scratch) -> None:
    """For the row's new levels. The model moves."""
    _flush_queue(bank, scratch)
    for term in range(len(levels)):
        admit_level(bank, slot, term, levels[term])
    design_row(model_at(bank, slot), bank.rules[0], values, levels, scratch)


@inner
def _shows_drift(model: Model, row: Row, refit_error: float, recursive_residual: float, scratch: Scratch) -> bool:
    state, guards = model.state, model.state.guards
    found = target_has_jumped(state.jump, recursive_residual, 1e-9 * (guards.target_high - guards.target_low))
    if row.prediction == row.prediction and state.own.rows_ever > WINDOW_ROWS:
        # The SGD learners can hide a change within a few rows, but the refit beneath them goes on showing it.
        found |= errors_have_grown(model, abs(row.prediction - row.target) + abs(refit_error), scratch.queue)
    return found


@inner
def _learn_statistics(
    bank: Bank,
    slot: int,
    row: Row,
    event: Event,
    values: Floats,
    time: float,
    errors: tuple[float, float],
    scratch: Scratch,
) -> None:
    """`errors` are the last refit's on this row: now, and when its prediction was published."""
    rules, model = bank.rules[0], model_at(bank, slot)
    is_pooled = count_levels(model, rules, values, scratch)
    residual = accumulate(model, rules, row, time, errors[0], scratch)
    if slot == row.slot:
        bank.counts[0].pooled += is_pooled
        if model.state.own.rows_ever % SETTLED_ROWS == 0 and (slot != FALLBACK or not rules.is_keyed):
            settle_units(model.state, rules, model.triangle)
        shows_drift = _shows_drift(model, row, errors[1], residual, scratch)
        event.is_drift = event.is_drift if event.is_repeat else shows_drift
    if model.state.rows_to_refit <= 0:
        refit(bank, slot, scratch)


@inner
def _verdict(
    bank: Bank, slot: int, row: Row, scratch: Scratch, is_whole: bool, has_columns: bool, is_unusual: bool
) -> Outcome:
    """Whether a model may learn the row."""
    if row.weight == 0:
        return Outcome.WEIGHTLESS
    verdict, is_whole = Outcome.LEARNED, is_whole and row.weight == row.weight
    if is_unusual:
        verdict = judge(bank, slot, row, scratch, is_whole and has_columns and slot == row.slot)
    else:
        note_ordinary_row(bank.states[slot].guards)
    if verdict != Outcome.LEARNED:
        return verdict
    if bank.shared[0].is_paused or not is_whole:
        return Outcome.PAUSED if bank.shared[0].is_paused else Outcome.INCOMPLETE
    needs_memory = row.slot != FALLBACK and (bank.states[row.slot].width == 0 or (slot == row.slot and not has_columns))
    return Outcome.NO_MEMORY if needs_memory and is_full(bank) else Outcome.LEARNED


@inner
def _has_room_to_learn(bank: Bank, own: ModelState, values: Floats) -> bool:
    """For both models that may learn the row to gain a level of every term, each time by moving."""
    widest = max(own.width, bank.states[FALLBACK].width) + len(values) + 1 - bank.rules[0].numeric_width
    return has_room(bank, widest, 2 * len(bank.terms) + 1)


@inner
def _flush_queue(bank: Bank, scratch: Scratch) -> None:
    """Only the one model of an unkeyed stream has rows waiting there."""
    if scratch.queue.length[0]:
        flush(model_at(bank, FALLBACK).triangle, scratch.queue)


@inner
def _conclude(bank: Bank, scratch: Scratch, row: Row, event: Event, time: float) -> None:
    """Count what came of an event, and follow up on a drift and on the clock."""
    counts, own, clock = bank.counts[0], bank.states[row.slot], bank.shared[0].clock
    if event.predict:
        own.seen_at = row.arrived_at
        counts.predicted, counts.clamped = counts.predicted + 1, counts.clamped + row.is_clamped
    if event.outcome == Outcome.LEARNED:
        counts.learned, row.is_learned, row.resets = counts.learned + 1, True, own.resets % 256
        row.learned_at = time if bank.rules[0].half_life_is_timed and time == time else own.own.decayed_to
        if bank.shared[0].warm_start.usual_error and row.prediction == row.prediction:
            check_warm_start(bank.shared[0], own, abs(row.prediction - row.target))
    counts.paused += event.outcome == Outcome.PAUSED
    counts.incomplete += event.outcome == Outcome.INCOMPLETE or event.outcome == Outcome.WEIGHTLESS
    if clock.held and clock.rows >= WITNESSES:
        settle_held_rows(bank, scratch)
    if event.is_drift:
        _flush_queue(bank, scratch)
        counts.drifts += 1
        note_drift(own.drift, own.jump, row.offset)
        if not bank.rules[0].is_keyed:
            sample_anew(bank.shared[0].examples, TRIAL_ROWS)
        if bank.rules[0].forgets_on_drift:
            forget_all(bank, row.slot + 0, own.resets + 1)


@inner
def _take_turn(
    bank: Bank,
    slot: int,
    is_first: bool,
    rows: Rows,
    event: Event,
    time: float,
    upcoming: int,
    scratch: Scratch,
    parts: Floats,
) -> float:
    """Show a row to one model. The first to see it predicts, and says whether it is learned. Returns the row's time."""
    rules, shared, work, model = bank.rules[0], bank.shared[0], scratch.work[0], model_at(bank, slot)
    row, values, levels = rows.records[event.row], rows.values[event.row], rows.levels[event.row]
    has_columns = design_row(model, rules, values, levels, scratch)
    is_unusual = leaves_range(model, scratch.x)

    # Predict.
    now, is_clamped = predict_by_learners(model, rules, bank.degrees, values, is_unusual, scratch)
    then, fit = now, work.fit
    prefetch_columns(bank, upcoming)
    take_up_row(model, bank.terms, levels, scratch.positions, work)
    if needs_inputs(shared):
        copy_inputs(model, rules, values, levels, work)
    if event.predict and is_first:
        _predict(bank, model, row, event, now, slot != FALLBACK or not rules.is_keyed, scratch, parts)
        row.is_clamped = is_clamped
    if not event.learn:
        if not event.is_question:
            note_prediction(model.state.recent, rules, row)
        return time
    if not event.predict and row.prediction == row.prediction:
        then = recall(row, work)

    # Guard.
    guards = model.state.guards
    is_unusual |= not (guards.has_ranges and guards.target_low <= row.target <= guards.target_high)
    if is_first:
        verdict = _verdict(bank, slot, row, scratch, is_complete(values, levels), has_columns, is_unusual)
        if not event.is_repeat:
            event.outcome = verdict
        if event.outcome == Outcome.LEARNED and rules.half_life_is_timed:
            time = moment_of(bank, bank.states[row.slot], rows, event.row)
    if event.outcome in (Outcome.OUTLIER, Outcome.GLITCH, Outcome.WEIGHTLESS):
        return time
    if event.predict:
        note_prediction(model.state.recent, rules, row)
    is_odd_key = slot != row.slot and event.outcome == Outcome.LEARNED and is_unusual
    if is_odd_key and judge(bank, slot, row, scratch, has_columns) != Outcome.LEARNED:
        return time  # the key is unlike the others, which is no fault, but it says nothing about the next

    # Score.
    prefetch_corrections(bank, upcoming)
    if row.prediction == row.prediction:
        score(model, bank, row, slot == row.slot or event.outcome != Outcome.LEARNED)
    if event.outcome != Outcome.LEARNED:
        return time

    # Learn.
    _learn_corrections(shared, rules, model, row, scratch.z, now, then, work)
    prefetch_triangle(bank, upcoming)
    if work.is_example or (work.pooled and model.state.target_unit > 0):
        learn_nonlinear(shared, rules, model.state, row.target, work)
    if not has_columns:
        _add_columns(bank, slot, values, levels, scratch)
    if is_unusual or not has_columns:
        widen_ranges(model_at(bank, slot), rules, scratch.x, row.target)
    _learn_statistics(bank, slot, row, event, values, time, (row.target - fit, row.target - first(then)), scratch)
    return time


@kernel
def process(bank: Bank, scratch: Scratch, rows: Rows, events: RecordArray[Event], parts: Floats, start: int) -> int:
    """Carry out the events from `start` on. Returns where it stopped: at the end, or where the bank needs more room.

    Unless `parts` is empty, it gets each predicted row's explanation.
    """
    rules, stop = bank.rules[0], len(events)
    for index in range(start, len(events)):
        event, upcoming = events[index], FALLBACK
        row, own = rows.records[event.row], bank.states[rows.records[event.row].slot]
        if rules.is_keyed and index + 2 < len(events):
            upcoming = rows.records[events[index + 1].row].slot + 0
            prefetch_state(bank, rows.records[events[index + 2].row].slot)
        if event.remove:
            _flush_queue(bank, scratch)
            bank.counts[0].removed += remove_row(bank, row, rows.values[event.row], rows.levels[event.row], scratch)
            continue
        if event.learn and not _has_room_to_learn(bank, own, rows.values[event.row]):
            stop = index
            break
        if event.has_expired and event.predict:
            drop_model(bank, row.slot + 0, row.offset)
        elif event.learn and (event.has_expired or row.offset < own.first_offset):
            event.outcome = Outcome.ORPHAN
            continue
        if not event.is_repeat:
            event.outcome, event.is_drift = Outcome.NO_TARGET, False

        # A key that has learned nothing is served by the fallback model, and then both learn its row.
        is_new_key, time = rules.is_keyed and not own.is_fitted, row.time
        for turn in range(2 if is_new_key else 1):
            slot = FALLBACK if is_new_key and turn == 0 else row.slot + 0
            if bank.states[slot].width == 0:
                start_model(bank, own)
            time = _take_turn(bank, slot, turn == 0, rows, event, time, upcoming, scratch, parts)
            if not event.learn or event.outcome != Outcome.LEARNED:
                break
        if not event.is_question:
            _conclude(bank, scratch, row, event, time)
    _flush_queue(bank, scratch)
    return stop
