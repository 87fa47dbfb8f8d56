"""Whole jobs: the daemon's start, and a project that has not changed."""

import shutil
import time

from harness import Farm, tool, write
from timing import interleaved, report, run_once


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


def unchanged(folder):
    files = {f"src/d{n % 40}/f{n}.{'h' if n % 10 else 'c'}": f"int f{n}(void) {{ return {n}; }}\n" for n in range(1000)}
    project = write(folder / "project", files | {".gitignore": "*.o\naccelfarm-out/\n"})
    tool("git", "init", "-q", project)
    tool("git", "-C", project, "add", ".")
    farm = Farm(folder / "farm")
    try:
        farm.build(project, "--target", "s390x")
        tool("git", "-C", project, "status")
        ours, theirs = interleaved(
            30,
            lambda: run_once([farm.program, "build", "--target", "s390x"], project, farm.env),
            lambda: run_once(["git", "status"], project, farm.env),
        )
    finally:
        farm.stop()
    report("unchanged job, 1,000 files", ours, "git status", theirs)


BENCHMARKS = [start, unchanged]
