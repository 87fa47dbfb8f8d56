"""What a build clones and downloads by itself."""

import json
import random
import subprocess
import threading

import pytest
from git_host import (
    ENCODED,
    PASSWORD,
    GitHost,
    add_library,
    add_submodule,
    commit,
    farm_with_host,
    git,
    outcome,
    printing,
    said,
    statement,
)
from harness import BUILD, environment, tool, unique, wait_until, write
from protocol import Caller, sha256

# Each of these is the host's /public, under another name.
ALIASES = [
    "https://code.example/team/",
    "ssh://git@code.example/team/",
    "ssh://git@code.example:2222/team/",
    "git://code.example/team/",
    "builder@code.example:team/",
    "git@absolute.example:/team/",
    "file:///srv/team/",
]


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    rules = [f"--allow-git={alias},mirror={{host.url}}/public" for alias in ALIASES]
    rules += ["--allow-url=https://files.example/,mirror={host.url}/public/files"]
    rules += ["--allow-url=https://disk.example/,mirror=file://{host.root}/public/files"]
    with farm_with_host(tmp_path_factory, *rules) as own:
        yield own


@pytest.fixture
def library(farm):
    return add_library(farm.host)


def resolved(folder):
    return statement(folder)["predicate"]["buildDefinition"]["resolvedDependencies"][1:]


def test_every_kind_of_address(farm, library, tmp_path):
    folder, url, middle = library
    addresses = [url, url + "/", *(alias + folder.name for alias in ALIASES)]
    lines = [
        f"git clone -q {address} {n}; git -C {n} checkout -q {middle}; git -C {n} describe --abbrev=0; cat {n}/value"
        for n, address in enumerate(addresses)
    ]
    write(tmp_path, printing("; ".join(lines)))
    assert outcome(farm, tmp_path) == (False, ["v1", "two"] * len(addresses))
    assert {entry["uri"] for entry in resolved(tmp_path)} == {"git+" + each.rstrip("/") for each in addresses}
    assert {entry["digest"]["gitCommit"] for entry in resolved(tmp_path)} == {git(folder, "rev-parse", "HEAD")}
    assert farm.build_one(tmp_path)["cached"]


@pytest.mark.parametrize("start", ["https://code.example/team/", "builder@code.example:team/"])
def test_every_way_to_fetch(farm, library, tmp_path, start):
    folder, _, middle = library
    inner, _ = farm.host.add({"value": "inner\n"})
    add_submodule(folder, inner, "sub")
    commit(inner, {"value": "later\n"})
    # Enough for git to compress its request.
    for n in range(30):
        git(folder, "branch", f"branch-{n}", git(folder, "commit-tree", "-m", str(n), "HEAD^{tree}"))
    url = start + folder.name
    lines = [
        f"git clone -q --depth 1 --branch v1 {url} a; git -C a describe; git -C a rev-list --count HEAD",
        f"git init -q b; git -C b fetch -q --depth 1 {url} {middle}; git -C b show FETCH_HEAD:value",
        f"git init -q c; git -C c fetch -q {url} {middle}; git -C c rev-list --count FETCH_HEAD",
        f"git -C b fetch -q --unshallow {url} {middle}; git -C b rev-list --count FETCH_HEAD",
        f"git clone -q --recursive {url} d; cat d/sub/value; git -C d branch --show-current",
        f"git clone -q --recursive --depth 1 --shallow-submodules {url} e; cat e/sub/value",
        f"git -c protocol.version=0 clone -q {url} f; git -C f describe --abbrev=0; git -C f fsck --no-dangling",
        f"git ls-remote --heads {url} | wc -l",
        "git -C d push -q origin HEAD:other || echo refused",
    ]
    write(tmp_path, printing("; ".join(lines)))
    assert outcome(farm, tmp_path) == (
        False,
        ["v1", "1", "two", "2", "2", "inner", "main", "inner", "v1", "31", "refused"],
    )
    assert "other" not in git(folder, "branch")
    assert farm.build_one(tmp_path)["cached"]


def test_a_clone_is_never_stale(farm, library, tmp_path):
    folder, url, middle = library
    write(tmp_path, printing(f"git clone -q {url} a; cat a/value; git -C a describe --tags --abbrev=0"))
    assert [outcome(farm, tmp_path) for _ in "ab"] == [(cached, ["three", "v1"]) for cached in (False, True)]
    git(folder, "update-ref", "refs/pull/1/head", middle)
    assert farm.build_one(tmp_path)["cached"]
    commit(folder, {"value": "four\n"})
    assert outcome(farm, tmp_path) == (False, ["four", "v1"])
    git(folder, "tag", "v2", middle)
    assert outcome(farm, tmp_path) == (False, ["four", "v2"])
    git(folder, "branch", "old", middle)
    assert not farm.build_one(tmp_path)["cached"]
    git(folder, "symbolic-ref", "HEAD", "refs/heads/old")
    assert outcome(farm, tmp_path) == (False, ["two", "v2"])


def test_refs_that_a_job_was_not_shown_may_move(farm, library, tmp_path):
    folder, url, middle = library
    git(folder, "branch", "stable", middle)
    lines = [f"git init -q {n}; git -C {n} fetch -q {url} {ref}" for n, ref in enumerate([middle, "stable"])]
    write(tmp_path, printing("; ".join([*lines, "git -C 0 show FETCH_HEAD:value; git -C 1 show FETCH_HEAD:value"])))
    assert outcome(farm, tmp_path) == (False, ["two", "two"])
    git(folder, "branch", "topic", git(folder, "commit-tree", "-m", "topic", "HEAD^{tree}"))
    commit(folder, {"value": "four\n"})
    assert farm.build_one(tmp_path)["cached"]
    git(folder, "branch", "--force", "stable", "main")
    assert outcome(farm, tmp_path) == (False, ["two", "four"])


@pytest.mark.parametrize("start", ["https://code.example/team/", "builder@code.example:team/"])
@pytest.mark.parametrize("choice", ["--branch v1", "-b stable", "--branch=main", ""])
def test_a_clone_of_one_commit_depends_on_no_other(farm, library, tmp_path, start, choice):
    folder, url, middle = library
    git(folder, "branch", "stable", middle)
    git(folder, "tag", "light", middle)
    git(folder, "tag", "--annotate", "v3", "--message", "v3")
    clone = f"git clone -q --depth 1 {choice} {{}} a; git -C a for-each-ref; git -C a symbolic-ref -q HEAD || true"
    project = write(tmp_path / "project", printing(clone.format(start + folder.name)))

    def by_hand():
        return tool("bash", "-c", "rm -rf a; " + clone.format(url), cwd=tmp_path, env=environment(tmp_path)).split()

    assert outcome(farm, project) == (False, by_hand())
    elsewhere = git(folder, "commit-tree", "-m", "elsewhere", "HEAD^{tree}")
    git(folder, "branch", "topic", elsewhere)
    git(folder, "tag", "v4", elsewhere)
    assert outcome(farm, project) == (True, by_hand())
    git(folder, "tag", "--annotate", "again", "--message", "again", git(tmp_path / "a", "rev-parse", "HEAD"))
    assert outcome(farm, project) == (False, by_hand())
    for name in ("v1", "stable"):
        git(folder, "branch", "--force", name, elsewhere)
    commit(folder)
    assert outcome(farm, project) == (False, by_hand())


def test_a_job_does_not_join_one_that_fetched_before_it_was_asked_for(farm, library, tmp_path, monkeypatch):
    folder, url, _ = library
    _, gate = farm.host.add_file("")
    reached, opened = threading.Event(), threading.Event()

    def hold_at_gate(handler):
        if gate.endswith(handler.path):
            reached.set()
            opened.wait(60)
        return False

    monkeypatch.setattr(farm.host, "mishap", hold_at_gate)
    try:
        write(tmp_path, printing(f"git clone -q {url} a; curl -sf {gate}; git clone -q {url} b; cat a/value b/value"))
        first = farm.build_one(tmp_path, "--detach")
        assert reached.wait(60)
        commit(folder, {"value": "four\n"})
        second = farm.build_one(tmp_path, "--detach")
    finally:
        opened.set()
    for job, value in [(first, "three"), (second, "four")]:
        farm.run("fetch", job["id"], cwd=tmp_path)
        assert said(tmp_path).split() == [value, value]


DOWNLOADERS = [
    "curl -fsSL {url}",
    "wget -q -O - {url}",
    "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())' {url}",
    "cmake -D URL={url} -P download.cmake; cat downloaded",
]


@pytest.mark.parametrize("start", ["{host.url}/public/files", "https://files.example", "https://disk.example"])
def test_every_downloader(farm, tmp_path, start):
    path, _ = farm.host.add_file("one\n", suffix=" x")
    url = start.format(host=farm.host) + "/" + path.name.replace(" ", "%20") + "?raw=1"
    script = "file(DOWNLOAD ${URL} downloaded TLS_VERIFY ON)"
    write(tmp_path, printing("; ".join(DOWNLOADERS).format(url=url)) | {"download.cmake": script})
    assert [outcome(farm, tmp_path) for _ in "ab"] == [(cached, ["one"] * 4) for cached in (False, True)]
    assert resolved(tmp_path) == [{"uri": url, "digest": {"sha256": sha256(b"one\n")}}]
    path.write_text("two\n")
    assert outcome(farm, tmp_path) == (False, ["two"] * 4)


def test_folders_redirects_and_large_files(farm, tmp_path):
    noise = random.randbytes(20 << 20)
    _, large = farm.host.add_file(noise)
    _, index = farm.host.add_file("listing\n", suffix="/index")
    moved = large.replace("/public/", "/public/to/public/")
    lines = [f"curl -fsL {moved} | sha256sum", f"curl -fs {index.removesuffix('index')}", f"curl -fsI {large}"]
    farm.build(write(tmp_path, printing("; ".join(lines))))
    assert said(tmp_path).startswith(f"{sha256(noise)}  -\nlisting\n") and f"Length: {len(noise)}" in said(tmp_path)


CMAKE = """cmake_minimum_required(VERSION 3.24)
project(app C)
include(FetchContent)
include(ExternalProject)
FetchContent_Declare(cloned GIT_REPOSITORY https://code.example/team/{cloned} GIT_TAG {commit})
FetchContent_MakeAvailable(cloned)
ExternalProject_Add(packed URL https://files.example/{packed} TLS_VERIFY ON URL_HASH SHA256={digest}
    CONFIGURE_COMMAND "" BUILD_COMMAND ${{CMAKE_C_COMPILER}} -c <SOURCE_DIR>/packed.c -o ${{CMAKE_BINARY_DIR}}/packed.o
    BUILD_BYPRODUCTS ${{CMAKE_BINARY_DIR}}/packed.o INSTALL_COMMAND "")
add_executable(app main.c ${{cloned_SOURCE_DIR}}/cloned.c ${{CMAKE_BINARY_DIR}}/packed.o)
add_dependencies(app packed)
install(TARGETS app)
"""


def test_cmake_fetches_and_their_compiles_are_units(farm, tmp_path):
    cloned, _ = farm.host.add({"cloned.c": f"int cloned(void) {{ return 40; }} /* {unique()} */"})
    write(tmp_path, {"packed/packed.c": f"int packed(void) {{ return 2; }} /* {unique()} */"})
    archive = subprocess.run(["tar", "cz", "packed"], cwd=tmp_path, capture_output=True, check=True).stdout
    packed, _ = farm.host.add_file(archive, suffix=".tar.gz")
    pins = {"commit": git(cloned, "rev-parse", "HEAD"), "digest": sha256(archive)}
    main = "int cloned(void), packed(void); int main(void) { return cloned() + packed(); }"
    files = {"CMakeLists.txt": CMAKE.format(cloned=cloned.name, packed=packed.name, **pins), "main.c": main}
    project, arguments = write(tmp_path / "project", files), ["--target=x86-avx512", "--arch=baseline"]
    first = farm.build_one(project, *arguments)
    assert subprocess.run(project / "accelfarm-out/x86-avx512/bin/app").returncode == 42
    assert not first["cached"] and farm.build_one(project, *arguments)["cached"]

    commit(cloned, {"cloned.c": "not the pinned one"})
    moved = farm.build_one(project, *arguments)
    assert not moved["cached"] and moved["units"]["compiled"] == 0 and moved["artifacts"] == first["artifacts"]
    assert moved["units"]["cached"] >= 3
    edited = farm.build_one(write(project, {"main.c": main + f"/* {unique()} */"}), *arguments)
    assert edited["units"]["compiled"] == 1


@pytest.mark.parametrize(
    "line, option",
    [
        ("git clone https://elsewhere.example/a.git", "--allow-git https://elsewhere.example/a.git"),
        ("git clone git@elsewhere.example:a", "--allow-git git@elsewhere.example:a"),
        ("git clone git://elsewhere.example/a", "--allow-git git://elsewhere.example/a"),
        ("git clone {host}/public-not/a", "--allow-git {host}/public-not/a"),
        ("curl -sf 'https://elsewhere.example/a?token=hush'", "--allow-url https://elsewhere.example/a"),
        ("curl -sf https://code.example/team/a.tar", "--allow-url https://code.example/team/a.tar"),
        ("wget -q -t 1 {host}/public-not/files/a", "--allow-url {host}/public-not/files/a"),
        ("curl -sfL {host}/public/to/public-not/files/a", "--allow-url {host}/public-not/files/a"),
    ],
)
def test_a_refusal_names_the_address_and_the_option(farm, tmp_path, line, option):
    job = farm.build_one(write(tmp_path, printing(line.format(host=farm.host.url))), status=1)
    assert option.format(host=farm.host.url) + ", or a shorter prefix" in job["message"]
    assert "hush" not in job["message"]
    assert not [path for path, _, _ in farm.host.requests if path.startswith("/public-not")]


def test_a_failure_that_the_build_shrugs_off_is_never_stale(farm, start_farm, tmp_path, monkeypatch):
    path, url = farm.host.add_file("found")
    write(tmp_path, printing(f"curl -fs {url} || echo without"))
    own = start_farm()
    assert [outcome(own, tmp_path) for _ in "ab"] == [(cached, ["without"]) for cached in (False, True)]
    own.stop()
    own = start_farm(*farm.host.options(), folder=own.folder, backend=own.backend)
    assert outcome(own, tmp_path) == (False, ["found"])
    path.unlink()
    assert [outcome(own, tmp_path) for _ in "ab"] == [(cached, ["without"]) for cached in (False, True)]
    path.write_text("found")
    with monkeypatch.context() as patch:
        patch.setattr(farm.host, "mishap", lambda handler: handler.answer(500) is None)
        assert [outcome(own, tmp_path) for _ in "ab"] == [(False, ["without"])] * 2
    assert outcome(own, tmp_path) == (False, ["found"])
    own.stop()
    own = start_farm(folder=own.folder, backend=own.backend)
    assert outcome(own, tmp_path) == (False, ["without"])


def test_a_commit_that_was_lacking_is_asked_for_again(farm, library, tmp_path):
    folder, url, _ = library
    git(tmp_path, "clone", "--quiet", str(folder), "ahead")
    later = commit(tmp_path / "ahead")
    project = write(tmp_path / "project", printing(f"git init -q; git fetch -q {url} {later} && echo got || echo none"))
    assert outcome(farm, project) == (False, ["none"])
    git(folder, "fetch", "--quiet", str(tmp_path / "ahead"), "main:ahead")
    assert [outcome(farm, project) for _ in "ab"] == [(False, ["got"]), (True, ["got"])]


def test_credentials_stay_with_the_daemon_and_tls_is_checked(start_farm, tmp_path):
    host = GitHost(write(tmp_path / "host", {"empty": ""}), tls=True)
    try:
        (_, repository), (_, file) = host.add({"value": "cloned\n"}, "private"), host.add_file("got\n", "private")
        lines = f"git clone -q {repository} a; cat a/value; curl -fsi {file}; env; cat a/.git/config /etc/gitconfig"
        project = write(tmp_path / "project", printing(lines + "; grep -r '' /accelfarm/plan/fetch $HOME"))
        assert "certificate" in start_farm(*host.options()).build_one(project, status=1)["message"]
        own = start_farm(*host.options(), wrapper=["env", f"GIT_SSL_CAINFO={host.certificate}"])
        job = own.build_one(project)
        assert said(project).startswith("cloned\n") and "\ngot\n" in said(project)
        seen = said(project) + json.dumps(job) + json.dumps(statement(project))
        assert not [secret for secret in (PASSWORD, ENCODED, "PRIVATE KEY") if secret in seen]
    finally:
        host.stop()


def test_namespaces_stay_apart(farm, start_farm, library, tmp_path):
    (_, repository, _), (_, file) = library, farm.host.add_file("of the first")
    _, open_file = farm.host.add_file("for all")
    own = start_farm(*farm.host.options(), f"--allow-url={open_file},namespace=other")
    write(tmp_path, printing(f"git clone -q {repository} a || echo no; curl -fs {file} || echo no"))
    own.run("lock", cwd=tmp_path)
    assert outcome(own, tmp_path) == (False, ["of", "the", "first"])
    own.add_worker("theirs", namespace="other")
    stranger = own.add_key("build", "--namespace=other")
    job = stranger.build_one(tmp_path)
    assert said(tmp_path) == "no\nno\n" and f"--allow-url {file},namespace=other" in job["stderr"]

    # Nor does a lock give a job a blob of its own namespace that the address never sent.
    lock = {"version": 1, "fetches": [{"url": file, "sha256": sha256(b"secret")}]}
    write(tmp_path, printing(f"curl -fs {file}") | {"accelfarm.lock": lock, "uploaded": "secret"})
    message = own.build_one(tmp_path, status=1)["message"]
    assert "accelfarm lock --update" in message and f"has the SHA-256 {sha256(b'of the first')}" in message


OWN_SERVER = """
import http.server, subprocess, sys, threading, urllib.request
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.path.encode() + self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)
    def log_message(self, *_):
        pass
assert subprocess.run(["curl", "-s", "http://localhost:8123/"]).returncode != 0
server = http.server.ThreadingHTTPServer(("", 8123), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for n in range(20):
    for host in ("localhost", "127.0.0.1", "accelfarm"):
        assert urllib.request.urlopen(f"http://{host}:8123/echo", b"x" * 100000).read() == b"/echo" + b"x" * 100000
assert subprocess.check_output(["curl", "-s", "--proxytunnel", "-d", "x", "http://localhost:8123/a"]) == b"/ax"
print("served")
"""


def test_a_job_reaches_its_own_servers(farm, tmp_path):
    refused = "curl -s http://127.0.0.1:8123/ || test $? = 7"
    manifest = printing(
        "python3 own.py; git init -q /tmp/a; git clone -q file:///tmp/a", test=["python3 own.py", refused]
    )
    job = farm.build_one(write(tmp_path, manifest | {"own.py": OWN_SERVER}), "--arch=baseline")
    assert (job["test"], said(tmp_path)) == ("passed", "served\n")
    assert farm.build_one(tmp_path, "--arch=baseline")["cached"]


def test_a_job_sees_nothing_random_and_no_network(farm, tmp_path):
    port = farm.host.server_port
    write(tmp_path, printing(f"env | sort; cat /etc/gitconfig; curl -s --noproxy '*' 127.0.0.1:{port} || echo $?"))
    first, second = (farm.build_one(tmp_path, "--no-cache") for _ in "ab")
    assert first["artifacts"] == second["artifacts"] and said(tmp_path).endswith("\n7\n") and "fetched" not in first


def test_what_is_no_request_ends_only_its_connection(farm, tmp_path):
    path, url = farm.host.add_file("still served")
    _, repository = farm.host.add({})
    post = f"POST {repository}/git-upload-pack HTTP/1.1\r\n"
    requests = ["\0\r\n\r\n", "GET / HTTP/1.1\r\n\r\n", "CONNECT a:b HTTP/1.1\r\n\r\n", "GET " + "a" * 99999]
    requests += [post + "Content-Length: 4\r\n\r\nffff", post + "Content-Length: 99999999999999999999\r\n\r\n"]
    requests += [post + "Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\nab", "GIT / HTTP/1.1\r\n\r\n0001"]
    requests += [post + "Content-Length: 18\r\n\r\n000ewant --all0000", "PUT http://files.example/ HTTP/1.1\r\n\r\n"]
    sender = f"""import contextlib, os, socket
for request in {requests!r}:
    with socket.create_connection(os.environ["http_proxy"][7:].split(":")) as peer, contextlib.suppress(OSError):
        peer.sendall(request.encode())
        peer.shutdown(socket.SHUT_WR)
        assert b"PACK" not in peer.makefile("rb").read()
"""
    farm.build(write(tmp_path, printing(f"python3 send.py; curl -fs {url}") | {"send.py": sender}))
    assert said(tmp_path) == path.read_text()


def test_limits_on_size_and_time(farm, start_farm, tmp_path, monkeypatch):
    def announce_too_much(handler):
        if handler.path.endswith("/huge"):
            handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 5000000000\r\n\r\nstart")
        return handler.path.endswith("/huge")

    monkeypatch.setattr(farm.host, "mishap", announce_too_much)
    own = start_farm("--git-timeout=2", "--no-local-worker", *farm.host.options())
    own.add_worker("small", "--max-disk=4M")
    _, url = farm.host.add_file(bytes(3 << 20))
    limits = {
        f"curl -fs {farm.host.url}/public/files/huge": "more than the limit of 4.0",
        f"curl -fs {farm.host.url}/public/hang": "did not finish in time",
        f"curl -fs -o /dev/null {url}; curl -fs -o /dev/null {url}": "fetched more than its disk limit",
        f"curl -s 'http://elsewhere.example/[0-999]'; curl -fs {url}": "limit of 1000 addresses",
    }
    for line, complaint in limits.items():
        assert complaint in own.build_one(write(tmp_path, printing(line)), status=1)["message"]


def test_progress_shows_while_the_farm_fetches(farm, tmp_path, monkeypatch):
    _, file = farm.host.add_file("")
    folder, url = farm.host.add(printing(f"curl -fs {file}"))
    go_on = {folder.name: threading.Event(), "/files/": threading.Event()}

    def stall(handler):
        if "/files/" in handler.path:
            handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(2 << 20))
        next(event for word, event in go_on.items() if word in handler.path).wait(60)
        return "/files/" in handler.path

    monkeypatch.setattr(farm.host, "mishap", stall)
    with (tmp_path / "log").open("w") as log:
        build = farm.spawn("build", "--git", url, cwd=tmp_path, stderr=log)
    for words, event in zip([f"is fetching {url} (", f"is fetching {file} (2.0"], go_on.values(), strict=True):
        wait_until(lambda words=words: words in (tmp_path / "log").read_text(), 50)
        event.set()
    farm.finish(build)


def test_only_a_worker_with_a_lease_may_fetch(farm):
    _, url = farm.host.add_file("")
    assert Caller(farm).call("POST", "/v1/fetches", {"url": url}).status == 403
    assert "whose lease" in Caller(farm.add_key("worker")).call("POST", "/v1/fetches?lease=0", {"url": url}).detail
    assert not [path for path, _, _ in farm.host.requests if url.endswith(path)]


@pytest.mark.parametrize(
    "rule",
    ["ssh://git@a.example/", "https://a.example/,mirror=a", "https://a.example/?a", "https://a.example/,other=1"],
)
def test_a_bad_rule_is_named(tmp_path, rule):
    command = [BUILD / "accelfarmd", "--state", tmp_path, "--listen=127.0.0.1:0", "--allow-url", rule]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "--allow-url: " in result.stderr
