"""The order in which a backlog of rows and labels is taken, whatever their timestamps and the sizes of the fetches."""

import random

import numpy as np
import pytest
from streamfit.formats.cells import Envelope
from streamfit.formats.messages import Messages
from streamfit.native.texts import Texts
from streamfit.transport.kafka.options import Topics
from streamfit.transport.kafka.ports import Fetched
from streamfit.transport.kafka.worker import merging
from streamfit.transport.kafka.worker.inputs import next_messages

COUNT, DAY, NOW = 3000, 86_400_000, 1_700_000_000_000


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(merging, "_FULL_BYTES", 20_000)
    monkeypatch.setattr(merging, "_SEARCHED_BYTES", 10_000)


def merge(rows, labels, seed):
    """Of (id, timestamp) pairs. Returns (is_label, id) in the order taken. The rows are dealt to up to three inputs."""
    rng, taken, places, count = random.Random(seed), [], [], 1 + seed % 3
    logs = [*(rows[i * len(rows) // count : (i + 1) * len(rows) // count] for i in range(count)), labels]
    if seed % 2 and len({at for _, at in rows}) == len(rows):  # equal times go by topic
        logs[:count] = (rows[i::count] for i in range(count))
    topics = Topics("n", tuple("abc"[:count]), "labels")
    buffers = [merging.FetchBuffer(0, len(log)) for log in logs]
    by_topic = dict(zip(topics.sources, buffers, strict=True))
    while len(taken) < len(rows) + len(labels):
        if messages := next_messages(topics, by_topic, rng.choice([1, 30, 5000]), lambda messages: messages.values):
            taken += zip(messages.envelope.is_label.tolist(), map(int, messages.values.tolist()), strict=True)
            if origins := messages.envelope.origins:
                places += (messages.envelope.offsets + origins.other_offsets)[messages.envelope.is_label == 0].tolist()
            continue
        which = rng.choice([i for i, buffer in enumerate(buffers) if not (buffer.has_all or buffer.is_full)])
        start = buffers[which].fetched_to
        ids, stamps = zip(*logs[which][start : start + rng.choice([1, 5, 60, 200])], strict=True)
        envelope = Envelope(np.arange(start, start + len(ids)), np.array(stamps))
        fetched = Messages(Texts.of([b"%d" % each for each in ids]), envelope)
        buffers[which].add(Fetched(None, fetched, start + len(ids), len(logs[which])))
    for log in logs:
        own = {(log is labels, each) for each, _ in log}
        assert [entry[1] for entry in taken if entry in own] == [each for each, _ in log]
    assert count == 1 or places == list(range(len(rows)))
    return taken


def distances(taken):
    """How many rows lie between each label and its own row; negative if the label came first."""
    places, rows = {}, 0
    for is_label, each in taken:
        rows += not is_label
        places[is_label, each] = rows
    return [at - places[0, each] for (is_label, each), at in places.items() if is_label and (0, each) in places]


def hourly(ids, shift=0):
    return [(i, NOW + 3_600_000 * i + shift) for i in ids]


@pytest.mark.parametrize("seed", range(5))
def test_sound_timestamps_are_merged_exactly(seed):
    rng = random.Random(seed)
    rows, labels = ([*enumerate(sorted(rng.choices(range(NOW, NOW + 900), k=count)))] for count in (COUNT, 1000))
    by_time = sorted([(at, 0, each) for each, at in rows] + [(at, 1, each) for each, at in labels])
    assert merge(rows, labels, seed) == [entry[1:] for entry in by_time]


@pytest.mark.parametrize("every", [1, 7])
@pytest.mark.parametrize("stamp", [lambda at: at - 3 * DAY, lambda at: at - 900 * DAY, lambda at: 1])
def test_a_label_with_an_old_timestamp_comes_just_after_its_row(stamp, every):
    labels = [(each, stamp(at)) for each, at in hourly(range(0, COUNT, every))]
    assert set(distances(merge(hourly(range(COUNT)), labels, every))) == {0}


@pytest.mark.parametrize("seed", range(12))
def test_a_few_records_stamped_far_from_their_neighbours_hold_up_nothing(seed):
    rng, logs = random.Random(seed), (hourly(range(COUNT)), hourly(range(COUNT), 1000))
    for start in (0, rng.randrange(COUNT - 3), COUNT - 3):
        log, shift = rng.choice(logs), rng.choice([-900, 900]) * DAY
        for i in range(start, start + rng.randint(1, 3)):
            log[i] = i, log[i][1] + shift
    assert max(map(abs, distances(merge(*logs, seed)))) <= 4


def test_labels_whose_rows_are_gone_do_not_delay_the_others():
    assert set(distances(merge(hourly(range(COUNT)), hourly(range(-COUNT, COUNT), 1000), 0))) == {0}
