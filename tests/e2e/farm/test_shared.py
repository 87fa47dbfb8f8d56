"""Farms on PostgreSQL and S3, and several daemons for one farm."""

import copy
import json
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from caching import MIB, Token, Wire, describe, write_noise
from engines import Backend
from harness import BUILD, environment, script, wait_until, write
from protocol import Caller, folder_blob, sha256


@pytest.fixture
def backend(postgres, minio):
    return Backend(postgres, minio)


@pytest.fixture
def start_daemon(start_farm, backend):
    return lambda *arguments: start_farm("--no-local-worker", *arguments, backend=backend)


def accelfarmd(state, *arguments, env=None, status=0):
    command = [BUILD / "accelfarmd", "--listen", "127.0.0.1:0", "--state", state, *arguments]
    env = environment(state.parent / "home") | (env or {})
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def get(farm, digest):
    reply = Caller(farm).call("GET", f"/v1/blobs/{digest}")
    assert reply.status in (200, 404), reply.body
    return reply.body if reply.status == 200 else None


@pytest.mark.usefixtures("tmp_path")
def test_daemons_that_start_together_make_one_farm(start_daemon):
    with ThreadPoolExecutor() as pool:
        farms = list(pool.map(lambda _: start_daemon("--listen", "0.0.0.0:0"), range(3)))
    configs = [json.loads(farm.config.read_text()) | {"url": ""} for farm in farms]
    assert configs[0] == configs[1] == configs[2] and configs[0]["tls_pin"]
    assert [key["name"] for key in farms[1].json("key", "list")["keys"]] == ["owner"]


def test_a_job_crosses_daemons(start_farm, start_daemon, backend, tmp_path):
    working, asked = start_farm(backend=backend), start_daemon()
    project = write(
        tmp_path, {"accelfarm.json": script("echo begun", "$CC -c src/a.c -o $PREFIX/a.o"), "src/a.c": "int a;"}
    )
    job = asked.build_one(project)
    assert "begun" in job["stderr"] and job["units"]["compiled"] == 1
    assert "begun" in working.run("logs", job["id"]).stdout and start_daemon().build_one(project)["cached"]


def test_a_waiting_request_is_woken_by_another_daemon(start_farm, start_daemon, backend, tmp_path):
    working, asked = start_farm(backend=backend), start_daemon()
    job = working.build_one(write(tmp_path, {"accelfarm.json": script("sleep 999")}), "--detach")["id"]
    with ThreadPoolExecutor() as pool:
        # The caller gives up long before this wait would end by itself.
        waiting = pool.submit(Caller(asked).call, "GET", f"/v1/jobs/{job}?wait=300")
        time.sleep(0.5)
        working.run("cancel", job)
        assert waiting.result().json["state"] == "cancelled"


def test_replays_and_revocations_reach_every_daemon(start_daemon):
    first, second = start_daemon(), start_daemon()
    caller = Caller(first)
    headers = caller.sign("GET", "/v1/status") | {"Host": caller.host}
    assert caller.send("GET", "/v1/status", headers=headers).status == 200
    assert "replay" in Caller(second).send("GET", "/v1/status", headers=headers).detail

    token = Token(first, "read")
    token.caller = Caller(second)
    assert token.call("GET", "/v1/status").status == 200
    first.run("token", "revoke", token.name)
    wait_until(lambda: token.call("GET", "/v1/status").status == 401)


def test_existence_is_answered_without_the_bucket(start_daemon, minio):
    first, second = start_daemon(), start_daemon()
    there, absent = Caller(first).put(b"there"), sha256(b"absent")
    minio.stop()
    try:
        assert Caller(second).call("POST", "/v1/blobs/missing", {"digests": [there, absent]}).json["missing"] == [
            absent
        ]
        assert get(first, there) == b"there"
        refusal = Caller(second).call("GET", f"/v1/blobs/{there}")
        assert refusal.status == 503 and "bucket" in refusal.detail
    finally:
        minio.start()
    assert get(second, there) == b"there"


def test_a_silent_bucket_takes_only_some_of_the_handlers(start_daemon, minio):
    farm = start_daemon()

    def put(number):
        return Caller(farm).call("PUT", f"/v1/blobs/{sha256(b'%d' % number)}", b"%d" % number)

    with ThreadPoolExecutor(200) as pool:
        minio.process.send_signal(signal.SIGSTOP)
        try:
            calls = [pool.submit(put, number) for number in range(60)]
            wait_until(lambda: all(farm.blob(sha256(b"%d" % number)).exists() for number in range(48)))
            time.sleep(2.5)
            late = [pool.submit(put, number) for number in range(60, 200)]
            assert all("does not answer" in call.result().detail for call in late)
            assert Caller(farm).call("GET", "/v1/status").status == 200 and not all(call.done() for call in calls)
        finally:
            minio.process.send_signal(signal.SIGCONT)
    assert put(200).status == 201


@pytest.mark.slow
def test_a_daemon_that_stops_within_a_statement_is_shut_out(start_farm, start_daemon, backend, postgres):
    other, stuck = start_daemon(), copy.copy(backend)
    with ThreadPoolExecutor() as pool, Wire(postgres, mark=f"{sha256(b'stuck')}-".encode()) as wire:
        database = backend.database.replace(f":{postgres.port}/", f":{wire.listener.getsockname()[1]}/")
        stuck.arguments = ["--database", database, "--blobs", backend.blobs]
        farm = start_farm("--no-local-worker", backend=stuck)
        upload = pool.submit(Caller(farm).call, "PUT", f"/v1/blobs/{sha256(b'stuck')}", b"stuck")
        assert wire.reached.wait(60)
        wait_until(lambda: Caller(other).call("PUT", f"/v1/blobs/{sha256(b'next')}", b"next").status == 201)
        assert get(other, sha256(b"stuck")) is None
    assert upload.result().status == 503


def test_more_than_a_daemon_keeps_is_served_from_the_bucket(start_daemon, tmp_path):
    first, second = start_daemon(), start_daemon("--cache-size", "150M")
    large = random.randbytes(70 * MIB)
    assert get(second, Caller(first).put(large)) == large

    write_noise(tmp_path / "saved/data/noise", 100)
    write(tmp_path / "saved/data", {f"small/{number}": str(number) for number in range(300)})
    first.run("cache", "save", "k", "data", cwd=tmp_path / "saved")
    second.run("cache", "restore", "k", cwd=write(tmp_path / "restored", {"other": ""}))
    assert describe(tmp_path / "restored/data") == describe(tmp_path / "saved/data")
    wait_until(lambda: not second.blob(sha256(large)).exists())
    assert get(second, sha256(large)) == large


def test_eviction_is_shared(start_daemon, backend):
    farms = [start_daemon("--max-size", "10M") for _ in range(2)]
    digests = [Caller(farms[number % 2]).put(random.randbytes(MIB // 2)) for number in range(60)]
    wait_until(lambda: len(backend.objects()) == farms[0].json("status")["cache"]["blobs"] <= 20)
    assert len(backend.objects()) > 10 and not backend.objects(digests[0])
    assert all(get(farm, digests[0]) is None and get(farm, digests[-1]) for farm in farms)


def test_damage_to_a_copy_is_mended_and_to_an_object_is_dropped(start_daemon, backend, minio):
    farm = start_daemon()
    mended, served, damaged, missing = (Caller(farm).put(random.randbytes(100)) for _ in range(4))
    farm.blob(mended).write_bytes(bytes(100))
    assert sha256(get(farm, mended)) == mended
    for digest in (served, damaged):
        minio.call("PUT", *backend.objects(digest), bytes(100))
    farm.blob(served).unlink()
    assert get(farm, served) is None

    farm.only_copy(missing)
    report = accelfarmd(farm.state, "check", *backend.arguments, env=backend.env)
    assert "1 blobs are intact; dropped 1 damaged, 1 missing" in report
    wait_until(lambda: backend.objects() == backend.objects(mended))


def test_check_with_the_wrong_database_removes_nothing(start_daemon, backend, postgres):
    farm = start_daemon()
    options = ["--database", postgres.new_database(), "--blobs", backend.blobs]
    assert "holds no farm" in accelfarmd(farm.state, "check", *options, env=backend.env, status=2)


def test_a_manifest_is_read_from_the_bucket(start_farm, start_daemon, backend):
    first, second = start_farm(backend=backend), start_daemon()
    manifest = Caller(first).put(json.dumps(script("true")).encode())
    tree = Caller(first).put(folder_blob(("file", "accelfarm.json", manifest)))
    assert Caller(second).call("POST", "/v1/jobs", {"target": "x86-avx512", "source": {"tree": tree}}).status == 201


def test_move_takes_a_whole_farm(start_farm, start_daemon, backend, tmp_path):
    farm = start_farm(backend=None)
    project = write(tmp_path, {"accelfarm.json": script(r"printf 'odd \0\377 bytes'", "echo made > $PREFIX/a")})
    job, user, token = farm.build_one(project), farm.add_key("build"), Token(farm, "cache")
    log, owner = farm.run("logs", job["id"]).stdout, json.loads(farm.config.read_text())
    entries = {f"/cache/ccache/{number}": b"entry %d" % number for number in range(120)}
    for target, body in entries.items():
        token.call("PUT", target, body)
    assert "already running" in accelfarmd(farm.state, "move", *backend.arguments, env=backend.env, status=1)
    farm.daemon.stop()
    assert "accelfarmd move" in accelfarmd(farm.state, *backend.arguments, env=backend.env, status=2)
    accelfarmd(farm.state, "move", *backend.arguments, env=backend.env)
    assert "moved to PostgreSQL" in accelfarmd(farm.state, status=2)

    moved = start_farm("--listen", farm.url.removeprefix("http://"), backend=backend)
    assert json.loads(moved.config.read_text()) == owner
    assert {target: token.call("GET", target).body for target in entries} == entries
    (project / "accelfarm-out/x86-avx512/a").unlink()
    assert user.run("logs", job["id"]).stdout == log and user.build_one(project)["cached"]
    assert (project / "accelfarm-out/x86-avx512/a").read_text() == "made\n"

    other = start_farm("--no-local-worker", backend=None)
    other.daemon.stop()
    assert "already holds a farm" in accelfarmd(other.state, "move", *backend.arguments, env=backend.env, status=1)
    other.daemon.start()


def test_database_and_bucket_can_be_taken_up_one_by_one(start_farm, backend):
    farm = start_farm("--no-local-worker", backend=None)
    digest = Caller(farm).put(b"kept")
    farm.daemon.options = {"env": farm.env | backend.env}
    for count in (2, 4):
        farm.daemon.stop()
        accelfarmd(farm.state, "move", *backend.arguments[:count], env=backend.env)
        farm.daemon.command += backend.arguments[count - 2 : count]
        farm.daemon.start()
        assert get(farm, digest) == b"kept"
        refusal = accelfarmd(farm.folder / "second", *backend.arguments[:2], status=count // 2)
        assert ("another daemon" if count == 2 else f"--blobs {backend.blobs}") in refusal
    assert backend.objects(digest)


def test_bad_settings_name_their_cause(backend, tmp_path):
    for arguments, env, status, message in (
        (["--database", "mysql://x"], {}, 2, "takes a URL"),
        (["--database", "postgresql://farm:hush%zz@x/y"], {}, 2, "takes a URL"),
        (["--database", backend.database + "x"], {}, 1, "does not exist"),
        (["--blobs", "s3://Bucket/../x"], {}, 2, "s3://BUCKET/PREFIX"),
        (["--blobs", backend.blobs], {"AWS_ACCESS_KEY_ID": ""}, 2, "AWS_ACCESS_KEY_ID"),
        (["--blobs", backend.blobs], {"AWS_SECRET_ACCESS_KEY": "hush"}, 1, "SignatureDoesNotMatch"),
        (["--blobs", "s3://absent"], {}, 1, "NoSuchBucket"),
    ):
        text = accelfarmd(tmp_path / "state", *arguments, env=backend.env | env, status=status)
        assert message in text and "hush" not in text


def test_rotating_the_farms_keys(start_daemon, backend):
    farm = start_daemon("--listen", "0.0.0.0:0")
    for what, field in (("signing-key", "farm_key"), ("certificate", "tls_pin")):
        before = json.loads(farm.config.read_text())
        assert field in accelfarmd(farm.state, "rotate", what, *backend.arguments, env=backend.env)
        farm.daemon.stop()
        farm.daemon.start()
        after = json.loads(farm.config.read_text())
        assert {name for name in before if before[name] != after[name]} - {"url"} == {field}


def test_blobs_are_stored_while_a_transaction_holds_the_queue(start_daemon, backend, postgres):
    farm = start_daemon()
    caller, lock = Caller(farm), "hashtext('accelfarm ' || current_schema())"
    held = (
        f"SELECT pg_advisory_lock_shared({lock}, 1), pg_advisory_lock({lock}, 100 + n) FROM generate_series(1, 8) AS n"
    )
    command = [postgres.PROGRAMS / "psql", "-XAt", backend.database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        print(f"{held};", file=other.stdin, flush=True)
        other.stdout.readline()
        assert get(farm, caller.put(b"side by side")) == b"side by side"
