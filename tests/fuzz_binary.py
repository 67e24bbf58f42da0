"""Coverage-guided fuzzing of the decoders besides JSON's, with bounds checks on.

    python -m tests.fuzz_binary [TARGET] [libFuzzer's flags, such as -max_total_time=600]

Without a target, each runs in turn. A target returns its first inputs, the check of one input, and what guides the
search. Avro and Protobuf are held to fastavro and protobuf. As in `fuzz.py`, their inputs also go through the kernels'
own source as plain Python, since atheris cannot see into compiled code.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from types import FunctionType, SimpleNamespace
from unittest import mock

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import atheris
import numpy as np
from streamfit.formats import varints
from streamfit.formats.avro import scanner as avro_scanner
from streamfit.formats.avro.decoder import AvroDecoder
from streamfit.formats.binary import plan
from streamfit.formats.protobuf import scanner as protobuf_scanner
from streamfit.native import texts
from streamfit.native.texts import read_only

from tests import fuzz_wrappers
from tests.support import binary_oracles as oracles


def load_word(data, i):
    return data[i : i + 8].view(np.int64)[0]


def read_as_python(scanner, decoder, fields):
    own = decoder.plan(tuple(fields))
    names = own.table.nodes.dtype.names
    nodes = [SimpleNamespace(**dict(zip(names, node, strict=True))) for node in own.table.nodes.tolist()]
    table = plan.Table(nodes, own.table.keys)

    def read(data):
        with mock.patch.object(texts, "load_word", load_word):
            scanner._read(read_only(data), 0, len(data), table, scanner.new_stack(), own.nothing_found(1), 0)

    return read


def avro(rng):
    decoder = AvroDecoder(json.dumps(oracles.AVRO))
    guide = read_as_python(avro_scanner, decoder, oracles.AVRO_FIELDS)

    def check(data):
        oracles.assert_read_like_fastavro(oracles.AVRO, oracles.AVRO_FIELDS, [data], decoder)
        guide(data)

    return oracles.random_avro_rows(rng, 20), check, [avro_scanner, plan, varints]


def protobuf(rng):
    decoder, message = oracles.proto()
    guide = read_as_python(protobuf_scanner, decoder, oracles.PROTO_FIELDS)

    def check(data):
        oracles.assert_read_like_protobuf([data])
        guide(data)

    seeds = [oracles.random_proto(rng, message(), 1).SerializeToString() for _ in range(20)]
    return seeds, check, [protobuf_scanner, plan, varints]


TARGETS = {target.__name__: target for target in (avro, protobuf, *fuzz_wrappers.TARGETS)}


def instrument(module):
    own = [value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__]
    for function in own + [member for value in own if isinstance(value, type) for member in vars(value).values()]:
        if isinstance(function, FunctionType) and function.__code__.co_filename == module.__file__:
            atheris.instrument_func(function)


def fuzz(target, *flags):
    warnings.simplefilter("ignore")  # as Python, wrapping arithmetic warns
    seeds, check, guides = TARGETS[target](random.Random(1))
    for seed in [b"", *seeds]:  # compile before the inner functions are instrumented
        check(seed)
    for module in guides:
        instrument(module)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        longest = max(512, *map(len, seeds))
        atheris.Setup([sys.argv[0], corpus, f"-max_len={longest}", "-max_total_time=24", "-timeout=60", *flags], check)
        atheris.Fuzz()


if __name__ == "__main__":
    if sys.argv[1:] and not sys.argv[1].startswith("-"):
        fuzz(*sys.argv[1:])
    for name in TARGETS:
        subprocess.run([sys.executable, "-m", "tests.fuzz_binary", name, *sys.argv[1:]], check=True)
