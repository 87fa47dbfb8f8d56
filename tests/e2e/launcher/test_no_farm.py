"""The launcher as a cache of one machine, and this machine's cores beside a farm's."""

import sys

import pytest
from compiling import Desk
from harness import unique, wait_until

USES_H = {"a.c": '#include "h.h"\nint f(void) { int unused; return V; }\n', "h.h": "#define V 1\n"}
COMPILE = "$L gcc -Wall -MD -c a.c -o out/a.o"


@pytest.mark.parametrize("command", [COMPILE, COMPILE + " -march=native", "$L clang -shared a.c -o out/a.so"])
def test_a_repeat_hits_and_a_change_misses(alone, command):
    first = alone.write(USES_H).compare(command)
    assert alone.outcomes() == {"local_runs": 1}
    assert alone.compare(command) == first and alone.outcomes() == {"local_hits": 1}
    assert alone.write({"h.h": "#define V 2\n"}).compare(command) != first
    assert alone.outcomes() == {"local_runs": 1} and "h.h changed" in alone.why()


def test_it_needs_neither_root_nor_namespaces(alone):
    alone.write(USES_H).wrapper = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--uid", "7"]
    alone.sh("! unshare --user true")
    alone.compare(COMPILE)
    alone.compare(COMPILE)
    assert alone.outcomes() == {"local_runs": 1, "local_hits": 1}


def test_where_observing_is_forbidden_the_compiler_runs_bare(alone):
    # strace's tampering is the plainest way to refuse one system call.
    alone.write(USES_H).wrapper = ["strace", "-fqqo/dev/null", "-etrace=seccomp", "-einject=seccomp:error=EPERM"]
    said = alone.sh("$A gcc -c a.c; rm a.o; $A gcc -c a.c; test -s a.o").stderr
    assert said.count("does not let compilers be observed") == 1 and alone.outcomes() == {"local_runs": 2}


def test_an_input_that_changes_during_the_run_keeps_nothing(alone):
    assembler = '#!/bin/sh\necho > ready; read -r _ < go\nexec /usr/bin/as "$@"\n'
    alone.write(USES_H | {"b/as": assembler}).sh("chmod +x b/as; mkfifo ready go")
    alone.sh("$A gcc -Bb/ -c a.c & read -r _ < ready; echo '#define V 2' > h.h; echo > go; wait $!")
    alone.sh("rm ready go; echo > go")
    alone.compare("$L gcc -Bb/ -c a.c -o out/a.o")
    assert alone.outcomes() == {"local_runs": 2}


def test_a_wrappers_variables_are_part_of_the_key(alone):
    command = "$L mpicc -c a.c -o out/a.o"
    results = [alone.write(USES_H).compare(command, OMPI_CC=cc, MPICH_CC=cc) for cc in ("gcc", "clang", "gcc")]
    assert results[0] == results[2] != results[1] and alone.outcomes() == {"local_runs": 2, "local_hits": 1}


def test_a_failure_and_stdin_are_the_compilers(alone):
    assert alone.write({"a.c": "int a = missing;"}).compare(COMPILE)[0] == 1
    results = [alone.compare("$L gcc -xc -S - -o -", stdin=f"int {name};") for name in "aba"]
    assert results[0] == results[2] != results[1] and alone.outcomes() == {"local_runs": 3, "local_hits": 1}


def test_with_the_farm_away_results_are_kept_here(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    desk = Desk(farm, tmp_path, ACCELFARM_FALLBACK="").write(USES_H)
    farm.stop()
    assert "compiling on this machine" in desk.sh("$A gcc -c a.c").stderr
    assert desk.sh("$A gcc -c a.c").stderr == "" and desk.outcomes() == {"local_runs": 1, "local_hits": 1}


def test_with_the_farm_full_a_core_here_compiles(start_farm, tmp_path):
    farm = start_farm("--slots=1")
    desk = Desk(farm, tmp_path, ACCELFARM_FALLBACK="").write(USES_H)
    busy = farm.spawn("run", "--target", "x86-avx512", "--", "sleep", "300", cwd=desk.folder)
    wait_until(lambda: farm.json("status")["queue"]["running"])
    desk.compare(COMPILE)
    assert desk.stats()["uncached"]["full"] == 1 and "the farm was full" in desk.why()
    desk.compare(COMPILE)
    assert desk.outcomes() == {"local_runs": 1, "local_hits": 1} and busy.poll() is None
    busy.kill()
    busy.communicate()


SETUP = "from setuptools import *\nsetup(name='m', version='1', ext_modules=[Extension('m', ['m.cpp'])])\n"


@pytest.mark.slow
def test_pip_hits_from_its_temporary_folders(alone):
    source = f"#include <Python.h>\nPyMODINIT_FUNC PyInit_m() {{ return PyLong_FromLong(1); }}\nint {unique()};\n"
    alone.write({"m/setup.py": SETUP, "m/m.cpp": source})
    build = f"tar czf m.tar.gz m; {sys.executable} -m pip wheel --no-build-isolation --no-index --no-cache-dir m.tar.gz"
    for _ in range(2):
        alone.stats("--zero")
        alone.sh(build, CC=f"{alone.env['A']} gcc", CXX=f"{alone.env['A']} g++", CFLAGS="-g0")
    assert alone.stats()["hits_despite"]["folder"] == 1
