"""Builds that meet crashes, restarts and cancellation."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import processes_with, script, unique, wait_until, write
from protocol import Caller

SLOW = ("echo started", "sleep 3", "echo finished; echo done > $PREFIX/result")


def start_build(client, folder, manifest):
    build = client.spawn("build", "--json", cwd=write(folder, {"accelfarm.json": manifest}))
    assert "started\n" in build.stderr
    return build


def expect_artifacts(client, build, folder):
    (job,) = json.loads(client.finish(build).stdout)["jobs"]
    assert (folder / "accelfarm-out/x86-avx512/result").read_text() == "done\n"
    return job | {"log": client.run("logs", job["id"]).stdout.splitlines()}


def test_daemon_killed_with_its_local_worker(start_farm, tmp_path):
    farm = start_farm()
    build = start_build(farm, tmp_path, script(*SLOW))
    farm.daemon.kill()
    farm.daemon.start()
    assert expect_artifacts(farm, build, tmp_path)["log"].count("finished") == 1


def test_local_worker_killed(start_farm, tmp_path):
    farm = start_farm()
    build = start_build(farm, tmp_path, script(*SLOW))
    daemon = farm.daemon.process.pid
    os.kill(int(Path(f"/proc/{daemon}/task/{daemon}/children").read_text()), signal.SIGKILL)
    assert expect_artifacts(farm, build, tmp_path)["log"].count("started") == 2


def test_separate_worker_through_both_crashes(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    worker = farm.add_worker("box")
    build = start_build(farm, tmp_path, script(*SLOW))
    farm.daemon.kill()
    farm.daemon.start()
    job = expect_artifacts(farm, build, tmp_path)
    assert job["worker"] == "box" and job["log"].count("started") == job["log"].count("finished") == 1

    marker = unique()
    build = start_build(farm, tmp_path, script(f"sh -c 'sleep 999; :' {marker} & :", *SLOW))
    worker.kill()
    wait_until(lambda: not processes_with(marker))
    worker.start()
    assert any("the worker died" in line for line in expect_artifacts(farm, build, tmp_path)["log"])


@pytest.mark.slow
def test_frozen_worker_loses_its_lease(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    frozen = farm.add_worker("frozen", "--slots", "1")
    build = start_build(farm, tmp_path, script(*SLOW))
    frozen.process.send_signal(signal.SIGSTOP)
    farm.add_worker("spare")
    job = expect_artifacts(farm, build, tmp_path)
    frozen.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not any((farm.folder / "frozen/work").iterdir()))
    assert farm.job(job["id"])["worker"] == "spare"


def test_ctrl_c_cancels(farm, tmp_path):
    marker = unique()
    build = start_build(farm, tmp_path, script(f"echo started; sh -c 'sleep 999; :' {marker}"))
    build.send_signal(signal.SIGINT)
    (job,) = json.loads(farm.finish(build, status=130).stdout)["jobs"]
    assert farm.job(job["id"])["state"] == "cancelled"
    wait_until(lambda: not processes_with(marker))


def test_cancelling_one_of_two_equal_jobs_spares_the_other(farm, tmp_path):
    build = start_build(farm, tmp_path, script(*SLOW[:1], "sleep 5", *SLOW[2:]))
    other = farm.add_key("build")
    twin = other.build_one(tmp_path, "--detach")
    assert "belongs to the key" in farm.add_key("build").run("cancel", twin["id"], status=3).stderr
    assert other.json("cancel", twin["id"])["state"] == "cancelled"
    assert expect_artifacts(farm, build, tmp_path)["log"].count("started") == 1
    assert "cancelled" in other.run("fetch", twin["id"], cwd=tmp_path, status=1).stderr


def test_abandoned_job_is_cancelled(farm):
    caller = Caller(farm)
    body = {"target": "x86-avx512", "source": {"tree": caller.put(b"")}, "manifest": script("sleep 999")}
    job = caller.call("POST", "/v1/jobs", body | {"abandon_after": 1}).json
    assert "went away" in wait_until(lambda: farm.job(job["id"])["message"])
