"""Workers that dial in: how they come and go, and which of them gets a job."""

import http.server
import json
import shutil
import signal
import subprocess
import threading
import time

from caching import tls_options
from harness import BUILD, Service, environment, script, unique, wait_until, write
from holding import HELD, release
from protocol import Caller, FakeWorker


def project(folder, *steps, **more):
    manifest = script(*steps, "touch $PREFIX/done", **more)
    return write(folder / unique(), {"accelfarm.json": manifest, "a.c": f"int {unique()};"})


def start_build(farm, folder):
    build = farm.spawn("build", "--json", cwd=folder)
    assert "started\n" in build.stderr
    return build


def waits_for(build):
    return next(line for line in build.stderr if " waits for " in line)


def worker_command(config, folder, *arguments):
    return [BUILD / "accelfarm-worker", "--config", config, "--state", folder / "worker", *arguments]


def test_two_commands_over_tls_until_idle(start_farm, tmp_path):
    farm = start_farm("--no-local-worker", *tls_options(tmp_path))
    config = farm.add_key("worker").config
    assert json.loads(config.read_text())["url"].startswith("https://")
    worker = Service(worker_command(config, tmp_path), tmp_path / "log", env=environment(tmp_path / "home"))
    farm.workers.append(worker)
    job = farm.build_one(project(tmp_path, HELD), "--detach")
    beat = (tmp_path / "worker/alive").stat().st_mtime
    wait_until(lambda: (tmp_path / "worker/alive").stat().st_mtime > beat)
    worker.stop()

    worker.command.append("--idle-exit=2")
    worker.start()
    time.sleep(3)
    release(tmp_path / "worker")
    assert worker.process.wait(60) == 0 and "no work for 2 s" in worker.log.read_text()
    assert farm.job(job["id"])["state"] == "succeeded" and "draining" not in worker.log.read_text()
    assert farm.json("status")["workers"] == [] and not (tmp_path / "worker/alive").exists()


def test_sigterm_finishes_the_job_with_its_units(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    worker = farm.add_worker("only", "--slots=2")
    build = start_build(farm, project(tmp_path, HELD, "$CC -c a.c -o $PREFIX/a.o"))
    worker.process.terminate()
    wait_until(lambda: all(seen["draining"] for seen in farm.json("status")["workers"]))
    later = farm.build_one(project(tmp_path, "true"), "--detach")
    release(farm.folder / "only")
    (job,) = json.loads(farm.finish(build).stdout)["jobs"]
    assert job["units"]["compiled"] == 1 and worker.process.wait(60) == 0
    wait_until(lambda: farm.job(later["id"])["waiting_for"].endswith("to connect"))


def test_second_signal_hands_the_work_back(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    worker = farm.add_worker("box")
    job = farm.build_one(project(tmp_path, "sleep 999"), "--detach")
    wait_until(lambda: farm.job(job["id"])["state"] == "running")
    worker.process.terminate()
    wait_until(lambda: "draining" in farm.run("status").stdout)
    worker.process.terminate()
    assert worker.process.wait(60) == 0 and farm.job(job["id"])["state"] == "queued"
    assert farm.sql("SELECT attempts FROM actions") == "0"


def test_revoked_key_ends_the_worker(start_farm):
    farm = start_farm("--no-local-worker")
    worker = farm.add_worker("box")
    (key,) = [key for key in farm.json("key", "list")["keys"] if key["role"] == "worker"]
    farm.run("key", "revoke", key["name"])
    assert worker.process.wait(60) == 1
    assert f"no longer accepts this worker: the key '{key['name']}' was revoked" in worker.log.read_text()
    again = subprocess.run(worker.command, capture_output=True, text=True, timeout=180, **worker.options)
    assert again.returncode == 1 and "was revoked" in again.stderr


def test_worker_waits_out_a_load_balancer(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    caller, troubles, beats = Caller(farm), [502, 503, 504], []

    class Balancer(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if "/lease" in self.path or troubles:
                return self.send_error(504 if "/lease" in self.path else troubles.pop())
            reply = caller.send(self.command, self.path, body, self.headers)
            beats.extend([reply.status] if "/heartbeat" in self.path else [])
            self.send_response(reply.status)
            self.end_headers()
            self.wfile.write(reply.body)

        do_POST = do_DELETE = do_PUT

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Balancer) as balancer:
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        config = farm.add_key("worker").config
        config.write_text(config.read_text().replace(farm.url, f"http://127.0.0.1:{balancer.server_port}"))
        worker = Service(
            worker_command(config, tmp_path, "--slots=1"), tmp_path / "log", env=environment(tmp_path / "home")
        )
        try:
            troubles += [502, 503, 504]
            wait_until(lambda: "the farm answers again" in worker.log.read_text())
            assert beats[-1] == 200 and len(farm.json("status")["workers"]) == 1
        finally:
            worker.stop()
            balancer.shutdown()


def test_test_goes_to_a_worker_that_can_run_it(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.add_worker("plain", "--hide", shutil.which("qemu-s390x"))
    tested = project(tmp_path, "true", test="true", targets={"s390x": {}})
    assert [(job["test"], job["cached"]) for job in (farm.build_one(tested), farm.build_one(tested))] == [
        ("not run", False),
        ("not run", True),
    ]
    farm.add_worker("able", "--slots=1")
    job = farm.build_one(tested)
    assert (job["test"], job["cached"], job["worker"]) == ("passed", False, "able")
    assert farm.build_one(tested)["cached"]

    farm.build(project(tmp_path, "true", test="sleep 999", targets={"s390x": {}}), "--detach")
    waiting = farm.spawn("build", cwd=project(tmp_path, "true", test="true", targets={"s390x": {}}))
    assert waits_for(waiting).endswith("and the hardware for its test\n")
    waiting.send_signal(signal.SIGINT)
    farm.finish(waiting, status=130)


def test_x86_worker_knows_what_its_cpu_runs(farm):
    offers = [offer for offer in farm.json("status")["workers"][0]["toolchains"] if offer["target"] == "x86-avx512"]
    with open("/proc/cpuinfo") as cpu:
        flags = next(line for line in cpu if line.startswith("flags")).split()
    expected = {
        "baseline": "sse2",
        "avx2": "avx2",
        "avx512": "avx512vl",
        "sapphirerapids": "amx_tile",
        "knl": "avx512er",
    }
    assert offers
    for offer in offers:
        assert set(expected) & set(offer["runs"]) == {arch for arch, flag in expected.items() if flag in flags}


def test_jobs_are_admitted_by_memory(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.add_worker("box", "--slots=2", "--memory=2G")
    refusal = farm.run("build", cwd=project(tmp_path, "true", memory="3G"), status=3).stderr
    assert "of memory; the largest has 2.0" in refusal
    first = farm.build_one(project(tmp_path, "sleep 999", memory="1G"), "--detach")
    build = farm.spawn("build", "--json", cwd=project(tmp_path, "$CC -c a.c -o $PREFIX/a.o", memory="2G"))
    assert "of free memory on a worker with x86-avx512/gcc" in waits_for(build)
    farm.run("cancel", first["id"])
    assert json.loads(farm.finish(build).stdout)["jobs"][0]["units"]["compiled"] == 1


def test_default_memory_follows_a_slurm_allocation(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.service_options["env"] = environment(tmp_path, SLURM_MEM_PER_CPU="500", SLURM_CPUS_ON_NODE="2")
    farm.add_worker("box")
    assert farm.json("status")["workers"][0]["memory"] == 900 * 2**20


def test_units_in_a_job_count_for_its_key(farm):
    namespace = ["--namespace", unique()]
    worker = FakeWorker(farm.add_key("worker", *namespace))
    ci, developer = (Caller(farm.add_key("build", *namespace)) for _ in range(2))
    job = {"target": "x86-avx512", "source": {"tree": ci.put(b"")}, "manifest": script("true")}
    assert ci.call("POST", "/v1/jobs", job).status == 201
    lease = worker.lease()

    def submit(caller, name, query=""):
        unit = {"toolchain": "x86-avx512/gcc@1", "command": {"argv": [name], "directory": "/"}}
        assert (
            caller.call("POST", f"/v1/units{query}", unit | dict.fromkeys(("lineage", "place"), "0" * 64)).status == 201
        )

    for number in range(3):
        submit(worker, f"job{number}", f"?lease={lease}")
    for number in range(3):
        submit(ci, f"ci{number}")
    order = [worker.take("unit")["request"]["command"]["argv"][0]]
    submit(developer, "edit0")
    submit(developer, "edit1")
    order += [worker.take("unit")["request"]["command"]["argv"][0] for _ in range(3)]
    assert order == ["job0", "edit0", "job1", "edit1"]
