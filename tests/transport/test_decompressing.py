import tracemalloc

import numpy as np
import pytest
from kafka import codec
from streamfit.transport.kafka.client import decompressing

ENCODERS = {
    "gzip": (1, codec.gzip_encode),
    "snappy": (2, lambda data: codec.snappy_encode(data, xerial_compatible=False)),
    "snappy as Java frames it": (2, codec.snappy_encode),
    "lz4": (3, codec.lz4_encode),
    "zstd": (4, codec.zstd_encode),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_unpacking_stops_at_the_limit(name, monkeypatch):
    (number, encode), limit = ENCODERS[name], 1 << 18
    monkeypatch.setattr(decompressing, "BATCH_BYTES", limit)
    assert decompressing.decompress(number, encode(b"ab" * (limit // 2))) == b"ab" * (limit // 2)
    bomb = encode(bytes(40 * limit))
    tracemalloc.start()
    try:
        assert decompressing.decompress(number, bomb) is None
        assert tracemalloc.get_traced_memory()[1] < 5 * limit
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["gzip", "lz4", "zstd"])
@pytest.mark.parametrize("size", [0, 100, 3_000_000])
def test_frames_may_follow_each_other(name, size):
    (number, encode), data = ENCODERS[name], np.random.default_rng(0).integers(0, 4, size, np.uint8).tobytes()
    assert decompressing.decompress(number, memoryview(encode(data) + encode(b"more"))) == data + b"more"


@pytest.mark.parametrize("kept", [3, 500, -1])
def test_an_lz4_frame_that_is_cut_short_is_an_error(kept):
    with pytest.raises(EOFError):
        decompressing.decompress(3, memoryview(codec.lz4_encode(np.random.default_rng(0).bytes(1000))[:kept]))
