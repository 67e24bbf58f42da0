"""Kafka's four codecs, each stopping once a batch is past the limit: a few megabytes can unpack to gigabytes."""

import gzip
import io
from collections.abc import Iterable, Iterator
from typing import Any

import cramjam
import lz4.frame
import zstandard

from streamfit.limits import BATCH_BYTES

_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\x00", 16
# A read of the whole limit would first allocate it. Most batches fit one such part of it.
_PIECES = 128


def _joined(pieces: Iterable[bytes]) -> bytes | None:
    taken, size = [], 0
    for piece in pieces:
        if (size := size + len(piece)) > BATCH_BYTES:
            return None
        taken.append(piece)
    return b"".join(taken)


def _read(stream: Any) -> bytes | None:
    return _joined(iter(lambda: stream.read(BATCH_BYTES // _PIECES), b""))


def _lz4_pieces(body: memoryview) -> Iterator[bytes]:
    """The library's own stream would take 8 kB at a time."""
    context, frame_has_ended = lz4.frame.create_decompression_context(), True
    while body or not frame_has_ended:
        piece, used, frame_has_ended = lz4.frame.decompress_chunk(context, body, BATCH_BYTES // _PIECES)
        if not (piece or used or frame_has_ended):
            raise EOFError("an lz4 frame is cut short")
        body = body[used:]
        yield piece


def _snappy_blocks(body: bytes) -> Iterator[bytes]:
    """Java's client frames its blocks, each after its length. librdkafka sends one bare block."""
    if not body.startswith(_XERIAL_MAGIC):
        yield body
        return
    end = _XERIAL_HEADER_BYTES
    while end < len(body):
        start = end + 4
        end = start + int.from_bytes(body[end:start], "big")
        yield body[start:end]


def _snappy(body: bytes) -> bytes | None:
    blocks = list(_snappy_blocks(body))
    if sum(map(cramjam.snappy.decompress_raw_len, blocks)) > BATCH_BYTES:
        return None
    return b"".join(map(cramjam.snappy.decompress_raw, blocks))


def decompress(codec: int, body: memoryview) -> bytes | None:
    """None if it is too large. `codec` is the number in a batch's attributes."""
    match codec:
        case 0:
            return bytes(body)
        case 1:
            return _read(gzip.GzipFile(fileobj=io.BytesIO(body)))
        case 2:
            return _snappy(bytes(body))
        case 3:
            return _joined(_lz4_pieces(body))
        case 4:
            return _read(zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True))
    raise ValueError(f"there is no codec {codec}")
