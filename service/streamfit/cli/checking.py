"""`streamfit check`: each thing that `run` needs, tried without writing anything."""

from collections.abc import Callable, Iterator

import click

from streamfit.cli.completing import completed_for_service
from streamfit.cli.logs import printable
from streamfit.cli.starting import checked_settings, compile_once, initial_models
from streamfit.cli.wires import wire_of
from streamfit.errors import StreamfitError
from streamfit.features.completion import without_dot
from streamfit.monitor.notices import unseen_fields, unseen_messages
from streamfit.monitor.options import Serving
from streamfit.node.node import Node
from streamfit.settings import ModelSettings
from streamfit.transport.kafka.admin import probing
from streamfit.transport.kafka.admin.probing import FAIL, NOTE, OK, Finding
from streamfit.transport.kafka.client.cluster import KafkaCluster
from streamfit.transport.kafka.options import Connection, Running, Topics
from streamfit.transport.kafka.store.manifest import find_manifest
from streamfit.transport.kafka.wire import Wire
from streamfit.transport.registry.options import RegistryOptions


def _state(cluster: KafkaCluster, topics: Topics, settings: ModelSettings, running: Running) -> Iterator[Finding]:
    if manifest := find_manifest(cluster, topics):
        manifest.check(topics, settings)
        manifest.check_input(cluster)
        yield OK, "The saved state fits these settings, and will be resumed."
    elif initial_models(running.init, settings):
        yield OK, f"There is no saved state yet, and {running.init} fits these settings."


def _sample(cluster: KafkaCluster, topics: Topics, settings: ModelSettings, wire: Wire) -> Iterator[Finding]:
    if reached := wire.check():
        yield OK, reached
    compile_once()
    node = Node.alone(settings)
    task = node.tasks[0]
    counts = [cluster.partitions(topic) for topic in topics.inputs]
    node.formula.check_partitions(sum(counts))
    task.needs_kafka_key = bool(settings.key) and max(counts) > 1
    sample = map(wire.readable, probing.sample(cluster, topics))
    outputs = [output for messages in sample for output in node.step(0, messages)]
    if not outputs:
        yield NOTE, f"There are no messages yet in {' or '.join(topics.inputs)}, so the formula was not tried."
        return
    counters = task.counters
    usable = 2 * counters["rejected"] < counters["read"]
    outcomes = ", ".join(f"{counters[name]:,} {name}" for name in ("predicted", "learned", "imputed", "rejected"))
    yield OK if usable else FAIL, f"Of {counters['read']:,} recent messages: {outcomes}."
    problems = (some.problem(row) for output in outputs for some in output.rejects for row in range(len(some.offsets)))
    for reason, detail in dict(problems).items():
        yield NOTE, f"{counters[f'rejected:{reason}']:,} rejected as {reason}, such as: {detail}"
    for field, message in unseen_messages(unseen_fields([task]), outputs[0]):
        may_come_late = field in task.formula.target_fields and len(task.waiting) > 0
        yield NOTE if may_come_late else FAIL, message


def check(
    formula: str,
    settings: Callable[[str], ModelSettings],
    connection: Connection,
    topics: Topics,
    running: Running,
    registry: RegistryOptions,
    serving: Serving,
) -> None:
    """It takes the options of `run`, so that one command line serves both."""
    chosen, failures = checked_settings(formula, settings, topics), 0
    with KafkaCluster(connection) as cluster:
        click.echo(f"{OK:5} Connected to {connection.brokers} over {connection.protocol}.")
        cluster.check_version()
        wire = wire_of(registry, topics)
        chosen = completed_for_service(chosen, cluster, topics, running, wire) or without_dot(chosen)
        steps = [
            probing.check_topics(cluster, topics, running, chosen),
            probing.check_rights(cluster, topics),
            _state(cluster, topics, chosen, running),
            _sample(cluster, topics, chosen, wire),
        ]
        for step in steps:
            findings: list[Finding] = []
            try:
                findings.extend(step)
            except StreamfitError as error:
                findings.append((FAIL, str(error)))
            for verdict, text in findings:
                click.echo(f"{verdict:5} " + "\n      ".join(map(printable, text.split("\n"))))
                failures += verdict == FAIL
    if failures:
        raise StreamfitError(f"{failures} of the checks failed.")
