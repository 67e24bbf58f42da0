"""Taking turns, and printing what came of it."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.kafka import Broker


@dataclass
class Bench:
    broker: Broker
    folder: Path
    runs: int
    scale: float  # of every input's size
    short: int = 0

    def size(self, count: int) -> int:
        return int(count * self.scale)

    def in_turns(self, *contenders: Callable[[], float]) -> list[list[float]]:
        """Each contender's results. They alternate, so that a slow spell of the machine falls on all."""
        rounds = [[contender() for contender in contenders] for _ in range(self.runs)]
        return [list(results) for results in zip(*rounds, strict=True)]

    def _verdict(self, holds: bool) -> str:
        self.short += not holds
        return "holds" if holds else "SHORT"

    def ratio(self, work: str, peer: str, ours: list[float], theirs: list[float], must: float | None) -> None:
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        median = statistics.median(ratios)
        rates = " | ".join(f"{statistics.median(rates):,.0f}" for rates in (ours, theirs))
        verdict = f"{must:g}× {self._verdict(median >= must)}" if must else ""
        print(
            f"| {work} | {peer} | {rates} | {median:.2f}× ({min(ratios):.2f}–{max(ratios):.2f}) | {verdict} |",
            flush=True,
        )

    def figure(self, what: str, value: float, unit: str, most: float | None = None) -> None:
        verdict = f"under {most:g} {self._verdict(value < most)}" if most else ""
        print(f"| {what} | {value:,.{0 if value >= 100 else 2}f} {unit} | {verdict} |", flush=True)


RATIO_HEADING = (
    "\n| work | against | streamfit, rows/s | peer, rows/s | ratio (range) | must |\n|---|---|--:|--:|--:|---|"
)
FIGURE_HEADING = "\n| what | measured | target |\n|---|--:|---|"


def memory_mb(pid: int, which: str = "VmHWM") -> float:
    """Peak resident memory, or with VmRSS the present."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(which)) * 1024 / 1e6
