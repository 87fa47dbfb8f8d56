"""find_package(Accelfarm), from the build folder. test_install.py finds an installed one."""

import json
import re
import shutil
import subprocess

import pytest
from git_host import commit, git
from harness import BUILD, QEMU, tool, unique, write

START = "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nfind_package(Accelfarm 0.1 REQUIRED)\n"
APP = "add_executable(app app.c)\ntarget_link_libraries(app k)\n"
MAIN = '#include <k.h>\n#include <stdio.h>\nint main(void) { printf("%d %d", K, k()); }\n'


def library(produce="static"):
    manifest = {"name": "k", "produce": produce, "arch": "baseline", "defines": unique()}
    manifest["steps"] = "mkdir $PREFIX/include; cp k.h $PREFIX/include"
    return {"accelfarm.json": manifest, "k.h": "#define K 1\nint k(void);", "k.c": "int k(void) { return 1; }"}


class Local:
    """A CMake project on the user's machine."""

    def __init__(self, farm, folder, lines, *options, status=0):
        self.farm, self.folder = farm, write(folder, {"CMakeLists.txt": START + lines, "app.c": MAIN})
        self.configured = self.cmake("-B", "build", *options, status=status)

    def cmake(self, *arguments, status=0, **more):
        env = self.farm.env | {"PATH": f"{self.farm.env['PATH']}:{BUILD}"} | more
        result = subprocess.run(["cmake", *arguments], cwd=self.folder, env=env, capture_output=True, text=True)
        assert bool(result.returncode) == bool(status), result.stdout + result.stderr
        return " ".join((result.stdout + result.stderr).split())

    def build(self, **options):
        return self.cmake("--build", "build", "--parallel", "4", **options)

    def made_at(self):
        return [path.stat().st_mtime_ns for name in ("app", "app.c.o") for path in self.folder.rglob(name)]


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
@pytest.mark.parametrize(("produce", "file"), [("static", "libk.a"), ("shared", "libk.so")])
def test_a_local_build_follows_the_farms_library(farm, tmp_path, generator, produce, file):
    source = write(tmp_path / "my app/the lib", library(produce))
    lines = f'accelfarm_add_library(k TARGET x86-avx512 SOURCE_DIR "the lib" LIBRARY {file} INCLUDE include)\n'
    before = farm.json("jobs")
    local = Local(farm, source.parent, lines + APP, "-G", generator)
    assert farm.json("jobs") == before, "configuring asks the farm nothing"
    app = local.folder / "build/app"
    assert "built in" in local.build() and tool(app) == "1 1"

    made_at = local.made_at()
    for _ in range(2):
        assert "x86-avx512: cached" in local.build() and local.made_at() == made_at

    write(source, {"k.c": "int k(void) { return 2; }"})
    local.build()
    assert tool(app) == "1 2" and local.made_at()[1] == made_at[1]
    write(source, {"k.h": "#define K 3\nint k(void);"})
    local.build()
    assert tool(app) == "3 2"

    local.cmake("--build", "build", "--target", "clean")
    assert "x86-avx512: cached" in local.build() and tool(app) == "3 2"


def test_a_cross_build_takes_two_libraries_from_git(start_farm, tmp_path):
    own = start_farm("--slots=2", f"--allow-git=file://{tmp_path}")
    files = {"k.h": "#define K 1\nint k(void);", "Makefile": "libk.a: k.o\n\t$(AR) rc $@ $^\n"}
    repository = write(tmp_path / "k", files)
    git(repository, "init", "--quiet")
    commit(repository, {"k.c": "int k(void) { return VALUE + __ARCH__; }"})
    git(repository, "tag", "v1")
    commit(repository, {"k.c": "#error"})
    call = f"TARGET s390x GIT_REPOSITORY file://{repository} GIT_TAG v1 MANIFEST k.json LIBRARY libk.a INCLUDE ."
    lines = f"""add_subdirectory(sub)\n{APP}add_executable(other app.c)\ntarget_link_libraries(other farm::z15)"""
    inner = f"""accelfarm_add_library(k {call} OPTIONS CFLAGS=-DVALUE=100)
        accelfarm_add_library(farm::z15 {call} ARCH z15 OPTIONS "CFLAGS=-O1 -DVALUE=200")"""
    write(tmp_path / "app/sub", {"CMakeLists.txt": inner, "k.json": {"outputs": ["libk.a", "k.h"]}})
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_C_COMPILER={shutil.which('s390x-linux-gnu-gcc')}"]
    cross += ["-DCMAKE_FIND_ROOT_PATH=/usr/s390x-linux-gnu", "-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY"]
    local = Local(own, tmp_path / "app", lines, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}", *cross)
    local.build()
    assert [tool(*QEMU, local.folder / "build" / name) for name in ("app", "other")] == ["1 112", "1 213"]


def test_a_build_folder_within_the_source_is_not_uploaded(farm, tmp_path):
    files = library()
    write(tmp_path, files | {"accelfarm.json": files["accelfarm.json"] | {"recipe": "sources", "sources": "k.c"}})
    lines = "accelfarm_add_library(k TARGET x86-avx512 SOURCE_DIR . LIBRARY libk.a INCLUDE include)\n"
    local = Local(farm, tmp_path, lines + APP)
    assert "built in" in local.build() and "x86-avx512: cached" in local.build()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("SOURCE_DIR . LIBRARY a", "TARGET must name"),
        ("TARGET cuda SOURCE_DIR .", "LIBRARY must name"),
        ("TARGET cuda LIBRARY a", "either SOURCE_DIR, or GIT_REPOSITORY"),
        ("TARGET cuda LIBRARY a SOURCE_DIR . GIT_TAG v1", "either SOURCE_DIR, or GIT_REPOSITORY"),
        ("TARGET cuda LIBRARY a GIT_REPOSITORY ${unset}", "GIT_REPOSITORY has no value"),
        ("TARGET cuda LIBRARY a SOURCE .", "unknown argument 'SOURCE'"),
        ("TARGET cuda LIBRARY a SOURCE_DIR gone", "SOURCE_DIR '.*/gone' does not exist"),
        ("TARGET cuda LIBRARY a SOURCE_DIR . INCLUDE ../x", "'../x' must be a relative path"),
    ],
)
def test_a_wrong_call_is_refused_when_configuring(farm, tmp_path, arguments, message):
    local = Local(farm, tmp_path, f"accelfarm_add_library(k {arguments})", status=1)
    assert re.search(rf"accelfarm_add_library\(k\): .*{message}", local.configured)


def test_a_failure_at_build_time_says_what_to_do(farm, tmp_path):
    source = write(tmp_path / "lib", library())
    lines = "accelfarm_add_library(k TARGET x86-avx512 SOURCE_DIR lib LIBRARY ${file} INCLUDE ${folder})\n"
    local = Local(farm, tmp_path, lines + APP, "-GNinja", "-Dfile=lib/libk.a", "-Dfolder=inc")
    assert "LIBRARY 'lib/libk.a' is not among the job's artifacts. They are: include/k.h libk.a" in local.build(
        status=1
    )
    local.cmake("build", "-Dfile=libk.a")
    assert "INCLUDE 'inc' is not among" in local.build(status=1)
    local.cmake("build", "-Dfolder=include")
    local.build()

    config = json.loads(farm.config.read_text())
    stranger = json.dumps(config | {"key": "0" * 64})
    assert "'accelfarm doctor'" in local.build(status=1, ACCELFARM_CONFIG_JSON=stranger)
    write(source, {"k.c": "\nint k(void) { return missing; }"})
    said = local.build(status=1)
    assert f"{source}/k.c:2:" in said and "k: 'accelfarm build' failed (1)" in said
