"""Each published prediction once its target is known, for subscribers who would otherwise have to join the two."""

from typing import NamedTuple

import numpy as np

from streamfit.engine.models import Models
from streamfit.engine.output import Output
from streamfit.formats.encoding import Values
from streamfit.model.rows import Outcome, Row
from streamfit.native.jit import Ints
from streamfit.native.records import RecordArray, take
from streamfit.native.texts import Texts


class Scores(NamedTuple):
    records: Ints  # of the batch: for each score, the later of its row and its label
    values: Texts
    rows: RecordArray[Row]  # that were predicted


def scores_of(output: Output, models: Models, name: str, partition: int, *, only_anomalies: bool) -> Scores:
    """An outlier has one too, though it counts in no metric."""
    events = output.events
    rows = take(output.rows.records, events["row"])
    is_anomaly = (rows["target"] < rows["lower"]) | (rows["target"] > rows["upper"])
    met_target = (events["outcome"] != Outcome.NO_TARGET.value) & (events["outcome"] != Outcome.ORPHAN.value)
    chosen = np.flatnonzero(met_target & ~np.isnan(rows["prediction"]) & (is_anomaly | (not only_anomalies)))
    rows, records = take(rows, chosen), output.records_with_id[chosen]

    fields: dict[str, Values] = {"id": output.ids(records), **output.positions(rows, partition)}
    fields |= {field: rows[field] for field in ("prediction", "lower", "upper")}
    fields["model"] = name
    if models.settings.key:
        slots, codes = np.unique(rows["slot"], return_inverse=True)
        fields["key"] = Texts.of([models.key_of(slot) for slot in slots.tolist()])[codes]
    fields |= {"actual": rows["target"], "residual": rows["target"] - rows["prediction"], "anomaly": is_anomaly[chosen]}
    fields |= output.passed(records)
    return Scores(records, output.encoder(len(chosen), fields), rows)
