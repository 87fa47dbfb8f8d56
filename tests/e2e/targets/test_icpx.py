"""SYCL with Intel's compiler. `./dev test --all` installs it, and runs these."""

import pytest
from harness import DEPS, Farm, tool, write

pytestmark = pytest.mark.slow

SOURCE = """#include <sycl/sycl.hpp>
int main() {
    sycl::queue queue;
    int *value = sycl::malloc_shared<int>(1, queue);
    queue.single_task<class Answer>([=] { *value = 42; }).wait();
    return *value != 42;
}
"""
CMAKE = "cmake_minimum_required(VERSION 3.20)\nproject(app CXX)\nadd_executable(app app.cpp)\ninstall(TARGETS app)\n"


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    own = Farm(tmp_path_factory.mktemp("farm"), "--toolchain", f"intel-gpu={DEPS / 'icpx'}")
    yield own
    own.stop()


def test_just_in_time_runs_and_is_reproducible(farm, tmp_path):
    manifest = {"name": "app", "features": "sycl", "produce": ["executable", "static"], "test": "$PREFIX/app"}
    files = {"app.cpp": SOURCE, "accelfarm.json": manifest | {"target": "intel-gpu"}}
    first, second = (farm.build_one(write(tmp_path / name, files), "--no-cache") for name in "ab")
    summary = first["artifacts"][0]["holds"]
    assert first["test"] == "passed" and first["artifacts"] == second["artifacts"]
    assert summary["gpu_archs"] == ["spir64"] and any("Answer" in name for name in summary["kernels"])


def test_ahead_of_time_through_cmake_is_reproducible(farm, tmp_path):
    manifest = {"target": "intel-gpu", "features": "sycl", "arch": "dg2"}
    files = {"app.cpp": SOURCE, "CMakeLists.txt": CMAKE, "accelfarm.json": manifest}
    first, second = (farm.build_one(write(tmp_path / name, files), "--no-cache") for name in "ab")
    assert first["artifacts"][0]["holds"]["gpu_archs"] == ["spir64_gen"] and first["artifacts"] == second["artifacts"]


def test_ocloc_under_a_link_is_a_pass_that_a_host_edit_does_not_repeat(farm, tmp_path):
    manifest = {"name": "app", "target": "intel-gpu", "features": "sycl", "arch": "dg2", "produce": "executable"}
    source = SOURCE.replace("42", "43")
    first = farm.build_one(write(tmp_path, {"app.cpp": source, "accelfarm.json": manifest}))
    second = farm.build_one(write(tmp_path, {"app.cpp": source + "int more() { return 1; }\n"}))
    assert (first["passes"], second["passes"]) == ({"run": 1, "cached": 0}, {"run": 0, "cached": 1})
    assert second["artifacts"][0]["holds"]["gpu_archs"] == ["spir64_gen"]


def test_intels_runtime_is_linked_in_or_returned(farm, tmp_path):
    maths = "#include <cmath>\nvoid f(float *a, int n) { for (int i = 0; i < n; i++) a[i] = std::sin(a[i]); }\n"
    manifest = {"target": "intel-gpu", "toolchain": "icpx", "produce": "shared"}
    job = farm.build_one(write(tmp_path / "a", {"f.cpp": maths, "accelfarm.json": manifest}))
    assert [each["path"] for each in job["artifacts"]] == ["libkernels.so"]
    files = {"app.cpp": SOURCE, "CMakeLists.txt": CMAKE, "accelfarm.json": {"target": "intel-gpu", "features": "sycl"}}
    farm.build(write(tmp_path / "b", files))
    assert (tmp_path / "b/accelfarm-out/intel-gpu/lib/libur_adapter_level_zero.so.0").exists()
    for path in [tmp_path / "a/accelfarm-out/intel-gpu/libkernels.so", *tmp_path.glob("b/accelfarm-out/*/*/*")]:
        found = tool("ldd", path)
        assert "not found" not in found and str(DEPS) not in found, found


def test_launcher_caches_the_compile_and_the_ahead_of_time_link(desk):
    desk.write({"app.cpp": SOURCE})
    icpx = f"$A {DEPS}/icpx/bin/icpx -fsycl -fsycl-targets=spir64_gen"
    for outcome in ("farm_runs", "local_hits"):
        desk.sh(f"rm -f app app.o; {icpx} -MD -c app.cpp; {icpx} -Xs '-device dg2' app.o -o app")
        assert desk.outcomes() == {outcome: 2} and b"Answer" in (desk.folder / "app").read_bytes()
