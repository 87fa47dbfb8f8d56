"""Projects with build systems of their own, the manifest's keys, and what comes back."""

import base64
import json
import shutil

import pytest
from harness import DEPS, QEMU, script, tool, unique, write
from projects import MAIN, PROJECTS, holds

RELEASE = "#if !defined NDEBUG || !defined __OPTIMIZE__\n#error not a release build\n#endif\n"


@pytest.mark.parametrize("recipe", PROJECTS)
def test_build_system_is_found_and_driven(farm, tmp_path, recipe):
    files = {f"lib/{name}": text for name, text in (PROJECTS[recipe] | {"app.c": RELEASE + MAIN}).items()}
    manifest = {"subdir": "lib", "env": {"SEVEN": "7"}, "targets": {"s390x": {}, "x86-avx512": {"arch": "baseline"}}}
    manifest["options"] = ("-D" if recipe in ("cmake", "meson") else "") + "value=$SEVEN"
    manifest["test"] = '[ "$($ACCELFARM_RUN $PREFIX/bin/app)" = 7 ]'
    jobs = farm.build(write(tmp_path, files | {"accelfarm.json": manifest}))
    assert [job["test"] for job in jobs.values()] == ["passed", "passed"]
    assert tool(*QEMU, tmp_path / "accelfarm-out/s390x/bin/app") == "7\n"
    assert holds(jobs["x86-avx512"], "bin/app")["machines"] == ["x86-64"]


@pytest.mark.parametrize("recipe", PROJECTS)
def test_goals_and_debug(farm, tmp_path, recipe):
    manifest = {"goals": "app", "build_type": "debug", "outputs": ("$BUILD/" * (recipe in ("cmake", "meson"))) + "app"}
    manifest["options"] = ("-D" if recipe in ("cmake", "meson") else "") + "value=1"
    manifest |= {"prepare": "cp app.txt app.c", "steps": '[ -z "$(ls $PREFIX)" ]'}
    farm.build(write(tmp_path, PROJECTS[recipe] | {"app.txt": MAIN, "accelfarm.json": manifest}), "--target=s390x")
    assert ".debug_info" in tool("readelf", "--sections", tmp_path / "accelfarm-out/s390x/app")


def test_cmake_project_may_run_cmake_and_make_itself(farm, tmp_path):
    outer = "cmake_minimum_required(VERSION 3.20)\nproject(outer NONE)\n"
    outer += 'execute_process(COMMAND sh -c "cd $ENV{SRC}/inner && cmake -Dvalue=3 . && make")\n'
    files = {"CMakeLists.txt": outer, "inner/app.c": MAIN, "inner/CMakeLists.txt": PROJECTS["cmake"]["CMakeLists.txt"]}
    farm.build(write(tmp_path, files), "--target", "s390x", "--output", "inner/app")
    assert tool(*QEMU, tmp_path / "accelfarm-out/s390x/inner/app") == "3\n"


def test_uploaded_outputs_are_built_again(farm, tmp_path):
    makefile = "app: app.o\napp.o: value.h\nvalue.h: value.txt\n\tcp value.txt value.h\n"
    write(tmp_path, {"Makefile": makefile, "app.c": '#include "value.h"\n' + MAIN, "value.txt": "#define VALUE 1"})
    tool("make", cwd=tmp_path)
    farm.build(write(tmp_path, {"value.txt": "#define VALUE 2"}), "-t", "x86-avx512", "--arch=baseline", "--output=app")
    assert tool(tmp_path / "accelfarm-out/x86-avx512/app") == "2\n"


@pytest.mark.parametrize("toolchain", ["gcc", "clang"])
def test_equal_pragma_once_headers_both_count(farm, tmp_path, toolchain):
    files = {"a/one.h": "#pragma once\n+1\n", "b/one.h": "#pragma once\n+1\n", "Makefile": "app: app.o\n"}
    files["app.c"] = 'enum { VALUE = 0\n#include "a/one.h"\n#include "b/one.h"\n};\n' + MAIN
    files["accelfarm.json"] = {"toolchain": toolchain, "arch": "baseline", "outputs": "app"}
    farm.build(write(tmp_path, files), "--target", "x86-avx512")
    assert tool(tmp_path / "accelfarm-out/x86-avx512/app") == "2\n"


def test_makefile_that_names_the_wrong_compiler_fails(farm, tmp_path):
    write(tmp_path, {"Makefile": "CC = gcc\napp: app.o\n", "app.c": "int main(void) {}"})
    arguments = ["build", "--target", "s390x", "--output", "app"]
    assert (
        "'app' holds code for x86-64, and this job is for s390x" in farm.run(*arguments, cwd=tmp_path, status=1).stderr
    )
    farm.run(*arguments, "--", "CC=$CC", cwd=tmp_path)
    tool(*QEMU, tmp_path / "accelfarm-out/s390x/app")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"outputs": "lib/*.a"}, "'lib/*.a' matches no file"),
        ({}, "installed nothing into $PREFIX"),
        ({"steps": "$CC -march=native -c a.c"}, "would mean the worker's hardware"),
        ({"outputs": [], "test": "false"}, "the test stage ended"),
    ],
)
def test_failure_is_explained(farm, tmp_path, manifest, message):
    write(tmp_path, {"Makefile": "all:\n", "accelfarm.json": manifest})
    result = farm.run("build", "--target", "s390x", cwd=tmp_path, status=None)
    assert result.returncode in (1, 2) and result.stderr.count(message) == 1, result.stderr


def test_sysroot_and_prefix(start_farm, tmp_path):
    prefix = write(tmp_path / "prefix", {"include/value.h": "#define VALUE 17", "empty.c": ""})
    (prefix / "lib").mkdir()
    tool("ar", "rc", prefix / "lib/libvalue.a")
    sysroot = DEPS / "sysroot/x86_64-conda-linux-gnu/sysroot"
    own = start_farm("--toolchain", f"x86-avx512=/usr,name=old,sysroot={sysroot},prefix={prefix}")
    cmake = PROJECTS["cmake"]["CMakeLists.txt"].replace("target_compile_definitions", "#")
    cmake += "find_library(value value REQUIRED)\ntarget_link_libraries(app ${value})\n"
    targets = {"old": {"target": "x86-avx512", "toolchain": "old", "arch": "baseline"}}
    files = {"CMakeLists.txt": cmake, "app.c": "#include <value.h>\n" + MAIN, "accelfarm.json": {"targets": targets}}
    job = own.build_one(write(tmp_path / "p", files))
    assert holds(job, "bin/app")["glibc"] == "2.2.5"
    assert tool(tmp_path / "p/accelfarm-out/old/bin/app") == "17\n"


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["sources", "make"])
def test_cuda_device_link_with_libraries_is_reproducible(farm, tmp_path, recipe):
    main = "#include <cublas_v2.h>\n#include <cusolverDn.h>\n__device__ int f();\n"
    main += "namespace { __global__ void hidden(int *a) { *a = f(); } }\n"
    main += "void run(cublasHandle_t *a, cusolverDnHandle_t *b) { cublasCreate(a); cusolverDnCreate(b); "
    main += "hidden<<<1, 1>>>(0); }\n"
    manifest = {"recipe": recipe, "name": "k", "arch": "sm_90a", "features": "separable", "test": "false"}
    manifest |= {"link": ["-lcublas", "-lcusolver"]} | (
        {"outputs": "*.so"} if recipe == "make" else {"produce": "shared"}
    )
    makefile = "libk.so: a.o b.o\n\tnvcc -shared -o $@ $^\n%.o: %.cu\n\tnvcc -Xcompiler -fPIC -c $<\n"
    files = {"a.cu": main, "b.cu": "__device__ int f() { return 1; }", "Makefile": makefile, "accelfarm.json": manifest}
    first, second = (farm.build_one(write(tmp_path / name, files), "--no-cache", status=None) for name in "ab")
    assert first["state"] == "succeeded" and first["artifacts"] == second["artifacts"], first["stderr"]
    summary = holds(first, "libk.so")
    assert "sm_90a" in summary["gpu_archs"] and "hidden" in summary["kernels"][0] and first["test"] == "not run"
    needed = tool("readelf", "--dynamic", tmp_path / "a/accelfarm-out/cuda/libk.so")
    assert "libcublas" in needed and "libcusolver" in needed


def test_embedding_keeps_awkward_text(farm, tmp_path):
    text = 'char *s = "a  // b )==\\" c)=="; /* x // y */ int z;\n#define A \\\n\nint b;\n'
    files = {"src/2d-k.cl": text, "accelfarm.json": {"produce": "embed", "embed": {"minify": True, "namespace": ""}}}
    farm.build(write(tmp_path / "p", files))
    main = '#include <cstdio>\n#include "p/accelfarm-out/intel-gpu/_2d_k_kernel.cpp"\n'
    tool("g++", "m.cpp", cwd=write(tmp_path, {"m.cpp": main + 'int main() { printf("%s", _2d_k_kernel); }'}))
    assert tool(tmp_path / "a.out") == text
    result = farm.run("build", cwd=write(tmp_path / "p", {"src/2d/k.cl": ""}), status=1)
    assert "would both be embedded as '_2d_k_kernel'" in result.stderr


def test_init_writes_a_manifest_that_builds(farm, tmp_path):
    project = write(tmp_path / "my lib", {"src/deep/k.kps": "int k;", "host.c": "int h;"})
    manifest = farm.json("init", cwd=project)
    assert manifest == {"name": "my_lib", "recipe": "sources", "targets": {"xpu": {"sources": ["*.c", "src/**/*.kps"]}}}
    assert [entry["path"] for entry in farm.build_one(project)["artifacts"]] == ["libmy_lib.a", "libmy_lib_xpu.a"]
    assert "File exists" in farm.run("init", "--target", "s390x", cwd=project, status=2).stderr
    assert json.loads((project / "accelfarm.json").read_text()) == manifest
    cmake = write(tmp_path / "c", PROJECTS["cmake"])
    assert farm.json("init", cmake, "--target", "s390x") == {"name": "c", "recipe": "cmake", "targets": {"s390x": {}}}


def test_verify_takes_url_safe_base64(farm, tmp_path):
    """Three of those signs in a row give the alphabets' last digit, wherever they start."""
    farm.build_one(write(tmp_path, {"accelfarm.json": script("touch $PREFIX/a '???' && cp '???' $PREFIX")}))
    record = tmp_path / "accelfarm-out/x86-avx512.provenance.json"
    envelope = json.loads(record.read_text())
    for holder, name in ((envelope, "payload"), (envelope["signatures"][0], "sig")):
        holder[name] = base64.urlsafe_b64encode(base64.b64decode(holder[name])).decode().rstrip("=")
    assert "_" in envelope["payload"]
    write(tmp_path, {record: envelope})
    farm.run("verify", tmp_path / "accelfarm-out/x86-avx512/a")


def test_verify_and_cosign(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script(f'mkdir "$PREFIX/lib"; cd "$PREFIX/lib"; echo {unique()} >a; echo >b')})
    job = farm.build_one(tmp_path)
    built, record = tmp_path / "accelfarm-out/x86-avx512/lib/a", tmp_path / "accelfarm-out/x86-avx512.provenance.json"
    report = farm.json("verify", built)
    assert [report[key] for key in ("verified", "job", "toolchain")] == [True, job["id"], job["toolchain"]]
    assert "verified" in farm.run("verify", shutil.copy(built, tmp_path / "copy"), "--provenance", record).stdout
    assert "signature" in farm.run("verify", built, "--key", "11" * 32, status=1).stderr

    write(tmp_path, {"farm.pem": farm.run("verify", "--print-key").stdout})
    cosign = [DEPS / "cosign/bin/cosign", "verify-blob-attestation", "--key", tmp_path / "farm.pem", "--signature"]
    cosign += [record, "--type", "slsaprovenance1", "--insecure-ignore-tlog", built]
    tool(*cosign)
    shutil.copy(built.with_name("b"), built)
    assert "not what the job" in farm.run("verify", built, status=1).stderr
    built.write_text("changed")
    with pytest.raises(AssertionError, match="gave 1"):
        tool(*cosign)

    envelope = json.loads(record.read_text())
    forged = base64.b64decode(envelope["payload"]).replace(b"lib/b", b"lib/a")
    write(tmp_path, {record: envelope | {"payload": base64.b64encode(forged).decode()}, built: "\n"})
    assert "signature" in farm.run("verify", built, status=1).stderr


def test_a_prefix_in_condas_layout(start_farm, tmp_path):
    files = {
        "targets/x86_64-linux/include/value.h": "#define VALUE seven()\nint seven(void);",
        "s.c": "int seven(void) { return 7; }",
    }
    prefix = write(tmp_path / "prefix", files | {"targets/x86_64-linux/lib/.keep": ""})
    tool("sh", "-c", "gcc -c s.c && ar rc targets/x86_64-linux/lib/libseven.a s.o", cwd=prefix)
    own = start_farm("--toolchain", f"x86-avx512=/usr,name=own,prefix={prefix}")
    manifest = {"toolchain": "own", "arch": "baseline", "produce": "executable", "link": "-lseven"}
    own.build(
        write(tmp_path / "p", {"app.c": "#include <value.h>\n" + MAIN, "accelfarm.json": manifest}), "-t", "x86-avx512"
    )
    assert tool(tmp_path / "p/accelfarm-out/x86-avx512/kernels") == "7\n"


@pytest.mark.parametrize("arch", ["pvc", ["dg2", "pvc"]])
def test_spirv_may_use_the_extensions_of_its_arch(farm, tmp_path, arch):
    source = "#ifndef cl_khr_fp64\n#error\n#endif\nkernel void k(void) {}\n"
    job = farm.build_one(write(tmp_path, {"k.cl": source, "accelfarm.json": {"arch": arch, "produce": "spirv"}}))
    assert holds(job, "k.spv")["kernels"] == ["k"]
