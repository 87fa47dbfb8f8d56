"""Whole jobs: the daemon's start, and a project that has not changed, and a real one beside a local build."""

import math
import os
import shutil
import time
from functools import partial

from harness import BUILD, DEPS, Farm, environment, tool, unique, write
from timing import interleaved, optimised_release, report, report_pairs, run_once

# What the farm's cmake recipe comes to for s390x.
CROSS_OPTIONS = [
    "-GNinja",
    "-DCMAKE_BUILD_TYPE=Release",
    "-DCMAKE_POSITION_INDEPENDENT_CODE=ON",
    "-DCMAKE_SYSTEM_NAME=Linux",
    "-DCMAKE_SYSTEM_PROCESSOR=s390x",
    "-DCMAKE_C_COMPILER=s390x-linux-gnu-gcc",
    "-DCMAKE_CXX_COMPILER=s390x-linux-gnu-g++",
    "-DCMAKE_C_FLAGS=-march=z14",
    "-DCMAKE_CXX_FLAGS=-march=z14",
]


def start(folder):
    def start_farm():
        started = time.perf_counter()
        farm = Farm(folder / "farm")
        seconds = time.perf_counter() - started
        farm.stop()
        shutil.rmtree(farm.folder)
        return seconds

    ours, theirs = interleaved(5, start_farm, lambda: run_once(["du", "-s", "/usr"], "/", {}))
    report("daemon ready, empty state", ours, "du -s /usr", theirs)


def write_checkout(folder, count, filled=math.inf):
    """A git checkout of `count` files, 25 to a folder, of which a job compiles ten. Those past `filled` are empty."""
    names = (f"src/{n // 1000}/d{n // 25 % 40}/f{n}.{'c' if n < 10 else 'h'}" for n in range(count))
    write(folder, {name: f"int f{n}(void) {{ return {n}; }}\n" * (n < filled) for n, name in enumerate(names)})
    write(folder, {".gitignore": "*.o\naccelfarm-out/\n"})
    tool("git", "init", "-q", folder)
    # The index is all that `git status` needs of the files, so their objects are left unwritten.
    listed = tool("git", "ls-files", "--others", cwd=folder)
    tool("git", "update-index", "--add", "--info-only", "--stdin", input=listed, cwd=folder)
    tool("git", "update-ref", "HEAD", commit_index(folder), cwd=folder)
    return folder


def commit_index(folder):
    tree = tool("git", "write-tree", "--missing-ok", cwd=folder).strip()
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    return tool("git", *identity, "commit-tree", "-m", "All", tree, cwd=folder).strip()


def unchanged(folder):
    farm = Farm(folder / "farm")
    try:
        for count, rounds in ((1000, 30), (100_000, 9)):
            project = write_checkout(folder / str(count), count)
            farm.build(project, "--target", "s390x")
            assert farm.build_one(project, "--target", "s390x")["cached"]
            assert "nothing to commit" in tool("git", "status", cwd=project)
            commands = [farm.program, "build", "--target", "s390x"], ["git", "status"]
            ours, theirs = interleaved(rounds, *(partial(run_once, command, project, farm.env) for command in commands))
            report(f"unchanged job, {count:,} files", ours, "git status", theirs)
            report("", ours, "3 times that, and 30 ms", 3 * theirs + 30)
    finally:
        farm.stop()


def many_files(folder):
    project = write_checkout(folder / "project", 30_000)

    def cold_job(programs):
        farm = Farm(folder / unique(), programs=programs)
        try:
            farm.build(write(folder / "small", {"a.c": "int a;"}), "--target", "s390x")
            return run_once([farm.program, "build", "--target", "s390x"], project, farm.env)
        finally:
            farm.stop()

    release = optimised_release()
    ours, theirs = interleaved(3, partial(cold_job, BUILD), partial(cold_job, release))
    report("cold job, 30,000 files", ours, "the release 4991a9f", theirs)


def googletest(folder):
    project = shutil.copytree("/usr/src/googletest", folder / "googletest")
    edited = project / "googletest/src/gtest_main.cc"
    cores = str(len(os.sched_getaffinity(0)))
    env = environment(folder / "home")

    def configure(name):
        shutil.rmtree(folder / name, ignore_errors=True)
        return run_once(["cmake", "-S", project, "-B", folder / name, *CROSS_OPTIONS], folder, env)

    def build():
        return run_once(["ninja", "-C", folder / "local", "-j", cores], folder, env)

    def job(farm, compiled):
        started = time.perf_counter()
        units = farm.build_one(project, "--target", "s390x", "--out", farm.folder / "out")["units"]
        assert units["compiled"] == compiled
        return time.perf_counter() - started

    def edit():
        edited.write_text(f"{edited.read_text()}int {unique()};\n")

    cold, warm = [], []
    for number in range(2):
        farm = Farm(folder / f"farm{number}", "--slots", cores)
        try:
            cold.append((job(farm, 4), configure("local") + build()))
            for _ in range(3):
                edit()
                warm.append((job(farm, 1), configure("again") + build()))
        finally:
            farm.stop()
    report_pairs("cold job, googletest for s390x", cold, "CMake and Ninja")
    report_pairs("that job after one edit", warm, "configure, compile, link")


def edit_loop(folder):
    files = {
        f"src/d{n // 30}/f{n}.c": f'#include "all.h"\nint f{n}(char *s) {{ return puts(s) + {n}; }}\n'
        for n in range(600)
    }
    lists = f"cmake_minimum_required(VERSION 3.20)\nproject(many C)\nadd_library(many {' '.join(files)})\n"
    lists += "target_include_directories(many PRIVATE src)\ninstall(TARGETS many)\n"
    project = write(
        folder / "many", files | {"CMakeLists.txt": lists, "src/all.h": "#include <stdio.h>\n#include <string.h>\n"}
    )
    edited = project / "src/d0/f0.c"
    env = environment(
        folder / "home", CCACHE_DIR=str(folder / "ccache"), CCACHE_SLOPPINESS="include_file_ctime,include_file_mtime"
    )
    options = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_C_COMPILER_LAUNCHER={DEPS}/ccache/bin/ccache"]

    def clean_build():
        shutil.rmtree(folder / "local", ignore_errors=True)
        configure = run_once(["cmake", "-S", project, "-B", folder / "local", *options], folder, env)
        return configure + run_once(["ninja", "-C", folder / "local"], folder, env)

    def job(compiled=1):
        edited.write_text(f"{edited.read_text()}int {unique()};\n")
        started = time.perf_counter()
        units = farm.build_one(project, "--target", "x86-avx512", "--out", folder / "out")["units"]
        assert units == {"compiled": compiled, "cached": len(files) - compiled}
        return time.perf_counter() - started

    farm = Farm(folder / "farm")
    try:
        report_pairs("a cold CMake job of 600 files", [(job(len(files)), clean_build())], "a cold ccache")
        ours, theirs = interleaved(7, job, clean_build)
        report("that job after one edit", ours, "clean build, warm ccache", theirs)
    finally:
        farm.stop()


BENCHMARKS = [start, unchanged, many_files, googletest, edit_loop]
