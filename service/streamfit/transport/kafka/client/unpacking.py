"""From a raw fetch to messages: check each batch, leave out markers and aborted transactions, and decompress."""

from collections.abc import Iterator

import numpy as np

from streamfit.formats.json.scanner import UNOPENED
from streamfit.native.jit import Flags, Records
from streamfit.native.texts import Texts
from streamfit.transport.kafka.client.checksums import all_match
from streamfit.transport.kafka.client.decompressing import decompress
from streamfit.transport.kafka.client.internals import RawFetch
from streamfit.transport.kafka.client.record_batches import (
    CHECKED_FROM,
    COMPRESSION,
    CONTROL,
    HEADER_BYTES,
    TRANSACTIONAL,
    CorruptBatchError,
    build,
    split,
)
from streamfit.transport.kafka.ports import Fetched, TopicPartition

_PIECE_BYTES = 4 << 20  # decompress about this much at a time


def _stand_ins(count: int) -> bytes:
    """Records that will be rejected, so that each offset still has its outcome."""
    return bytes(build(Texts.absent(count), Texts.repeated(UNOPENED, count), Texts.absent(count))[HEADER_BYTES:])


def committed(headers: Records, aborted: list[tuple[int, int]]) -> Flags:
    """An aborted transaction runs from its first offset to its producer's next marker."""
    attributes, offsets, producers = (
        headers[name].astype(np.int64) for name in ("attributes", "base_offset", "producer_id")
    )
    markers = attributes & CONTROL > 0
    keep = ~markers
    for producer, first in aborted:
        theirs = (producers == producer) & (offsets >= first) & (attributes & TRANSACTIONAL > 0)
        keep &= ~(theirs & (offsets < offsets[theirs & markers].min(initial=2**63 - 1)))
    return keep


def _from(batches: Texts, skip: int) -> Texts:
    return Texts(batches.data, batches.start + skip, batches.end)


def _bodies(headers: Records, batches: Texts) -> Iterator[Texts]:
    """The uncompressed records of each batch, for some batches at a time."""
    codecs, packed = headers["attributes"] & COMPRESSION, _from(batches, HEADER_BYTES)
    if not codecs.any():
        yield packed
        return
    bodies, size = [], 0
    for i, (kind, body) in enumerate(zip(codecs.tolist(), packed.views(), strict=True), 1):
        try:
            unpacked = decompress(kind, body)
        except Exception as error:  # each codec has exceptions of its own
            raise CorruptBatchError(f"a record batch cannot be decompressed: {error}") from error
        bodies.append(_stand_ins(int(headers["count"][i - 1])) if unpacked is None else unpacked)
        size += len(bodies[-1])
        if size > _PIECE_BYTES or i == len(codecs):
            yield Texts.of(bodies)
            bodies, size = [], 0


def unpack(tp: TopicPartition, raw: RawFetch) -> Iterator[Fetched]:
    if not all_match(_from(raw.batches, CHECKED_FROM), raw.headers["crc"].astype(np.int64)):
        raise CorruptBatchError("a record batch fails its checksum")
    keep = committed(raw.headers, raw.aborted)
    headers = raw.headers if keep.all() else raw.headers[keep]
    for bodies in _bodies(headers, raw.batches[keep]):
        these, headers = headers[: len(bodies)], headers[len(bodies) :]
        messages, last = split(these, bodies), (these if len(headers) else raw.headers)[-1]
        skipped = int(np.searchsorted(messages.envelope.offsets, raw.offset))
        next_offset = int(last["base_offset"]) + int(last["last_offset_delta"]) + 1
        yield Fetched(tp, messages.cut(slice(skipped, None)), next_offset, raw.end)
