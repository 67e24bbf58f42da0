"""A replicated cluster, where leaders and coordinators move from broker to broker."""

import contextlib
from signal import SIGKILL, SIGTERM

import pytest

from tests.support.kafka import Broker, free_port, wait_for
from tests.support.trickle import Trickle

REPLICATED = (
    "default.replication.factor=2",
    "offsets.topic.replication.factor=2",
    "transaction.state.log.replication.factor=2",
    "broker.session.timeout.ms=4000",
    "broker.heartbeat.interval.ms=500",
)


@pytest.fixture
def brokers(tmp_path, needs):
    """Two that each hold a copy of everything, under a controller of their own."""
    needs("java", "mvn")
    port = free_port()
    alone = "process.roles=controller", f"listeners=CONTROLLER://127.0.0.1:{port}"
    controller = Broker(tmp_path / "controller", *REPLICATED, *alone, controller=port)
    with contextlib.ExitStack() as stack:
        stack.push(controller.launch())
        pair = []
        for node in (2, 3):
            own = free_port()
            role = "process.roles=broker", f"node.id={node}", f"listeners=PLAINTEXT://127.0.0.1:{own}"
            broker = Broker(tmp_path / str(node), *REPLICATED, *role, port=own, controller=port, format_arguments="")
            pair.append(stack.enter_context(broker))
        yield pair


def test_brokers_are_killed_or_shut_down_in_turn_and_work_goes_on_through_the_other(brokers):
    stream, (one, other) = Trickle(brokers[0], 4, seconds=300), brokers

    def worker():
        # It will not hear by chance that a broker is back, so it outlives every broker that it knows of.
        return stream.worker("--client", "metadata_max_age_ms=900000", address=f"{one.address},{other.address}")

    def in_sync():
        topics = stream.broker.admin.list_topics(timeout=20).topics.values()
        return all(len(partition.isrs) == 2 for topic in topics for partition in topic.partitions.values())

    with worker() as first, worker() as second:
        wait_for(lambda: [w.wait_ready().metric("streamfit_partitions") for w in (first, second)] == [2, 2])
        for victim, survivor, how in ((one, other, SIGKILL), (other, one, SIGKILL), (one, other, SIGTERM)):
            stream.wait_for_progress()
            wait_for(in_sync)
            victim.stop(how)
            stream.broker = survivor
            for each in (first, second):
                read = each.metric("streamfit_rows_read_total")
                wait_for(lambda w=each, read=read: w.metric("streamfit_rows_read_total") > read + 50, 90)
            victim.__enter__()
        stream.judge(first)
