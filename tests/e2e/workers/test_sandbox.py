"""What a job cannot do."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, script, tool, unique, write
from protocol import Caller, FakeWorker, folder_blob, sha256


def output_of(farm, folder, *steps):
    farm.build(write(folder, {"accelfarm.json": script(*(f"({step}) >> $PREFIX/out 2>&1 || true" for step in steps))}))
    return (folder / "accelfarm-out/x86-avx512/out").read_text(errors="replace")


def check_confinement(farm, folder):
    port = farm.url.rpartition(":")[2]
    seen = output_of(
        farm,
        folder,
        f"cat {farm.state}/client.json {farm.state}/worker.json {farm.state}/worker/id",
        "cat /proc/*/environ | tr '\\0' '\\n'",
        f"exec 3<>/dev/tcp/127.0.0.1/{port} && echo connected",
        "for f in /x /usr/x /etc/x /dev/x /accelfarm/plan/x; do touch $f 2>/dev/null && echo wrote $f; done",
        "unshare -U true && echo nested",
        "id -un; hostname; ls /proc/self/fd | xargs",
    )
    assert seen.count("No such file or directory") == 3 and "Connection refused" in seen
    assert not any(word in seen for word in ("farm_key", "FARM_SECRET", "connected", "wrote", "nested"))
    assert seen.endswith("builder\naccelfarm\n0 1 2 3\n")


def test_job_is_confined(farm, tmp_path):
    check_confinement(farm, tmp_path)


I386 = r"""
static int call(int number, int a, int b, int c)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
    return number;
}

void _start(void)
{
    enum { EXIT = 1, WRITE = 4, KEYCTL = 288, SOCKET = 359, SOCKETCALL = 102, ENOSYS = 38, EAFNOSUPPORT = 97 };
    int vsock[] = {40, 1, 0};
    char verdicts[] = {'0' + (call(KEYCTL, -1, 0, 0) == -ENOSYS), '0' + (call(SOCKET, 40, 1, 0) == -EAFNOSUPPORT),
                       '0' + (call(SOCKETCALL, 1, (int)vsock, 0) == -EAFNOSUPPORT), '0' + (call(SOCKET, 1, 1, 0) >= 0)};
    call(WRITE, 1, (int)verdicts, sizeof verdicts);
    call(EXIT, 0, 0, 0);
}
"""


def test_i386_program_runs_under_the_same_rules(farm, tmp_path):
    write(tmp_path, {"a.c": I386})
    assert output_of(farm, tmp_path, "/usr/bin/gcc -m32 -nostdlib -static -fno-pie -O0 a.c -o a && ./a") == "1111"


def test_ordinary_user_runs_a_farm(start_farm):
    user = pwd.getpwnam("daemon") if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("bin", "home", "project"):
            (folder / part).mkdir()
        for program in BUILD.glob("accelfarm*"):
            if program.is_file():
                shutil.copy(program, folder / "bin")
        for path in [folder, *folder.iterdir()] if user else []:
            os.chown(path, user.pw_uid, user.pw_gid)
        identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
        farm = start_farm(folder=folder, programs=folder / "bin", **identity)
        try:
            check_confinement(farm, folder / "project")
            greedy = script("mkdir -p d/d; chmod 0 d/d d", "head -c 1G /dev/zero | tail -n 1", memory="64M")
            job = farm.build_one(write(folder / "project", {"accelfarm.json": greedy}), status=1)
            assert "memory limit" in job["message"]
        finally:
            farm.stop()
        assert list((farm.state / "worker/work").iterdir()) == []
        farm.daemon.log = Path(os.devnull)


def test_state_below_a_toolchain_stays_hidden(start_farm, tmp_path):
    write(tmp_path, {"gcc/bin/gcc": '#!/bin/sh\nexec /usr/bin/gcc "$@"\n', "gcc/public": "visible\n"})
    (tmp_path / "gcc/bin/gcc").chmod(0o755)
    (tmp_path / "gcc/state").mkdir(mode=0o755)
    farm = start_farm("--toolchain", f"x86-avx512={tmp_path}/gcc", "--state", tmp_path / "gcc/state")
    farm.env["ACCELFARM_CONFIG"] = str(tmp_path / "gcc/state/client.json")
    assert (
        output_of(farm, tmp_path / "project", f"cat {tmp_path}/gcc/public; ls -A {tmp_path}/gcc/state") == "visible\n"
    )


@pytest.mark.parametrize("name", ["..", ".", "", "a/b", "/etc"])
def test_tree_cannot_name_a_file_outside(farm, name):
    caller = Caller(farm)
    tree = caller.put(folder_blob(("file", name, caller.put(b"x"))))
    reply = caller.call("POST", "/v1/jobs", {"target": "s390x", "source": {"tree": tree}, "manifest": {}})
    assert reply.status == 400 and "no name within a folder" in reply.detail


def test_tree_cannot_write_through_its_own_link(farm, tmp_path):
    caller = Caller(farm)
    inner = caller.put(folder_blob(("file", "planted", caller.put(b"x"))))
    tree = caller.put(folder_blob(("link", "a", tmp_path), ("dir", "a", inner)))
    reply = caller.call("POST", "/v1/jobs", {"target": "s390x", "source": {"tree": tree}})
    assert reply.status == 400 and "twice" in reply.detail


def test_output_link_cannot_read_the_workers_files(farm, tmp_path):
    for target in (farm.state / "client.json", "../../../../client.json"):
        job = farm.build_one(write(tmp_path, {"accelfarm.json": script(f"ln -s {target} $PREFIX/loot")}), status=1)
        assert "link that leaves" in job["message"] and not job["artifacts"]
    through = script(f"ln -s {farm.state} $SRC/d; ln -s $SRC/d/client.json $PREFIX/loot")
    assert not farm.build_one(write(tmp_path, {"accelfarm.json": through}), status=1)["artifacts"]


def test_links_among_outputs_survive(farm, tmp_path):
    steps = "cd $PREFIX; mkdir lib; echo so > lib/z.1; ln -s z.1 lib/z; ln -s $PREFIX/lib lib64; ln -s $SRC/doc doc"
    farm.build(write(tmp_path, {"accelfarm.json": script(steps), "doc": "text"}))
    out = tmp_path / "accelfarm-out/x86-avx512"
    assert (os.readlink(out / "lib/z"), os.readlink(out / "lib64")) == ("z.1", "lib")
    assert not (out / "doc").is_symlink() and (out / "doc").read_text() == "text"


def test_worker_cannot_report_a_path_outside(farm, tmp_path):
    namespace = unique()
    worker = FakeWorker(farm.add_key("worker", "--namespace", namespace))
    user = farm.add_key("build", "--namespace", namespace)
    user.build(write(tmp_path, {"accelfarm.json": script("true")}), "--detach")
    lease, file = worker.lease(), {"sha256": worker.put(b"x"), "size": 1}
    for artifacts in (
        [file | {"path": "../x"}],
        [file | {"path": "/x"}],
        [file | {"path": "l", "link": "../.."}],
        [file | {"path": "l", "link": "."}, file | {"path": "l/x"}],
    ):
        assert worker.finish(lease, artifacts).status == 400
    assert worker.finish(lease, [file | {"path": "x", "sha256": sha256(b"never sent")}]).status == 409
    assert FakeWorker(farm.add_key("worker", "--namespace", namespace)).finish(lease, []).status == 410
    assert worker.finish(lease, [file | {"path": "x"}]).status == 200


def test_artifact_is_not_written_through_a_local_link(farm, tmp_path):
    project = write(tmp_path / "project", {"accelfarm.json": script("mkdir $PREFIX/lib; echo x > $PREFIX/lib/x")})
    (project / "accelfarm-out/x86-avx512").mkdir(parents=True)
    (project / "accelfarm-out/x86-avx512/lib").symlink_to(tmp_path)
    assert "leads through a link" in farm.run("build", cwd=project, status=2).stderr
    assert not (tmp_path / "x").exists()


def test_the_check_passes_with_few_files_open():
    assert "can be a worker" in tool(BUILD / "accelfarm-worker", "--check")


def test_worker_that_cannot_sandbox_refuses_to_start(farm, tmp_path):
    command = [BUILD / "accelfarm-worker", "--config", farm.add_key("worker").config, "--state", tmp_path]
    result = subprocess.run(command, env=farm.env | {"PATH": "/nowhere"}, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "Install bubblewrap" in result.stderr
