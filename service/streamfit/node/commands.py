"""What an operator can tell every task to do."""

from dataclasses import asdict, dataclass, field
from typing import Literal

import orjson

from streamfit.engine.models import Models


@dataclass(frozen=True)
class Command:
    action: Literal["pause", "resume", "rollback", "reset"]
    at: int  # when it was given, in milliseconds; also the time of the checkpoint that undoes it
    key: str | None = None  # for a reset; None resets every model
    checkpoints: dict[str, int] = field(default_factory=dict)  # for a rollback: each partition's, by its time

    @property
    def replaces_models(self) -> bool:
        return self.action in ("rollback", "reset")

    def encode(self) -> bytes:
        return orjson.dumps(asdict(self))

    @classmethod
    def decode(cls, value: bytes) -> "Command | None":
        """None for anything that is not a command."""
        try:
            command = cls(**orjson.loads(value))
            times = [command.at, *command.checkpoints.values()]
        except (ValueError, TypeError, AttributeError):
            return None
        known = command.action in ("pause", "resume", "rollback", "reset") and isinstance(command.key, str | None)
        return command if known and all(isinstance(time, int) and 0 < time < 2**53 for time in times) else None


def obey(models: Models, command: Command, checkpoint: Models | None, offset: int) -> None:
    """`offset` is the sum of the inputs' next. `checkpoint` is this partition's, for a rollback."""
    if not command.replaces_models:
        models.pause(command.action == "pause")
    elif command.action == "reset":
        models.reset((command.key or "").encode())
    elif checkpoint is not None:
        models.roll_back(checkpoint, offset)
