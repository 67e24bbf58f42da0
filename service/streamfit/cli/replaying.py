"""`streamfit replay`."""

import contextlib
import importlib
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO

from streamfit.cli.completing import completed_from_file, completed_from_model
from streamfit.cli.display import print_report, progress_bar
from streamfit.cli.starting import compile_once, initial_models
from streamfit.engine.join.delay import Delay
from streamfit.engine.lags.filling import check_delay
from streamfit.engine.models import Models
from streamfit.engine.output import Output
from streamfit.engine.scored import scores_of
from streamfit.engine.task import Task
from streamfit.errors import StreamfitError, UsageError
from streamfit.features.completion import without_dot
from streamfit.features.formula import Formula
from streamfit.monitor.notices import Notices, unseen_fields, unseen_messages
from streamfit.node.node import Node
from streamfit.problems import Reason
from streamfit.settings import ModelSettings, span
from streamfit.transport.files import replay as files
from streamfit.transport.files.header import MissingFieldError
from streamfit.transport.files.options import FileOptions
from streamfit.transport.files.records import record_file
from streamfit.transport.files.saving import check_outputs, is_standard_output, save_models, writing
from streamfit.transport.files.sources import Source

log = logging.getLogger(__name__)
_LONG_RUN_STEPS = 4  # a shorter run would end before an import in the background did


def backtest_node(settings: ModelSettings, delay: str | None, history: Models | None = None) -> Node:
    lateness = span("delay", delay)
    for flag, timed in (
        ("--delay", lateness.timed),
        ("--half-life", settings.forgetting.timed),
        ("--key-ttl", settings.key_ttl),
    ):
        if timed and not settings.time:
            raise UsageError(f"{flag} as a duration needs --time FIELD, since a file has no timestamps of its own.")
    check_delay(Formula(settings), lateness)  # a mistake should not wait for the compiler
    compile_once()
    node = Node.alone(settings, history)
    if lateness.length:
        node.tasks[0].delay = Delay(lateness)
    return node


@contextlib.contextmanager
def pointing_at(*formulas: Formula) -> Iterator[None]:
    """Show where in the formula a field is that the file lacks."""
    try:
        yield
    except MissingFieldError as error:
        formula = next((formula for formula in formulas if error.field in formula.places), formulas[0])
        raise StreamfitError(formula.pointed(error.field, str(error))) from None


def check_learned(task: Task, source: Source, first: Output | None) -> None:
    """A run that taught the model nothing has failed, unless it only served a saved model."""
    if first is None:
        raise StreamfitError(f"{source.name} holds no records.")
    counters, unseen = task.counters, unseen_fields([task])
    if task.models.history:
        unseen = [field for field in unseen if field in task.formula.features]
    if counters["learned"] or (task.models.history and counters["predicted"] and not unseen):
        return
    problem = first.rejects[-1].problem(0) if first.rejects else None
    if counters["rejected"] == counters["read"] and (
        len(unseen) != 1 or (problem and problem.reason != Reason.NO_FIELDS)
    ):
        reason = problem.detail if problem else "see the rejects"
        raise StreamfitError(f"All {counters['read']:,} records were rejected. The first: {reason}")
    for field, message in unseen_messages(unseen, first):
        raise StreamfitError(task.formula.pointed(field, message))
    raise StreamfitError(
        f"None of the {counters['read']:,} records could be learned: each lacked a field or was rejected."
    )


def _opened(path: str | None, stack: contextlib.ExitStack) -> IO[bytes] | None:
    if path == "-":
        return sys.stdout.buffer
    return stack.enter_context(writing(path)) if path else None


def _prepare_to_report() -> None:
    """Do the report's slow import now, on another thread, while kernels keep this one busy."""
    threading.Thread(target=importlib.import_module, args=["scipy.special"]).start()


def replay(
    file: str,
    formula: str,
    settings: Callable[[str], ModelSettings],
    reading: FileOptions,
    *,
    predictions: str | None,
    scores: str | None,
    rejects: str | None,
    delay: str | None,
    save: str | None,
    plot: str | None,
    init: str | None,
    output_format: str,
    name: str,
    as_json: bool,
    statistics: bool,
) -> None:
    Formula(without_dot(chosen := settings(formula)))
    source, notices, first = Source(file, reading), Notices(), None
    chosen = completed_from_file(completed_from_model(chosen, init), source)
    node = backtest_node(chosen, delay, initial_models(init, chosen))
    outputs = {"--predictions": predictions, "--scores": scores, "--rejects": rejects, "--save": save, "--plot": plot}
    check_outputs(source.paths, outputs, init)
    if plot:
        from streamfit.cli.backtest_plot import BacktestPlot  # matplotlib is slow to import

        drawing = BacktestPlot(plot, node.tasks[0])
    with contextlib.ExitStack() as stack, pointing_at(node.formula):
        answers, scored = (
            record_file(opened, output_format, record_name) if (opened := _opened(path, stack)) else None
            for path, record_name in ((predictions, "Prediction"), (scores, "Score"))
        )
        refusals = _opened(rejects, stack)
        advance = stack.enter_context(progress_bar(source.size))
        for step, (_, output) in enumerate(files.replay(source, [node.tasks[0]])):
            if step == _LONG_RUN_STEPS:
                _prepare_to_report()
            first = first or output
            if answers:
                answers.write(output.encoded_by(answers.encoder).predictions(name, 0))
            if scored:
                models = node.tasks[0].models
                scored.write(scores_of(output.encoded_by(scored.encoder), models, name, 0, only_anomalies=False).values)
            for some in output.rejects if refusals else ():
                refusals.write(some.encoded(output.encoder).data.data)  # type: ignore[union-attr]
            if plot:
                drawing.note(output)
            notices.output(None, output)
            advance(source.position, len(output.columns.batch))
        notices.flush(everything=True)
        check_learned(node.tasks[0], source, first)
        if save:
            save_models(node.global_model.merged(), save)
    if plot:
        drawing.save()
    if failed := node.tasks[0].counters["failed_refits"]:
        log.warning(
            "%s refits were dropped, because the cost rose in gradient descent. Lower --refit-rate.", f"{failed:,}"
        )
    if "-" not in (predictions, scores, rejects) and not any(map(is_standard_output, outputs.values())):
        print_report(node.global_model, None, as_json=as_json, statistics=statistics)
