"""The partition's clock for a half-life in event time, which no few rows can move far.

A row that is stamped over a half-life ahead would erase the past, and leave all later rows weightless. So it is learned
as of the present, and held. If the stream goes on in the present, that stands. If enough rows agree that time has
jumped, the clock follows, and each held row is given the rest of its weight, so that the fit is exact after all.
"""

from streamfit.model.bank import FALLBACK, Bank, Scratch, model_at
from streamfit.model.design import design_row
from streamfit.model.forgetting import decay_to
from streamfit.model.rotations import rotate_in
from streamfit.model.rows import Rows
from streamfit.model.state import WITNESSES, ModelState
from streamfit.native.jit import inner, subroutine


@inner
def _copy_row(source: Rows, index: int, target: Rows, into: int) -> None:
    target.records[into] = source.records[index]
    for j in range(source.values.shape[1]):
        target.values[into, j] = source.values[index, j]
    for j in range(source.levels.shape[1]):
        target.levels[into, j] = source.levels[index, j]


@inner
def _turn_back(bank: Bank, by: float) -> None:
    """The first rows were ahead of their time. All rows so far are held, so their models can be found."""
    clock, held = bank.shared[0].clock, bank.held.records
    clock.now -= by
    if bank.rules[0].is_keyed:
        bank.states[FALLBACK].own.decayed_to -= by
    for i in range(clock.held):
        clock.learned_at[i] -= by
        is_first_of_its_model = True
        for earlier in range(i):
            is_first_of_its_model &= held[earlier].slot != held[i].slot
        bank.states[held[i].slot].own.decayed_to -= by * is_first_of_its_model


@inner
def moment_of(bank: Bank, state: ModelState, rows: Rows, index: int) -> float:
    """The time as of which to learn a row."""
    clock, half_life, time = bank.shared[0].clock, bank.rules[0].half_life, rows.records[index].time
    if time != time:
        return time
    if state.others.decayed_to:
        clock.rows = max(clock.rows, WITNESSES)
    elif clock.rows == 0:
        clock.now = time
    elif clock.rows < WITNESSES and time < clock.now - half_life:
        _turn_back(bank, clock.now - time)
    now = max(clock.now, state.others.decayed_to)
    is_ahead = time > now + half_life
    if is_ahead or clock.rows < WITNESSES:
        _copy_row(rows, index, bank.held, clock.held)
        clock.learned_at[clock.held] = now if is_ahead else time
        clock.held += 1
    elif time >= now and clock.held:
        clock.rows_in_the_present += 1
    clock.rows += 1
    clock.now = clock.now if is_ahead else max(clock.now, time)
    return now if is_ahead else time


@inner
def _median_time(held: Rows) -> float:
    median = 0.0
    for i in range(WITNESSES):
        earlier = 0
        for k in range(WITNESSES):
            earlier += held.records[k].time < held.records[i].time
        if earlier < WITNESSES // 2:
            median = max(median, held.records[i].time)
    return median


@inner
def _top_up(bank: Bank, scratch: Scratch, index: int) -> None:
    """A row that was learned as of time c has 2^((c − t)/h) of the weight that is due to its own time t."""
    rules, row = bank.rules[0], bank.held.records[index]
    model = model_at(bank, row.slot)
    state, lacking = model.state, 1 - 0.5 ** ((row.time - bank.shared[0].clock.learned_at[index]) / rules.half_life)
    was_forgotten = state.resets > 0 and row.offset <= state.drift.last_offset
    if lacking > 0 and state.own.rows and row.offset >= state.first_offset and not was_forgotten:
        design_row(model, rules, bank.held.values[index], bank.held.levels[index], scratch)
        scratch.x[state.width] = row.target
        share = lacking * decay_to(model, rules, row.time)
        rotate_in(model.triangle, scratch.x, row.weight * share, 0)
        state.own.effective_rows += share
        state.rows_to_refit = 0


@subroutine
def settle_held_rows(bank: Bank, scratch: Scratch) -> None:
    clock, held = bank.shared[0].clock, bank.held
    if clock.held == WITNESSES:
        clock.now = max(clock.now, _median_time(held))
    index = 0
    while index < clock.held:
        if held.records[index].time > clock.now + bank.rules[0].half_life:
            index += 1
            continue
        _top_up(bank, scratch, index)
        clock.now, clock.held = max(clock.now, held.records[index].time), clock.held - 1
        _copy_row(held, clock.held, held, index)
        clock.learned_at[index], index = clock.learned_at[clock.held], 0
    if clock.held == 0 or clock.rows_in_the_present >= WITNESSES:
        clock.held = clock.rows_in_the_present = 0
