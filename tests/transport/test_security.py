"""TLS, mutual TLS, SASL, tokens and access rules, against a broker that enforces them."""

import os
import subprocess
import sys

import pytest
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType

from tests.support.engine import assert_exact, line
from tests.support.kafka import Broker, Worker, fetch, free_port, streamfit, wait_for
from tests.support.tokens import CLIENT_SECRET, TokenServer, public_keys, signed_token

pytestmark = pytest.mark.xdist_group("secured broker")
PASSWORD, KEY_PASSWORD = "hunter2-s3cret", "k3y-s3cret"


def make_certificates(folder):
    def openssl(words):
        subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)

    new = "req -x509 -newkey rsa:2048 -days 2"
    for name in ("ca", "stranger"):
        openssl(f"{new} -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem")
    signed = f"{new} -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    openssl(f"{signed} -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1 -keyout broker.key -out broker.pem")
    openssl(f"{signed} -passout pass:{KEY_PASSWORD} -subj /CN=worker -keyout worker.key -out worker.pem")
    (folder / "both.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())
    (folder / "password").write_text(PASSWORD + "\n")
    (folder / "keys.json").write_text(public_keys(folder / "ca.key"))  # the same key signs tokens


@pytest.fixture(scope="module")
def secured(tmp_path_factory, needs):
    needs("java", "mvn", "openssl")
    folder = tmp_path_factory.mktemp("secured")
    make_certificates(folder)
    protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", "TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
    protocols["OAUTH"] = "SASL_SSL"
    ports, security = {name: free_port() for name in protocols}, "org.apache.kafka.common.security"
    settings = (
        "listeners=" + ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map=" + ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
        *("ssl.keystore.type=PEM", f"ssl.keystore.location={folder}/both.pem"),
        *("ssl.truststore.type=PEM", f"ssl.truststore.location={folder}/ca.pem"),
        "listener.name.mutual.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        f"listener.name.sasl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required "
        f'user_root="{PASSWORD}" user_modest="{PASSWORD}";',
        *(
            f"listener.name.sasl.scram-sha-{bits}.sasl.jaas.config={security}.scram.ScramLoginModule required;"
            for bits in (256, 512)
        ),
        "listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER",
        *(
            f"listener.name.oauth.oauthbearer.{setting}"
            for setting in (
                f"sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule required;",
                f"sasl.server.callback.handler.class={security}.oauthbearer.OAuthBearerValidatorCallbackHandler",
                "connections.max.reauth.ms=3600000",  # so that a session ends when its token does
            )
        ),
        f"sasl.oauthbearer.jwks.endpoint.url=file:{folder}/keys.json",
        *("sasl.oauthbearer.expected.audience=kafka", "sasl.oauthbearer.expected.issuer=tests"),
        "sasl.oauthbearer.clock.skew.seconds=0",
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS;User:root;User:CN=worker",
    )
    users = " ".join(f"--add-scram SCRAM-SHA-{bits}=[name=root,password={PASSWORD}]" for bits in (256, 512))
    where = {"port": ports["PLAINTEXT"], "controller": ports["CONTROLLER"]}
    java = {"JAVA_TOOL_OPTIONS": f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file:{folder}/keys.json"}
    with Broker(folder / "broker", *settings, **where, **java, format_arguments=f"--standalone {users}") as broker:
        yield broker, folder, {name: f"127.0.0.1:{port}" for name, port in ports.items()}


@pytest.fixture
def issuer(secured, monkeypatch):
    _, folder, _ = secured
    monkeypatch.setenv("STREAMFIT_OAUTH_CLIENT_SECRET", CLIENT_SECRET)
    with TokenServer(folder / "ca.key", certificate=folder / "both.pem") as server:
        server.flags = ["--oauth-token-url", server.url, "--oauth-client-id", "root", "--oauth-ca", folder / "ca.pem"]
        yield server


@pytest.mark.parametrize(
    "way",
    [
        "MUTUAL",
        "PLAIN",
        "SCRAM-SHA-512",
        "OAUTH",
        *(pytest.param(way, marks=pytest.mark.long) for way in ("TLS", "SCRAM-SHA-256")),
    ],
)
def test_the_service_works_and_shows_no_secret(secured, issuer, way):
    broker, folder, addresses = secured
    flags, environment = ["--tls-ca", folder / "ca.pem"], {"STREAMFIT_TLS_KEY_PASSWORD": KEY_PASSWORD}
    if way == "MUTUAL":
        flags += ["--tls-cert", folder / "worker.pem", "--tls-key", folder / "worker.key"]
    elif way == "OAUTH":
        flags += [*issuer.flags, "--oauth-extension", "logicalCluster=lkc-1"]
    elif way != "TLS":
        flags += ["--sasl-mechanism", way, "--sasl-username", "root", "--sasl-password-file", folder / "password"]
    topic, rows, address = broker.topic(2), line(30_000), addresses.get(way, addresses["SASL"])
    broker.produce(topic, rows)
    with Worker(broker, "y ~ x", topic, *flags, address=address, environment=environment) as worker:
        worker.wait_done()
        shown = [fetch(worker.url + path)[1].decode() for path in ("/metrics", "/model", "/live")]
    shown.append(streamfit("inspect", "--name", topic, "--brokers", address, *flags, environment=environment).stdout)
    stored = [m.value() or b"" for role in ("state", "models") for m in broker.read(f"{topic}.{role}")]
    assert_exact(broker.inspect(topic)["models"][0], "y ~ x", rows)
    for secret in ("s3cret", *issuer.issued):
        assert secret not in "".join([*shown, worker.log]) and secret.encode() not in b"".join(stored)


def test_a_provider_of_the_users_own_logs_in(secured, tmp_path):
    broker, folder, addresses = secured
    token, topic = signed_token(folder / "ca.key", "root", 600), broker.topic()
    (tmp_path / "own.py").write_text(f"import time\ndef token(): return {token!r}, time.time() + 600")
    flags = "--brokers", addresses["OAUTH"], "--tls-ca", folder / "ca.pem", "--oauth-provider", "own:token"
    path = os.pathsep.join([str(tmp_path), *sys.path])
    streamfit("send", "-", "--topic", topic, *flags, stdin='{"x": 1}\n', environment={"PYTHONPATH": path})
    assert len(broker.read(topic)) == 1


def test_a_forged_token_or_an_untrusted_endpoint_is_named_as_the_cause(secured, issuer):
    _, folder, addresses = secured
    inspect = "inspect", "--name", "t", "--brokers", addresses["OAUTH"], "--tls-ca", folder / "ca.pem"
    said = streamfit(*inspect, *issuer.flags[:-1], folder / "stranger.pem", status=1).stderr
    assert "token endpoint" in said and "certificate verify failed" in said and not issuer.forms
    issuer.key = folder / "stranger.key"
    said = streamfit(*inspect, *issuer.flags, status=1).stderr
    assert "invalid_token" in said and issuer.issued[0] not in said


@pytest.mark.long
def test_a_worker_outlives_its_tokens_and_an_outage_of_their_endpoint(secured, issuer):
    broker, folder, addresses = secured
    topic, rows, issuer.seconds = broker.topic(2), [], 10

    def feed():
        rows.extend(more := line(20, len(rows)))
        broker.produce(topic, more)
        return True

    flags = "--tls-ca", folder / "ca.pem", *issuer.flags
    with Worker(broker, "y ~ x", topic, *flags, address=addresses["OAUTH"]) as worker:
        worker.wait_ready()
        enough = len(issuer.issued) + 5  # the first sessions have then ended twice over
        wait_for(lambda: feed() and len(issuer.issued) >= enough, every=0.5)
        worker.wait_done()
        assert "warning" not in worker.log
        issuer.forced = 503, {"error": "temporarily_unavailable"}
        wait_for(lambda: feed() and "status 503 (temporarily_unavailable)" in worker.trouble(), 120, every=0.5)
        issuer.forced = None
        worker.wait_done()
        worker.wait_ready()
    assert len(broker.predictions(topic)) == len(rows)
    assert_exact(broker.inspect(topic)["models"][0], "y ~ x", rows)


def test_a_wrong_password_or_certificate_is_named_as_the_cause(secured):
    _, folder, addresses = secured
    # A refusal ends the wait at once, however long it might have been.
    quick = "inspect", "--name", "t", "--client", "bootstrap_timeout_ms=600000"
    login = "--tls-ca", folder / "ca.pem", "--sasl-mechanism", "PLAIN", "--sasl-username", "root"
    said = streamfit(
        *quick,
        "--brokers",
        addresses["SASL"],
        *login,
        status=1,
        environment={"STREAMFIT_SASL_PASSWORD": "wrong-s3cret"},
    ).stderr
    assert "Authentication failed" in said and "s3cret" not in said
    said = streamfit(*quick, "--brokers", addresses["TLS"], "--tls-ca", folder / "stranger.pem", status=1).stderr
    assert "certificate verify failed" in said
    flags = "--tls-ca", folder / "ca.pem", "--client", "bootstrap_timeout_ms=2500"
    said = streamfit("inspect", "--name", "t", "--brokers", addresses["MUTUAL"], *flags, status=1).stderr
    assert "Cannot connect" in said


def test_existing_topics_need_only_the_documented_rights(secured):
    broker, folder, addresses = secured
    topic, name, rows = broker.topic(2), broker.fresh_name(), line(500)
    login = [
        "--tls-ca",
        folder / "ca.pem",
        "--sasl-mechanism",
        "PLAIN",
        "--sasl-username",
        "modest",
        "--sasl-password-file",
        folder / "password",
    ]
    flags = [*login, "--predictions-topic", broker.topic(1, f"{name}-answers")]
    for role in ("rejects", "models", "state", "control", "checkpoints"):
        broker.topic(1, f"{name}.{role}", {"cleanup.policy": "compact"} if role in ("state", "models") else {})
    broker.produce(topic, rows)

    def allow(kind, resource, *operations):
        rules = [
            AclBinding(
                kind, resource, ResourcePatternType.PREFIXED, "User:modest", "*", operation, AclPermissionType.ALLOW
            )
            for operation in operations
        ]
        for future in broker.admin.create_acls(rules).values():
            future.result()

    def check(status):
        return streamfit(
            "check", "y ~ x", "--input", topic, "--name", name, "--brokers", addresses["SASL"], *flags, status=status
        ).stdout

    allow(ResourceType.TOPIC, topic, AclOperation.READ)
    allow(ResourceType.TOPIC, name, AclOperation.READ, AclOperation.DESCRIBE_CONFIGS)
    lacking = check(1)
    assert all(
        right in lacking
        for right in (f"WRITE on the topic {name}.state", "READ on the group", "WRITE on transactional ids")
    )
    assert (
        "denies access to the transactional id"
        in Worker(broker, "y ~ x", topic, *flags, name=name, address=addresses["SASL"]).refusal()
    )
    allow(ResourceType.TOPIC, name, AclOperation.WRITE)
    allow(ResourceType.TRANSACTIONAL_ID, name, AclOperation.WRITE)
    assert (
        "denies access to the consumer group"
        in Worker(broker, "y ~ x", topic, *flags, name=name, address=addresses["SASL"]).refusal()
    )
    allow(ResourceType.GROUP, name, AclOperation.READ)
    assert "FAIL" not in check(0)
    with Worker(broker, "y ~ x", topic, *flags, name=name, address=addresses["SASL"]) as worker:
        worker.wait_done()
    assert wait_for(lambda: len(broker.read(f"{name}-answers")) == 500)
    assert_exact(broker.inspect(name)["models"][0], "y ~ x", rows)
