"""The levels of categorical terms: their names, and the ids by which rows and models know them."""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np

from streamfit.features.formula import Formula
from streamfit.model.rows import MISSING_LEVEL, POOLED_LEVEL
from streamfit.native.jit import Floats, Ints
from streamfit.native.texts import Texts

POOLED = ""  # no real level is empty: an empty value is a missing one
Level = tuple[int, tuple[str, ...]]  # the index of a categorical term, and a name for each category that it crosses


def level_id(names: tuple[str, ...]) -> int:
    """The same in every process and release, since waiting rows are stored with it."""
    if names[0] == POOLED:
        return POOLED_LEVEL
    spelled = "".join(f"{len(name)}:{name}" for name in names).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(spelled, digest_size=8).digest(), "little") >> 1 or 1


def key_ids(keys: list[bytes]) -> Ints:
    """What stands for each key in the parts that keys share. Unlike its slot, it is the same in every run."""
    return Texts.of(keys).hashes() | 1


class LevelNames:
    """The names behind the ids that are in use."""

    def __init__(self, formula: Formula, known: Iterable[tuple[str, ...]] = ()) -> None:
        self.formula = formula
        self._ids: dict[tuple[str, ...], int] = {}
        self._names: dict[int, tuple[str, ...]] = {}
        self._categories = [
            [formula.categories.index(c) for c in term.categories] for term in formula.categorical_terms
        ]
        for names in known:
            self.add(names)

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, names: tuple[str, ...]) -> int:
        if (found := self._ids.get(names)) is None:
            found = self._ids[names] = level_id(names)
            self._names[found] = names
        return found

    def find(self, names: tuple[str, ...]) -> int | None:
        return self._ids.get(names)

    def level(self, term: int, identity: int) -> Level:
        return term, self._names[identity] if identity != POOLED_LEVEL else (POOLED,) * len(self._categories[term])

    def of(self, ids: Ints) -> list[tuple[str, ...]]:
        """Each once, to be stored beside the ids."""
        return [self._names[identity] for identity in np.unique(ids[ids > POOLED_LEVEL]).tolist()]

    def identify(self, categories: Floats, words: Mapping[int, list[str]], ids: Ints) -> None:
        """Fill ids[row, term] from categories[row, category]. For text, a category's value indexes its `words`."""
        for term, own in enumerate(self._categories):
            values = np.ascontiguousarray(categories[:, own])
            is_complete = ~np.isnan(values).any(axis=1)
            codes, first = Texts.packed(values, np.full(len(values), 8 * len(own))).where(is_complete).distinct()
            spellings = [words.get(self.formula.text_inputs.get(self.formula.categories[c].level, -1)) for c in own]
            found = [self.add(tuple(map(_name, row, spellings))) for row in values[first].tolist()]
            ids[:, term] = np.array([*found, MISSING_LEVEL])[codes]


def _name(value: float, words: list[str] | None) -> str:
    return repr(value).removesuffix(".0") if words is None else words[int(value)]
