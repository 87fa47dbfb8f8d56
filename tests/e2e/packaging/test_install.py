"""The programs as users install them: from the release tarball, and from Debian packages."""

import os
from pathlib import Path

import pytest
from harness import Client, copy_example, tool, write
from packages import CLIENT_ONLY, debian_packages, unpack_source

pytestmark = pytest.mark.slow


@pytest.fixture
def debian(tmp_path_factory):
    return debian_packages(tmp_path_factory)


def unpack(debian, root):
    for package in debian.glob("*.deb"):
        tool("dpkg-deb", "--extract", package, root)
    return root


def build_saxpy(client, folder):
    project = copy_example("saxpy", folder)
    assert client.build_one(project, "--target=x86-avx512")["state"] == "succeeded"
    assert " T saxpy" in tool("nm", project / "accelfarm-out/x86-avx512/libsaxpy.a")


@pytest.mark.parametrize("origin", ["packages", "tarball"])
def test_installed_programs_build_an_example(debian, start_farm, tmp_path, origin):
    root = tmp_path / "root"
    if origin == "packages":
        unpack(debian, root)
    else:
        (build,) = debian.glob("*/build-debian")
        tool("meson", "install", "-C", build, "--no-rebuild", "--destdir", root)
    build_saxpy(start_farm("--slots=1", programs=root / "usr/bin"), tmp_path)

    lists = "cmake_minimum_required(VERSION 3.16)\nproject(app NONE)\nfind_package(Accelfarm REQUIRED)\n"
    user = write(tmp_path / "user", {"CMakeLists.txt": lists})
    tool("cmake", "-S", user, "-B", user / "build", f"-DCMAKE_PREFIX_PATH={root}/usr")
    assert f"Accelfarm_EXECUTABLE:FILEPATH={root}/usr/bin/accelfarm\n" in (user / "build/CMakeCache.txt").read_text()


def test_client_builds_without_the_libraries_of_daemon_and_worker(farm, tmp_path, tmp_path_factory):
    visible = tmp_path / "pkgconfig"
    visible.mkdir()
    for folder in tool("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":"):
        for path in Path(folder).glob("*.pc"):
            if path.stem not in ("libpq", "sqlite3", "libarchive", "liblz4") and not (visible / path.name).exists():
                (visible / path.name).symlink_to(path)
    prefix = tmp_path / "prefix"
    place = {"cwd": unpack_source(tmp_path_factory, tmp_path), "env": os.environ | {"PKG_CONFIG_LIBDIR": str(visible)}}
    tool("meson", "setup", "build", f"--prefix={prefix}", "--buildtype=plain", "-Dtests=false", *CLIENT_ONLY, **place)
    tool("meson", "install", "-C", "build", **place)

    programs = [path for folder in ("bin", "libexec/accelfarm") for path in (prefix / folder).iterdir()]
    assert sorted(path.name for path in programs) == ["accelfarm", "accelfarm-helper", "accelfarm-start"]
    assert not any(name in tool("ldd", *programs) for name in ("libpq.", "libsqlite", "libseccomp"))
    assert (prefix / "share/man/man1/accelfarm.1").exists()
    build_saxpy(Client(farm.config, tmp_path / "home", prefix / "bin"), tmp_path)


def test_packages_carry_the_programs_version(debian, farm):
    versions = {tool("dpkg-deb", "--field", package, "Version") for package in debian.glob("*.deb")}
    assert versions == {farm.run("--version").stdout.removeprefix("accelfarm ")}


def test_lintian_finds_nothing(debian):
    tool("lintian", "--fail-on=error,warning", *debian.glob("*.changes"))


def test_systemd_takes_the_units(debian, tmp_path):
    root = unpack(debian, tmp_path)
    for name, exposure in (("accelfarmd", 20), ("accelfarm-worker", 41)):
        unit = tmp_path / f"{name}.service"
        text = (root / "lib/systemd/system" / unit.name).read_text()
        unit.write_text(text.replace("=/usr/bin/", f"={root}/usr/bin/"))
        manual = os.environ | {"MANPATH": f"{root}/usr/share/man"}
        tool("systemd-analyze", "verify", "--recursive-errors=no", unit, env=manual)
        tool("systemd-analyze", "security", "--offline=true", f"--threshold={exposure}", unit)
