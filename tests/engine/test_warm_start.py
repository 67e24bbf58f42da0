"""A partition that begins late starts from another's nonlinear part, and keeps it only if it suits."""

import numpy as np
import pytest
from streamfit.node.node import Node
from streamfit.settings import ModelSettings

from tests.support.engine import assert_exact, bent, line, messages

ANY_SIZE = 1 << 30


class Pair:
    """Partition 0 has learned its rows, and partition 1 has yet to begin."""

    def __init__(self, rows, **settings):
        self.settings, self.logs = ModelSettings("y ~ x", **settings), ([], [])
        self._restore()
        self.feed(rows, partition=0)

    def _restore(self):
        self.node = Node(self.settings, 2)
        for partition, log in enumerate(self.logs):
            snapshot = self.node.blank(partition)
            for entry in log:
                snapshot.apply(*entry)
            self.node.adopt(snapshot)
        self.node.share()

    def restart(self):
        for partition, log in enumerate(self.logs):
            log += self.node.recorders[partition].changes().items()
        self._restore()

    def feed(self, rows, most_bytes=ANY_SIZE, partition=1):
        self.node.warm_start(partition, most_bytes)
        [output] = self.node.step(partition, messages(rows, self.node.tasks[partition].read))
        self.node.share()
        return output.published

    @property
    def examples(self):
        return self.node.tasks[1].models.examples_added


def rmse(published):
    return np.sqrt(np.mean((published["prediction"] - published["target"]) ** 2))


def test_like_rows_are_predicted_well_from_the_first_and_the_exact_fit_is_untouched():
    kept = 0
    for seed in range(10):
        first, second = bent(5000, seed), bent(2000, 100 + seed)
        warm, cold = (pair := Pair(first)).feed(second), Pair(first).feed(second, most_bytes=0)
        assert rmse(warm[:200]) < 0.5 * rmse(cold[:200])
        kept += pair.examples > len(second)
    assert kept >= 7  # a far-out row can upset the network for long enough to fail the check
    assert_exact(pair.node.global_model.report()["models"][0], "y ~ x", first + second)


def test_the_other_partitions_last_target_is_not_taken_for_this_ones():
    walk = np.random.default_rng(2).normal(0, 0.3, 5000).cumsum()
    first = [row | {"y": row["y"] + 1000 + step} for row, step in zip(line(5000), walk.tolist(), strict=True)]
    asked = [{"x": 0.5}]
    warm, cold = (Pair(first).feed(asked, most_bytes)["prediction"][0] for most_bytes in (ANY_SIZE, 0))
    assert warm == pytest.approx(cold, abs=walk.std())


@pytest.mark.parametrize(
    "first, second",
    [
        (line(5000), bent(3000, 1)),
        (bent(5000), line(3000, 1)),
        (bent(5000), bent(3000, 1, bend=-1)),
        (bent(5000), [row | {"y": 10 * row["y"]} for row in bent(3000, 1)]),
        (line(5000, noise=3), bent(3000, 1)),
    ],
    ids=["a new bend", "no bend", "the opposite bend", "another scale", "less noise and a bend"],
)
def test_unlike_rows_drop_the_copy_and_do_as_well_as_without_it(first, second):
    warm, cold = (pair := Pair(first)).feed(second), Pair(first).feed(second, most_bytes=0)
    assert pair.examples < len(second)
    assert rmse(warm[1000:]) < 1.15 * rmse(cold[1000:])


def test_a_copy_that_was_dropped_is_not_taken_again():
    pair, examples = Pair(bent(5000)), []
    for row in bent(60, 1, bend=-1):
        pair.feed([row])
        examples.append(pair.examples)
    assert max(examples[20:]) < 60 and examples[-1] > 0


@pytest.mark.parametrize("noise, is_kept", [(1, True), (1.4, False)])
def test_the_check_goes_on_across_restarts(noise, is_kept):
    pair, rows = Pair(line(5000, noise=1)), line(600, 1, noise)
    for start in range(0, len(rows), 10):
        pair.feed(rows[start : start + 10])
        examples = pair.examples
        pair.restart()
        assert pair.examples == examples
    assert (pair.examples > len(rows)) == is_kept


def test_late_labels_give_intervals_as_soon_as_without_it():
    pair, rows = Pair(bent(5000)), bent(50, 1)
    pair.feed([{"id": i, "x": row["x"]} for i, row in enumerate(rows)])
    pair.feed([{"id": i, "y": row["y"]} for i, row in enumerate(rows)])
    [published] = pair.feed([{"x": 2.0}])
    assert published.lower < 2 < published.upper < published.lower + 1.5


@pytest.mark.parametrize(
    "rows, most_bytes, settings",
    [
        (bent(1000), ANY_SIZE, {}),
        (bent(5000), 10_000, {}),
        ([row | {"k": 1} for row in bent(5000)], ANY_SIZE, {"key": "k"}),
        ([{"x": x, "y": 1} for x in range(5000)], ANY_SIZE, {}),
    ],
    ids=["too few rows", "too large for a commit", "keys", "nothing to learn"],
)
def test_when_there_is_no_warm_start(rows, most_bytes, settings):
    pair = Pair(rows, **settings)
    pair.node.warm_start(1, most_bytes)
    assert pair.examples == 0 and pair.node.tasks[1].models.journal.is_complete
