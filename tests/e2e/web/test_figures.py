"""The pages, /metrics, `accelfarm status` and `accelfarm stats` tell one story, and it is what happened."""

import base64
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from caching import MIB, Token, scrape, tls_options, write_noise
from compiling import Desk
from engines import Backend
from harness import script, unique, wait_until, write
from holding import HELD, release
from projects import library
from protocol import Caller, FakeWorker

# One base name in eight folders, and two objects of one source.
NINJA = "rule cc\n  command = $$A gcc $flags -c $in -o $out\n" + "".join(
    [f"build d{n}/util.o: cc d{n}/util.c\n" for n in range(8)] + ["build pic.o: cc d0/util.c\n  flags = -fPIC\n"]
)


def total(metrics, name, label=""):
    return sum(value for key, value in metrics.items() if key.partition("{")[0] == name and label in key)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shared", "tls"),
    [
        (True, True),
        *(pytest.param(*pair, marks=pytest.mark.lengthy) for pair in [(False, False), (False, True), (True, False)]),
    ],
)
def test_all_agree_after_builds_evictions_a_cancel_and_a_lost_worker(
    start_farm, browser, tmp_path, request, shared, tls
):
    backend = Backend(*map(request.getfixturevalue, ("postgres", "minio"))) if shared else None
    farm = start_farm("--no-local-worker", "--max-size=20M", *(tls_options(tmp_path) if tls else ()), backend=backend)
    token, doomed = Token(farm, "cache"), farm.add_worker("doomed", "--slots=2")
    held = farm.build_one(write(tmp_path / "held", {"accelfarm.json": script(HELD, "touch $PREFIX/a")}), "--detach")
    wait_until(lambda: "started" in token.call("GET", f"/v1/jobs/{held['id']}/log").body.decode())
    farm.add_worker("steady", "--slots=2")
    doomed.kill()

    sources = {f"d{n}/util.c": f"int util{n};" for n in range(8)} | {"build.ninja": NINJA}
    desks = [Desk(farm, tmp_path / name, ACCELFARM_LOCAL_CACHE="off").write(sources) for name in ("one", "two")]
    desks[1].folder = desks[0].folder
    projects = [library(tmp_path / f"p{n}", ["static", "shared"], a="int a;", b=f"int b{n};") for n in range(2)]
    # The lost worker's open polls may still win a lease, which would hold up that compile until it lapses.
    wait_until(lambda: farm.job(held["id"])["worker"] == "steady")
    with ThreadPoolExecutor() as pool:
        for task in [pool.submit(desks[0].sh, "ninja -j8"), *(pool.submit(farm.build, each) for each in projects)]:
            task.result()
    assert desks[0].stats()["farm_hits"] == 0
    desks[1].sh(
        "ninja -t clean; ninja -j8; $A run --no-cache --target x86-avx512 -- true; $A gcc -march=native -c d1/util.c"
    )
    farm.build(projects[0])
    farm.build(write(projects[0], {"b.c": "int edited;"}))
    cancelled = farm.build_one(write(tmp_path / "cancelled", {"accelfarm.json": script("sleep 600")}), "--detach")
    farm.run("cancel", cancelled["id"])
    release(farm.folder / "steady")
    farm.run("fetch", held["id"], cwd=tmp_path)

    for n in range(10):
        write_noise(tmp_path / f"noise{n}", 4)
        farm.run("cache", "save", f"k{n}", f"noise{n}", cwd=tmp_path)
        token.call("PUT", f"/cache/ccache/k{n}", (tmp_path / f"noise{n}").read_bytes()[:MIB])
    desks[0].sh("ninja -t clean; ninja -j8")

    stats, jobs = [desk.stats() for desk in desks], farm.json("jobs")["jobs"]
    assert stats[1]["farm_hits"] == 9 and stats[1]["local_runs"] == stats[1]["farm_runs"] == 1
    hits = sum(own["farm_hits"] for own in stats) + sum(job["units"]["cached"] for job in jobs)
    misses = sum(own["farm_runs"] + own["local_runs"] for own in stats) + sum(job["units"]["compiled"] for job in jobs)
    assert (len(jobs), sum(job["cached"] for job in jobs)) == (6, 1)

    browser.log_in(farm)
    wait_until(lambda: browser.texts(".chart:first-child .detail")[:2] == ["1 of 6", f"{hits} of {hits + misses}"], 30)
    browser.await_text("1 worker lost: doomed", ".alarm")
    metrics, status, said = scrape(token), farm.json("status"), farm.run("status").stdout
    assert [metrics[f"unit_{name}_total"] for name in ("hits", "misses", "lookups")] == [hits, misses, hits + misses]
    assert [total(metrics, "jobs_total", f'cached="{cached}"') for cached in ("true", "false")] == [1, 5]
    assert f"hits:   1 of 6 jobs, {hits} of {hits + misses} compiles in" in said
    saved = status["last_day"]["unit_microseconds_saved"] / 1e6
    assert (
        saved == pytest.approx(metrics["unit_saved_seconds_total"])
        and saved > sum(own["seconds_saved"] for own in stats) > 0
    )
    assert metrics["lost_workers"] == 1 and "the worker doomed was lost" in said and "0 of 2 busy" in said
    assert "0 of 2 slots busy" in browser.texts(".tile")[0]
    assert metrics['slots{target="s390x"}'] == 2 and metrics['busy_slots{target="s390x"}'] == 0
    assert total(metrics, "action_wait_seconds_count", '"job"') == status["last_day"]["job_waits"] == 5
    assert token.call("GET", f"/v1/jobs/{held['id']}/units").json["waited"] < 5000

    def store_agrees():
        store = farm.json("status")["cache"]
        full = f"{store['percent_full']}% full"
        shown = full in browser.texts(".tile")[3] and full in farm.run("status").stdout
        return shown and 15 * MIB < scrape(token)["store_bytes"] == store["bytes"] < 20 * MIB

    wait_until(store_agrees, 30)
    assert farm.add_key("read", "--namespace=other").json("status")["cache"]["percent_full"] > 75
    totals = {row["tool"]: row["entries"] for row in token.call("GET", "/v1/cache/scopes").json["scopes"]}
    assert totals == {
        "archive": sum(
            farm.run("cache", "restore", f"k{n}", cwd=tmp_path, status=None).returncode == 0 for n in range(10)
        ),
        "ccache": sum(token.call("GET", f"/cache/ccache/k{n}").status == 200 for n in range(10)),
    }


def test_no_chunk_is_evicted_before_the_index_that_lists_its_entry(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.run("cache", "save", "k", "a", cwd=write(tmp_path, {"a": random.randbytes(MIB)}))
    assert farm.sql("SELECT digest FROM blobs ORDER BY used_at LIMIT 1") == farm.sql("SELECT digest FROM cache_entries")


class Stage:
    """A namespace of its own, whose workers do only what the test says."""

    def __init__(self, farm):
        self.farm, self.place = farm, f"--namespace={unique()}"
        self.key, self.token = farm.add_key("build", self.place), Token(farm, "read", self.place)
        self.caller = Caller(self.key)

    def add_worker(self, **more):
        return FakeWorker(self.farm.add_key("worker", self.place), **more)

    def submit(self, manifest=None, caller=None):
        body = {
            "target": "x86-avx512",
            "source": {"tree": self.caller.put(b"")},
            "manifest": manifest or script("true"),
        }
        return (caller or self.caller).call("POST", "/v1/jobs", body).json["id"]

    def submit_unit(self, *argv, worker=None, lease=None):
        body = {"command": {"argv": argv, "directory": "/"}, "lineage": "0" * 64, "place": "0" * 64}
        body["toolchain"] = "x86-avx512/gcc@1"
        return (worker or self.caller).call("POST", "/v1/units" + (f"?lease={lease}" if lease else ""), body).json["id"]

    def get(self, target):
        return self.token.call("GET", target)


@pytest.fixture
def stage(farm):
    return Stage(farm)


def test_compiles_fill_slots_and_passes_and_memory_show(stage, browser):
    worker = stage.add_worker(slots=3, memory=8 << 30)
    browser.log_in(stage.key)
    job, lease = stage.submit(), worker.lease()

    def run(*argv):
        unit = stage.submit_unit(*argv, worker=worker, lease=lease)
        worker.take("unit")
        # Nobody here asks about it, and the farm would end it for that.
        stage.farm.sql(f"UPDATE actions SET watched_at = watched_at + 600000000 WHERE id = '{unit}'")
        return unit

    driver, *_ = [run("gcc", "-c", f"{n}.c") for n in range(3)]
    assert "3 of 3 busy" in stage.key.run("status").stdout
    assert scrape(stage.token)['busy_slots{target="x86-avx512"}'] == 3
    browser.await_text("3 of 3 slots busy", ".tile")

    stage.farm.sql(f"UPDATE actions SET lent = 1, expected_memory = {1 << 30} WHERE id = '{driver}'")
    assert "2 of 3 busy" in stage.key.run("status").stdout
    stage.farm.sql(f"UPDATE actions SET is_pass = 1, expected_memory = {2 << 30} WHERE id = '{run('/bin/cicc')}'")
    said, metrics = stage.key.run("status").stdout, scrape(stage.token)
    assert "3.0 GiB of 8.0 GiB" in said.replace("\xa0", " ") and "1 and 0 are compilers' passes" in said
    assert (metrics["running_passes"], metrics["worker_memory_in_use_bytes"]) == (1, 3 << 30)
    browser.await_text("and 3 compiles, 1 pass", ".tile")
    browser.await_text("memory: 3 GiB of 8 GiB", ".tile")
    assert [unit["name"] for unit in stage.get(f"/v1/jobs/{job}/units").json["units"] if "pass" in unit] == ["cicc"]

    worker.finish(lease, [], units={"compiled": 3, "cached": 1}, passes={"run": 2, "cached": 6})
    wait_until(lambda: browser.texts(".chart:first-child dd") == ["0%", "25%", "75%", "–"], 30)
    assert "1 of 4 compiles, 6 of 8 passes" in stage.key.run("status").stdout
    browser.get(f"{stage.farm.url}/jobs/{job}")
    browser.await_text("Passes2 ran, 6 cached", ".facts")


def test_workers_of_one_name_show_their_own_jobs_and_a_job_without_one_raises_an_alarm(stage, browser):
    workers = [stage.add_worker() for _ in range(2)]
    for n, worker in enumerate(workers):
        stage.submit(script("true", name=f"project{n}"))
        worker.lease()
    browser.log_in(stage.key)
    browser.click("Workers")
    browser.await_text("project1")
    assert sorted(row.count("project") for row in browser.texts("tr:has(.badge)")) == [1, 1]
    wait_until(lambda: any(text.endswith(("2 s ago", "3 s ago", "4 s ago")) for text in browser.texts("td")), 30)

    stage.add_worker(toolchains=[FakeWorker.TOOLCHAIN | {"version": "0"}])
    for worker in workers:
        worker.call("DELETE", "/v1/workers/w")
    cause = "2 jobs cannot run: waiting for a worker with x86-avx512/gcc@1 to connect"
    browser.click("Overview")
    browser.await_text(cause, ".alarm")
    assert cause in stage.key.run("status").stdout and "lost" not in browser.texts("main")[0]
    assert scrape(stage.token)['blocked_actions{target="x86-avx512"}'] == 2


def test_a_wait_is_only_the_time_in_the_queue_and_counts_for_a_cancelled_job(stage):
    first, second = stage.add_worker(), stage.add_worker()
    job = stage.submit()
    first.lease()
    time.sleep(2)
    first.call("DELETE", "/v1/workers/w")
    second.finish(second.lease(), [])
    name = 'action_wait_seconds_sum{target="x86-avx512",kind="job"}'
    waited = scrape(stage.token)[name]
    assert waited < 1.5 and stage.get(f"/v1/jobs/{job}/units").json["waited"] == pytest.approx(waited * 1000, abs=1)
    job = stage.submit()
    time.sleep(0.5)
    stage.key.run("cancel", job)
    assert scrape(stage.token)[name] >= waited + 0.5


def test_a_cancelled_job_ends_there_though_its_build_goes_on(stage):
    worker, manifest = stage.add_worker(), script("true")
    leaving, staying = stage.submit(manifest), stage.submit(manifest, Caller(stage.farm.add_key("build", stage.place)))
    lease = worker.lease()

    def say(text, offset):
        report = {"lease": lease, "offset": offset, "log": base64.b64encode(text).decode()}
        worker.call("POST", "/v1/workers/w/heartbeat", {"leases": [report]})

    def look(job):
        times = stage.get(f"/v1/jobs/{job}/units").json
        return stage.get(f"/v1/jobs/{job}/log").body, times["finished"], stage.get(f"/v1/jobs/{job}").json

    say(b"early\n", 0)
    stage.key.run("cancel", leaving)
    then = look(leaving)
    say(b"late\n", 6)
    worker.finish(lease, [], misses=[{"name": "a.c", "reasons": []}])
    assert look(leaving) == then and then[0] == b"early\n" and then[1] < look(staying)[1]
    assert look(staying)[0] == b"early\nlate\n" and stage.get(f"/v1/jobs/{leaving}/log?offset=9").body == b""


def test_a_job_that_a_worker_finds_built_counts_as_a_hit(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    project, token = write(tmp_path / "p", {"accelfarm.json": script("touch $PREFIX/a")}), Token(farm, "read")
    farm.add_worker("w")
    farm.build(project)
    # The worker's stamp is no longer the result's, so only the worker can tell that the result holds.
    farm.sql("UPDATE results SET fingerprint = fingerprint || '0'")
    assert farm.build_one(project)["cached"]
    metrics = scrape(token)
    assert metrics['actions_total{target="x86-avx512",kind="job",state="succeeded"}'] == 2
    assert [total(metrics, "jobs_total", f'cached="{cached}"') for cached in ("true", "false")] == [1, 1]


def test_counts_wait_for_a_farm_that_is_away(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    token, desk = Token(farm, "read"), Desk(farm, tmp_path, ACCELFARM_FALLBACK="on").write({"a.c": "int a;"})
    farm.daemon.stop()
    desk.sh("$A gcc -c a.c; sleep 1")
    farm.daemon.start()
    wait_until(lambda: scrape(token)["unit_misses_total"] == desk.stats()["local_runs"] == 1, 30)


@pytest.mark.parametrize("counts", [{"farm_hits": -1}, {"farm_runs": "1"}, {"local_runs": 2**63 - 1}])
def test_bad_counts_are_refused(farm, counts):
    reply = Caller(farm).call("POST", "/v1/counts", counts)
    assert reply.status == 400 and next(iter(counts)) in reply.detail


@pytest.mark.parametrize("local_cache", ["on", "off"])
def test_a_miss_is_compared_with_the_nearest_run(desk, local_cache):
    desk.env["ACCELFARM_LOCAL_CACHE"] = local_cache
    desk.write({"main.c": '#include "a.h"\n#include "b.h"\n', "a.h": "int a;", "b.h": "int b;"})
    for edit in ({}, {"a.h": "int other;"}, {"a.h": "int a;"}, {"b.h": "int edited;"}):
        desk.write(edit).sh("$A gcc -c main.c")
    heading, *reasons = desk.why().splitlines()
    assert reasons == ["  b.h changed"] and "compared with the nearest of 2 earlier runs" in heading
    desk.sh("$A gcc -c main.c", cwd=write(desk.base / "another", {"main.c": "int another;"}))
    assert desk.why().splitlines()[1:] == ["  the farm had no earlier run of it"]


def test_a_miss_in_a_job_is_compared_with_the_nearest_run_of_its_project(farm, tmp_path):
    def misses(edit, name):
        manifest = script("$CC -c main.c -o $PREFIX/main.o", name=name)
        return farm.json("why", farm.build_one(write(tmp_path, edit | {"accelfarm.json": manifest}))["id"])["misses"]

    name = unique()
    misses({"main.c": f'#include "a.h"\n#include "b.h"\nint {name};', "a.h": "int a;", "b.h": "int b;"}, name)
    misses({"a.h": "int other;"}, name)
    (miss,) = misses({"a.h": "int a;", "b.h": "int edited;"}, name)
    assert miss["reasons"] == ["b.h changed"] and "nearest of 2" in miss["compared_with"]
    assert misses({"main.c": f"int {unique()};"}, unique())[0]["reasons"] == ["the farm had no earlier run of it"]
