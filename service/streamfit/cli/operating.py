"""`streamfit inspect`, and the commands that steer a running service."""

import logging
import re
import time
from datetime import datetime
from typing import Any

import click

from streamfit.cli.display import print_report
from streamfit.engine.commands import Command
from streamfit.engine.whole import Whole
from streamfit.errors import StreamfitError, UsageError, nearest
from streamfit.settings import seconds
from streamfit.transport.files.saving import check_outputs, save_models
from streamfit.transport.kafka.client import KafkaCluster
from streamfit.transport.kafka.control import Controller, spell_time
from streamfit.transport.kafka.options import Connection, Topics
from streamfit.transport.kafka.state import Viewer

log = logging.getLogger(__name__)


def _known_key(whole: Whole, key: str) -> bytes:
    if not whole.settings.key:
        raise UsageError("--key: this service has one model, since it runs without --key.")
    if key.encode() not in (keys := whole.keys()):
        raise StreamfitError(f"There is no model for the key {key}.{nearest(key, (known.decode() for known in keys))}")
    return key.encode()


def inspect(
    connection: Connection,
    topics: Topics,
    *,
    chosen_key: str | None,
    worst: int | None,
    save: str | None,
    as_json: bool,
    statistics: bool,
) -> None:
    check_outputs([], {"--save": save})
    with KafkaCluster(connection) as cluster:
        viewer = Viewer(cluster, topics)
        viewer.refresh()
    whole = viewer.whole()
    keys = [_known_key(whole, chosen_key)] if chosen_key is not None else whole.worst(worst) if worst else None
    if save:
        save_models(whole.merged(), save)
    print_report(whole, keys, as_json=as_json, statistics=statistics)


def _milliseconds(text: str) -> int:
    if age := re.fullmatch(r"([\d.]+ *[a-z]+)( ago)?", text):
        return int(1000 * (time.time() - seconds("to", age[1])))
    try:
        return round(1000 * datetime.fromisoformat(text).timestamp())
    except ValueError:
        raise UsageError(
            f"--to: expected a time such as 2027-03-01T14:00Z, or an age such as 3h, got {text!r}."
        ) from None


def give(
    action: Any,
    connection: Connection,
    topics: Topics,
    wait: float,
    to: str = "",
    chosen_key: str | None = None,
    everything: bool = False,
) -> None:
    if action == "reset" and bool(chosen_key) == everything:
        raise UsageError("Say what to reset: --key KEY or --all.")
    moment = _milliseconds(to) if action == "rollback" else None
    with KafkaCluster(connection) as cluster:
        controller = Controller(cluster, topics)
        if chosen_key:
            _known_key(controller.viewer.whole(), chosen_key)
        checkpoints = {} if moment is None else controller.checkpoints_at(moment)
        command = Command(action, int(1000 * time.time()), chosen_key, checkpoints)
        obeyed = controller.give(command, wait)
    done = {"pause": "Learning is paused", "resume": "Learning has resumed", "reset": "Reset"}.get(action)
    done = done or f"Rolled back to the checkpoint of {spell_time(min(checkpoints.values()))}"
    click.echo(
        f"{done}."
        if obeyed
        else "The command is stored. Not every partition has obeyed yet; each will when a worker has it."
    )
    if command.replaces_models:
        click.echo(f"To undo: streamfit rollback --name {topics.service} --to {spell_time(command.at)}")
