"""Databases that are lost, wrong, restored or half moved, and what /healthz says of a farm that cannot work."""

import contextlib
import copy
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess

import pytest
from caching import MIB, Wire, describe
from engines import Backend
from harness import BUILD, tool, wait_until, write
from protocol import Caller, sha256
from test_shared import accelfarmd, get
from test_upkeep import farm_on_a_small_disk

SEED = 12
COMMANDS = ([], ["check"], ["rotate", "signing-key"])


@pytest.fixture
def backend(postgres, minio):
    return Backend(postgres, minio)


@pytest.fixture
def start(start_farm):
    return lambda backend, *arguments, **options: start_farm(
        "--no-local-worker", *arguments, backend=backend, **options
    )


def variant(backend, **changes):
    """The same with another database or bucket, or with None for SQLite or a folder."""
    other = copy.copy(backend)
    vars(other).update(changes)
    other.arguments = ["--database", other.database] * bool(other.database) + ["--blobs", other.blobs] * bool(
        other.blobs
    )
    return other


def restored(backend):
    """A dump of the database as it is now, in a new one."""
    database, programs = backend.postgres.new_database(), backend.postgres.PROGRAMS
    tool(programs / "psql", "-qX", database, input=tool(programs / "pg_dump", backend.database))
    return variant(backend, database=database)


def run(state, backend, *arguments, status=0):
    return accelfarmd(state, *arguments, *backend.arguments, env=backend.env, status=status)


class Ageing(Wire):
    """A way to the bucket on which all objects are listed as a century old."""

    def carry(self, source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(MIB):
                sink.sendall(data.replace(b"<LastModified>20", b"<LastModified>19"))
            sink.shutdown(1)


def run_later(state, backend, *arguments):
    with Ageing(backend.minio) as wire:
        return run(
            state, variant(backend, env=backend.env | {"AWS_ENDPOINT_URL": wire.env["ACCELFARM_URL"]}), *arguments
        )


def empty_bucket(backend):
    """Gives its name."""
    name = backend.blobs.split("/")[2]
    for key in re.findall("<Key>(.*?)</Key>", backend.minio.call("GET", f"{name}?list-type=2").decode()):
        backend.minio.call("DELETE", f"{name}/{key}")
    return name


def age_files(farm):
    for path in farm.state.glob("blobs/??/*"):
        os.utime(path, (1, 1))


def flood(farm, backend):
    """Evicts all that the farm had, and waits until the bucket has felt it."""
    source = random.Random(f"{SEED} {farm.port}")
    for _ in range(12):
        Caller(farm).put(source.randbytes(MIB // 2))
    wait_until(lambda: backend.sql("SELECT COUNT(*) FROM dead_objects") == "0")


@pytest.mark.parametrize("loss", ["missing", "empty", "without tables", "without rows"])
def test_a_lost_database_stops_everything_and_changes_nothing(start, backend, loss):
    farm = start(None)
    Caller(farm).put(b"kept")
    farm.daemon.kill()
    database = farm.state / "farm.db"
    if loss == "without rows":
        farm.sql("DELETE FROM keys")
    elif loss == "empty":
        database.write_bytes(b"")
    else:
        for path in farm.state.glob("farm.db*"):
            path.unlink()
    if loss == "without tables":
        farm.sql("PRAGMA journal_mode = WAL")
    farm.config.unlink()
    age_files(farm)
    before = describe(farm.state)
    for command in (*COMMANDS, ["move", "--blobs", backend.blobs]):
        assert "restore farm.db from a backup" in accelfarmd(farm.state, *command, env=backend.env, status=2)
    assert describe(farm.state) == before


@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_a_forgotten_or_empty_postgresql_stops_everything(start, backend, postgres, tmp_path, place):
    backend = variant(backend, blobs=backend.blobs if place == "bucket" else None)
    farm = start(backend)
    digest = Caller(farm).put(b"kept")
    farm.daemon.stop()
    state = tmp_path / "new" if place == "bucket" else farm.state
    empty, before = variant(backend, database=postgres.new_database()), describe(state)
    for command in COMMANDS:
        assert "give --database" in run(state, variant(backend, database=None), *command, status=2)
        assert "correct --database" in run(state, empty, *command, status=2)
    assert describe(state) == before and empty.sql("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'") == "0"
    farm.daemon.start()
    assert get(farm, digest) == b"kept"


def test_the_owners_key_is_not_replaced_when_both_options_are_forgotten(start, backend):
    farm = start(backend)
    farm.daemon.stop()
    assert "client.json' belongs to one" in accelfarmd(farm.state, status=2)


def test_a_wrong_bucket_is_not_taken_for_a_loss(start, backend, minio):
    farm = start(backend)
    digest = Caller(farm).put(b"kept")
    farm.daemon.stop()
    for command in COMMANDS:
        for blobs in (None, minio.new_bucket()):
            assert f"--blobs {backend.blobs}" in run(farm.state, variant(backend, blobs=blobs), *command, status=2)

    empty_bucket(backend)
    assert "AWS_ENDPOINT_URL" in run(farm.state, backend, status=2)
    remedy = re.search("'accelfarmd (retire .*?)'", run(farm.state, backend, "check", status=2))[1]
    run(farm.state, backend, *remedy.split())
    assert f"{digest} is missing" in run(farm.state, backend, "check")
    farm.daemon.start()


def test_a_folder_is_not_checked_against_another_database(start, backend, postgres, tmp_path):
    live, other = (variant(backend, database=postgres.new_database(), blobs=None) for _ in range(2))
    farm, _ = start(live), start(other)
    trial = restored(live)
    digest = Caller(farm).put(b"newer")
    age_files(farm)
    assert "another farm" in run(farm.state, other, "check", status=2)
    assert "left 1 blobs" in run(farm.state, trial, "check")
    for command in COMMANDS:
        assert "give the farm's --state" in run(tmp_path / "elsewhere", live, *command, status=1)
    assert get(farm, digest) == b"newer"

    embedded, linked = start(None), write(tmp_path / "linked", {"farm.db": ""})
    tool("sqlite3", embedded.state / "farm.db", f".backup {linked}/farm.db")
    (linked / "blobs").symlink_to(embedded.state / "blobs")
    for command in COMMANDS:
        assert "give this one a copy" in accelfarmd(linked, *command, status=2)


def test_check_of_a_trial_restore_leaves_the_bucket_as_it_is(start, backend, minio, tmp_path):
    farm = start(backend, "--max-size", "4M")
    Caller(farm).put(b"older")
    trial = restored(backend)
    (newer,) = backend.objects(Caller(farm).put(b"newer"))
    nested = start(variant(backend, database=backend.postgres.new_database(), blobs=backend.blobs + "/c"))
    Caller(nested).put(b"nested")
    before = backend.objects()
    assert "left 1 blobs" in run_later(tmp_path / "trial", trial, "check") and backend.objects() == before

    # The live farm is not held back by that, and knows its own strays from those of a farm with no card.
    stray, untagged = newer[:-16] + "0" * 16, newer[:-32] + "0" * 16
    for target in (stray, untagged):
        minio.call("PUT", target, b"newer")
    assert "0 missing and 1 unrecorded" in run_later(farm.state, backend, "check")
    assert set(backend.objects()) == {*before, untagged}
    flood(farm, backend)
    assert not backend.objects(sha256(b"older"))


def test_a_farm_and_its_restored_copy_spare_each_other_until_one_is_retired(start, backend):
    live = start(backend, "--max-size", "4M")
    older = Caller(live).put(b"older")
    trial = restored(backend)
    newer = Caller(live).put(b"newer")
    copied = start(trial, "--max-size", "4M")
    flood(copied, trial)
    own = Caller(copied).put(b"own")
    run_later(copied.state, trial, "check")
    report = run_later(live.state, backend, "check")
    assert "2 blobs are intact" in report and all(backend.objects(digest) for digest in (older, newer, own))

    # What it writes once it has noticed the copy is its own again.
    membership = "SELECT value FROM settings WHERE name = 'membership'"
    wait_until(lambda: json.loads(backend.sql(membership))["tag"] not in backend.objects(older)[0])
    fresh = Caller(live).put(b"fresh")
    flood(live, backend)
    assert backend.objects(older) and not backend.objects(fresh)

    retire = re.search("'accelfarmd (retire .*?)'", report)[1].split()
    assert "stop it" in run(live.state, backend, *retire, status=1)
    copied.daemon.stop()
    run_later(live.state, backend, *retire)
    wait_until(lambda: not backend.objects(older))
    run_later(live.state, backend, "check")
    assert len(backend.objects()) == live.json("status")["cache"]["blobs"]


def test_a_database_that_was_rolled_back_in_place_knows_it(start, backend):
    backend = variant(backend, database=None)
    farm = start(backend)
    farm.daemon.stop()
    backup = (farm.state / "farm.db").read_bytes()
    farm.daemon.start()
    digest = Caller(farm).put(b"newer")
    farm.daemon.stop()
    (farm.state / "farm.db").write_bytes(backup)
    assert "left 1 blobs" in run_later(farm.state, backend, "check") and backend.objects(digest)


def test_two_farms_on_one_prefix_keep_to_their_own(start, backend):
    first, second, shared = start(backend), start(None), variant(backend, database=None)
    digests = [Caller(farm).put(b"same") for farm in (first, second)]
    second.daemon.stop()
    run(second.state, shared, "move")
    for state, options in [(first.state, backend), (second.state, shared)] * 2:
        assert "1 blobs are intact; dropped 0 damaged, 0 missing and 0" in run_later(state, options, "check")
    assert len(backend.objects(digests[0])) == 2


@pytest.mark.parametrize("command", [[], ["check"], ["rotate", "certificate"], ["move"]])
def test_a_restored_state_is_made_private(start, start_farm, backend, tmp_path, command):
    farm = start_farm("--slots", "1", backend=None)
    Caller(farm).put(b"source")
    farm.daemon.stop()
    state = shutil.copytree(farm.state, tmp_path / "state", ignore=shutil.ignore_patterns("worker"))
    tool("chmod", "-R", "a+rX", state)
    with contextlib.closing(sqlite3.connect(state / "farm.db")) as reader:
        reader.execute("SELECT * FROM keys").fetchall()
        if command:
            accelfarmd(state, *command, *backend.arguments * (command == ["move"]), env=backend.env)
        else:
            start(None, folder=tmp_path)
        secrets = [state, state / "blobs", state / "git", *state.glob("farm.db*"), *state.glob("*.json")]
        assert len(secrets) == 8 and not [path for path in secrets if path.stat().st_mode & 0o077]


def break_move(farm, backend, server, mark):
    """Kills a move just before it has sent `mark` to the server."""
    with Wire(server, mark=mark) as wire:
        port = str(wire.listener.getsockname()[1])
        words = [word.replace(str(server.port), port) for word in backend.arguments]
        env = {name: value.replace(str(server.port), port) for name, value in backend.env.items()}
        with subprocess.Popen([BUILD / "accelfarmd", "move", "--state", farm.state, *words], env=env) as move:
            reached = wire.reached.wait(60)
            move.kill()
    assert reached


@pytest.mark.parametrize("moment", ["uploading", "copying", "committed", "done"])
def test_a_move_can_be_run_again(start, backend, moment):
    farm = start(None)
    digest, user = Caller(farm).put(b"kept"), farm.add_key("read")
    farm.daemon.stop()
    if moment == "uploading":
        break_move(farm, backend, backend.minio, f"/{digest}-".encode())
    elif moment == "done":
        run(farm.state, backend, "move")
    else:
        break_move(farm, backend, backend.postgres, b"INSERT INTO keys" if moment == "copying" else b"owner-key")
    assert backend.sql("SELECT COUNT(*) FROM keys") == ("2" if moment in ("committed", "done") else "0")
    run(farm.state, backend, "move")
    assert "retire" not in run(farm.state, backend, "check")
    moved = start(backend, "--listen", farm.url.removeprefix("http://"))
    assert get(user, digest) == b"kept" and "retire" not in moved.daemon.log.read_text()


@pytest.mark.parametrize("served", [{"old"}, {"new"}, {"old", "new"}], ids=lambda served: "-".join(sorted(served)))
def test_a_move_that_is_run_again_loses_nothing_that_came_meanwhile(start, backend, served):
    farm, backend = start(None), variant(backend, blobs=None)
    farm.daemon.stop()
    break_move(farm, backend, backend.postgres, b"owner-key")
    names = []
    if "new" in served:
        new = start(backend)
        names.append(new.add_key("read").name)
        new.daemon.stop()
    if "old" in served:
        farm.daemon.start()
        names.append(farm.add_key("read").name)
        farm.daemon.stop()
    report = run(farm.state, backend, "move", status=len(served) - 1)
    assert names[0] in backend.sql("SELECT name FROM keys") and ("on its own" in report) == (len(served) == 2)


def health(farm):
    reply = Caller(farm).send("GET", "/healthz")
    assert (reply.status, reply.body) in ((200, b"ok\n"), (503, b"failing; see the daemon's log\n"))
    return reply.status == 200


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        ("rm farm.db", "gone or empty"),
        (": > farm.db", "farm.db"),
        ("rm farm.db-wal", "gone or empty"),
        ("cp farm.db copy && mv copy farm.db", "replaced"),
        ("mv blobs away && mkdir blobs", "replaced"),
        ("rm -r blobs/*", "takes no blobs"),
    ],
)
def test_health_fails_with_the_state(start, harm, cause):
    farm = start(None)
    assert health(farm)
    tool("sh", "-c", harm, cwd=farm.state)
    wait_until(lambda: not health(farm) and cause in farm.daemon.log.read_text())


def test_health_fails_while_the_disk_is_full(start_farm, tmp_path):
    farm, disk = farm_on_a_small_disk(start_farm, tmp_path)
    subprocess.run(["cp", "/dev/zero", disk / "filler"], capture_output=True, check=False)
    wait_until(lambda: not health(farm))
    (disk / "filler").unlink()
    wait_until(lambda: health(farm))


def test_health_follows_the_database_and_the_bucket(start, backend, postgres, minio):
    farm, name = start(backend), backend.database.rpartition("/")[2]

    def set_read_only(value):
        admin = postgres.url("postgres")
        postgres.sql(admin, f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
        postgres.sql(admin, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")

    for harm, mend in (
        (postgres.stop, postgres.start),
        (lambda: set_read_only("on"), lambda: set_read_only("off")),
        (lambda: minio.process.send_signal(signal.SIGSTOP), lambda: minio.process.send_signal(signal.SIGCONT)),
    ):
        wait_until(lambda: health(farm))
        harm()
        try:
            wait_until(lambda: not health(farm))
        finally:
            mend()
    wait_until(lambda: health(farm))
    wait_until(lambda: minio.curl("DELETE", empty_bucket(backend)).returncode == 0)
    wait_until(lambda: not health(farm))
