"""Tokens, and what the CI cache's tests and benchmarks do with them."""

import contextlib
import json
import os
import random
import signal
import socket
import threading
from pathlib import Path

from harness import Client, tool, unique
from protocol import Caller

MIB = 1 << 20


class Token(Client):
    """A machine that has only a token."""

    def __init__(self, farm, role, *arguments):
        self.name = unique()
        made = farm.json("token", "create", self.name, "--role", role, *arguments)
        super().__init__("", farm.folder / self.name, farm.programs)
        self.secret, self.caller = made["token"], Caller(farm)
        self.env |= {"ACCELFARM_URL": farm.url, "ACCELFARM_TOKEN": self.secret}
        self.env |= {"ACCELFARM_TLS_PIN": made.get("tls_pin", "")}

    def call(self, method, target, body=None, **headers):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        return self.caller.send(method, target, body, {"Authorization": f"Bearer {self.secret}"} | headers)


def tls_options(folder):
    """Makes a farm on loopback serve TLS."""
    certificate, key = Path(folder, "cert.pem"), Path(folder, "key.pem")
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=farm"]
    tool("openssl", *request, "-keyout", key, "-out", certificate)
    return "--tls-cert", certificate, "--tls-key", key


def write_noise(path, mebibytes, insert_at=None):
    """The same incompressible bytes for each name, with a few more after `insert_at` MiB."""
    path.parent.mkdir(parents=True, exist_ok=True)
    source = random.Random(path.name)
    with path.open("wb") as file:
        for index in range(mebibytes):
            file.write(b"inserted" * (index == insert_at) + source.randbytes(MIB))


def peak_memory(pid):
    """In bytes; 0 once the process has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM:")), 0)


def scrape(token):
    """The farm's metrics, by their names without the prefix."""
    lines = token.call("GET", "/metrics").body.decode().splitlines()
    samples = [line.removeprefix("accelfarm_").rsplit(" ", 1) for line in lines if not line.startswith("#")]
    assert len(dict(samples)) == len(samples)
    return {name: float(value) for name, value in samples}


def describe(folder):
    """All that a restore must bring back."""
    found = {}
    for path in Path(folder).rglob("*"):
        status = path.lstat()
        contents = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(folder))] = (status.st_mode, status.st_mtime_ns, contents)
    return found


@contextlib.contextmanager
def frozen(farm):
    """The farm takes connections meanwhile, and answers nothing."""
    farm.daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        farm.daemon.process.send_signal(signal.SIGCONT)


class Wire:
    """A way to a server that counts bytes. Once `limit` have passed it breaks the connection, or stalls it. It stalls
    one just before the bytes `mark`."""

    def __init__(self, server, limit=None, stall=False, mark=None):
        self.port, self.limit, self.stall, self.mark = server.port, limit, stall, mark
        self.passed, self.reached, self.closing = 0, threading.Event(), threading.Event()
        self.listener, self.accepted = socket.create_server(("127.0.0.1", 0)), []
        self.env = {"ACCELFARM_URL": f"http://127.0.0.1:{self.listener.getsockname()[1]}"}

    def __enter__(self):
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                try:
                    ends = near, socket.create_connection(("127.0.0.1", self.port))
                except OSError:
                    near.close()
                    continue
                self.accepted.append(near)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self.carry, args=pair, daemon=True).start()

    def cut(self):
        """Breaks every connection that there is now."""
        while self.accepted:
            with contextlib.suppress(OSError):
                self.accepted.pop().shutdown(socket.SHUT_RDWR)

    def carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(MIB):
                self.passed += len(data)
                if self.limit and self.passed > self.limit and not self.reached.is_set():
                    self.reached.set()
                    self.closing.wait(None if self.stall else 0)
                    break
                if self.mark and self.mark in data and not self.reached.is_set():
                    sink.sendall(data.partition(self.mark)[0])
                    self.reached.set()
                    self.closing.wait()
                    break
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
