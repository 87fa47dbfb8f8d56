"""Checks that ten times the work takes no more than about ten times the time and the memory."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time

from archives import TREE_SIZE, change_a_little, write_build_tree
from caching import MIB, Token, peak_memory
from harness import Farm, processes_with, unique, write
from jobs import write_checkout

FACTOR = 10
# Sorting, indexes and the processor's caches all cost a little more for each item as the items grow in number.
MOST_GROWTH = 15


class Meter:
    """Gathers figures about a farm of its own and its client."""

    def __init__(self, folder):
        self.folder, self.farm, self.figures = folder, Farm(folder / "farm"), {}

    def run(self, client, *arguments, cwd):
        """Seconds, and the client's peak in MiB. No step pays for the writes of the one before."""
        os.sync()
        started = time.perf_counter()
        measure = ["/usr/bin/time", "-f", "%M", "-o", self.folder / "peak"]
        result = subprocess.run([*measure, client.program, *arguments], env=client.env, cwd=cwd, capture_output=True)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        return time.perf_counter() - started, int((self.folder / "peak").read_text()) / 1024

    def note(self, step, *arguments, cwd, client=None, rounds=1):
        runs = [self.run(client or self.farm, *arguments, cwd=cwd) for _ in range(rounds)]
        self.figures[step, "s"], self.figures[step, "MiB"] = map(statistics.median, zip(*runs, strict=True))

    def note_services(self):
        (worker,) = processes_with(f"{self.farm.state}/worker.json")
        for name, pid in (("the daemon", self.farm.daemon.process.pid), ("the worker", worker)):
            self.figures[name, "MiB"] = peak_memory(pid) / MIB


def files_in_a_job(meter, count):
    project = write_checkout(meter.folder / "project", count)
    meter.note("cold", "build", "--target", "s390x", cwd=project)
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
    for key in ("cold", "small change"):
        meter.note(f"save, {key}", "cache", "save", key, ".", cwd=tree, client=token)
        meter.note(f"restore, {key}", "cache", "restore", key, "--dir", "copy", cwd=meter.folder, client=token)
        change_a_little(tree, chance)


def measure(work, size, folder):
    meter = Meter(folder)
    try:
        work(meter, size)
        meter.note_services()
    finally:
        meter.farm.stop()
        shutil.rmtree(folder)
    return meter.figures


def check_growth(folder, work, size):
    """Gives the figures that grew too much."""
    small, large = (measure(work, each, folder / str(each)) for each in (size, FACTOR * size))
    print(f"{size:,} and {FACTOR * size:,} {work.__name__.replace('_', ' ')}")
    for (step, unit), before in small.items():
        after = large[step, unit]
        print(f"  {step:24} {before:10.3f} {after:10.3f} {unit:3}  {after / before:5.1f} times", flush=True)
    return [f"{work.__name__}, {key[0]} ({key[1]})" for key in small if large[key] > MOST_GROWTH * small[key]]


def tenfold(folder):
    sizes = {headers_in_a_unit: 1000, units_in_a_job: 50, mebibytes_in_a_build_tree: TREE_SIZE // MIB}
    sizes[files_in_a_job] = 100_000
    if faults := [fault for work, size in sizes.items() for fault in check_growth(folder, work, size)]:
        sys.exit(f"these grew more than {MOST_GROWTH} times: {'; '.join(faults)}")


# It takes longer than all the others together, so it runs only when it is named.
BENCHMARKS = [tenfold] * ("tenfold" in sys.argv)
