"""A key's first model, and a new one after its key has expired."""

from streamfit.model.bank import Bank, model_bytes, move_model
from streamfit.model.state import ModelState
from streamfit.native.intrinsics import clear
from streamfit.native.jit import subroutine


@subroutine
def start_model(bank: Bank, state: ModelState) -> None:
    """Give it the columns of the numeric terms. The bank must have room."""
    usage, width = bank.usage[0], bank.rules[0].numeric_width
    if not usage.spare_cell:
        move_model(bank, state, bank, width)
        return
    state.width, state.first_column, state.first_cell = width, usage.spare_column, usage.spare_cell
    usage.model_bytes, usage.spare_cell = usage.model_bytes + model_bytes(bank, width), 0
    clear(bank.columns, state.first_column, width)
    clear(bank.corrections, state.first_column, width)
    clear(bank.pending, state.first_column, width)
    clear(bank.triangles, state.first_cell, (width + 1) ** 2)
    clear(bank.cluster_triangles, state.first_cell, (width + 1) ** 2)


@subroutine
def drop_model(bank: Bank, slot: int, next_offset: int) -> None:
    """The slot stays its key's, for the rows from this offset on."""
    state, usage = bank.states[slot], bank.usage[0]
    if state.width:
        usage.model_bytes -= model_bytes(bank, state.width)
        usage.spare_column, usage.spare_cell = state.first_column, state.first_cell
    key_id = state.key_id
    clear(bank.states, slot, 1)
    state.first_offset, state.key_id = next_offset, key_id
