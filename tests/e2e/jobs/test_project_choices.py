"""What a project says of its CPU, build type, folders and linker holds, and it sees what it would see by hand."""

import pytest
from harness import QEMU, script, tool, write
from projects import MAIN, PROJECTS, cmake, holds

LOOP = "void f(float *restrict a, float *restrict b, int n) { for (int i = 0; i < n; i++) a[i] += 2 * b[i]; }\n"
TELLS = 'file(WRITE ${CMAKE_BINARY_DIR}/told "%s")\ninstall(FILES ${CMAKE_BINARY_DIR}/told DESTINATION .)\n'


def told(farm, folder, *arguments):
    farm.build(folder, "--target", "x86-avx512", *arguments)
    return (folder / "accelfarm-out/x86-avx512/told").read_text()


@pytest.mark.parametrize("toolchain", ["gcc", "clang"])
def test_a_projects_march_replaces_the_jobs_extensions(farm, tmp_path, toolchain):
    calls = {"baseline": "-march=x86-64", "avx2": "@flags", "avx512": "-mtune=skylake-avx512"}
    steps = [f"$CC {flag} -c f.c -o $PREFIX/{level}.o" for level, flag in calls.items()]
    files = {"f.c": LOOP, "flags": "-march=haswell", "accelfarm.json": script(*steps, toolchain=toolchain)}
    job = farm.build_one(write(tmp_path, files))
    assert [holds(job, f"{level}.o")["instruction_set"] for level in calls] == list(calls)


def test_so_does_one_in_the_manifests_flags(farm, tmp_path):
    manifest = {"produce": "objects", "files": {"a.c": {"flags": "-march=x86-64"}}}
    job = farm.build_one(write(tmp_path, {"a.c": LOOP, "b.c": LOOP, "accelfarm.json": manifest}), "-t", "x86-avx512")
    assert [holds(job, name)["instruction_set"] for name in ("a.o", "b.o")] == ["baseline", "avx512"]


@pytest.mark.parametrize(
    ("preset", "manifest", "expected"),
    [
        (
            {"generator": "Unix Makefiles", "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug"}},
            {},
            "Debug Unix Makefiles lib",
        ),
        ({"generator": "Ninja", "cacheVariables": {"CMAKE_INSTALL_LIBDIR": "lib64"}}, {}, "Release Ninja lib64"),
        (
            {"generator": "Ninja", "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug"}},
            {"build_type": "release"},
            "Release Ninja lib",
        ),
    ],
)
def test_presets(farm, tmp_path, preset, manifest, expected):
    files = cmake(TELLS % "${CMAKE_BUILD_TYPE} ${CMAKE_GENERATOR} ${CMAKE_INSTALL_LIBDIR}", "NONE")
    files["CMakePresets.json"] = {"version": 3, "configurePresets": [{"name": "own", "binaryDir": "out"} | preset]}
    assert told(farm, write(tmp_path, files | {"accelfarm.json": manifest}), "--", "--preset", "own") == expected


def test_an_initial_cache_of_the_projects(farm, tmp_path):
    files = cmake(TELLS % "${CMAKE_BUILD_TYPE}", "NONE") | {"own.cmake": 'set(CMAKE_BUILD_TYPE Own CACHE STRING "")'}
    assert told(farm, write(tmp_path, files), "--", "-C", "own.cmake") == "Own"


def test_several_configurations_build_and_install_the_same_one(farm, tmp_path):
    write(tmp_path, PROJECTS["cmake"] | {"app.c": MAIN})
    farm.build(tmp_path, "--target", "s390x", "--", "-GNinja Multi-Config", "-Dvalue=4")
    assert tool(*QEMU, tmp_path / "accelfarm-out/s390x/bin/app") == "4\n"


def test_a_projects_own_prefix_still_gives_artifacts(farm, tmp_path):
    assert told(farm, write(tmp_path, cmake("set(CMAKE_INSTALL_PREFIX /opt/own)\n" + TELLS % "x", "NONE"))) == "x"


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        ({}, "/accelfarm/build"),
        ({"build_dir": "out/cpu"}, "/accelfarm/src/lib/out/cpu"),
        ({"build_dir": "$SRC/b"}, "/accelfarm/src/b"),
        ({"build_dir": "."}, "/accelfarm/src/lib"),
    ],
)
def test_cmake_runs_in_the_build_folder(farm, tmp_path, manifest, expected):
    lines = "execute_process(COMMAND pwd OUTPUT_VARIABLE here OUTPUT_STRIP_TRAILING_WHITESPACE)\n"
    write(tmp_path / "lib", cmake(lines + TELLS % "${here} ${CMAKE_BINARY_DIR} $ENV{BUILD}", "NONE"))
    # A build folder that came with the source is another machine's.
    files = {"lib/out/cpu/CMakeCache.txt": "CMAKE_HOME_DIRECTORY:INTERNAL=/elsewhere\n"}
    write(tmp_path, files | {"accelfarm.json": manifest | {"subdir": "lib"}})
    assert told(farm, tmp_path).split() == [expected] * 3


@pytest.mark.parametrize("recipe", ["sources", "meson", "autotools"])
def test_build_dir_with_other_recipes(farm, tmp_path, recipe):
    manifest = {"build_dir": "b", "steps": "find $SRC/b -name '*.o' | grep -q ."}
    own = {"sources": {"defines": "VALUE=5", "produce": "executable", "name": "app"}, "meson": {"options": "-Dvalue=5"}}
    manifest |= own.get(recipe, {"options": "value=5"})
    farm.build(write(tmp_path, PROJECTS.get(recipe, {}) | {"app.c": MAIN, "accelfarm.json": manifest}), "-t", "s390x")
    assert tool(*QEMU, *tmp_path.glob("accelfarm-out/s390x/**/app")) == "5\n"


def test_build_dir_stays_in_the_source(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script("true", build_dir="$PREFIX/b")})
    assert "build_dir: '$PREFIX/b' is not below the source" in farm.run("build", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("command", ["$(MAKE)", "make"])
def test_external_project_written_for_make(farm, tmp_path, command):
    lines = (
        "include(ExternalProject)\nExternalProject_Add(sub SOURCE_DIR ${PROJECT_SOURCE_DIR}/sub BUILD_IN_SOURCE ON\n"
    )
    lines += f'CONFIGURE_COMMAND ./configure BUILD_COMMAND {command} INSTALL_COMMAND "")\n'
    lines += "file(GLOB all CONFIGURE_DEPENDS *.c)\nadd_executable(app ${all})\nadd_dependencies(app sub)\n"
    lines += "target_link_libraries(app ${PROJECT_SOURCE_DIR}/sub/libv.a)\ninstall(TARGETS app)\n"
    files = cmake(lines) | {"app.c": "extern int VALUE;\n" + MAIN, "sub/v.c": "int VALUE = 6;"}
    files["sub/configure.ac"] = "AC_INIT([v], [1])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    files["sub/Makefile.in"] = "CC = @CC@\nlibv.a: v.o\n\t$(AR) rc $@ $^\n"
    tool("autoconf", cwd=write(tmp_path, files) / "sub")
    job = farm.build_one(tmp_path, "--target", "s390x")
    assert "configured again for make" in job["stderr"] and "cross compiling... yes" in job["stderr"]
    assert tool(*QEMU, tmp_path / "accelfarm-out/s390x/bin/app") == "6\n"


def test_a_cross_jobs_linker_takes_either_kind_of_flags(farm, tmp_path):
    steps = ["$CXX -fPIC -c hi.cpp", "$LD -shared -Wl,-soname,libhi.so -o $PREFIX/libhi.so hi.o"]
    steps += ["$LD -r -b binary hi.cpp -o text.o", "$LD -shared -soname libraw.so text.o -o $PREFIX/libraw.so"]
    steps += ["$LD main.c -L$PREFIX -lhi -o $PREFIX/app"]
    files = {"hi.cpp": '#include <iostream>\nextern "C" void hi() { std::cout << "hi"; }'}
    files["main.c"] = "void hi(void); int main(void) { int class = 0; hi(); return class; }"
    job = farm.build_one(write(tmp_path, files | {"accelfarm.json": script(*steps, targets={"s390x": {}})}))
    out = tmp_path / "accelfarm-out/s390x"
    assert tool(*QEMU, "-E", f"LD_LIBRARY_PATH={out}", out / "app") == "hi"
    assert holds(job, "libraw.so")["machines"] == ["s390x"]


def test_a_native_job_leaves_the_linker_to_the_project(farm, tmp_path):
    files = {"Makefile": "LD ?= none\ninstall:\n\techo $(LD) > $(PREFIX)/told\n"}
    assert told(farm, write(tmp_path, files)) == "ld\n"


@pytest.mark.parametrize("target", ["s390x", "x86-avx512"])
def test_libtool_makes_shared_libraries(farm, tmp_path, target):
    files = {"Makefile.am": "lib_LTLIBRARIES = libv.la\nlibv_la_SOURCES = v.c\n", "v.c": "int v;"}
    files["configure.ac"] = "AC_INIT([v], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT\n"
    files["configure.ac"] += "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    job = farm.build_one(write(tmp_path, files), "--target", target)
    assert holds(job, "lib/libv.so.0.0.0")["machines"] == [target.replace("avx512", "64")]
