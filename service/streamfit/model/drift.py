"""River's Page-Hinkley test on the log of each block's mean absolute error, which has no units."""

import functools
import math
from typing import Any

from streamfit.jit import Ints, Records

_MARGIN = 0.25  # errors may rise by 28% and be called noise
_THRESHOLD = 1.2  # one block with errors 4.3 times the usual is enough; a doubling takes three


@functools.cache
def _river() -> Any:
    # River's import takes over half a second, which the first predictions shouldn't wait for.
    from river import drift, stats

    return drift.PageHinkley, stats.Mean


def new_detector() -> Any:
    return _river()[0](min_instances=3, delta=_MARGIN, threshold=_THRESHOLD, mode="up")


def _detector_from(state: list[float]) -> Any:
    # Snapshots hold no pickles, so the detector's four numbers are moved by hand.
    detector = new_detector()
    if state[0]:
        detector._x_mean = _river()[1]._from_state(state[0], state[1])
        detector._sum_increase, detector._min_increase = state[2:]
    return detector


def detect_drift(heads: Records, slots: Ints, errors: list[float]) -> list[int]:
    """Show each block's error to its model's detector. Returns the positions of those that set one off."""
    states, detectors, found = heads["detector"], dict[int, Any](), []
    for position, (slot, error) in enumerate(zip(slots.tolist(), errors, strict=True)):
        if slot not in detectors:
            detectors[slot] = _detector_from(states[slot].tolist())
        if error > 0:
            detectors[slot].update(math.log(error))
        if detectors[slot].drift_detected:
            detectors[slot] = new_detector()
            found.append(position)
    for slot, detector in detectors.items():
        states[slot] = detector._x_mean.n, detector._x_mean.get(), detector._sum_increase, detector._min_increase
    return found
