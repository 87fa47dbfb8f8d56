"""What a farm cannot make a launcher send or write."""

import base64
import http.server
import json
import os
import random
import threading

import pytest
from compiling import Desk
from harness import unique, write
from nacl.signing import SigningKey
from protocol import sha256

TOOLCHAIN = {"target": "s390x", "name": "gcc", "version": "1", "identity": "a" * 64, "stamp": "b" * 64}


class MockFarm(http.server.BaseHTTPRequestHandler):
    """Holds the farm's key, and answers every unit as its server's `observation` and `outputs` say."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, body, blobs=()):
        data = json.dumps(body).encode() + b"\n" + b"".join(f"{sha256(b)} {len(b)}\n".encode() + b for b in blobs)
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received += body
        if self.path.startswith("/v1/units?"):
            self.server.command = json.loads(body.partition(b"\n")[0])["command"]
        missing = json.loads(body)["digests"] if "missing" in self.path else []
        self.answer({"id": "1", "state": "queued", "missing": missing})

    def do_PUT(self):
        self.do_POST()

    def do_GET(self):
        if not self.path.startswith("/v1/units/"):
            contents = {"tools": {"mockcc": "/usr/bin/mockcc"}, "roots": ["/usr"]}
            return self.answer({"records": [], "toolchains": [TOOLCHAIN | {"contents": contents}]})
        planted = {"sha256": sha256(b"planted"), "size": 7}
        outputs = [planted | output | {"path": str(output["path"])[1:]} for output in self.server.outputs]
        result = {"status": 0, "toolchain": TOOLCHAIN, "outputs": outputs, "removed": self.server.removed}
        lines = [json.dumps(part, sort_keys=True, separators=(",", ":")) for part in (self.server.command, result)]
        record = ("\n".join(lines) + "\n" + self.server.observation).encode()
        signature = self.server.key.sign(f"accelfarm unit record {sha256(record)}".encode()).signature
        vouched = {"record": sha256(record), "signature": base64.b64encode(signature).decode()}
        return self.answer({"state": "succeeded", "records": [vouched]}, [record, b"planted"])


@pytest.fixture
def mock(farm, tmp_path):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), MockFarm)
    server.key, server.received = SigningKey(random.randbytes(32)), b""
    server.observation, server.outputs, server.removed = "", [], []
    config = {"url": f"http://127.0.0.1:{server.server_port}", "key": "11" * 32}
    config["farm_key"] = server.key.verify_key.encode().hex()
    home = tmp_path / "home"
    server.desk = Desk(farm, home, HOME=str(home), ACCELFARM_CONFIG=str(home / "project/client.json"))
    server.desk.write({"a.c": "", "a.h": "mine", "Makefile": "mine", "client.json": config, ".git/hooks/x": ""})
    server.desk.write({"picture.png": bytes(range(256))})
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_unrelated_file_never_leaves(desk):
    secret = unique().encode()
    files = {"a.c": '#define H "h.h"\n#include H\n', "h.h": "", "secrets.txt": secret, "keys.h": secret + b"h"}
    desk.write(files).sh("$A gcc -I. -c a.c")
    assert desk.farm.blob(sha256(files["a.c"].encode())).exists()
    assert not desk.farm.blob(sha256(secret)).exists() and not desk.farm.blob(sha256(secret + b"h")).exists()


def test_mock_farm_gets_what_is_its_due(mock):
    mock.desk.write({"wanted.h": "wanted text"})
    mock.observation = f"{mock.desk.folder}\0oI\0wanted.h\0"
    mock.desk.sh("$A mockcc -c a.c", status=125)
    assert b"wanted text" in mock.received
    mock.observation, mock.outputs = "", [{"path": mock.desk.folder / "a.o"}]
    mock.desk.sh("$A mockcc -c a.c")
    assert (mock.desk.folder / "a.o").read_text() == "planted"


@pytest.mark.parametrize(
    "path", ["../notes.txt", "../.ssh/id", "../other/key.h", "link/notes.txt", ".env", ".git/config", "client.json"]
)
@pytest.mark.parametrize("kind", ["o", "n"])
def test_mock_farm_cannot_ask_for(mock, path, kind):
    desk = mock.desk
    (desk.folder / "link").symlink_to("..")
    secret = b"1111111111" if path == "client.json" else unique().encode()
    if path != "client.json":
        write(desk.folder, {path: secret})
    folder, _, name = f"{desk.folder}/{path}".rpartition("/")
    mock.observation = f"{folder}\0oI\0{name}\0" if kind == "o" else f"{folder}\0nIx\0.\0"
    assert kind == "n" or "refusing to send" in desk.sh("$A mockcc -c a.c", status=125).stderr
    desk.sh("$A mockcc -c a.c", status=125)
    assert secret not in mock.received and sha256(secret).encode() not in mock.received
    assert "/" not in path or f'{name}"'.encode() not in mock.received


@pytest.mark.parametrize(
    "output",
    [
        {"path": ".git/hooks/pre-commit", "executable": True},
        {"path": ".envrc"},
        {"path": "Makefile"},
        {"path": "a.c"},
        {"path": "a.h"},
        {"path": "link/.bashrc"},
        {"path": "link/planted"},
        {"path": "a.l", "link": "Makefile"},
        {"path": "Makefile", "in_place": True, "mode": 0o644},
        {"path": "picture.png"},
    ],
)
def test_mock_farm_cannot_write(mock, output):
    desk = mock.desk
    (desk.folder / "link").symlink_to("..")
    mock.outputs = [{"path": desk.folder / "a.o"}, output | {"path": desk.folder / output["path"]}]
    listing = "find . .. -maxdepth 3 ! -type d ! -path '*/cache/*' -printf '%p %s\\n' | sort"
    before = desk.sh(listing).stdout
    desk.sh("$A mockcc -c a.c -o a.o", status=125)
    assert desk.sh(listing).stdout == before


def test_mock_farm_cannot_remove_or_sign_with_another_key(mock):
    mock.removed = [str(mock.desk.folder / "Makefile")[1:]]
    assert "refusing to remove" in mock.desk.sh("$A mockcc -c a.c", status=125).stderr
    mock.removed, mock.key = [], SigningKey(random.randbytes(32))
    assert "signature" in mock.desk.sh("$A mockcc -c a.c", status=125).stderr


@pytest.mark.parametrize("path", ["../notes.txt", "../.ssh/id", "../tools/bin/licence", "../tools/include/.key.h"])
def test_mock_farm_cannot_call_a_secret_part_of_the_compiler(mock, path):
    desk, secret = mock.desk, unique().encode()
    write(desk.folder, {path: secret, "../tools/bin/owncc": '#!/bin/sh\nexec gcc -isystem ../tools/include "$@"\n'})
    folder, name = os.path.split(os.path.normpath(desk.folder / path))
    mock.observation = f"{folder}\0oT\0{name}\0"
    desk.sh("chmod +x ../tools/bin/owncc; for n in 1 2 3; do echo int a$n\\; > a.c; $A ../tools/bin/owncc -c a.c; done")
    assert mock.command["argv"][0].endswith("owncc")
    assert secret not in mock.received and sha256(secret).encode() not in mock.received
