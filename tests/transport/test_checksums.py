import random

import crc32c
import numpy as np
import pytest
from streamfit.native.texts import Texts
from streamfit.transport.kafka.client.checksums import all_match


@pytest.mark.parametrize("longest", [60, 500, 20_000])
def test_any_flipped_bit_in_any_batch_or_checksum_is_found(longest):
    rng = random.Random(longest)
    for _ in range(300):
        batches = [bytearray(rng.randbytes(rng.randint(40, longest))) for _ in range(rng.randint(1, 9))]
        checksums = np.array([crc32c.crc32c(batch) for batch in batches], np.int64)
        assert all_match(Texts.of(batches), checksums)
        for row in rng.sample(range(len(batches)), rng.randint(1, len(batches))):
            if rng.random() < 0.3:
                checksums[row] ^= 1 << rng.randrange(32)
            else:
                batches[row][rng.choice([0, 3, 4, -1, rng.randrange(40)])] ^= 1 << rng.randrange(8)
        assert not all_match(Texts.of(batches), checksums)


def test_batches_that_have_each_others_checksums_do_not_match():
    batches = [b"a" * 40, b"b" * 40]
    assert not all_match(Texts.of(batches), np.array([crc32c.crc32c(batch) for batch in reversed(batches)]))
