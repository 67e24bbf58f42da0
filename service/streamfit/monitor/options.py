"""Where HTTP is served."""

import re
from dataclasses import dataclass

from streamfit.errors import UsageError
from streamfit.settings import setting

USUAL_PORT = 9464


@dataclass(frozen=True)
class Serving:
    http: str | None = setting(
        None, "HOST:PORT", f"Or off. By default 127.0.0.1:{USUAL_PORT}, or a free port if that is taken."
    )
    http_token_file: str | None = setting(None, "FILE", "Or set STREAMFIT_HTTP_TOKEN. Needed off loopback.")

    def __post_init__(self) -> None:
        _ = self.address

    @property
    def address(self) -> tuple[str, int] | None:
        if self.http == "off":
            return None
        match = re.fullmatch(r"(?:\[?([\w.:%-]*?)\]?:)?(\d{1,5})", self.http or str(USUAL_PORT))
        if not match or int(match[2]) > 65535:
            raise UsageError(f"--http: expected HOST:PORT or off, got {self.http!r}.")
        return match[1] or "127.0.0.1", int(match[2])
