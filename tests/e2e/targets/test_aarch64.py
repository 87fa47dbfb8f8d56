"""The target aarch64, judged by running what it builds under qemu."""

import pytest
from harness import tool, unique, write
from projects import MAIN, PROJECTS

QEMU = ["qemu-aarch64", "-cpu", "max", "-L", "/usr/aarch64-linux-gnu"]
SVE = """#include <arm_sve.h>
int total(void) { return svaddv_s32(svptrue_pat_b32(SV_VL4), svindex_s32(1, 1)); }
"""


def build(farm, folder, *arguments, **options):
    return farm.build_one(folder, "--target", "aarch64", *arguments, **options)


def holds(job, path):
    return next(entry["holds"] for entry in job["artifacts"] if entry["path"] == path)


def test_every_linked_kind_with_an_extension(farm, tmp_path):
    manifest = {"name": "app", "arch": "armv8.2-a+sve", "produce": ["objects", "static", "shared", "executable"]}
    manifest["test"] = '[ "$($ACCELFARM_RUN $PREFIX/app)" = 10 ] && [ "$(uname -m)" = aarch64 ]'
    main = '#include <iostream>\nextern "C" int total();\nint main() { std::cout << total(); }'
    job = build(farm, write(tmp_path, {"sve.c": SVE, "main.cpp": main, "accelfarm.json": manifest}))
    assert sorted(entry["path"] for entry in job["artifacts"]) == ["app", "libapp.a", "libapp.so", "main.o", "sve.o"]
    assert job["test"] == "passed"
    assert holds(job, "libapp.a") == {"machines": ["aarch64"], "instruction_set": "sve"}
    assert holds(job, "main.o")["instruction_set"] == "baseline"
    assert tool(*QEMU, tmp_path / "accelfarm-out/aarch64/app") == "10"


def test_matrix_instructions_are_reported(farm, tmp_path):
    job = build(farm, write(tmp_path, {"a.s": ".arch armv9-a+sme\nzero {za}\n"}))
    assert holds(job, "libkernels.a")["instruction_set"] == "sme"


@pytest.mark.parametrize("recipe", PROJECTS)
def test_build_systems(farm, tmp_path, recipe):
    manifest = {"arch": "armv8.2-a+dotprod", "test": '[ "$($ACCELFARM_RUN $PREFIX/bin/app)" = 7 ]'}
    manifest["options"] = ("-D" if recipe in ("cmake", "meson") else "") + "value=7"
    source = "#ifndef __ARM_FEATURE_DOTPROD\n#error the arch was lost\n#endif\n" + MAIN
    job = build(farm, write(tmp_path, PROJECTS[recipe] | {"app.c": source, "accelfarm.json": manifest}))
    assert job["test"] == "passed" and holds(job, "bin/app")["machines"] == ["aarch64"]


def test_reuse_and_equal_bytes(farm, tmp_path):
    write(tmp_path, {f"{name}.c": f"int {unique()};" for name in "ab"} | {"accelfarm.json": {"build_type": "debug"}})
    first = build(farm, tmp_path)
    assert first["units"] == {"compiled": 2, "cached": 0} and build(farm, tmp_path)["cached"]
    assert build(farm, tmp_path, "--no-cache")["artifacts"] == first["artifacts"]
    assert build(farm, write(tmp_path, {"a.c": f"int {unique()};"}))["units"] == {"compiled": 1, "cached": 1}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"arch": "native+sve"}, "the worker's hardware"),
        ({"flags": "-mcpu=native"}, "the worker's hardware"),
        ({"recipe": "script", "steps": "$CC -mcpu=$(echo nat)ive -c a.c"}, "the worker's hardware"),
        ({"arch": "armv7-a+sve"}, "armv7-a"),
        ({"arch": "armv8-a+nonesuch"}, "invalid feature modifier"),
    ],
)
def test_refusals(farm, tmp_path, settings, said):
    write(tmp_path, {"a.c": "int a;", "accelfarm.json": settings})
    result = farm.run("build", tmp_path, "--target", "aarch64", status=None)
    assert result.returncode != 0 and said in result.stderr
