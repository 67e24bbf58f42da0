"""The commands and their options. The work is done in the modules beside this one."""

import atexit
import functools
import gc
import io
import os
import sys
from typing import Any

import click

from streamfit.cli.logs import say_failure
from streamfit.cli.options import Decorator, common, flag_only, group_of, option
from streamfit.errors import StreamfitError, UsageError
from streamfit.monitor.options import Serving
from streamfit.settings import ModelSettings
from streamfit.transport.files.options import FileOptions
from streamfit.transport.kafka.options import Connection, Running, Topics
from streamfit.transport.registry.options import OUTPUT_FORMATS, RegistryOptions


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


_formula = click.argument("formula", envvar="STREAMFIT_FORMULA")
_model = group_of("settings", ModelSettings)
_files = group_of("reading", FileOptions)
_connection = group_of("connection", Connection)
_service = _together(
    _formula,
    _connection,
    group_of("topics", Topics),
    group_of("running", Running),
    group_of("registry", RegistryOptions),
    _model,
    group_of("serving", Serving),
)
_for_workers = "labels", "publish_scores", "scores_topic", "rejects_topic", "models_topic"
_state_topics = group_of("topics", Topics, without=(*_for_workers, "predictions_topic"))
_json = option("--json", "Print the report as JSON.", is_flag=True, names=["as_json"])
_statistics = option("--statistics", "Add ΦᵀΦ and Φᵀy to the report.", is_flag=True)
_save = option("--save", "Write the model to this file.", metavar="FILE")
_delay = option("--delay", "Backtest: each target becomes known this late.", metavar="ROWS|DURATION")
_wait = option(
    "--wait", "Seconds to wait for the workers to obey.", type=click.FloatRange(0), default=30.0, show_default=True
)
_positive = click.FloatRange(0, min_open=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="streamfit")
def cli() -> None:
    """Streaming linear regression: predict, publish, learn, and refit exactly.

    Every option can also come from a STREAMFIT_* variable or from a --config file.
    """


@cli.command()
@option("--dataset", "A real data set that River ships, in place of simulated house prices.", metavar="NAME")
@option("--rows", "Stop after this many rows.  [default: 30000, or the whole data set]", type=click.IntRange(1))
@option("--rate", "Rows a second.  [default: 500, or 50 for a data set]", type=_positive)
@option("--emit", "Only print the messages as JSON Lines, without end unless --rows is given.", is_flag=True)
@group_of("serving", Serving)
@common
def demo(**values: Any) -> None:
    """Learn from a sample stream, with a live page and no broker."""
    from streamfit.cli import demo

    demo.demo(**values)


@cli.command()
@_service
@common
def run(**values: Any) -> None:
    """Serve Kafka topics, exactly once.

    FORMULA is as in R: 'price ~ size + poly(age, 2) + C(city)'.
    """
    from streamfit.cli import service

    service.run(**values)


@cli.command()
@click.argument("file")
@_formula
@option("--predictions", "Write predictions here.", metavar="FILE")
@option("--scores", "Write each prediction with its target here.", metavar="FILE")
@option("--output-format", "JSON Lines, or an Avro container file.", type=click.Choice(OUTPUT_FORMATS), default="json")
@option("--rejects", "Write rejected records here.", metavar="FILE")
@_delay
@_save
@option("--plot", "Draw predictions, errors and the learned curves into this PNG, SVG or PDF.", metavar="FILE")
@option("--init", "Begin from a saved model.", metavar="FILE")
@option("--name", "The model's name in each prediction.", default="replay")
@_json
@_statistics
@_model
@_files
@common
def replay(**values: Any) -> None:
    """Run a file through the same engine, and report the fit.

    FILE is CSV, JSON Lines, Parquet or Avro, gzipped or not; a quoted pattern; or - for standard input.
    """
    from streamfit.cli import replaying

    replaying.replay(**values)


@cli.command()
@click.argument("file")
@click.argument("formulas", nargs=-1, required=True)
@option("--degrees", "Sweep a polynomial in the formula's first term.", metavar="LO..HI")
@option("--holdout", "Score each final fit, and what it would serve, on this file.", metavar="FILE")
@option("--plot", "Draw the curves into this PNG, SVG or PDF.", metavar="FILE")
@option("--baseline/--no-baseline", "Add what River's LinearRegression would do.", default=True)
@_delay
@_json
@_model
@_files
@common
def compare(**values: Any) -> None:
    """Fit several formulas in one pass, and show their costs."""
    from streamfit.cli import comparing

    comparing.compare(**values)


@cli.command()
@click.argument("models", nargs=-1, required=True)
@option("--save", "Write the merged model to this file.", metavar="FILE", required=True)
@_json
@_statistics
@common
def merge(**values: Any) -> None:
    """Merge saved models into the exact fit of all their rows.

    MODELS are files from --save, with the same formula, that have learned different rows.
    """
    from streamfit.cli import merging

    merging.merge(**values)


@cli.command()
@click.argument("file")
@option("--topic", "The topic to write; made if absent.", required=True, metavar="TOPIC")
@option("--key", "The field that becomes each record's Kafka key.", metavar="FIELD")
@option("--rate", "At most this many records a second.", type=_positive)
@_connection
@_files
@common
def send(**values: Any) -> None:
    """Send a file's rows to a topic as JSON messages."""
    from streamfit.cli import service

    service.send(**values)


@cli.command()
# Not read from the environment or a config file, where `key` names a field.
@flag_only("--key", "chosen_key", metavar="KEY", help="Show only this key's model.")
@option("--worst", "Show the N keys with the largest recent errors.", type=click.IntRange(1), metavar="N")
@flag_only("--against", metavar="NAME", help="Compare the predictions with those of this other service.")
@option("--last", "With --against: how many of the latest predictions.", type=click.IntRange(1), default=200_000)
@_save
@_json
@_statistics
@_connection
@group_of("topics", Topics, without=_for_workers)
@group_of("registry", RegistryOptions, without=("output_format",))
@common
def inspect(**values: Any) -> None:
    """Report a service's exact fit, from its committed state."""
    from streamfit.cli import operating

    operating.inspect(**values)


@cli.command()
@_service
@common
def check(**values: Any) -> None:
    """Try the settings of `run` without changing anything."""
    from streamfit.cli import checking

    checking.check(**values)


def _control(action: str, summary: str, *own: Decorator) -> None:
    def give(**values: Any) -> None:
        from streamfit.cli import operating

        operating.give(action, **values)

    cli.command(action, help=summary)(_together(*own, _wait, _connection, _state_topics, common)(give))


_control("pause", "Stop learning; predictions go on.")
_control("resume", "Start learning again.")
_control(
    "rollback",
    "Return the models to a checkpoint.",
    flag_only(
        "--to", required=True, metavar="TIME", help="An ISO time, local unless it has a zone; or an age such as 3h."
    ),
)
_control(
    "reset",
    "Start one key's model, or all models, afresh.",
    flag_only("--key", "chosen_key", metavar="KEY", help="The key to reset."),
    flag_only("--all", "everything", is_flag=True, help="Reset every model."),
)


def main() -> None:
    # Our solves are small, and BLAS's idle threads spin on the core that reads the input.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal that lacks Φ or ² still gets its report
    try:
        cli(prog_name="streamfit")
    except StreamfitError as error:
        say_failure(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        say_failure(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
    finally:
        atexit.register(gc.freeze)  # or leaving would take longer than a small replay
