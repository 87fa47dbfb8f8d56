"""CUDA files, whose passes are units of their own."""

import os
import shutil
import time

from harness import Farm, environment, script, unique, write
from timing import interleaved, report, report_pairs, run_once

ARCHS = ("75", "80", "86", "90")
GPUS = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in ARCHS]
# Unrolled kernels of many sizes, as libraries of matrix products and attention have them.
KERNELS = """
template <int N> __global__ void product(const float *a, const float *b, float *c) {
    float sums[N][8] = {};
    for (int k = 0; k < gridDim.y; k++)
#pragma unroll
        for (int i = 0; i < N; i++)
#pragma unroll
            for (int j = 0; j < 8; j++)
                sums[i][j] += a[(k * N + i) * blockDim.x + threadIdx.x] * b[k * 8 + j] + SALT;
#pragma unroll
    for (int i = 0; i < N * 8; i++)
        c[i * blockDim.x + threadIdx.x] = tanhf(sums[i / 8][i % 8]);
}
template <int N> static void launch(float *p) {
    product<N><<<1, 64>>>(p, p, p);
    if constexpr (N > 1) launch<N - 1>(p);
}
"""


def source(kernels, salt, name):
    return f"{KERNELS.replace('SALT', str(salt))}void {name}(float *p) {{ launch<{kernels}>(p); }}\n"


def one_cuda_file(folder):
    project, salts = write(folder / "project", {"k.cu": ""}), iter(range(1, 100))
    farm = Farm(folder / "farm", "--slots", "2")

    def compile_both(text):
        (project / "k.cu").write_text(text)
        return tuple(
            run_once([*launcher, "nvcc", *GPUS, "-c", "k.cu"], project, farm.env) for launcher in ([farm.program], [])
        )

    try:
        cold, edited = [], []
        for _ in range(3):
            text = source(14, next(salts), "run")
            cold.append(compile_both(text))
            edited.append(compile_both(f"{text}int {unique()}() {{ return 1; }}\n"))
        stats = farm.json("stats")
        assert (stats["farm_runs"], stats["pass_hits"]) == (6, 3 * len(ARCHS))
    finally:
        farm.stop()
    report_pairs("one .cu file for 4 GPUs, cold", cold, "bare nvcc")
    report_pairs("that after a host-only edit", edited, "bare nvcc")


def many_cuda_files(folder):
    cores, salts, names = str(len(os.sched_getaffinity(0))), iter(range(1, 1000)), [f"k{n}" for n in range(8)]
    rules = f"rule nvcc\n  command = nvcc -O3 {' '.join(GPUS[1::2])} -c $in -o $out\n"
    rules += "".join(f"build {name}.o: nvcc {name}.cu\n" for name in names)
    steps = ['ninja -j "$ACCELFARM_JOBS"', "cp *.o $PREFIX"]
    manifest = script(*steps, targets={"cuda": {"arch": [f"sm_{arch}" for arch in ARCHS[1::2]]}})
    farm = Farm(folder / "farm", "--slots", cores)

    def project(name):
        shutil.rmtree(folder / name, ignore_errors=True)
        files = {f"{name}.cu": source(12, next(salts), name) for name in names}
        return write(folder / name, files | {"accelfarm.json": manifest, "build.ninja": rules})

    def job():
        files, started = project("project"), time.perf_counter()
        assert farm.build_one(files)["units"] == {"compiled": len(names), "cached": 0}
        return time.perf_counter() - started

    def ninja():
        return run_once(["ninja", "-j", cores], project("local"), environment(folder / "home"))

    try:
        ours, theirs = interleaved(3, job, ninja)
    finally:
        farm.stop()
    report("8 .cu files for 2 GPUs, cold", ours, "ninja", theirs)


BENCHMARKS = [one_cuda_file, many_cuda_files]
