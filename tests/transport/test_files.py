"""Files as people save them give the fit of the clean file, or a message that names the cause."""

import gzip
import io
import json
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from streamfit.errors import StreamfitError
from streamfit.formats.arrow.tables import Table
from streamfit.formats.cells import Envelope
from streamfit.formats.columns import decode
from streamfit.formats.schema import Input, Kind, Schema
from streamfit.settings import ModelSettings
from streamfit.transport.files import blocks as csv_blocks
from streamfit.transport.files import delimited, sources
from streamfit.transport.files.grouping import with_point
from streamfit.transport.files.options import FileOptions

from tests.support.engine import Run, houses
from tests.support.kafka import streamfit

FORMULA = "price ~ size + floor_area + C(city) + hour(sold) + weekday(sold)"
FRAME = pd.DataFrame(houses(60))[["city", "size", "price"]].round(2)
FRAME["floor_area"] = np.arange(60) ** 2 * 7.5
FRAME["sold"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(60) * 31, "h")
FRAME["note"] = ['a "nice", bright\nflat' if i % 7 == 3 else "ok" for i in range(60)]
FRAME["price"] = FRAME.pop("price")
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
JSON_LINES = FRAME.to_json(orient="records", lines=True, date_format="iso")


def saved(**how):
    return FRAME.to_csv(index=False, **how)


def grouped(marks, separator):
    spelled = FRAME.floor_area.map(lambda value: f"{value:,.1f}".translate(str.maketrans(",.", marks)))
    return FRAME.assign(floor_area=spelled).to_csv(index=False, sep=separator, decimal=marks[1])


def as_parquet(frame=FRAME):
    return frame.to_parquet(row_group_size=25)


SAME = {
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "bars": saved(sep="|"),
    "decimal commas": saved(sep=";", decimal=","),
    "quoted decimal commas": saved(decimal=","),
    "thousands with commas": grouped(",.", ","),
    "thousands with points": grouped(".,", ";"),
    "thousands with spaces": grouped("\u202f,", ";"),
    "all quoted": saved(quoting=1),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": saved(lineterminator="\r\n"),
    "CR": saved(lineterminator="\r"),
    "no final newline": CLEAN[:-1],
    "title rows": "Sales, first quarter\nExported by the office\n\n" + CLEAN,
    "padded title rows": "Sales,,,,,\n,,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + saved(sep=";"),
    "empty rows": f"{HEADER}\n\n,,,,,\n  \n{BODY},,,,,\n\n",
    "rows end in a separator": HEADER + "\n" + saved(header=False, lineterminator=",\n"),
    "only the header ends in one": f"{HEADER},\n{BODY}",
    "header case and spaces": f"{HEADER.title().replace('_', ' ').replace(',', ' , ')}\n{BODY}",
    "padded cells": FRAME.drop(columns="note").to_csv(index=False).replace(",", " , "),
    "an index column": FRAME.to_csv(),
    "day first": saved(date_format="%d/%m/%Y %H:%M"),
    "month first": saved(date_format="%m/%d/%Y %I:%M %p"),
    "dotted dates": saved(date_format="%d.%m.%Y %H:%M", sep=";", decimal=","),
    "month names": saved(date_format="%b %d, %Y %H:%M"),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": JSON_LINES,
    "JSON Lines from Windows": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "gzipped JSON Lines": gzip.compress(JSON_LINES[:-1].encode()),
    "Parquet": as_parquet(),
    "gzipped Parquet": gzip.compress(as_parquet()),
    "Parquet with zones and dictionaries": as_parquet(
        FRAME.assign(sold=FRAME.sold.dt.tz_localize("Asia/Tokyo"), city=FRAME.city.astype("category"))
    ),
}


def write(content, name="data"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.fixture(params=["whole", "in tiny blocks"])
def blocks(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(sources, "_BLOCK_BYTES", 50)
        monkeypatch.setattr(csv_blocks, "_BLOCK_BYTES", 50)
        monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 1500)


@pytest.mark.parametrize("variant", SAME)
def test_it_gives_the_report_of_the_clean_rows(cli, blocks, variant):
    expected = Run(FORMULA, [line.encode() for line in JSON_LINES.splitlines()]).node.global_model.report()
    assert cli("replay", write(SAME[variant]), FORMULA, "--json") == expected and expected["learned"] == 60


@pytest.mark.parametrize(
    "variant", ["decimal commas", "thousands with commas", "padded title rows", "empty rows", "Parquet", "tabs"]
)
def test_send_would_send_the_same_messages(cli, variant):
    batches = sources.Source(write(SAME[variant]), FileOptions()).batches()
    sent = pd.DataFrame([json.loads(text) for batch in batches for text in batch.as_json().tolist()])
    pd.testing.assert_frame_equal(sent.astype({"sold": FRAME.sold.dtype})[FRAME.columns], FRAME)


def test_send_takes_neither_a_title_nor_numbers_for_the_header(cli):
    (batch,) = sources.Source(write("Sales, first quarter\na,b,c\n" + "1,2,3\n" * 5), FileOptions()).batches()
    assert batch.as_json().tolist() == [b'{"a":1,"b":2,"c":3}'] * 5
    with pytest.raises(StreamfitError, match="no header"):
        list(sources.Source(write("1,2\n3,4\n"), FileOptions()).batches())


@pytest.mark.parametrize("variant", ["semicolons", "gzipped JSON Lines", "Parquet"])
def test_standard_input_is_read_like_a_file(variant):
    content = SAME[variant]
    done = streamfit(
        "replay", "-", FORMULA, "--json", stdin=content if isinstance(content, bytes) else content.encode()
    )
    assert json.loads(done.stdout)["learned"] == 60


def test_broken_rows_are_rejected_in_their_place_and_the_rest_are_read(cli, blocks):
    rows = [f"{i},{2 * i}" for i in range(500)]
    rows[3], rows[400], rows[499] = "3,6,9", "wide,1", "49"
    report = cli(
        "replay", write("\n".join(["x,y", "", *rows])), "y ~ x", "--json", "--rejects", "r", "--predictions", "p"
    )
    rejects = [(r["offset"], r["reason"], r["record"]) for r in map(json.loads, Path("r").read_text().splitlines())]
    assert rejects == [(3, "bad_row", "3,6,9"), (400, "wrong_type", '{"x":"wide","y":1}'), (499, "bad_row", "49")]
    assert [json.loads(line)["offset"] for line in Path("p").read_text().splitlines()] == [
        i for i in range(499) if i not in (3, 400)
    ]
    assert report["read"] == 500 and "does not end in a newline" in cli.log


def test_a_fraction_after_many_whole_numbers_is_kept(cli):
    report = cli("replay", write("x,y\n" + "1,1\n" * 700_000 + "1.5,1.5\n"), "y ~ x", "--json")
    assert report["models"][0]["coefficients"][1]["estimate"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("content", "cause", "flags"),
    [
        (CLEAN.replace("Łódź", "Köln").encode("cp1252"), "--encoding", ["--encoding", "cp1252"]),
        (saved(sep="\t").encode("utf-16"), "--encoding", ["--encoding", "utf-16"]),
        (JSON_LINES.encode("utf-16"), "--encoding", ["--encoding", "utf-16"]),
        (
            FRAME.assign(sold=FRAME.sold.map(lambda t: f"{t.day % 9 + 2}/1/2024 {t.hour}:00")).to_csv(),
            "--date-order",
            ["--date-order", "dmy"],
        ),
        (
            FRAME.assign(size=np.arange(60), price=[f"{i + 1},250" for i in range(60)], floor_area=1).to_csv(sep=";"),
            "--decimal",
            ["--decimal", ","],
        ),
    ],
    ids=["cp1252", "utf-16", "utf-16 JSON", "dates", "decimal mark"],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(cli, content, cause, flags):
    assert cause in cli("replay", write(content), FORMULA, status=1)
    assert cli("replay", "data", FORMULA, "--json", *flags)["learned"] == 60


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no records"),
        (HEADER + "\n", "holds no records"),
        (CLEAN.replace("floor_area", "flor_area"), r"no column floor_area. Did you mean flor_area\?\n.*\n +\^{10}"),
        (JSON_LINES.replace("floor_area", "Floor_Area"), r"floor_area.*Did you mean Floor_Area\?"),
        (CLEAN.replace("note", "size", 1), "2 columns called size"),
        (FRAME.assign(note="ok").to_csv().replace(",ok", ',"ok', 1), "runs on over other rows"),
        (gzip.compress(CLEAN.encode())[:-30], "ended before"),
        (as_parquet()[:-30], "cannot be read as Parquet"),
        (FRAME.to_json(orient="records", date_format="iso"), "JSON document"),
        (b"PK\x03\x04....", "Save it as CSV"),
        ('{"price": 1,\n' * 9, "All 9 records were rejected"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_unusable_file_fails_with_its_cause(cli, content, cause):
    assert re.search(cause, cli("replay", write(content), FORMULA, status=1))


def test_nested_parquet_and_nan_and_patterns_in_natural_order(cli):
    for part in (1, 2, 10):
        rows = [
            {"id": part * 10 + i, "in": {"x": float(i) if i else np.nan}, "tags": [1], "y": 2.0 * i} for i in range(4)
        ]
        parquet.write_table(pa.Table.from_pylist(rows), f"part-{part}.parquet")
    answers = pd.read_json(io.StringIO(cli("replay", "part-*.parquet", "y ~ in.x", "--predictions", "-")), lines=True)
    assert answers.id.tolist() == [11, 12, 13, 21, 22, 23, 101, 102, 103] and answers.offset.iloc[-1] == 11
    (batch,) = sources.Source("part-1.parquet", FileOptions()).batches()
    assert json.loads(batch.as_json().item(1)) == {"id": 11, "in": {"x": 1}, "tags": [1], "y": 2}


def test_an_endless_line_is_rejected_without_being_held(cli):
    report = cli(
        "replay", write(b'{"x": 1, "y": 1}\n{"x": "' + b"a" * 30_000_000 + b'"}\n{"x": 2, "y": 2}\n'), "y ~ x", "--json"
    )
    assert (report["learned"], report["rejected_by_reason"]) == (2, {"too_large": 1})


@pytest.mark.parametrize("ending", ["Total,45,900\n", "grand total:,45,900\n,,\n\n", "SUM,45,900"])
def test_a_last_row_of_totals_is_rejected(cli, blocks, ending):
    rows = "shop,x,y\n" + "".join(f"shop {i},{i % 10},{i % 7}\n" for i in range(300))
    clean, report = (cli("replay", write(text), "y ~ x", "--json") for text in (rows, rows + ending))
    assert report["models"] == clean["models"] and report["rejected_by_reason"] == {"bad_row": 1}


def test_total_is_an_ordinary_value_where_other_rows_have_it(cli, blocks):
    rows = "brand,x,y\n" + "".join(f"{['Shell', 'Total'][i % 2]},{i % 10},{i % 7}\n" for i in range(300))
    assert cli("replay", write(rows), "y ~ x + C(brand)", "--json")["learned"] == 300


def test_floats_make_the_same_keys_in_every_format(cli):
    frame = pd.DataFrame({"k": [12345678901.0, 0.5, 7.0, -0.00025] * 5, "x": range(20), "y": range(20)})
    lines = "".join(json.dumps(row) + "\n" for row in frame.to_dict("records"))
    for content in (frame.to_parquet(), frame.to_csv(), lines):
        report = cli("replay", write(content), "y ~ x", "--key", "k", "--json")
        assert {model["key"] for model in report["models"]} == {"12345678901", "0.5", "7", "-0.00025"}


def test_send_does_not_turn_an_infinity_into_a_missing_value(cli):
    content = pd.DataFrame({"x": [np.inf, np.nan, 1.5, -np.inf]}).to_parquet()
    (batch,) = sources.Source(write(content), FileOptions()).batches()
    assert [json.loads(text).get("x") for text in batch.as_json().tolist()] == [np.inf, None, 1.5, -np.inf]


@given(
    st.lists(st.lists(st.sampled_from([*"1.,- '\u00a0\u202f\u2019€0", "23", "456", ",789", ".789"]), max_size=7)),
    st.sampled_from([".,", ",."]),
)
def test_only_well_formed_groups_of_digits_are_joined(cells, marks):
    (mark, other), space = marks, "[ '\u00a0\u202f\u2019]"
    groups = rf"([{other}]\d\d)*([{other}]\d{{3}})+|({space}\d{{3}})+"
    texts = [*map("".join, cells), f"-1{other}23{other}456{mark}7", f"12\u202f345{mark} €", f"1{other}234{other}56"]
    grouped = rf"[^\d.,]*[1-9]\d{{0,2}}({groups})([{mark}]\d*)?[^\d.,]*"
    bare = [re.sub(f"[{other}]|{space}", "", text) if re.fullmatch(grouped, text) else text for text in texts]
    expected = [text.replace(other, "?").replace(mark, ".") for text in bare]
    assert with_point(pa.array(["", *texts])[1:], mark).to_pylist() == expected


@pytest.mark.parametrize("digits", [["1234.5678", None, "-0.0003"], ["9007199254740993.0001", "0.1000"]])
def test_a_parquet_decimal_is_the_nearest_float(digits):
    column = pa.array([None, *(text and Decimal(text) for text in digits)], pa.decimal128(30, 4))[1:]
    table = Table({"x": column}, Envelope(np.arange(len(digits))), typed=True)
    found = decode(table, Schema((Input("x", Kind.NUMBER),), ModelSettings("")))
    np.testing.assert_array_equal(found.inputs[0], [float(text or "nan") for text in digits])
