"""Jobs and units that would never stop taking. Each ends with the name of its limit, and the next one runs."""

import pytest
from compiling import Desk
from harness import processes_with, script, tool, unique, write
from protocol import Caller

# Every process forks until it may not, and then keeps its place.
FORKER = "#include <unistd.h>\nint main(void) { for (;;) if (fork() < 0) pause(); }\n"
EATER = "head -c 2G /dev/zero | tail -n 1"
DAEMON = "setsid sh -c 'echo > up; sleep 999; :' $UNIQUE & until [ -e up ]; do sleep 0.05; done"
RUNAWAYS = {
    "forks": ("./forker $UNIQUE", "process limit of 1024"),
    "prints": ("yes $(printf %9999s)$UNIQUE", "log limit of"),
    "writes one file": ("cat /dev/zero > ${TMPDIR:-/tmp}/full", "disk limit of 20.0"),
    "writes many": ("i=0; while :; do i=$((i + 1)); head -c 1M /dev/zero > $i; sleep 0.01; done", "disk limit of 20.0"),
}


@pytest.fixture(scope="module")
def user(farm):
    """Someone whose only worker has one slot and little disk."""
    namespace = unique()
    worker = farm.add_worker(unique(), "--max-disk", "20M", "--slots", "1", namespace=namespace)
    yield farm.add_key("build", "--namespace", namespace)
    worker.stop()


@pytest.fixture
def desk(user, tmp_path):
    desk = Desk(user, tmp_path)
    tool("gcc", "-xc", "-", "-o", desk.folder / "forker", input=FORKER)
    return desk


def check_next_job_runs(desk):
    desk.farm.build(desk.write({"accelfarm.json": script("echo next > $PREFIX/out")}).folder)
    assert (desk.folder / "accelfarm-out/x86-avx512/out").read_text() == "next\n"


def check_next_unit_runs(desk):
    assert desk.sh("$A run --no-cache --target x86-avx512 -- echo next").stdout == "next\n"


@pytest.mark.parametrize(
    ("step", "settings", "limit"),
    [
        *(pytest.param(step, {}, limit, id=name) for name, (step, limit) in RUNAWAYS.items()),
        pytest.param(EATER, {"memory": "64M"}, "memory limit of 64.0", id="eats"),
        pytest.param(f"trap '' TERM; {DAEMON}; sleep 999", {"timeout": 1}, "time limit of 1 s", id="sleeps"),
    ],
)
def test_job(user, desk, step, settings, limit):
    manifest = script(step, **settings)
    job = user.build_one(write(desk.folder, {"accelfarm.json": manifest}), "--detach")
    job = Caller(user).call("GET", f"/v1/jobs/{job['id']}?wait=110").json
    assert job["state"] == "failed" and limit in job["message"]
    assert processes_with(manifest["env"]["UNIQUE"]) == []
    check_next_job_runs(desk)


@pytest.mark.parametrize("name", RUNAWAYS)
def test_unit(desk, name):
    (step, limit), marker = RUNAWAYS[name], unique()
    before = set(desk.write({"step.sh": f"UNIQUE={marker}\n{step}\n"}).folder.iterdir())
    result = desk.sh("$A run --target x86-avx512 -- sh step.sh", status=125)
    assert limit in result.stderr and result.stdout == "" and set(desk.folder.iterdir()) == before
    assert processes_with(marker) == []
    check_next_unit_runs(desk)


def test_unit_that_eats_its_jobs_memory(user, desk):
    manifest = script("chmod +x b/cc1; $CC -Bb/ -c a.c -o $PREFIX/a.o", memory="64M")
    # Once the unit is stopped, the job compiles for itself, and there this compiler is modest.
    compiler = f'#!/bin/sh\n[ -e /accelfarm/plan/job.sh ] || {EATER}\nexec $(gcc -print-prog-name=cc1) "$@"\n'
    job = user.build_one(desk.write({"a.c": "", "b/cc1": compiler, "accelfarm.json": manifest}).folder)
    (miss,) = user.json("why", job["id"])["misses"]
    assert "memory limit of 64.0" in miss["reasons"][0]
    check_next_unit_runs(desk)


def test_daemon_left_by_a_job(user, desk):
    manifest = script(DAEMON, "echo built > $PREFIX/out")
    job = user.build_one(write(desk.folder, {"accelfarm.json": manifest}))
    assert "no process may outlive its job" in job["stderr"] and processes_with(manifest["env"]["UNIQUE"]) == []
    tidy = user.build_one(write(desk.folder, {"accelfarm.json": script("echo built > $PREFIX/out")}))
    assert "outlive" not in tidy["stderr"]


def test_daemon_left_by_a_unit(desk):
    marker = unique()
    desk.write({"step.sh": f"UNIQUE={marker}\n{DAEMON}\necho left\n"})
    assert desk.sh("$A run --target x86-avx512 -- sh step.sh").stdout == "left\n" and processes_with(marker) == []
    check_next_unit_runs(desk)
