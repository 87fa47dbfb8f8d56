"""A developer's machine, for tests of the launcher."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import CRASH, DEPS, write

OUTCOMES = ("local_hits", "farm_hits", "farm_runs", "local_runs")
# What a machine without the cross and vendor toolchains lacks.
VENDOR_PATHS = ["/usr/s390x-linux-gnu", "/usr/lib/gcc-cross", DEPS, *Path("/usr/local").glob("cuda-*")]
VENDOR_PROGRAMS = [*Path("/usr/bin").glob("s390x-linux-gnu-*"), *Path("/usr/local/bin").glob("nvcc"), "/usr/bin/ocloc"]


class Desk:
    """A project's folder, and a launcher with a cache of its own."""

    def __init__(self, farm, folder, **env):
        self.farm, self.base, self.folder = farm, Path(folder), Path(folder, "project")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = farm.env | {"ACCELFARM_CACHE_DIR": str(self.base / "cache"), "A": str(farm.program)} | env
        self.wrapper = []

    def write(self, files):
        write(self.folder, files)
        return self

    def sh(self, script, status=0, cwd=None, stdin=None, **env):
        """Runs shell, in which $A is accelfarm."""
        result = subprocess.run(
            [*self.wrapper, "bash", "-ec", script],
            cwd=cwd or self.folder,
            env=self.env | env,
            input=stdin or "",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
        )
        assert not CRASH.search(result.stderr), result.stderr
        assert status in (None, result.returncode), f"{script}: {result.returncode}\n{result.stdout}{result.stderr}"
        return result

    def stats(self, *arguments):
        return self.farm.json("stats", *arguments, env={"ACCELFARM_CACHE_DIR": self.env["ACCELFARM_CACHE_DIR"]})

    def outcomes(self):
        """What the launcher did since the last time that this was asked."""
        return {name: count for name, count in self.stats("--zero").items() if name in OUTCOMES and count}

    def why(self):
        return self.sh("$A why").stdout

    def produce(self, script, launcher, **options):
        """Runs `script` with $L as the launcher, and gives all that a user would see of it, with the files in out/."""
        out = self.folder / "out"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        result = self.sh(script, status=None, L=launcher, **options)
        files = {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*") if path.is_file()}
        return result.returncode, result.stdout, result.stderr, files

    def compare(self, script, **options):
        """Checks that the launcher gives what the bare compiler does, and returns that."""
        launched = self.produce(script, self.env["A"], **options)
        assert launched == self.produce(script, "", **options)
        return launched

    def without_vendor_toolchains(self, *more):
        """From now on, commands run where those toolchains do not exist. `more` are further options for bubblewrap."""
        self.wrapper = ["bwrap", "--dev-bind", "/", "/"]
        for path in {os.path.realpath(path) for path in VENDOR_PATHS if os.path.isdir(path)}:
            self.wrapper += ["--tmpfs", path]
        for path in {os.path.realpath(path) for path in VENDOR_PROGRAMS if os.path.isfile(path)}:
            self.wrapper += ["--ro-bind", "/dev/null", path]
        self.wrapper += map(str, more)
        self.env["PATH"] = f"{self.base}/shims:/usr/bin:/bin"
        return self
