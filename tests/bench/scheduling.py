"""The queue: 200 simulated workers and 10,000 jobs from four keys. queue_load.c makes the requests."""

import json
import os
import statistics
import subprocess
from pathlib import Path

from engines import Postgres
from harness import BUILD, Farm
from protocol import Caller

MOST_MILLISECONDS = 5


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


def report_rate(work, least, *parts):
    actions = parts[0]["actions"]
    rate = actions * 1e6 / sum(part["microseconds"] for part in parts)
    cpu = ", ".join(f"{name} {sum(p['cpu'][name] for p in parts) * 1e3 / actions:.2f}" for name in parts[0]["cpu"])
    print(f"{work:40} {rate:6.0f} /s   target {least:4}  ratio {rate / least:5.2f}  CPU ms each: {cpu}", flush=True)


def measure(folder, engine, least, arguments=(), **processes):
    farm = Farm(folder / "farm", "--no-local-worker", *arguments)
    try:
        Caller(farm).put(b"")
        keys = [farm.add_key(role).config for role in ["worker"] + 4 * ["build"]]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([BUILD / "tests/bench/queue_load", *keys], **streams) as load:
            fill, drain, probe = phases(load, {"daemon": farm.daemon.process.pid, **processes, "load": load.pid})
        status = farm.json("status")
        assert load.returncode == 0 and status["queue"]["queued"] == status["queue"]["running"] == 0
        assert status["cache"]["results"] == fill["actions"] + len(probe["microseconds"])
    finally:
        farm.stop()
    report_rate(f"{engine}: submitted", least, fill)
    report_rate(f"{engine}: leased and finished", least, drain)
    report_rate(f"{engine}: both, one after the other", least, fill, drain)
    cuts = statistics.quantiles([time / 1000 for time in probe["microseconds"]], n=100)
    print(
        f"{engine + ': submission to idle lease':40} {cuts[49]:6.2f} ms   target {MOST_MILLISECONDS:4}  "
        f"ratio {cuts[49] / MOST_MILLISECONDS:5.2f}  90%: {cuts[89]:.2f} ms, 99%: {cuts[98]:.2f} ms",
        flush=True,
    )


def queue_sqlite(folder):
    measure(folder, "SQLite", 1000)


def queue_postgres(folder):
    postgres = Postgres(durable=True)
    try:
        measure(folder, "PostgreSQL", 500, ["--database", postgres.new_database()], database=postgres.process.pid)
    finally:
        postgres.remove()


BENCHMARKS = [queue_sqlite, queue_postgres]
