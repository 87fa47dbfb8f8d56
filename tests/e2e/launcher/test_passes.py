"""nvcc's slow programs as units of their own."""

import os
import re
import shutil

import pytest
from harness import DEPS, unique, write

GPUS = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]"
LTO = "-gencode arch=compute_80,code=lto_80 -gencode arch=compute_90,code=lto_90"
ONE_MORE = f"-gencode arch=compute_75,code=sm_75 {GPUS}"
SOURCE = """
namespace { __global__ void hidden(int *p) { *p = 2; } }
__global__ void scale(float *p, float by) { p[threadIdx.x] *= by; }
int host() { hidden<<<1, 1>>>(0); return 1; }
"""
NVCC = {
    "13": os.path.realpath("/usr/local/cuda/bin/nvcc") if os.path.isdir("/usr/local/cuda") else shutil.which("nvcc")
}
NVCC["12"] = str(DEPS / "cuda12/bin/nvcc")


def passes(desk):
    """Those that ran, and those that hit, in one compile on the farm."""
    stats = desk.stats("--zero")
    assert (stats["farm_runs"], stats["local_runs"]) == (1, 0)
    return stats["pass_runs"], stats["pass_hits"]


def without_process_id(produced):
    """nvcc names its temporary files after its process, and an object names one of them."""
    status, out, err, files = produced
    return status, out, err, {name: re.sub(rb"tmpxft_[0-9a-f]{8}", b"", data) for name, data in files.items()}


def compare(desk, command):
    launched = desk.produce(f"$L {command}", desk.env["A"])
    assert without_process_id(launched) == without_process_id(desk.produce(command, ""))
    return launched


def test_only_the_passes_that_an_edit_reaches_run_again(desk):
    desk.write({"k.cu": f'#include "a.h"\n{SOURCE}', "a.h": "// one\n"})
    command = f"nvcc {GPUS} -c k.cu -o out/k.o"
    compare(desk, command)
    assert passes(desk) == (5, 0)

    desk.write({"a.h": "#define IDLE\n"}).sh(f"$A {command}")
    assert passes(desk) == (0, 5)

    desk.write({"k.cu": f'#include "a.h"\n{SOURCE}'.replace("return 1", "return 2")})
    compare(desk, command)
    assert passes(desk) == (3, 2)

    compare(desk, command.replace(GPUS, ONE_MORE))
    assert passes(desk) == (2, 5)

    desk.sh(f"$A {command} --threads 3; $A {command} -t2")
    assert desk.outcomes() == {"local_hits": 2}


@pytest.mark.parametrize(("version", "flags"), [("12", GPUS), ("12", LTO), ("13", LTO)], ids=["12", "12-lto", "13-lto"])
def test_separable_code_is_nvccs_own(start_farm, desk, version, flags):
    """The fat binary holds no name of a process, and so is equal byte for byte."""
    if version == "12":
        farm = start_farm("--toolchain", f"cuda={DEPS}/cuda12")
        desk.env["ACCELFARM_CONFIG"] = str(farm.config)
    desk.write({"k.cu": SOURCE})
    status, _, _, files = desk.compare(f"$L {NVCC[version]} {flags} -rdc=true -fatbin k.cu -o out/k")
    assert status == 0 and files and passes(desk)[0] >= 2


def test_a_table_of_lines_has_the_size_of_the_source_as_it_is_now(desk):
    """ptxas looks that up, though its own input stays the same."""
    for ending, expected in (("", (3, 0)), ("// more", (1, 2))):
        desk.write({"k.cu": SOURCE + ending}).sh(
            f"$A nvcc -lineinfo -c k.cu; {DEPS}/cuda12/bin/cuobjdump -xelf all k.o"
        )
        assert passes(desk) == expected
        lines = desk.sh("readelf --debug-dump=rawline *.cubin").stdout
        assert re.search(rf"\s{len(SOURCE + ending)}\s+k.cu", lines), lines


def test_messages_keep_the_order_of_one_thread(desk):
    desk.write({"k.cu": "#warning first\n__global__ void k(int *p) { int unused; *p = 1; }\n"})
    status, _, messages, _ = compare(desk, f"nvcc {GPUS} -c k.cu -o out/k.o")
    assert status == 0 and messages.count("unused") > 2 and passes(desk) == (5, 0)


def test_warnings_whose_order_cannot_show_are_the_compilers_own(desk):
    desk.write({"k.cu": "__global__ void k(int *p) { int unused; *p = 1; }\nint f() { return 1; }\n"})
    status, _, messages, _ = compare(desk, f"nvcc {GPUS} -Xcompiler -Wmissing-declarations -c k.cu -o out/k.o")
    assert status == 0 and messages.count("unused") > 2 and "no previous declaration" in messages
    assert passes(desk) == (5, 0)


def test_a_compile_whose_temporary_files_are_kept_runs_whole(desk):
    desk.write({"k.cu": SOURCE})
    _, _, _, files = desk.compare("cd out && $L nvcc --keep -fatbin ../k.cu")
    assert "k.ptx" in files and passes(desk) == (0, 0)


def test_a_pass_that_writes_elsewhere_makes_the_compile_run_whole(desk):
    desk.write({"k.cu": SOURCE})
    _, _, _, files = desk.produce("$L nvcc -fatbin k.cu -o out/k -Xcicc --xref -Xcicc out/k.txt", desk.env["A"])
    assert files["k"] and files["k.txt"] and passes(desk) == (0, 0)


def test_a_jobs_passes_spread_over_the_workers_even_with_one_slot_each(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    for name in ("one", "two"):
        farm.add_worker(name, "--slots", "1")
    manifest = {"targets": {"cuda": {"arch": ["sm_80", "sm_90"]}}}
    project = write(tmp_path, {"k.cu": f"{SOURCE}int {unique()};\n", "accelfarm.json": manifest})
    job = farm.build_one(project)
    assert (job["units"], job["passes"]) == ({"compiled": 1, "cached": 0}, {"run": 5, "cached": 0})
    assert farm.sql("SELECT COUNT(DISTINCT worker_name) FROM actions WHERE is_pass = 1") == "2"

    write(project, {"k.cu": (project / "k.cu").read_text().replace("return 1", "return 2")})
    assert farm.build_one(project)["passes"] == {"run": 3, "cached": 2}
    assert farm.build_one(project, "--no-cache")["passes"] == {"run": 5, "cached": 0}
