"""Builds finish with the right bytes while each part of a large farm fails."""

import contextlib
import json
import signal
import time

import pytest
from cluster import Cluster
from harness import script, tool, unique, wait_until, write

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Cluster(tmp_path, cleanup)


@contextlib.contextmanager
def builds_under_way(cluster):
    """Runs its body while every worker is in the middle of a job, and then checks what each client got."""
    steps = ["for n in 1 2 3; do gcc -c $n.c -o $PREFIX/$n.o; sleep 1; done"]
    projects = [
        write(
            cluster.folder / unique(),
            {f"{n}.c": f"int {unique()};" for n in "123"} | {"accelfarm.json": script(*steps)},
        )
        for _ in cluster.workers
    ]
    clients = [cluster.user.spawn("build", "--json", cwd=project) for project in projects]
    try:
        wait_until(lambda: len(cluster.user.json("jobs", "--state", "running")["jobs"]) == len(projects))
        jobs = []
        yield jobs
        jobs += [json.loads(cluster.user.finish(client).stdout)["jobs"][0] for client in clients]
    finally:
        for client in clients:
            client.kill()
    for project in projects:
        tool("gcc", "-c", "1.c", "2.c", "3.c", cwd=project)
        for name in ("1.o", "2.o", "3.o"):
            assert (project / "accelfarm-out/x86-avx512" / name).read_bytes() == (project / name).read_bytes()


def test_builds_outlive_every_part(cluster):
    (survivor, killed), (_, frozen), _ = cluster.workers.items()
    with builds_under_way(cluster) as jobs:
        killed.kill()
        frozen.process.send_signal(signal.SIGSTOP)
        cluster.networks[2].plug("down")
        killed.start()
    assert {job["worker"] for job in jobs} == {survivor}
    frozen.process.send_signal(signal.SIGCONT)
    cluster.networks[2].plug("up")
    wait_until(lambda: len(cluster.user.json("status")["workers"]) == 3)

    with builds_under_way(cluster):
        for farm in cluster.daemons:
            farm.daemon.kill()
            time.sleep(1)
            farm.daemon.start()

    with builds_under_way(cluster):
        cluster.postgres.stop(signal.SIGQUIT)
        cluster.minio.stop(signal.SIGKILL)
        time.sleep(1)
        cluster.postgres.start()
        cluster.minio.start()

    with builds_under_way(cluster):
        cluster.daemons[0].daemon.kill()
