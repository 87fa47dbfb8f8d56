"""The sources recipe with each real toolchain, judged by what the artifacts do."""

import ctypes
import re
import shutil
from pathlib import Path

import pytest
from groups import WITHOUT
from harness import DEPS, QEMU, copy_example, tool, unique, write

CUOBJDUMP = DEPS / "cuda12/bin/cuobjdump"
HAS_AVX512 = "avx512vl" in Path("/proc/cpuinfo").read_text()
MAIN = """#include <stdio.h>
int saxpy(int, float, const float *, float *);
int main(void) {
    float x[100], y[100], sum = 0;
    for (int i = 0; i < 100; i++) x[i] = i, y[i] = 1;
    saxpy(100, 2, x, y);
    for (int i = 0; i < 100; i++) sum += y[i];
    printf("%g\\n", sum);
}
"""


def paths(job):
    return sorted(artifact["path"] for artifact in job["artifacts"])


@pytest.fixture(scope="module")
def saxpy(farm, tmp_path_factory):
    project = copy_example("saxpy", tmp_path_factory.mktemp("example"))
    without_cuda = [f"--target={name}" for name in ("s390x", "x86-avx512", "xpu", "intel-gpu")] * ("cuda" in WITHOUT)
    assert len(farm.build(project, *without_cuda)) == (len(without_cuda) or 5)
    return write(project / "accelfarm-out", {"main.c": MAIN})


def test_s390x_library_runs(saxpy):
    tool("s390x-linux-gnu-gcc", "main.c", "s390x/libsaxpy.a", "-o", "main.s390x", cwd=saxpy)
    assert tool(*QEMU, saxpy / "main.s390x") == "10000\n"


def test_avx512_library_holds_zmm_code(saxpy):
    for name in ("libsaxpy.a", "libsaxpy.so"):
        assert "zmm" in tool("objdump", "-d", saxpy / "x86-avx512" / name)
    tool("gcc", "main.c", "-Lx86-avx512", "-lsaxpy", "-Wl,-rpath,$ORIGIN/x86-avx512", "-o", "main.x86", cwd=saxpy)
    if HAS_AVX512:
        assert tool(saxpy / "main.x86") == "10000\n"


def test_cuda_library_holds_each_architecture(saxpy):
    library = saxpy / "cuda/libsaxpy.a"
    assert re.findall(r"sm_\d+", tool(CUOBJDUMP, "--list-elf", library)) == ["sm_80", "sm_90"]
    assert re.findall(r"sm_\d+", tool(CUOBJDUMP, "--list-ptx", library)) == ["sm_90"]


def test_intel_binaries_hold_the_kernel(saxpy):
    dg2, pvc, spirv = (
        Path(saxpy, "intel-gpu/src/saxpy" + end).read_bytes() for end in (".dg2.bin", ".pvc.bin", ".spv")
    )
    assert dg2[:4] == pvc[:4] == b"\x7fELF" and spirv[:4] == b"\x03\x02\x23\x07" and dg2 != pvc
    assert all(b"saxpy_kernel" in code for code in (dg2, pvc, spirv))


def test_xpu_archive_holds_device_and_host_objects(saxpy):
    members = tool("ar", "t", saxpy / "xpu/libsaxpy_xpu.a").split()
    assert [member.split(".", 1)[1] for member in members] == ["bin.o", "host.o"]


@pytest.mark.parametrize("arch", ["xpu2", "xpu3"])
def test_xpu_mixed_sources_with_one_base_name(farm, tmp_path, arch):
    manifest = {"name": "k", "arch": arch, "produce": ["static", "shared", "objects"], "features": "old-cxx-abi"}
    kernel = '#include "value.h"\nextern "C" int {}() {{ return VALUE + _GLIBCXX_USE_CXX11_ABI; }}\n'
    files = {"a/k.kps": kernel.format("a"), "a/value.h": "#define VALUE 1", "b/value.h": "#define VALUE 20"}
    files |= {
        "b/k.xpu": "\ufeff" + kernel.format("b"),
        "host.cc": 'extern "C" { int a(), b(); int sum() { return a() + b(); } }',
    }
    job = farm.build_one(write(tmp_path, files | {"accelfarm.json": manifest}))
    assert {"libk.a", "libk_xpu.a", "libk.so", "host.o"} < set(paths(job)) and len(paths(job)) == 8
    assert len(tool("ar", "t", tmp_path / "accelfarm-out/xpu/libk_xpu.a").split()) == 4
    assert ctypes.CDLL(str(tmp_path / "accelfarm-out/xpu/libk.so")).sum() == 21


@pytest.mark.parametrize(("target", "toolchain", "runner"), [("s390x", "gcc", QEMU), ("x86-avx512", "clang", [])])
def test_every_linked_kind(farm, tmp_path, target, toolchain, runner):
    manifest = {
        "name": "app",
        "toolchain": toolchain,
        "arch": "z13" if runner else "baseline",
        "produce": ["objects", "static", "shared", "executable"],
        "defines": ['GREETING="a b, $c"'],
        "flags": {"c": "-DFROM_C=2", "cxx": "-std=c++17"},
        "exclude": "src/broken.c",
    }
    files = {
        "src/a.c": "#include <math.h>\nint f(double x) { return FROM_C * cbrt(x); }",
        "src/a.cpp": '#include <iostream>\nextern "C" int f(double);\n'
        "int main(int n, char **) { std::cout << GREETING << f(8 * n); }",
        "src/broken.c": "not C",
    }
    job = farm.build_one(write(tmp_path, files | {"accelfarm.json": manifest}), "--target", target)
    assert paths(job) == ["app", "libapp.a", "libapp.so", "src/a.c.o", "src/a.cpp.o"]
    assert job["toolchain"]["name"] == toolchain
    assert tool(*runner, tmp_path / "accelfarm-out" / target / "app") == "a b, $c4"


@pytest.mark.slow
def test_every_cuda_kind(farm, tmp_path):
    manifest = {"name": "app", "arch": "sm_80", "defines": ['TEXT="a,b $c"']}
    manifest["produce"] = ["objects", "static", "shared", "executable", "ptx", "cubin"]
    source = "#include <cstdio>\n__global__ void scale(float *x) { *x *= 2; }\nint main() { std::puts(TEXT); }"
    job = farm.build_one(write(tmp_path, {"gpu/k.cu": source, "accelfarm.json": manifest}))
    assert paths(job) == ["app", "gpu/k.o", "gpu/k.sm_80.cubin", "gpu/k.sm_80.ptx", "libapp.a", "libapp.so"]
    out = tmp_path / "accelfarm-out/cuda"
    assert tool(out / "app") == "a,b $c\n"
    assert ".target sm_80" in (out / "gpu/k.sm_80.ptx").read_text()
    assert "scale" in tool("readelf", "--wide", "--symbols", out / "gpu/k.sm_80.cubin")


@pytest.mark.slow
def test_folder_of_kernels_with_awkward_names_needs_no_options(farm, tmp_path):
    folder = "-a b'$(x)é"
    files = {
        f"{folder}/h.h": "#define V 7",
        f'{folder}/"k", $HOME.cu': '#include "h.h"\n__global__ void from_cuda(int *a) { *a = V; }',
        f'{folder}/-"k" `x`.cl': '#include "h.h"\nkernel void from_opencl(global int *a) { *a = V; }',
        f'{folder}/@"k\\".kps': '#include "h.h"\nint from_xpu() { return V; }',
        "-o caf\udce9\n|.c": "int from_c = 1;",
    }
    jobs = farm.build(write(tmp_path / "my $project", files))
    out = tmp_path / "my $project/accelfarm-out"
    assert sorted(jobs) == ["cuda", "intel-gpu", "xpu"]
    assert all(name in tool("nm", out / "cuda/libkernels.a") for name in ("from_cuda", "from_c\n"))
    assert "from_xpu" in tool("nm", out / "xpu/libkernels_xpu.a")
    assert b"from_opencl" in (out / "intel-gpu" / folder / '-"k" `x`.pvc.bin').read_bytes()


def test_object_keeps_a_name_that_is_not_utf8(farm, tmp_path):
    files = {"caf\udce9.c": f"int {unique()};", "accelfarm.json": {"produce": "objects"}}
    farm.build(write(tmp_path, files), "--target", "s390x")
    assert [path.name for path in (tmp_path / "accelfarm-out/s390x").iterdir()] == ["caf\udce9.o"]


@pytest.mark.parametrize(
    ("name", "target", "place"),
    [
        ("k.c", "s390x", "k.c:2:"),
        ("k.cu", "cuda", "k.cu(2)"),
        ("k.cl", "intel-gpu", "k.cl:2:"),
        ("k.kps", "xpu", "k.kps:2:"),
    ],
)
def test_compile_error_names_the_users_file(farm, tmp_path, name, target, place):
    write(tmp_path, {f"my lib/src/{name}": "\nint f(void) { return missing_name; }\n"})
    result = farm.run("build", "my lib", "--target", target, cwd=tmp_path, status=1)
    assert re.search(f"^my lib/src/{re.escape(place)}.*error.*missing_name", result.stderr, re.M), result.stderr
    assert "\033" not in result.stderr and result.stdout == ""


@pytest.mark.slow
def test_googletest_for_s390x(farm, tmp_path):
    shutil.copytree("/usr/src/googletest/googletest", tmp_path / "gtest")
    manifest = {"name": "sample", "recipe": "sources", "include": [".", "include"], "produce": "executable"}
    manifest |= {"sources": ["src/gtest-all.cc", "src/gtest_main.cc", "samples/sample1*.cc"], "flags": "-O0"}
    manifest |= {"exclude": "samples/sample10*"}
    farm.build(write(tmp_path / "gtest", {"accelfarm.json": manifest}), "--target", "s390x")
    assert "[  PASSED  ] 6 tests." in tool(*QEMU, tmp_path / "gtest/accelfarm-out/s390x/sample")


@pytest.mark.slow
def test_thrust_sort(farm, tmp_path):
    source = "#include <thrust/device_ptr.h>\n#include <thrust/sort.h>\n"
    source += "void sort(thrust::device_ptr<int> a, int n) { thrust::sort(a, a + n); }\n"
    farm.build(write(tmp_path, {"sort.cu": source}), "--arch", "sm_86")
    library = tmp_path / "accelfarm-out/cuda/libkernels.a"
    assert "sm_86" in tool(CUOBJDUMP, "--list-elf", library) and "RadixSort" in tool("nm", library)


@pytest.mark.slow
def test_hashcat_kernel(farm, tmp_path):
    for source in [*Path("/usr/share/hashcat/OpenCL").glob("inc_*"), Path("/usr/share/hashcat/OpenCL/markov_le.cl")]:
        shutil.copy(source, tmp_path)
    defines = ["KERNEL_STATIC", "INCLUDE_PATH=.", "XM2S(x)=#x", "M2S(x)=XM2S(x)", "VENDOR_ID=8", "DEVICE_TYPE=4"]
    defines += ["VECT_SIZE=1", "DGST_ELEM=4", "DGST_R0=0", "DGST_R1=1", "DGST_R2=2", "DGST_R3=3"]
    farm.build(write(tmp_path, {"accelfarm.json": {"sources": "markov_le.cl", "defines": defines, "arch": "dg2"}}))
    binary = (tmp_path / "accelfarm-out/intel-gpu/markov_le.dg2.bin").read_bytes()
    assert all(kernel in binary for kernel in (b"l_markov", b"r_markov", b"C_markov"))
