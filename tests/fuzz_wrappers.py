"""Targets of `fuzz_binary.py` for what is wrapped around a row: the registry's frame, a change event, an Avro file."""

import copy
import io
import json
import sys
import traceback
import uuid

import atheris
import fastavro
import numpy as np
from streamfit.errors import StreamfitError
from streamfit.features.formula import Formula
from streamfit.formats import change_events, connect
from streamfit.formats.avro import decoder as avro_decoder
from streamfit.formats.avro import logical_types
from streamfit.formats.binary import readings
from streamfit.formats.change_events import Operation
from streamfit.formats.columns import decode
from streamfit.formats.headers import SCHEMA_HEADER
from streamfit.formats.json.decoder import JsonDecoder
from streamfit.formats.protobuf.decoder import ProtoFile
from streamfit.formats.registry import decoder as registry_decoder
from streamfit.formats.registry import grouping, indexes
from streamfit.native.texts import Texts
from streamfit.settings import ModelSettings
from streamfit.transport.files import avro as avro_files
from streamfit.transport.kafka.client.record_batches import encode_headers
from streamfit.transport.registry.protoc import descriptors

from tests.support import binary_oracles as oracles
from tests.support.engine import messages

THIS = sys.modules[__name__]


def read_indexes(body):
    """Protobuf's message indexes and what follows them, by fastavro's varints. None if there are none."""
    stream = io.BytesIO(body)
    try:
        count = fastavro.schemaless_reader(stream, "long")
        found = [fastavro.schemaless_reader(stream, "long") for _ in range(min(count, 64))]
    except (EOFError, IndexError):
        return None, b""
    return found or [0] if 0 <= count <= 64 else None, stream.read()


def outcomes(decoder, values, headers=None):
    """For each message, the reason for which it is refused or else its cells."""
    cells, problems = decoder.cells(Texts.of(values), oracles.wanting("a", "next.b", "d[0].e"), headers)
    return [
        problems[row].reason
        if row in problems
        else [(c.kinds[row], repr(c.numbers[row]), c.texts.item(row) if c.kinds[row] else None) for c in cells.values()]
        for row in range(len(values))
    ]


def framing(rng):
    """In a batch of mixed schemas, each message is read as its own schema's decoder reads its body alone."""
    avro, guid = avro_decoder.AvroDecoder(json.dumps(oracles.AVRO)), uuid.UUID(int=7)
    file = ProtoFile(descriptors(oracles.PROTO + "message Outer { message Inner { string a = 1; } }", {}))
    framed = registry_decoder.RegistryDecoder()
    framed.known |= {1: avro, guid: avro, 2: indexes.IndexedDecoder(file), 3: JsonDecoder()}
    frames = {b"\0\0\0\0\1": avro, b"\1" + guid.bytes: avro, b"\0\0\0\0\2": file, b"\0\0\0\0\3": JsonDecoder()}

    def alone(message):
        size = {b"\0": 5, b"\1": 17}.get(message[:1], 0)
        if not 0 < size <= len(message):
            return outcomes(JsonDecoder(), [message])[0]
        decoder, body = frames.get(message[:size]), message[size:]
        if decoder is file:
            # fastavro takes a varint of more than 10 bytes, which is no long.
            if any(min(body[at : at + 9]) >= 0x80 for at in range(len(body) - 8)):
                return None
            path, body = read_indexes(body)
            if not (decoder := path and file.decoder(path)):
                return "bad_message"
        return outcomes(decoder, [body])[0] if decoder else "unknown_schema"

    def check(data):
        in_header, _, values = zip(*(part.rpartition(b"\xfd\xfd") for part in data.split(b"\xfe\xfe")), strict=True)
        headers = encode_headers({SCHEMA_HEADER: Texts.of([each or None for each in in_header])})
        for head, value, found in zip(in_header, values, outcomes(framed, values, headers), strict=True):
            assert alone(head + value) in (found, None)
        for sound_or_not in (headers, Texts.of(values)):
            framed.schema_ids(Texts.of(values), sound_or_not)
            assert len(framed.as_json(Texts.of(values), sound_or_not)) == len(values)

    bodies = [*oracles.random_avro_rows(rng, 2), b"\0\x09" + bytes(8), b'{"a": 1}']
    whole = [frame + body for frame, body in zip(frames, bodies, strict=True)] + [b"\0\0\0\0\2\4\2\0\x0a\1z", b"{}"]
    apart = [frame + b"\xfd\xfd" + body for frame, body in zip(frames, bodies, strict=True)]
    seeds = [b"\xfe\xfe".join(rng.sample(whole + apart, count)) for count in (1, 2, 3, 4) * 5]
    return seeds, check, [registry_decoder, grouping, indexes, THIS]


COLUMNS = [
    {"field": "x", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    {"field": "t", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
]
ROW = {"id": 7, "x": 1.5, "g": "a", "t": 1710522300, "y": 2}
EVENT = {"op": "u", "before": {"id": 7}, "after": ROW, "source": {}}
WRAPPED = {"schema": {"fields": [{"field": "after", "fields": COLUMNS}]}, "payload": EVENT}
VALUES = [None, True, 0, -3, 19800, 1e300, 10**30, "", "é", "BNI=", "/" * 8000, "nan", "inf", "1e9", "2024-03-15"]
VALUES += [*"crudmtx", "payload", [], [1], {}, {"scale": 2, "value": "BNI="}, {"scale": 1e300}, ROW, EVENT, COLUMNS]
NAMES = [*ROW, *EVENT, *WRAPPED, "fields", "field", "name", "parameters", "scale", "value"]


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from containers(member)


def changed_event(choices):
    """Changing bytes would seldom leave JSON, so the bytes choose which members to change."""
    pick = choices.PickValueInList
    event = copy.deepcopy(pick([EVENT, WRAPPED, ROW, {"payload": EVENT}]))
    for _ in range(choices.ConsumeIntInRange(0, 5)):
        place, value = pick(list(containers(event))), copy.deepcopy(pick(VALUES))
        if isinstance(place, list):
            place.insert(0, value)
        elif place and choices.ConsumeIntInRange(0, 3) == 0:
            del place[pick(list(place))]
        else:
            place[pick([*place, *place, *NAMES])] = value
    return event


def operation_and_row(event):
    for inside in (event.get("payload"), event):
        is_event = isinstance(inside, dict) and inside.get("op") in [*"crudmt"]
        if is_event and any(isinstance(inside.get(part), dict | list) for part in ("after", "before", "source")):
            kinds = dict(zip("crud", ["INSERT", "SNAPSHOT", "UPDATE", "DELETE"], strict=True))
            return Operation[kinds.get(inside["op"], "IGNORE")], inside.get("after")
    return Operation.NONE, event


def changes(rng):
    """An event is read as the row that it leaves, and no record is read otherwise for its neighbours."""
    schema = Formula(ModelSettings("y ~ x + C(g) + hour(t)")).schema
    change_events._SAMPLE = change_events._FEW = 1  # so that even these few records are read as a long batch is

    def read(records):
        columns = decode(messages(records), schema)
        for row in range(len(records)):
            inputs = {
                wanted.field: columns.words[i][int(value)]
                if i in columns.words and not np.isnan(value)
                else repr(value)
                for i, (wanted, value) in enumerate(zip(schema.inputs, columns.inputs[:, row].tolist(), strict=True))
            }
            operation = Operation.NONE if columns.operations is None else columns.operations[row]
            yield operation, columns.ids.item(row), columns.problems[row].reason if row in columns.problems else inputs

    def check(data):
        choices = atheris.FuzzedDataProvider(data)
        events = [changed_event(choices) for _ in range(choices.ConsumeIntInRange(1, 3))]
        for event, found in zip(events, read([*events, None, data]), strict=False):
            operation, row = operation_and_row(event)
            assert found == next(read([event])) and found[0] == operation, event
            if isinstance(found[2], dict) and isinstance(row, dict) and type(row.get("y")) in (int, float):
                assert found[2]["y"] == repr(float(row["y"])), event

    return [rng.randbytes(60) for _ in range(30)], check, [change_events, connect, THIS]


TYPED = oracles.record(
    "Typed",
    a={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    b=["null", {"type": "long", "logicalType": "timestamp-millis"}],
    d={"type": "array", "items": "null"},
    m={"type": "map", "values": {"type": "int", "logicalType": "date"}},
)


def container(rng):
    """A file is refused in words, or has fastavro's records. Its header is changed too, and so its schema."""

    def check(data):
        try:
            batches = list(avro_files.read_avro(io.BytesIO(data), "file", 0, {}))
        except StreamfitError as error:
            last = traceback.extract_tb(error.__context__.__traceback__)[-1]
            assert not (isinstance(error.__context__, IndexError) and "/streamfit/" in last.filename), "out of bounds"
            return
        found = [batch.cells(oracles.wanting(*oracles.AVRO_FIELDS)) for batch in batches]
        assert all(len(batch.as_json()) == len(batch) for batch in batches)
        reader = fastavro.reader(io.BytesIO(data), handle_unicode_errors="replace")
        if json.loads(reader.metadata["avro.schema"]) == oracles.AVRO and not any(refused for _, refused in found):
            places = [
                (cells, row) for (cells, _), batch in zip(found, batches, strict=True) for row in range(len(batch))
            ]
            for (cells, row), record in zip(places, reader, strict=True):
                for field in oracles.AVRO_FIELDS:
                    oracles.assert_cell(cells[field], row, oracles.look_up(record, field))

    def file(schema, rows, codec):
        fastavro.writer(out := io.BytesIO(), schema, rows, codec=codec, sync_interval=60)
        return out.getvalue()

    rows = [fastavro.schemaless_reader(io.BytesIO(row), oracles.AVRO) for row in oracles.random_avro_rows(rng, 40)]
    codecs = ["null"] * 5 + ["deflate", "snappy", "zstandard", "bzip2", "xz"]
    seeds = [file(oracles.AVRO, rng.sample(rows, 2), codec) for codec in codecs]
    seeds += [file(TYPED, [{"a": b"\4\xd2", "b": 1710522300000, "d": [None], "m": {"k": 19800}}] * 2, "null")]
    return seeds, check, [avro_files, avro_decoder, logical_types, readings]


TARGETS = framing, changes, container
