"""The log, on standard error: a readable line or a JSON object for each event."""

import json
import logging
import re
import sys
from datetime import UTC, datetime


def printable(text: str) -> str:
    """Text from messages must not forge a line or drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


class _Handler(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        moment, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if self.as_json:
            event = {"time": moment.isoformat(timespec="milliseconds"), "level": level, "message": self.format(record)}
            line = json.dumps(event | {name: vars(record)[name] for name in ("count",) if name in vars(record)})
        else:
            text = self.format(record) if record.exc_info else printable(record.getMessage())
            line = f"{moment.astimezone():%H:%M:%S} {'' if level == 'info' else level + ': '}{text}"
        print(line, file=sys.stderr, flush=True)  # looked up each time, since a progress bar redirects it


def start_logging(kind: str, level: str) -> None:
    logger = logging.getLogger("streamfit")
    logger.handlers, logger.propagate = [_Handler(kind == "json")], False
    logger.setLevel(level.upper())


def say_failure(message: str) -> None:
    logger = logging.getLogger("streamfit")
    if any(getattr(handler, "as_json", False) for handler in logger.handlers):
        logger.error(message)
    else:
        print("streamfit: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
