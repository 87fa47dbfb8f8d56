"""What a released commit's programs stored, today's open."""

import json
import os
import random
import shutil
import subprocess

import pytest
from browsing import Viewer
from caching import MIB, Token, describe, write_noise
from engines import Backend
from git_host import GitHost, git, printing, said
from harness import BUILD, DEPS, ROOT, script, write
from protocol import sha256

RELEASES = [line for line in (ROOT / "tests/releases").read_text().splitlines() if not line.startswith("#")]
JOB_FACTS = ("id", "name", "state", "artifacts", "toolchain", "worker", "exit_status")


@pytest.fixture(params=RELEASES, ids=lambda commit: commit[:7])
def released(request):
    prefix = DEPS / "releases" / request.param
    assert (prefix / ".installed").exists(), (
        f"the release {request.param} is not built; run ./dev test in a git clone that has that commit"
    )
    return prefix / "bin"


@pytest.fixture(params=["sqlite-and-folder", "postgresql-and-s3"])
def new_backend(request):
    if request.param == "sqlite-and-folder":
        return lambda: None
    return lambda: Backend(request.getfixturevalue("postgres"), request.getfixturevalue("minio"))


@pytest.fixture
def backend(new_backend):
    return new_backend()


def schema(farm):
    """Each table's columns in their order, with types and defaults, and each index with its condition."""
    if farm.backend:
        queries = [
            "SELECT table_name, ordinal_position, column_name, data_type, collation_name, is_nullable, column_default"
            " FROM information_schema.columns WHERE table_schema = current_schema() ORDER BY 1, 2",
            "SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema() ORDER BY 1",
        ]
    else:
        queries = [
            "SELECT t.name, t.wr, c.* FROM pragma_table_list t, pragma_table_info(t.name) c"
            " WHERE t.name NOT LIKE 'sqlite%' ORDER BY t.name, c.cid",
            "SELECT name, REPLACE(sql, ' ', '') FROM sqlite_master WHERE type = 'index' ORDER BY 1",
        ]
    return [line for query in queries for line in farm.sql(query).splitlines()]


def test_a_new_database_has_the_schema_of_a_migrated_one(released, new_backend, start_farm):
    old = start_farm("--no-local-worker", programs=released, backend=new_backend())
    old.stop()
    migrated = start_farm("--no-local-worker", folder=old.folder, backend=old.backend)
    new = start_farm("--no-local-worker", backend=new_backend())
    assert schema(new) == schema(migrated)
    assert all(any(name in line for line in schema(new)) for name in ("watched_by", "jobs_by_patience"))


def test_a_database_from_before_the_first_release_is_refused(backend, start_farm):
    farm = start_farm("--no-local-worker", backend=backend)
    farm.stop()
    farm.sql("UPDATE migrations SET version = version - 1000")
    farm.sql("INSERT INTO migrations (version) VALUES (6)")
    result = subprocess.run(farm.daemon.command, capture_output=True, text=True, timeout=30, **farm.daemon.options)
    assert result.returncode == 1 and "(format 6, and this one reads 7 and later)" in result.stderr
    assert farm.sql("SELECT MAX(version) FROM migrations") == "6"


def write_folder_to_save(folder):
    write(
        folder,
        {"tree/text": "line\n" * 100_000, "tree/empty": "", "tree/deep/er/caf\u00e9": "x", "tree/run": "#!/bin/sh\n"},
    )
    write_noise(folder / "tree/chunks", 3)
    (folder / "tree/run").chmod(0o755)
    (folder / "tree/link").symlink_to("deep/er")
    (folder / "tree/hollow").mkdir()
    os.utime(folder / "tree/text", ns=(0, 1_234_567_890_123_456_789))
    return folder


def tools_entries():
    blob = random.randbytes(2 * MIB)
    entries = {f"/cache/{place}{sha256(blob)}": random.randbytes(5000) for place in ("ccache/", "sccache/", "gradle/")}
    return entries | {f"/cache/bazel/cas/{sha256(blob)}": blob, f"/cache/bazel/ac/{sha256(b'action')}": b"\x20\x00"}


def facts(jobs):
    return [{name: job.get(name) for name in JOB_FACTS} for job in jobs]


def credentials(farm):
    listed = farm.json("key", "list")["keys"] + farm.json("token", "list")["tokens"]
    return [[item[name] for name in ("name", "role", "scope", "expires", "revoked")] for item in listed]


def test_todays_programs_open_what_a_release_stored(released, backend, start_farm, tmp_path):
    old = start_farm(programs=released, backend=backend)
    user, gone, stranger = old.add_key("build"), old.add_key("build"), old.add_key("build", "--namespace=other")
    main, pull, revoked = (Token(old, "cache", f"--scope={scope}") for scope in ("main", "pr", "pr"))
    old.run("key", "revoke", gone.name)
    old.run("token", "revoke", revoked.name)
    viewer = Viewer(old)

    steps = ["$CC -c a.c -o $PREFIX/a.o", "ln -s a.o $PREFIX/link", "seq 100000 > $PREFIX/run", "chmod +x $PREFIX/run"]
    good = write(tmp_path / "good", {"accelfarm.json": script(*steps, "seq 5000"), "a.c": "int a;"})
    bad = write(tmp_path / "bad", {"accelfarm.json": script("echo broken; exit 7")})
    built, failed = user.build_one(good), user.build_one(bad, status=1)
    logs = {job["id"]: user.run("logs", job["id"]).stdout for job in (built, failed)}
    assert "\n5000\n" in logs[built["id"]] and "broken" in logs[failed["id"]]

    saved, entries = write_folder_to_save(tmp_path / "saved"), tools_entries()
    main.run("cache", "save", "folder", "tree", cwd=saved)
    for path, body in entries.items():
        assert main.call("PUT", path, body).status in (200, 201, 204)
    assert pull.call("PUT", "/cache/gradle/own", b"of a pull request").status in (200, 201, 204)
    user.build_one(write(tmp_path / "alike", {"accelfarm.json": script(steps[0]), "a.c": "int a;"}))
    jobs, keys, owner = user.json("jobs")["jobs"], credentials(old), old.config.read_text()
    old.stop()

    # The bucket's blobs must do without the daemon's copies of them.
    if backend:
        shutil.rmtree(old.state / "blobs")
    new = start_farm(f"--listen=127.0.0.1:{old.port}", folder=old.folder, backend=backend)
    assert json.loads(new.config.read_text()) == json.loads(owner) and credentials(new) == keys
    assert facts(user.json("jobs")["jobs"]) == facts(jobs), "the release's own client"
    for client in (user, gone, stranger, main, pull, revoked):
        client.program = BUILD / "accelfarm"
    assert "revoked" in gone.run("jobs", status=3).stderr
    assert revoked.call("GET", "/cache/gradle/own").status == 401
    day = viewer.json("/v1/status")["last_day"]
    assert (day["job_misses"], day["unit_hits"], day["unit_misses"]) == (3, 1, 1)

    assert facts(user.json("jobs")["jobs"]) == facts(jobs) and stranger.json("jobs")["jobs"] == []
    assert {job: user.run("logs", job).stdout for job in logs} == logs
    user.run("fetch", built["id"], "--out", tmp_path / "fetched")
    for name in ("x86-avx512/a.o", "x86-avx512/link", "x86-avx512/run", "x86-avx512.provenance.json"):
        then, now = good / "accelfarm-out" / name, tmp_path / "fetched" / name
        assert (now.read_bytes(), now.lstat().st_mode) == (then.read_bytes(), then.lstat().st_mode)
    user.run("verify", tmp_path / "fetched/x86-avx512/a.o")

    for name, token in (("empty", pull), ("saved", main)):
        (tmp_path / name).mkdir(exist_ok=True)
        before = describe(saved)
        token.run("cache", "restore", "folder", cwd=tmp_path / name)
        assert describe(tmp_path / name) == before
    assert {path: pull.call("GET", path).body for path in entries} == entries
    assert pull.call("GET", "/cache/gradle/own").body == b"of a pull request"
    assert main.call("GET", "/cache/gradle/own").status == 404

    assert user.build_one(good)["artifacts"] == built["artifacts"]
    main.run("cache", "save", "folder", "tree", cwd=saved)
    (tmp_path / "again").mkdir()
    pull.run("cache", "restore", "folder", cwd=tmp_path / "again")
    assert describe(tmp_path / "again") == describe(saved)


def test_a_releases_mirrors_and_jobs_with_deps_stay_of_use(released, start_farm, tmp_path):
    host = GitHost(tmp_path / "host")
    try:
        folder, url = host.add({"value": "cloned\n"})
        deps = {"git": url, "ref": git(folder, "rev-parse", "HEAD")}
        project = write(tmp_path / "project", printing(f"git clone -q {url} a; cat a/value", deps=deps))
        old = start_farm("--allow-git", host.url, programs=released, backend=None)
        built = old.build_one(project)
        old.stop()
    finally:
        host.stop()
    new = start_farm("--allow-git", host.url, folder=old.folder, backend=None)
    new.run("fetch", built["id"], "--out", tmp_path / "fetched")
    new.run("verify", tmp_path / "fetched/x86-avx512/said")
    assert not new.build_one(project)["cached"] and said(project) == "cloned\n"
