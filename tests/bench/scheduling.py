"""The queue: 200 simulated workers and 10,000 jobs from four keys. queue_load.c makes the requests."""

import contextlib
import json
import os
import statistics
import subprocess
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
    print(
        f"{work:40} {ours:6.0f} /s  {beside} {theirs:6.0f} /s  ratio {ours / theirs:5.2f}  CPU ms each: {cpu}",
        flush=True,
    )


def load_farms(farms, actions=10000, **processes):
    """The figures of the three phases. The release speaks another protocol, so it gets its own commit's load."""
    workers = [farm.add_key("worker").config for farm in farms]
    builders = [farms[number % len(farms)].add_key("build").config for number in range(4)]
    Caller(farms[0]).put(b"")
    arguments = [str(actions), *workers, "--"] if farms[0].programs == BUILD else workers
    command = [farms[0].programs / "tests/bench/queue_load", *arguments, *builders]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as load:
        daemons = {name: farm.daemon.process.pid for name, farm in zip(("daemon", "other"), farms, strict=False)}
        fill, drain, probe = phases(load, daemons | processes | {"load": load.pid})
    status = farms[0].json("status")
    assert load.returncode == 0 and status["queue"]["queued"] == status["queue"]["running"] == 0
    assert status["cache"]["results"] == fill["actions"] + len(probe["microseconds"])
    return fill, drain, probe


def measure(folder, engine, make_arguments=list, **processes):
    def run(programs):
        farm = Farm(folder / unique(), "--no-local-worker", *make_arguments(), programs=programs)
        try:
            return load_farms([farm], **processes)
        finally:
            farm.stop()

    theirs = run(optimised_release())
    fill, drain, probe = run(BUILD)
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
    """The database is 4 ms away, so that waiting for it sets the rate, and not this machine's cores."""
    with contextlib.ExitStack() as cleanup:
        postgres, minio = Postgres(durable=True), Minio()
        cleanup.callback(postgres.remove)
        cleanup.callback(minio.remove)
        far = cleanup.enter_context(far_away(f":{postgres.port}", 0.004)).rpartition(":")[2]

        def run(count):
            backend = Backend(postgres, minio)
            backend.arguments[1] = backend.database.replace(f":{postgres.port}/", f":{far}/")
            farms = [Farm(folder / unique(), "--no-local-worker", backend=backend) for _ in range(count)]
            try:
                return load_farms(farms, 2000)[:2]
            finally:
                for farm in farms:
                    farm.stop()

        for work, one, two in zip(("submitted", "leased and finished"), run(1), run(2), strict=True):
            report_rate(f"two daemons: {work}", [two], "one", rate_of(one))


BENCHMARKS = [queue_sqlite, queue_postgres, queue_daemons]
