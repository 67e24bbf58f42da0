"""What the text of a category leaves open: whether NA is a level, and whether two spellings are one."""

import logging
from typing import Any

import pyarrow.compute as pc

from streamfit.errors import StreamfitError
from streamfit.formats.arrow.tables import column_of
from streamfit.formats.names import name_of_number
from streamfit.formats.schema import MISSING_SPELLINGS

log = logging.getLogger(__name__)
_MOST_REMEMBERED = 10_000


class CsvCategories:
    def __init__(self, source: str) -> None:
        self.source, self.missing = source, column_of(MISSING_SPELLINGS)
        self.told: set[str] = set()
        self.spellings: dict[tuple[str, str], str] = {}

    def without_missing(self, field: str, column: Any) -> Any:
        is_missing = pc.is_in(pc.ascii_trim_whitespace(column), self.missing)
        if not is_missing.true_count:
            return column
        if field not in self.told:
            self.told.add(field)
            word = column.filter(is_missing)[0].as_py()
            log.info(
                "%s: %s in column %s is read as missing. If it is a value, add --text %s.",
                self.source,
                word,
                field,
                field,
            )
        return pc.if_else(is_missing, "", column)

    def refuse_two_spellings(self, field: str, column: Any) -> None:
        """A program spells a number one way. So 1.1 beside 1.10 may be two versions, or two sections of a book."""
        if len(self.spellings) > _MOST_REMEMBERED or not pc.match_substring(column, ".").true_count:
            return
        distinct = pc.ascii_trim_whitespace(column.unique())
        for text in distinct.filter(pc.match_substring_regex(distinct, r"^[1-9]?\d\.\d*[1-9]0*$")).to_pylist():
            if (other := self.spellings.setdefault((field, name_of_number(text)), text)) != text:
                raise StreamfitError(
                    f"{self.source}: column {field} holds both {other} and {text}. "
                    f"If they differ, add --text {field}. If they are one number, spell them alike."
                )
