"""An effect for each level past `--max-levels`, which the exact fit pools: the shrunken mean of its residuals.

They live in a hash table of a fixed size. Where the places that a level may take are full, the rarest makes way.
"""

from streamfit.model.evidence import EVIDENCE_DECAY, slope, weigh
from streamfit.model.shared import EFFECT_PLACES, LevelEffects, Work
from streamfit.native.jit import inner

_CHOICES = 8
_PRIOR_ROWS, _MOST_ROWS = 0.3, 100


@inner
def name_of(level: int, term: int, key: int) -> int:
    """One number for a level of a term in a key's model. Its high bits choose its place, and its low 32 mark it."""
    return (level ^ (key >> 1) ^ (term << 8)) | 1


@inner
def _place(table: LevelEffects, name: int) -> tuple[int, bool]:
    """The level's place and True, or else the place that it would take."""
    rarest = (name >> 32) % EFFECT_PLACES
    for choice in range(_CHOICES):
        place = ((name >> 32) + choice) % EFFECT_PLACES
        if table.names[place] == name & 0xFFFFFFFF:
            return place, True
        if table.rows[place] < table.rows[rarest]:
            rarest = place
    return rarest, False


@inner
def pooled_effects(table: LevelEffects, work: Work) -> tuple[float, float]:
    """Their sum for the row at hand, and the variance of those that are unknown."""
    effects, doubt = 0.0, 0.0
    for k in range(work.pooled):
        place, is_known = _place(table, work.pooled_names[k])
        if is_known:
            effects += table.effects[place]
        else:
            doubt += slope(table.evidence) * table.evidence.products / (table.evidence.rows + 1)
    return effects, doubt


@inner
def learn_effects(table: LevelEffects, work: Work, predicted: float, residual: float) -> None:
    """`predicted` is their sum when the prediction was made, and `residual` what they are to explain."""
    weigh(table.evidence, predicted, residual, EVIDENCE_DECAY)
    left = (residual - pooled_effects(table, work)[0]) / work.pooled
    for k in range(work.pooled):
        place, is_known = _place(table, work.pooled_names[k])
        if not is_known:
            table.names[place], table.effects[place], table.rows[place] = work.pooled_names[k] & 0xFFFFFFFF, 0.0, 0
        table.rows[place] = min(table.rows[place] + 1, _MOST_ROWS)
        table.effects[place] += left / (table.rows[place] + _PRIOR_ROWS)
