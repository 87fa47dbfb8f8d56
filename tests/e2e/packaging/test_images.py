"""Builds each image with buildah, and runs a farm of them with podman. It takes root, and many minutes.

No registry is asked: the base images are made here, from Debian's packages and this machine's micromamba.
"""

import json
import os
import shutil
import subprocess

import pytest
from deployments import compose_services
from harness import ROOT, TARGETS, XTDK, copy_example, wait_until, write
from packages import debian_tree

pytestmark = pytest.mark.slow
BUILD_IMAGE = ["buildah", "bud", "--isolation=chroot", "--pull-never", "--layers", "--format=docker"]
MICROMAMBA = """FROM debian:bookworm-slim
COPY micromamba /bin/
COPY ca-certificates.crt /etc/ssl/certs/
ENV MAMBA_SSL_VERIFY=/etc/ssl/certs/ca-certificates.crt
"""


class Images:
    """A store of images and containers, apart from the machine's own."""

    def __init__(self, folder, tree):
        storage = f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
        engine = f'[engine]\ntmp_dir = "{folder}/tmp"\nevents_logger = "none"\ncgroup_manager = "cgroupfs"\n'
        # runc, unlike crun, also runs where both versions of cgroups are mounted.
        engine += 'runtime = "runc"\n'
        containers = '[containers]\ncgroups = "no-conmon"\nlog_driver = "k8s-file"\ndefault_ulimits = []\n'
        write(folder, {"storage.conf": storage, "containers.conf": engine + containers})
        self.env = os.environ | {
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
            "CONTAINERS_CONF": f"{folder}/containers.conf",
        }
        base = self.call("buildah", "from", "scratch").strip()
        self.call("buildah", "add", base, tree, "/")
        self.call("buildah", "commit", "--rm", base, "debian:bookworm-slim")
        context = write(folder / "micromamba", {"Dockerfile": MICROMAMBA})
        for path in (shutil.which("micromamba"), "/etc/ssl/certs/ca-certificates.crt"):
            shutil.copy(path, context)
        self.call(*BUILD_IMAGE, "--tag=mambaorg/micromamba:2", context)

    def call(self, *command):
        """With no limit on its time."""
        result = subprocess.run(command, env=self.env, cwd=ROOT / "docker", capture_output=True, text=True)
        assert result.returncode == 0, f"{command}:\n{result.stdout[-5000:]}{result.stderr[-5000:]}"
        return result.stdout

    def clear(self):
        for container in self.call("podman", "ps", "--all", "--quiet").split():
            self.call("podman", "rm", "--depend", "--force", "--ignore", "--time=0", container)
        self.call("buildah", "rmi", "--all", "--force")

    def build(self, service):
        build = service["build"]
        file = f"--file={build['context']}/{build['dockerfile']}"
        self.call(*BUILD_IMAGE, file, f"--target={build['target']}", f"--tag={service['image']}", build["context"])

    def run(self, service, *options, arguments=()):
        """Starts a service of the compose file, with the privileges, volumes and entry point that it has there."""
        security = [text.replace("systempaths=unconfined", "unmask=ALL") for text in service["security_opt"]]
        command = ["podman", "run", "--pull=never", f"--read-only={service['read_only']}", "--read-only-tmpfs=false"]
        command += ["--cgroup-parent=."]
        command += [f"--security-opt={text}" for text in security]
        command += [f"--cap-drop={name}" for name in service["cap_drop"]]
        command += [f"--tmpfs={path}" for path in service["tmpfs"]]
        for volume in service["volumes"]:
            command += [f"--volume={volume['source']}:{volume['target']}:{'ro' if volume.get('read_only') else 'rw'}"]
        command += [f"--entrypoint={json.dumps(service['entrypoint'])}"] if service.get("entrypoint") else []
        return self.call(*command, *options, service["image"], *arguments).strip()

    def wait_for_health(self, container, service):
        kind, *words = service["healthcheck"]["test"]
        check = ["podman", "exec", container, *(["sh", "-c"] if kind == "CMD-SHELL" else []), *words]

        def is_healthy():
            running = self.call("podman", "inspect", "--format={{.State.Running}}", container).strip()
            assert running == "true", subprocess.run(["podman", "logs", container], env=self.env, capture_output=True)
            return subprocess.run(check, env=self.env, capture_output=True).returncode == 0

        wait_until(is_healthy, 300)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    made = Images(tmp_path_factory.mktemp("images"), debian_tree(tmp_path_factory))
    yield made
    made.clear()


def test_each_worker_builds_for_the_daemon(images, tmp_path):
    """One test, since pytest's processes would each build the shared layers again."""
    services = compose_services(XTDK=str(shutil.copytree(XTDK, tmp_path / "xtdk")))
    images.build(services["daemon"])
    project = copy_example("saxpy", tmp_path)
    daemon = images.run(services["daemon"], "--detach", "--network=none", f"--volume={project}:/saxpy:ro")
    images.wait_for_health(daemon, services["daemon"])
    hosts = write(tmp_path, {"hosts": "127.0.0.1 daemon\n"}) / "hosts"
    network = [f"--network=container:{daemon}", f"--volume={hosts}:/etc/hosts:ro"]
    images.run(services["worker-key"], *network)

    for target in TARGETS:
        service = services[f"worker-{target}"]
        images.build(service)
        container = images.call("buildah", "from", "--pull-never", service["image"]).strip()
        run = ["buildah", "run", "--isolation=chroot", container]
        assert images.call(*run, "sh", "-c", "id -u; accelfarm-worker --version").startswith("10001\naccelfarm-worker ")
        images.call("buildah", "rm", container)

        worker = images.run(service, "--detach", *network, arguments=["--slots=1"])
        images.wait_for_health(worker, service)
        build = ["accelfarm", "build", "/saxpy", f"--target={target}", "--out=/tmp/out", "--json"]
        (job,) = json.loads(images.call("podman", "exec", daemon, *build))["jobs"]
        assert job["state"] == "succeeded" and job["artifacts"]
        images.call("podman", "stop", "--time=60", worker)
        assert images.call("podman", "wait", worker) == "0\n"
