import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock, call

import numpy as np
import orjson
import pytest
from streamfit.transport.kafka.ports import Interrupted, TopicPartition
from streamfit.transport.kafka.worker.outbox import Outbox

from tests.support.kafka import Worker, wait_for


def test_what_was_put_off_is_sent_before_anything_else():
    outbox, may_go = Outbox(writer := Mock(), ThreadPoolExecutor(1)), threading.Event()
    outbox.put_off(lambda: may_go.wait() and writer.send("first"))
    outbox.put_off(lambda: writer.send("second"))
    threading.Timer(0.05, may_go.set).start()
    outbox.commit({}, None)
    outbox.close()
    assert writer.mock_calls == [call.send("first"), call.send("second"), call.commit({}, None), call.close()]


def test_a_send_takes_its_place_behind_what_was_put_off_without_waiting_for_it():
    outbox, may_go = Outbox(writer := Mock(), ThreadPoolExecutor(1)), threading.Event()
    outbox.put_off(lambda: may_go.wait(10) and writer.send("first"))
    outbox.send(tp := TopicPartition("state", 0), "key", "value")
    assert not writer.send.called
    may_go.set()
    outbox.flush()
    outbox.close()
    assert writer.mock_calls[1:-1] == [call.send("first"), call.send(tp, "key", "value", None), call.flush()]


def test_no_commit_follows_a_failure_of_what_was_put_off():
    outbox = Outbox(writer := Mock(), ThreadPoolExecutor(1))
    outbox.put_off(Mock(side_effect=Interrupted("a batch was lost")))
    for _ in range(2):
        with pytest.raises(Interrupted, match="lost"):
            outbox.commit({}, None)
    outbox.close()
    assert writer.mock_calls == [call.close()]


@pytest.mark.long
def test_a_large_backlog_is_answered_once_and_in_order_across_a_kill(broker):
    count, topic = 1_500_000, broker.topic(2)
    xs = np.random.default_rng(0).normal(size=count).tolist()
    rows = (orjson.dumps({"id": i, "x": x, "y": 2 * x + i % 3}) for i, x in enumerate(xs))
    broker.produce(topic, rows, partition=lambda i, _: i % 2)
    with Worker(broker, "y ~ x", topic) as worker:
        wait_for(
            lambda: broker.end_offset(f"{topic}.predictions") > count // 2 if worker.wait_ready() else 0, 120, 0.02
        )
        worker.kill()
    assert broker.committed(topic) < count
    with Worker(broker, "y ~ x", topic) as worker:
        worker.wait_done()
    ids = np.array([orjson.loads(message.value())["id"] for message in broker.read(f"{topic}.predictions")])
    assert all(np.array_equal(ids[ids % 2 == partition], np.arange(partition, count, 2)) for partition in (0, 1))
    assert broker.inspect(topic)["learned"] == count
    broker.delete(topic)
