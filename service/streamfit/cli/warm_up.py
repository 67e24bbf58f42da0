"""Made-up rows through a throwaway task, so that kernels are compiled before any deadline is running."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from streamfit.formats.cells import Envelope
from streamfit.formats.headers import header
from streamfit.formats.json.objects import numbers_as_json
from streamfit.formats.messages import Messages
from streamfit.model.rows import Rows, new_events
from streamfit.native.texts import Texts, read_only
from streamfit.node.node import Node
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.client import record_batches
from streamfit.transport.kafka.client.checksums import all_match
from streamfit.transport.kafka.client.passed_headers import PassedHeaders


def _through_a_task(rows: Sequence[dict[str, Any]]) -> None:
    node = Node.alone(ModelSettings("y ~ x", key="k"))
    messages = Messages(Texts.of([orjson.dumps(row) for row in rows]), Envelope(np.arange(len(rows))))
    for output in node.step(0, messages):
        output.predictions("", 0)
    node.global_model.model_report(b"")


def compile_model() -> None:
    """The kernel that learns, and enough small ones to make up half of all compiling."""
    task = Node.alone(ModelSettings("y ~ 1")).tasks[0]
    task.models.process(Rows.blank(1, 0, 0), new_events(np.arange(1), predict=False, learn=False))
    header(Texts.absent(0), "")
    all_match(Texts.absent(0), np.empty(0, np.int64))
    PassedHeaders([]).of(record_batches.encode_headers({"reason": Texts.absent(0)}))
    record_batches.split(*record_batches.find_batches(read_only(b"")))


def compile_the_rest() -> None:
    Node.alone(ModelSettings("y ~ 1")).tasks[0].models.compile_separate_kernels()  # first, as the other half needs them
    numbers_as_json(np.zeros(1))
    _through_a_task([{"id": 1, "y": 1}, {}])  # no row for a model, whose kernel the other half is compiling


def compile_lags() -> None:
    """Only a formula with lags needs these kernels."""
    node = Node.alone(ModelSettings("y ~ lag(y, 1)"))
    list(node.step(0, Messages(Texts.of([b'{"y": 1}']), Envelope(np.arange(1)))))
    node.global_model.merged()


def load_kernels() -> None:
    PassedHeaders([]).of(Texts.absent(0))
    all_match(Texts.absent(0), np.empty(0, np.int64))
    _through_a_task([{"x": 1, "y": 1, "k": 1}, {"x": 1, "id": 1, "k": 1}, {}])
