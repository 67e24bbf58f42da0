"""Taking turns, and printing what came of it."""

import contextlib
import functools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.support.kafka import Broker

_RATIO_HEADING = (
    "| work | against | streamfit, rows/s | peer, rows/s | ratio (range) | must |\n|---|---|--:|--:|--:|---|"
)
_FIGURE_HEADING = "| what | measured | target |\n|---|--:|---|"


class Bench(contextlib.ExitStack):
    def __init__(self, runs: int, scale: float, only: list[str] | None, warm_up: Callable[["Bench"], None]) -> None:
        """`scale` is of every input's size. `warm_up` is called once the broker has started."""
        super().__init__()
        self.runs, self.scale, self.only = runs, scale, only
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.short, self.heading = 0, ""
        self._broker, self._warm_up = None, warm_up
        self.shared_topic = functools.cache(lambda workload: workload.load(self.broker))

    @property
    def broker(self) -> Broker:
        if not self._broker:
            self._broker = self.enter_context(Broker(self.folder / "broker"))
            self._warm_up(self)
        return self._broker

    def wants(self, *titles: str) -> bool:
        return not self.only or any(text.lower() in title.lower() for text in self.only for title in titles)

    def size(self, count: int) -> int:
        return int(count * self.scale)

    def in_turns(self, *contenders: Callable) -> list[list]:
        """Each contender's results. They alternate, so that a slow spell of the machine falls on all."""
        rounds = [[contender() for contender in contenders] for _ in range(self.runs)]
        return [list(results) for results in zip(*rounds, strict=True)]

    def _verdict(self, holds: bool) -> str:
        self.short += not holds
        return "holds" if holds else "SHORT"

    def _print(self, heading: str, *cells: str) -> None:
        if heading != self.heading:
            self.heading = heading
            print(f"\n{heading}")
        print(f"| {' | '.join(cells)} |", flush=True)

    def ratio(self, work: str, peer: str, ours: list[float], theirs: list[float], must: float | None) -> None:
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        median = statistics.median(ratios)
        rates = (f"{statistics.median(rates):,.0f}" for rates in (ours, theirs))
        verdict = f"{must:.3g}× {self._verdict(median >= must)}" if must else ""
        self._print(_RATIO_HEADING, work, peer, *rates, f"{median:.2f}× ({min(ratios):.2f}–{max(ratios):.2f})", verdict)

    def figure(self, what: str, value: float, unit: str, most: float | None = None) -> None:
        verdict = f"under {most:g} {self._verdict(value < most)}" if most else ""
        self._print(_FIGURE_HEADING, what, f"{value:,.{0 if value >= 100 else 2}f} {unit}", verdict)


def seconds(*command: object, **environment: str) -> float:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started


def memory_mb(pid: int, which: str = "VmHWM") -> float:
    """Peak resident memory, or with VmRSS the present."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(which)) * 1024 / 1e6
