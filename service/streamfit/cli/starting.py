"""What commands that run a model have in common."""

import contextlib
import ctypes
import gc
import logging
import platform
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from streamfit.cli import warm_up
from streamfit.engine.models import Models
from streamfit.errors import UsageError
from streamfit.features.completion import without_dot
from streamfit.features.formula import Formula
from streamfit.model.online import process
from streamfit.native.jit import awaits_compiling
from streamfit.reporting.narrowing import is_within, narrowed
from streamfit.settings import ModelSettings
from streamfit.state import model_file
from streamfit.transport.files.saving import load_models
from streamfit.transport.kafka.options import Topics

log = logging.getLogger(__name__)


def compile_once() -> None:
    """On the first run on a machine, say so, and compile in two other processes, where the compiler's memory stays."""
    if awaits_compiling(process):
        log.info("Compiling for this machine. This takes some seconds, and is kept for next time.")
        with contextlib.ExitStack() as stack:
            for half in (warm_up.compile_model, warm_up.compile_the_rest):
                command = [
                    sys.executable,
                    "-P",
                    "-c",
                    f"import gc, {warm_up.__name__} as r; gc.disable(); r.{half.__name__}()",
                ]
                stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL))


def _keep_freed_memory() -> None:
    """Each batch allocates a few megabytes. glibc would hand them back each time, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for parameter, value in ((trim_threshold, 32 << 20), (mmap_threshold, 12 << 20), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(parameter, value)


_keep_freed_memory()


def give_back_memory() -> None:
    """After a restore, whose passing needs would otherwise stay with the process for good."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def checked_settings(formula: str, settings: Callable[[str], ModelSettings], topics: Topics) -> ModelSettings:
    """Everything that can be refused without a broker."""
    if not topics.input:
        raise UsageError("Name the topic to read with --input.")
    chosen = settings(formula)
    Formula(without_dot(chosen))
    return chosen


def initial_models(path: str | None, settings: ModelSettings) -> Models | None:
    if not path:
        return None
    models = load_models(path)
    wanted = Formula(settings)
    if wanted.signature != models.formula.signature and is_within(wanted, models.formula):
        models = narrowed(models, replace(models.settings, formula=settings.formula, valid=settings.valid))
    model_file.check_same_shape(
        models.settings, settings, path, "Use the saved settings, or replay the history with the new ones."
    )
    return models


@contextlib.contextmanager
def stop_signals() -> Iterator[Callable[[], bool]]:
    """SIGTERM and Ctrl-C ask for a clean stop. A second one is not waited on."""
    asked = threading.Event()

    def ask(number: int, _frame: Any) -> None:
        asked.set()
        signal.signal(number, signal.SIG_DFL)

    usual = {number: signal.signal(number, ask) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield asked.is_set
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
