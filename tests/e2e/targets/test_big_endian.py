"""The whole tree compiles for s390x, and its unit tests pass there, under qemu."""

import subprocess

import pytest
from harness import DEPS, ROOT, tool


@pytest.mark.slow
@pytest.mark.lengthy
def test_unit_tests_pass_on_s390x(tmp_path):
    sysroot = tmp_path / "sysroot.ini"
    sysroot.write_text(f"[constants]\nsysroot = '{DEPS.resolve() / 's390x'}'\n")
    build = tmp_path / "build"
    cross = [f"--cross-file={file}" for file in (sysroot, ROOT / "packaging/s390x/cross.ini")]
    tool("meson", "setup", build, ROOT, *cross, "--buildtype=plain", "-Dwerror=true")
    tool("meson", "compile", "-C", build)
    assert "big endian" in tool("readelf", "--file-header", build / "accelfarm-worker")
    tool("meson", "test", "-C", build, "--no-rebuild", "--print-errorlogs", "--timeout-multiplier=10")
    started = subprocess.run(["qemu-s390x", build / "accelfarm-start"], capture_output=True, text=True, cwd=tmp_path)
    assert "cannot start from" in started.stderr, "a static program runs"
