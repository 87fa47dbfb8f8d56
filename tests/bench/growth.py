"""Checks that ten times the work takes no more than about ten times the time and the memory."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict

from archives import TREE_SIZE, change_a_little, write_build_tree
from caching import MIB, Token, peak_memory
from harness import Farm, processes_with, unique, write
from jobs import write_checkout

FACTOR = 10
# Sorting, indexes and the processor's caches all cost a little more for each item as the items grow in number.
MOST_GROWTH = 15
# The smaller size is quick, and so more at the mercy of a moment's noise.
SMALL_ROUNDS = 3
COPY = ("cp -r, for comparison", "s")


class Meter:
    """Adds figures about a farm of its own and its client to lists, by step and unit."""

    def __init__(self, folder, figures):
        self.folder, self.farm, self.figures = folder, Farm(folder / "farm"), figures

    def run(self, command, cwd, env=None):
        """Seconds, and the peak in MiB. No step pays for the writes of the one before."""
        os.sync()
        started = time.perf_counter()
        measured = ["/usr/bin/time", "-f", "%M", "-o", self.folder / "peak", *command]
        result = subprocess.run(measured, cwd=cwd, env=env, capture_output=True)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        return time.perf_counter() - started, int((self.folder / "peak").read_text()) / 1024

    def note(self, step, *arguments, cwd, client=None, rounds=1):
        client = client or self.farm
        for _ in range(rounds):
            seconds, peak = self.run([client.program, *arguments], cwd, client.env)
            self.figures[step, "s"].append(seconds)
            self.figures[step, "MiB"].append(peak)

    def note_copy(self, tree):
        self.figures[COPY].append(self.run(["cp", "-r", tree, "plain-copy"], self.folder)[0])

    def note_services(self):
        (worker,) = processes_with(f"{self.farm.state}/worker.json")
        for name, pid in (("the daemon", self.farm.daemon.process.pid), ("the worker", worker)):
            self.figures[name, "MiB"].append(peak_memory(pid) / MIB)


def files_in_a_job(meter, count):
    project = write_checkout(meter.folder / "project", count)
    meter.note("cold", "build", "--target", "s390x", cwd=project)
    meter.note_copy(project)


def files_in_an_unchanged_job(meter, count):
    """Most are empty, so that a million of them fit in memory. Only the first job reads them."""
    project = write_checkout(meter.folder / "project", count, filled=1000)
    meter.farm.build(project, "--target", "s390x")
    meter.note("unchanged", "build", "--target", "s390x", cwd=project, rounds=5)


def units_in_a_job(meter, count):
    project = write(meter.folder / "project", {f"f{n}.c": f"#include <stdio.h>\nint f{n};\n" for n in range(count)})
    meter.note("cold", "build", "--target", "s390x", cwd=project)
    meter.note("one edit", "build", "--target", "s390x", cwd=write(project, {"f0.c": f"int {unique()};\n"}))


def headers_in_a_unit(meter, count):
    headers = {f"i/{n % 40}/h{n}.h": f"int f{n}(void);\n" for n in range(count)}
    project = write(meter.folder / "project", headers | {"a.c": "".join(f'#include "{name}"\n' for name in headers)})
    meter.note("miss", "gcc", "-c", "a.c", cwd=project)
    meter.note("local hit", "gcc", "-c", "a.c", cwd=project, rounds=15)
    meter.farm.env["ACCELFARM_LOCAL_CACHE"] = "off"
    meter.note("farm hit", "gcc", "-c", "a.c", cwd=project, rounds=15)


def mebibytes_in_a_build_tree(meter, size):
    chance, token = random.Random(1), Token(meter.farm, "cache")
    tree = write_build_tree(meter.folder / "tree", size * MIB, chance)
    for number, step in enumerate(["cold"] + 3 * ["small change"]):
        meter.note(f"save, {step}", "cache", "save", f"k{number}", ".", cwd=tree, client=token)
        meter.note(
            f"restore, {step}", "cache", "restore", f"k{number}", "--dir", "copy", cwd=meter.folder, client=token
        )
        change_a_little(tree, chance)
    meter.note_copy(tree)


def measure(work, size, folder, rounds):
    figures = defaultdict(list)
    for _ in range(rounds):
        meter = Meter(folder, figures)
        try:
            work(meter, size)
            meter.note_services()
        finally:
            meter.farm.stop()
            shutil.rmtree(folder)
    return {key: statistics.median(values) for key, values in figures.items()}


def check_growth(folder, work, size):
    """Gives the figures that grew too much."""
    small, large = (
        measure(work, size, folder / "small", SMALL_ROUNDS),
        measure(work, FACTOR * size, folder / "large", 1),
    )
    growth = {key: large[key] / small[key] for key in small}
    print(f"{size:,} and {FACTOR * size:,} {work.__name__.replace('_', ' ')}")
    for (step, unit), times in growth.items():
        print(
            f"  {step:24} {small[step, unit]:10.3f} {large[step, unit]:10.3f} {unit:3}  {times:5.1f} times", flush=True
        )
    faults = [key for key in growth if key != COPY and growth[key] > MOST_GROWTH]
    return [f"{work.__name__}, {step} ({unit})" for step, unit in faults]


def tenfold(folder):
    sizes = {headers_in_a_unit: 1000, units_in_a_job: 50, mebibytes_in_a_build_tree: TREE_SIZE // MIB}
    sizes |= {files_in_a_job: 30_000, files_in_an_unchanged_job: 100_000}
    if faults := [fault for work, size in sizes.items() for fault in check_growth(folder, work, size)]:
        sys.exit(f"these grew faster than the work: {'; '.join(faults)}")


# It takes longer than all the others together, so it runs only when it is named.
BENCHMARKS = [tenfold] * ("tenfold" in sys.argv)
