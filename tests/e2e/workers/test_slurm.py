"""Workers that the daemon starts through the real Slurm."""

import json
import subprocess
import time
from pathlib import Path

import pytest
from compiling import Desk
from engines import Backend
from harness import BUILD, environment, processes_with, script, wait_until, write
from holding import HELD, release
from images import Layout, debian
from slurm_cluster import SlurmCluster


@pytest.fixture
def slurm():
    cluster = SlurmCluster()
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.remove()


@pytest.fixture
def start_pools(slurm, start_farm, tmp_path):
    def start(*pools, **options):
        arguments = [f"--slurm={pool},cpus=1,scratch={tmp_path}" for pool in pools]
        wrapper = ["env", f"SLURM_CONF={slurm.env['SLURM_CONF']}"]
        return start_farm("--no-local-worker", *arguments, wrapper=wrapper, **options)

    return start


def worker_keys(farm):
    return [key for key in farm.json("key", "list")["keys"] if key["name"].startswith("accelfarm-")]


def test_job_is_built_by_a_worker_that_slurm_started(slurm, start_pools, tmp_path):
    farm = start_pools("x86-avx512,partition=open,idle=3,memory=1G,option=--comment=a\\,b")
    project = write(tmp_path / "project", {"accelfarm.json": script(HELD, "echo x > $PREFIX/x")})
    too_large = write(tmp_path / "large", {"accelfarm.json": script("true", memory="2G")})
    assert "the largest has 1.0" in farm.run("build", cwd=too_large, status=3).stderr
    assert farm.json("status")["workers"] == slurm.jobs("open") == []

    slurm.run("scontrol", "update", "partition=open", "state=down")
    build = farm.spawn("build", "--json", cwd=project)
    reason = next(line for line in build.stderr if " waits for " in line)
    assert "a worker for x86-avx512 to connect; in Slurm's partition 'open'" in reason
    slurm.run("scontrol", "update", "partition=open", "state=up")
    assert "started\n" in build.stderr
    (key,) = worker_keys(farm)
    (config,) = tmp_path.glob("accelfarm-worker.*/client.json")
    secret, (worker,) = json.loads(config.read_text())["key"], processes_with(str(config))
    variables = Path(f"/proc/{worker}/environ").read_text()
    assert "SLURM_JOB_ID=" in variables and "hush" not in variables and secret not in variables
    assert not processes_with(secret) and key["expires"] and config.stat().st_mode & 0o077 == 0
    assert "Comment=a,b" in slurm.run("scontrol", "show", "job")
    release(config.parent)
    (job,) = json.loads(farm.finish(build).stdout)["jobs"]
    assert job["worker"] == key["name"] and (project / "accelfarm-out/x86-avx512/x").read_text() == "x\n"

    wait_until(lambda: worker_keys(farm)[0]["revoked"])
    assert farm.json("status")["workers"] == slurm.jobs("open") == [] and not config.parent.exists()
    # What the last worker offered is remembered, but only a worker that is there can vouch for a hit.
    assert "the architecture 'z99'" in farm.run("build", "--arch=z99", cwd=project, status=3).stderr
    again = farm.build_one(project)
    assert again["cached"] and again["artifacts"] == job["artifacts"] and len(worker_keys(farm)) == 2


def test_a_launcher_starts_a_worker_to_learn_the_toolchains_and_another_to_compile(start_pools, tmp_path):
    farm = start_pools("s390x,partition=open,idle=2")
    desk = Desk(farm, tmp_path / "desk", ACCELFARM_TOOLCHAIN="farm")
    for number in (1, 2):
        wait_until(lambda: not farm.json("status")["workers"])
        desk.write({"a.c": f"int a = {number};"}).sh("$A s390x-linux-gnu-gcc -c a.c")
        assert desk.outcomes() == {"farm_runs": 1} and len(worker_keys(farm)) == number


@pytest.mark.slow
def test_limit_holds_across_daemons_and_restarts(slurm, start_pools, postgres, minio, tmp_path):
    backend, pool = Backend(postgres, minio), "x86-avx512,partition=closed,limit=2,idle=2"
    farm, twin = (start_pools(pool, backend=backend) for _ in range(2))
    jobs = [farm.build_one(write(tmp_path / "p", {"accelfarm.json": script("true")}), "--detach") for _ in range(4)]
    wait_until(lambda: len(slurm.jobs("closed")) >= 2)
    farm.sql("UPDATE keys SET expires_at = 1 WHERE role = 'worker'")
    twin.daemon.stop()
    farm.daemon.kill()
    farm.daemon.start()
    wait_until(lambda: all(key["expires"] > time.strftime("%Y") for key in worker_keys(farm)))
    wait_until(lambda: "is pending (PartitionDown)" in farm.job(jobs[0]["id"])["waiting_for"])
    assert len(slurm.jobs("closed")) == len(worker_keys(farm)) == 2
    assert "x86-avx512 in closed: 0 running, 2 pending, limit 2" in farm.run("status").stdout

    for job in jobs:
        farm.run("cancel", job["id"])
    wait_until(lambda: not slurm.jobs("closed"))


@pytest.mark.slow
def test_failures_back_off_and_show(slurm, start_pools, tmp_path):
    farm = start_pools("x86-avx512,partition=none", "s390x,partition=open,toolchain=/nowhere")
    project = write(tmp_path / "project", {"accelfarm.json": script("true", targets={"x86-avx512": {}, "s390x": {}})})
    started, jobs = time.monotonic(), farm.build(project, "--detach")
    wait_until(lambda: all(pool["error"] for pool in farm.json("status")["slurm"]))
    status = farm.run("status").stdout
    assert "sbatch failed: " in status and "invalid partition" in status
    assert "ended before its worker connected: " in status and "'/nowhere' is not a folder" in status
    assert "invalid partition" in farm.job(jobs["x86-avx512"]["id"])["waiting_for"]
    failures = {pool["partition"]: pool["failures"] for pool in farm.json("status")["slurm"]}
    assert 5 * (2 ** (failures["none"] - 1) - 1) <= time.monotonic() - started
    assert sum(bool(key["revoked"]) for key in worker_keys(farm)) >= sum(failures.values())
    assert "no worker offers the target" in farm.run("build", "--target=cuda", cwd=project, status=3).stderr


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("cdua,partition=p", "did you mean 'cuda'"),
        ("cuda", "needs a partition"),
        ("cuda,partition=p,limt=1", "did you mean 'limit'"),
        ("cuda,partition=p,limit=0", "from 1 to"),
        ("cuda,partition=p,memory=4000", "at least 64M"),
        ("cuda,partition=p,sysroot=/x", "must follow a toolchain"),
        ("cuda,partition=p,option=--nodelist=a,b", "'b' is not KEY=VALUE"),
    ],
)
def test_mistakes_in_the_option_are_named(tmp_path, value, complaint):
    command = [BUILD / "accelfarmd", "--no-local-worker", "--listen=127.0.0.1:0", "--slurm", value]
    result = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and complaint in result.stderr


def test_daemons_credentials_are_hidden_on_a_node_that_shares_them(slurm, start_farm, tmp_path):
    prefix = write(tmp_path / "prefix", {"git": "user:secret", "public": "public"})
    farm = start_farm(
        "--no-local-worker",
        f"--slurm=x86-avx512,partition=open,cpus=1,idle=3,scratch={tmp_path},toolchain=/usr,prefix={prefix}",
        f"--allow-git=https://a.invalid,credentials={prefix}/git",
        wrapper=["env", f"SLURM_CONF={slurm.env['SLURM_CONF']}"],
    )
    project = write(tmp_path / "project", {"accelfarm.json": script(f"cat {prefix}/* > $PREFIX/seen")})
    farm.build(project)
    assert (project / "accelfarm-out/x86-avx512/seen").read_text() == "public"


def test_environment_on_a_worker_that_slurm_started(start_pools, tmp_path):
    farm, layout = start_pools("x86-avx512,partition=open,idle=3"), Layout(tmp_path / "layout")
    image = farm.run("env", "push", layout.archive(layout.image(layout.layer(debian(11))))).stdout.strip()
    manifest = {"environment": {"image": image}, "target": "x86-avx512"}
    job = farm.build_one(write(tmp_path / "project", {"a.c": "int a;", "accelfarm.json": manifest}))
    assert job["toolchain"]["version"].startswith("10.") and job["units"]["compiled"] == 1
