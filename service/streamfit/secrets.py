"""Passwords and tokens."""

import os
from pathlib import Path


def secret(name: str, path: str | None) -> str | None:
    """From the file if there is one, or else from STREAMFIT_<NAME>. Never from a flag, which `ps` would show."""
    return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n") if path else os.environ.get(f"STREAMFIT_{name}")
