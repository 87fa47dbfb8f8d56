"""Who gets in: signatures, keys, roles and namespaces."""

import json
import os
import random
import socket
from pathlib import Path

import pytest
from harness import DEPS, Client, script, tool, unique, wait_until, write
from protocol import Caller, sha256


def test_independent_client_submits_a_job(farm):
    symbol = unique()
    client = Path(__file__).parents[1] / "helpers/independent_client.cjs"
    modules = {"NODE_PATH": str(DEPS / "node/node_modules")}
    job = json.loads(tool("node", client, farm.config, f"int {symbol} = 1;", env=os.environ | modules))
    assert job["state"] == "succeeded"
    (artifact,) = job["artifacts"]
    archive = Caller(farm).call("GET", f"/v1/blobs/{artifact['sha256']}").body
    assert artifact["path"] == "liba.a" and sha256(archive) == artifact["sha256"] and symbol.encode() in archive


def test_only_health_is_open(farm):
    caller = Caller(farm)
    assert caller.send("GET", "/healthz").body == b"ok\n"
    for method, target in [("GET", "/v1/status"), ("GET", "/v1/jobs"), ("POST", "/v1/jobs"), ("GET", "/v1/keys")]:
        reply = caller.send(method, target)
        assert reply.status == 401 and "signature" in reply.detail


@pytest.mark.parametrize("size", [10, 500_000])
def test_altered_body_is_refused(farm, size):
    caller, signed, sent = Caller(farm), random.randbytes(size), random.randbytes(size)
    target = f"/v1/blobs/{sha256(sent)}"
    reply = caller.send("PUT", target, sent, caller.sign("PUT", target, signed))
    assert reply.status == 401 and "altered" in reply.detail
    assert caller.call("GET", target).status == 404


def test_altered_target_is_refused(farm):
    caller = Caller(farm)
    for target in ["/v1/keys?limit=1", "/v1/jobs?limit=2", "/v1/jobs"]:
        assert caller.send("GET", target, headers=caller.sign("GET", "/v1/jobs?limit=1")).status == 401


@pytest.mark.parametrize("part", ["@method", "@path", "@query", "@authority", "content-digest"])
def test_signature_must_cover(farm, part):
    reply = Caller(farm).call("POST", "/v1/blobs/missing", {"digests": []}, omit=[part])
    assert reply.status == 401 and part in reply.detail


def test_replay_is_refused_even_after_a_crash(start_farm):
    farm = start_farm("--no-local-worker")
    caller = Caller(farm)
    headers = caller.sign("GET", "/v1/status")
    assert caller.send("GET", "/v1/status", headers=headers).status == 200
    assert "replay" in caller.send("GET", "/v1/status", headers=headers).detail
    for end in (farm.daemon.kill, farm.daemon.stop):
        end()
        farm.daemon.start()
        reply = caller.send("GET", "/v1/status", headers=headers)
        assert reply.status == 401 and "replay" in reply.detail


def test_replay_is_refused_after_many_other_requests(farm):
    caller = Caller(farm)
    headers = caller.sign("GET", "/v1/jobs/none")
    assert caller.send("GET", "/v1/jobs/none", headers=headers).status == 404
    for _ in range(520):
        caller.call("GET", "/v1/jobs/none")
    assert "replay" in caller.send("GET", "/v1/jobs/none", headers=headers).detail


@pytest.mark.parametrize(("skew", "word"), [(-3600, "behind"), (3600, "ahead of")])
def test_wrong_clock_is_named(farm, skew, word):
    reply = Caller(farm).call("GET", "/v1/status", skew=skew)
    assert reply.status == 401 and f"{word} the farm's clock" in reply.detail


def test_expired_signature_is_refused(farm):
    assert "expired" in Caller(farm).call("GET", "/v1/status", extra=";expires=1").detail


def test_expired_and_revoked_keys_are_refused(farm):
    brief, lasting = farm.add_key("read", "--expires", "1s"), farm.add_key("read", "--expires", "30d")
    lasting.run("status")
    farm.run("key", "revoke", lasting.name)
    assert "was revoked" in lasting.run("status", status=3).stderr
    wait_until(lambda: "expired" in brief.run("status", status=None).stderr)
    assert next(key for key in farm.json("key", "list")["keys"] if key["name"] == lasting.name)["revoked"]


@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        ("guest", []),
        ("read", ["status"]),
        ("cache", ["status", "upload"]),
        ("build", ["status", "upload", "submit"]),
        ("worker", ["upload", "lease"]),
        ("admin", ["status", "upload", "submit", "keys"]),
    ],
)
def test_roles(farm, role, allowed):
    caller = Caller(farm.add_key(role))
    replies = {
        "status": caller.call("GET", "/v1/status"),
        "upload": caller.call("PUT", f"/v1/blobs/{sha256(b'x')}", b"x"),
        "submit": caller.call("POST", "/v1/jobs", {}),
        "lease": caller.call("POST", "/v1/workers/w/lease"),
        "keys": caller.call("GET", "/v1/keys"),
    }
    assert [name for name, reply in replies.items() if reply.status != 403] == allowed


def test_namespaces_share_nothing(farm, tmp_path):
    project = write(tmp_path, {"accelfarm.json": script("echo $UNIQUE > $PREFIX/a")})
    job = farm.build_one(project)
    stranger = farm.add_key("admin", "--namespace", unique())
    caller, digest = Caller(stranger), job["artifacts"][0]["sha256"]
    assert caller.call("GET", f"/v1/blobs/{digest}").status == 404
    assert caller.call("POST", "/v1/blobs/fetch", {"digests": [digest]}).status == 409
    assert caller.call("POST", "/v1/blobs/missing", {"digests": [digest]}).json == {"missing": [digest]}
    assert caller.call("GET", f"/v1/jobs/{job['id']}").status == 404
    assert stranger.json("jobs") == {"jobs": []}
    assert "no worker offers" in stranger.run("build", cwd=project, status=3).stderr
    assert [key["name"] for key in stranger.json("key", "list")["keys"]] == [stranger.name]
    stranger.run("key", "create", "x", "--role", "admin", "--namespace", "default", status=3)
    stranger.run("key", "revoke", "owner", "--namespace", "default", status=3)


def test_generated_key_never_leaves_its_owner(farm, tmp_path):
    user, own = Client("unset", tmp_path / "home"), {"ACCELFARM_CONFIG": None}
    public = user.run("key", "generate").stdout.strip()
    invitation = farm.run("key", "add", unique(), public, "--role", "build").stdout
    assert "key" not in json.loads(invitation)
    user.run("login", "-", stdin=invitation, env=own)
    assert user.json("doctor", env=own)["ok"]
    assert (tmp_path / "home/.config/accelfarm/client.json").stat().st_mode & 0o777 == 0o600


def test_login_checks_first_and_keeps_the_earlier_key(farm, tmp_path):
    user, first, second = Client("unset", tmp_path / "home"), farm.add_key("read"), farm.add_key("read")
    user.run("login", first.config)
    user.run("login", second.config)
    farm.run("key", "revoke", first.name)
    user.run("login", first.config, status=3)
    keys = [json.loads(path.read_text())["key"] for path in sorted((tmp_path / "home/.config/accelfarm").iterdir())]
    assert keys == [json.loads(client.config.read_text())["key"] for client in (second, first)]


def test_damaged_config_does_not_print_the_key(farm):
    text = farm.config.read_text()
    key = json.loads(text)["key"]
    assert farm.json("status", env={"ACCELFARM_CONFIG": "/nowhere", "ACCELFARM_CONFIG_JSON": text})["workers"]
    result = farm.run("status", env={"ACCELFARM_CONFIG_JSON": text.replace(f'"{key}"', f'"{key[:9]}\n')}, status=2)
    assert "ACCELFARM_CONFIG_JSON:3" in result.stderr and key[:9] not in result.stderr


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ("Content-Length: 2\r\nContent-Length: 3", 400),
        ("Content-Length: 2\r\nTransfer-Encoding: chunked", 400),
        ("Content-Length: 999999999999", 413),
    ],
)
def test_bad_framing_is_refused_before_the_body(farm, headers, status):
    host, port = Caller(farm).host.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(f"POST /v1/jobs HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n".encode())
        assert connection.recv(100).startswith(f"HTTP/1.1 {status} ".encode())
