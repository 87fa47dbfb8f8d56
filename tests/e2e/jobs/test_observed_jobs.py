"""A job's result is reused exactly while what it touched is unchanged, in the source and on the worker."""

import os
import shutil
from pathlib import Path

import pytest
from harness import BUILD, script, tool, unique, wait_until, with_folder_at, write
from holding import HELD, release
from projects import MAIN, PROJECTS, units

IN_USR = Path("/usr/local/games")


def change(folder, changes):
    """None removes a file, and a Path makes a link."""
    for name, contents in changes.items():
        path = folder / name
        path.unlink(missing_ok=True)
        if isinstance(contents, Path):
            path.symlink_to(contents)
        elif contents is not None:
            write(folder, {name: contents})
    return folder


@pytest.mark.parametrize("recipe", ["sources", *PROJECTS])
def test_what_nothing_read_costs_nothing(farm, tmp_path, recipe):
    option = ("-D" if recipe in ("cmake", "meson") else "") + "value=1"
    manifest = {"defines": "VALUE=1"} if recipe == "sources" else {"options": option}
    files = PROJECTS.get(recipe, {}) | {"app.c": f"int {unique()};\n{MAIN}", "accelfarm.json": manifest}
    first = farm.build_one(write(tmp_path, files | {"docs/a.md": "a", "docs/b.md": "b"}), "-t", "s390x")
    again = farm.build_one(
        change(tmp_path, {"docs/a.md": "longer", "docs/b.md": None, "docs/c.md": "c"}), "-t", "s390x"
    )
    assert again["cached"] and again["artifacts"] == first["artifacts"] and again["source"] != first["source"]
    report = farm.json("verify", tmp_path / "accelfarm-out/s390x" / first["artifacts"][0]["path"])
    assert report["job"] == again["id"] and report["source"] == again["source"]
    edited = farm.build_one(write(tmp_path, {"app.c": f"int {unique()};\n{MAIN}"}), "-t", "s390x")
    assert not edited["cached"] and units(edited) == (1, 0)


START = {"a": "1", "d/x": "1", "d/e/y": "1", "l": Path("a"), "dl": Path("d"), "run": "#!/bin/sh\necho 1"}
# Each is a step, a change that it must notice, and one that it must not.
CASES = {
    "read": ("cat a", {"a": "2"}, {"d/x": "2"}),
    "size": ("stat -c %s a", {"a": "22"}, {"b": ""}),
    "date": ("stat -c %Y d/x", {"a": "2"}, {"z": "3"}),
    "absent": ("ls new || echo no", {"new": ""}, {"newer": ""}),
    "absent folder": ("cat n/e/w || echo no", {"n/e/w": "2"}, {"m/e/w": "2"}),
    "removed": ("cat d/x || echo no", {"d/x": None}, {"d/z": ""}),
    "listing": ("echo d/*", {"d/z": ""}, {"d/e/z": ""}),
    "search": ("grep -r . d", {"d/e/y": "2"}, {"b": ""}),
    "link": ("cat l", {"l": Path("run")}, {"d/x": "2"}),
    "behind a link": ("cat dl/e/../x", {"d/x": "2"}, {"d/e/y": "2"}),
    "own link": ("ln -s $SRC/d /tmp/own; cat /tmp/own/x", {"d/x": "2"}, {"d/e/y": "2"}),
    "link made later": ("ls /tmp/o/x || ln -s $SRC/d /tmp/o; cat /tmp/o/x", {"d/x": "2"}, {"d/e/y": "2"}),
    "renamed link": ("ln -s $SRC/d /tmp/o; mv /tmp/o /tmp/p; cat /tmp/p/x", {"d/x": "2"}, {"d/e/y": "2"}),
    "link with two names": ("ln -s $SRC/a /tmp/o; ln -P /tmp/o /tmp/p; cat /tmp/p", {"a": "2"}, {"b": ""}),
    "link in a moved folder": ("cd /tmp; mkdir m; ln -s $SRC/d m/o; mv m n; cat n/o/./x", {"d/x": "2"}, {"b": ""}),
    "link out of the source": (
        "ln -s $SRC/a /tmp/o; cp -P /tmp/o k; mv k $BUILD/p; cat $BUILD/p",
        {"a": "2"},
        {"b": ""},
    ),
    "moved folder": ("mv d moved; cat moved/e/y", {"d/e/y": "2"}, {"b": ""}),
    "hard link": ("ln a h; cat h", {"a": "2"}, {"b": ""}),
    "from a folder": ("cd d/e; cat ../x", {"d/x": "2"}, {"b": ""}),
    "descriptor": ("exec 3<d; cat /dev/fd/3/x", {"d/x": "2"}, {"b": ""}),
    "another's folder": ("cat /proc/$$/cwd/a", {"a": "2"}, None),
    "shared memory": ("ln -s $SRC/d /dev/shm/s; cat /dev/shm/s/x", {"d/x": "2"}, None),
    "interpreter": (
        "cp run own; printf '#!%s/own' $PWD > s; chmod +x own s; ./s",
        {"run": "#!/bin/sh\necho 2"},
        {"b": ""},
    ),
    "folder in use": ("rmdir d/e 2>&1 || rm d/e/y; rmdir d/e 2>&1 || echo full", {"d/e/z": ""}, {"b": ""}),
    "returned link": ("ln -sf $SRC/l $PREFIX/out", {"a": "2"}, {"b": ""}),
}


@pytest.mark.parametrize("name", CASES)
def test_each_way_to_use_the_source(farm, tmp_path, name):
    step, noticed, unnoticed = CASES[name]
    change(tmp_path, START | {"accelfarm.json": script(f"({step}) > $PREFIX/out")})
    first = farm.build_one(tmp_path)
    if unnoticed:
        assert farm.build_one(change(tmp_path, unnoticed))["cached"]
    second = farm.build_one(change(tmp_path, noticed))
    assert not second["cached"] and second["artifacts"] != first["artifacts"]


@pytest.mark.parametrize(
    ("files", "manifest", "changes"),
    [
        ({"inc/a.h": ""}, script("true", outputs="inc/*.h"), {"inc/b.h": ""}),
        ({"inc/a.h": ""}, script("true", outputs="inc"), {"inc/a.h": "1"}),
        ({"a.c": "int a;"}, {}, {"deep/b.c": "int b;"}),
        ({"a.c": "int a;"}, {}, {"Makefile": "install:\n\ttouch $(PREFIX)/made"}),
        ({"k.cl": "a"}, {"produce": "embed", "target": "intel-gpu"}, {"k.cl": "b"}),
    ],
)
def test_what_the_worker_itself_reads(farm, tmp_path, files, manifest, changes):
    manifest = {"env": {"UNIQUE": unique()}} | ({} if "targets" in manifest else {"target": "s390x"}) | manifest
    first = farm.build_one(write(tmp_path, files | {"accelfarm.json": manifest}))
    second = farm.build_one(write(tmp_path, changes))
    assert not second["cached"] and second["artifacts"] != first["artifacts"]


def test_a_purged_result_answers_no_tree(farm, tmp_path):
    farm.build(write(tmp_path, {"accelfarm.json": script("echo $UNIQUE > $PREFIX/a"), "README": "1"}))
    farm.run("purge", farm.build_one(write(tmp_path, {"README": "2"}))["id"])
    assert not farm.build_one(write(tmp_path, {"README": "3"}))["cached"]


def stamp(farm):
    return {each.get("stamp") for worker in farm.json("status")["workers"] for each in worker["toolchains"]}


def test_an_unread_file_on_the_worker_stops_no_job_and_loses_no_result(start_farm, tmp_path):
    prefix = write(tmp_path / "prefix", {"include/v.h": "#define VALUE 1", "share/note": ""})
    farm = start_farm("--toolchain", f"x86-avx512=/usr,prefix={prefix}")
    files = {"a.c": "#include <v.h>\nint a = VALUE;", "b.c": "int b;"}
    kept = write(tmp_path / "kept", files | {"accelfarm.json": {"target": "x86-avx512"}})
    farm.build(kept)
    steps = [HELD, "$CC -c a.c -o $PREFIX/a.o"] * 3
    build = farm.spawn("build", cwd=write(tmp_path / "running", files | {"accelfarm.json": script(*steps)}))
    for number in range(3):
        assert "started\n" in build.stderr
        before = stamp(farm)
        write(prefix, {f"share/note{number}": ""})
        wait_until(lambda: stamp(farm) != before and None not in stamp(farm))  # noqa: B023
        release(farm.state / "worker")
    assert "starting again" not in farm.finish(build).stderr
    assert farm.build_one(kept)["cached"] and farm.build_one(tmp_path / "running")["cached"]
    assert units(farm.build_one(write(kept, {"b.c": "int c;"}))) == (1, 1)
    write(prefix, {"include/v.h": "#define VALUE 2"})
    assert units(wait_until(lambda: not (job := farm.build_one(kept))["cached"] and job)) == (1, 1)


def test_workers_that_differ_share_what_they_agree_on(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    files = {"a.c": f'#include "{IN_USR}/v.h"\n{MAIN}', "b.c": "int b;"}
    manifest = {"target": "x86-avx512", "arch": "baseline", "produce": "executable"}
    project = write(tmp_path / "project", files | {"accelfarm.json": manifest})
    for name, value, expected in (("first", 1, (2, 0)), ("noted", 1, (0, 0)), ("other", 2, (1, 1))):
        image = write(tmp_path / name, {"v.h": f"#define VALUE {value}", name: ""})
        os.utime(image / "v.h", (0, 0))
        worker = farm.add_worker(name, wrapper=with_folder_at(image, IN_USR))
        assert units(farm.build_one(project)) == expected
        assert tool(project / "accelfarm-out/x86-avx512/kernels") == f"{value}\n"
        worker.stop()


def test_a_job_takes_no_compile_from_a_worker_with_another_header(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    for value in (1, 2):
        image = write(tmp_path / f"image{value}", {"v.h": f"int v{value};"})
        farm.add_worker(f"w{value}", "--slots", "1", wrapper=with_folder_at(image, IN_USR))
    files = {f"f{n}.c": f'#include "{IN_USR}/v.h"\nint f{n};' for n in range(12)}
    job = farm.build_one(write(tmp_path / "p", files), "--target", "s390x")
    symbols = tool("nm", tmp_path / "p/accelfarm-out/s390x/libkernels.a")
    assert symbols.count(f" v{job['worker'][1]}\n") == 12 and "compiling on this machine" not in job["stderr"]


def test_another_build_of_the_worker_keeps_results(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    project = write(tmp_path / "p", {"a.c": "int a;", "b.c": "int b;", "accelfarm.json": {"target": "s390x"}})
    worker = farm.add_worker("old")
    farm.build(project)
    before = stamp(farm)
    worker.stop()
    (tmp_path / "new").mkdir()
    for program in BUILD.glob("accelfarm*"):
        if program.is_file():
            shutil.copy(program, tmp_path / "new")
    with (tmp_path / "new/accelfarm-worker").open("ab") as file:
        file.write(b"\0")
    farm.programs = tmp_path / "new"
    farm.add_worker("new")
    assert farm.build_one(project)["cached"] and stamp(farm) != before
    assert units(farm.build_one(write(project, {"b.c": "int c;"}))) == (1, 1)
