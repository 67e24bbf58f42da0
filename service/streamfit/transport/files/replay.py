"""A file through the engine."""

import contextlib
import itertools
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from streamfit.engine.output import Output
from streamfit.engine.screening import Screened
from streamfit.engine.task import Task
from streamfit.errors import StreamfitError
from streamfit.formats.cells import Batch
from streamfit.formats.columns import decode_for_each
from streamfit.formats.schema import Schema
from streamfit.problems import Reason
from streamfit.transport.files.date_order import learn_date_orders
from streamfit.transport.files.look_alikes import LookAlikes
from streamfit.transport.files.sources import Source

Item = TypeVar("Item")
_ITEMS_AHEAD = 2  # since some take longer than others, such as the first of a row group


def ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, made on another thread while earlier ones are in use."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, items, None) for _ in range(_ITEMS_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _decoded(batches: Iterator[Batch], wanted: Schema, tasks: list[Task]) -> Iterator[list[tuple[int, Screened]]]:
    schemas, step_rows = [task.formula.schema for task in tasks], min(task.step_rows for task in tasks)
    for number, batch in enumerate(batches):
        if number == 0:
            learn_date_orders(batch, wanted)
        steps = len(batch) // step_rows or min(len(batch), 1)
        pieces = (batch.cut(slice(i * len(batch) // steps, (i + 1) * len(batch) // steps)) for i in range(steps))
        decoded = (pair for piece in pieces for pair in enumerate(decode_for_each(piece, wanted, schemas)))
        yield [(index, tasks[index].screen(columns)) for index, columns in decoded]


def replay(source: Source, tasks: list[Task]) -> Iterator[tuple[int, Output]]:
    """One pass over the source, and one decoding, for all the tasks. Each output comes with its task's index."""
    wanted, look_alikes = Schema.union([task.formula.schema for task in tasks]), LookAlikes()
    if tasks[0].models.history:  # a saved model may be asked for predictions alone
        wanted.required = [field for field in wanted.required if field not in tasks[0].formula.target_fields]

    with contextlib.closing(ahead(_decoded(source.batches(wanted), wanted, tasks))) as batches:
        for index, screened in itertools.chain.from_iterable(batches):
            columns = screened.columns
            for row, problem in columns.problems.items():
                # Rejecting just these rows would fit the model to the second half of each month.
                if problem.reason == Reason.AMBIGUOUS_DATE:
                    raise StreamfitError(f"Record {columns.batch.envelope.offsets[row]}: {problem.detail}")
            for place, levels in columns.words.items():
                look_alikes.note(tasks[index].formula.schema.inputs[place].field, levels)
            yield from ((index, output) for output in tasks[index].feed(screened))
    yield from ((index, last) for index, task in enumerate(tasks) if (last := task.finish()))
