"""The queue: 200 simulated workers and 10,000 jobs from four keys. queue_load.c makes the requests."""

import contextlib
import json
import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from delay_line import far_away
from engines import Backend, Minio, Postgres
from harness import BUILD, Farm, unique
from protocol import Caller
from timing import RELEASE, optimised_release


def cpu_seconds(pid):
    """Of a process and its children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def phases(load, processes):
    """The figures of each phase, with the CPU time that each process spent on it."""
    before = None
    for line in load.stdout:
        now = {name: cpu_seconds(pid) for name, pid in processes.items()}
        if before:
            yield json.loads(line) | {"cpu": {name: now[name] - before[name] for name in now}}
        before = now
        print(file=load.stdin, flush=True)


def rate_of(*parts):
    return parts[0]["actions"] * 1e6 / sum(part["microseconds"] for part in parts)


def report_rate(work, parts, beside, theirs):
    actions, ours = parts[0]["actions"], rate_of(*parts)
    cpu = ", ".join(f"{name} {sum(p['cpu'][name] for p in parts) * 1e3 / actions:.2f}" for name in parts[0]["cpu"])
    print(f"{work:40} {ours:6.0f} /s  {beside} {theirs:6.0f} /s  ratio {ours / theirs:5.2f}  CPU ms each: {cpu}", flush=True)


def load_farm(farm, command, namespace="default", **processes):
    """The figures of the three phases."""
    keys = [farm.add_key(role, "--namespace", namespace) for role in ["worker"] + 4 * ["build"]]
    Caller(keys[1]).put(b"")
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *(key.config for key in keys)], **streams) as load:
        fill, drain, probe = phases(load, {"daemon": farm.daemon.process.pid, **processes, "load": load.pid})
    status = keys[1].json("status")
    assert load.returncode == 0 and status["queue"]["queued"] == status["queue"]["running"] == 0
    assert status["cache"]["results"] == fill["actions"] + len(probe["microseconds"])
    return fill, drain, probe


def measure(folder, engine, make_arguments=list, **processes):
    def run(programs, *arguments):
        farm = Farm(folder / unique(), "--no-local-worker", *make_arguments(), programs=programs)
        try:
            return load_farm(farm, [programs / "tests/bench/queue_load", *arguments], **processes)
        finally:
            farm.stop()

    # The release speaks another protocol, so it gets its own commit's load, which asks for the same.
    theirs = run(optimised_release())
    fill, drain, probe = run(BUILD, "10000")
    report_rate(f"{engine}: submitted", [fill], RELEASE, rate_of(theirs[0]))
    report_rate(f"{engine}: leased and finished", [drain], RELEASE, rate_of(theirs[1]))
    report_rate(f"{engine}: both, one after the other", [fill, drain], RELEASE, rate_of(*theirs[:2]))
    cuts = statistics.quantiles([time / 1000 for time in probe["microseconds"]], n=100)
    print(f"{engine + ': submission to idle lease':40} {cuts[49]:6.2f} ms  99%: {cuts[98]:.2f} ms", flush=True)


def queue_sqlite(folder):
    measure(folder, "SQLite")


def queue_postgres(folder):
    postgres = Postgres(durable=True)
    try:
        measure(folder, "PostgreSQL", lambda: ["--database", postgres.new_database()], database=postgres.process.pid)
    finally:
        postgres.remove()


def queue_daemons(folder):
    """The database is 2 ms away, so that its locks set the rate, and not this machine's cores."""
    with contextlib.ExitStack() as cleanup:
        postgres, minio = Postgres(durable=True), Minio()
        cleanup.callback(postgres.remove)
        cleanup.callback(minio.remove)
        backend = Backend(postgres, minio)
        far = cleanup.enter_context(far_away(f":{postgres.port}", 0.002)).rpartition(":")[2]
        backend.arguments[1] = backend.database.replace(f":{postgres.port}/", f":{far}/")
        farms = [Farm(folder / name, "--no-local-worker", backend=backend) for name in ("a", "b")]
        for farm in farms:
            cleanup.callback(farm.stop)

        def run(farm, namespace):
            return load_farm(farm, [BUILD / "tests/bench/queue_load", "1000"], namespace)[:2]

        alone = run(farms[0], "team0")
        with ThreadPoolExecutor() as pool:
            both = sum(rate_of(*parts) for parts in pool.map(run, farms, ["team1", "team2"]))
    print(f"two daemons, a namespace each: {both:.0f} /s  one: {rate_of(*alone):.0f} /s  ratio {both / rate_of(*alone):.2f}")


BENCHMARKS = [queue_sqlite, queue_postgres, queue_daemons]
