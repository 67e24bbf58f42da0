"""A column of byte strings as spans of one buffer, so that no Python object is made for each."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamfit.native.intrinsics import copy_bytes, load_word
from streamfit.native.jit import Bytes, Ints, inner, kernel


def read_only(buffer: Any) -> Bytes:
    """A buffer as kernels take it: numba would compile them again for a writable one."""
    if type(buffer) is np.ndarray and buffer.dtype == np.uint8 and not buffer.flags.writeable:
        return buffer
    data = np.frombuffer(buffer, np.uint8)
    data.flags.writeable = False
    return data


class Texts:
    """Row i is data[start[i]:end[i]]. An absent row has start = end = -1."""

    __slots__ = ("data", "end", "start")

    def __init__(self, data: Any, start: Ints, end: Ints) -> None:
        self.data, self.start, self.end = read_only(data), start, end

    @classmethod
    def of(cls, items: Sequence[bytes | None]) -> Texts:
        sizes = np.array([-1 if item is None else len(item) for item in items], np.int64)
        return cls.packed(b"".join(filter(None, items)), sizes)

    @classmethod
    def packed(cls, data: Any, sizes: Ints) -> Texts:
        """Rows that follow each other in `data`; a negative size is an absent row."""
        end = np.cumsum(np.maximum(sizes, 0))
        return cls(data, end - sizes, end).where(sizes >= 0)

    @classmethod
    def absent(cls, count: int) -> Texts:
        return cls(b"", np.full(count, -1), np.full(count, -1))

    @classmethod
    def repeated(cls, item: bytes, count: int) -> Texts:
        return cls(item, np.zeros(count, np.int64), np.full(count, len(item)))

    @classmethod
    def joined(cls, parts: Sequence[Texts]) -> Texts:
        """The rows of all parts, in a buffer that holds nothing else."""
        sizes = np.concatenate([np.where(part.present, part.sizes, -1) for part in parts])
        data, at = np.empty(np.maximum(sizes, 0).sum(), np.uint8), 0
        for part in parts:
            at = _pack(part.data, part.start, part.end, data, at)
        return cls.packed(data, sizes)

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: Any) -> Texts:
        return Texts(self.data, self.start[rows], self.end[rows])

    @property
    def present(self) -> Any:
        return self.start >= 0

    @property
    def sizes(self) -> Ints:
        return self.end - self.start

    def where(self, keep: Any) -> Texts:
        if keep.all():
            return self
        return Texts(self.data, np.where(keep, self.start, -1), np.where(keep, self.end, -1))

    def item(self, row: int) -> bytes:
        return self.data[self.start[row] : self.end[row]].tobytes()

    def views(self) -> Iterator[memoryview]:
        """Every row, without a copy."""
        return map(self.data.data.__getitem__, map(slice, self.start.tolist(), self.end.tolist()))

    def tolist(self) -> list[bytes]:
        """Every row as bytes; an absent one is empty."""
        ends = np.cumsum(self.sizes)
        _pack(self.data, self.start, self.end, packed := np.empty(ends[-1:].sum(), np.uint8), 0)
        data = packed.tobytes()
        return [data[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]

    def hashes(self) -> Ints:
        """None is negative. They are stored, so they must stay the same in every release."""
        _hash_all(self.data, self.start, self.end, hashes := np.empty(len(self), np.int64))
        return hashes

    def distinct(self) -> tuple[Ints, Ints]:
        """A code for each row (-1 if absent), counting up by first appearance, and each code's first row."""
        codes, first = np.empty(len(self), np.int64), np.empty(len(self), np.int64)
        buckets = np.full(2 << len(self).bit_length(), -1, np.int32)
        return codes, first[: _distinct(self.data, self.start, self.end, buckets, codes, first)]


@inner
def byte_at(data: Bytes, i: int) -> int:
    # An unsigned index spares numba's test for a negative one.
    return np.int64(data[np.uint64(i)])  # type: ignore[return-value]


@inner
def word_at(data: Bytes, i: int, end: int) -> int:
    """Eight bytes as one number, the first of them lowest, with 0 for any at or past `end`."""
    if i + 8 <= end:
        return load_word(data, i)
    if i < end and i + 8 <= len(data):
        return load_word(data, i) & ((1 << 8 * (end - i)) - 1)
    word = 0
    for k in range(end - i):
        word |= byte_at(data, i + k) << 8 * k
    return word


@inner
def hash_bytes(data: Bytes, start: int, end: int, seed: int) -> int:
    state = seed * 0x4BF29CE484222325 + end - start
    for i in range(start, end, 8):
        state = (state ^ word_at(data, i, end)) * 0x2545F4914F6CDD1D
        state ^= (state >> 32) & 0xFFFFFFFF
    state *= 0x61C8864680B583EB
    return (state ^ (state >> 32)) & 0x7FFFFFFFFFFFFFFF


@inner
def same_bytes(a: Bytes, a_start: int, a_end: int, b: Bytes, b_start: int, b_end: int) -> bool:
    if a_end - a_start != b_end - b_start:
        return False
    i = 0
    while a_start + i < a_end and word_at(a, a_start + i, a_end) == word_at(b, b_start + i, b_end):
        i += 8
    return a_start + i >= a_end


@kernel
def _pack(data: Bytes, start: Ints, end: Ints, out: Bytes, at: int) -> int:
    for row in range(len(start)):
        at = copy_bytes(out, at, data, start[row], end[row] - start[row])
    return at


@kernel
def _hash_all(data: Bytes, start: Ints, end: Ints, hashes: Ints) -> None:
    for row in range(len(start)):
        hashes[row] = hash_bytes(data, start[row], end[row], 0)


@kernel
def _distinct(data: Bytes, start: Ints, end: Ints, buckets: Any, codes: Ints, first: Ints) -> int:
    count, mask = 0, len(buckets) - 1
    for row in range(len(start)):
        codes[row] = -1
        if start[row] < 0:
            continue
        bucket = hash_bytes(data, start[row], end[row], 0) & mask
        while buckets[bucket] >= 0:
            other = first[buckets[bucket]]
            if same_bytes(data, start[row], end[row], data, start[other], end[other]):
                break
            bucket = (bucket + 1) & mask
        if buckets[bucket] < 0:
            buckets[bucket], first[count] = count, row
            count += 1
        codes[row] = buckets[bucket]
    return count
