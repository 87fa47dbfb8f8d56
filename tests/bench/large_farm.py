"""One job on a farm of 500 slots. Its compiles only sleep, so that two cores can hold it."""

import heapq
import json
import random
import sys
import time

from harness import Farm, script, unique, write
from timing import report

UNITS, WORKERS, SLOTS, MEAN_SECONDS = 5000, 5, 100, 20
# gcc runs this in cc1's place.
SLEEPER = """#!/bin/sh
for word; do
    case $word in /*.c) read -r seconds _ <"$word" ;; *.s) echo >"$word" ;; esac
done
exec sleep "$seconds"
"""


def schedule(lengths):
    """How long they take in that order, with no gaps."""
    slots = [0.0] * (WORKERS * SLOTS)
    for length in lengths:
        heapq.heapreplace(slots, slots[0] + length)
    return 1000 * max(slots)


def large_farm(folder):
    lengths = [min(random.expovariate(1 / MEAN_SECONDS), 5 * MEAN_SECONDS) for _ in range(UNITS)]
    steps = "rule cc\n  command = /usr/bin/gcc -wrapper /accelfarm/src/sleeper -S /accelfarm/src/u/$out.c -o $out.s\n"
    steps += "".join(f"build f{number}: cc\n" for number in range(UNITS))
    manifest = script('cd $BUILD && ninja -f $SRC/steps -j "$ACCELFARM_JOBS" > /dev/null', "touch $PREFIX/done")
    project = write(folder / "project", {"accelfarm.json": manifest, "steps": steps, "sleeper": SLEEPER})
    (project / "sleeper").chmod(0o755)
    ideal = schedule(sorted(lengths, reverse=True))
    report("the build's order, at no cost", schedule(lengths), "the ideal schedule", ideal)
    farm = Farm(folder / "farm", "--no-local-worker")
    try:
        for number in range(WORKERS):
            farm.add_worker(f"w{number}", "--slots", str(SLOTS))
        # At their first length, setting up the sandboxes of five workers takes all of two cores.
        for work, scale in (("5,000 units on 500 slots, first", 1), ("again, each three times as long", 3)):
            mark = unique()
            write(project, {f"u/f{n}.c": f"{scale * length:.2f} {mark}\n" for n, length in enumerate(lengths)})
            started = time.perf_counter()
            (job,) = json.loads(farm.spawn("build", "--json", cwd=project).communicate()[0])["jobs"]
            assert job["units"] == {"compiled": UNITS, "cached": 0}
            report(work, 1000 * (time.perf_counter() - started), "the ideal schedule", scale * ideal)
    finally:
        farm.stop()


# It takes twenty minutes, so it runs only when it is named.
BENCHMARKS = [large_farm] * ("large_farm" in sys.argv)
