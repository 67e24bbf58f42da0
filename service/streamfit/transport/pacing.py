"""A stream held to a rate."""

import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Piece = TypeVar("Piece", bound=Sized)


def paced(pieces: Iterable[Piece], rows_a_second: float) -> Iterator[Piece]:
    due = time.monotonic()
    for piece in pieces:
        time.sleep(max(due - time.monotonic(), 0))
        due = max(due, time.monotonic() - 0.1) + len(piece) / rows_a_second  # a pause in the input earns no burst
        yield piece
