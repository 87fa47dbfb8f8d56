"""A passing lack fails no save, restore or build, and a lasting one is called by its name."""

import contextlib
import json
import shutil
import socket
import socketserver
import subprocess
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from caching import MIB, Token, Wire, describe, frozen, tls_options, write_noise
from harness import Service, script, tool, unique, wait_until, write

LIST = "find . -type f -not -name accelfarm.json -printf '%P\\n' | sort > $PREFIX/list"
PASSWORD = "hush-hush"


@pytest.fixture
def ci(farm):
    return Token(farm, "cache")


def save_tree(client, folder):
    write_noise(write(folder, {"out/small": unique(), "out/sub/empty": ""}) / "out/large", 24)
    client.run("cache", "save", "k", "out", cwd=folder)
    return describe(folder)


def with_small_cache(client, cache, size, *arguments, **options):
    """Runs it with a file system of that size for its cache folder."""
    cache.mkdir(exist_ok=True)
    mounts = ["bwrap", "--dev-bind", "/", "/", "--size", str(size), "--tmpfs", cache]
    return tool(*mounts, client.program, *arguments, env=client.env | {"ACCELFARM_CACHE_DIR": str(cache)}, **options)


def test_a_cache_folder_that_cannot_be_made_fails_nothing(farm, ci, tmp_path):
    ci.env["ACCELFARM_CACHE_DIR"] = str(write(tmp_path, {"file": ""}) / "file/cache")
    saved = save_tree(ci, tmp_path / "a")
    for _ in range(2):
        assert "without the cache folder" in ci.run("cache", "restore", "k", "--dir", tmp_path / "b").stderr
        assert describe(tmp_path / "b") == saved
    project = write(tmp_path / "project", {"accelfarm.json": script(LIST)})
    farm.build(project, env={"ACCELFARM_CACHE_DIR": ci.env["ACCELFARM_CACHE_DIR"]})


@pytest.mark.parametrize("size", [4096, 8 * MIB])
def test_a_full_cache_folder_fails_nothing(farm, ci, tmp_path, size):
    saved, cache = save_tree(ci, tmp_path / "a"), tmp_path / "cache"
    with_small_cache(ci, cache, size, "cache", "save", "again", "out", cwd=tmp_path / "a")
    with_small_cache(ci, cache, size, "cache", "restore", "again", "--dir", tmp_path / "b")
    assert describe(tmp_path / "b") == saved
    with_small_cache(farm, cache, size, "build", cwd=write(tmp_path / "project", {"accelfarm.json": script(LIST)}))


@pytest.mark.parametrize("victim", ["", "restores/*/files/*"], ids=["folder", "files"])
def test_a_cache_folder_that_is_deleted_fails_no_restore(farm, ci, tmp_path, victim):
    saved, cache = save_tree(ci, tmp_path / "a"), Path(ci.env["HOME"], ".cache/accelfarm")
    with Wire(farm, limit=10 * MIB, stall=True) as wire:
        restoring = ci.spawn("cache", "restore", "k", "--dir", tmp_path / "b", env=wire.env)
        wait_until(lambda: sum(path.stat().st_size for path in cache.glob("restores/*/files/*")) > 4 * MIB)
        tool("rm", "-rf", *(cache.glob(victim) if victim else [cache]))
        wire.closing.set()
        ci.finish(restoring)
    assert describe(tmp_path / "b") == saved


def test_what_a_killed_restore_left_at_its_destination_is_never_saved_and_goes(farm, ci, tmp_path):
    saved, out = save_tree(ci, tmp_path / "a"), tmp_path / "b"
    ci.env["ACCELFARM_CACHE_DIR"] = "/dev/null/cache"
    (out / "out").mkdir(parents=True)
    with (
        Wire(farm, limit=10 * MIB, stall=True) as wire,
        ci.spawn("cache", "restore", "k", cwd=out, env=wire.env) as cut,
    ):
        wait_until(lambda: list(out.glob("out/.accelfarm-*/files/*")))
        cut.kill()
    assert ci.json("cache", "save", "other", "out", cwd=out)["files"] == 0
    ci.run("cache", "restore", "k", cwd=out, env={"ACCELFARM_CACHE_DIR": None})
    assert describe(out) == saved


@pytest.mark.parametrize("limit", [None, 10 * MIB], ids=["before", "midway"])
def test_a_restart_of_the_farm_fails_no_save_or_restore(start_farm, tmp_path, limit):
    farm = start_farm("--no-local-worker")
    ci = Token(farm, "cache")
    write_noise(tmp_path / "a/large", 24)
    for command in (["save", "k", ".", "--dir", tmp_path / "a"], ["restore", "k", "--dir", tmp_path / "b"]):
        with Wire(farm, limit=limit, stall=True) as wire:
            if not limit:
                farm.daemon.stop()
            process = ci.spawn("cache", *command, env=wire.env)
            if limit:
                assert wire.reached.wait(60)
                farm.daemon.kill()
                wire.closing.set()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            farm.daemon.start()
            ci.finish(process)
    assert describe(tmp_path / "b") == describe(tmp_path / "a")


def test_a_build_leaves_out_its_own_log(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script(LIST), "source": "", "logs/errors": "earlier\n"})
    for cached in (False, True):
        with (tmp_path / "build.log").open("w") as log, (tmp_path / "logs/errors").open("a") as errors:
            farm.run("build", "--json", cwd=tmp_path, stdout=log, stderr=errors)
        assert json.loads((tmp_path / "build.log").read_text())["jobs"][0]["cached"] == cached
    assert (tmp_path / "accelfarm-out/x86-avx512/list").read_text() == "source\n"


def test_a_build_can_go_through_tee(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script(LIST), "log": unique()})
    tool("bash", "-o", "pipefail", "-c", '"$0" build 2>&1 | tee -a log', farm.program, cwd=tmp_path, env=farm.env)


def test_a_build_takes_files_that_never_hold_still(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script("cp source $PREFIX"), "source": unique(), "large.log": bytes(5 * MIB)})
    stop = threading.Event()

    def use():
        while not stop.is_set():
            for name in ("small.log", "large.log"):
                with (tmp_path / name).open("a") as log:
                    log.write(unique())
            write(tmp_path, {"state": unique(), f"temporary/{unique()}/file": unique()})
            for folder in list(tmp_path.glob("temporary/*"))[5:]:
                shutil.rmtree(folder)

    (user := threading.Thread(target=use)).start()
    try:
        for _ in range(3):
            farm.build(tmp_path)
    finally:
        stop.set()
        user.join()
    assert (tmp_path / "accelfarm-out/x86-avx512/source").read_text() == (tmp_path / "source").read_text()


def test_a_build_starts_again_with_what_changed_before_its_upload(farm, tmp_path):
    files = {name: unique() for name in ("edited", "gone", "now-link", "now-folder")}
    write(tmp_path, files | {"accelfarm.json": script(LIST, "cp edited $PREFIX")})
    # Files that have only just been written are copied at once.
    time.sleep(0.2)
    with Wire(farm) as wire:
        with frozen(farm):
            config = json.loads(farm.config.read_text()) | {"url": wire.env["ACCELFARM_URL"]}
            building = farm.spawn("build", cwd=tmp_path, env={"ACCELFARM_CONFIG_JSON": json.dumps(config)})
            wait_until(lambda: wire.passed)
            tool("rm", "gone", "now-link", "now-folder", cwd=tmp_path)
            (write(tmp_path, {"edited": "new", "now-folder/file": ""}) / "now-link").symlink_to("edited")
        assert farm.finish(building).stderr.count("starting again") == 1
    assert (tmp_path / "accelfarm-out/x86-avx512/list").read_text() == "edited\nnow-folder/file\n"
    assert (tmp_path / "accelfarm-out/x86-avx512/edited").read_text() == "new"


@contextlib.contextmanager
def answering(status):
    """The port of a server that answers every request with `status`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(MIB)
            self.request.sendall(f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def config_at(farm, url):
    return {"ACCELFARM_CONFIG_JSON": json.dumps(json.loads(farm.config.read_text()) | {"url": url})}


def through_proxy(farm, address, scheme="https"):
    """Only the proxy would look up the farm's name."""
    return config_at(farm, f"{scheme}://farm.test:7440") | {f"{scheme}_proxy": f"http://me:{PASSWORD}@{address}"}


def check_blames_proxy(said, cause):
    assert "the proxy" in said and "_proxy)" in said and cause in said, said
    assert PASSWORD not in said and "accelfarmd runs" not in said, said


@pytest.mark.parametrize("scheme", ["https", "http"])
@pytest.mark.parametrize("status", [407, 403, 502])
def test_a_proxy_that_refuses_is_named(farm, scheme, status):
    with answering(status) as port:
        env = through_proxy(farm, f"127.0.0.1:{port}", scheme)
        check_blames_proxy(farm.run("status", env=env, status=3).stderr, f"({status})")
        check_blames_proxy(farm.run("doctor", env=env, status=3).stdout, f"({status})")


def test_each_command_names_the_proxy(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script(LIST)})
    with answering(407) as port:
        env = through_proxy(farm, f"127.0.0.1:{port}")
        for command in (["build"], ["cache", "restore", "k"], ["cache", "save", "k", "."], ["logs", "x"]):
            check_blames_proxy(farm.run(*command, cwd=tmp_path, env=env, status=3).stderr, "407")
        proxy = Service([farm.program, "proxy", "--listen=127.0.0.1:0"], tmp_path / "log", env=farm.env | env)
        try:
            with pytest.raises(urllib.error.HTTPError, match="502"):
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                direct.open(proxy.greeting.split()[-1] + "/cache/gradle/x")
        finally:
            proxy.stop()
    check_blames_proxy(proxy.log.read_text(), "407")


def test_a_proxy_that_is_not_there_is_named(farm):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        env = through_proxy(farm, f"127.0.0.1:{unused.getsockname()[1]}")
        check_blames_proxy(farm.run("status", env=env, status=3).stderr, "refused")
        assert farm.run("status", env={"http_proxy": env["https_proxy"]})
    # A label of this length fits no question to a name server.
    for address in ("x" * 70 + ".test:1", "127.0.0.1:port"):
        check_blames_proxy(farm.run("status", env=through_proxy(farm, address), status=3).stderr, "does not resolve")


def test_names_and_tls_are_told_from_a_farm_that_is_down(farm, start_farm, tmp_path):
    def said(client, url):
        return client.run("status", env=config_at(client, url), status=3).stderr

    assert "its name does not resolve" in said(farm, f"https://{'x' * 70}.test")
    with answering(400) as port:
        assert "the TLS handshake failed" in said(farm, f"https://127.0.0.1:{port}")
    secure = start_farm("--no-local-worker", *tls_options(tmp_path))
    assert "starts with https" in said(secure, f"http://127.0.0.1:{secure.port}")
    assert "self-signed" in said(farm, secure.url).replace(" signed", "-signed")
