"""The gauges of a node, worked out from its models when somebody looks."""

import time
from typing import Any

import numpy as np

from streamfit.engine.models import SHARED, Models
from streamfit.engine.node import Node
from streamfit.engine.report import published_report
from streamfit.model.bank import copy_models
from streamfit.model.ladder import rates_in_use
from streamfit.monitor.notices import unseen_fields

Figures = dict[str, Any]


def _refit_seconds(models: Models) -> float:
    """Refits run inside a kernel, which reads no clock, so one is timed here on a copy."""
    slot = int(models.bank.head["rows"].argmax())
    copy = Models(models.settings, models.formula, models.levels.blocks)
    copy_models(models.bank, slot, copy.bank, 0)
    copy.bank.others[0] = models.bank.others[slot]
    started = time.perf_counter()
    copy.refit(0)
    return time.perf_counter() - started


def figures_of(node: Node) -> Figures:
    """With keys, the figures are of this worker's models together, and `model` is the one with the most rows."""
    tasks, whole = list(node.tasks.values()), node.whole
    busiest = max((task.models for task in tasks), key=lambda models: models.bank.head["rows"].max())
    figures: Figures = {
        "recent": published_report(sum(task.models.rules["scores"][0] for task in tasks))["recent"],  # type: ignore[arg-type]
        "waiting": sum(len(task.waiting) for task in tasks),
        "paused": bool(busiest.rules["paused"][0]),
        "unseen": unseen_fields(tasks),
        "refit_seconds": _refit_seconds(busiest),
    }
    if not node.settings.key:
        model = whole.model_report(SHARED)
        shared = "cost", "r_squared", "learning_rate", "rows", "condition_number"
        return figures | {name: model[name] for name in shared} | {"model": model, "models": 1}

    rows = count = 0
    squares = weights = rates = 0.0
    for task in tasks:
        slots, bank = np.array(list(task.models.slots.values())[1:], np.int64), task.models.bank
        squares, weights = squares + bank.triangle[slots, -1, -1].sum(), weights + bank.triangle[slots, 0, 0].sum()
        rates += rates_in_use(bank.head[["losses"]][slots], task.models.rules[0]).sum()
        rows, count = rows + int(bank.head["rows"][slots].sum()), count + len(slots)
    key = busiest.keys[1 + int(busiest.bank.head["rows"][1:].argmax())] if len(busiest.slots) > 1 else None
    return figures | {
        "cost": float(squares / (2 * weights)) if weights else None,
        "learning_rate": float(rates / count) if count else None,
        "rows": rows,
        "models": count,
        "model": whole.model_report(key) if key else None,
    }
