"""A JSON description followed by raw bytes, which is how everything stored begins. No pickle."""

import struct
from typing import Any

import orjson

_SIZE = struct.Struct("<I")


def pack(description: dict[str, Any], *blobs: Any) -> bytes:
    """Each blob is bytes, or a flat array of them."""
    text = orjson.dumps([description, list(map(len, blobs))])
    return b"".join([_SIZE.pack(len(text)), text, *blobs])


def unpack(frame: bytes) -> tuple[dict[str, Any], list[bytes]]:
    at = _SIZE.size + _SIZE.unpack_from(frame)[0]
    description, sizes = orjson.loads(frame[_SIZE.size : at])
    blobs = []
    for size in sizes:
        blobs.append(frame[at : at + size])
        at += size
    return description, blobs
