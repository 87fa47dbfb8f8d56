"""The target rocm. No GPU is needed: LLVM's own tools say what was built."""

import re

import pytest
from compiling import Desk
from harness import tool, unique, write

pytestmark = pytest.mark.slow

# Without HIP's headers, which take most of a compile's time.
BARE = "-nogpuinc"
KERNEL = """#include <hip/hip_runtime.h>
extern "C" __global__ void scale(float *x) { x[threadIdx.x] *= FACTOR; }
extern "C" int factor() { return FACTOR; }
"""
MAIN = """#include <hip/hip_runtime_api.h>
#include <cstdio>
extern "C" int factor();
int main() { std::printf("%d %s", factor(), hipGetErrorName(hipSuccess)); }
"""
CMAKE = "cmake_minimum_required(VERSION 3.21)\nproject(app CXX)\n{}\ninstall(TARGETS app)\n"
PROJECTS = {
    "language": {"CMakeLists.txt": CMAKE.format("enable_language(HIP)\nadd_executable(app k.hip main.cpp)")},
    "package": {
        "CMakeLists.txt": CMAKE.format(
            "find_package(hip REQUIRED)\nset_source_files_properties(k.hip PROPERTIES LANGUAGE CXX)\n"
            "add_library(k k.hip)\ntarget_link_libraries(k PRIVATE hip::device)\n"
            "add_executable(app main.cpp)\ntarget_link_libraries(app k hip::host)"
        )
    },
    "make": {
        "Makefile": "app: k.o main.o\n\t$(HIPCC) $^ -o $@\nk.o: k.hip\n\t$(HIPCC) -c $<\n"
        "install: app\n\tinstall -D app $(PREFIX)/bin/app\n"
    },
}


def small_kernel(name):
    declarations = "struct dim3 { unsigned x, y, z; };\n"
    declarations += 'extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);\n'
    return f'{declarations}extern "C" __attribute__((global)) void {name}(int *x) {{ *x = 1; }}\n'


def holds(job, path):
    return next(entry["holds"] for entry in job["artifacts"] if entry["path"] == path)


def archs_in(path):
    return sorted(set(re.findall(r"hipv4-amdgcn-amd-amdhsa--([\w:+-]+)", tool("roc-obj-ls", path))))


def test_every_linked_kind(farm, tmp_path):
    manifest = {"name": "app", "arch": ["gfx90a:xnack+", "gfx1030"], "flags": {"hip": "-DFACTOR=3"}}
    manifest |= {"produce": ["objects", "static", "shared", "executable"], "test": "false"}
    manifest["files"] = {"**/other.hip": {"arch": "gfx906", "flags": BARE}}
    files = {"k.hip": KERNEL, "a b'$c/other.hip": small_kernel("other"), "main.cpp": MAIN}
    job = farm.build_one(write(tmp_path, files | {"accelfarm.json": manifest}))
    assert (job["target"], job["toolchain"]["name"], job["test"]) == ("rocm", "hipcc", "not run")
    assert tool(tmp_path / "accelfarm-out/rocm/app") == "3 hipSuccess"
    archs = archs_in(tmp_path / "accelfarm-out/rocm/app")
    assert archs == ["gfx1030", "gfx906", "gfx90a:xnack+"]
    for name in ("app", "libapp.a", "libapp.so"):
        held = holds(job, name)
        assert (held["machines"], held["kernels"]) == (["amdgpu", "x86-64"], ["other", "scale"])
        assert sorted(held["gpu_archs"]) == archs
    assert holds(job, "main.o")["machines"] == ["x86-64"]


@pytest.mark.parametrize("project", PROJECTS)
def test_build_systems(farm, tmp_path, project):
    files = {"k.hip": KERNEL + f"int {unique()};", "main.cpp": MAIN + f"int {unique()};"}
    manifest = {"arch": "gfx1030", "defines": "FACTOR=5"}
    job = farm.build_one(write(tmp_path, PROJECTS[project] | files | {"accelfarm.json": manifest}))
    assert tool(tmp_path / "accelfarm-out/rocm/bin/app") == "5 hipSuccess"
    assert (holds(job, "bin/app")["gpu_archs"], holds(job, "bin/app")["kernels"]) == (["gfx1030"], ["scale"])
    if project == "make":
        again = farm.build_one(write(tmp_path, {"main.cpp": MAIN + f"int {unique()};"}))
        assert (job["units"], again["units"]) == ({"compiled": 2, "cached": 0}, {"compiled": 1, "cached": 1})


def test_reuse_and_equal_bytes(farm, tmp_path):
    manifest = {"flags": BARE, "build_type": "debug"}
    write(tmp_path, {f"{name}.hip": small_kernel(unique()) for name in "ab"} | {"accelfarm.json": manifest})
    first = farm.build_one(tmp_path)
    assert first["units"] == {"compiled": 2, "cached": 0} and farm.build_one(tmp_path)["cached"]
    assert farm.build_one(tmp_path, "--no-cache")["artifacts"] == first["artifacts"]
    edited = farm.build_one(write(tmp_path, {"a.hip": small_kernel(unique())}))
    assert edited["units"] == {"compiled": 1, "cached": 1}


def test_device_code_by_itself(farm, tmp_path):
    steps = [
        f"$HIPCC {BARE} --genco k.hip -o $PREFIX/k.bundle",
        f"$HIPCC {BARE} --genco --no-gpu-bundle-output --offload-arch=gfx906 k.hip -o $PREFIX/k.hsaco",
        f"$HIPCC {BARE} -fgpu-rdc -c k.hip -o $PREFIX/k.o",
    ]
    job = farm.build_one(
        write(tmp_path, {"k.hip": small_kernel("k"), "accelfarm.json": {"recipe": "script", "steps": steps}})
    )
    common = {"machines": ["amdgpu"], "kernel_count": 1, "kernels": ["k"]}
    assert holds(job, "k.bundle") == common | {"gpu_archs": ["gfx90a"]}
    assert holds(job, "k.hsaco") == common | {"gpu_archs": ["gfx906"]}
    assert holds(job, "k.o")["gpu_archs"] == ["gfx90a"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"arch": "native"}, "the worker's hardware"),
        ({"recipe": "script", "steps": "$HIPCC --offload-arch=$(echo nat)ive -c k.hip"}, "the worker's hardware"),
        ({"arch": "gfx9999:xnack+"}, "gfx9999"),
        ({"flags": BARE}, "k.hip:2:"),
    ],
)
def test_refusals(farm, tmp_path, settings, said):
    write(tmp_path, {"k.hip": "\nint f() { return missing_name; }", "accelfarm.json": settings})
    result = farm.run("build", tmp_path, status=None)
    assert result.returncode != 0 and said in result.stderr


COMPILE = f"$L hipcc {BARE} --offload-arch=gfx90a -c k.hip -o out/k.o"


def test_launcher_gives_hipccs_bytes_from_each_cache(farm, desk, tmp_path):
    built = desk.write({"k.hip": small_kernel(unique())}).compare(COMPILE)
    assert built[0] == 0 and desk.outcomes() == {"farm_runs": 1}
    assert desk.produce(COMPILE, desk.env["A"]) == built and desk.outcomes() == {"local_hits": 1}
    other = Desk(farm, tmp_path, ACCELFARM_CACHE_DIR=str(tmp_path / "other"), GCC_DESK=desk.env["GCC_DESK"])
    assert other.produce(COMPILE, desk.env["A"]) == built and other.outcomes() == {"farm_hits": 1}
    changed = desk.compare(COMPILE, HIPCC_COMPILE_FLAGS_APPEND="-O0")
    assert changed != built and desk.outcomes() == {"farm_runs": 1}


def test_launcher_and_shims_without_a_local_hipcc(desk):
    bare = desk.write({"k.hip": small_kernel(unique())}).produce(COMPILE, "")
    desk.without_vendor_toolchains("--ro-bind", "/dev/null", "/usr/bin/hipcc", "--tmpfs", "/usr/lib/llvm-15")
    assert desk.produce(COMPILE, desk.env["A"]) == bare and desk.outcomes() == {"farm_runs": 1}
    desk.sh(f"$A shims {desk.base}/shims --target rocm")
    assert desk.produce(COMPILE, "") == bare and desk.outcomes() == {"local_hits": 1}
    desk.sh(f"hipcc {BARE} -c k.hip; hipcc {BARE} -c k.hip")
    assert desk.outcomes() == {"farm_runs": 1, "local_hits": 1}


def test_launcher_keeps_a_command_that_asks_for_this_machines_gpu(desk):
    desk.write({"k.hip": small_kernel(unique())})
    desk.wrapper = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/sys/class", "--dir", "/sys/class/kfd"]
    desk.sh(f"$A hipcc {BARE} -c k.hip")
    assert desk.outcomes() == {"local_runs": 1} and "native" in desk.why()
    desk.sh(f"$A hipcc {BARE} -c k.hip", HCC_AMDGPU_TARGET="gfx906")
    assert desk.outcomes() == {"farm_runs": 1} and b"gfx906" in (desk.folder / "k.o").read_bytes()
