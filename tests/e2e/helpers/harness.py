"""Runs the real programs for tests and benchmarks."""

import contextlib
import json
import os
import random
import re
import select
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("ACCELFARM_BUILD", ROOT / "build"))
DEPS = Path(os.environ.get("ACCELFARM_DEPS", ROOT / ".deps"))
TARGETS = re.findall(r'^TARGET\(\w+, "(.*?)"', (ROOT / "common/project/targets.def").read_text(), re.M)
XTDK = ROOT / "tests/xtdk"
QEMU = ["qemu-s390x", "-cpu", "max", "-L", "/usr/s390x-linux-gnu"]
CRASH = re.compile(r"Sanitizer|runtime error:|assertion .* failed|CRITICAL|GError set over")
# pytest's other processes inherit the variable.
SEED = os.environ["ACCELFARM_TEST_SEED"] = os.environ.get("ACCELFARM_TEST_SEED") or os.urandom(4).hex()
SEED_NOTE = f"seed {SEED}; to draw the same data again, set ACCELFARM_TEST_SEED={SEED}"
# Apart from `random`, so that one more name changes no data.
NAMES = random.Random(SEED)


@contextlib.contextmanager
def seeded(subject):
    """Within it, `random` and unique() depend only on the run's seed and `subject`."""
    before = random.getstate(), NAMES.getstate()
    random.seed(f"{SEED} data {subject}")
    NAMES.seed(f"{SEED} names {subject}")
    try:
        yield
    finally:
        random.setstate(before[0])
        NAMES.setstate(before[1])


def tool(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600, **options)
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def write(folder, files):
    """Fills a folder. A dict is written as JSON."""
    for name, contents in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(contents) if isinstance(contents, dict) else contents
        path.write_bytes(text if isinstance(text, bytes) else text.encode(errors="surrogateescape"))
    return Path(folder)


def unique():
    """Keeps a test's project from hitting what another test built."""
    return "u" + NAMES.randbytes(16).hex()


def script(*steps, **more):
    """A manifest that runs shell lines."""
    return {"recipe": "script", "steps": list(steps), "env": {"UNIQUE": unique()}, "targets": {"x86-avx512": {}}} | more


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def with_folder_at(folder, place):
    """A wrapper, for whose command alone `place` holds what `folder` does."""
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$1" "$2" && shift 2 && exec "$@"', "sh", folder, place]


def processes_with(marker):
    """The ids of the processes whose command line holds `marker`."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if marker.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


def environment(home, **more):
    kept = ("PATH", "G_SLICE", "UBSAN_OPTIONS", "ASAN_OPTIONS", "TSAN_OPTIONS")
    Path(home).mkdir(parents=True, exist_ok=True)
    base = {name: os.environ[name] for name in kept if name in os.environ}
    # A daemon with a bucket and no credentials would ask the machine's metadata service.
    base["AWS_EC2_METADATA_DISABLED"] = "true"
    return base | {"HOME": str(home), "LC_ALL": "C.UTF-8", "ACCELFARM_FALLBACK": "off"} | more


class Service:
    """A daemon or a worker, which prints one line when it is ready."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [str(word) for word in command], Path(log), options
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, stderr=log, text=True, **self.options)
        with self.process.stdout as output:
            self.greeting = output.readline().strip() if select.select([output], [], [], 180)[0] else ""
        if not self.greeting:
            self.kill()
        assert self.greeting, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGINT)
            assert self.process.wait(60) == 0, self.log.read_text()
        assert not CRASH.search(self.log.read_text(errors="replace")), self.log.read_text()


class Client:
    def __init__(self, config, home, programs=BUILD, **options):
        self.config, self.program, self.options = Path(config), Path(programs, "accelfarm"), options
        self.env = environment(home, ACCELFARM_CONFIG=str(config))

    def spawn(self, *arguments, env=None, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            env={name: value for name, value in (self.env | (env or {})).items() if value is not None},
            text=True,
            errors="surrogateescape",
            **streams | self.options | options,
        )

    @staticmethod
    def finish(process, status=0, stdin=None):
        try:
            stdout, stderr = process.communicate(stdin, timeout=600)
        finally:
            process.kill()
        assert not CRASH.search(stderr or ""), stderr
        assert status is None or process.returncode == status, f"status {process.returncode}:\n{stdout}{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *arguments, status=0, stdin=None, **options):
        return self.finish(self.spawn(*arguments, stdin=subprocess.PIPE, **options), status, stdin)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def build(self, folder, *arguments, **options):
        """Builds in `folder`, and gives the jobs by name."""
        result = self.run("build", "--json", *arguments, cwd=folder, **options)
        return {job["name"]: job | {"stderr": result.stderr} for job in json.loads(result.stdout)["jobs"]}

    def build_one(self, folder, *arguments, **options):
        (job,) = self.build(folder, *arguments, **options).values()
        return job

    def job(self, job_id):
        return next(job for job in self.json("jobs", "--limit=1000")["jobs"] if job["id"] == job_id)


class Farm(Client):
    """A daemon, and its owner's client."""

    def __init__(self, folder, *arguments, programs=BUILD, wrapper=(), backend=None, **options):
        self.backend = backend
        self.folder, self.state, self.programs = Path(folder), Path(folder, "state"), Path(programs)
        super().__init__(self.state / "client.json", self.folder / "home", programs, **options)
        self.workers = []
        self.service_options = {"env": environment(self.folder / "home", FARM_SECRET="hush")} | options
        command = [self.programs / "accelfarmd", "--listen", "127.0.0.1:0", "--state", self.state, *arguments]
        daemon_options = self.service_options
        if backend:
            command += backend.arguments
            daemon_options = daemon_options | {"env": daemon_options["env"] | backend.env}
        self.daemon = Service([*wrapper, *command], self.folder / "daemon.log", **daemon_options)
        self.url = self.daemon.greeting.removeprefix("listening on ")
        self.port = int(self.url.rpartition(":")[2])
        self.daemon.command[len(wrapper) + 2] = self.url.partition("://")[2]

    def add_key(self, role, *arguments):
        """The client of a new key."""
        name = unique()
        config = self.folder / f"{name}.json"
        config.write_text(self.run("key", "create", name, "--role", role, *arguments).stdout)
        client = Client(config, self.folder / name, self.programs)
        client.name = name
        return client

    def add_worker(self, name, *arguments, namespace="default", wrapper=()):
        config = self.add_key("worker", "--namespace", namespace).config
        command = [
            *wrapper,
            self.programs / "accelfarm-worker",
            "--config",
            config,
            "--name",
            name,
            "--state",
            self.folder / name,
        ]
        self.workers.append(Service([*command, *arguments], self.folder / f"{name}.log", **self.service_options))
        return self.workers[-1]

    def blob(self, digest):
        return self.state / "blobs" / digest[:2] / digest

    def only_copy(self, digest):
        """The blob's file, once the bucket no longer has the blob. What is done to it then is done to the blob."""
        for target in self.backend.objects(digest) if self.backend else ():
            self.backend.minio.call("DELETE", target)
        return self.blob(digest)

    def sql(self, statement):
        """The rows as text, a line each."""
        if self.backend:
            return self.backend.sql(statement)
        with contextlib.closing(sqlite3.connect(self.state / "farm.db", timeout=30)) as database, database:
            return "\n".join("|".join(map(str, row)) for row in database.execute(statement))

    def stop(self):
        try:
            for worker in self.workers:
                worker.stop()
        finally:
            self.daemon.stop()

    def remove(self):
        """Stops it for good. Environments take gigabytes, so they do not stay for a look at the folder."""
        self.stop()
        for roots in [*self.folder.glob("*/environments"), *self.state.glob("worker/environments")]:
            if any(roots.iterdir()):
                for bulk in (roots, roots.with_name("blobs"), self.state / "blobs"):
                    shutil.rmtree(bulk, ignore_errors=True)


def copy_example(name, folder):
    return Path(shutil.copytree(ROOT / "examples" / name, Path(folder, name), ignore=shutil.ignore_patterns("*-out")))
