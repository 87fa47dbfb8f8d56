"""Compiles inside jobs, as units."""

import pytest
from harness import processes_with, script, unique, wait_until, write
from protocol import Caller, requests_to

BUILD_FILES = {
    "sources": {},
    "cmake": {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfile(GLOB all *.c)\n"
        "add_library(p ${all})\ninstall(TARGETS p)\n"
    },
    "make": {
        "Makefile": "p.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(AR) rc $@ $^\ninstall: p.a\n\tcp p.a $(PREFIX)\n"
    },
}


def project(folder, count):
    mark = unique()
    files = {f"f{n}.c": f'#include "{"rare" if n < 3 else "common"}.h"\nint {mark}{n} = V;\n' for n in range(count)}
    return write(folder, files | {"rare.h": "#define V 1\n", "common.h": "#define V 2\n"})


@pytest.mark.parametrize(("recipe", "count"), [("sources", 50), ("cmake", 8), ("make", 8)])
def test_an_edit_compiles_exactly_its_users(farm, tmp_path, recipe, count):
    write(project(tmp_path, count), BUILD_FILES[recipe])
    for edit, compiled in [({}, count), ({"f7.c": f"int {unique()};"}, 1), ({"rare.h": "#define V 3\n"}, 3)]:
        job = farm.build_one(write(tmp_path, edit), "--target", "s390x")
        assert job["units"] == {"compiled": compiled, "cached": count - compiled}
    why = farm.json("why", job["id"])
    assert why["reasons"] == ["rare.h changed"] and len(why["misses"]) == 3
    assert all(miss["reasons"][0].endswith("rare.h changed") for miss in why["misses"])
    fresh = farm.build_one(tmp_path, "--target", "s390x", "--no-cache")
    assert fresh["units"] == {"compiled": count, "cached": 0} and fresh["artifacts"] == job["artifacts"]


def test_one_slot_is_enough_and_two_workers_share_a_job(start_farm, tmp_path):
    farm = start_farm("--slots", "1")
    jobs = farm.build(project(tmp_path / "a", 4), "--target", "s390x,x86-avx512")
    assert [job["units"]["compiled"] for job in jobs.values()] == [4, 4]

    farm.add_worker("second", "--slots", "1")
    job = farm.build_one(project(tmp_path / "b", 30), "--target", "s390x")
    other = farm.folder / ("second" if job["worker"] == "local" else "state/worker")
    sources = {path.read_bytes() for path in (tmp_path / "b").glob("*.c")}
    assert any(blob.read_bytes() in sources for blob in other.glob("blobs/??/*"))


ASK = """import json, socket, struct, sys
s = socket.socket(socket.AF_UNIX)
s.connect("/accelfarm/plan/units.socket")
head = json.dumps({"method": sys.argv[1], "target": sys.argv[2]}).encode()
s.sendall(struct.pack("I", len(head)) + head)
s.shutdown(socket.SHUT_WR)
print(s.makefile("rb").read())
"""


def test_a_jobs_socket_only_runs_units(farm, tmp_path):
    calls = ["POST /v1/workers/w/result", "POST /v1/workers/w/lease", "GET /v1/self", "POST /v1/blobs/../jobs"]
    steps = [f"python3 ask.py {call} >> $PREFIX/answers" for call in calls]
    farm.build(write(tmp_path, {"accelfarm.json": script(*steps), "ask.py": ASK}))
    assert (tmp_path / "accelfarm-out/x86-avx512/answers").read_text().count("a job may only run units") == len(calls)
    assert Caller(farm.add_key("worker")).call("POST", "/v1/units?lease=0", {}).status == 403


def test_cancelling_a_job_stops_its_units(farm, tmp_path):
    marker = unique()
    files = {"a.c": "", "b/cc1": f"#!/bin/sh\nsh -c 'sleep 999; :' {marker}\n"}
    write(tmp_path, files | {"accelfarm.json": script("chmod +x b/cc1; $CC -Bb/ -c a.c")})
    job = farm.build_one(tmp_path, "--detach")
    wait_until(lambda: processes_with(marker))
    farm.run("cancel", job["id"])
    wait_until(lambda: not processes_with(marker))


def test_the_next_job_on_a_worker_asks_the_daemon_only_about_what_has_changed(start_farm, tmp_path):
    farm = start_farm()
    steps = [f"$CC -Inear -Ifar -c {name}.c" for name in "abc"]
    manifest = script(
        *steps, "$CC a.o b.o c.o -o sum && ./sum > $PREFIX/sum", targets={"x86-avx512": {"arch": "baseline"}}
    )
    main = '#include <stdio.h>\nextern int b, c;\nint main(void) { printf("%d", b + c); }\n'
    sources = {"a.c": main, "b.c": "#include <v.h>\nint b = V;\n", "c.c": "#warning heed\nint c = 1;\n"}
    write(tmp_path, sources | {"far/v.h": "#define V 10\n", "near/other.h": "", "accelfarm.json": manifest})

    def build(edit):
        before = requests_to(farm, "/v1/results/{}")
        job = farm.build_one(write(tmp_path, edit))
        assert "heed" in farm.run("logs", job["id"]).stdout
        lookups = requests_to(farm, "/v1/results/{}") - before
        return (tmp_path / "accelfarm-out/x86-avx512/sum").read_text(), job["units"]["compiled"], lookups, job["id"]

    assert build({})[:3] == ("11", 3, 3)
    assert build({"c.c": sources["c.c"].replace("1", "2")})[:3] == ("12", 1, 1)
    *seen, job = build({"near/v.h": "#define V 20\n"})
    assert seen == ["22", 1, 1]
    farm.run("purge", job)
    assert build({})[:3] == ("22", 3, 3)
