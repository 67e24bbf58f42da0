"""Numbers as spreadsheets write them: decided once for a file, from the cells that leave no doubt."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from streamfit.errors import StreamfitError
from streamfit.formats.arrow.tables import numbers_of_column, texts_of_column
from streamfit.native.jit import Flags
from streamfit.transport.files.grouping import with_point

_CLEAR_MAJORITY = 0.9


def _other(mark: str) -> str:
    return "." if mark == "," else ","


def _respelled(column: Any, mark: str) -> tuple[Any, Flags]:
    """The cells as they would be with a decimal point and no grouping, and which of them are then numbers."""
    pointed = with_point(column, mark)
    return pointed, ~np.isnan(numbers_of_column(pointed))


def _holds(column: Any, characters: bytes) -> bool:
    texts = texts_of_column(column)
    data = texts.data[texts.start[0] : texts.end[-1]].tobytes() if len(texts) else b""
    return any(character in data for character in characters)


class Numbers:
    """Rewrites a file's numbers with a decimal point and no grouping."""

    def __init__(self, source: str, separator: str, mark: str | None) -> None:
        self.source, self.separator, self.mark = source, separator, mark

    def _decide(self, columns: dict[str, Any]) -> None:
        votes, doubt = {".": 0, ",": 0}, None
        for name, column in columns.items():
            reads = {mark: _respelled(column, mark)[1] for mark in votes}
            for mark in votes:
                votes[mark] += int(np.count_nonzero(reads[mark] & ~reads[_other(mark)]))
            if doubt:
                continue
            # 1.234 is in doubt only beside semicolons, which go with decimal commas.
            marked = pc.match_substring_regex(column, "[.,]" if self.separator == ";" else ",")
            if len(cells := column.filter(pc.and_(marked, reads["."] | reads[","]))):
                doubt = name, cells[0].as_py()
        leader = max(votes, key=lambda mark: votes[mark])
        if votes[leader] > _CLEAR_MAJORITY * sum(votes.values()):
            self.mark = leader
        elif doubt:
            raise StreamfitError(
                f'{self.source}: in column {doubt[0]}, "{doubt[1]}" leaves the decimal mark in doubt. '
                "Add --decimal , or --decimal ."
            )

    def plain(self, columns: dict[str, Any], *, quoted: bool) -> dict[str, Any]:
        """Those of the columns that needed rewriting. Without quotes, no cell of a comma-separated file has a comma."""
        marks = b"'\xa0\xaf\x99" * (self.separator != ",") + b"," * (quoted or self.separator != ",")
        marks += b"." * (self.mark == "," or (self.mark is None and self.separator == ";"))
        odd = {name: column for name, column in columns.items() if marks and _holds(column, marks + b" ")}
        if odd and self.mark is None:
            self._decide(columns)
        mark, rewritten = self.mark or ".", {}
        for name, column in odd.items():
            pointed, is_number = _respelled(column, mark)
            rewritten[name] = pointed if is_number.all() else pc.if_else(is_number, pointed, column)
        return rewritten
