"""The compose file and the Kubernetes manifests. Nothing runs them here; test_images.py runs the images."""

import json
import re
import subprocess

import pytest
import yaml
from deployments import COMPOSE, compose_services
from engines import Engine, free_port
from harness import BUILD, DEPS, ROOT, TARGETS, environment, tool, unique, write

pytestmark = pytest.mark.slow
KUBERNETES = DEPS / "kubernetes/bin"
MANIFESTS = ROOT / "docker/kubernetes"


def assert_takes(program, arguments):
    known = re.findall(r"--[\w-]+", tool(BUILD / program, "--help"))
    assert arguments and all(argument.partition("=")[0] in known for argument in arguments), arguments


def test_compose_file_is_a_whole_farm():
    services = compose_services()
    stages = re.findall(r"^FROM \S+ AS (\S+)", (ROOT / "docker/Dockerfile").read_text(), re.M)
    for name in ("daemon", *(f"worker-{target}" for target in TARGETS)):
        assert services[name]["build"]["target"] == name and name in stages
        assert ("storage" in services[name]["networks"]) == (name == "daemon")
    assert all(service["cap_drop"] == ["ALL"] for service in services.values())
    assert_takes("accelfarmd", services["daemon"]["command"])


def test_compose_file_has_no_password_of_its_own():
    result = subprocess.run([*COMPOSE, "config", "--quiet"], env={}, capture_output=True, text=True)
    assert result.returncode != 0 and "set it in docker/.env" in result.stderr


def test_bucket_is_made_once(minio, tmp_path):
    name, env = unique(), environment(tmp_path, **minio.env)
    tool(ROOT / "docker/make-bucket", name, env=env)
    minio.call("PUT", f"{name}/kept", b"bytes")
    tool(ROOT / "docker/make-bucket", name, env=env)
    assert minio.call("GET", f"{name}/kept") == b"bytes"
    assert subprocess.run([ROOT / "docker/make-bucket", name], env=env | {"AWS_SECRET_ACCESS_KEY": "x"}).returncode


def test_worker_key_is_made_once(start_farm, tmp_path):
    farm, key = start_farm("--no-local-worker"), tmp_path / "worker.json"
    env = farm.env | {"PATH": f"{BUILD}:{farm.env['PATH']}"}
    for _ in range(2):
        tool(ROOT / "docker/make-worker-key", "https://daemon:7440", key, env=env)
    assert json.loads(key.read_text())["url"] == "https://daemon:7440" and key.stat().st_mode & 0o777 == 0o600
    assert [row["role"] for row in farm.json("key", "list")["keys"] if row["name"].startswith("workers-")] == ["worker"]


class Etcd(Engine):
    def command(self):
        clients = [f"--{use}-client-urls=http://127.0.0.1:{self.port}" for use in ("listen", "advertise")]
        peers = f"--listen-peer-urls=http://127.0.0.1:{free_port()}"
        return [KUBERNETES / "etcd", f"--data-dir={self.folder}/data", *clients, peers]

    def is_ready(self):
        return "ready to serve" in (self.folder / "log").read_text()


class ApiServer(Engine):
    def __init__(self, etcd):
        super().__init__()
        self.etcd, self.token = etcd, unique()
        write(self.folder, {"tokens": f"{self.token},admin,admin,system:masters", "key": tool("openssl", "genrsa")})

    def command(self):
        return [
            KUBERNETES / "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd.port}",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *(f"--secure-port={self.port}", f"--cert-dir={self.folder}", f"--token-auth-file={self.folder}/tokens"),
            *(f"--service-account-{use}-file={self.folder}/key" for use in ("key", "signing-key")),
            "--service-account-issuer=test",
        ]

    def kubectl(self, *arguments, **options):
        access = [f"--server=https://127.0.0.1:{self.port}", f"--token={self.token}", "--insecure-skip-tls-verify"]
        command = [KUBERNETES / "kubectl", *access, *arguments]
        return subprocess.run(command, env={"HOME": str(self.folder)}, capture_output=True, text=True, **options)

    def is_ready(self):
        return (
            "Serving securely" in (self.folder / "log").read_text() and not self.kubectl("get", "ns/default").returncode
        )


@pytest.fixture
def cluster(request):
    def start(engine):
        request.addfinalizer(engine.remove)
        engine.start()
        return engine

    return start(ApiServer(start(Etcd())))


def test_kubernetes_takes_the_manifests(cluster):
    apply = ["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=yaml"]
    result = cluster.kubectl(*apply, "--kustomize", MANIFESTS)
    assert result.returncode == 0, result.stderr
    made = {(item["kind"], item["metadata"]["name"]): item["spec"] for item in yaml.safe_load(result.stdout)["items"]}
    assert_takes("accelfarmd", made["Deployment", "accelfarmd"]["template"]["spec"]["containers"][0]["args"])
    for target in TARGETS:
        name = f"accelfarm-worker-{target}"
        scaler, pod = made["HorizontalPodAutoscaler", name], made["Deployment", name]["template"]["spec"]
        assert scaler["scaleTargetRef"]["name"] == name
        assert scaler["metrics"][0]["external"]["metric"]["selector"]["matchLabels"] == {"target": target}
        # A server that does not know these drops them without a word.
        assert pod["hostUsers"] is False and pod["containers"][0]["securityContext"]["procMount"] == "Unmasked"
        assert pod["containers"][0]["image"] == f"accelfarm/worker-{target}"
        assert_takes("accelfarm-worker", pod["containers"][0]["args"])

    # The daemon meets the strictest Pod Security Standard. That workers do not shows that the server checks.
    cluster.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted", check=True)
    assert "procMount" in cluster.kubectl(*apply, "--kustomize", MANIFESTS).stderr
    result = cluster.kubectl(*apply, "--filename", MANIFESTS / "daemon.yaml")
    assert result.returncode == 0, result.stderr
