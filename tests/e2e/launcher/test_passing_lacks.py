"""A compile outlasts the loss of its agent, its cache folder or, for a while, its farm."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from compiling import Desk
from harness import processes_with, unique, wait_until

BUILD = "ls *.c | xargs -P 20 -n 1 $A gcc -c"


def many_sources(desk, count=20):
    return desk.write({f"f{n}.c": f"int {unique()};" for n in range(count)})


def start(desk, command, **env):
    return subprocess.Popen(
        ["bash", "-ec", command], cwd=desk.folder, env=desk.env | env, stderr=subprocess.PIPE, text=True
    )


def agents_of(desk):
    setting = f"ACCELFARM_CACHE_DIR={desk.env['ACCELFARM_CACHE_DIR']}\0".encode()
    for pid in processes_with("--serve-launchers"):
        try:
            if setting in Path(f"/proc/{pid}/environ").read_bytes():
                yield pid
        except OSError:
            continue


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_agent_is_killed(desk, how):
    build = start(many_sources(desk), BUILD)
    wait_until(lambda: list(desk.folder.glob("*.o")))
    killed = list(agents_of(desk))
    for pid in killed:
        os.kill(pid, how)
    assert desk.farm.finish(build).stderr == "" and killed
    assert len(list(desk.folder.glob("*.o"))) == 20 and "local_runs" not in desk.outcomes()


def test_cache_folder_is_deleted_again_and_again(desk):
    build = start(many_sources(desk), BUILD, ACCELFARM_TOOLCHAIN="farm", TMPDIR=str(desk.base))
    while build.poll() is None:
        desk.sh("rm -rf $ACCELFARM_CACHE_DIR; sleep 0.05", status=None)
    assert desk.farm.finish(build).stderr == "" and len(list(desk.folder.glob("*.o"))) == 20


@pytest.mark.parametrize("mount", [["--size", "65536", "--tmpfs"], ["--ro-bind", "/usr/include"]])
def test_cache_folder_is_full_or_unwritable(desk, mount):
    desk.write({"a.c": f"char {unique()}[500000] = {{1}};"})
    (desk.base / "cache").mkdir()
    desk.wrapper = ["bwrap", "--dev-bind", "/", "/", *mount, desk.env["ACCELFARM_CACHE_DIR"]]
    result = desk.compare("$L gcc -c a.c -o out/a.o", ACCELFARM_TOOLCHAIN="farm", TMPDIR=str(desk.base))
    assert result[0] == 0


def test_another_users_temporary_folder_is_not_used(desk):
    planted = desk.base / f"accelfarm-{os.geteuid()}"
    planted.mkdir(mode=0o700)
    os.chown(planted, 12345, -1)
    desk.wrapper = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/dev/shm"]
    desk.write({"a.c": ""}).sh("$A gcc -c a.c", ACCELFARM_CACHE_DIR="/proc/none", TMPDIR=str(desk.base))
    assert not list(planted.iterdir())


def test_corrected_proxy_variable_counts_at_once(start_farm, tmp_path):
    farm = start_farm("--slots", "1")
    # curl takes this for loopback, and the client does not, so a proxy applies to it.
    config = tmp_path / "client.json"
    config.write_text(farm.config.read_text().replace("127.0.0.1", "farm.localhost"))
    desk = Desk(farm, tmp_path, ACCELFARM_CONFIG=str(config), ACCELFARM_FALLBACK="").write({"a.c": "", "b.c": ""})
    assert "proxy" in desk.sh("$A gcc -c a.c", http_proxy="http://127.0.0.1:1").stderr
    desk.sh("$A gcc -c b.c")
    assert desk.outcomes() == {"local_runs": 1, "farm_runs": 1}


@pytest.mark.parametrize("dial_in", [False, True])
def test_farm_restarts(start_farm, tmp_path, dial_in):
    farm = start_farm(*(["--no-local-worker"] if dial_in else ["--slots", "1"]))
    if dial_in:
        farm.add_worker("far", "--slots", "1")
    desk = Desk(farm, tmp_path / "a", ACCELFARM_TOOLCHAIN="farm")
    under_way = start(desk, "$A run --no-cache -t s390x -- sleep 2")
    wait_until(lambda: farm.json("status")["queue"]["running"])
    farm.daemon.stop()
    if dial_in:
        farm.sql("UPDATE workers SET seen_at = seen_at - 600000000")
    newcomer = many_sources(Desk(farm, tmp_path / "b", ACCELFARM_TOOLCHAIN="farm"), 4)
    begun_meanwhile = start(newcomer, BUILD)
    farm.daemon.start()
    farm.finish(under_way)
    farm.finish(begun_meanwhile)
    assert newcomer.outcomes() == {"farm_runs": 4}
