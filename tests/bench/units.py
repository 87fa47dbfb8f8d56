"""Single compiles through the launcher, beside ccache and the bare compiler."""

import contextlib
import itertools
import json
import time

from delay_line import far_away
from harness import DEPS, Farm, tool, unique, write
from timing import interleaved, report, run_once
from web_server import FILE_STORE, running_nginx

UNITS = {
    "C": ("gcc", "a.c", "#include <stdio.h>\n#include <string.h>\nint f(char *s) { return puts(s) + strlen(s); }\n"),
    "C++": (
        "g++",
        "b.cpp",
        "#include <algorithm>\n#include <iostream>\n#include <map>\n#include <string>\n#include <vector>\n"
        "using namespace std;\nvoid f(map<string, vector<string>> m) {\n"
        "    for (auto &[k, v] : m) { sort(v.begin(), v.end()); m[k + v[0]] = v; cout << k; }\n}\n",
    ),
    "Thrust": (
        "nvcc",
        "c.cu",
        "#include <thrust/device_vector.h>\n#include <thrust/sort.h>\n"
        "void f(thrust::device_vector<int> &v) { thrust::sort(v.begin(), v.end()); }\n",
    ),
}
# The same headers with more to compile, so that it takes about a second.
LONGER = (
    "g++",
    "d.cpp",
    UNITS["C++"][2] + "void g(vector<pair<string, double>> &v) { stable_sort(v.begin(), v.end()); }\n",
)
ROUND_TRIP = 0.04


@contextlib.contextmanager
def project_and_farm(folder):
    project = write(folder / "project", {name: source for _, name, source in UNITS.values()})
    # ccache trusts nothing about a file that is newer than this.
    time.sleep(2.5)
    farm = Farm(folder / "farm")
    try:
        yield project, farm
    finally:
        farm.stop()


def compare_hits(work, project, farm, command, env, rounds):
    ccache = DEPS / "ccache/bin/ccache"
    pair = [lambda program=program: run_once([program, *command], project, env) for program in (farm.program, ccache)]
    interleaved(2, *pair)
    farm.run("stats", "--zero")
    tool(ccache, "--zero-stats", env=env)
    ours, theirs = interleaved(rounds, *pair)
    is_remote = "CCACHE_REMOTE_ONLY" in env
    assert farm.json("stats")["farm_hits" if is_remote else "local_hits"] == rounds
    assert f"direct_cache_hit\t{rounds}" in tool(ccache, "--print-stats", env=env)
    report(work, ours, "ccache over HTTP" if is_remote else "ccache", theirs)


def hits(folder):
    with (
        project_and_farm(folder) as (project, farm),
        running_nginx(folder / "nginx", FILE_STORE) as nginx,
        far_away(farm.url, ROUND_TRIP) as far_farm,
        far_away(nginx, ROUND_TRIP) as far_nginx,
    ):
        write(folder, {"far.json": json.loads(farm.config.read_text()) | {"url": far_farm}})
        (folder / "far.json").chmod(0o600)
        here = farm.env | {"CCACHE_DIR": str(folder / "ccache")}
        near = here | {"ACCELFARM_LOCAL_CACHE": "off", "CCACHE_REMOTE_STORAGE": nginx, "CCACHE_REMOTE_ONLY": "1"}
        far = near | {"ACCELFARM_CONFIG": str(folder / "far.json"), "CCACHE_REMOTE_STORAGE": far_nginx}
        for label, (compiler, name, _) in UNITS.items():
            command = [compiler, "-O2", "-c", name, "-o", "out.o"]
            compare_hits(f"local hit, {label}", project, farm, command, here, 100)
            compare_hits(f"farm hit, {label}", project, farm, command, near, 100)
            compare_hits(f"farm hit, {ROUND_TRIP * 1000:.0f} ms away, {label}", project, farm, command, far, 10)


def misses(folder):
    edits, units = itertools.count(), UNITS | {"longer C++": LONGER}
    with project_and_farm(folder) as (project, farm):
        for (label, (compiler, name, source)), rounds in zip(units.items(), (60, 9, 9, 15), strict=True):

            def compile_edited(*launcher, compiler=compiler, name=name, source=source):
                (project / name).write_text(f"{source}int edit{next(edits)};\n")
                return run_once([*launcher, compiler, "-O2", "-c", name, "-o", "out.o"], project, farm.env)

            compile_edited(farm.program)
            farm.run("stats", "--zero")
            ours, theirs = interleaved(rounds, lambda: compile_edited(farm.program), compile_edited)
            assert farm.json("stats")["farm_runs"] == rounds
            report(f"miss, {label}", ours, f"bare {compiler}", theirs)


def no_farm(folder):
    edits, ccache = itertools.count(), DEPS / "ccache/bin/ccache"
    with project_and_farm(folder) as (project, farm):
        env = farm.env | {"CCACHE_DIR": str(folder / "ccache"), "ACCELFARM_CONFIG": "", "XDG_CONFIG_HOME": str(folder)}
        for label, (compiler, name, _) in UNITS.items():
            compare_hits(f"hit with no farm, {label}", project, farm, [compiler, "-O2", "-c", name], env, 100)
        for (label, (compiler, name, source)), rounds in zip(UNITS.items(), (60, 9, 5), strict=True):

            def compile_edited(launcher, compiler=compiler, name=name, source=source):
                (project / name).write_text(f"{source}int edit{next(edits)};\n")
                return run_once([launcher, compiler, "-O2", "-c", name, "-o", "out.o"], project, env)

            farm.run("stats", "--zero")
            ours, theirs = interleaved(rounds, lambda: compile_edited(farm.program), lambda: compile_edited(ccache))
            assert farm.json("stats")["local_runs"] == rounds
            report(f"miss with no farm, {label}", ours, "ccache", theirs)


def far_miss(folder):
    edits = itertools.count()
    with project_and_farm(folder) as (project, farm), far_away(farm.url, ROUND_TRIP) as far_farm:
        write(folder, {"far.json": json.loads(farm.config.read_text()) | {"url": far_farm}})
        (folder / "far.json").chmod(0o600)
        compiler, name, source = UNITS["C"]

        def compile_edited(env):
            (project / name).write_text(f"{source}int edit{next(edits)};\n")
            return run_once([farm.program, compiler, "-O2", "-c", name], project, farm.env | env)

        far, near = interleaved(
            21, lambda: compile_edited({"ACCELFARM_CONFIG": str(folder / "far.json")}), lambda: compile_edited({})
        )
        assert farm.json("stats")["farm_runs"] == 42
        report(f"what {ROUND_TRIP * 1000:.0f} ms away adds to a miss", far - near, "a round trip", ROUND_TRIP * 1000)


def small_files(folder):
    names = [f"f{n}" for n in range(200)]
    makefile = f"all: {' '.join(f'{name}.o' for name in names)}\n"
    with project_and_farm(folder) as (project, farm):
        env = farm.env | {
            "CCACHE_DIR": str(folder / "ccache"),
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        }

        def build(launcher, **more):
            mark = unique()
            files = {f"{name}.c": f'#include "all.h"\n{UNITS["C"][2]}int {name}_{mark};\n' for name in names}
            write(project, files | {"Makefile": makefile, "all.h": "#include <stdlib.h>\n"})
            return run_once(["make", "-j4", f"CC={launcher} gcc", "CFLAGS=-O2"], project, env | more)

        usual, only_farm, theirs, bare = interleaved(
            3,
            lambda: build(farm.program, ACCELFARM_FALLBACK="on"),
            lambda: build(farm.program),
            lambda: build(DEPS / "ccache/bin/ccache"),
            lambda: build(""),
        )
        stats = farm.json("stats")
        assert stats["farm_runs"] + stats["local_runs"] == 6 * len(names)
        report("200 small C files, cold", usual, "ccache, cold", theirs)
        report("those, all on the farm", only_farm, "ccache, cold", theirs)
        report("those with bare gcc", bare, "ccache, cold", theirs)


BENCHMARKS = [hits, misses, no_farm, far_miss, small_files]
