"""A farm under steady use, and the faults that it is put through."""

import http.client
import json
import random
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

from caching import Token, Wire, describe
from compiling import Desk
from engines import free_port
from harness import BUILD, Client, Farm, Service, tool, write
from images import Layout, debian
from protocol import sha256

SOURCES = 200
NVCC = "nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -fatbin k.cu"


class Soak:
    """The daemon and one of two workers share a small disk. Everyone reaches the daemon through a wire."""

    def __init__(self, folder, seed, backend, cleanup):
        self.folder, self.seed, self.disk = folder, seed, folder / "disk"
        self.counts, self.acknowledged, self.objects, self.calm = Counter(), {}, {}, threading.Event()
        self.bucket_port = backend and backend.minio.port
        self.disk.mkdir()
        tool("mount", "-t", "tmpfs", "-o", "size=640M", "soak", self.disk)
        cleanup.callback(tool, "umount", "--lazy", self.disk)
        options = ["--no-local-worker", "--max-size", "128M", "--listen", f"127.0.0.1:{free_port()}"]
        (folder / "farm").mkdir()
        (self.disk / "state").mkdir()
        (folder / "farm/state").symlink_to(self.disk / "state")
        self.farm = Farm(folder / "farm", *options, backend=backend)
        cleanup.callback(self.farm.stop)
        self.wire = cleanup.enter_context(Wire(self.farm))
        self.user = Client(self.config_for("build"), folder / "user")
        self.token = Token(self.farm, "cache")
        self.token.env |= self.wire.env
        layout = Layout(folder / "layout")
        self.archive, self.image = layout.archive(layout.image(layout.layer(debian(11), "zstd"))), None
        self.worker_states = [folder / "w1", self.disk / "w2"]
        self.workers = [self.start_worker(state) for state in self.worker_states]
        for worker in self.workers:
            cleanup.callback(worker.stop)

    def config_for(self, role):
        path = self.farm.add_key(role).config
        path.write_text(json.dumps(json.loads(path.read_text()) | {"url": self.wire.env["ACCELFARM_URL"]}))
        return path

    def start_worker(self, state):
        options = ["--config", self.config_for("worker"), "--name", state.name, "--state", state, "--slots", "2"]
        command = [BUILD / "accelfarm-worker", *options, "--cache-size", "8M"]
        return Service(command, self.folder / f"{state.name}.log", **self.farm.service_options)

    @staticmethod
    def source(number):
        return {"a.c": '#include "a.h"\nint value = VALUE;\n', "a.h": f"#define VALUE {number % SOURCES}\n"}

    def object_for(self, number):
        """What the bare compiler makes of that source."""
        if number % SOURCES not in self.objects:
            folder = write(self.folder / f"bare-{threading.get_ident()}", self.source(number))
            tool("gcc", "-c", "a.c", cwd=folder)
            self.objects[number % SOURCES] = (folder / "a.o").read_bytes()
        return self.objects[number % SOURCES]

    def data_for(self, number):
        source = random.Random(f"{self.seed} {number}")
        return source.randbytes(source.choice([10, 5000, 300_000]))

    def submit(self, number, project):
        """The job's id, if the farm acknowledged it."""
        manifest = {"recipe": "script", "steps": ["gcc -c a.c", "cp a.o data $PREFIX"], "targets": {"x86-avx512": {}}}
        write(project, self.source(number) | {"data": self.data_for(number), "accelfarm.json": manifest})
        result = self.user.run("build", "--detach", "--json", cwd=project, status=None)
        assert result.returncode in (0, 3), result.stderr
        return json.loads(result.stdout)["jobs"][0]["id"] if result.returncode == 0 else None

    def fetch(self, number, job, project):
        """Whether the artifacts came. The farm may fail, and say so, but never blame the code or give other bytes."""
        out = project / "accelfarm-out/x86-avx512"
        shutil.rmtree(out, ignore_errors=True)
        result = self.user.run("fetch", job, cwd=project, status=None)
        assert result.returncode in (0, 3), result.stderr
        for name, expected in (("a.o", self.object_for(number)), ("data", self.data_for(number))):
            assert (result.returncode and not (out / name).exists()) or (out / name).read_bytes() == expected
        return result.returncode == 0

    def build(self, chance, name):
        number = chance.randrange(1500)
        job = self.submit(number, self.folder / name)
        if job:
            self.acknowledged[job] = number
        return job and self.fetch(number, job, self.folder / name)

    def compile(self, chance, name):
        number, cache = chance.randrange(SOURCES), chance.choice(["on", "off"])
        desk = Desk(self.user, self.folder / name, ACCELFARM_LOCAL_CACHE=cache).write(self.source(number))
        result = desk.sh("rm -f a.o; $A gcc -c a.c", status=None)
        assert result.returncode in (0, 125), result.stderr
        assert result.returncode or (desk.folder / "a.o").read_bytes() == self.object_for(number)
        return result.returncode == 0

    def build_in_environment(self, chance, name):
        """The image is pushed again whenever the farm may have lost it."""
        self.image = self.image or self.user.run("env", "push", self.archive, status=None).stdout.strip()
        number, project = chance.randrange(SOURCES), self.folder / name
        steps = ["gcc a.c main.c", "./a.out > $PREFIX/seen", "cat /etc/debian_version >> $PREFIX/seen"]
        manifest = {"recipe": "script", "steps": steps, "targets": {"x86-avx512": {"arch": "x86-64"}}}
        main = '#include <stdio.h>\nextern int value;\nint main(void) { printf("%d ", value); }\n'
        shutil.rmtree(project, ignore_errors=True)
        write(project, self.source(number) | {"main.c": main})
        write(project, {"accelfarm.json": manifest | {"environment": {"image": self.image}}})
        if not self.image or self.user.run("build", cwd=project, status=None).returncode:
            self.image = None
            return False
        assert (project / "accelfarm-out/x86-avx512/seen").read_text().startswith(f"{number} 11.")
        return True

    def compile_in_passes(self, chance, name):
        """Each source has host code of its own, so that it is never a hit as a whole."""
        number = chance.randrange(4)
        kernel = f"__global__ void k(int *p) {{ *p = {number}; }}\n"
        desk = Desk(self.user, self.folder / name).write({"k.cu": f"{kernel}int host = {chance.getrandbits(30)};\n"})
        if kernel not in self.objects:
            desk.sh(NVCC)
            self.objects[kernel] = (desk.folder / "k.fatbin").read_bytes()
        result = desk.sh(f"rm -f k.fatbin; $A {NVCC}", status=None)
        assert result.returncode in (0, 125), result.stderr
        assert result.returncode or (desk.folder / "k.fatbin").read_bytes() == self.objects[kernel]
        self.counts["passes"] += sum(desk.stats("--zero")[name] for name in ("pass_runs", "pass_hits"))
        return result.returncode == 0

    def save_and_restore(self, chance, name):
        numbers = chance.sample(range(300), 4)
        key, saved, restored = "-".join(map(str, numbers)), self.folder / name / "a", self.folder / name / "b"
        shutil.rmtree(self.folder / name, ignore_errors=True)
        write(saved, {f"data/{number}": self.data_for(number) for number in numbers})
        restored.mkdir()
        self.token.run("cache", "save", key, "data", cwd=saved, status=None)
        if self.token.run("cache", "restore", key, cwd=restored, status=None).returncode:
            return False
        assert describe(restored / "data") == describe(saved / "data")
        return True

    def use_entries(self, chance, _name):
        try:
            for _ in range(20):
                body = self.data_for(chance.randrange(3000))
                method, sent = chance.choice([("GET", None), ("PUT", body)])
                reply = self.token.call(method, f"/cache/ccache/{sha256(body)}", sent)
                assert reply.status != 200 or reply.body == body
        except (OSError, http.client.HTTPException):
            return False
        return True

    def keep_doing(self, work, name):
        chance = random.Random(f"{self.seed} {name}")
        while not self.calm.is_set():
            done = work(chance, name)
            self.counts[work.__name__, bool(done)] += 1
            is_heavy = work in (self.build_in_environment, self.compile_in_passes)
            self.calm.wait(8 if is_heavy else 0.02 if done and work == self.build else 0.4)

    def kill(self, service, chance):
        service.kill()
        time.sleep(chance.random())
        service.start()

    def freeze(self, service, chance):
        """One in twenty is long enough for leases to lapse."""
        service.process.send_signal(signal.SIGSTOP)
        time.sleep(22 if chance.random() < 0.05 else chance.random() * 2)
        service.process.send_signal(signal.SIGCONT)

    def kill_daemon(self, chance):
        self.kill(self.farm.daemon, chance)

    def kill_worker(self, chance):
        self.kill(chance.choice(self.workers), chance)

    def freeze_daemon(self, chance):
        self.freeze(self.farm.daemon, chance)

    def freeze_worker(self, chance):
        self.freeze(chance.choice(self.workers), chance)

    def fill_disk(self, chance):
        subprocess.run(["cp", "/dev/zero", self.disk / "filler"], capture_output=True, check=False)
        time.sleep(chance.random() * 2)
        (self.disk / "filler").unlink(missing_ok=True)

    def damage_blobs(self, chance):
        for store in (self.farm.state, *self.worker_states):
            files = sorted(store.glob("blobs/??/*"))
            for path in chance.sample(files, min(len(files), 8)):
                try:
                    with path.open("r+b") as file:
                        chance.choice([lambda: file.write(b"harm"), file.truncate, path.unlink])()
                except FileNotFoundError:
                    continue

    def cut_connections(self, _chance):
        self.wire.cut()

    def inflict_faults(self, until):
        """Each kind in a random order, round after round."""
        chance = random.Random(self.seed)
        faults = [self.kill_daemon, self.kill_worker, self.freeze_daemon, self.freeze_worker]
        faults += [self.fill_disk, self.damage_blobs, self.cut_connections]
        while not until():
            for fault in chance.sample(faults, len(faults)):
                time.sleep(chance.random() * 2)
                fault(chance)
                self.counts[fault.__name__] += 1

    def descriptors(self):
        """How many the daemon and each worker have open: files, connections to the bucket, and other sockets."""
        counts = []
        table = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        to_bucket = [f"socket:[{row[9]}]" for row in table if int(row[2].partition(":")[2], 16) == self.bucket_port]
        for service in (self.farm.daemon, *self.workers):
            names = tool(
                "find", f"/proc/{service.process.pid}/fd", "-ignore_readdir_race", "-type", "l", "-printf", "%l\\n"
            )
            sockets, pooled = names.count("socket:"), sum(name in to_bucket for name in names.splitlines())
            counts.append((len(names.splitlines()) - sockets, pooled, sockets - pooled))
        return counts
