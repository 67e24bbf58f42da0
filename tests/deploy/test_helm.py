"""The Helm chart, against Kubernetes' schemas and API server, Prometheus's tools, and a real worker."""

import json
import os
import re
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml

from tests.support.engine import assert_exact, line
from tests.support.kafka import ROOT, STREAMFIT, fetch, free_port, wait_for

CHART = ROOT / "deploy/helm/streamfit"
LEAST = {"image": "streamfit:1", "settings": {"formula": "y ~ x", "input": "readings", "brokers": "127.0.0.1:9092"}}
MOST = LEAST | {
    "secrets": ["kafka-user", "kafka.ca"],
    "files": {"msk.py": "def token():\n    return '{{ not a template }}'\n"},
    "imagePullSecrets": [{"name": "pull"}],
    "kernelCache": {"storageClassName": "fast"},
    "disruptionBudget": {"maxUnavailable": "50%"},
    "monitoring": {"scrape": True, "alerts": True, "labels": {"release": "prometheus"}},
    "serviceAccountName": "worker",
    "podLabels": {"team": "1", "app.kubernetes.io/name": "other"},
    "podAnnotations": {"a": "true"},
    "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
    "volumes": [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}],
    "volumeMounts": [{"name": "models", "mountPath": "/models"}],
    "nodeSelector": {"pool": "a"},
    "tolerations": [{"operator": "Exists"}],
}
BARE = LEAST | {"kernelCache": {"persistent": False}, "disruptionBudget": {"enabled": False}}


@pytest.fixture(autouse=True)
def _helm(needs):
    needs("helm")


def template(values, release="orders", chart=CHART):
    command = ["helm", "template", release, chart, "--namespace", "shop", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, **options):
    done = template(values, **options)
    assert done.returncode == 0, done.stderr
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(done.stdout)}


def with_settings(**settings):
    return LEAST | {"settings": LEAST["settings"] | settings}


def documented_values():
    return yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)[1])


def built_in(manifests):
    """Without the Prometheus Operator's kinds, of which Kubernetes has no schema."""
    return [manifest for kind, manifest in manifests.items() if kind not in ("PodMonitor", "PrometheusRule")]


@pytest.mark.parametrize(("values", "version"), [(MOST, "1.27"), (BARE, "1.36"), (documented_values(), "1.36")])
def test_the_manifests_fit_kubernetes_schemas_and_each_other(values, version):
    manifests = render(values)
    for manifest in built_in(manifests):
        assert kubernetes_validate.validate(manifest, version, strict=True)
    workers = manifests["StatefulSet"]["spec"]
    pod, claims = workers["template"], workers.get("volumeClaimTemplates", [])
    (container,) = pod["spec"]["containers"]
    volumes = [volume["name"] for volume in pod["spec"]["volumes"]] + [claim["metadata"]["name"] for claim in claims]
    assert sorted(mount["name"] for mount in container["volumeMounts"]) == sorted(volumes)
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert ("PodDisruptionBudget" in manifests) == bool(claims) == (values is not BARE)
    for manifest in manifests.values():
        selector = manifest.get("spec", {}).get("selector", {})
        assert selector.get("matchLabels", selector).items() <= pod["metadata"]["labels"].items()


def test_settings_arrive_as_written_and_a_change_replaces_the_pods():
    given = {"formula": 'y ~ `a "é" #\\` + I(x > 2) + `$(HOME) {{ b }}`\n', "max_keys": 10_000_000, "level": 0.9}
    given |= {"explain": False, "client": ["a=1", "b=2"]}
    changed, usual = render(with_settings(**given)), render(LEAST)
    written = tomllib.loads(changed["ConfigMap"]["data"]["service.toml"])
    assert {key: str(written[key]) for key in given} == {key: str(value) for key, value in given.items()}
    assert changed["StatefulSet"]["spec"]["template"] != usual["StatefulSet"]["spec"]["template"]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (LEAST | {"image": ""}, "image is required"),
        (with_settings(brokers=None), "settings.brokers is required"),
        (with_settings(sasl_password="s3cret"), "settings.sasl_password_file"),
        (with_settings(nonlinear=False), "settings.nonlinear needs quotes"),
        (with_settings(http="off"), "http.port"),
        (LEAST | {"replicaCount": 3}, "replicaCount"),
        (LEAST | {"monitoring": {"alerts": True}}, "needs monitoring.scrape"),
    ],
)
def test_wrong_values_are_refused_by_name(values, said):
    done = template(values)
    assert done.returncode and said in done.stderr and "s3cret" not in done.stderr


def test_a_packaged_chart_has_the_projects_alerts_for_its_own_job_alone(needs, tmp_path):
    needs("promtool")
    subprocess.run(["helm", "package", CHART, "--destination", tmp_path], check=True, capture_output=True)
    manifests = render(MOST, chart=next(tmp_path.glob("*.tgz")))
    (endpoint,) = manifests["PodMonitor"]["spec"]["podMetricsEndpoints"]
    assert [step["replacement"] for step in endpoint["relabelings"]] == ["shop/orders"]
    (tmp_path / "rules.yml").write_text(json.dumps(manifests["PrometheusRule"]["spec"]))

    groups = manifests["PrometheusRule"]["spec"]["groups"]
    for rule in (rule for group in groups for rule in group["rules"]):
        assert rule["expr"].count("streamfit_") == rule["expr"].count('{job="shop/orders"')
        assert rule["labels"].pop("namespace") == "shop"
        rule["expr"] = rule["expr"].replace('{job="shop/orders"}', "").replace('job="shop/orders",', "")
    assert groups == yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]

    # A release that never started is noticed, although another is well.
    labels = {"job": "shop/orders", "namespace": "shop", "severity": "critical"}
    (rule,) = (rule for group in groups for rule in group["rules"] if rule["alert"] == "StreamfitNotReady")
    expected = [{"exp_labels": labels, "exp_annotations": rule["annotations"]}]
    case = {
        "input_series": [{"series": 'streamfit_ready{job="shop/other"}', "values": "1x20"}],
        "alert_rule_test": [{"eval_time": "15m", "alertname": rule["alert"], "exp_alerts": expected}],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [case]}))
    subprocess.run(["promtool", "test", "rules", "test.yml"], cwd=tmp_path, check=True)


@pytest.mark.long
def test_the_pods_command_passes_its_probes_and_compiles_only_once(broker, tmp_path):
    """The container's arguments, variables and files, with a folder in place of its root."""
    topic, port, rows, root = broker.topic(2), free_port(), [], tmp_path / "root"
    values = with_settings(input=[topic, broker.topic()], name=topic, brokers=broker.address, max_levels=100)
    manifests = render(values | {"http": {"host": "127.0.0.1", "port": port}})
    (container,) = manifests["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    mounts = {mount["name"]: root / mount["mountPath"][1:] for mount in container["volumeMounts"]}
    for folder in mounts.values():
        folder.mkdir(parents=True)
    (mounts["config"] / "service.toml").write_text(manifests["ConfigMap"]["data"]["service.toml"])
    variables = {each["name"]: f"{root}{each['value']}" for each in container["env"]}
    variables["PYTHONPATH"] += f"{os.pathsep}{ROOT / 'service'}"
    variables |= {"HOME": str(root / "home"), "TMPDIR": str(mounts["tmp"])}

    def passes(probe):
        return fetch(f"http://127.0.0.1:{port}{container[probe]['httpGet']['path']}")[0] == 200

    def run_pod():
        """Its log, and when each file under its root was last written."""
        rows.extend(more := line(200, len(rows)))
        broker.produce(topic, more)
        command = [*STREAMFIT, *container["args"]]
        with subprocess.Popen(command, cwd=root, env=variables, stderr=subprocess.PIPE, text=True) as pod:
            try:
                wait_for(lambda: pod.poll() is not None or passes("readinessProbe"), 600, every=0.5)
                assert passes("startupProbe") and passes("livenessProbe")
                wait_for(lambda: broker.committed(topic) == len(rows), 300)
                pod.terminate()
                log = pod.communicate(timeout=60)[1]
                assert pod.returncode == 0, log
            finally:
                pod.kill()
        return log, {path: path.stat().st_mtime_ns for path in root.rglob("*") if path.is_file()}

    log, files = run_pod()
    assert "Compiling" in log
    assert [path for path in files if not path.is_relative_to(mounts["kernels"])] == [mounts["config"] / "service.toml"]
    log, files_after = run_pod()
    assert "Compiling" not in log and files_after == files
    assert all(isinstance(json.loads(event), dict) for event in log.splitlines())
    assert_exact(broker.inspect(topic)["models"][0], "y ~ x", rows)


@pytest.fixture
def kubectl(needs, tmp_path):
    """For an API server of its own, on loopback, with no node."""
    needs("etcd", "kube-apiserver", "kubectl", "openssl")
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    subprocess.run(["openssl", "genrsa", "-out", "accounts.key", "2048"], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "users.csv").write_text("test,test,1,system:masters\n")
    (tmp_path / "kubeconfig").touch()
    commands = (
        f"etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peer} "
        f"--initial-advertise-peer-urls {peer} --initial-cluster default={peer} --unsafe-no-fsync",
        f"kube-apiserver --etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 "
        f"--secure-port {port} --endpoint-reconciler-type none --cert-dir . --token-auth-file users.csv "
        "--service-account-key-file accounts.key --service-account-signing-key-file accounts.key "
        "--service-account-issuer tests --service-cluster-ip-range 10.0.0.0/24",
    )
    client = f"kubectl --kubeconfig kubeconfig --cache-dir cache --server https://127.0.0.1:{port} --token test"

    def run(words, text=None):
        command = f"{client} --certificate-authority apiserver.crt {words}".split()
        return subprocess.run(command, cwd=tmp_path, input=text, capture_output=True, text=True)

    servers = [subprocess.Popen(command.split(), cwd=tmp_path) for command in commands]
    try:
        wait_for(lambda: run("get --raw /readyz").returncode == 0, 240, every=3)
        yield run
    finally:
        for server in servers:
            server.kill()
            server.wait()


@pytest.mark.long
def test_an_api_server_accepts_the_manifests_under_the_restricted_pod_security_standard(kubectl):
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": labels}}
    assert kubectl("create -f -", json.dumps(namespace)).returncode == 0
    apply = "apply --dry-run=server --validate=strict --warnings-as-errors -f -"
    for values, release in ((MOST, "orders"), (BARE, "no")):
        done = kubectl(apply, yaml.safe_dump_all(built_in(render(values, release=release))))
        assert done.returncode == 0, done.stderr
    as_root = render(LEAST | {"podSecurityContext": {"runAsUser": 0}})
    assert "violate PodSecurity" in kubectl(apply, yaml.safe_dump_all(built_in(as_root))).stderr
