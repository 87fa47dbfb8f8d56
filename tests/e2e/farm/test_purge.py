"""A purge ends a result wherever it is kept."""

import os

import pytest
from compiling import Desk
from harness import processes_with, script, unique, wait_until, write
from protocol import Caller


@pytest.fixture
def farm(start_farm):
    return start_farm("--slots", "1")


def let_ten_seconds_pass(desk):
    (remembered,) = (desk.base / "cache").glob("*.purge")
    os.utime(remembered, (0, remembered.stat().st_mtime - 10))


@pytest.mark.parametrize("toolchain", ["", "farm"])
def test_launcher_stops_serving_its_copy(farm, tmp_path, toolchain):
    developer = farm.add_key("build")
    desk = Desk(developer, tmp_path, ACCELFARM_TOOLCHAIN=toolchain).write({"a.c": "int a;", "b.c": "int b;"})
    Desk(farm, tmp_path, ACCELFARM_LOCAL_CACHE="off", ACCELFARM_TOOLCHAIN=toolchain).sh("$A gcc -c b.c")
    both = "$A gcc -c a.c; $A gcc -c b.c"
    desk.sh(both)
    let_ten_seconds_pass(desk)
    desk.sh(both)
    assert desk.outcomes() == {"farm_runs": 2, "farm_hits": 1, "local_hits": 2}

    farm.run("purge", "--key", developer.name)
    let_ten_seconds_pass(desk)
    desk.sh(both)
    assert desk.outcomes() == {"farm_runs": 1, "farm_hits": 1}

    farm.daemon.stop()
    let_ten_seconds_pass(desk)
    assert desk.sh(both).stderr == "" and desk.outcomes() == {"local_hits": 2}


def test_launcher_with_a_folder_that_it_cannot_write_stops_too(farm, tmp_path):
    desk = Desk(farm, tmp_path, TMPDIR=str(tmp_path)).write({"a.c": "int a;"})
    desk.sh("$A gcc -c a.c; rm $ACCELFARM_CACHE_DIR/*.socket")
    farm.run("purge", "--key", "owner")
    let_ten_seconds_pass(desk)
    desk.wrapper = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", *[desk.env["ACCELFARM_CACHE_DIR"]] * 2]
    desk.sh("$A gcc -c a.c")
    assert farm.sql("SELECT COUNT(*) FROM actions WHERE kind = 'unit'") == "2"


def test_launcher_whose_key_is_revoked_serves_nothing(farm, tmp_path):
    developer = farm.add_key("build")
    desk = Desk(developer, tmp_path).write({"a.c": "int a;"})
    desk.sh("$A gcc -c a.c")
    farm.run("key", "revoke", developer.name)
    let_ten_seconds_pass(desk)
    assert "revoked" in desk.sh("$A gcc -c a.c", status=125).stderr


def test_fetch_and_downloads_refuse_and_say_why(farm, tmp_path):
    project = write(tmp_path / "p", {"a.c": "int a;"})
    jobs = [farm.build_one(project, "--target", "s390x") for _ in range(2)]
    farm.run("purge", jobs[1]["id"])
    for job in jobs:
        said = farm.run("fetch", job["id"], cwd=tmp_path, status=3).stderr
        assert f"'owner' purged the job '{jobs[1]['id']}'" in said and not (tmp_path / "accelfarm-out").exists()
        reply = Caller(farm).call("GET", f"/v1/jobs/{job['id']}/artifact?path={job['artifacts'][0]['path']}")
        assert reply.status == 410 and b"purged" in reply.body
        view = Caller(farm).call("GET", f"/v1/jobs/{job['id']}").json
        assert view["purged"] and view["artifacts"] == [] and "provenance" not in view
    farm.run("fetch", farm.build_one(project, "--target", "s390x")["id"], cwd=tmp_path)


def test_job_under_way_does_not_keep_a_purged_object(farm, tmp_path):
    marker, compile_it = unique(), "$CC -c a.c -o $PREFIX/a.o"
    earlier = farm.build_one(write(tmp_path, {"a.c": "int a;", "accelfarm.json": script(compile_it)}))
    write(tmp_path, {"accelfarm.json": script(compile_it, f"sh -c 'sleep 4; :' {marker}")})
    job = farm.build_one(tmp_path, "--detach")
    wait_until(lambda: processes_with(marker))
    farm.run("purge", earlier["id"])
    assert farm.json("fetch", job["id"], cwd=tmp_path)["units"] == {"compiled": 1, "cached": 0}
