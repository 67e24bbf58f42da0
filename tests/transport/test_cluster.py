"""A replicated cluster, where leaders and coordinators move from broker to broker."""

from signal import SIGKILL, SIGTERM

import pytest

from tests.support.cluster import Cluster
from tests.support.kafka import wait_for
from tests.support.trickle import Trickle

pytestmark = pytest.mark.long


@pytest.fixture
def cluster(tmp_path, needs):
    needs("java", "mvn")
    with Cluster(tmp_path) as cluster:
        yield cluster


def test_brokers_are_killed_or_shut_down_in_turn_and_work_goes_on_through_the_other(cluster):
    stream, (one, other) = Trickle(cluster.brokers[0], 4, seconds=300), cluster.brokers

    def worker():
        # It will not hear by chance that a broker is back, so it outlives every broker that it knows of.
        return stream.worker("--client", "metadata_max_age_ms=900000", address=cluster.address)

    with worker() as first, worker() as second:
        wait_for(lambda: [w.wait_ready().metric("streamfit_partitions") for w in (first, second)] == [2, 2])
        for victim, survivor, how in ((one, other, SIGKILL), (other, one, SIGKILL), (one, other, SIGTERM)):
            stream.wait_for_progress()
            wait_for(cluster.is_in_sync)
            victim.stop(how)
            stream.broker = survivor
            for each in (first, second):
                read = each.metric("streamfit_rows_read_total")
                wait_for(lambda w=each, read=read: w.metric("streamfit_rows_read_total") > read + 50, 90)
            victim.__enter__()
        stream.judge(first)
