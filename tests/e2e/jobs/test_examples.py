"""Each example, from a git server, judged by what its artifacts do."""

import ctypes
import re
import shutil
from pathlib import Path

import pytest
from git_host import farm_with_host, git
from harness import DEPS, QEMU, ROOT, XTDK, tool, write


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    options = [f"--toolchain=xpu={XTDK}", *(f"--toolchain=cuda={folder}" for folder in DEPS.glob("cuda12"))]
    with farm_with_host(tmp_path_factory, *options) as own:
        yield own


def holds(job):
    return {artifact["path"]: artifact.get("holds") for artifact in job["artifacts"]}


def build_twice(farm, name, out, *arguments):
    """From git, and again from a folder. The artifacts must be the same."""
    folder, url = farm.host.add_copy(ROOT / "examples" / name)
    git(folder, "tag", "--annotate", "v1.2", "--message", "v1.2")
    jobs = farm.build(out, "--git", url, "--ref", "v1.2", "--out", ".", "--no-cache", *arguments)
    again = farm.build(folder, "--no-cache", *arguments)
    assert [job["artifacts"] for job in again.values()] == [job["artifacts"] for job in jobs.values()]
    return jobs


def test_tensor_z(farm, tmp_path):
    job = build_twice(farm, "tensor-z", tmp_path)["s390x"]
    assert job["test"] == "passed"
    assert "s390x/libtensor.a: s390x, vector\n" in farm.run("fetch", job["id"], cwd=tmp_path).stderr
    assert holds(job)["tensor.h"] is None
    shutil.copy(ROOT / "examples/tensor-z/check.c", tmp_path)
    tool("s390x-linux-gnu-gcc", "-Is390x", "check.c", "s390x/libtensor.a", cwd=tmp_path)
    assert tool(*QEMU, tmp_path / "a.out") == "sum 12\n"


def test_ndarray_for_two_cpu_levels(farm, tmp_path):
    jobs = build_twice(farm, "ndarray", tmp_path, "--target", "avx2,avx512")
    for level, job in jobs.items():
        assert [holds(job)[f"lib/libndarray.{end}"]["instruction_set"] for end in ("a", "so")] == [level, level]
        assert ("loop vectorized" in farm.run("logs", job["id"]).stdout) == (level == "avx512")
    library = tmp_path / "avx2/lib/libndarray.so"
    values = (ctypes.c_float * 3)(1, 2, 3)
    ctypes.CDLL(str(library)).ndarray_square(values, 3)
    assert list(values) == [1, 4, 9] and "libgomp" in tool("readelf", "--dynamic", library)


@pytest.mark.slow
def test_ndarray_for_two_cuda_versions(farm, tmp_path):
    jobs = build_twice(farm, "ndarray", tmp_path, "--target", "cuda12,cuda13")
    for name, archs in [("cuda12", ["sm_61", "sm_80"]), ("cuda13", ["sm_80", "sm_90"])]:
        assert jobs[name]["toolchain"]["version"].startswith(name[4:])
        summary = holds(jobs[name])["lib/libndarray.a"]
        assert summary["gpu_archs"] == [archs[1].replace("sm", "compute"), *archs]
        assert summary["kernels"] == ["square_kernel"]
        listing = tool(DEPS / "cuda12/bin/cuobjdump", "--list-elf", tmp_path / name / "lib/libndarray.so")
        assert sorted(set(re.findall(r"sm_\d+", listing))) == archs
        assert ctypes.CDLL(str(tmp_path / name / "lib/libndarray.so")).ndarray_square


@pytest.mark.slow
def test_old_architecture_goes_to_the_cuda_that_has_it(farm, tmp_path):
    job = farm.build_one(write(tmp_path, {"k.cu": "__global__ void k() {}"}), "--arch", "sm_61")
    assert job["toolchain"]["version"].startswith("12.") and "sm_61" in holds(job)["libkernels.a"]["gpu_archs"]
    assert farm.build_one(tmp_path, "--arch", "sm_110")["toolchain"]["version"].startswith("13.")


def test_xpu_ops(farm, tmp_path):
    build_twice(farm, "xpu-ops", tmp_path)
    main = "void (*ops_find(char *))(float *, int);\n"
    main += 'int main() { float x = 3; ops_find("negate")(&x, 1); return x != -3; }'
    tool("gcc", "main.c", "-Lxpu/lib", "-lops", "-lops_xpu", cwd=write(tmp_path, {"main.c": main}))
    tool(tmp_path / "a.out")


@pytest.mark.slow
def test_cl_kernels(farm, tmp_path):
    summaries = holds(build_twice(farm, "cl-kernels", tmp_path)["intel-gpu"])
    for end, machine in [("dg2.bin", "intel-gpu"), ("pvc.bin", "intel-gpu"), ("spv", "spir-v")]:
        assert summaries[f"src/activation/clip.{end}"] == {
            "machines": [machine],
            "kernel_count": 1,
            "kernels": ["clip"],
        }
    main = "#include <cstdio>\nnamespace kernels { extern const char *common_limit_header; }\n"
    write(tmp_path, {"main.cpp": main + "int main() { std::fputs(kernels::common_limit_header, stdout); }"})
    tool("g++", "main.cpp", *Path(tmp_path, "intel-gpu").glob("*.cpp"), cwd=tmp_path)
    assert tool(tmp_path / "a.out") == "\n#define LIMIT ((DATA_T)6)\n"


def test_ze_calls(farm, tmp_path):
    job = build_twice(farm, "ze-calls", tmp_path, "--manifest", ROOT / "examples/ze-calls/release.json")["intel-gpu"]
    assert list(holds(job)) == ["bin/list_calls.py", "bin/ze-calls"]
    lines = tool(tmp_path / "intel-gpu/bin/ze-calls").splitlines()
    assert lines[0] == "ze-calls v1.2" and lines[1].startswith("MPI ") and "zeInit" in lines


@pytest.mark.slow
@pytest.mark.lengthy
def test_googletest_with_no_manifest(farm, tmp_path):
    _, url = farm.host.add_copy("/usr/src/googletest")
    options = ["-DBUILD_GMOCK=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-O0"]
    farm.run("build", "--git", url, "--target", "s390x", "--out", ".", "--", *options, cwd=tmp_path)
    write(tmp_path, {"t.cpp": "#include <gtest/gtest.h>\nTEST(Z, Order) { int one = 1; EXPECT_EQ(*(char *)&one, 0); }"})
    tool("s390x-linux-gnu-g++", "t.cpp", "-Is390x/include", "-Ls390x/lib", "-lgtest_main", "-lgtest", cwd=tmp_path)
    assert "[  PASSED  ] 1 test." in tool(*QEMU, tmp_path / "a.out")
