"""What became of each row of a step: which were answered, which are rejected and why, and the counts."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamfit.engine.join.ledger import Verdict
from streamfit.engine.join.waiting import ON_THE_RECORD, Dropped
from streamfit.engine.models import Models
from streamfit.engine.offsets import with_offsets
from streamfit.engine.output import REASONS, Drift, Output, Rejects, own_offsets
from streamfit.engine.plan import Plan
from streamfit.engine.screening import Screened
from streamfit.features.formula import Formula
from streamfit.features.program import Role
from streamfit.formats.encoding import Encoder
from streamfit.model.guards import GLITCH
from streamfit.model.rows import Outcome, Rows
from streamfit.native.jit import Floats, Ints, kernel
from streamfit.native.records import take
from streamfit.native.texts import Texts
from streamfit.problems import Problem, Reason

_WAIT = "within --label-wait and --label-memory"
_DROPPED = {
    Verdict.EXPIRED: Problem(Reason.EXPIRED, f"no label came {_WAIT}"),
    Verdict.UNMATCHED: Problem(Reason.UNMATCHED, f"no features came for this label {_WAIT}"),
    Verdict.REPLACED: Problem(Reason.DUPLICATE, "a later row with the same id now waits for the label"),
    Verdict.DUPLICATE: Problem(Reason.DUPLICATE, "this id has had a label already; the first one stands"),
    Verdict.SHARED_ID: Problem(Reason.NO_FIELDS, "no features; and it is no late label, since many rows have its id"),
    Verdict.TOO_LATE: Problem(
        Reason.TOO_LATE,
        "the row that this would change is not kept: it has no id, or is older than --label-memory allows",
    ),
    Verdict.FORGOTTEN: Problem(
        Reason.TOO_LATE, "this row may have been learned already: its id is older than --label-memory can remember"
    ),
}
_REFUSED = {
    Outcome.OUTLIER: Problem(
        Reason.OUTLIER,
        "a value is far outside the range seen, and the row is far off the fitted line. It was not learned.",
    ),
    Outcome.GLITCH: Problem(
        Reason.GLITCH, f"a value is over {GLITCH:,.0f} times as far out as any seen. It was not learned."
    ),
    Outcome.NO_MEMORY: Problem(
        Reason.MODEL_MEMORY,
        "the row's new key or level needs memory, and the models fill --model-memory. It was not learned.",
    ),
    Outcome.ORPHAN: Problem(Reason.UNMATCHED, "the model of this label's key has expired or been reset"),
}
_IS_REFUSED = np.isin(np.arange(len(Outcome)), list(_REFUSED))

Waited = tuple[Ints, Texts, Problem]  # rows of the plan that are not the batch's own, their ids, and their problem


def _explained(problem: Problem, formula: Formula, rows: Rows, row: int) -> Problem:
    """With the row's values, which for a late label are in another message."""
    if problem.reason not in (Reason.OUTLIER, Reason.GLITCH):
        return problem
    record = rows.records[row]
    names, values = [formula.target, *formula.value_names], [record.target, *rows.values[row]]
    shown = ", ".join(
        f"{name} = {value:g}" for name, value in list(zip(names, values, strict=True))[: formula.numeric_width][:12]
    )
    return problem._replace(detail=f"{problem.detail} It has {shown}.")


def _refused_targets(formula: Formula, screened: Screened, plan: Plan) -> Iterator[Waited]:
    """Blame the message that brought the target. If it is the one at hand it gets a problem, and keeps its bytes."""
    for outcome, problem in _REFUSED.items():
        chosen = plan.events["outcome"] == outcome
        labels, causes, rows = plan.labels[chosen], plan.causes[chosen], plan.events["row"][chosen]
        for label, row in zip(labels[labels == causes].tolist(), rows[labels == causes].tolist(), strict=True):
            screened.problems[label] = _explained(problem, formula, plan.rows, row)
        came_first, delayed = (labels != causes) & (labels != rows), (labels != causes) & (labels == rows)
        yield labels[came_first], screened.columns.ids[causes[came_first]], problem
        yield labels[delayed], Texts.absent(int(delayed.sum())), problem


def _dropped_rows(screened: Screened, dropped: Dropped) -> Iterator[Waited]:
    for verdict, problem in _DROPPED.items():
        chosen = dropped.verdicts == verdict
        if verdict in ON_THE_RECORD:
            screened.problems.update(dict.fromkeys(dropped.rows[chosen].tolist(), problem))
        else:
            yield dropped.rows[chosen], dropped.ids[chosen], problem


def _drifts(models: Models, plan: Plan) -> list[Drift]:
    rows = take(plan.rows.records, plan.events["row"][plan.events["is_drift"]])
    return list(map(Drift, map(models.key_of, rows["slot"]), own_offsets(rows).tolist(), rows["input"].tolist()))


def output_of(
    models: Models,
    encoder: Encoder,
    screened: Screened,
    plan: Plan,
    dropped: Dropped | None = None,
    parts: Floats | None = None,
) -> Output:
    plan = with_offsets(models.formula, plan)
    formula, events, waited = models.formula, plan.events, list[Waited]()
    is_refused = _IS_REFUSED.take(events["outcome"])
    if is_refused.any():
        waited += _refused_targets(formula, screened, plan)
        events = take(events, np.arange(len(events)))  # a copy, since the journal keeps the plan's
        events["learn"][is_refused] = False
    if dropped:
        waited += _dropped_rows(screened, dropped)
    rejects = [
        Rejects.of_waiting(take(plan.rows.records, rows), ids, problem, formula, encoder)
        for rows, ids, problem in waited
        if len(rows)
    ]
    if screened.problems:
        rejects.append(Rejects.of_batch(screened.columns.batch, screened.problems))
    predicted = events if events["predict"].all() else take(events, events["predict"])
    answered = predicted["row"].copy()
    partial, drifts = screened.has_role(Role.PARTIAL).take(answered), _drifts(models, plan)
    causes = plan.causes
    if plan.labels is not causes:  # some rows may be learned after a delay
        causes = np.where((plan.labels == events["row"]) & (plan.labels != causes), -1, causes)
    return Output(
        formula,
        encoder,
        screened.columns,
        plan.rows,
        events,
        causes,
        answered,
        predicted["learned_rows"],
        partial,
        screened.lagged,
        rejects,
        drifts,
        parts,
    )


@kernel
def _count_present(inputs: Floats, counts: Ints) -> None:
    for j in range(len(inputs)):
        count = 0
        for row in range(inputs.shape[1]):
            count += inputs[j, row] == inputs[j, row]
        counts[j] = count


def counts_of(output: Output) -> Counter[str]:
    """Those that the models don't keep themselves."""
    inputs = output.columns.inputs
    counts = Counter(read=inputs.shape[1], imputed=int(np.count_nonzero(output.partial)))
    for rejects in output.rejects:
        counts["rejected"] += len(rejects.offsets)
        counts.update({f"rejected:{REASONS[code]}": n for code, n in enumerate(np.bincount(rejects.reasons).tolist())})
    _count_present(inputs, present := np.empty(len(inputs), np.int64))
    for (field, _), count in zip(output.formula.schema.inputs, present.tolist(), strict=True):
        counts[f"present:{field}"] = count
    return counts
