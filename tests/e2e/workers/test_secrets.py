"""Keys and passwords that lie within a job's view are hidden from it."""

import os
import shutil
from pathlib import Path

import pytest
from caching import tls_options
from compiling import Desk
from harness import Service, script, wait_until, with_folder_at, write
from holding import HELD, release

NOBODY = 65534


@pytest.fixture
def prefix(tmp_path):
    return write(tmp_path / "prefix", {"include/a.h": "public", "etc/settings": "public"})


def readable(farm, folder, top):
    """The names of the files below `top` in which a job finds anything."""
    farm.build(write(folder / "project", {"accelfarm.json": script(f"grep -Rsl . {top} > $PREFIX/found || true")}))
    found = (folder / "project/accelfarm-out/x86-avx512/found").read_text().split()
    return {str(Path(path).relative_to(top)) for path in found}


def test_daemons_secrets_in_a_prefix(start_farm, tmp_path, prefix):
    names = ("etc/git", "etc/ssh", "etc/pgpass", "aws", "linked", "closed/git")
    write(prefix, dict.fromkeys(names, "user:secret") | {"etc/daemon.json": {}, "closed/beside": "private"})
    (prefix / "closed").chmod(0o700)
    (tmp_path / "link").symlink_to(prefix / "linked")
    (prefix / "include/copy").hardlink_to(prefix / "etc/git")
    tls = tls_options(prefix / "etc")
    (prefix / "etc/key.pem").chmod(0o644)
    write(prefix, {"mirrors/source": "private"})
    (tmp_path / "farm/state").mkdir(parents=True)
    (tmp_path / "farm/state/git").symlink_to(prefix / "mirrors")
    rules = [
        f"https://a.invalid,credentials={prefix}/etc/git",
        "ssh://b.invalid,credentials=prefix/etc/ssh",
        f"https://c.invalid,credentials={tmp_path}/link",
        f"https://d.invalid,credentials={prefix}/closed/git",
    ]
    farm = start_farm(
        *(f"--toolchain=x86-avx512=/usr,prefix={prefix}", f"--config={prefix}/etc/daemon.json", *tls),
        *(f"--allow-git={rule}" for rule in rules),
        wrapper=["env", "-C", tmp_path, f"PGPASSFILE={prefix}/etc/pgpass", f"AWS_SHARED_CREDENTIALS_FILE={prefix}/aws"],
        folder=tmp_path / "farm",
    )
    assert readable(farm, tmp_path, prefix) == {"include/a.h", "etc/settings", "etc/cert.pem"}
    # The second folder is the caller's and the farm's at once, so the sandbox puts it together from its entries.
    desk = Desk(farm, tmp_path)
    desk.wrapper = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", prefix]
    paths = " ".join(f"{prefix}/{name}" for name in (*names, "closed/beside", "include/copy", "etc/settings"))
    for here in (tmp_path / "here", prefix / "closed/here"):
        command = f"mkdir -p {here}; cd {here}; touch own; $A run -t x86-avx512 -- cat {paths}"
        assert desk.sh(command, status=1).stdout == "public"
    assert desk.sh(f"cd {prefix}; echo own > aws; $A run -t x86-avx512 -- cat aws").stdout == "own\n"


def test_file_that_the_databases_address_names(start_farm, tmp_path, prefix, postgres):
    write(prefix, {"etc/pgpass": "*:*:*:*:secret", "etc/client.key": "secret"})
    database = f"--database={postgres.new_database()}?passfile={prefix}/etc/pgpass&sslkey={prefix}/etc/client.key"
    farm = start_farm(f"--toolchain=x86-avx512=/usr,prefix={prefix}", database, backend=None)
    assert readable(farm, tmp_path, prefix) == {"include/a.h", "etc/settings"}


def test_workers_key_and_its_users_private_files_in_usr(start_farm, tmp_path, prefix):
    farm, place = start_farm("--no-local-worker"), Path("/usr/local/games")
    shutil.copyfile(farm.add_key("worker").config, prefix / "etc/worker.json")
    write(prefix, {"etc/other-worker.json": "secret", "other-farm/farm.db": "secret"})
    for name, mode in (("etc/other-worker.json", 0o600), ("other-farm", 0o700)):
        os.chown(prefix / name, NOBODY, NOBODY)
        (prefix / name).chmod(mode)
    command = [farm.programs / "accelfarm-worker", "--config", place / "etc/worker.json", "--state", tmp_path / "state"]
    farm.workers.append(Service([*with_folder_at(prefix, place), *command], tmp_path / "log", env=farm.env))
    assert readable(farm, tmp_path, place) == {"include/a.h", "etc/settings"}
    assert f"hiding '{place}/other-farm' from jobs" in (tmp_path / "log").read_text()


def test_credentials_that_are_replaced_stay_hidden(start_farm, tmp_path, prefix):
    write(prefix, {"etc/git": "user:first", "one": "user:first"})
    (tmp_path / "link").symlink_to(prefix / "one")
    rules = [f"--allow-git=https://a.invalid,credentials={path}" for path in (prefix / "etc/git", tmp_path / "link")]
    farm = start_farm(f"--toolchain=x86-avx512=/usr,prefix={prefix}", *rules)
    project = write(
        tmp_path / "held", {"accelfarm.json": script(HELD, f"echo saw $(cat {prefix}/etc/* 2>&1) | tee $PREFIX/a")}
    )
    build = farm.spawn("build", cwd=project)
    assert "started\n" in build.stderr
    write(tmp_path, {"new": "user:second"}).joinpath("new").replace(prefix / "etc/git")
    release(farm.state / "worker")
    assert next(line for line in build.stderr if line.startswith("saw")) == "saw public\n"
    farm.finish(build)

    write(prefix, {"two": "user:second"})
    assert "two" in readable(farm, tmp_path, prefix)
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to(prefix / "two")
    wait_until(lambda: "two" not in readable(farm, tmp_path, prefix))
