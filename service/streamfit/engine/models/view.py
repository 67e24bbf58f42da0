"""The questions that a partition's models answer. Nothing here changes what they have learned."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamfit.engine.models.slots import SHARED, Slots
from streamfit.engine.models.statistics import Statistics
from streamfit.engine.models.store import NO_MODEL, Store
from streamfit.engine.models.summaries import ExampleTable, Overview, Performance
from streamfit.features.formula import Formula
from streamfit.features.levels import LevelNames
from streamfit.model.bank import FALLBACK, model_bytes, shared_bytes
from streamfit.model.blend import rates_in_use
from streamfit.model.examples import number_of
from streamfit.model.nonlinear import ROUNDING
from streamfit.model.scores import as_floats
from streamfit.model.shared import LAGS
from streamfit.native.jit import Floats, Ints
from streamfit.settings import ModelSettings


class ModelsView:
    def __init__(self, settings: ModelSettings, formula: Formula) -> None:
        self.settings, self.formula = settings, formula
        self._store, self._slots = Store(settings, formula), Slots({SHARED: FALLBACK})

    def __contains__(self, key: object) -> bool:
        return key in self._slots.by_key

    def keys(self) -> list[bytes]:
        """SHARED comes first."""
        return list(self._slots.by_key)

    def key_of(self, slot: int) -> bytes:
        return self._slots.keys[slot] or SHARED

    def slot_of(self, key: bytes) -> int | None:
        return self._slots.by_key.get(key)

    @property
    def level_names(self) -> LevelNames:
        return self._store.level_names

    @property
    def size(self) -> int:
        """In bytes."""
        bank = self._store.bank
        return int(bank.usage["model_bytes"][0]) + shared_bytes(bank.shared, bank.rules)

    @property
    def paused(self) -> bool:
        return bool(self._store.bank.shared[0].is_paused)

    @property
    def scores(self) -> Floats:
        """Sums over the published predictions of all these models. They add up across partitions."""
        return np.asarray(as_floats(self._store.bank.shared["scores"])[0])

    def rows_ever(self, key: bytes = SHARED) -> int:
        return int(self._store.bank.states[self._slots.by_key[key]].own.rows_ever)

    def statistics(self, key: bytes = SHARED) -> Statistics:
        return self._store.statistics(self._slots.by_key[key])

    def mean_target(self) -> float:
        """As of the last refit; with keys, of the keys' first rows."""
        return float(self._store.columns(FALLBACK)[0].coefficient)

    @property
    def examples_added(self) -> int:
        return int(self._store.bank.shared[0].examples.added)

    def examples(self) -> ExampleTable:
        examples, rules = self._store.bank.shared[0].examples, self._store.bank.rules[0]
        count, columns = min(examples.added, rules.most_examples), rules.numbers + 1
        codes: Any = examples.codes[: count * rules.example_width].reshape(count, rules.example_width).astype(np.int64)
        ends: Any = examples.lows[:columns], examples.highs[:columns]
        numbers, fit = np.asarray(number_of(codes[:, :columns], *ends)), rules.numbers - LAGS - 1
        terms, is_perfect = rules.categories - rules.is_keyed, examples.residual_scale <= ROUNDING
        return ExampleTable(numbers[:, :fit], codes[:, columns:], terms, numbers[:, fit], numbers[:, -1], is_perfect)

    def _learning_rates(self, slots: Ints | list[int]) -> Floats:
        return rates_in_use(self._store.bank.states["blend"]["losses"][slots], self._store.bank.rules[0])

    def performance(self, key: bytes) -> Performance:
        slot, states = self._slots.by_key[key], self._store.bank.states
        scores, drift = as_floats(states["scores"][slot : slot + 1])[0], states[slot].drift
        return Performance(scores, float(self._learning_rates([slot])[0]), int(drift.drifts), int(drift.last_offset))

    def _keyed_slots(self) -> Ints:
        return self._slots.in_use()[bool(self.settings.key) :]

    def key_count(self) -> int:
        return len(self._slots.by_key) - 1

    def has_room_for(self, keys: int) -> bool:
        """Whether so many keys could be added, or gain levels, without meeting --max-keys or --model-memory."""
        bank = self._store.bank
        most_growth = (keys + 1) * model_bytes(bank, len(self._store.scratch.x))
        has_memory = not 0 < bank.usage[0].most_bytes <= bank.usage[0].model_bytes + most_growth
        return has_memory and self.key_count() + keys <= self.settings.max_keys

    def last_seen(self) -> Floats:
        """By slot. It is infinite for the fallback and for free slots, which never expire."""
        seen = np.where(self.first_offsets() != NO_MODEL, self._store.bank.states["seen_at"], np.inf)
        seen[FALLBACK] = np.inf
        return seen

    def first_offsets(self) -> Ints:
        """By slot."""
        return self._store.bank.states["first_offset"]

    def search(self, text: bytes, count: int) -> tuple[list[bytes], int]:
        """The worst of the keys that contain a text, in either case of ASCII letters; and how many do."""
        text, by_key = text.lower(), self._slots.by_key
        slots = np.array([by_key[key] for key in by_key if text in key.lower()], int) if text else self._keyed_slots()
        return self._worst_of(slots, count), len(slots)

    def worst(self, count: int) -> list[bytes]:
        """The keys whose published predictions have lately had the largest mean squared error."""
        return self._worst_of(self._keyed_slots(), count)

    def _worst_of(self, slots: Ints, count: int) -> list[bytes]:
        recent = self._store.bank.states["scores"]["recent"]
        errors = recent["squared_error"][slots] / np.maximum(recent["scored"][slots], 1)
        chosen = slots if count >= len(slots) else slots[np.argpartition(-errors, count)[:count]]
        return [self.key_of(slot) for slot in chosen.tolist()]

    def overview(self) -> Overview:
        bank, slots = self._store.bank, self._keyed_slots()
        rows, learned = bank.states["own"]["rows"][slots], slots[bank.states["width"][slots] > 0]
        first, size = bank.states["first_cell"][learned], bank.states["width"][learned] + 1
        return Overview(
            len(slots),
            int(rows.sum()),
            float(bank.triangles[first + size * size - 1].sum()),
            float(bank.triangles[first].sum()),
            float(self._learning_rates(slots).sum()),
        )

    @property
    def busiest_rows(self) -> int:
        """Of the model with the most."""
        return int(self._store.bank.states["own"]["rows"].max())

    def trial_refit(self) -> Callable[[], None]:
        """A refit of a copy of the model with the most rows, for whoever has a clock to time it by."""
        return self._store.trial_refit(int(self._store.bank.states["own"]["rows"].argmax()))

    def compile_separate_kernels(self) -> None:
        self._store.compile_separate_kernels()

    def unreported_keys(self) -> list[bytes]:
        """The keys whose models have changed since `mark_reported`."""
        keys = (self._slots.keys[slot] for slot in np.flatnonzero(self._slots.unreported).tolist())
        return [key for key in keys if key is not None]

    def mark_reported(self, key: bytes) -> None:
        if key in self:
            self._slots.unreported[self._slots.by_key[key]] = False

    def take_dropped_keys(self) -> list[bytes]:
        """The keys that have lost their models since the last call. None are kept before the first."""
        dropped, self._slots.dropped = self._slots.dropped or [], []
        return [key for key in dropped if key not in self]
