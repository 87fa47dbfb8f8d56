"""Who may see the status pages, and what of the farm they see."""

import urllib.parse

import pytest
from browsing import Viewer
from caching import Token
from engines import Backend
from harness import script, unique, wait_until, write
from protocol import Caller, FakeWorker

PAGES = ("/", "/jobs", "/jobs/x", "/workers", "/cache")


@pytest.fixture(scope="module")
def job(farm, tmp_path_factory):
    steps = ["echo '<svg onload=alert(1)>' | tee $PREFIX/a.svg", "ln -s a.svg $PREFIX/link"]
    return farm.build_one(write(tmp_path_factory.mktemp("project"), {"accelfarm.json": script(*steps)}))


def new_link(client, *job):
    return client.json("web", *job)["url"].removeprefix(client.url)


def test_a_link_works_once_and_not_for_long(farm):
    viewer = Viewer(farm)
    assert (viewer.reply.status, viewer.reply.headers["Location"]) == (303, "/")
    assert "HttpOnly; SameSite=Lax" in viewer.reply.headers["Set-Cookie"]
    assert "has been used" in viewer.caller.send("GET", viewer.link).detail

    link = new_link(farm)
    name, code = viewer.cookie.partition("=")[0], link.partition("code=")[2]
    assert viewer.call("GET", "/", Cookie=f"{name}={code}").status == 401
    assert viewer.caller.send("GET", "/login?code=" + viewer.cookie.partition("=")[2]).status == 401
    farm.sql("UPDATE sessions SET expires_at = expires_at - 300000000 WHERE kind = 'link'")
    assert viewer.caller.send("GET", link).status == 401
    assert viewer.call("GET", "/", Authorization="Bearer meant-for-a-proxy").status == 200
    assert code not in farm.sql("SELECT id FROM sessions")


@pytest.mark.parametrize("target", ["//example.invalid", "/\\example.invalid", "https://example.invalid", "/a\r\nX: y"])
def test_a_link_leads_only_to_the_farm(farm, target):
    reply = Caller(farm).send("GET", f"{new_link(farm)}&to={urllib.parse.quote(target)}")
    assert reply.headers["Location"] == "/"


def test_a_session_ends_with_its_key_or_its_time_or_on_logout(farm):
    keys = [farm.add_key("read") for _ in range(4)]
    viewers = [Viewer(key) for key in keys]
    unused = keys[0].json("web")["url"].removeprefix(farm.url)
    assert [viewer.call("GET", "/v1/status").status for viewer in viewers] == [200] * 4
    assert viewers[3].call("POST", "/logout", **{"Sec-Fetch-Site": "cross-site"}).status == 403
    farm.run("key", "revoke", keys[0].name)
    farm.sql(f"UPDATE keys SET expires_at = 1 WHERE name = '{keys[1].name}'")
    public_key = viewers[2].caller.key.verify_key.encode().hex()
    farm.sql(f"UPDATE sessions SET expires_at = 1 WHERE public_key = '{public_key}'")
    assert viewers[3].call("POST", "/logout").status == 303
    for viewer, cause in zip(viewers, ["was revoked", "expired", "has ended", "has ended"], strict=True):
        assert cause in viewer.call("GET", "/v1/status").detail
    assert "was revoked" in Caller(farm).send("GET", unused).detail


def test_roles_that_cannot_read_cannot_log_in(farm):
    for role in ("guest", "worker"):
        assert "has the role" in farm.add_key(role).run("web", status=3).stderr
    assert Caller(farm).send("POST", "/login", f"token={Token(farm, 'guest').secret}").status == 403
    form = f"token={Token(farm, 'read').secret}"
    assert Caller(farm).send("POST", "/login", form, {"Sec-Fetch-Site": "cross-site"}).status == 403
    assert Caller(farm).send("POST", "/login", form).status == 303
    assert Caller(farm).send("POST", "/login", "%zz").status == 400


def test_a_viewer_sees_only_its_namespace(farm, job, tmp_path):
    farm.run("cache", "save", unique(), "f", cwd=write(tmp_path, {"f": "x"}))
    own, stranger = Viewer(farm), Viewer(farm.add_key("admin", "--namespace", unique()))
    for part in ("", "/log", "/units", "/artifact?path=a.svg"):
        assert [viewer.call("GET", f"/v1/jobs/{job['id']}{part}").status for viewer in (own, stranger)] == [200, 404]
    lists = {
        "jobs": "jobs",
        "status": "workers",
        "cache/scopes": "scopes",
        "cache/scope?scope=main&tool=archive": "entries",
    }
    for route, name in lists.items():
        assert own.json(f"/v1/{route}")[name] and not stranger.json(f"/v1/{route}")[name]
    wait_until(lambda: any(own.json("/v1/history")["series"]["job_misses"]))
    assert not any(map(any, stranger.json("/v1/history")["series"].values()))
    assert stranger.json("/v1/status")["cache"]["bytes"] == 0


def test_scopes_are_listed_as_far_as_they_can_be_read(farm):
    place = f"--namespace={unique()}"
    tokens = {scope: Token(farm, "cache", place, f"--scope={scope}") for scope in ("main", "pr-1", "pr-2")}
    keys = [f"k{n:03}" for n in range(130)]
    for scope, token in tokens.items():
        for key in keys if scope == "pr-1" else keys[:1]:
            assert token.call("PUT", f"/cache/gradle/{key}", b"12345").status == 201
    own = tokens["pr-1"]
    found = {
        row["scope"]: (row["tool"], row["entries"], row["bytes"])
        for row in own.call("GET", "/v1/cache/scopes").json["scopes"]
    }
    assert found == {"main": ("gradle", 1, 5), "pr-1": ("gradle", 130, 650)}
    assert own.call("GET", "/v1/cache/scope?scope=pr-2&tool=gradle").status == 403
    assert len(Viewer(farm.add_key("admin", place)).json("/v1/cache/scopes")["scopes"]) == 3

    def page(more):
        reply = own.call("GET", f"/v1/cache/scope?scope=pr-1&tool=gradle&{more}").json
        return [entry["key"] for entry in reply["entries"]], reply.get("next")

    assert [page(""), page("after=k099"), page("prefix=k12")] == [
        (keys[:100], "k099"),
        (keys[100:], None),
        (keys[120:], None),
    ]
    assert page("prefix=k05&after=k057") == (["k058", "k059"], None)


def test_pages_have_a_strict_policy_and_artifacts_are_only_saved(farm, job):
    viewer = Viewer(farm)
    refusal = viewer.caller.send("GET", "/", headers={"Accept": "text/html"})
    assert refusal.status == 401 and refusal.headers.get_all("WWW-Authenticate") == ["Signature"]
    for reply in (refusal, *(viewer.call("GET", page) for page in PAGES)):
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert viewer.call("GET", "/assets/frame.html").status == 404

    route = f"/v1/jobs/{job['id']}/artifact?path="
    reply = viewer.call("GET", route + "a.svg", Accept="text/html")
    assert reply.body == b"<svg onload=alert(1)>\n"
    assert [reply.headers[name] for name in ("Content-Type", "X-Content-Type-Options", "Content-Disposition")] == [
        "application/octet-stream",
        "nosniff",
        "attachment; filename*=UTF-8''a.svg",
    ]
    assert "sandbox" in reply.headers["Content-Security-Policy"]
    for path in ("link", "../a.svg", ""):
        assert "among its artifacts" in viewer.call("GET", route + path).detail


def test_an_artifact_that_has_left_the_store_says_so(farm, tmp_path):
    job = farm.build_one(write(tmp_path, {"accelfarm.json": script("echo $UNIQUE >$PREFIX/a")}))
    farm.only_copy(job["artifacts"][0]["sha256"]).unlink()
    assert "run the build again" in Viewer(farm).call("GET", f"/v1/jobs/{job['id']}/artifact?path=a").detail


@pytest.mark.parametrize(
    "target", ["jobs?before=x", "jobs?key=%ff", "jobs?commit=%00", "jobs?brief=2", "history?range=year", "cache/scope"]
)
def test_a_bad_query_is_refused(farm, target):
    assert Caller(farm).call("GET", f"/v1/{target}").status == 400


def test_build_prints_each_page_once(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script("touch $PREFIX/a", targets={"x86-avx512": {}, "s390x": {}})})
    for options in ([], [], ["--detach", "--no-cache"]):
        for name, job in farm.build(tmp_path, *options).items():
            assert job["url"] == f"{farm.url}/jobs/{job['id']}"
            assert job["stderr"].count(f"{name}: {job['url']}\n") == 1
    assert Caller(farm).send("GET", new_link(farm, job["id"])).headers["Location"] == f"/jobs/{job['id']}"
    assert "there is no job" in farm.run("web", "absent", status=3).stderr


def test_an_open_page_does_not_keep_an_abandoned_job_alive(farm):
    place = f"--namespace={unique()}"
    FakeWorker(farm.add_key("worker", place))
    key = farm.add_key("build", place)
    viewer = Viewer(key)
    body = {"target": "x86-avx512", "source": {"tree": viewer.caller.put(b"")}, "manifest": script("true")}
    job = viewer.caller.call("POST", "/v1/jobs", body | {"abandon_after": 1}).json
    wait_until(lambda: viewer.json(f"/v1/jobs/{job['id']}")["state"] == "cancelled", 30)


def test_links_sessions_and_charts_hold_on_every_daemon(start_farm, postgres, minio):
    backend = Backend(postgres, minio)
    first, second = (start_farm("--no-local-worker", backend=backend) for _ in range(2))
    key, token = first.add_key("read"), Token(first, "read")
    link = key.json("web")["url"].removeprefix(first.url)
    cookie = {"Cookie": Caller(second).send("GET", link).headers["Set-Cookie"].partition(";")[0]}
    callers = [Caller(first), Caller(second)]
    assert callers[0].send("GET", link).status == 401
    for caller in callers:
        caller.send("GET", "/cache/ccache/absent", headers={"Authorization": f"Bearer {token.secret}"})

    def misses():
        return [sum(each.send("GET", "/v1/history", headers=cookie).json["series"]["cache_misses"]) for each in callers]

    wait_until(lambda: misses() == [2, 2])
    first.run("key", "revoke", key.name)
    assert [caller.send("GET", "/", headers=cookie).status for caller in callers] == [401, 401]
