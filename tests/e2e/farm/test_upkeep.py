"""A store that is too small, a disk that is full, and results that are bad."""

import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from caching import Token
from compiling import Desk
from harness import BUILD, script, unique, wait_until, write
from protocol import Caller, sha256

MIB = 1 << 20


def size_of(folder):
    total = 0
    for path in Path(folder).rglob("*"):
        try:
            total += path.stat().st_size if path.is_file() else 0
        except FileNotFoundError:
            continue
    return total


def has(caller, digest):
    return caller.call("GET", f"/v1/blobs/{digest}").status == 200


def test_inputs_of_a_waiting_job_outlast_newer_blobs(start_farm, tmp_path):
    farm = start_farm("--max-size", "10M", "--slots", "1")
    blocker = farm.build_one(write(tmp_path / "a", {"accelfarm.json": script("sleep 999")}), "--detach")
    data = random.randbytes(MIB)
    project = write(tmp_path / "b", {"accelfarm.json": script("cp data $PREFIX"), "data": data})
    waiting = farm.build_one(project, "--detach")
    caller = Caller(farm)
    others = [caller.put(random.randbytes(MIB)) for _ in range(30)]
    assert not has(caller, others[0]) and has(caller, others[-1]) and size_of(farm.state / "blobs") <= 11 * MIB
    farm.run("cancel", blocker["id"])
    farm.run("fetch", waiting["id"], cwd=project)
    assert (project / "accelfarm-out/x86-avx512/data").read_bytes() == data
    assert size_of(farm.state / "worker/blobs") <= MIB // 2

    big = random.randbytes(11 * MIB)
    assert "--max-size" in caller.call("PUT", f"/v1/blobs/{sha256(big)}", big).detail


def test_ten_times_the_store_from_eight_clients_while_builds_run(start_farm, tmp_path):
    limit, size = 32 * MIB, MIB // 4
    farm = start_farm("--max-size", "32M")
    tokens = [Token(farm, "cache") for _ in range(8)]
    building = True

    def flood(token):
        digests, answers = [], set()
        while building or len(digests) * size * len(tokens) < 10 * limit:
            body = random.randbytes(size)
            digests.append(sha256(body))
            assert token.call("PUT", f"/cache/ccache/{digests[-1]}", body).status == 201
            earlier = digests[-min(len(digests), 1 << len(digests) % 8)]
            reply = token.call("GET", f"/cache/ccache/{earlier}")
            assert reply.status == 404 or sha256(reply.body) == earlier
            answers.add(reply.status)
        return answers

    def watch():
        sizes = []
        while not all(writer.done() for writer in writers):
            sizes.append(farm.json("status")["cache"]["bytes"])
        return max(sizes)

    with ThreadPoolExecutor(9) as pool:
        writers = [pool.submit(flood, token) for token in tokens]
        watcher = pool.submit(watch)
        try:
            for value in (1, 2, 1, 3, 2):
                project = write(tmp_path / "project", {"a.c": f"int a = {value};", "b.c": "int b;"})
                for artifact in farm.build_one(project, "--target", "s390x")["artifacts"]:
                    assert (
                        sha256((project / "accelfarm-out/s390x" / artifact["path"]).read_bytes()) == artifact["sha256"]
                    )
        finally:
            building = False
    assert all(writer.result() == {200, 404} for writer in writers)
    assert limit / 2 < watcher.result() <= 1.1 * limit and size_of(farm.state / "blobs") <= 1.1 * limit


def test_evicted_result_is_built_again(start_farm, tmp_path):
    farm = start_farm("--max-size", "4M")
    project = write(tmp_path, {"accelfarm.json": script("yes | head -c 1M > $PREFIX/a")})
    digest = farm.build_one(project)["artifacts"][0]["sha256"]
    for _ in range(8):
        Caller(farm).put(random.randbytes(MIB))
    assert not farm.blob(digest).exists() and not farm.build_one(project)["cached"]


def test_old_logs_make_room(start_farm, tmp_path):
    farm = start_farm("--max-size", "20M")
    chatty = [script("yes line | head -c 700K; touch $PREFIX/a") for _ in range(3)]
    jobs = [farm.build_one(write(tmp_path, {"accelfarm.json": manifest}))["id"] for manifest in chatty]
    wait_until(lambda: farm.run("logs", jobs[0]).stdout == "")
    assert farm.run("logs", jobs[2]).stdout.count("line\n") > 140_000


def farm_on_a_small_disk(start_farm, folder, *arguments):
    """Gives the farm, and its disk as seen from here."""
    (folder / "state").mkdir()
    mount = f'mount -t tmpfs -o size=64M small {folder}/state && exec "$@"'
    wrapper = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "-"]
    farm = start_farm("--no-local-worker", *arguments, folder=folder, wrapper=wrapper, backend=None)
    disk = Path(f"/proc/{farm.daemon.process.pid}/root{farm.state}")
    farm.config.write_bytes((disk / "client.json").read_bytes())
    return farm, disk


def test_floor_of_free_space(start_farm, tmp_path):
    farm, disk = farm_on_a_small_disk(start_farm, tmp_path, "--min-free", "24M")
    caller = Caller(farm)
    digests = [caller.put(random.randbytes(MIB)) for _ in range(100)]
    room = os.statvfs(disk)
    assert has(caller, digests[-1]) and not has(caller, digests[0]) and room.f_bavail * room.f_frsize > 22 * MIB


def test_full_disk(start_farm, tmp_path):
    farm, disk = farm_on_a_small_disk(start_farm, tmp_path)
    caller, new = Caller(farm), random.randbytes(MIB)
    kept = caller.put(b"kept")
    subprocess.run(["cp", "/dev/zero", disk / "filler"], capture_output=True, check=False)
    for data in (new, b"small"):
        reply = caller.call("PUT", f"/v1/blobs/{sha256(data)}", data)
        assert reply.status == 507 and ("No space" in reply.detail or "disk is full" in reply.detail)
    for _ in range(200):
        headers = caller.sign("GET", f"/v1/blobs/{kept}")
        assert caller.send("GET", f"/v1/blobs/{kept}", headers=headers).body == b"kept"
    (disk / "filler").unlink()
    assert has(caller, caller.put(new)) and caller.send("GET", f"/v1/blobs/{kept}", headers=headers).status == 401


def test_a_worker_with_a_full_disk_waits_for_room(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    state = write(farm.folder, {"small/-": ""}) / "small"
    wrapper = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=64M small {state} && exec "$@"', "-"]
    worker = farm.add_worker("small", "--slots", "1", wrapper=wrapper)
    filler = Path(f"/proc/{worker.process.pid}/root{state}/filler")
    subprocess.run(["cp", "/dev/zero", filler], capture_output=True, check=False)
    project = write(tmp_path, {"accelfarm.json": script("echo done > $PREFIX/result")})
    job = farm.build_one(project, "--detach")["id"]
    wait_until(lambda: "takes no work until there is room" in worker.log.read_text())
    assert farm.job(job)["state"] == "queued"
    filler.unlink()
    wait_until(lambda: farm.job(job)["state"] == "succeeded")


def test_check_drops_what_is_damaged(start_farm, tmp_path):
    farm = start_farm("--no-local-worker", backend=None)
    caller = Caller(farm)
    good, damaged, missing, served = (caller.put(random.randbytes(100)) for _ in range(4))
    assert has(caller, served)
    farm.blob(served).write_bytes(bytes(100))
    assert not has(caller, served)

    farm.blob(damaged).write_bytes(bytes(100))
    farm.blob(missing).unlink()
    stray = write(farm.state / "blobs/00", {"0" * 64: "stray"}) / ("0" * 64)
    os.utime(stray, (1, 1))
    command = [BUILD / "accelfarmd", "check", "--state", farm.state]
    report = subprocess.run(command, env=farm.env, capture_output=True, text=True, check=True).stdout
    assert (
        f"{damaged} is damaged" in report and "1 blobs are intact; dropped 1 damaged, 2 missing and 1 unrec" in report
    )
    assert has(caller, good) and not farm.blob(damaged).exists() and not stray.exists()
    assert farm.json("status")["cache"]["blobs"] == 1


def test_purge(farm, tmp_path):
    namespace, name = unique(), unique()
    worker = farm.add_worker(name, namespace=namespace)
    admin, user = (farm.add_key(role, "--namespace", namespace) for role in ("admin", "build"))
    project = write(tmp_path / "job", {"a.c": "int a;", "b.c": "int b;"})
    desk = Desk(user, tmp_path, ACCELFARM_LOCAL_CACHE="off").write({"c.c": "int c;"})

    def rebuilt():
        job = user.build_one(project, "--target", "s390x")
        desk.sh("$A gcc -c c.c")
        return job, (job["units"]["compiled"], desk.outcomes().get("farm_runs", 0))

    assert rebuilt()[1] == (2, 1)
    hit, counts = rebuilt()
    assert counts == (0, 0) and user.json("purge", hit["id"]).items() >= {"results": 1, "units": 2}.items()
    assert rebuilt()[1] == (2, 0)
    for whose in (["--worker", name], ["--key", user.name]):
        user.run("purge", *whose, status=3)
        admin.run("purge", *whose)
        assert rebuilt()[1] == (2, 1)
    worker.stop()
