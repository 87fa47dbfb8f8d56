"""One namespace's queue on PostgreSQL, where its transactions run side by side."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from engines import Backend
from harness import BUILD
from protocol import Caller, FakeWorker


@pytest.fixture
def farms(start_farm, postgres, minio):
    backend = Backend(postgres, minio)
    return [start_farm("--no-local-worker", backend=backend) for _ in range(2)]


def submit(farm, tree, number):
    manifest = {"recipe": "script", "steps": f"echo {number}"}
    reply = Caller(farm).call(
        "POST", "/v1/jobs", {"target": "x86-avx512", "source": {"tree": tree}, "manifest": manifest}
    )
    return reply.json["id"]


def test_each_action_is_leased_once_and_the_counts_add_up(farms):
    Caller(farms[0]).put(b"")
    workers, builders = ([farm.add_key(role).config for farm in farms] for role in ("worker", "build"))
    command = [BUILD / "tests/bench/queue_load", "400", *workers, "--", *builders]
    subprocess.run(command, input="\n" * 4, stdout=subprocess.DEVNULL, text=True, check=True, timeout=300)
    sql = farms[0].backend.sql
    assert sql("SELECT DISTINCT state, attempts FROM actions") == "succeeded|1"
    assert sql("SELECT DISTINCT SUM(queued), SUM(running) FROM lane_counts GROUP BY lane_id") == "0|0"


def test_a_lease_does_not_wait_for_another_transactions_action(farms, postgres):
    worker, tree = FakeWorker(farms[1].add_key("worker"), slots=2), Caller(farms[0]).put(b"")
    for number in range(2):
        submit(farms[0], tree, number)
    command = [postgres.PROGRAMS / "psql", "-XAtq", farms[0].backend.database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        print("BEGIN; SELECT id FROM actions ORDER BY due LIMIT 1 FOR UPDATE;", file=other.stdin, flush=True)
        other.stdout.readline()
        assert worker.take("job")["request"]["settings"]["steps"] == ["echo 1"]
    assert worker.take("job")["request"]["settings"]["steps"] == ["echo 0"]


def test_a_job_that_joins_an_action_as_it_ends_ends_too(farms):
    worker, tree = FakeWorker(farms[1].add_key("worker")), Caller(farms[0]).put(b"")
    with ThreadPoolExecutor() as pool:
        for number in range(60):
            submit(farms[0], tree, number)
            lease = worker.lease()
            joining = [pool.submit(submit, farm, tree, number) for farm in 2 * farms]
            assert worker.finish(lease, [{"path": "out", "sha256": tree, "size": 0}]).status == 200
            assert len({job.result() for job in joining}) == 4
            while lease := worker.call("POST", "/v1/workers/w/lease").json["lease"]:
                worker.finish(lease, [{"path": "out", "sha256": tree, "size": 0}])
    assert farms[0].backend.sql("SELECT state, COUNT(*) FROM jobs GROUP BY state") == "succeeded|300"
