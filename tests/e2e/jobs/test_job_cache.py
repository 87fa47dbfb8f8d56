"""When a job is built again, and when it is not."""

import json
import shutil

from harness import copy_example, script, tool, unique, wait_until, write


def counting_toolchain(folder, value):
    """gcc behind a script, with a header of its own."""
    gcc = f'#!/bin/sh\nexec /usr/bin/gcc -isystem {folder}/include "$@"\n'
    write(folder, {"bin/gcc": gcc, "include/vendor.h": f"#define VENDOR {value}\n"})
    (folder / "bin/gcc").chmod(0o755)
    return folder


def test_repeat_and_copy_run_nothing(farm, tmp_path):
    project = write(tmp_path / "one", {"accelfarm.json": script("head -c 16 /dev/urandom > $PREFIX/random")})
    first = farm.build_one(project)
    shutil.copytree(project, tmp_path / "two")
    for folder in ("one", "two"):
        again = farm.build_one(tmp_path / folder)
        assert again["cached"] and again["artifacts"] == first["artifacts"] and "upload" not in again["stderr"]
    fresh = farm.build_one(project, "--no-cache")
    assert not first["cached"] and not fresh["cached"] and fresh["artifacts"] != first["artifacts"]


def test_copy_without_a_manifest_hits(farm, tmp_path):
    files = {"a.c": f"int {unique()};"}
    farm.build(write(tmp_path / "one", files), "--target", "s390x")
    assert farm.build_one(write(tmp_path / "two", files), "--target", "s390x")["cached"]


def test_header_and_flag_changes_rebuild(farm, tmp_path):
    manifest = {"name": "app", "produce": "executable", "defines": "B=1", "arch": "baseline", "target": "x86-avx512"}
    source = f'#include <stdio.h>\n#include "a.h"\nint {unique()};\nint main() {{ printf("%d", A + B); }}'
    write(tmp_path, {"main.c": source, "a.h": "#define A 10", "accelfarm.json": manifest})
    changes = [({}, "11"), ({"a.h": "#define A 20"}, "21"), ({"accelfarm.json": manifest | {"defines": "B=2"}}, "22")]
    for change, answer in changes:
        job = farm.build_one(write(tmp_path, change))
        assert not job["cached"] and tool(tmp_path / "accelfarm-out/x86-avx512/app") == answer
    assert "uploaded 2 files and folders" in job["stderr"]


def test_toolchain_change_rebuilds(start_farm, tmp_path):
    toolchain = counting_toolchain(tmp_path / "gcc", 1)
    farm = start_farm("--toolchain", f"x86-avx512={toolchain}")
    manifest = {"name": "app", "produce": "executable", "arch": "baseline", "target": "x86-avx512"}
    source = '#include <stdio.h>\n#include <vendor.h>\nint main() { printf("%d", VENDOR); }'
    project = write(tmp_path / "project", {"main.c": source, "accelfarm.json": manifest})
    before = farm.build_one(project)["toolchain"]

    write(toolchain, {"include/vendor.h": "#define VENDOR 2\n"})
    job = wait_until(lambda: (job := farm.build_one(project))["toolchain"] != before and job)
    assert tool(project / "accelfarm-out/x86-avx512/app") == "2"
    assert job["toolchain"]["identity"] == before["identity"]

    write(toolchain, {"bin/gcc": (toolchain / "bin/gcc").read_text() + "# new\n"})
    wait_until(lambda: farm.build_one(project)["toolchain"]["identity"] != before["identity"])


def test_result_never_mixes_two_toolchains(start_farm, tmp_path):
    toolchain = counting_toolchain(tmp_path / "gcc", 1)
    farm = start_farm("--toolchain", f"x86-avx512={toolchain}")
    header = toolchain / "include/vendor.h"
    steps = [f"cat {header} > $PREFIX/seen; echo started", f"until grep -q 2 {header}; do sleep 0.1; done"]
    project = write(tmp_path / "project", {"accelfarm.json": script(*steps, f"cat {header} >> $PREFIX/seen")})
    build = farm.spawn("build", cwd=project)
    assert "started\n" in build.stderr
    header.write_text("#define VENDOR 2\n")
    farm.finish(build)
    assert (project / "accelfarm-out/x86-avx512/seen").read_text() == "#define VENDOR 2\n" * 2


def test_equal_jobs_in_flight_run_once(farm, tmp_path):
    project = write(tmp_path / "project", {"accelfarm.json": script("sleep 2; head -c 16 /dev/urandom > $PREFIX/r")})
    builds = [farm.spawn("build", "--json", "--out", tmp_path / str(n), cwd=project) for n in range(4)]
    jobs = [json.loads(farm.finish(build).stdout)["jobs"][0] for build in builds]
    assert len({job["id"] for job in jobs}) == 4
    assert len({(tmp_path / f"{n}/x86-avx512/r").read_bytes() for n in range(4)}) == 1


def test_failure_is_not_cached(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script("head -c 8 /dev/urandom | od -An -tx8 | sed s/^/drew/; exit 7")})
    first, second = (farm.build_one(tmp_path, status=1) for _ in range(2))
    assert first["state"] == "failed" and first["exit_status"] == 7 and not second["cached"]
    assert farm.run("logs", first["id"]).stdout != farm.run("logs", second["id"]).stdout


def test_lost_or_damaged_blobs_are_built_again(farm, tmp_path):
    project = write(tmp_path, {"accelfarm.json": script("echo $UNIQUE > $PREFIX/a")})
    digest = farm.build_one(project)["artifacts"][0]["sha256"]
    good = farm.blob(digest).read_bytes()
    for harm in (lambda blob: blob.unlink(), lambda blob: blob.write_bytes(good.upper())):
        harm(farm.only_copy(digest))
        shutil.rmtree(project / "accelfarm-out")
        assert not farm.build_one(project)["cached"]
        assert (project / "accelfarm-out/x86-avx512/a").read_bytes() == good


def test_hit_leaves_right_files_alone_and_mends_others(farm, tmp_path):
    project = copy_example("saxpy", tmp_path)
    farm.build(project, "--target", "x86-avx512")
    static, shared = (project / "accelfarm-out/x86-avx512" / name for name in ("libsaxpy.a", "libsaxpy.so"))
    before, good = static.stat().st_mtime_ns, shared.read_bytes()
    shared.write_bytes(good[::-1])
    farm.build(project, "--target", "x86-avx512")
    assert static.stat().st_mtime_ns == before and shared.read_bytes() == good
