"""streamfit as a user installs it: outside the checkout, with none of the tests' packages, and on every format."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import fastavro
import pandas as pd
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import SerializationContext

from tests.support import kafka
from tests.support.binary_oracles import record
from tests.support.engine import assert_exact, line
from tests.support.kafka import ROOT, Worker, fetch, free_port, streamfit, wait_for
from tests.transport.test_registry import FORMULA, avro_serializer, json_serializer, orders, protobuf_serializer

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("installed")]
LIBRARIES = {"pyarrow", "fastavro", "google.protobuf", "grpc_tools", "river", "matplotlib", "pandas"}


def pip(folder, *arguments):
    command = [folder / "bin/python", "-I", "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    subprocess.run(command, cwd=folder, check=True)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    subprocess.run([sys.executable, "-I", "-m", "venv", folder := tmp_path_factory.mktemp("venv")], check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, environment, tmp_path_factory):
    """The wheel is of the files as they are, and the git URL gives the last commit."""
    pip(environment, "uninstall", "--yes", "streamfit")
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        copy = tmp_path_factory.mktemp("copy")  # since a build leaves files behind
        shutil.copytree(ROOT / "service", copy / "service", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, copy)
        pip(environment, "wheel", "--no-deps", "--wheel-dir", copy / "dist", copy)
        (source,) = (copy / "dist").iterdir()
    pip(environment, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
    return environment / "bin/streamfit"


@pytest.fixture(autouse=True)
def outside_the_checkout(installed, monkeypatch, tmp_path):
    monkeypatch.setattr(kafka, "STREAMFIT", [installed])
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    monkeypatch.chdir(tmp_path)


def libraries(log):
    return LIBRARIES & set(re.findall(r"^import time:.*\| +(\S+)$", log, re.MULTILINE))


def test_the_demo_learns_and_serves_its_page(installed):
    url = f"http://{(address := f'127.0.0.1:{free_port()}')}"
    with (
        open("log", "wb") as log,
        subprocess.Popen([installed, "demo", "--http", address], stdout=log, stderr=log) as demo,
    ):
        try:
            wait_for(lambda: re.search(rb'"learned":[1-9]', fetch(f"{url}/model")[1]), 240)
            page = ROOT / "service/streamfit/monitor/page"
            assert fetch(url) == (200, (page / "index.html").read_bytes())
            for path in [*page.rglob("*.js"), *page.rglob("*.css")]:
                assert fetch(f"{url}/{path.relative_to(page)}") == (200, path.read_bytes())
        finally:
            demo.terminate()
    assert "Traceback" not in (said := Path("log").read_text()) and not libraries(said)


def test_the_demo_has_rivers_data_sets():
    assert len(streamfit("demo", "--dataset", "TrumpApproval", "--emit", "--rows", 5).stdout.splitlines()) == 5


def write_avro(frame, path, codec):
    with open(path, "wb") as file:
        fastavro.writer(file, record("Row", x="double", y="double"), frame.to_dict("records"), codec=codec)


@pytest.mark.parametrize(
    ("name", "write", "needed"),
    [
        ("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True), set()),
        ("a.csv.gz", lambda frame, path: frame.to_csv(path, index=False), {"pyarrow"}),
        ("a.parquet", lambda frame, path: frame.to_parquet(path), {"pyarrow"}),
        ("snappy.avro", lambda frame, path: write_avro(frame, path, "snappy"), {"fastavro"}),
        ("zstandard.avro", lambda frame, path: write_avro(frame, path, "zstandard"), {"fastavro"}),
    ],
)
def test_replay_reads_each_kind_of_file_with_its_own_library_alone(name, write, needed):
    write(frame := pd.DataFrame(line(200)).round(6), name)
    done = streamfit("replay", name, "y ~ x", "--json")
    assert_exact(json.loads(done.stdout)["models"][0], "y ~ x", frame)
    assert libraries(done.stderr) - {"pandas"} == needed  # which Arrow looks for, and does not find


def test_replay_writes_avro_and_a_plot():
    pd.DataFrame(line(200)).to_csv("a.csv")
    streamfit("replay", "a.csv", "y ~ x", "--predictions", "out", "--output-format", "avro", "--plot", "a.png")
    with open("out", "rb") as file:
        assert [found["offset"] for found in fastavro.reader(file)] == list(range(200))
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("serializer", "needed"),
    [
        (None, set()),
        (json_serializer, set()),
        (avro_serializer, {"fastavro"}),
        (protobuf_serializer, {"google.protobuf"}),
    ],
)
def test_run_reads_each_format_with_its_own_library_alone(broker, registry, serializer, needed):
    topic, rows = broker.topic(), list(orders(140))
    values, flags = rows, ()
    if serializer:
        write = serializer(SchemaRegistryClient({"url": registry.url}), topic, 1)
        values = [write(row, SerializationContext(topic, "value")) for row in rows]
        flags = "--schema-registry", registry.url
    broker.produce(topic, values)
    with Worker(broker, FORMULA, topic, *flags) as worker:
        worker.wait_done(seconds=240)
    assert [found["id"] for found in broker.predictions(topic)] == list(range(140))
    assert broker.inspect(topic)["learned"] == 120 and libraries(worker.log) == needed
