"""Usage: archive.py BUILD_FOLDER OUT_FOLDER

Installs a build with its libraries' licences, and has that accelfarmd pack itself. Prints the archive's path.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def packages_behind(prefix: Path) -> set[str]:
    """The Debian packages that the archive takes files from. libseccomp is only ever linked statically."""
    tools = [shutil.which(name) for name in ("bwrap", "bash", "ninja")]
    programs = [
        prefix / "bin/accelfarmd",
        prefix / "bin/accelfarm-worker",
        prefix / "libexec/accelfarm/accelfarm-helper",
    ]
    libraries = set(re.findall(r"=> (/\S+)", output("ldd", *programs, *tools)))
    # dpkg knows some files with /usr, and some without.
    patterns = ["*" + path.removeprefix("/usr") for path in [*libraries, *tools]]
    owners = subprocess.run(["dpkg-query", "--search", *patterns], capture_output=True, text=True).stdout
    return {*re.findall(r"^([a-z0-9.+-]+)[:,]", owners, re.MULTILINE), "libseccomp-dev"}


def add_licences(prefix: Path) -> None:
    folder = prefix / "share/doc/accelfarm/licences"
    shutil.copytree("/usr/share/common-licenses", folder / "common")
    packages = sorted(packages_behind(prefix))
    row = "${Package}, from Debian's source package ${source:Package} ${source:Version}\n"
    (folder / "README").write_text(output("dpkg-query", "--show", "--showformat", row, *packages))
    for package in packages:
        # Slim images leave documentation out.
        if (notice := Path("/usr/share/doc", package, "copyright")).exists():
            shutil.copy(notice, folder / package)


def main(build: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as stage:
        output("meson", "install", "-C", build, "--no-rebuild", "--strip", "--destdir", stage)
        (daemon,) = Path(stage).glob("**/bin/accelfarmd")
        add_licences(daemon.parent.parent)
        print(output(daemon, "pack", Path(out).resolve()), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
