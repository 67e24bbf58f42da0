"""Models as plain arrays, which is how they are stored and copied."""

from typing import NamedTuple

import numpy as np

from streamfit.model.bank import Bank, empty_bank, model_bytes, move_models, space_for
from streamfit.model.rows import Rows
from streamfit.model.state import Column, ModelState, Shared
from streamfit.native.jit import Floats, Ints
from streamfit.native.records import RecordArray, copied, opaque, take


class Contents(NamedTuple):
    """Model after model, the fallback first, each taking as much of an array as its width calls for."""

    keys: list[bytes]
    slots: Ints
    states: RecordArray[ModelState]
    columns: RecordArray[Column]
    corrections: Floats
    pending: Floats
    triangles: Floats
    cluster_triangles: Floats
    shared: RecordArray[Shared]
    held: Rows
    level_names: list[tuple[str, ...]]
    reset_keys: list[bytes]


def packed(bank: Bank, slots: Ints) -> Bank:
    """A copy of just these models, in this order and without gaps."""
    states = take(bank.states, slots)
    copy = empty_bank(bank.rules, copied(bank.shared), bank.terms, bank.degrees, 0, *space_for(states["width"]))
    copy = copy._replace(states=states, held=bank.held.take(np.arange(bank.shared[0].clock.held)))
    move_models(bank, copy, np.flatnonzero(states["width"]))
    return copy


def unpacked(contents: Contents, like: Bank, slots: int) -> Bank:
    """A bank with the rules of `like` and so many slots, which takes over the contents' arrays."""
    widths = contents.states["width"]
    bank = empty_bank(like.rules, contents.shared, like.terms, like.degrees, slots, 0, 0)
    cells = (widths + 1) ** 2 * (widths > 0)
    opaque(bank.states)[contents.slots] = opaque(contents.states)
    bank.states["first_column"][contents.slots] = np.cumsum(widths) - widths
    bank.states["first_cell"][contents.slots] = np.cumsum(cells) - cells
    bank.usage[0].columns, bank.usage[0].cells = len(contents.columns), len(contents.triangles)
    bank.usage[0].model_bytes, bank.usage[0].most_bytes = model_bytes(bank, widths).sum(), like.usage[0].most_bytes
    bank.held.put(np.arange(contents.held.size), contents.held)
    pending = contents.pending
    if pending.shape[1] != like.pending.shape[1]:  # it was stored under another --optimizer
        pending = np.zeros((len(contents.columns), like.pending.shape[1]))
    return bank._replace(
        columns=contents.columns,
        corrections=contents.corrections,
        pending=pending,
        triangles=contents.triangles,
        cluster_triangles=contents.cluster_triangles,
        counts=like.counts,
        other_triangles=np.zeros(len(contents.triangles)),
    )
