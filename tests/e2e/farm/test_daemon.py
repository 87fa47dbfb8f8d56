"""Starting the daemon: its settings, its state and TLS."""

import json
import subprocess

import pytest
from caching import tls_options
from harness import BUILD, Client, Service, environment, script, write


def refusal(tmp_path, *arguments):
    command = [BUILD / "accelfarmd", "--listen", "127.0.0.1:0", *arguments]
    result = subprocess.run(command, env=environment(tmp_path / "home"), capture_output=True, text=True, timeout=120)
    assert result.stdout == ""
    return result.returncode, result.stderr


def test_client_finds_the_default_state_and_flags_beat_the_file(tmp_path):
    write(tmp_path, {"farm.json": {"listen": "nonsense", "no-local-worker": True}})
    command = [BUILD / "accelfarmd", "--config", tmp_path / "farm.json", "--listen", "127.0.0.1:0"]
    daemon = Service(command, tmp_path / "log", env=environment(tmp_path / "home"))
    try:
        assert Client("unset", tmp_path / "home").json("status", env={"ACCELFARM_CONFIG": None})["workers"] == []
        state = tmp_path / "home/.local/state/accelfarm"
        assert not any(path.stat().st_mode & 0o077 for path in [state, *state.iterdir()])
        assert "already running" in refusal(tmp_path)[1]
    finally:
        daemon.stop()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--toolchain", "cdua=/usr"], "did you mean 'cuda'"),
        (["--toolchain", "xpu=/usr"], "has no bin/xpu2-elfconv"),
        (["--toolchain", "cuda=/"], "every job could read"),
        (["--slots", "0"], "--slots takes a whole number"),
        (["--listen", "7440"], "HOST:PORT"),
    ],
)
def test_bad_settings(tmp_path, arguments, message):
    status, text = refusal(tmp_path, *arguments)
    assert status == 2 and message in text


def test_broken_toolchain_is_not_offered(tmp_path):
    write(tmp_path, {"gcc/bin/s390x-linux-gnu-gcc": "#!/bin/sh\necho licence expired >&2; exit 1\n"})
    (tmp_path / "gcc/bin/s390x-linux-gnu-gcc").chmod(0o755)
    status, text = refusal(tmp_path, "--toolchain", f"s390x={tmp_path}/gcc")
    assert status == 2 and "licence expired" in text


def test_keys_survive_a_restart_and_a_lost_owner_key_is_replaced(start_farm):
    farm = start_farm("--no-local-worker", backend=None)
    reader, before = farm.add_key("read"), farm.config.read_text()
    for lose in (False, True):
        farm.daemon.stop()
        if lose:
            farm.config.unlink()
        farm.daemon.start()
        assert (farm.config.read_text() == before) != lose
        assert reader.json("status")["queue"]["queued"] == 0 and farm.json("key", "list")["keys"]
    assert "revoked" in farm.run("status", env={"ACCELFARM_CONFIG_JSON": before}, status=3).stderr


def test_given_certificate_is_pinned(start_farm, tmp_path):
    farm = start_farm(*tls_options(tmp_path))
    user = farm.add_key("build")
    project = write(tmp_path / "project", {"accelfarm.json": script("head -c 6M /dev/urandom > $PREFIX/a")})
    assert farm.url.startswith("https://") and user.build_one(project)["artifacts"][0]["size"] == 6 << 20
    other = json.loads(user.config.read_text()) | {"tls_pin": "sha256//" + "A" * 43 + "="}
    assert "certificate" in user.run("status", env={"ACCELFARM_CONFIG_JSON": json.dumps(other)}, status=3).stderr


def test_other_addresses_get_tls_by_themselves(start_farm):
    farm = start_farm("--no-local-worker", "--listen", "0.0.0.0:0", "--public-url", "https://farm.example:7440")
    assert farm.url.startswith("https://127.0.0.1:") and farm.json("status")["workers"] == []
    config = json.loads(farm.add_key("read").config.read_text())
    assert config["url"] == "https://farm.example:7440" and config["tls_pin"].startswith("sha256//")
