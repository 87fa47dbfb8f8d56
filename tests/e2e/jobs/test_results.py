"""What a job returns beside its outputs: reports, tests, what its code needs, and compile commands."""

import json
import os
import shutil

import pytest
from harness import script, tool, unique, write

OUT = "accelfarm-out/x86-avx512"
BASELINE = {"targets": {"x86-avx512": {"arch": "baseline"}}}
CMAKE = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n"
REPORT = '<testsuite><testcase name="one"/></testsuite>'


def build(farm, folder, *steps, status=0, **more):
    return farm.build_one(write(folder, {"accelfarm.json": script(*steps, **BASELINE | more)}), status=status)


def paths(job):
    return [artifact["path"] for artifact in job["artifacts"]]


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def cases(job):
    return {case["name"]: case for case in job["tests"]["cases"]}


def states(job):
    return {name: case["state"] for name, case in cases(job).items()}


def holds(job):
    return {artifact["path"]: artifact.get("holds") for artifact in job["artifacts"]}


@pytest.mark.parametrize(
    ("more", "returned"),
    [
        ({"steps": ["touch $PREFIX/app $BUILD/a.log; false"]}, ["a.log"]),
        ({"steps": ["touch $PREFIX/app $BUILD/a.log; sleep 60"], "timeout": 2}, ["a.log"]),
        ({"outputs": "missing"}, ["a.log"]),
        ({"test": "false"}, ["a.log", "app"]),
        ({"test": "ln -s /etc/passwd $PREFIX/bad; false", "outputs": ["missing", "$PREFIX"]}, ["a.log", "app"]),
        ({"test": "touch $PREFIX/a.log; false"}, ["a.log"]),
    ],
    ids=["build", "timeout", "outputs", "test", "test with bad outputs", "test with clashing names"],
)
def test_a_failed_job_returns_its_reports(farm, tmp_path, more, returned):
    manifest = script("touch $PREFIX/app $BUILD/a.log", reports=["$BUILD/*.log", "none"], **BASELINE) | more
    job = farm.build_one(write(tmp_path, {"accelfarm.json": manifest}), status=1)
    assert job["state"] == "failed" and paths(job) == files(tmp_path / OUT) == returned
    assert not (tmp_path / f"{OUT}.provenance.json").exists()
    again = farm.build_one(tmp_path, status=1)
    assert not again["cached"]

    fetched = farm.run("fetch", job["id"], "--out=there", cwd=tmp_path, status=1)
    assert fetched.stdout.split() == [f"there/x86-avx512/{name}" for name in returned]
    assert files(tmp_path / "there/x86-avx512") == returned and job["message"] in fetched.stderr


def test_the_folder_holds_one_jobs_files_and_no_provenance_for_a_failure(farm, tmp_path):
    out = tmp_path / OUT
    build(farm, tmp_path, "echo same >$PREFIX/app; touch $PREFIX/old")
    farm.run("verify", out / "app")
    build(farm, tmp_path, "false", status=1)
    assert files(out) == ["app", "old"], "a failure that returns nothing leaves the last build"

    build(farm, tmp_path, "echo same >$PREFIX/app; touch $PREFIX/core", test="false", status=1)
    assert files(out.parent) == ["x86-avx512.failed.json", "x86-avx512/app", "x86-avx512/core"]
    assert "failed, and so has no provenance" in farm.run("verify", out / "app", status=1).stderr

    build(farm, tmp_path, "echo same >$PREFIX/app; touch junit.xml", reports="junit.xml")
    assert files(out.parent) == ["x86-avx512.provenance.json", "x86-avx512/app", "x86-avx512/junit.xml"]
    farm.run("verify", out / "junit.xml")

    write(tmp_path, {"junit.xml": REPORT})
    job = build(farm, tmp_path, "false", reports="junit.xml", status=1)
    assert files(out) == [] and "tests" not in job, "neither the last run's report nor the source's is this run's"


@pytest.mark.parametrize("change", [{"path": "../../planted"}, {"link": "/etc"}, {"sha256": "x"}])
def test_an_unsigned_list_is_checked(start_farm, tmp_path, change):
    own = start_farm("--slots=1")
    job = build(own, tmp_path / "project", "touch a.log; false", reports="a.log", status=1)
    forged = json.dumps({"artifacts": [job["artifacts"][0] | change]})
    own.sql(f"UPDATE action_bodies SET result_json = '{forged}'")
    assert "refusing the farm's result" in own.run("fetch", job["id"], cwd=tmp_path, status=3).stderr
    assert not (tmp_path / "accelfarm-out").exists() and not (tmp_path / "planted").exists()


def test_junit_of_ctest(farm, tmp_path):
    lines = """enable_testing()
        add_test(good true)
        add_test(bad sh -c "printf 'got <3> \\\\\\\\377 \\\\\\\\033[2J & more'; false")
        add_test(absent no-such-program)
        add_test(off true)
        add_test(later sh -c "exit 77")
        set_tests_properties(off PROPERTIES DISABLED ON)
        set_tests_properties(later PROPERTIES SKIP_RETURN_CODE 77)"""
    manifest = {"test": "ctest --test-dir $BUILD --output-junit junit.xml", "reports": "junit.xml"} | BASELINE
    job = farm.build_one(write(tmp_path, {"CMakeLists.txt": CMAKE + lines, "accelfarm.json": manifest}), status=1)
    assert states(job) == {"bad": "failed", "absent": "failed", "off": "skipped", "later": "skipped", "good": "passed"}
    assert "got <3>" in cases(job)["bad"]["message"] and "& more" in cases(job)["bad"]["message"]
    assert "x86-avx512: passed  good" in job["stderr"] and "x86-avx512: FAILED  bad" in job["stderr"]
    assert "x86-avx512: tests: 1 passed, 2 failed, 2 skipped\n" in job["stderr"]


def test_junit_of_pytest(farm, tmp_path):
    text = """import pytest
@pytest.mark.parametrize("n", ["<é>", "b"])
def test_value(n): assert n == "b"
def test_later(): pytest.skip("no GPU")
def test_broken(no_such_fixture): pass
"""
    write(tmp_path, {"test_it.py": text})
    job = build(farm, tmp_path, "true", test="python3 -m pytest --junitxml=$PREFIX/out.xml", status=1)
    assert states(job) == {
        "test_it.test_value[<\\xe9>]": "failed",
        "test_it.test_broken": "failed",
        "test_it.test_later": "skipped",
        "test_it.test_value[b]": "passed",
    }
    assert "'<é>' == 'b'" in job["tests"]["cases"][0]["message"]
    assert cases(job)["test_it.test_later"]["message"] == "no GPU"


def test_junit_of_googletest(farm, tmp_path):
    text = """#include <gtest/gtest.h>
        TEST(Sum, Good) {}
        TEST(Sum, Bad) { EXPECT_EQ(1, 2) << "first ]]>"; EXPECT_EQ(3, 4) << "second"; }
        TEST(Sum, Later) { GTEST_SKIP() << "no GPU"; }
        TEST(Sum, DISABLED_Off) {}"""
    write(tmp_path, {"t/sum.cc": text})
    steps = "$CXX -O0 $SRC/t/sum.cc -lgtest -lgtest_main -o sum"
    job = build(farm, tmp_path, steps, test="./sum --gtest_output=xml", reports="*.xml", status=1)
    assert states(job) == {
        "Sum.Bad": "failed",
        "Sum.Later": "skipped",
        "Sum.DISABLED_Off": "skipped",
        "Sum.Good": "passed",
    }
    assert all(part in cases(job)["Sum.Bad"]["message"] for part in ("first", "second"))
    assert "FAILED  Sum.Bad\n    t/sum.cc:3\n" in job["stderr"]


def test_junit_of_meson_comes_with_a_hit_too(farm, tmp_path):
    text = """project('app')
        test('good', find_program('true'))
        test('bad', find_program('sh'), args: ['-c', 'echo the cause >&2; false'])
        test('later', find_program('sh'), args: ['-c', 'exit 77'])"""
    manifest = {"test": "meson test -C $BUILD || true", "reports": "$BUILD/meson-logs/*.xml", "defines": unique()}
    write(tmp_path, {"meson.build": text, "accelfarm.json": manifest | BASELINE})
    job, again = farm.build_one(tmp_path), farm.build_one(tmp_path)
    assert list(states(job).values()) == ["failed", "skipped", "passed"]
    assert "bad" in job["tests"]["cases"][0]["name"] and "the cause" in job["tests"]["cases"][0]["message"]
    assert again["cached"] and again["tests"] == job["tests"] and "1 passed, 1 failed, 1 skipped" in again["stderr"]


def test_junit_is_bounded_and_stays_text(farm, tmp_path):
    loud = f'<testcase name="a&#27;[2J&#155;b"><failure>start &#27;]0;title&#7;{"é" * 9000} end</failure></testcase>'
    many = "".join(f'<testcase name="{"n" * 999}{n}"><error>{"x" * 3000}</error></testcase>' for n in range(1500))
    reports = {
        "a.xml": f'\ufeff<?xml version="1.0"?><!-- c --><testsuites>{loud}{many}</testsuites>',
        "cut.xml": '<testsuite><testcase name="before"/><testcase na',
        "deep.xml": "<testsuite>" + "<a>" * 100000,
        "other.xml": '<project><testcase name="no report"/></project>',
        "wide.xml": "<testsuite " + 'a="" ' * 1000000 + "/>",
    }
    write(tmp_path / "in", reports)
    job = build(farm, tmp_path, "cp in/* $BUILD", reports="$BUILD/*.xml")
    tests = job["tests"]
    assert (tests["failed"], tests["passed"], len(tests["cases"])) == (1501, 1, 1000)
    assert len(json.dumps(tests, ensure_ascii=False)) < 700_000
    message = tests["cases"][0]["message"]
    assert message.startswith("start") and message.endswith("é end") and len(message.encode()) <= 2000
    assert "\033" not in job["stderr"] and "\x9b" not in job["stderr"] and "FAILED  ab\n" in job["stderr"]
    assert "and 1481 more failed" in job["stderr"]
    assert all(f"not all tests in '{name}.xml'" in job["stderr"] for name in ("cut", "deep", "wide"))


def test_needs_and_which_of_them_only_the_farm_has(start_farm, tmp_path_factory, tmp_path):
    prefix = write(tmp_path_factory.mktemp("site") / "prefix", {"lib/blas.c": "void gemm(void) {}"})
    for name in ("libblas.so.0", "libstdc++.so.6"):
        tool("gcc", "-shared", f"-Wl,-soname,{name}", "blas.c", "-o", name, cwd=prefix / "lib")
    own = start_farm("--slots=1", f"--toolchain=x86-avx512=/usr,prefix={prefix}")
    write(tmp_path, {"app.c": "int main(void) {}"})
    link = "$CC app.c -Wl,--no-as-needed -l:libblas.so.0 -l:libstdc++.so.6 -lgomp -o $PREFIX/app"
    app = holds(build(own, tmp_path, link))["app"]
    assert app["needs"] == ["libblas.so.0", "libc.so.6", "libgomp.so.1", "libstdc++.so.6"]
    assert app["farm_only"] == ["libblas.so.0"]
    said = own.run("build", cwd=tmp_path).stderr
    assert f"needs glibc {app['glibc']}, libblas.so.0 (only on the farm), libgomp.so.1\n" in said

    app = holds(build(own, tmp_path, link, f"cp {prefix}/lib/libblas.so.0 $PREFIX"))["app"]
    assert "libblas.so.0" in app["needs"] and "farm_only" not in app


def test_the_cuda_runtime_is_the_farms_and_a_cross_compilers_libraries_are_not(farm, tmp_path):
    write(tmp_path, {"app.c": "int main(void) {}"})
    link = "$CC app.c -Wl,--no-as-needed -lgomp $EXTRA -o $PREFIX/app"
    targets = {"s390x": {}, "cuda": {"env": {"EXTRA": "-lcudart"}}}
    jobs = farm.build(write(tmp_path, {"accelfarm.json": script(link, targets=targets)}))
    cross, cuda = holds(jobs["s390x"])["app"], holds(jobs["cuda"])["app"]
    assert "libgomp.so.1" in cross["needs"] and "farm_only" not in cross
    assert [name.partition(".")[0] for name in cuda["farm_only"]] == ["libcudart"]


def test_every_kind_of_archive_and_object_names_its_machine(farm, tmp_path):
    write(tmp_path, {"a.c": "int a(void) { return 1; }"})
    steps = """mkdir sub; $CC -c a.c -o sub/a.o; $CC -flto -c a.c -o $PREFIX/gcc-lto.o; cd $PREFIX
        $AR rc plain.a $SRC/sub/a.o; $AR rc nested.a plain.a; $AR rcT thin.a ../src/sub/a.o
        $AR rcT absolute.a $SRC/sub/a.o; $AR rcT thin-nested.a plain.a
        clang --target=s390x-linux-gnu -flto -c $SRC/a.c -o clang-lto.o
        clang --target=s390x-linux-gnu -flto=thin -c $SRC/a.c -o clang-thin-lto.o; $AR rcS clang-lto.a clang-lto.o
        printf '!<arch>\\n%-48s%-10s`\\nname' '#1/4' $(($(stat -c %s gcc-lto.o) + 4)) | cat - gcc-lto.o >bsd.a"""
    job = build(farm, tmp_path, steps, targets={"s390x": {}})
    assert len(paths(job)) == 10
    assert {path: summary and summary["machines"] for path, summary in holds(job).items()} == dict.fromkeys(
        paths(job), ["s390x"]
    )


def test_a_thin_archive_reads_only_the_jobs_files(farm, tmp_path):
    job = build(farm, tmp_path, "ar rcT $PREFIX/thin.a $($CC -print-file-name=crt1.o)")
    assert holds(job) == {"thin.a": None} and "'thin.a' is a thin archive" in job["stderr"]


def test_goal_and_recipe_and_help_with_the_outputs(farm, tmp_path):
    lists = CMAKE + "add_library(core core.c)\nadd_executable(app app/app.c)\nadd_executable(broken broken.c)\n"
    sources = {"core.c": f"int {unique()};", "app/app.c": "int main(void) {}", "broken.c": "?", "app/app.h": ""}
    write(
        tmp_path, sources | {"CMakeLists.txt": lists.replace("(app ", "(tool "), "Makefile": "", "old.a": "!<arch>\n"}
    )
    write(tmp_path, {"accelfarm.json": {"goals": "broken"} | BASELINE})
    job = farm.build_one(tmp_path, "--goal=core", "--goal=tool", status=1)
    assert job["message"].endswith(". The build made '$BUILD/libcore.a', '$BUILD/tool'")

    job = farm.build_one(tmp_path, "--goal=core", "--output=*core.a")
    assert paths(job) == ["libcore.a"] and job["units"]["compiled"] == 0

    job = farm.build_one(tmp_path, "--recipe=make", "--goal=app/app", "--output=**/app")
    assert paths(job) == ["app/app"] and "also names a folder of the source" in job["stderr"]
    job = farm.build_one(tmp_path, "--recipe=make", "--goal=core.o", "--output=**/app", status=1)
    assert job["message"] == "outputs: '**/app' matches no file after the build. The build made 'core.o'"
    assert "did you mean 'cmake'" in farm.run("build", "--recipe=cmak", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("made", "returned"),
    [
        ("app/version.h $BUILD/app", ["app"]),
        ("app/version.h app/app", ["app/app"]),
        ("app/version.h", ["app/version.h"]),
        ("new/app/a new/app/b", ["new/app/a", "new/app/b"]),
    ],
)
def test_a_wildcard_that_meets_a_source_folder_takes_what_was_built(farm, tmp_path, made, returned):
    write(tmp_path, {"app/main.c": ""})
    assert paths(build(farm, tmp_path, f"mkdir -p new/app; touch {made}", outputs="**/app")) == returned


@pytest.mark.parametrize("glob", ["include", "include/*", "include/**", "**/*.h", "*/sub/*"])
def test_globs_that_ask_for_sources_get_them(farm, tmp_path, glob):
    assert paths(build(farm, write(tmp_path, {"include/sub/a.h": ""}), "true", outputs=glob)) == ["include/sub/a.h"]


def test_a_build_folder_in_the_source_names_its_files(farm, tmp_path):
    steps = "mkdir -p $BUILD/lib; touch $BUILD/lib/a.so.1 $BUILD/x.log b; ln -s lib/a.so.1 $BUILD/a.so"
    more = {"env": {"BUILD": "$SRC/o[1]"}, "outputs": ["$BUILD/lib", "${BUILD}/*.so", "b"], "reports": "o*/x.log"}
    job = build(farm, tmp_path, steps, **more)
    assert sorted(paths(job)) == ["a.so", "b", "lib/a.so.1", "o[1]/x.log"]
    assert os.readlink(tmp_path / OUT / "a.so") == "lib/a.so.1"


EDITED = {
    "src/app.c": '#include "config.h"\n#include "own.h"\nint main(void) { return GENERATED + OWN + GIVEN; }\n'
    "#ifndef __s390x__\n#error\n#endif\n",
    "inc/own.h": "#define OWN 1\n",
    "config.h.in": "#define GENERATED 1\n",
}
EDITED_BUILDS = {
    "cmake": {
        "CMakeLists.txt": CMAKE + "set(CMAKE_EXPORT_COMPILE_COMMANDS ON)\nconfigure_file(config.h.in gen/config.h)\n"
        "include_directories(inc ${CMAKE_BINARY_DIR}/gen)\nadd_executable(app src/app.c)\ninstall(TARGETS app)\n"
    },
    "meson": {
        "meson.build": "project('app', 'c')\nconfigure_file(input: 'config.h.in', output: 'config.h', copy: true)\n"
        "executable('app', 'src/app.c', include_directories: 'inc', install: true)\n"
    },
}


def edited_project(folder, recipe):
    manifest = {"defines": ["GIVEN=1", unique()], "targets": {"s390x": {}}}
    return write(folder, EDITED | EDITED_BUILDS[recipe] | {"accelfarm.json": manifest})


def check_with_clangd(project, folder):
    (entry,) = json.loads((folder / "compile_commands.json").read_text())
    assert entry["file"] == str(project / "src/app.c") and entry["arguments"][0] == "s390x-linux-gnu-gcc"
    assert not any(
        word.startswith(("/accelfarm", "-I/accelfarm")) for word in [entry["directory"], *entry["arguments"]]
    )
    tool("clangd", f"--check={project}/src/app.c", "--check-lines=1", f"--compile-commands-dir={folder}")


@pytest.mark.parametrize("recipe", EDITED_BUILDS)
def test_clangd_works_with_a_jobs_compile_commands(farm, tmp_path, recipe):
    project = edited_project(tmp_path / "my project", recipe)
    result = farm.run("build", project.name, cwd=tmp_path)
    assert result.stdout == "accelfarm-out/s390x/bin/app\n" and files(tmp_path / "accelfarm-out/s390x") == ["bin/app"]
    check_with_clangd(project, tmp_path / "accelfarm-out/s390x.build")
    farm.run("verify", tmp_path / "accelfarm-out/s390x/bin/app")

    copy = shutil.copytree(project, tmp_path / "copy")
    job = farm.build_one(copy)
    assert job["cached"]
    check_with_clangd(copy, copy / "accelfarm-out/s390x.build")
    farm.run("fetch", job["id"], cwd=project)
    check_with_clangd(project, project / "accelfarm-out/s390x.build")


def test_compile_commands_come_with_a_failure_and_never_cause_one(start_farm, tmp_path):
    own = start_farm("--slots=1")
    project = edited_project(tmp_path, "cmake")
    folder = project / "accelfarm-out/s390x.build"
    own.build_one(write(project, {"inc/own.h": "#error"}), status=1)
    check_with_clangd(write(project, EDITED), folder)

    job = own.build_one(project)
    own.only_copy(job["compile_commands"]).unlink()
    assert "not updated" not in own.build_one(project)["stderr"], "one that is in place is not fetched again"
    shutil.rmtree(folder)
    again = own.build_one(project)
    assert again["cached"] and "compile_commands.json is not updated: the farm no longer has it" in again["stderr"]

    write(folder, {"notes": "mine"})
    assert "files that accelfarm did not write" in own.build_one(project, "--no-cache")["stderr"]
    assert files(folder) == ["notes"]


def test_compile_commands_of_a_build_folder_in_the_source(farm, tmp_path):
    steps = "cmake -S . -B $BUILD -DCMAKE_C_FLAGS=-DGIVEN=1"
    write(tmp_path, EDITED | EDITED_BUILDS["cmake"])
    build(farm, tmp_path, steps, env={"BUILD": "$SRC/in"}, outputs=[], targets={"s390x": {}})
    check_with_clangd(tmp_path, tmp_path / "accelfarm-out/s390x.build")


def test_why_lists_the_slowest_compiles(farm, tmp_path):
    slow = "".join(f"int f{n}(int x) {{ return x / {n + 1} + x % {n + 3}; }}\n" for n in range(1500))
    write(tmp_path, {"a.c": "int a;", "src/slow.c": slow, "accelfarm.json": {"defines": unique()} | BASELINE})
    job = farm.build_one(tmp_path)
    slowest = farm.json("why", job["id"])["slowest"]
    assert [entry["name"] for entry in slowest] == ["src/slow.c", "a.c"]
    line = f"{slowest[0]['milliseconds'] / 1000:8.2f} s  src/slow.c"
    assert f"The slowest compiles:\n{line}" in farm.run("why", job["id"]).stdout
    assert farm.json("why", farm.build_one(tmp_path)["id"])["slowest"] == slowest
