"""A git host on loopback: git's own HTTP backend, with passwords, redirects, plain files and Git LFS."""

import base64
import contextlib
import json
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from harness import Farm, script, tool, unique, write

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


def printing(line, **more):
    return {"accelfarm.json": script(f'({line}) >"$PREFIX/said"', **more)}


def said(folder):
    return (folder / "accelfarm-out/x86-avx512/said").read_text()


def statement(folder):
    envelope = json.loads((folder / "accelfarm-out/x86-avx512.provenance.json").read_text())
    return json.loads(base64.b64decode(envelope["payload"]))


def add_submodule(folder, other, path):
    git(folder, "submodule", "add", "--quiet", str(other), path)
    git(folder, "config", "--file", ".gitmodules", f"submodule.{path}.url", f"../{other.name}")
    return commit(folder)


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
            wanted
            | self.server.lfs_answers.get(
                wanted["oid"],
                {"actions": {"download": {"href": f"{base}/{repository}/info/lfs/objects/{wanted['oid']}"}}},
            )
            for wanted in json.loads(body)["objects"]
        ]
        return self.answer(200, json.dumps({"objects": objects}).encode())

    def serve_file(self):
        path = self.server.root / unquote(self.path[1:].partition("?")[0])
        path = path / "index" if self.path.endswith("/") else path
        self.answer(*(200, path.read_bytes()) if path.is_file() else (404,))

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
        if self.server.mishap(self):
            pass
        elif self.path.startswith("/public/hang"):
            self.server.closing.wait()
        elif self.path.startswith("/public/to/"):
            self.answer(301, headers=[("Location", self.path.removeprefix("/public/to"))])
        elif self.path.startswith("/private/") and self.headers.get("Authorization") != f"Basic {ENCODED}":
            self.answer(401, headers=[("WWW-Authenticate", 'Basic realm="git"')])
        elif "/files/" in self.path:
            self.serve_file()
        elif "/info/lfs/objects/" in self.path:
            self.serve_lfs(*self.path[1:].split("/info/lfs/objects/"), body)
        else:
            self.serve_git(body)

    do_POST = do_GET


class GitHost(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, root, tls=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.url = Path(root), f"http{'s' * tls}://127.0.0.1:{self.server_port}"
        # What LFS says of an object in place of its address; and what sees each request first, and may answer it.
        self.lfs_answers, self.mishap = {}, lambda handler: False
        if tls:
            self.start_tls()
        self.requests, self.closing, self.lfs_host = [], threading.Event(), None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def start_tls(self):
        self.certificate, key = self.root / "certificate.pem", self.root / "key.pem"
        subject = ["-subj", "/CN=host", "-addext", "subjectAltName=IP:127.0.0.1"]
        options = ["-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", *subject]
        tool("openssl", "req", *options, "-keyout", key, "-out", self.certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)

    def add_file(self, contents, area="public", suffix=""):
        """The path and the URL of a new file."""
        name = f"{area}/files/{unique()}{suffix}"
        return write(self.root, {name: contents}) / name, f"{self.url}/{name}"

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
        rules = [f"{self.url}/public", f"{self.url}/private/,credentials={secret}"]
        return [f"--allow-{kind}={rule}" for kind in ("git", "url") for rule in rules]

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextlib.contextmanager
def farm_with_host(folders, *arguments):
    """A farm that may fetch from a new host, which is its `host`. In `arguments`, {host} stands for that."""
    with contextlib.ExitStack() as stack:
        host = GitHost(folders.mktemp("host"))
        stack.callback(host.stop)
        farm = Farm(
            folders.mktemp("farm"), "--slots", "2", *host.options(), *(word.format(host=host) for word in arguments)
        )
        stack.callback(farm.stop)
        farm.host = host
        yield farm


def outcome(farm, folder, *arguments):
    """Whether the job's result was kept, and what it said."""
    return farm.build_one(folder, *arguments)["cached"], said(folder).split()


def add_library(host):
    """A repository whose file `value` is "one" at the annotated tag v1, then "two" at no ref, and "three" on main."""
    folder, url = host.add({"value": "one\n"})
    git(folder, "tag", "--annotate", "v1", "--message", "v1")
    middle = commit(folder, {"value": "two\n"})
    commit(folder, {"value": "three\n"})
    return folder, url, middle
