"""The gauges of a node, worked out from its models when somebody looks."""

import time
from typing import Any

import numpy as np

from streamfit.engine.models import SHARED, Models
from streamfit.engine.output import Output
from streamfit.monitor.notices import unseen_fields
from streamfit.node.node import Node
from streamfit.reporting.report import published_report

Figures = dict[str, Any]


def _refit_seconds(models: Models) -> float:
    """Refits run inside a kernel, which reads no clock, so one is timed here on a copy."""
    refit = models.trial_refit()
    started = time.perf_counter()
    refit()
    return time.perf_counter() - started


def count_late_labels(output: Output) -> int:
    """Of a step's records, those with an id and a target but no feature."""
    columns, formula = output.columns, output.formula
    if len(output.answered) == len(columns.batch):
        return 0
    fields, missing = [field for field, _ in formula.schema.inputs], np.isnan(columns.inputs)
    is_label = columns.ids.present & missing[np.isin(fields, formula.features)].all(axis=0)
    is_label &= ~missing[np.isin(fields, formula.target_fields)].any(axis=0)
    is_label[output.answered] = False
    return int(is_label.sum())


def figures_of(node: Node) -> Figures:
    """With keys, the figures are of this worker's models together, and there is no `model`."""
    tasks, global_model = list(node.tasks.values()), node.global_model
    busiest = max((task.models for task in tasks), key=lambda models: models.busiest_rows)
    figures: Figures = {
        "recent": published_report(np.sum([task.models.scores for task in tasks], axis=0))["recent"],
        "waiting": sum(len(task.waiting) for task in tasks),
        "paused": busiest.paused,
        "unseen": unseen_fields(tasks),
        "refit_seconds": _refit_seconds(busiest),
    }
    if not node.settings.key:
        model = global_model.model_report(SHARED)
        shared = "cost", "r_squared", "learning_rate", "rows", "condition_number"
        return figures | {name: model[name] for name in shared} | {"model": model, "models": 1}

    overviews = [task.models.overview() for task in tasks]
    count, weights = sum(each.models for each in overviews), sum(each.weights for each in overviews)
    return figures | {
        "cost": sum(each.residual_squares for each in overviews) / (2 * weights) if weights else None,
        "learning_rate": sum(each.learning_rates for each in overviews) / count if count else None,
        "rows": sum(each.rows for each in overviews),
        "models": count,
    }
