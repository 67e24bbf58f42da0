"""With many keys, the next row's model is in no cache. So it is fetched while this row is worked on.

The processor can await only some twenty cache lines at a time, so the parts are asked for at different moments.
"""

from streamfit.model.bank import FALLBACK, Bank
from streamfit.native.intrinsics import prefetch
from streamfit.native.jit import inner

_WIDEST = 32  # the processor streams wider models in by itself


@inner
def prefetch_state(bank: Bank, slot: int) -> None:
    """A row earlier than the rest, since it says where they are."""
    prefetch(bank.states, slot, 1)


@inner
def prefetch_columns(bank: Bank, slot: int) -> None:
    if slot != FALLBACK:
        prefetch(bank.columns, bank.states[slot].first_column, min(bank.states[slot].width, _WIDEST))


@inner
def prefetch_corrections(bank: Bank, slot: int) -> None:
    if slot != FALLBACK:
        prefetch(bank.corrections, bank.states[slot].first_column, min(bank.states[slot].width, _WIDEST))


@inner
def prefetch_triangle(bank: Bank, slot: int) -> None:
    if slot != FALLBACK:
        prefetch(bank.triangles, bank.states[slot].first_cell, min(bank.states[slot].width + 1, _WIDEST) ** 2)
