"""Installs the Debian packages on a new system, and boots it, so that systemd runs the units. It takes root."""

import shutil

import pytest
from harness import copy_example, tool, unique, write
from packages import debian_packages, debian_tree

NSPAWN = ["systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--console=pipe"]

CHECK_UNIT = """[Unit]
After=accelfarmd.service
SuccessAction=poweroff
FailureAction=poweroff

[Service]
Type=oneshot
ExecStart=/bin/bash -ex /root/check.sh
StandardOutput=file:/root/check.log
TimeoutStartSec=500

[Install]
WantedBy=multi-user.target
"""

# What docs/install.md tells an admin to do, and then a job, a compile and a fetch with git.
CHECK = """
trap 'journalctl --no-pager --unit="accelfarm*"' EXIT
# A real machine's /proc is not partly covered, as a container's is.
mount -t proc proc /proc
export HOME=/root ACCELFARM_CONFIG=/var/lib/accelfarm/client.json ACCELFARM_FALLBACK=off
until accelfarm status; do sleep 1; done
(umask 077; accelfarm key create here --role worker >/etc/accelfarm/worker.json)
systemctl start accelfarm-worker
until accelfarm targets | grep x86-avx512; do systemctl is-active accelfarm-worker; sleep 1; done

cd /srv/saxpy
accelfarm build --target x86-avx512 --out /root/out
accelfarm gcc -Iinclude -c src/saxpy.c -o /root/saxpy.o
git init --quiet && git add . && git -c user.name=test -c user.email=test@example.org commit --quiet --message=first
chown -R _accelfarm .
accelfarm build --git file:///srv/saxpy --target x86-avx512 --out /root/out-of-git
systemctl stop accelfarm-worker accelfarmd
systemctl show --property=User,Result,NRestarts accelfarmd accelfarm-worker >/root/ends
"""


@pytest.mark.slow
def test_services_run_a_farm(tmp_path, tmp_path_factory):
    root = tmp_path / "root"
    root.mkdir()
    tool("tar", "-xf", debian_tree(tmp_path_factory), "-C", root)
    for package in debian_packages(tmp_path_factory).glob("*.deb"):
        shutil.copy(package, root / "srv")
    copy_example("saxpy", root / "srv")
    write(root, {"etc/systemd/system/check.service": CHECK_UNIT, "root/check.sh": CHECK})
    install = (
        "apt-get update && apt-get install --yes --no-install-recommends systemd /srv/*.deb && systemctl enable check"
        " && echo ACCELFARMD_OPTIONS='--allow-git file:///srv' >>/etc/default/accelfarmd"
    )
    nspawn = [*NSPAWN, f"--directory={root}", f"--machine={unique()[:16]}"]
    tool(*nspawn, "--setenv=DEBIAN_FRONTEND=noninteractive", "sh", "-c", install, input="")
    tool(*nspawn, "--private-network", "--boot", input="")

    assert (root / "root/ends").exists(), (root / "root/check.log").read_text()
    ends = [set(lines.split()) for lines in (root / "root/ends").read_text().split("\n\n")]
    assert ends == [{f"User={user}", "Result=success", "NRestarts=0"} for user in ("_accelfarm", "_accelfarm-worker")]
    for built in ("out/x86-avx512/libsaxpy.a", "out-of-git/x86-avx512/libsaxpy.a", "saxpy.o"):
        assert " T saxpy" in tool("nm", root / "root" / built)
