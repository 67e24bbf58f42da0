"""A schema and the wanted fields, as a table that a kernel can follow.

The table has a node for each place in a message. A node whose value is wanted has a slot, in which the kernel notes
that value for each row, uninterpreted. A source then says how a field's cells are made from slots.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamfit.formats.binary.readings import Reading, Slot
from streamfit.formats.cells import Cells
from streamfit.formats.gathering import gathered
from streamfit.formats.json.strings import utf8_length
from streamfit.formats.schema import Schema
from streamfit.native.jit import Bytes, Ints, inner
from streamfit.native.records import Record, RecordArray, new_records
from streamfit.native.texts import Texts, byte_at, read_only, same_bytes

NO_SLOT = -1


class Node(Record):
    kind: int  # each format has its own
    slot: int
    first: int  # of its children, which follow each other in the table
    count: int
    number: int  # by which its parent finds it: an index or a field number
    key_start: int  # or as a map's entry, its key
    key_end: int
    size: int  # each format says of what
    rivals_start: int  # the slots of all the values of which a message can hold only one, this among them
    rivals_end: int
    slots_start: int  # its own and those below it
    slots_end: int


@dataclass
class Draft:
    """A node while the plan is made. Drafts may share their list of children, as a recursive schema's must."""

    kind: int
    slot: int = NO_SLOT
    children: list["Draft"] = field(default_factory=list)
    number: int = 0
    key: bytes = b""
    size: int = 0
    rivals: range = range(0)
    slots: range = range(0)


class Table(NamedTuple):
    nodes: RecordArray[Node]  # the first is the message itself
    keys: Bytes


class Found(NamedTuple):
    present: Bytes  # [slot, row]
    words: Ints  # an integer, the bits of a float, or where bytes start
    ends: Ints  # where bytes end


class Source(NamedTuple):
    reading: Reading
    when: int  # the slot that tells which rows have the value
    parts: Sequence[int]  # the slots that the reading takes


def _table(root: Draft) -> Table:
    drafts, firsts = [root], dict[int, int]()
    for draft in drafts:
        if id(draft.children) not in firsts:
            firsts[id(draft.children)] = len(drafts)
            drafts += draft.children
    keys, nodes = Texts.of([draft.key for draft in drafts]), new_records(Node, len(drafts))
    for name in ("kind", "slot", "number", "size"):
        nodes[name] = [getattr(draft, name) for draft in drafts]
    for name in ("rivals", "slots"):
        nodes[f"{name}_start"] = [getattr(draft, name).start for draft in drafts]
        nodes[f"{name}_end"] = [getattr(draft, name).stop for draft in drafts]
    nodes["first"] = [firsts[id(draft.children)] for draft in drafts]
    nodes["count"] = [len(draft.children) for draft in drafts]
    nodes["key_start"], nodes["key_end"] = keys.start, keys.end
    return Table(nodes, read_only(keys.data))


class Plan:
    table: Table

    def __init__(self) -> None:
        self.slots = 0
        self._sources = defaultdict[str, list[Source]](list)  # a field has one for each branch of a union

    def new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def add(self, field: str | None, reading: Reading, when: int, parts: Sequence[int]) -> None:
        if field is not None:
            self._sources[field].append(Source(reading, when, parts))

    def finish(self, root: Draft) -> None:
        self.table = _table(root)

    def nothing_found(self, count: int) -> Found:
        return Found(np.zeros((self.slots, count), np.uint8), *np.zeros((2, self.slots, count), np.int64))

    def cells(self, data: Bytes, found: Found, schema: Schema) -> dict[str, Cells]:
        def read(source: Source, as_text: bool) -> tuple[Ints | slice, Cells]:
            present = found.present[source.when]
            rows = slice(None) if present.all() else np.flatnonzero(present)
            slots = (Slot(data, found.words[slot][rows], found.ends[slot][rows]) for slot in source.parts)
            return rows, source.reading(as_text, *slots)

        count = found.present.shape[1]
        return {
            name: gathered(count, [read(source, name in schema.texts) for source in self._sources.get(name, ())])
            for name in schema.fields
        }


@inner
def note(found: Found, slot: int, row: int, word: int, end: int) -> None:
    found.present[slot, row], found.words[slot, row], found.ends[slot, row] = 1, word, end


@inner
def child_numbered(table: Table, first: int, count: int, number: int) -> int:
    """Among children in the order of their numbers; or -1."""
    if 0 < number <= count and table.nodes[first + number - 1].number == number:  # as when none is left out
        return first + number - 1
    low, high = first, first + count
    while low < high:
        middle = (low + high) >> 1
        if table.nodes[middle].number == number:
            return middle
        low, high = (middle + 1, high) if table.nodes[middle].number < number else (low, middle)
    return -1


@inner
def child_keyed(table: Table, first: int, count: int, data: Bytes, start: int, end: int) -> int:
    for child in range(first, first + count):
        if same_bytes(data, start, end, table.keys, table.nodes[child].key_start, table.nodes[child].key_end):
            return child
    return -1


@inner
def is_utf8(data: Bytes, i: int, end: int) -> bool:
    while i < end:
        length = 1 if byte_at(data, i) < 0x80 else utf8_length(data, i, end)
        if length == 0:
            return False
        i += length
    return True
