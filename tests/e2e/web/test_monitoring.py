"""Metrics, history and logs agree with what was done."""

import json
import re
import time

import pytest
from caching import Token, scrape
from compiling import Desk
from harness import DEPS, ROOT, TARGETS, Farm, script, tool, unique, wait_until, write
from protocol import Caller, FakeWorker


@pytest.fixture(scope="module")
def farm(tmp_path_factory, usual_backend):
    own = Farm(tmp_path_factory.mktemp("farm"), "--slots", "2", backend=usual_backend())
    yield own
    own.stop()


def history(token, span="hour"):
    return {
        name: sum(amounts) for name, amounts in token.call("GET", f"/v1/history?range={span}").json["series"].items()
    }


def log(farm):
    """Every line of the daemon's and its worker's stderr is JSON."""
    return [json.loads(line) for line in farm.daemon.log.read_text().splitlines()]


def test_counters_agree_with_what_was_done(farm, tmp_path):
    token, stranger = Token(farm, "cache"), Token(farm, "read", f"--namespace={unique()}")
    before, past = scrape(token), history(token)
    manifest = {"name": "k", "sources": ["*.c"], "produce": ["static"], "targets": {"s390x": {}}}
    project = write(tmp_path / "job", {"accelfarm.json": manifest, "a.c": "int a;", "b.c": "int b;"})
    farm.build(project)
    farm.build(project)
    farm.build(write(project, {"b.c": "int 1;"}), status=1)
    # The first run lacks a header that no scan finds; the third compile finds a record that no longer holds.
    desk = Desk(farm, tmp_path, ACCELFARM_LOCAL_CACHE="off")
    desk.write({"sub/c.c": "#define TEXT(x) #x\n#include TEXT(../far/c.h)\n", "far/c.h": ""})
    desk.sh("for text in 'int a;' 'int a;' 'int b;'; do echo $text >far/c.h; $A gcc -c sub/c.c; done")
    assert desk.outcomes() == {"farm_runs": 2, "farm_hits": 1}
    token.call("PUT", "/cache/ccache/a", b"x")
    for method, key in [("GET", "ccache/a")] * 3 + [("GET", "ccache/b"), ("HEAD", "ccache/b"), ("GET", "gradle/a")]:
        token.call(method, f"/cache/{key}")
    token.run("cache", "restore", "absent", cwd=tmp_path, status=1)

    wait_until(lambda: scrape(token)["unit_lookups_total"] - before["unit_lookups_total"] == 7, 30)
    after = scrape(token)
    grown = {name: value - before.get(name, 0) for name, value in after.items() if value != before.get(name, 0)}
    expected = {
        'jobs_total{target="s390x",cached="false"}': 2,
        'jobs_total{target="s390x",cached="true"}': 1,
        'actions_total{target="s390x",kind="job",state="succeeded"}': 1,
        'actions_total{target="s390x",kind="job",state="failed"}': 1,
        'actions_total{target="s390x",kind="unit",state="succeeded"}': 3,
        'action_wait_seconds_count{target="s390x",kind="job"}': 2,
        'action_run_seconds_bucket{target="s390x",kind="unit",le="+Inf"}': 3,
        "unit_lookups_total": 7,
        "unit_hits_total": 2,
        "unit_misses_total": 5,
        'cache_reads_total{tool="ccache",result="hit"}': 3,
        'cache_reads_total{tool="ccache",result="miss"}': 1,
        'cache_reads_total{tool="gradle",result="miss"}': 1,
        'cache_reads_total{tool="archive",result="miss"}': 1,
        'http_requests_total{method="GET",route="/cache/ccache/{*}",code="404"}': 2,
        'http_requests_total{method="POST",route="/v1/jobs",code="201"}': 3,
    }
    assert {name: grown.get(name) for name in expected} == expected
    assert grown['actions_total{target="x86-avx512",kind="unit",state="succeeded"}'] > 2
    assert (
        0
        < grown['job_saved_seconds_total{target="s390x"}']
        < grown['action_run_seconds_sum{target="s390x",kind="job"}']
    )
    assert after["store_bytes"] == farm.json("status")["cache"]["bytes"] > 0
    tool(DEPS / "promtool/bin/promtool", "check", "metrics", input=token.call("GET", "/metrics").body.decode())
    assert {name for name, value in scrape(stranger).items() if value and "_info" not in name} == {"store_max_bytes"}

    sums = {"job_hits": 1, "job_misses": 2, "unit_lookups": 7, "unit_misses": 5, "cache_hits": 3, "cache_misses": 3}
    wait_until(lambda: {name: history(token)[name] - past[name] for name in sums} == sums, 30)
    assert history(token) == history(token, "day") == history(token, "week") == history(token, "month")


def test_gauges_follow_the_queue(farm):
    place = f"--namespace={unique()}"
    token, caller = Token(farm, "read", place), Caller(farm.add_key("build", place))

    def gauges(name):
        return {labels: value for key, value in scrape(token).items() if (labels := key.removeprefix(name)) != key}

    idle = {f'{{target="{target}",kind="{kind}"}}': 0 for target in TARGETS for kind in ("job", "unit")}
    assert gauges("queued_actions") == gauges("running_actions") == idle
    worker = FakeWorker(farm.add_key("worker", place))
    for _ in range(3):
        caller.call(
            "POST",
            "/v1/jobs",
            {"target": "x86-avx512", "source": {"tree": caller.put(b"")}, "manifest": script("true")},
        )
    worker.lease()
    assert gauges("queued_actions") == idle | {'{target="x86-avx512",kind="job"}': 2}
    assert gauges("running_actions") == idle | {'{target="x86-avx512",kind="job"}': 1}
    for name in ("workers", "slots", "busy_slots"):
        assert gauges(name) == {f'{{target="{target}"}}': target == "x86-avx512" for target in TARGETS}


def test_callers_cannot_add_series(farm):
    token = Token(farm, "cache")

    def call_oddly():
        for method, target in (
            ("GET", "/{}"),
            ("X{}", "/v1/jobs"),
            ("GET", "/v1/jobs/{}"),
            ("GET", "/cache/ccache/{}"),
        ):
            token.call(method.format(unique().upper()), target.format(unique()))
        scrape(token)
        return {name for name in scrape(token) if "workers/" not in name}

    assert call_oddly() == call_oddly()


def test_a_failure_gives_its_request_id_and_the_log_has_it(farm):
    replies = [Token(farm, "read").call("PUT", "/cache/ccache/k?x=private", b"x"), Caller(farm).send("GET", "/absent")]
    for reply, key_is_known in zip(replies, (True, False), strict=True):
        (line,) = (line for line in log(farm) if line.get("request_id") == reply.headers["X-Request-Id"])
        assert reply.json["request_id"] == line["request_id"] and reply.detail in line["message"]
        assert (line["status"], line["peer"], "key" in line) == (reply.status, "127.0.0.1", key_is_known)
        assert re.fullmatch(r"\d{4}-.*Z", line["time"]) and "private" not in str(line)
    miss = Token(farm, "read").call("GET", "/cache/ccache/absent")
    assert miss.status == 404 and miss.headers["X-Request-Id"] not in farm.daemon.log.read_text()


def test_each_change_by_an_admin_has_an_audit_line(farm, tmp_path):
    admin = farm.add_key("admin")
    caller, key = Caller(admin), 'k"\\ level=warning'
    job = admin.build_one(write(tmp_path, {"accelfarm.json": script("touch $PREFIX/a")}))
    for kind in ("key", "token"):
        admin.run(kind, "create", "audited", "--role", "read")
        admin.run(kind, "revoke", "audited")
        admin.run(kind, "revoke", "audited", status=3)
    admin.run("cache", "save", key, "accelfarm.json", cwd=tmp_path)
    admin.run("cache", "delete", key)
    put = caller.call("PUT", "/cache/ccache/k", b"x")
    caller.call("DELETE", "/cache/ccache/k")
    admin.run("purge", job["id"])
    everyday = Token(farm, "cache")
    everyday.call("PUT", "/cache/ccache/k", b"x")

    lines = [line for line in log(farm) if line["level"] == "audit" and line["key"] in (admin.name, everyday.name)]
    actions = "key.add key.revoke token.add token.revoke cache.put cache.delete cache.put cache.delete results.purge"
    assert [line["action"] for line in lines] == actions.split()
    assert len({line["request_id"] for line in lines}) == len(lines)
    assert lines[0]["details"].items() >= {"name": "audited", "role": "read", "namespace": "default"}.items()
    assert lines[5]["details"]["key"] == key and lines[6]["request_id"] == put.headers["X-Request-Id"]
    assert lines[8]["details"] == {"job": job["id"], "removed": {"results": 1, "units": 0}}


def test_the_log_holds_no_secret_even_with_every_request(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.daemon.stop()
    farm.daemon.options["env"] = farm.daemon.options["env"] | {"ACCELFARM_LOG_REQUESTS": "all"}
    farm.daemon.start()
    token, link = Token(farm, "read"), farm.json("web")["url"].removeprefix(farm.url)
    cookie = token.caller.send("GET", link).headers["Set-Cookie"].partition(";")[0]
    token.caller.send("GET", link)
    token.caller.send("GET", "/v1/status", headers={"Cookie": cookie})
    token.caller.send("POST", "/login", f"token={token.secret}")
    token.call("GET", f"/metrics?token={token.secret}")
    farm.run("token", "revoke", token.secret, status=None)

    paths = [line.get("path") for line in log(farm)]
    assert {"/login", "/v1/status", "/metrics", "/v1/tokens/accelfarm_" + "*" * 64} <= set(paths)
    for secret in (token.secret, link, cookie):
        assert secret[-32:] not in farm.daemon.log.read_text()


def test_old_history_is_dropped_and_recent_history_outlives_the_daemon(start_farm):
    farm = start_farm("--no-local-worker")
    token, now, day = Token(farm, "read"), int(time.time()), 86400
    token.call("GET", "/cache/ccache/absent")
    farm.daemon.stop()
    farm.sql(f"INSERT INTO tallies VALUES ('old', 60, {now - day}, 'a', 1), ('old', {day}, {now - day}, 'b', 1)")
    spans = {"aged": (31 * day, 1), "crowded out": (60, 100000), "kept": (0, 150000)}
    for name, (age, count) in spans.items():
        farm.sql(f"INSERT INTO spans VALUES ('{name}', {(now - age) * 10**6}, {count}, '[]')")
    farm.daemon.start()
    wait_until(lambda: farm.sql("SELECT action_id FROM spans").strip() == "kept")
    assert farm.sql("SELECT name FROM tallies WHERE namespace = 'old'").strip() == "b"
    assert history(token)["cache_misses"] == 1


def test_the_manual_names_each_metric_and_its_examples_pass_promtool(tmp_path):
    manual = (ROOT / "docs/monitoring.md").read_text()
    source = "".join((ROOT / "server" / name).read_text() for name in ("activity/meter.c", "routes/status.c"))
    assert set(re.findall(r"accelfarm_\w+", manual)) == set(re.findall(r'"(accelfarm_\w+)"', source))
    config, rules = re.findall(r"```yaml\n(.*?)```", manual, re.S)
    write(tmp_path, {"config": config, "rules": rules, "accelfarm.token": ""})
    for kind in ("config", "rules"):
        tool(DEPS / "promtool/bin/promtool", "check", kind, tmp_path / kind)


def test_a_unit_shows_while_it_runs_and_after_its_row_has_gone(farm, tmp_path):
    slow = "".join(f"int f{n}(int x) {{ return x * {n} % 7; }}\n" for n in range(1200))
    write(tmp_path, {"accelfarm.json": script("$CC -O2 -c slow.c -o $PREFIX/slow.o"), "slow.c": slow})
    token, job = Token(farm, "read"), farm.run("build", "--detach", cwd=tmp_path).stdout.strip()
    seen = set()

    def units():
        found = token.call("GET", f"/v1/jobs/{job}/units").json["units"]
        seen.update((unit["name"], unit["worker"], unit["state"]) for unit in found)
        seen.update(worker["units"] for worker in token.call("GET", "/v1/status").json["workers"])
        return [unit for unit in found if unit["finished"]]

    (unit,) = wait_until(units)
    assert seen >= {("slow.c", "local", "running"), ("slow.c", "local", "kept"), 1}
    assert unit["queued"] <= unit["started"] < unit["finished"]
    farm.sql(f"DELETE FROM actions WHERE id = '{unit['id']}'")
    assert units() == [unit]
