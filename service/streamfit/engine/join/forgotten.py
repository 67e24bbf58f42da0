"""What is kept of the ids that the ledger has had to forget, in a few hundred bytes.

Most ids rise: a table's serial key, `order-17`, a ULID. Such ids form a series, in which each has a rank, and the least
and the greatest forgotten rank say which may have been seen. A new row ranks above them all, so however long the stream
runs, none is refused. That holds only if the series does rise, which it must show first. Random ids never do.
"""

from streamfit.formats.input_ids import MARK_END
from streamfit.native.jit import Bytes, inner
from streamfit.native.records import Record, RecordArray
from streamfit.native.texts import byte_at, hash_bytes

MOST_SERIES = 16
# An id is in order if it outranks all that came before the last full block. Each that is counts 1 as evidence.
_BLOCK, _DISORDER_COST = 8192, 64
_ENOUGH_EVIDENCE, _MOST_EVIDENCE = 3 * _BLOCK, 4 * _BLOCK  # any ids are in order for the first two blocks
_MOST_DIGITS = 18
# An ObjectId, a ULID and a UUID of version 7 are at least this long, and begin with the time.
_TIMED_BYTES, _TIME_CHARACTERS = 24, 12
_ZERO, _A, _LOWER_CASE = ord("0"), ord("a"), 0x20


class Series(Record):
    """These fields are stored, by name."""

    stem: int  # a hash of what its ids have in common
    ids: int  # that have come; 0 in a free record
    evidence: int
    highest: int  # of the ranks so far,
    highest_at_block: int  # as of the start of this block,
    bar: int  # and of the one before
    least_forgotten: int
    above_forgotten: int  # 0 until one is


@inner
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inner
def _stem_and_rank(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """A long id that begins with a digit ranks by its first characters, and any other by its last number."""
    rank = 0
    if end - start >= _TIMED_BYTES and _is_digit(data[start]):
        left = _TIME_CHARACTERS
        for at in range(start, end):
            byte = byte_at(data, at)
            letter = (byte | _LOWER_CASE) - _A
            if left and (_is_digit(data[at]) or 0 <= letter < 26):
                rank, left = 36 * rank + (byte - _ZERO if letter < 0 else 10 + letter), left - 1
        return hash_bytes(data, end - 2 * (data[end - 1] == MARK_END), end, end - start), rank
    stop = end
    while stop > start and not _is_digit(data[stop - 1]):
        stop -= 1
    first = stop
    while first > max(start, stop - _MOST_DIGITS) and _is_digit(data[first - 1]):
        first -= 1
    for at in range(first, stop):
        rank = 10 * rank + byte_at(data, at) - _ZERO
    return hash_bytes(data, stop, end, hash_bytes(data, start, first, 0)), rank


@inner
def _find(series: RecordArray[Series], stem: int) -> int:
    for index in range(len(series)):
        if series[index].stem == stem and series[index].ids:
            return index
    return -1


@inner
def _begin(series: RecordArray[Series], stem: int) -> int:
    """In the place of the series that has the least evidence, unless all have enough."""
    index = 0
    for other in range(1, len(series)):
        index = other if series[other].evidence < series[index].evidence else index
    if series[index].evidence >= _ENOUGH_EVIDENCE:
        return -1
    new = series[index]
    new.stem, new.ids, new.evidence, new.least_forgotten, new.above_forgotten = stem, 0, 0, 0, 0
    new.highest, new.highest_at_block, new.bar = -1, -1, -1
    return index


@inner
def admit(series: RecordArray[Series], data: Bytes, start: int, end: int) -> bool:
    """For an id that the ledger does not have: false if it may have been forgotten. Otherwise it counts as new."""
    stem, rank = _stem_and_rank(data, start, end)
    index = _find(series, stem)
    index = index if index >= 0 else _begin(series, stem)
    if index < 0:
        return True
    own = series[index]
    if own.evidence >= _ENOUGH_EVIDENCE and own.least_forgotten <= rank < own.above_forgotten:
        return False
    own.evidence = min(own.evidence + 1, _MOST_EVIDENCE) if rank > own.bar else max(own.evidence - _DISORDER_COST, 0)
    own.ids, own.highest = own.ids + 1, max(own.highest, rank)
    if own.ids % _BLOCK == 0:
        own.bar, own.highest_at_block = own.highest_at_block, own.highest
    return True


@inner
def forget(series: RecordArray[Series], data: Bytes, start: int, end: int) -> None:
    stem, rank = _stem_and_rank(data, start, end)
    index = _find(series, stem)
    if index >= 0:
        own = series[index]
        own.least_forgotten = min(own.least_forgotten, rank) if own.above_forgotten else rank
        own.above_forgotten = max(own.above_forgotten, rank + 1)
