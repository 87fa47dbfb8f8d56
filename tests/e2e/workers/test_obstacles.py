"""The worker and doctor name what keeps a machine from sandboxing. Each obstacle here is a real one."""

import json
import subprocess

import pytest
from harness import BUILD, ROOT, environment, tool, write

REFUSE = """#include <errno.h>
#include <linux/sched.h>
#include <seccomp.h>
#include <unistd.h>
int main(int count, char **words) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, %s);
    return seccomp_load(filter) || execvp(words[1], words + 1);
}
"""
NEW_USER = "SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1, SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)"


def refusing(folder, rule):
    write(folder, {"refuse.c": REFUSE % rule})
    tool("gcc", "refuse.c", "-lseccomp", "-o", "refuse", cwd=folder)
    return [folder / "refuse"]


def with_no_more(kind):
    """The limits of a user namespace are its own."""
    steps = f'echo 0 > /proc/sys/user/max_{kind}_namespaces && exec setpriv --ambient-caps=-all --inh-caps=-all "$@"'
    return ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-c", steps, "sh"]


def after(steps):
    return ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", f'{steps} && exec "$@"', "sh"]


OBSTACLES = {
    "user.max_user_namespaces=": lambda _: with_no_more("user"),
    "user.max_net_namespaces=": lambda _: with_no_more("net"),
    "seccomp=worker-seccomp.json": lambda folder: refusing(folder, NEW_USER),
    "systempaths=unconfined": lambda _: after("mount --bind /dev/null /proc/uptime"),
    "needs Linux 5.6": lambda folder: refusing(folder, "SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0"),
}


@pytest.mark.parametrize("remedy", OBSTACLES)
def test_worker_and_doctor_name_the_obstacle(farm, tmp_path, remedy):
    wrapper, options = OBSTACLES[remedy](tmp_path), {"env": farm.env, "capture_output": True, "text": True}
    command = [BUILD / "accelfarm-worker", "--config", farm.add_key("worker").config, "--state", tmp_path / "state"]
    worker = subprocess.run([*wrapper, *command], timeout=60, **options)
    assert worker.returncode == 1 and remedy in worker.stderr, worker.stderr
    report = json.loads(tool(*wrapper, farm.program, "doctor", "--json", env=farm.env))
    (check,) = (check for check in report["checks"] if not check["ok"])
    assert check["check"] == "sandbox" and remedy in check["detail"]


def test_the_profile_is_written_for_the_installation_that_asks(tmp_path):
    sources = {f"a b/share/accelfarm/{path.name}": path.read_text() for path in (ROOT / "packaging/apparmor").iterdir()}
    write(tmp_path, sources | {"a b/bin/accelfarm-worker": "", "etc/apparmor.d/abi/4.0": "", "bin/aa-enabled": "false"})
    (tmp_path / "bin/aa-enabled").chmod(0o755)
    command = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--bind",
        tmp_path / "etc",
        "/etc",
        "sh",
        "a b/share/accelfarm/allow-sandbox",
    ]
    tool(*command, cwd=tmp_path, env=environment(tmp_path, PATH=f"{tmp_path}/bin:/usr/bin:/bin"))
    (profile,) = tmp_path.glob("etc/apparmor.d/accelfarm-worker-*")
    assert (
        f'\nprofile {profile.name} "{tmp_path}/a b/bin/accelfarm-worker" flags=(unconfined) {{\n  userns,'
        in profile.read_text()
    )
