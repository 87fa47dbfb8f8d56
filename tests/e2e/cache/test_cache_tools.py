"""The real ccache, sccache, Bazel and Gradle: a second machine gets hits, by the tool's own count."""

import json
import random
import re
import subprocess
from types import SimpleNamespace

import pytest
from caching import MIB, Token, tls_options
from harness import DEPS, Service, environment, processes_with, tool, unique, wait_until, write
from protocol import Caller


@pytest.fixture(params=["direct", "proxy"])
def cache(request, start_farm, tmp_path):
    """Where the tools call, a token that writes main, and one that only reads it."""
    farm = start_farm("--no-local-worker", *(tls_options(tmp_path) if request.param == "proxy" else ()))
    writer, guest = Token(farm, "cache", "--scope", "main"), Token(farm, "guest")
    tokens = {"writer": writer.secret, "guest": guest.secret}
    if request.param == "direct":
        yield SimpleNamespace(url=farm.url, farm=farm, **tokens)
        return
    proxy = Service([guest.program, "proxy", "--listen", "127.0.0.1:0"], tmp_path / "proxy.log", env=writer.env)
    yield SimpleNamespace(url=proxy.greeting.removeprefix("listening on "), farm=farm, **tokens)
    proxy.stop()


def machines(cache, tmp_path, files):
    """Yields the folder and token of a machine that fills the cache, and then of one that starts empty."""
    for name, token in (("first", cache.writer), ("second", cache.guest)):
        yield write(tmp_path / name / "project", files), token, environment(tmp_path / name / "home")


@pytest.mark.parametrize("ccache", ["/usr/bin/ccache", DEPS / "ccache/bin/ccache"], ids=["debian", "4.14"])
def test_ccache(cache, tmp_path, ccache):
    counts, objects = [], set()
    for project, token, env in machines(cache, tmp_path, {"a.c": f"int {unique()};"}):
        env["CCACHE_REMOTE_STORAGE"] = f"{cache.url}/cache/ccache|bearer-token={token}"
        tool(ccache, "gcc", "-c", "a.c", cwd=project, env=env)
        stats = dict(line.split("\t") for line in tool(ccache, "--print-stats", env=env).splitlines())
        counts.append([int(stats[name]) for name in ("cache_miss", "direct_cache_hit", "remote_storage_error")])
        objects.add((project / "a.o").read_bytes())
    assert counts == [[1, 0, 0], [0, 1, 0]] and len(objects) == 1


def test_sccache(cache, tmp_path):
    sccache, counts, objects = DEPS / "sccache/bin/sccache", [], set()
    shared = write(tmp_path / "project", {"a.c": f"int {unique()};"})
    for _, token, env in machines(cache, tmp_path, {}):
        env |= {"SCCACHE_WEBDAV_ENDPOINT": f"{cache.url}/cache/sccache", "SCCACHE_WEBDAV_TOKEN": token}
        env |= {"SCCACHE_SERVER_UDS": f"\\x00{unique()}"}
        try:
            tool(sccache, "gcc", "-c", "a.c", "-o", "a.o", cwd=shared, env=env)
            stats = json.loads(tool(sccache, "--show-stats", "--stats-format=json", env=env))["stats"]
        finally:
            subprocess.run([sccache, "--stop-server"], env=env, capture_output=True)
        counts.append([sum(stats["cache_hits"]["counts"].values()), stats["cache_write_errors"]])
        objects.add((shared / "a.o").read_bytes())
        (shared / "a.o").unlink()
    assert counts == [[0, 0], [1, 0]] and len(objects) == 1


# Stands in for Bazel's own repository, which would download rules.
BAZEL_TOOLS = {
    "MODULE.bazel": 'module(name = "bazel_tools")',
    "tools/BUILD": 'package(default_visibility = ["//visibility:public"])\n'
    'platform(name = "host_platform")\nplatform(name = "internal_platform")',
    "tools/genrule/BUILD": 'exports_files(["genrule-setup.sh"])',
    "tools/genrule/genrule-setup.sh": "set -e",
}
BAZEL_PROJECT = {
    "MODULE.bazel": "",
    "folder.bzl": """
def _folder(ctx):
    out = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run_shell(outputs = [out], command = "mkdir -p {0}/in && echo $RANDOM > {0}/in/file".format(out.path))
    return [DefaultInfo(files = depset([out]))]
folder = rule(implementation = _folder)
""",
    "BUILD": """
load(":folder.bzl", "folder")
folder(name = "folder")
genrule(name = "noise", outs = ["noise.bin"], cmd = "head -c 3000000 /dev/urandom > $@")
""",
}


@pytest.mark.slow
def test_bazel(cache, tmp_path):
    stub, registry = write(tmp_path / "stub", BAZEL_TOOLS), write(tmp_path / "registry", {"empty": ""})
    prefix, logs, outputs = DEPS / "bazel", [], set()
    for project, token, env in machines(cache, tmp_path, BAZEL_PROJECT):
        start = [prefix / "bin/bazel", f"--output_base={project.parent}/base"]
        start += ["--host_jvm_args=-XX:TieredStopAtLevel=1"]
        offline = [f"--registry=file://{registry}", "--lockfile_mode=off", "--incompatible_autoload_externally="]
        offline += [f"--override_repository=bazel_tools={stub}"]
        remote = [f"--remote_cache={cache.url.replace('//', f'//ci:{token}@')}/cache/bazel"]
        env |= {"CONDA_PREFIX": str(prefix), "JAVA_HOME": str(prefix / "lib/jvm")}
        done = subprocess.run(
            [*start, "build", *offline, *remote, "//:all"],
            cwd=project,
            env=env,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        logs.append(re.findall(r"(\d+) remote cache hit", done.stderr))
        outputs.add(tuple((project / "bazel-bin" / name).read_bytes() for name in ("noise.bin", "folder/in/file")))
    assert logs == [[], ["2"]] and len(outputs) == 1


GRADLE_PROJECT = {
    "settings.gradle": """
rootProject.name = 'sample'
buildCache {
    remote(HttpBuildCache) {
        url = System.getenv('CACHE_URL')
        allowInsecureProtocol = true
        push = System.getenv('MAY_SAVE') == 'true'
        credentials {
            username = 'ci'
            password = System.getenv('ACCELFARM_TOKEN')
        }
    }
}
""",
    "build.gradle": """
tasks.register('noise') {
    def out = file('noise.txt')
    outputs.file(out)
    outputs.cacheIf { true }
    doLast { out.text = UUID.randomUUID().toString() }
}
""",
}


@pytest.mark.slow
def test_gradle(cache, tmp_path):
    prefix, hits, outputs, marker = DEPS / "gradle", [], set(), unique()
    for project, token, env in machines(cache, tmp_path, GRADLE_PROJECT):
        env |= {"CACHE_URL": f"{cache.url}/cache/gradle/", "ACCELFARM_TOKEN": token, "GRADLE_USER_HOME": env["HOME"]}
        env |= {"MAY_SAVE": str(token == cache.writer).lower()}
        env |= {"JAVA_HOME": str(prefix / "lib/jvm"), "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
        # Even so it starts a daemon for the one build, which ends a little after it.
        once = ["--no-daemon", f"-Dorg.gradle.jvmargs=-D{marker}"]
        log = tool(prefix / "bin/gradle", *once, "--build-cache", "noise", cwd=project, env=env)
        wait_until(lambda: not processes_with(marker))
        hits.append("1 from cache" in log)
        outputs.add((project / "noise.txt").read_text())
    assert hits == [False, True] and len(outputs) == 1


def test_plain_requests_pass_unchanged(cache):
    caller, body = Caller(cache.farm), random.randbytes(3 * MIB)
    caller.scheme, _, caller.host = cache.url.partition("://")
    headers = {"Authorization": f"Bearer {cache.writer}"}
    assert caller.send("PUT", "/cache/ccache/k", iter([body[:9], body[9:]]), headers).status == 201
    assert caller.send("GET", "/cache/ccache/k", None, headers).body == body
    assert caller.send("HEAD", "/cache/ccache/k", None, headers).headers["Content-Length"] == str(len(body))
    assert "no token" in caller.send("GET", "/cache/ccache/k").detail
    assert caller.send("GET", "/v1/status", None, headers).status == (200 if cache.url == cache.farm.url else 404)


def test_the_proxy_trusts_only_the_pinned_farm(start_farm, tmp_path):
    farm = start_farm("--no-local-worker", *tls_options(tmp_path))
    env = Token(farm, "guest").env | {"ACCELFARM_TLS_PIN": "sha256//" + "A" * 43 + "="}
    proxy, caller = Service([farm.program, "proxy", "--listen=127.0.0.1:0"], tmp_path / "log", env=env), Caller(farm)
    try:
        caller.scheme, caller.host = "http", proxy.greeting.rpartition("/")[2]
        assert caller.send("GET", "/cache/gradle/k").status == 502
        assert "cannot listen" in farm.run("proxy", "--listen", caller.host, status=2).stderr
    finally:
        proxy.stop()
    assert "certificate" in proxy.log.read_text()
