"""How many bytes a transaction may hold.

A broker aborts a transaction that stays open for 30 s, and under a quota the time depends on the bytes. A client cannot
ask for its quota, so the budget is found as TCP finds its window: it starts small, grows while the brokers acknowledge
quickly, and shrinks after a commit that is slow or fails.
"""

_LEAST_BYTES, _FIRST_BYTES, _MOST_BYTES = 16 << 10, 1 << 20, 512 << 20
_TARGET_SECONDS = 5
# A quota lets a first burst of 10 s through, so a quick answer proves little, unless it is this large. At such rates
# the writer's bound on unacknowledged bytes holds the worker back in time.
_AMPLE_BYTES = 16 << 20
_LOT_BYTES = 8 << 20  # of a large write in one transaction: predictions wait behind it


def _in_time(size: int, seconds: float) -> int:
    return int(size * _TARGET_SECONDS / max(seconds, 1e-3))


class Budget:
    def __init__(self) -> None:
        self.bytes = _FIRST_BYTES
        self.bytes_per_row = 1000.0  # until some are measured
        self.has_committed = False  # since the last abort

    @property
    def is_ample(self) -> bool:
        return self.bytes >= _AMPLE_BYTES

    @property
    def step_bytes(self) -> int:
        """For one piece of input, or one round of reports."""
        return self.bytes // 4

    @property
    def step_rows(self) -> int:
        return max(int(self.step_bytes / self.bytes_per_row), 1)

    @property
    def lot_bytes(self) -> int:
        """For the next part of a write that is spread over transactions."""
        return min(self.bytes, _LOT_BYTES)

    def spare_bytes(self, used: int) -> int:
        """For a snapshot, in a transaction that holds this much. It has to keep pace with the log that it replaces."""
        return min(max(self.bytes - used, self.step_bytes), max(_LOT_BYTES, used))

    def is_spent(self, used: int) -> bool:
        return used + self.step_bytes > self.bytes

    def stepped(self, rows: int, size: int) -> None:
        if rows:
            self.bytes_per_row = max(size / rows, 1)

    def acknowledged(self, size: int, seconds: float) -> None:
        """This much of a transaction, so long after it began."""
        growth = 8 if size >= _AMPLE_BYTES else 2
        self.bytes = max(self.bytes, min(growth * size, _in_time(size, seconds), _MOST_BYTES))

    def committed(self, size: int, seconds: float) -> None:
        self.has_committed = True
        if seconds > _TARGET_SECONDS:
            self.bytes = max(min(self.bytes, _in_time(size, seconds)), _LEAST_BYTES)
        else:
            self.acknowledged(size, seconds)

    def aborted(self) -> None:
        self.bytes, self.has_committed = max(min(self.bytes // 4, _FIRST_BYTES), _LEAST_BYTES), False
