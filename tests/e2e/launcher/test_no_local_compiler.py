"""Whole projects through the shims, on a machine that has none of the toolchains."""

import os
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, DEPS, QEMU, tool, unique, write

CMAKE_PROJECT = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(sum C CXX)
add_library(sum STATIC src/sum.c)
target_include_directories(sum PUBLIC include)
add_executable(app src/main.cpp)
target_link_libraries(app sum)
""",
    "include/sum.h": "#define BASE 40\nint sum(int);\n",
    "src/sum.c": '#include <stdlib.h>\n#include "sum.h"\nint sum(int n) { return BASE + abs(n); }\n',
    "src/main.cpp": '#include <cstdio>\nextern "C" int sum(int);\nint main() { std::printf("%d", sum(-2)); }\n',
}
CONFIGURE = "cmake -G Ninja -B build -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=s390x"
CROSS = {"CC": "s390x-linux-gnu-gcc", "CXX": "s390x-linux-gnu-g++"}


def test_cmake_and_ninja_cross_build(desk):
    desk.write(CMAKE_PROJECT).without_vendor_toolchains()
    desk.sh("! command -v s390x-linux-gnu-gcc >/dev/null || ! s390x-linux-gnu-gcc --version")
    desk.sh("$A shims ../shims --target s390x")
    desk.sh(f"{CONFIGURE}; ninja -C build", **CROSS)
    assert tool(*QEMU, desk.folder / "build/app") == "42"
    assert "no work to do" in desk.sh("ninja -C build").stdout

    desk.outcomes()
    desk.sh("ninja -C build -t clean; ninja -C build")
    assert set(desk.outcomes()) == {"local_hits"} and "no work to do" in desk.sh("ninja -C build").stdout
    built = desk.write({"include/sum.h": "#define BASE 50\n"}).sh("ninja -C build").stdout
    assert built.count("Building") == 1 and tool(*QEMU, desk.folder / "build/app") == "52"


@pytest.mark.slow
def test_make_with_nvcc_and_another_local_gcc(desk):
    makefile = "app: k.o\n\tnvcc k.o -o app\nk.o: k.cu\n\tnvcc -arch=sm_80 -MD -MP -c k.cu\n-include k.d\n"
    source = (
        '#include <cstdio>\n#include "v.h"\n__global__ void k(int *a) { *a = V; }\nint main() { printf("%d", V); }\n'
    )
    other = write(desk.base, {"other-gcc": "#!/bin/sh\necho other gcc\n"}) / "other-gcc"
    other.chmod(0o755)
    desk.write({"Makefile": makefile, "k.cu": source, "v.h": "#define V 7\n"})
    desk.without_vendor_toolchains("--ro-bind", other, os.path.realpath("/usr/bin/gcc"), "--tmpfs", "/usr/include")
    assert desk.sh("$A shims ../shims >/dev/null; make -s; ./app; make -q").stdout == "7"
    assert "sm_80" in tool(DEPS / "cuda12/bin/cuobjdump", "--list-elf", desk.folder / "app")
    assert desk.write({"v.h": "#define V 8\n"}).sh("make -s; ./app; make -q").stdout == "8"

    result = desk.sh("gcc -c x.c; gcc -c x.c")
    assert result.stdout == "other gcc\n" * 2 and result.stderr == ""


@pytest.mark.parametrize(
    "place", ["/tmp", "/usr/src/app", "/usr/local/src/app", "/usr/local/games", "/dev/shm/app", "/run/app", "/opt/app"]
)
def test_any_working_folder(desk, place):
    source = f'#include <stdio.h>\n#include <h.h>\nint {unique()};\nint main() {{ printf("%d %s", V, __FILE__); }}\n'
    desk.write({"a.c": source, "h.h": "#define V 5\n"})
    # The test's own folder and the programs may lie below /tmp too.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as cache:
        config = write(cache, {"client.json": desk.farm.config.read_bytes()}) / "client.json"
        room = ["--tmpfs", Path(place).parent] if place.endswith("/app") else []
        desk.without_vendor_toolchains(*room, "--bind", desk.folder, place, "--ro-bind", BUILD, BUILD, "--chdir", place)
        script = "c() { $A s390x-linux-gnu-gcc -Inew -I. $PWD/a.c -o app; }; c; c; $A stats --json"
        script += "; mkdir new; echo '#define V 6' > new/h.h; c"
        result = desk.sh(script, ACCELFARM_CACHE_DIR=cache, ACCELFARM_CONFIG=str(config))
    assert '"local_hits": 1' in result.stdout and tool(*QEMU, desk.folder / "app") == f"6 {place}/a.c"


def test_callers_header_wins_under_usr_local(desk):
    write(desk.base, {"mine/lib.h": "#define V 3\n"})
    desk.write({"a.c": "#include <stdio.h>\n#include <lib.h>\nint v = V;\n"})
    desk.without_vendor_toolchains("--bind", desk.base / "mine", "/usr/local/include")
    compile_it = "$A s390x-linux-gnu-gcc -I/usr/local/include -S a.c -o -"
    assert ".long\t3" in desk.sh(compile_it).stdout
    write(desk.base, {"mine/lib.h": "#define V 4\n"})
    assert ".long\t4" in desk.sh(compile_it).stdout


def test_shims_replace_nothing_else(desk):
    assert "no shim" in desk.write({"bin/gcc": "mine"}).sh("$A shims bin", status=2).stderr
    assert [path.name for path in (desk.folder / "bin").iterdir()] == ["gcc"]


BLAS_PROJECT = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(p CXX)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(app k.cu main.cpp)
target_link_libraries(app CUDA::cudart CUDA::cublas)
""",
    "k.cu": "#include <cuda_runtime.h>\n__global__ void k(int *a) { *a = threadIdx.x; }\n",
    "main.cpp": "#include <cublas_v2.h>\n#include <cstdio>\nint main(int n, char **) {\n"
    '    cublasHandle_t h; if (n > 1) cublasCreate(&h);\n    int v; cudaRuntimeGetVersion(&v); printf("%d", v);\n}\n',
}


@pytest.mark.slow
def test_cmake_with_no_cuda_here(desk):
    desk.write(BLAS_PROJECT).without_vendor_toolchains().env["ACCELFARM_TOOLCHAIN"] = "nvcc@13"
    desk.sh("unset LIBRARY_PATH CUDA_HOME; $A shims ../shims --target cuda")
    desk.sh("cmake -G Ninja -B build -DCMAKE_CUDA_ARCHITECTURES=80; ninja -C build", LIBRARY_PATH="")
    assert desk.sh("build/app").stdout.startswith("130")
    assert "serves only for linking" in desk.sh("build/app blas", status=None).stderr
    assert "libcublas.so.13" in tool("readelf", "--dynamic", desk.folder / "build/app")
    assert ".nv_fatbin" in tool("readelf", "--sections", desk.folder / "build/app")
    (copy,) = (desk.base / "cache-cuda").iterdir()
    assert int(tool("du", "-sm", copy).split()[0]) < 100
    assert f"Found CUDA installation: {copy}" in desk.sh("clang -v").stderr
    assert "no work to do" in desk.sh("$A shims ../shims --target cuda; ninja -C build").stdout
