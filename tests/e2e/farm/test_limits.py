"""Callers who ask too much, too often or too slowly."""

import contextlib
import resource
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from caching import MIB, Token, peak_memory, tls_options
from harness import BUILD, script, tool, write
from protocol import Caller, FakeWorker, folder_blob


def submit(caller, tree):
    return caller.call(
        "POST", "/v1/jobs", {"target": "x86-avx512", "source": {"tree": tree}, "manifest": script("true")}
    )


@contextlib.contextmanager
def within_memory(farm, mebibytes):
    """A sanitizer's own memory would hide the daemon's."""
    before = peak_memory(farm.daemon.process.pid)
    yield
    sanitized = "san.so" in tool("ldd", BUILD / "accelfarmd")
    assert sanitized or peak_memory(farm.daemon.process.pid) - before < mebibytes * MIB


@pytest.fixture
def bare_farm(start_farm):
    farm = start_farm("--no-local-worker")
    FakeWorker(farm.add_key("worker"))
    return farm


def test_a_few_blobs_that_name_billions_of_files(bare_farm):
    caller = Caller(bare_farm)
    tree = caller.put(b"")
    for _ in range(10):
        tree = caller.put(folder_blob(*(("dir", str(digit) * 200, tree) for digit in range(10))))
    with within_memory(bare_farm, 32), ThreadPoolExecutor(16) as pool:
        for reply in pool.map(lambda _: submit(caller, tree), range(16)):
            assert reply.status == 413 and "2000000 entries" in reply.detail


def test_a_tree_that_is_too_deep(bare_farm):
    caller = Caller(bare_farm)
    tree = caller.put(b"")
    for _ in range(140):
        tree = caller.put(folder_blob(("dir", "d", tree)))
    assert "128 folders" in submit(caller, tree).detail


def test_json_that_would_fill_the_memory(bare_farm):
    caller = Caller(bare_farm)
    with within_memory(bare_farm, 64):
        reply = caller.call("POST", "/v1/units", b'{"a":[' + b"{}," * 5_000_000 + b"{}]}")
    assert reply.status == 413 and "JSON values" in reply.detail


@pytest.mark.slow
def test_large_requests_take_turns(bare_farm):
    """Each of them takes 200 MiB while it is parsed."""
    caller, body = Caller(bare_farm), b'{"a":[' + b"{}," * 900_000 + b"{}]}"
    with within_memory(bare_farm, 900), ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: caller.call("POST", "/v1/units", body), range(8)))
    assert {reply.status for reply in replies} - {503} == {400}


def test_a_key_that_asks_too_often_holds_up_no_other(start_farm, tmp_path):
    farm = start_farm("--rate-limit", "2")
    greedy = farm.add_key("build")
    refusal = next(reply for _ in range(500) if (reply := Caller(greedy).call("GET", "/v1/self")).status != 200)
    assert refusal.status == 429 and "--rate-limit" in refusal.detail and refusal.headers["Retry-After"] == "1"
    assert Token(farm, "read").call("GET", "/v1/status").status == 200
    assert greedy.build_one(write(tmp_path, {"accelfarm.json": script("touch $PREFIX/a")}))["state"] == "succeeded"


@pytest.mark.parametrize(("files", "tls"), [(65536, False), (1024, False), (4096, True)])
def test_idle_and_dripping_connections_starve_no_build(start_farm, tmp_path, files, tls):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    farm = start_farm(*tls_options(tmp_path) if tls else (), wrapper=["prlimit", f"--nofile={min(files, most)}"])
    address = "127.0.0.1", int(farm.url.rpartition(":")[2])
    starts = [
        b"",
        b"GET /healthz HTTP/1.1\r\nX: ",
        b"POST /v1/jobs HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n",
    ]
    if tls:
        starts = [b"", b"\x16\x03\x01\x20\x00"]
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(socket.create_connection(address, timeout=60)) for _ in range(5000)]
        for number, connection in enumerate(crowd):
            with contextlib.suppress(ConnectionError):
                connection.sendall(starts[number % len(starts)])
        build = farm.spawn("build", "--target", "x86-avx512", cwd=write(tmp_path / "project", {"a.c": "int a;"}))
        while build.poll() is None:
            for connection in crowd[1::2]:
                with contextlib.suppress(ConnectionError):
                    connection.sendall(b"x")
            with contextlib.suppress(subprocess.TimeoutExpired):
                build.wait(0.5)
        farm.finish(build)
        assert crowd[0].recv(1) == b""
