"""Whether record batches match their CRC-32C, without a Python call for each.

Any bytes followed by their own CRC, lowest byte first, have the same CRC: the residue. So after a sound batch the
register holds a known value, which the next batch's first four bytes can be made to cancel. Batches that are chained
in this way end in the residue if all are sound, and one call checks them. Two faults cancel once in 2³² times, which is
as often as one passes by itself.
"""

import crc32c
import numpy as np

from streamfit.native.intrinsics import copy_bytes
from streamfit.native.jit import Bytes, Ints, kernel
from streamfit.native.texts import Texts

_RESIDUE = 0x48674BC7
_LARGE_BYTES = 4096  # from which copying a batch costs more than a call


@kernel
def _chain(data: Bytes, start: Ints, end: Ints, checksums: Ints, out: Bytes) -> None:
    at = 0
    for row in range(len(start)):
        after = copy_bytes(out, at, data, start[row], end[row] - start[row])
        for i in range(4):
            out[after + i] = checksums[row] >> 8 * i & 0xFF
        for i in range(4):
            out[at + i] ^= _RESIDUE >> 8 * i & 0xFF
        at = after + 4


def all_match(checked: Texts, checksums: Ints) -> bool:
    if (size := int(checked.sizes.sum())) > _LARGE_BYTES * len(checked):
        return list(map(crc32c.crc32c, checked.views())) == checksums.tolist()  # type: ignore[no-any-return]
    _chain(checked.data, checked.start, checked.end, checksums, chain := np.empty(size + 4 * len(checked), np.uint8))
    return crc32c.crc32c(chain.data, _RESIDUE) == _RESIDUE
