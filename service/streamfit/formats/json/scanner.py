"""JSON messages to cells in one pass, with no Python object for each.

Every message is checked whole against RFC 8259, within its own bytes, but only wanted fields are kept. Beyond the
RFC, NaN, Infinity and -Infinity are values, since Python's json writes them. The wanted names form a tree: `a.b` is
found both as the member b of an object a, and as a member called "a.b". Likewise `a[0]` is both
the first element of a list a, and a member called "a[0]".
"""

import functools
from typing import NamedTuple

import numpy as np

from streamfit.formats.cells import ABSENT, BOOLEAN, NESTED, NOT_FINITE, NUMBER, STRING, Cells
from streamfit.formats.json.strings import QUOTE, skip_plain, unescape
from streamfit.formats.numbers import find_number, number_at, peek
from streamfit.formats.paths import steps_of
from streamfit.limits import BATCH_BYTES, MESSAGE_BYTES, NESTING
from streamfit.native.intrinsics import copy_bytes, load_word
from streamfit.native.jit import Bytes, Flags, Floats, Ints, inner, kernel
from streamfit.native.texts import Texts, byte_at, hash_bytes, same_bytes
from streamfit.problems import Problem, Problems, Reason

_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _COMMA, _COLON = b"{}[],:"
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "big") for word in (b"null", b"true", b"false"))
_NAN, _INFINITY, _MINUS = int.from_bytes(b"NaN", "big"), int.from_bytes(b"Infinity", "big"), ord("-")
_BYTE_ORDER_MARK = 0xEFBBBF
_ROOT, _UNWANTED, _LIST = 0, -1, -2
_PARENT, _START, _END, _FIELD, _INDEX, _FIRST_ELEMENT, _NEXT_ELEMENT = range(7)
_INSIDE, _AWAITED, _POSITION = range(3)  # of each open object or list: its node or _LIST, and where a list has got to
_NODE, _NAMES_KEPT = 3, 1024
_FINE, _NOT_AN_OBJECT, _TOO_DEEP, _TOO_LONG = -1, -2, -3, -4  # otherwise a fault is the position of the bad byte
# Stands in for each message of a batch that is too large to unpack.
UNOPENED = f"the message's compressed batch unpacks to more than {BATCH_BYTES >> 20} MiB".encode()


class _Names(NamedTuple):
    data: Bytes
    nodes: Ints  # row 0 is the message itself. A list's wanted elements are chained in order; 0 ends the chain.
    buckets: Ints
    keeps_text: Flags  # for each field


class _Found(NamedTuple):
    kinds: Bytes  # [field, row]
    numbers: Floats
    start: Ints
    end: Ints
    text: Bytes
    last_names: Ints  # rows of (parent, start, end, node), by their order in a message
    last_numbers: Ints  # for each field, where its number in this message starts, and what `find_number` said


@inner
def _skip_space(data: Bytes, i: int, end: int) -> int:
    while i < end and byte_at(data, i) <= 0x20 and (0x100002600 >> byte_at(data, i)) & 1:
        i += 1
    return i


@inner
def _spells(data: Bytes, i: int, end: int, word: int, length: int) -> bool:
    found = 0
    for k in range(length):
        found = found << 8 | peek(data, i + k, end)
    return found == word


@inner
def _skip_not_finite(data: Bytes, i: int, end: int) -> int:
    """The index after NaN, Infinity or -Infinity, or -1."""
    if _spells(data, i, end, _NAN, 3):
        return i + 3
    i += peek(data, i, end) == _MINUS
    return i + 8 if _spells(data, i, end, _INFINITY, 8) else -1


@inner
def _repeats(data: Bytes, i: int, start: int, end: int) -> bool:
    """Whether the bytes at i are those of an earlier span. Near the buffer's end it doesn't look."""
    if max(i, start) + end - start + 8 > len(data):
        return False
    while end - start > 8 and load_word(data, i) == load_word(data, start):
        i, start = i + 8, start + 8
    return end - start <= 8 and (load_word(data, i) ^ load_word(data, start)) << 8 * (8 - end + start) == 0


@inner
def _find(names: _Names, parent: int, data: Bytes, start: int, end: int) -> int:
    mask = len(names.buckets) - 1
    bucket = hash_bytes(data, start, end, parent) & mask
    while names.buckets[bucket] > 0:
        node = names.nodes[names.buckets[bucket]]
        if node[_PARENT] == parent and same_bytes(data, start, end, names.data, node[_START], node[_END]):
            return names.buckets[bucket]  # type: ignore[no-any-return]
        bucket = (bucket + 1) & mask
    return _UNWANTED


@inner
def _member_name(data: Bytes, i: int, end: int, names: _Names, parent: int, spare: Bytes, at: int) -> tuple[int, int]:
    """Read `"name":`. Returns the index after it (-1 if bad) and the name's node."""
    if peek(data, i, end) != QUOTE:
        return -1, _UNWANTED
    after, node = skip_plain(data, i + 1, end) + 1, _UNWANTED
    if peek(data, after - 1, end) == QUOTE:
        node = _find(names, parent, data, i + 1, after - 1)
    else:
        after, stop = unescape(data, i + 1, end, spare, at)
        if after < 0:
            return -1, _UNWANTED
        node = _find(names, parent, spare, at, stop)
    after = _skip_space(data, after, end)
    return after + 1 if peek(data, after, end) == _COLON else -1, node


@inner
def _scan(
    data: Bytes, i: int, end: int, names: _Names, stack: Ints, found: _Found, row: int, at: int
) -> tuple[int, int]:
    """Read one message. Returns its fault, and where the kept text now ends."""
    i = _skip_space(data, i + 3 * _spells(data, i, end, _BYTE_ORDER_MARK, 3), end)
    if peek(data, i, end) != _OPEN:
        return _NOT_AN_OBJECT, at
    depth, node, members = 0, _ROOT, 0
    while True:
        if depth and stack[_INSIDE, depth - 1] != _LIST:
            # Producers write the same names in the same order, so first try what the last message had here.
            last, parent = found.last_names[members & (_NAMES_KEPT - 1)], stack[_INSIDE, depth - 1]
            after, node, members = i + last[_END] - last[_START], last[_NODE], members + 1
            if not (i < after <= end and last[_PARENT] == parent and _repeats(data, i, last[_START], last[_END])):
                after, node = _member_name(data, i, end, names, parent, found.text, at)
                if after < 0:
                    return i, at
                last[_PARENT], last[_START], last[_END], last[_NODE] = parent, i, after, node
            i = _skip_space(data, after, end)
        elif depth:
            node, awaited = _UNWANTED, stack[_AWAITED, depth - 1]
            if awaited and names.nodes[awaited, _INDEX] == stack[_POSITION, depth - 1]:
                node, stack[_AWAITED, depth - 1] = awaited, names.nodes[awaited, _NEXT_ELEMENT]
            stack[_POSITION, depth - 1] += 1

        byte, kind, point, stop = peek(data, i, end), NUMBER, 0, at
        if byte <= 0x39 and byte != QUOTE:
            point, stop, after = find_number(data, i, end, True)
        elif byte == QUOTE:
            kind = STRING
            after, stop = unescape(data, i + 1, end, found.text, at)
        elif byte in (_OPEN, _OPEN_LIST):
            kind, after = NESTED, i + 1
        elif _spells(data, i, end, _NULL, 4):
            kind, after = ABSENT, i + 4
        else:
            kind = BOOLEAN
            after = i + 4 if _spells(data, i, end, _TRUE, 4) else i + 5 if _spells(data, i, end, _FALSE, 5) else -1
        if after < 0:
            kind, after = NOT_FINITE, _skip_not_finite(data, i, end)
            if after < 0:
                return i, at

        field = names.nodes[node, _FIELD] if node > 0 else -1
        if field >= 0:
            found.kinds[np.uint64(field), np.uint64(row)] = kind
            if kind == NUMBER:
                parts = found.last_numbers[np.uint64(field)]
                parts[0], parts[1], parts[2], parts[3] = i, point, stop, after
            else:
                stop = stop if kind == STRING else copy_bytes(found.text, at, data, i, after - i)
                found.start[field, row], found.end[field, row], at = at, stop, stop

        i = _skip_space(data, after, end)
        if kind == NESTED:
            if depth == NESTING:
                return _TOO_DEEP, at
            stack[_AWAITED, depth], stack[_POSITION, depth] = names.nodes[max(node, _ROOT), _FIRST_ELEMENT], 0
            stack[_INSIDE, depth], depth = node if byte == _OPEN else _LIST, depth + 1
            if peek(data, i, end) != byte + 2:  # } and ] come two after { and [
                continue
        while peek(data, i, end) == (_CLOSE_LIST if stack[_INSIDE, depth - 1] == _LIST else _CLOSE):
            i, depth = _skip_space(data, i + 1, end), depth - 1
            if depth == 0:
                return _FINE if i == end else i, at
        if peek(data, i, end) != _COMMA:
            return i, at
        i = _skip_space(data, i + 1, end)


@inner
def _read_numbers(data: Bytes, names: _Names, found: _Found, row: int, at: int) -> int:
    """Apart from the scan, where each step waits for the last, so that the processor can work on several at once."""
    for field in range(len(found.kinds)):
        number = np.nan
        if found.kinds[field, row] == NUMBER:
            parts = found.last_numbers[field]
            number = number_at(data, parts[0], parts[1], parts[2], parts[3])
            if number != number or names.keeps_text[field]:
                found.start[field, row], at = at, copy_bytes(found.text, at, data, parts[0], parts[3] - parts[0])
                found.end[field, row] = at
        found.numbers[field, row] = number
    return at


@kernel
def _scan_all(data: Bytes, start: Ints, end: Ints, names: _Names, stack: Ints, found: _Found, faults: Ints) -> None:
    at = 0
    for row in range(len(start)):
        faults[row] = _TOO_LONG
        if end[row] - start[row] <= MESSAGE_BYTES:
            faults[row], at = _scan(data, start[row], end[row], names, stack, found, row, at)
        at = _read_numbers(data, names, found, row, at)


@kernel
def _index(names: _Names) -> None:
    mask = len(names.buckets) - 1
    for node in range(1, len(names.nodes)):
        row = names.nodes[node]
        if row[_INDEX] >= 0:
            continue
        bucket = hash_bytes(names.data, row[_START], row[_END], row[_PARENT]) & mask
        while names.buckets[bucket]:
            bucket = (bucket + 1) & mask
        names.buckets[bucket] = node


@functools.lru_cache(maxsize=64)
def _names(fields: tuple[str, ...], texts: frozenset[str]) -> _Names:
    places, ends = dict[tuple[int, str | int], int]({(_UNWANTED, ""): _ROOT}), {}  # by parent and step
    for index, field in enumerate(fields):
        parent = _ROOT
        for step, rest in steps_of(field):
            if isinstance(step, str):
                ends[places.setdefault((parent, rest), len(places))] = index
            parent = places.setdefault((parent, step), len(places))
        ends[parent] = index
    words = Texts.of([str(step).encode() for _, step in places])
    nodes = np.zeros((len(places), _NEXT_ELEMENT + 1), np.int64)
    nodes[:, _PARENT], nodes[:, _START], nodes[:, _END] = [parent for parent, _ in places], words.start, words.end
    nodes[:, [_FIELD, _INDEX]] = -1
    for node, index in ends.items():
        nodes[node, _FIELD] = index
    for parent, step in sorted((place for place in places if isinstance(place[1], int)), reverse=True):
        node = places[parent, step]
        nodes[node, [_INDEX, _NEXT_ELEMENT]] = step, nodes[parent, _FIRST_ELEMENT]
        nodes[parent, _FIRST_ELEMENT] = node
    buckets = np.zeros(8 << len(nodes).bit_length(), np.int64)
    names = _Names(words.data, nodes, buckets, np.array([field in texts for field in fields], bool))
    _index(names)
    return names


def _problem(fault: int, messages: Texts, row: int) -> Problem:
    if fault == _TOO_LONG:
        return Problem(Reason.TOO_LARGE, f"the message is larger than {MESSAGE_BYTES >> 20} MiB")
    if fault == _TOO_DEEP:
        return Problem(Reason.TOO_LARGE, f"the message is nested more than {NESTING} deep")
    if messages.item(row) == UNOPENED:
        return Problem(Reason.TOO_LARGE, UNOPENED.decode())
    if fault == _NOT_AN_OBJECT:
        return Problem(Reason.BAD_JSON, "expected a JSON object")
    near = messages.data[fault : min(fault + 20, messages.end[row])].tobytes().decode(errors="replace")
    where = f"at {near!r}" if near else "it ends too soon"
    return Problem(Reason.BAD_JSON, f"not valid JSON in UTF-8: byte {fault - messages.start[row]}, {where}")


def scan(messages: Texts, fields: list[str], texts: set[str]) -> tuple[dict[str, Cells], Problems]:
    """The cells of `fields`. A number keeps its spelling only in the fields named in `texts`."""
    shape = len(fields), len(messages)
    room = int(np.minimum(messages.sizes, MESSAGE_BYTES).sum()) + 4
    spans = np.empty((2, *shape), np.int64)
    text, last_names = np.empty(room, np.uint8), np.zeros((_NAMES_KEPT, 4), np.int64)
    kinds, last_numbers = np.zeros(shape, np.uint8), np.empty((len(fields), 4), np.int64)
    found = _Found(kinds, np.empty(shape), spans[0], spans[1], text, last_names, last_numbers)
    faults = np.empty(len(messages), np.int64)
    names = _names(tuple(fields), frozenset(texts))
    _scan_all(messages.data, messages.start, messages.end, names, np.empty((3, NESTING), np.int64), found, faults)
    broken = np.flatnonzero(faults != _FINE)
    found.kinds[:, broken], found.numbers[:, broken] = ABSENT, np.nan
    cells = {
        field: Cells(found.kinds[i], found.numbers[i], Texts(found.text, found.start[i], found.end[i]))
        for i, field in enumerate(fields)
    }
    return cells, {row: _problem(int(faults[row]), messages, row) for row in broken.tolist()}
