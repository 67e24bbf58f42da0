"""Giving old rows less weight: gradually with a half-life, or all at once after a drift."""

from streamfit.model.bank import Bank, Model, model_at
from streamfit.model.clusters import decay_clusters
from streamfit.model.rules import Rules
from streamfit.model.triangle import decay
from streamfit.native.jit import inner, subroutine


@inner
def decay_to(model: Model, rules: Rules, time: float) -> float:
    """Decay the statistics up to a row's moment. Returns the share of its weight that a row from the past keeps."""
    own = model.state.own
    if not rules.half_life_is_timed:
        time = max(own.decayed_to, own.rows_ever + model.state.others.rows_ever) + 1.0
    elif time != time:
        return 1.0
    elif own.rows == 0 or own.decayed_to == 0:
        own.decayed_to = time
    half_lives = (time - own.decayed_to) / rules.half_life
    if half_lives <= 0:
        return 0.5**-half_lives  # type: ignore[no-any-return]
    factor = 0.5**half_lives
    decay(model.triangle, factor)
    decay_clusters(model, factor)
    own.effective_rows, own.decayed_to = own.effective_rows * factor, time
    return 1.0


@subroutine
def forget_all(bank: Bank, slot: int, resets: int) -> None:
    """Drop the statistics, and the examples unless other keys share them. The last refit serves until the next."""
    model = model_at(bank, slot)
    state = model.state
    for i in range(state.width + (state.width > 0)):
        for j in range(state.width + 1):
            model.triangle[i, j] = 0
    if state.width:
        decay_clusters(model, 0.0)
    state.own.rows, state.own.effective_rows, state.others.rows = 0, 0.0, 0
    if not bank.rules[0].is_keyed:
        examples = bank.shared[0].examples
        examples.added = examples.next_review = bank.shared[0].network.examples_seen = 0
    state.resets, state.rows_to_refit = resets, 2 * state.width + 10
