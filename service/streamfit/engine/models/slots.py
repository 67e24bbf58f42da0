"""Which key has which slot, and whose report is out of date."""

import numpy as np

from streamfit.model.bank import FALLBACK
from streamfit.native.jit import Ints

SHARED = b""  # the key of slot 0: the only model, or with keys the fallback
REFUSED = -1


class Slots:
    """A model keeps its slot for life, since waiting rows refer to it."""

    def __init__(self, by_key: dict[bytes, int]) -> None:
        self.by_key = by_key
        self.keys: list[bytes | None] = [None] * (max(by_key.values()) + 1)
        for key, slot in by_key.items():
            self.keys[slot] = key
        self.free = {slot: None for slot in reversed(range(len(self.keys))) if self.keys[slot] is None}
        self.unreported = np.ones(len(self.keys), bool)
        self.dropped: list[bytes] | None = None  # kept only once somebody has asked for them

    def in_use(self) -> Ints:
        """The fallback's comes first."""
        return np.fromiter(self.by_key.values(), np.int64, len(self.by_key))

    def add(self, keys: list[bytes], slots: list[int] | None = None) -> list[int]:
        """In these slots, or else in any that are free."""
        while len(self.free) < len(keys) or len(self.keys) <= max(slots or [FALLBACK]):
            old, new = len(self.keys), 2 * len(self.keys)
            self.free = dict.fromkeys(reversed(range(old, new))) | self.free
            self.keys += [None] * (new - old)
            self.unreported = np.pad(self.unreported, (0, new - old))
        slots = slots or [self.free.popitem()[0] for _ in keys]
        for key, slot in zip(keys, slots, strict=True):
            self.by_key[key], self.keys[slot] = slot, key
            self.free.pop(slot, None)
        self.unreported[slots] = True
        return slots

    def remove(self, slots: list[int]) -> None:
        for slot in slots:
            key, self.keys[slot], self.free[slot] = self.keys[slot] or SHARED, None, None
            del self.by_key[key]
            if self.dropped is not None:
                self.dropped.append(key)
