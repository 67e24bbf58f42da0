"""`streamfit run` and `streamfit send`."""

import functools
import gc
import logging
import time
from collections.abc import Callable

from streamfit.cli.completing import as_started, completed_for_service
from streamfit.cli.display import progress_bar
from streamfit.cli.starting import checked_settings, compile_once, give_back_memory, initial_models, stop_signals
from streamfit.cli.warm_up import compile_lags, load_kernels
from streamfit.cli.wires import wire_of
from streamfit.errors import StreamfitError
from streamfit.features.completion import without_dot
from streamfit.features.formula import Formula
from streamfit.monitor.options import Serving
from streamfit.monitor.server import serve
from streamfit.monitor.status import Status
from streamfit.settings import ModelSettings
from streamfit.transport.files.options import FileOptions
from streamfit.transport.files.sources import Source
from streamfit.transport.kafka.admin import sending
from streamfit.transport.kafka.admin.topics import check_partition_counts, prepare_topics
from streamfit.transport.kafka.admin.watching import read_service
from streamfit.transport.kafka.client.cluster import KafkaCluster
from streamfit.transport.kafka.options import Connection, Running, Topics, check_name
from streamfit.transport.kafka.store.manifest import establish
from streamfit.transport.kafka.wire import UnavailableError
from streamfit.transport.kafka.worker.loop import work
from streamfit.transport.kafka.worker.service import Service
from streamfit.transport.registry.options import RegistryOptions

log = logging.getLogger(__name__)


def run(
    formula: str,
    settings: Callable[[str], ModelSettings],
    connection: Connection,
    topics: Topics,
    running: Running,
    registry: RegistryOptions,
    serving: Serving,
) -> None:
    written, status = checked_settings(formula, settings, topics), Status(topics.service, formula, topics.sources)
    wire = wire_of(registry, topics)
    server = serve(status, serving, lambda: read_service(connection, topics))
    with stop_signals() as stopping, server as address, KafkaCluster(connection) as cluster:
        cluster.check_version()
        check_partition_counts(cluster, topics, written)
        prepare = functools.partial(prepare_topics, cluster, topics, running)
        prepare()
        Formula(without_dot(written)).check_partitions(sum(map(cluster.partitions, topics.inputs)))
        while True:
            try:
                if chosen := completed_for_service(written, cluster, topics, running, wire):
                    break
                cause = f"There are no records yet in {' or '.join(topics.inputs)}, to tell what the dot stands for."
            except UnavailableError as error:
                cause = str(error)
            if cause != status.trouble:
                status.troubled(cause)
                log.info("%s Waiting.", cause)
            if stopping():
                return
            time.sleep(1)
        status.troubled(None)
        state = cluster.topics([topics.own["state"]]).get(topics.own["state"])
        initial = functools.partial(initial_models, running.init, chosen)
        manifest = establish(cluster, topics, chosen, running, initial)
        chosen = as_started(written, chosen, manifest)
        status.formula = chosen.formula
        manifest.check(topics, chosen)
        compile_once()
        load_kernels()
        if Formula(chosen).lags:
            compile_lags()
        wire.load_kernels()
        gc.freeze()  # so that collections are short, and frequent enough to free the client's large buffers
        if address:
            log.info("The live page is at %s, and the metrics at %s/metrics", address, address)
        service = Service(cluster, topics, chosen, running, manifest, status, state and state.id, prepare, wire)
        was_serving = False
        for _ in work(service, stopping):
            if status.node and not was_serving:
                give_back_memory()
            was_serving = status.node is not None
    status.notices.flush(everything=True)
    log.info("Stopped, having committed %s records.", f"{status.counts['read']:,}")


def send(
    file: str, topic: str, key: str | None, rate: float | None, connection: Connection, reading: FileOptions
) -> None:
    source, sent = Source(file, reading, key), 0
    check_name("--topic", topic)
    with KafkaCluster(connection) as cluster, progress_bar(source.size) as advance:
        try:
            for count in sending.send(cluster, source.batches(), topic, key, rate):
                sent += count
                advance(source.position, count)
        except StreamfitError as error:
            raise StreamfitError(f"{error} The first {sent:,} records were sent.") if sent else error from None
    if not sent:
        raise StreamfitError(f"{source.name} holds no records.")
    log.info("Sent %s records to %s.", f"{sent:,}", topic)
