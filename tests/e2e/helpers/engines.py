"""The real PostgreSQL and MinIO, on ports and in folders of their own."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import DEPS, tool, unique, wait_until


def free_port():
    """One below those that the kernel hands out, so that no connection takes it while its server restarts."""
    while True:
        # Not seeded: each of pytest's processes would pick the same one.
        port = 10000 + int.from_bytes(os.urandom(2)) % 20000
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
            except OSError:
                continue
        return port


class Engine:
    def __init__(self, **options):
        self.folder, self.port, self.options = Path(tempfile.mkdtemp(prefix="engine")), free_port(), options
        if "user" in options:
            shutil.chown(self.folder, options["user"])

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd="/", **self.options)
        wait_until(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait(60)

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Engine):
    PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=Path("/no-postgresql/initdb")).parent

    def __init__(self, durable=False):
        super().__init__(**({"user": "nobody"} if os.geteuid() == 0 else {}))
        self.durable = durable
        options = ["--username=farm", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C.UTF-8"]
        tool(self.PROGRAMS / "initdb", *options, self.folder / "data", cwd="/", **self.options)
        self.start()

    def command(self):
        settings = ["-k", "", "-h", "127.0.0.1", "-p", str(self.port), *([] if self.durable else ["-F"])]
        return [self.PROGRAMS / "postgres", "-D", self.folder / "data", *settings]

    def url(self, name):
        return f"postgresql://farm@127.0.0.1:{self.port}/{name}"

    def is_ready(self):
        return subprocess.run([self.PROGRAMS / "pg_isready", "-qd", self.url("postgres")]).returncode == 0

    def sql(self, url, statement):
        return tool(self.PROGRAMS / "psql", "-XAtc", statement, url).strip()

    def new_database(self):
        name = unique()
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


class Minio(Engine):
    USER, SECRET = "farm", "secret/of+the=tests"

    def __init__(self):
        quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        super().__init__(env=quiet | {"MINIO_ROOT_USER": self.USER, "MINIO_ROOT_PASSWORD": self.SECRET})
        self.options["env"]["HOME"] = str(self.folder)
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": self.USER,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
        }
        self.start()

    def command(self):
        return [DEPS / "minio/bin/minio", "server", "--address", f"127.0.0.1:{self.port}", self.folder / "data"]

    def curl(self, method, target, body=None):
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{self.USER}:{self.SECRET}"]
        command = ["curl", "-sf", "--noproxy", "*", *signing, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        command += ["-X", method, *([] if body is None else ["--data-binary", "@-"])]
        return subprocess.run([*command, f"{self.env['AWS_ENDPOINT_URL']}/{target}"], input=body, capture_output=True)

    def call(self, method, target, body=None):
        result = self.curl(method, target, body)
        assert result.returncode == 0, (method, target, result)
        return result.stdout

    def is_ready(self):
        return self.curl("GET", "").returncode == 0

    def new_bucket(self):
        name = unique()
        self.call("PUT", name)
        return f"s3://{name}/a/b"

    def objects(self, url, digest=""):
        """The targets of the first thousand blobs in a farm's bucket, or of those that hold one blob."""
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        listing = self.call("GET", f"{bucket}?list-type=2&prefix={prefix.replace('/', '%2F')}%2F{digest}").decode()
        return [f"{bucket}/{key}" for key in re.findall("<Key>([^<]*/[0-9a-f]{64}-[0-9a-f]+)</Key>", listing)]


class Backend:
    """A new database and a new bucket, for any number of daemons."""

    def __init__(self, postgres, minio):
        self.postgres, self.minio = postgres, minio
        self.database, self.blobs, self.env = postgres.new_database(), minio.new_bucket(), minio.env
        self.arguments = ["--database", self.database, "--blobs", self.blobs]

    def sql(self, statement):
        return self.postgres.sql(self.database, statement)

    def objects(self, digest=""):
        return self.minio.objects(self.blobs, digest)
