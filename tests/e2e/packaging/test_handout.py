"""A farm hands out its own programs, and says so to those of another version."""

import json
import os
import platform
import re
import subprocess

import pytest
import yaml
from caching import Token
from harness import BUILD, DEPS, ROOT, Client, Farm, copy_example, environment, tool, unique, write
from protocol import Caller

CLIENT = f"/v1/client/{platform.machine()}"
RELEASE = DEPS / "releases/4991a9f2d8da05fe76d33643a8f9262fdce62869/bin"


@pytest.fixture(scope="module")
def secure(tmp_path_factory, usual_backend):
    own = Farm(tmp_path_factory.mktemp("farm"), "--listen=0.0.0.0:0", "--slots=2", backend=usual_backend())
    yield own
    own.remove()


def printed_command(made):
    return made.stderr.splitlines()[-1].strip()


def install(command, home, status=0):
    result = subprocess.run(["sh", "-c", command], env=environment(home), capture_output=True, text=True, timeout=120)
    assert bool(result.returncode) == bool(status), result.stderr
    return result.stderr if status else home / ".local/bin"


@pytest.mark.parametrize("kind", ["key", "token"])
def test_the_printed_command_installs_a_client_while_the_key_is_good(secure, tmp_path, kind):
    name, home = unique(), tmp_path / "a home"
    made = secure.run(kind, "create", name, "--role=read")
    secret = json.loads(made.stdout)["key"] if kind == "key" else made.stdout.strip()
    command = printed_command(made)
    assert secret not in command
    (home / ".local/libexec").mkdir(parents=True, mode=0o700)
    programs = install(command, home)
    assert os.listdir(programs) == ["accelfarm"] and (home / ".local/libexec").stat().st_mode & 0o777 == 0o700
    assert Client(secure.config, home, programs).json("status")["workers"]

    assert "public key" in install(re.sub(r"sha256//\S+", "sha256//" + "A" * 43 + "=", command), home, status=1)
    assert "404" in install(command.replace("$(uname -m)", "vax"), home, status=1)
    secure.run(kind, "revoke", name)
    assert "401" in install(command, home, status=1)


def test_a_ticket_opens_nothing_else_and_cannot_be_made_up(farm):
    caller = Caller(farm)
    own = caller.call("GET", "/v1/self").json
    ticket = own["install"]["ticket"]

    def get(path, bearer):
        return caller.send("HEAD", path, None, {"Authorization": f"Bearer {bearer}"}).status

    assert get(CLIENT, ticket) == 200 and caller.send("GET", CLIENT).status == 401
    assert [get(path, ticket) for path in ("/v1/status", "/metrics", "/cache/ccache/x", "/v1/keys")] == [401] * 4
    other = Caller(farm.add_key("read")).call("GET", "/v1/self").json
    forged = ticket.replace(own["key"]["public_key"], other["key"]["public_key"])
    for wrong in (forged, ticket[:-1], ticket.partition(".")[0], "ticket_", own["key"]["public_key"]):
        assert get(CLIENT, wrong) == 401


@pytest.mark.slow
def test_a_worker_of_the_release_is_told_how_to_upgrade(secure, tmp_path):
    config = secure.add_key("worker").config
    options = ["--config", config, "--state", tmp_path / "state", "--name=old", "--idle-exit=1"]
    old = subprocess.run([RELEASE / "accelfarm-worker", *options], capture_output=True, text=True, timeout=120)
    (line,) = old.stderr.splitlines()
    assert old.returncode == 1 and "this worker is too old for its farm" in line
    programs = install(line.partition(" run: ")[2], tmp_path)
    assert "working for" in tool(programs / "accelfarm-worker", *options, env=environment(tmp_path))


def test_a_client_that_is_too_new_is_told_how_to_get_the_farms(farm, tmp_path):
    caller, token, newer = Caller(farm), Token(farm, "read"), {"Accelfarm-Protocol": "1000"}
    signed = caller.send("POST", "/v1/jobs", b"?", caller.sign("POST", "/v1/jobs", b"?") | newer)
    # The second call with a token takes the daemon's quick way.
    for reply in (signed, *(token.call("GET", "/v1/cache/entries", **newer) for _ in range(2))):
        assert reply.status == 403 and "this client is too new for its farm" in reply.detail
    assert (install(signed.detail.partition(" run: ")[2], tmp_path) / "accelfarm").exists()
    assert token.call("GET", "/v1/cache/entries").status == 200, "other programs name no protocol"


def test_todays_programs_tell_a_farm_of_the_release(start_farm, tmp_path):
    old = start_farm("--no-local-worker", programs=RELEASE, backend=None)
    said = Client(old.config, tmp_path).run(
        "build", "--target=x86-avx512", cwd=copy_example("saxpy", tmp_path), status=3
    )
    assert len(said.stderr.splitlines()) == 1 and "too new for the farm" in said.stderr
    command = [BUILD / "accelfarm-worker", "--config", old.add_key("worker").config, "--state", tmp_path / "state"]
    worker = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert worker.returncode == 1 and "too new for the farm" in worker.stderr


def snippet(service, job):
    """The shell lines of a job in ci.md, and the condition of each."""
    github, gitlab = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S))
    if service == "gitlab":
        whole = gitlab.get(gitlab[job].get("extends"), {}) | gitlab[job]
        return [(line, None) for line in whole["before_script"] + whole["script"]]
    between_steps = '. "$GITHUB_ENV"; PATH=$(cat "$GITHUB_PATH"):$PATH; '
    return [(between_steps + step["run"], step.get("if")) for step in github["jobs"][job]["steps"] if "run" in step]


def run_on_new_runner(lines, project, home, **variables):
    write(home, {"env": "", "path": ""})
    variables |= {"GITHUB_ENV": str(home / "env"), "GITHUB_PATH": str(home / "path")}
    return tool("bash", "-ec", "\n".join(lines), cwd=project, env=environment(home, **variables))


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_ci_snippets_fill_the_cache_for_a_fork(secure, tmp_path, service):
    """With an npm that only tells whether its cache was there."""
    main, guest = (Token(secure, role, "--scope=main", f"--namespace={service}") for role in ("cache", "guest"))
    write(tmp_path, {"bin/npm": "#!/bin/sh\nls .npm/package || { mkdir .npm && touch .npm/package; }"})
    (tmp_path / "bin/npm").chmod(0o755)
    lock, warm = unique(), []
    for token in (main, guest):
        project = write(tmp_path / token.name, {"package-lock.json": lock})
        env = {name: token.env[name] for name in ("ACCELFARM_URL", "ACCELFARM_TLS_PIN")}
        env |= (
            {"ACCELFARM_TOKEN": token.secret} if service == "github" else {"MAIN_TOKEN": main.secret * (token is main)}
        )
        lines = [
            line.replace("GUEST_TOKEN", guest.secret)
            for line, only in snippet(service, "build")
            if token is main or not only
        ]
        said = run_on_new_runner(lines, project, project / "home", PATH=f"{tmp_path}/bin:/usr/bin:/bin", **env)
        warm.append(".npm/package" in said)
    assert warm == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_ci_snippets_build_with_a_job_and_with_the_launcher(secure, tmp_path, service):
    made = secure.run("key", "create", unique(), "--role=build")
    env = {"ACCELFARM_CONFIG_JSON": made.stdout, "ACCELFARM_INSTALL": printed_command(made), "PATH": "/usr/bin:/bin"}
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nadd_library(app a.c)\ninstall(TARGETS app)\n"
    project = write(tmp_path / "project", {"CMakeLists.txt": lists, "a.c": f"int {unique()};"})
    said = {
        job: run_on_new_runner([line for line, _ in snippet(service, job)], project, tmp_path / job, **env)
        for job in ("job", "launcher")
    }
    assert "IBM S/390" in tool("readelf", "-h", project / "accelfarm-out/s390x/lib/libapp.a")
    assert re.search(r" [1-9]  runs on the farm", said["launcher"]) and (project / "build/libapp.a").exists()
