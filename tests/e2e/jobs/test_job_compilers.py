"""However a build finds a compiler, the compile gets the job's settings and is a unit."""

import shutil

import pytest
from harness import DEPS, QEMU, script, tool, unique, write
from projects import cmake, holds, units

NEEDS_MARK = "#ifndef MARK\n#error the settings are missing\n#endif\n"
LOOP = "void f(float *restrict a, float *restrict b, int n) { for (int i = 0; i < n; i++) a[i] += 2 * b[i]; }\n"
KERNEL = "__global__ void k(int *p) { *p = 1; }\n"


@pytest.mark.parametrize("toolchain", ["gcc", "clang"])
def test_every_route_to_a_host_compiler(farm, tmp_path, toolchain):
    routes = ["$CC", "cc", "gcc", "/usr/bin/gcc", "/usr/bin/cc", "/bin/x86_64-linux-gnu-gcc", "./own", "/usr/bin/clang"]
    routes += ["env -i PATH=/usr/bin gcc", "$(realpath /usr/bin/gcc)", "ccache gcc", "mpicc", "sh forward.sh"]
    steps = ["ln -s /usr/bin/gcc own", *(f"{route} -c f.c -o $PREFIX/{n}.o" for n, route in enumerate(routes))]
    manifest = script(*steps, defines="MARK", toolchain=toolchain)
    files = {"f.c": f"{NEEDS_MARK}{LOOP}int {unique()};", "forward.sh": '/usr/bin/gcc "$@"', "accelfarm.json": manifest}
    job = farm.build_one(write(tmp_path, files))
    assert sum(units(job)) == len(routes)
    assert [holds(job, f"{n}.o")["instruction_set"] for n in range(len(routes))] == ["avx512"] * len(routes)
    assert units(farm.build_one(write(tmp_path, {"forward.sh": files["forward.sh"] + "\n"}))) == (0, len(routes))


def test_a_covered_compiler_answers_as_it_does_by_hand(farm, tmp_path):
    questions = ["gcc -print-libgcc-file-name", "g++ -print-prog-name=cc1plus", "clang -print-resource-dir"]
    questions += ["clang++ -print-libgcc-file-name", "clang -M a.c", "gcc -M a.c"]
    steps = [f"{question} | xargs realpath -ms -- >> $PREFIX/answers" for question in questions]
    steps += ["clang -fopenmp a.c -o $PREFIX/a", "clang++ -xc++ -flto -fno-integrated-cc1 -fsyntax-only a.c"]
    files = {"a.c": "#include <stddef.h>\nint main(void) {}\n", "accelfarm.json": script(*steps, arch="baseline")}
    farm.build(write(tmp_path, files))
    out = tmp_path / "accelfarm-out/x86-avx512"
    by_hand = "".join(tool("sh", "-c", f"{each} | xargs realpath -ms --", cwd=tmp_path) for each in questions)
    assert (out / "answers").read_text() == by_hand.replace(str(tmp_path), "/accelfarm/src")
    assert "/accelfarm" not in tool("readelf", "--dynamic", out / "a")


def test_flags_go_by_the_sources_language(farm, tmp_path):
    check = "#if defined __cplusplus != defined FOR_CXX || defined __cplusplus == defined FOR_C\n#error\n#endif\n"
    calls = [
        "gcc -c a.c",
        "gcc -c a.cpp",
        "g++ -c a.c",
        "clang++ -c a.cpp",
        "clang -c a.c",
        "gcc -xc++ -c a.txt -o t.o",
    ]
    manifest = script(*calls, flags={"c": "-DFOR_C", "cxx": "-DFOR_CXX"}, outputs=[])
    files = dict.fromkeys(["a.c", "a.cpp", "a.txt"], f"{check}int {unique()};")
    assert units(farm.build_one(write(tmp_path, files | {"accelfarm.json": manifest}))) == (len(calls), 0)


def test_settings_of_files_reach_generated_sources(farm, tmp_path):
    manifest = script("cp f.c made.c", "cd $PREFIX; gcc -c $SRC/made.c")
    job = farm.build_one(
        write(tmp_path, {"f.c": LOOP, "accelfarm.json": manifest | {"files": {"m*.c": {"arch": "avx2"}}}})
    )
    assert holds(job, "made.o")["instruction_set"] == "avx2"


@pytest.mark.parametrize("target", ["s390x", "x86-avx512"])
def test_programs_that_the_build_runs_get_no_settings(farm, tmp_path, target):
    source = "#if defined MARK || defined __AVX2__ || !defined __x86_64__\n#error\n#endif\nint main(void) {}\n"
    steps = ["$CC_FOR_BUILD a.c && ./a.out", "$CXX_FOR_BUILD a.c && ./a.out", "sh own_cpu.sh"]
    manifest = script(*steps, defines="MARK", outputs=[], targets={target: {}})
    farm.build(
        write(
            tmp_path,
            {"a.c": source, "own_cpu.sh": "$CC_FOR_BUILD -march=native -E -xc /dev/null", "accelfarm.json": manifest},
        )
    )


def test_a_failure_says_what_the_manifest_added(farm, tmp_path):
    files = {"Makefile": "a: a.o\n", "a.c": "", "accelfarm.json": {"flags": "-no-such-flag", "defines": "A=1"}}
    said = farm.run("build", "-t", "s390x", cwd=write(tmp_path, files), status=1).stderr
    assert "the manifest adds to the compilers' flags: -DA=1 -no-such-flag\n" in said


FIND_CUDA = "find_package(CUDA REQUIRED)\ncuda_add_library(k STATIC a.cu b.cu)\ninstall(TARGETS k DESTINATION .)\n"
FIND_CUDA += "cuda_compile_ptx(ptx a.cu)\nadd_custom_target(p ALL DEPENDS ${ptx})\n"


@pytest.mark.slow
@pytest.mark.parametrize("version", [12, 13])
def test_find_cuda(start_farm, farm, tmp_path, version):
    farm = start_farm("--toolchain", f"cuda={DEPS / 'cuda12'}") if version == 12 else farm
    manifest = {"arch": ["sm_80", "sm_90"], "toolchain": f"nvcc@{version}", "defines": "MARK"}
    files = {"a.cu": f"{NEEDS_MARK}{KERNEL}int {unique()};", "b.cu": f"int {unique()};", "accelfarm.json": manifest}
    job = farm.build_one(write(tmp_path, files | cmake(FIND_CUDA, "CXX")))
    assert holds(job, "libk.a")["gpu_archs"] == ["compute_90", "sm_80", "sm_90"] and units(job) == (3, 0)
    assert units(farm.build_one(write(tmp_path, {"b.cu": f"int {unique()};"}))) == (1, 2)


@pytest.mark.slow
def test_nvcc_with_a_host_compiler_of_the_projects(farm, tmp_path):
    steps = ["$CUDA_HOME/bin/nvcc -ccbin $CXX -c a.cu", "nvcc -ccbin /usr/bin -cubin a.cu -o $PREFIX/a.cubin"]
    steps += ["nvcc -ccbin $CXX -shared -Xcompiler -fPIC -cudart none b.cu -o $PREFIX/b.so"]
    manifest = script(*steps, defines="MARK", targets={"cuda": {"arch": "sm_90"}})
    files = {"a.cu": f"{NEEDS_MARK}{KERNEL}int {unique()};", "b.cu": f"int {unique()};", "accelfarm.json": manifest}
    job = farm.build_one(write(tmp_path, files))
    assert units(job) == (3, 0) and holds(job, "a.cubin")["gpu_archs"] == ["sm_90"]


@pytest.mark.slow
def test_cmake_builds_for_a_family_of_gpus(farm, tmp_path):
    files = cmake("add_library(k a.cu)\ninstall(TARGETS k DESTINATION .)\n", "CUDA") | {"a.cu": KERNEL}
    job = farm.build_one(write(tmp_path, files), "--arch", "sm_100f")
    assert "sm_100f" in holds(job, "libk.a")["gpu_archs"]


def test_xtdk_through_its_variable(farm, tmp_path):
    call = "$XPU_TOOLCHAIN/bin/clang++ --sysroot=$HOST_SYSROOT -std=c++14 -O3 -fno-builtin -mcpu=xpu2 -fPIC "
    call += "-fforce-enable-int128 -D_GLIBCXX_USE_CXX11_ABI=1 -c {0}.xpu --xpu-host-only -o $PREFIX/{0}.host.o"
    manifest = script(call.format("a"), call.format("b"), defines="MARK", targets={"xpu": {}})
    files = {f"{name}.xpu": f"{NEEDS_MARK}int {unique()};" for name in "ab"} | {"accelfarm.json": manifest}
    assert units(farm.build_one(write(tmp_path, files))) == (2, 0)
    assert units(farm.build_one(write(tmp_path, {"a.xpu": f"int {unique()};"}))) == (1, 1)


def test_ocloc_called_by_the_project(farm, tmp_path):
    steps = ["/usr/bin/ocloc compile -file k.cl -options -DOWN -out_dir $PREFIX -output k -output_no_suffix"]
    steps += ["ocloc query OCL_DRIVER_VERSION"]
    source = f"{NEEDS_MARK}#ifdef OWN\nkernel void {unique()}(void) {{}}\n#endif\n"
    manifest = script(*steps, defines="MARK", targets={"intel-gpu": {"arch": "pvc"}})
    job = farm.build_one(write(tmp_path, {"k.cl": source, "accelfarm.json": manifest}))
    assert units(job) == (1, 0) and any(each.get("holds", {}).get("kernel_count") for each in job["artifacts"])


def test_hipcc_by_its_path(farm, tmp_path):
    manifest = script("/usr/bin/hipcc -c k.hip -o $PREFIX/k.o", defines="MARK", targets={"rocm": {"arch": "gfx1030"}})
    source = f"#include <hip/hip_runtime.h>\n{NEEDS_MARK}{KERNEL}int {unique()};"
    job = farm.build_one(write(tmp_path, {"k.hip": source, "accelfarm.json": manifest}))
    assert units(job) == (1, 0) and holds(job, "k.o")["gpu_archs"] == ["gfx1030"]


def test_a_cross_compiler_by_its_path(farm, tmp_path):
    real = shutil.which("s390x-linux-gnu-gcc")
    manifest = script(f"{real} -c a.c", f"{real} a.o -o $PREFIX/a", targets={"s390x": {"arch": "z15"}})
    source = f'#include <stdio.h>\nint {unique()};\nint main(void) {{ printf("%d", __ARCH__); }}'
    assert units(farm.build_one(write(tmp_path, {"a.c": source, "accelfarm.json": manifest}))) == (1, 0)
    assert tool(*QEMU, tmp_path / "accelfarm-out/s390x/a") == "13"
