"""Times commands against each other."""

import os
import statistics
import time
from pathlib import Path

from harness import DEPS, tool

RELEASE = "4991a9f"


def optimised_release():
    """The build folder of that commit. The tests' copy is built without optimisation, to save time."""
    folder = DEPS / f"bench-{RELEASE}"
    if not (folder / "build/build.ninja").exists():
        folder.mkdir(exist_ok=True)
        tool("sh", "-c", 'git archive "$0" | tar -xC "$1"', RELEASE, folder, cwd=Path(__file__).parents[2])
        tool("meson", "setup", "build", cwd=folder)
    tool("ninja", "-C", "build", cwd=folder)
    return folder / "build"


def run_once(command, cwd, env):
    """Seconds from start to exit. Output is dropped; a failure ends the benchmark."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    os.chdir(cwd)
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(command[0], list(map(str, command)), env, file_actions=quiet), 0)
    seconds = time.perf_counter() - started
    assert status == 0, f"{command} failed"
    return seconds


def interleaved(rounds, *contenders):
    """The median of each, in milliseconds. A contender is a function that runs once and gives its time."""
    samples = [[] for _ in contenders]
    for _ in range(rounds):
        for times, contender in zip(samples, contenders, strict=True):
            times.append(contender())
    return [1000 * statistics.median(times) for times in samples]


def report(work, ours, beside, theirs):
    print(f"{work:34} {ours:9.1f} ms  {beside:24} {theirs:9.1f} ms  ratio {ours / theirs:5.2f}", flush=True)


def report_pairs(work, pairs, beside):
    """Reports the medians of pairs of seconds, ours and theirs."""
    ours, theirs = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
    report(work, ours, beside, theirs)
