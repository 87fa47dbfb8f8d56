"""The status pages of a farm with 100,000 jobs and a log of 50 MB, beside those of a farm with one small job.

With ACCELFARM_TEST_BACKEND=shared both farms run on PostgreSQL and S3.
"""

import contextlib
import json
import os
import statistics
import time

from browsing import Browser, Viewer
from engines import Backend, Minio, Postgres
from harness import Farm, script, wait_until, write
from timing import report

JOBS = 100_000
LOG_LINES = 690_000  # of 77 bytes
ROUNDS = 15
COMPACT = (",", ":")
NUMBERS = f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {JOBS})"
LONGEST_TASK = """const observer = new PerformanceObserver(() => {});
    observer.observe({type: "longtask", buffered: true});
    return Math.max(0, ...observer.takeRecords().map(task => task.duration))"""


def failing_job(farm, lines):
    warning = r"\033[01mk%07.0f.cu:1:1:\033[m \033[01;35mwarning:\033[m unused variable 'error_counter'"
    half = f'seq -f "$(printf %b "{warning}")" {lines // 2}'
    manifest = script(half, "echo 'k.cu:7:1: error: the needle'", half, "false")
    job = farm.run("build", "--detach", cwd=write(farm.folder / "project", {"accelfarm.json": manifest})).stdout.strip()
    wait_until(lambda: farm.job(job)["state"] == "failed", 600)
    return job


def fill(farm, job):
    """Each job has an action, a result, a blob and an entry in the CI cache of its own."""
    now = time.time_ns() // 1000
    when = f"{now} - CAST(n AS BIGINT) * 10000000"
    target = "CASE n % 3 WHEN 0 THEN 'cuda' WHEN 1 THEN 's390x' ELSE 'xpu' END"
    state = "CASE n % 10 WHEN 0 THEN 'failed' ELSE 'succeeded' END"
    digest = f"SUBSTR('{'0' * 63}' || n, LENGTH('' || n))"
    request = json.dumps({"settings": {"name": "kernels", "sources": ["src/*.cu"]}, "tree": "0" * 64})
    result = json.dumps({"artifacts": [], "records": ["0" * 64] * 15})
    tables = {
        "actions (id, namespace, kind, selector, request_key, state, deadline, worker_name, created_at, started_at,"
        " finished_at)": f"'a' || n, 'default', 'job', 'x', {digest}, {state}, 0, 'w', {when}, {when}, {when}",
        "action_bodies (action_id, request_json, result_json)": f"'a' || n, '{request}', '{result}'",
        "results (namespace, request_key, fingerprint, action_id)": f"'default', {digest}, 'f', 'a' || n",
        "jobs (id, namespace, public_key, key_name, name, target, source_json, action_id, cached, state, patience,"
        " watched_at, created_at, commit_id)": f"'j' || n, 'default', {digest}, 'ci-' || n % 20, 'job', {target},"
        f" '{{}}', 'a' || n, 0, {state}, 0, 0, {when}, n || '{'c' * 34}'",
        "blobs (digest, namespace, size, used_at)": f"{digest}, 'default/cache', 1000, {now}",
        "cache_entries (namespace, tool, scope, key, digest, size, key_name, created_at)": "'default', 'ccache',"
        f" CASE n % 2 WHEN 0 THEN 'main' ELSE 'pr-' || n % 200 END, 'k' || n, {digest}, 1000, 'ci', {when}",
    }
    for table, values in tables.items():
        farm.sql(f"{NUMBERS} INSERT INTO {table} SELECT {values} FROM numbers")
    action, start, end = farm.sql(
        f"SELECT action_id, started_at / 1000, finished_at / 1000 FROM jobs JOIN actions ON action_id = actions.id"
        f" WHERE jobs.id = '{job}'"
    ).split("|")
    step = (int(end) - int(start)) / 5000
    for first in range(0, 5000, 250):
        units = [
            {"id": f"{n:024}", "name": f"src/k{n}.cu", "worker": f"w{n % 8}", "state": "kept", "queued": int(start)}
            | {"started": int(int(start) + n * step), "finished": int(int(start) + (n + 40) * step)}
            for n in range(first, first + 250)
        ]
        farm.sql(f"INSERT INTO spans VALUES ('{action}', {now}, 250, '{json.dumps(units, separators=COMPACT)}')")
    if farm.backend:
        farm.sql("ANALYZE")


def calls(job):
    """What each page asks for before it shows anything, besides its scripts."""
    jobs = "/v1/jobs?brief=1"
    return {
        "overview": ["/", "/v1/status", f"{jobs}&limit=6", "/v1/history?range=month"],
        "jobs": ["/jobs", jobs],
        "jobs, far back": ["/jobs", f"{jobs}&before={time.time_ns() // 1000 - JOBS * 9_000_000}-0"],
        "jobs, one old commit": ["/jobs", f"{jobs}&commit=99999c"],
        "jobs, a commit's first digit": ["/jobs", f"{jobs}&commit=9"],
        "jobs, a key that matches none": ["/jobs", f"{jobs}&state=failed&key=ci-1"],
        "jobs, a state that matches none": ["/jobs", f"{jobs}&target=cuda&state=error"],
        "job, with the log's first part": [f"{at}/jobs/{job}" for at in ("", "/v1")]
        + [f"/v1/jobs/{job}/{part}" for part in ("units", "log")],
        "workers": ["/workers", "/v1/status", f"{jobs}&state=running&limit=200"],
        "cache scopes": ["/cache", "/v1/cache/scopes"],
        "cache entries, rare prefix": ["/cache", "/v1/cache/scope?scope=main&tool=ccache&prefix=k9999"],
    }


def answer_time(farm, viewer, targets):
    """Milliseconds on the clock, and of the daemon's CPU time, which a busy machine does not stretch."""
    clocks = time.CLOCK_MONOTONIC, ~farm.daemon.process.pid << 3 | 2
    before = [time.clock_gettime(clock) for clock in clocks]
    for target in targets:
        assert viewer.call("GET", target).status == 200, target
    return [1000 * (time.clock_gettime(clock) - start) for clock, start in zip(clocks, before, strict=True)]


def browse(farm, job):
    with Browser(farm.folder / "browser") as browser:
        browser.log_in(farm)
        browser.await_text("Recent jobs")
        steps = {
            "open at the first error": (lambda: browser.get(f"{farm.url}/jobs/{job}"), "the needle", ".marked"),
            "then fetch the rest": (lambda: None, "End", ".log button"),
            "go to the start": (lambda: browser.click("Start"), "k0000001.cu", ".lines"),
            "find a line": (lambda: browser.element(".log input").send_keys("k0344999\n"), "k0344999", ".marked"),
        }
        browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
        for name, (act, text, selector) in steps.items():
            started = time.perf_counter()
            act()
            browser.await_text(text, selector)
            seconds = time.perf_counter() - started
            longest = browser.execute_script(LONGEST_TASK)
            print(f"browser: {name:25} {1000 * seconds:9.1f} ms  longest task so far {longest:9.1f} ms", flush=True)
        used = {
            each["name"]: each["value"] for each in browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        }
        print(f"browser: {browser.texts('.log h2')[0]}; the page's CPU {1000 * used['TaskDuration']:.0f} ms in all")
        assert not browser.complaints()


def pages(folder):
    with contextlib.ExitStack() as stack:
        engines = (Postgres(), Minio()) if os.environ.get("ACCELFARM_TEST_BACKEND") == "shared" else ()
        for engine in engines:
            stack.callback(engine.remove)
        farms = []
        for name in ("large", "small"):
            farms.append(Farm(folder / name, backend=Backend(*engines) if engines else None))
            stack.callback(farms[-1].stop)
        jobs = [failing_job(farm, lines) for farm, lines in zip(farms, (LOG_LINES, 10), strict=True)]
        farms[0].daemon.stop()
        fill(farms[0], jobs[0])
        farms[0].daemon.start()
        # The daemon tidies up in its first seconds.
        time.sleep(5)
        sides = [(farm, Viewer(farm), calls(job)) for farm, job in zip(farms, jobs, strict=True)]
        for page in sides[0][2]:
            rounds = [[answer_time(farm, viewer, each[page]) for farm, viewer, each in sides] for _ in range(ROUNDS)]
            (large, cpu), (small, _) = (zip(*side, strict=True) for side in zip(*rounds, strict=True))
            report(page, statistics.median(large), "with one small job", statistics.median(small))
            print(f"  slowest {max(large):.1f} ms; CPU {statistics.median(cpu):.1f} ms, at most {max(cpu):.1f} ms")
        browse(farms[0], jobs[0])


BENCHMARKS = [pages]
