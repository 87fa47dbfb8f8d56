"""The release tarball and the Debian packages, made once for all the tests of a run."""

import fcntl
import os
import shutil
from pathlib import Path

from harness import ROOT, tool

CLIENT_ONLY = ["-Ddaemon=false", "-Dworker=false"]


def once(tmp_path_factory, name, make):
    """A folder that `make` has filled, whichever of pytest's processes asked first."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / "done").touch()
    return folder


def make_tarball(folder):
    """meson packs the last commit, so the files as they are now go into a repository of their own."""
    for name in tool("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "--message=release"]):
        tool("git", *command, cwd=folder)
    tool("meson", "setup", "build", *CLIENT_ONLY, cwd=folder)
    tool("meson", "dist", "-C", "build", "--no-tests", "--formats=gztar", cwd=folder)


def unpack_source(tmp_path_factory, folder):
    (tarball,) = once(tmp_path_factory, "release", make_tarball).glob("build/meson-dist/accelfarm-*.tar.gz")
    tool("tar", "-xf", tarball, "-C", folder)
    return Path(folder, tarball.name.removesuffix(".tar.gz"))


def debian_packages(tmp_path_factory):
    """A folder with the packages, and the source that they were built in."""

    def make(folder):
        options = {"DEB_BUILD_OPTIONS": "nocheck noopt noautodbgsym", "DEB_CFLAGS_APPEND": "-g0"}
        options |= {"DPKG_DEB_COMPRESSOR_TYPE": "gzip", "CCACHE_DISABLE": "1"}
        source = unpack_source(tmp_path_factory, folder)
        tool("dpkg-buildpackage", "--no-sign", "--compression=gzip", cwd=source, env=os.environ | options)

    return once(tmp_path_factory, "debian", make)


def debian_tree(tmp_path_factory):
    """A tar file of the least Debian 12 that has apt."""

    def make(folder):
        tool("mmdebstrap", "--variant=apt", "bookworm", folder / "tree.tar")

    return once(tmp_path_factory, "tree", make) / "tree.tar"
