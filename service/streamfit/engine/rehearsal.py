"""A few made-up rows through a throwaway task, so that kernels are compiled before any deadline is running."""

import numpy as np
import orjson

from streamfit.codec.cells import Envelope
from streamfit.codec.messages import Messages
from streamfit.engine.node import Node
from streamfit.settings import ModelSettings
from streamfit.texts import Texts


def rehearse(settings: ModelSettings) -> None:
    node = Node.alone(settings)
    row = dict.fromkeys(node.formula.schema.fields, 1)
    rows = [row, row | dict.fromkeys(node.formula.target_fields), {}]  # one to learn, one to wait and one to reject
    messages = Messages(Texts.of([orjson.dumps(row) for row in rows]), Envelope(np.arange(len(rows))))
    for output in node.step(0, messages):
        output.predictions("", 0)
    node.whole.report()
