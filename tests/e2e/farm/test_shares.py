"""Whoever fills the store pays for it."""

import contextlib
import http.client
import os
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from caching import MIB, Token, describe, write_noise
from harness import script, wait_until, write
from protocol import Caller, FakeWorker, sha256
from test_upkeep import farm_on_a_small_disk, has

SEED = 12
STORE = ("--max-size", "16M")


@pytest.fixture
def noise():
    source = random.Random(SEED)
    return lambda size=MIB // 2: source.randbytes(size)


def writer(farm, scope, namespace="default"):
    return Token(farm, "cache", "--scope", scope, "--namespace", namespace)


def put(token, body, tool="ccache"):
    target = f"/cache/{tool}/{sha256(body)}"
    assert token.call("PUT", target, body).status == 201
    return target


def kept(token, targets):
    return [token.call("GET", target).status == 200 for target in targets]


def flood_entries(farm, noise, _):
    token = writer(farm, "pr")
    for number in range(80):
        put(token, noise(), ("ccache", "sccache", "gradle", "bazel/cas")[number % 4])


def flood_folders(farm, _, folder):
    token = writer(farm, "pr")
    for number in range(10):
        write_noise(folder / str(number) / f"flood{number}", 4)
        token.run("cache", "save", str(number), str(number), cwd=folder)


def flood_chunks(farm, noise, _):
    token = writer(farm, "pr")
    for body in (noise() for _ in range(80)):
        assert token.call("POST", "/v1/cache/chunks", f"{sha256(body)} {len(body)}\n".encode() + body).status == 201


def flood_blobs(farm, noise, _):
    caller = Caller(farm.add_key("build"))
    for _ in range(80):
        caller.put(noise())


def flood_scopes(farm, noise, _):
    for number in range(40):
        put(writer(farm, f"pr-{number}"), noise())


def flood_namespace(farm, noise, _):
    token, caller = writer(farm, "main", "other"), Caller(farm.add_key("worker", "--namespace", "other"))
    for _ in range(40):
        put(token, noise())
        caller.put(noise())


@pytest.mark.parametrize(
    "flood", [flood_entries, flood_folders, flood_chunks, flood_blobs, flood_scopes, flood_namespace]
)
def test_a_flood_costs_the_others_nothing(start_farm, tmp_path, noise, flood):
    farm = start_farm(*STORE, "--slots", "1")
    main, quiet = writer(farm, "main"), writer(farm, "quiet")
    project = write(tmp_path / "project", {"accelfarm.json": script("yes | head -c 1M > $PREFIX/a")})
    farm.build_one(project)
    write_noise(tmp_path / "saved/data/main", 2)
    main.run("cache", "save", "k", "data", cwd=tmp_path / "saved")
    entries = [put(main, noise()), put(quiet, noise(10_000))]
    # Builds' blobs are held for a while, which would hide the fault.
    farm.sql("UPDATE blobs SET used_at = used_at - 60000000")
    flood(farm, noise, tmp_path)

    assert int(farm.sql("SELECT SUM(footprint) FROM blob_totals")) <= 16 * MIB
    assert kept(quiet, entries) == [True, True] and farm.build_one(project)["cached"]
    main.run("cache", "restore", "k", "--dir", tmp_path / "restored")
    assert describe(tmp_path / "restored/data") == describe(tmp_path / "saved/data")


def test_a_full_store_still_has_room_for_a_newcomer(start_farm, noise):
    farm = start_farm(*STORE, "--no-local-worker")
    main, pull, tenant = writer(farm, "main"), writer(farm, "pr"), writer(farm, "main", "other")
    old = [put(main, noise()) for _ in range(40)]
    pulls, tenants = [put(pull, noise()) for _ in range(4)], [put(tenant, noise()) for _ in range(12)]
    assert all(kept(pull, pulls)) and all(kept(tenant, tenants))
    assert kept(main, [old[20], old[-1]]) == [False, True]


def test_a_blob_outlasts_the_scope_that_brought_it_while_another_holds_it(start_farm, noise):
    farm = start_farm(*STORE, "--no-local-worker")
    main, quiet, pull = (writer(farm, scope) for scope in ("main", "quiet", "pr"))
    uploader = Caller(farm.add_key("cache", "--scope", "pr"))
    bodies, artifact, unshared = [noise(), noise()], uploader.put(noise()), put(pull, noise())
    for body in bodies:
        put(pull, body)
    entries = [put(main, bodies[0]), put(quiet, bodies[1])]
    worker = FakeWorker(farm.add_key("worker"))
    assert worker.call("POST", "/v1/blobs/missing", {"digests": [artifact]}).json["missing"] == []
    farm.sql("UPDATE blobs SET used_at = used_at - 60000000")
    for _ in range(60):
        put(pull, noise())
    assert kept(pull, [unshared]) == [False] and kept(quiet, entries) == [True, True] and has(worker, artifact)
    totals = "SELECT party, COUNT(*), SUM(size) FROM blobs GROUP BY party ORDER BY party"
    assert farm.sql("SELECT party, blobs, bytes FROM blob_totals ORDER BY party") == farm.sql(totals)


def test_an_abandoned_scope_gives_up_its_share(start_farm, noise):
    farm = start_farm(*STORE, "--no-local-worker")
    main, closed, pull = (writer(farm, scope) for scope in ("main", "closed", "pr"))
    entries = [put(main, noise()), put(closed, noise())]
    farm.sql(f"UPDATE blobs SET used_at = used_at - {8 * 24 * 3600 * 10**6}")
    for _ in range(40):
        put(pull, noise())
    assert kept(closed, entries) == [True, False]


def test_inputs_of_waiting_jobs_give_no_claim_to_the_room_of_others(start_farm, tmp_path, noise):
    farm = start_farm(*STORE, "--no-local-worker")
    FakeWorker(farm.add_key("worker"))
    main, user = writer(farm, "main"), farm.add_key("build")
    entries = [put(main, noise()) for _ in range(8)]
    inputs = {f"{number}": noise() for number in range(22)}
    user.build_one(write(tmp_path, inputs | {"accelfarm.json": script("true")}), "--detach")
    for _ in range(20):
        Caller(user).put(noise())
    assert all(kept(main, entries)) and all(has(Caller(user), sha256(body)) for body in inputs.values())


def test_the_floor_of_free_space_is_kept_at_the_cost_of_who_fills_the_disk(start_farm, tmp_path, noise):
    farm, disk = farm_on_a_small_disk(start_farm, tmp_path, "--min-free", "24M")
    main, pull = writer(farm, "main"), writer(farm, "pr")
    entries = [put(main, noise(MIB)) for _ in range(16)]
    own = [put(pull, noise(MIB)) for _ in range(60)]
    assert all(kept(main, entries)) and kept(pull, [own[0], own[-1]]) == [False, True]

    with contextlib.closing(http.client.HTTPConnection(pull.caller.host)) as unfinished:
        headers = {"Authorization": f"Bearer {pull.secret}", "Content-Length": str(100 * MIB)}
        unfinished.request("PUT", "/cache/ccache/large", headers=headers)
        for _ in range(26):
            unfinished.send(noise(MIB))
            wait_until(lambda: os.statvfs(disk).f_bavail * 4096 > 22 * MIB or not any(kept(pull, own)))
        put(pull, b"makes room")
        assert all(kept(main, entries)) and not any(kept(pull, own))


def test_a_chatty_namespace_loses_its_own_logs(start_farm, tmp_path):
    farm = start_farm("--max-size", "20M", "--slots", "1")
    farm.add_worker("other", "--slots", "1", namespace="other")
    tenant = farm.add_key("build", "--namespace", "other")
    quiet = farm.build_one(write(tmp_path, {"accelfarm.json": script("echo little; touch $PREFIX/a")}))["id"]
    chatty = [script("yes line | head -c 700K; touch $PREFIX/a") for _ in range(3)]
    jobs = [tenant.build_one(write(tmp_path, {"accelfarm.json": manifest}))["id"] for manifest in chatty]
    wait_until(lambda: tenant.run("logs", jobs[0]).stdout == "")
    assert "little" in farm.run("logs", quiet).stdout and tenant.run("logs", jobs[2]).stdout


def test_an_upload_that_eviction_overtakes_is_not_acknowledged(start_farm):
    farm = start_farm("--no-local-worker", backend=None)
    token, body = writer(farm, "main"), b"twice"
    with ThreadPoolExecutor() as pool, contextlib.closing(sqlite3.connect(farm.state / "farm.db", timeout=30)) as db:
        # As eviction does: the file goes within a transaction, for which the upload's record waits.
        assert token.call("GET", "/cache/ccache/k").status == 404
        db.execute("BEGIN IMMEDIATE")
        upload = pool.submit(token.call, "PUT", "/cache/ccache/k", body)
        wait_until(farm.blob(sha256(body)).exists)
        with contextlib.suppress(TimeoutError):
            upload.result(0.3)
        farm.blob(sha256(body)).unlink()
        db.rollback()
    assert upload.result().status == 503 and "send it again" in upload.result().detail
    assert token.call("PUT", "/cache/ccache/k", body).status == 201
