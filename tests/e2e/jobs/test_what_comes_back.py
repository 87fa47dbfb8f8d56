"""A job fails where its artifacts are for another machine or GPU than it was asked for."""

import pytest
from harness import script, write

KERNEL = "__global__ void k(int *p) { *p = 1; }\n"


@pytest.mark.parametrize(
    ("target", "step", "message"),
    [
        ("s390x", "gcc -c a.c -o $PREFIX/other", "'other' holds code for x86-64, and this job is for s390x"),
        ("s390x", "gcc -c a.c -o b.o; $AR rc $PREFIX/other $PREFIX/a.o b.o", "'other' holds code for x86-64"),
        ("x86-avx512", "s390x-linux-gnu-gcc -c a.c -o $PREFIX/other", "for s390x, and this job is for x86-64"),
        ("cuda", "aarch64-linux-gnu-gcc -c a.c -o $PREFIX/other", "for aarch64, and this job is for x86-64"),
    ],
)
def test_code_for_another_machine(farm, tmp_path, target, step, message):
    manifest = script("$CC -c a.c -o $PREFIX/a.o", step, targets={target: {}})
    job = farm.build_one(write(tmp_path, {"a.c": "int a;", "accelfarm.json": manifest}), status=1)
    assert message in job["message"] and "'host_tools'" in job["message"]
    assert not (tmp_path / "accelfarm-out" / target / "other").exists()
    farm.build(write(tmp_path, {"accelfarm.json": manifest | {"host_tools": "oth*"}}))


@pytest.mark.slow
def test_code_for_another_gpu(farm, tmp_path):
    def build(step, **options):
        manifest = script(step, targets={"cuda": {"arch": "sm_90"}})
        return farm.build_one(write(tmp_path, {"k.cu": KERNEL, "accelfarm.json": manifest}), **options)

    build("nvcc -arch=sm_80 -c k.cu -o $PREFIX/k.o")
    (tmp_path / "accelfarm-out/cuda/k.o").rename(tmp_path / "ready.o")
    # As CMake does, this call names the GPU that the job asked for.
    job = build("nvcc -arch=sm_90 -cubin k.cu; cp ready.o $PREFIX", status=1)
    assert "'ready.o' holds GPU code for compute_80 sm_80, and no artifact has any for sm_90" in job["message"]
