"""A rolling upgrade from the first release, which is taken from this repository's history."""

import subprocess
import time
from datetime import UTC, datetime

import pytest

from tests.support.kafka import wait_for
from tests.support.release import RELEASE, unpack_release
from tests.support.trickle import Trickle

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def released(needs):
    """The environment in which a worker runs that release."""
    needs("git")
    try:
        return unpack_release()
    except subprocess.CalledProcessError:
        pytest.skip(f"NOT TESTED: needs the commit {RELEASE} in this clone")


def share_the_partitions(*workers):
    wait_for(lambda: [w.wait_ready().metric("streamfit_partitions") for w in workers] == [2, 2], 240)


@pytest.mark.parametrize("keyed", [[], ["--key", "k"]], ids=["one model", "keys"])
def test_a_rolling_upgrade_loses_and_repeats_nothing_and_old_workers_stop_at_new_state(broker, released, keyed):
    stream, flags = Trickle(broker, 4, seconds=400), ["--checkpoint-every", "2s", *keyed]
    with stream.worker(*flags, environment=released) as one, stream.worker(*flags, environment=released) as other:
        share_the_partitions(one, other)
        wait_for(lambda: one.metric("streamfit_rows_learned_total") > 50)
        learned_at = 1000 * time.time()
        checkpoints = f"{stream.topic}.checkpoints"
        wait_for(lambda: len({m.partition() for m in broker.read(checkpoints) if m.timestamp()[1] > learned_at}) == 4)
        before_upgrade, report = datetime.now(UTC).isoformat(), broker.inspect(stream.topic)
        assert report["labels"]["waiting"] > 50
        one.stop()
        with stream.worker(*flags) as new:
            wait_for(lambda: new.wait_ready().metric("streamfit_rows_read_total") > 20, 240)
        # Without keys it follows the new worker's state. With keys it meets that state once it takes over.
        assert "has format 2, and this streamfit reads up to 1. Upgrade streamfit." in other.refusal()
    with stream.worker(*flags) as first, stream.worker(*flags) as second:
        share_the_partitions(first, second)
        stream.judge(first, keyed)
        assert "Rolled back" in broker.command("rollback", stream.topic, "--to", before_upgrade).stdout
    rows = [sum(model["rows"] for model in found["models"]) for found in (broker.inspect(stream.topic), report)]
    assert 50 < rows[0] <= rows[1]
