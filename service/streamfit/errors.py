"""Failures that a user can act on. Their text is the whole message: no traceback is shown."""

import difflib
from collections.abc import Iterable


class StreamfitError(Exception):
    """The work could not be done (exit status 1)."""


class UsageError(StreamfitError, ValueError):
    """A formula or setting is wrong (exit status 2)."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name most like `name`, or nothing."""
    folded = {candidate.casefold(): candidate for candidate in known if candidate != name}
    found = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[found[0]]}?" if found else ""
