"""A git host on loopback: git's own HTTP backend, with passwords, redirects and the server side of Git LFS."""

import base64
import contextlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import Farm, tool, unique, write

PASSWORD = "s3cret-" + unique()
ENCODED = base64.b64encode(f"farm:{PASSWORD}".encode()).decode()
SETTINGS = ["user.name=Test", "user.email=test@example.org", "protocol.file.allow=always", "init.defaultBranch=main"]


def git(folder, *arguments):
    options = [word for setting in SETTINGS for word in ("-c", setting)]
    env = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "GIT_CONFIG_NOSYSTEM": "1"}
    return tool("git", *options, *arguments, cwd=folder, env=env).strip()


def commit(folder, files=None):
    git(write(folder, files or {}), "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", unique())
    return git(folder, "rev-parse", "HEAD")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve_lfs(self, repository, rest, body):
        if rest != "batch":
            (path,) = (self.server.root / repository.removesuffix(".git")).glob(f".git/lfs/objects/*/*/{rest}")
            return self.answer(200, path.read_bytes())
        base = self.server.lfs_host or self.server.url
        objects = [
            wanted | {"actions": {"download": {"href": f"{base}/{repository}/info/lfs/objects/{wanted['oid']}"}}}
            for wanted in json.loads(body)["objects"]
        ]
        return self.answer(200, json.dumps({"objects": objects}).encode())

    def serve_git(self, body):
        path, _, query = self.path.partition("?")
        env = {"GIT_PROJECT_ROOT": self.server.root, "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
        env |= {"QUERY_STRING": query, "REQUEST_METHOD": self.command, "PATH": os.environ["PATH"]}
        env |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
        env |= {"HTTP_" + name.upper().replace("-", "_"): value for name, value in self.headers.items()}
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, reply = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        self.answer(int(headers.pop("Status", "200")[:3]), reply, headers.items())

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers.get("Authorization"), body))
        if self.path.startswith("/public/hang"):
            self.server.closing.wait()
        elif self.path.startswith("/public/to/"):
            self.answer(301, headers=[("Location", self.path.removeprefix("/public/to"))])
        elif self.path.startswith("/private/") and self.headers.get("Authorization") != f"Basic {ENCODED}":
            self.answer(401, headers=[("WWW-Authenticate", 'Basic realm="git"')])
        elif "/info/lfs/objects/" in self.path:
            self.serve_lfs(*self.path[1:].split("/info/lfs/objects/"), body)
        else:
            self.serve_git(body)

    do_POST = do_GET


class GitHost(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.url = Path(root), f"http://127.0.0.1:{self.server_port}"
        self.requests, self.closing, self.lfs_host = [], threading.Event(), None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add(self, files, area="public"):
        """The folder and the URL of a new repository with one commit."""
        folder = self.root / area / unique()
        folder.mkdir(parents=True)
        git(folder, "init", "--quiet")
        commit(folder, files)
        return folder, f"{self.url}/{area}/{folder.name}"

    def add_copy(self, source):
        paths = [path for path in Path(source).rglob("*") if path.is_file() and "accelfarm-out" not in path.parts]
        return self.add({path.relative_to(source): path.read_bytes() for path in paths})

    def options(self):
        """For accelfarmd."""
        secret = write(self.root, {"secret": f"farm:{PASSWORD}\n"}) / "secret"
        return ["--allow-git", f"{self.url}/public", "--allow-git", f"{self.url}/private/,credentials={secret}"]

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextlib.contextmanager
def farm_with_host(folders, *arguments):
    """A farm that may fetch from a new host, which is its `host`."""
    with contextlib.ExitStack() as stack:
        host = GitHost(folders.mktemp("host"))
        stack.callback(host.stop)
        farm = Farm(folders.mktemp("farm"), "--slots", "2", *host.options(), *arguments)
        stack.callback(farm.stop)
        farm.host = host
        yield farm
