"""Fortran on the CPU targets, with its modules."""

import os
import shutil

import pytest
from harness import script, tool, unique, write
from projects import cmake, holds, units

RUNNERS = {name: [f"qemu-{name}", "-cpu", "max", "-L", f"/usr/{name}-linux-gnu"] for name in ("s390x", "aarch64")}
ORDER = ["z_base.f90", "m_api.F90", "b_body.f90", "c_old.f", "a_main.f90"]
BUILD_FILES = {
    "sources": {"accelfarm.json": {"name": "app", "produce": ["executable", "static"]}},
    "cmake": cmake(
        f"add_executable(app {' '.join(reversed(ORDER))} d.c)\ninstall(TARGETS app DESTINATION .)\n", "C Fortran"
    ),
    "make": {
        "Makefile": "app:\n"
        + "".join(f"\t$(FC) -c {name}\n" for name in ORDER)
        + "\t$(CC) -c d.c\n\t$(FC) *.o -o app\ninstall:\n\tcp app $(PREFIX)\n"
    },
}


def sources():
    """Each file needs one that sorts after it."""
    mark = f"! {unique()}\n"
    return {
        "z_base.f90": mark + "MODULE Base\ninteger, parameter :: k = 2\nend module\n",
        "m_api.F90": mark + "module api ! the interface\nuse, intrinsic :: iso_c_binding\nuse &\n  & base\ninterface\n"
        "module function twice(x)\ninteger x, twice\nend function\n"
        "function from_c() bind(c)\nimport\ninteger(c_int) from_c\nend function\nend interface\nend module\n",
        "b_body.f90": mark
        + "submodule (api) body\ncontains\nmodule procedure twice\ntwice = k * x\nend\nend submodule\n",
        "c_old.f": mark + "      INTEGER FUNCTION OLD()\n      INCLUDE 'uses.inc'\n      OLD = K\n      END\n",
        "uses.inc": "      USE BASE\n",
        "a_main.f90": mark + "program p; use :: api\ninteger old\nprint '(i0)', twice(10) + old() + from_c()\nend\n",
        "d.c": f"int {unique()}; int from_c(void) {{ return 100; }}",
    }


@pytest.mark.parametrize(
    ("recipe", "target"),
    [("sources", "s390x"), ("sources", "aarch64"), ("sources", "x86-avx512"), ("cmake", "s390x"), ("make", "s390x")],
)
def test_modules_are_built_in_order_and_cached(farm, tmp_path, recipe, target):
    files = sources()
    if recipe == "cmake":
        # Its scanner does not read a fixed-form include.
        files["c_old.f"] = files["c_old.f"].replace("INCLUDE 'uses.inc'", "USE BASE")
    arguments = ["--target", target, *(["--arch", "baseline"] if target not in RUNNERS else [])]
    app = [*RUNNERS.get(target, []), tmp_path / "accelfarm-out" / target / "app"]
    assert units(farm.build_one(write(tmp_path, files | BUILD_FILES[recipe]), *arguments)) == (6, 0)
    assert tool(*app) == "122\n"
    edit = {"b_body.f90": files["b_body.f90"].replace("k * x", "k * x + 1")}
    assert units(farm.build_one(write(tmp_path, edit), *arguments)) == (1, 5)
    edit = {"z_base.f90": files["z_base.f90"].replace("k = 2", "k = 3")}
    assert units(farm.build_one(write(tmp_path, edit), *arguments)) == (5, 1)
    assert tool(*app) == "134\n"


def test_meson(farm, tmp_path):
    # Its own scanner reads neither includes nor continued lines.
    files = {"meson.build": "project('p', 'fortran')\nexecutable('app', 'a.f90', 'b.f90', install: true)\n"}
    files |= {
        "a.f90": f"! {unique()}\nuse b\nprint '(i0)', k\nend\n",
        "b.f90": f"! {unique()}\nmodule b\ninteger :: k = 8\nend\n",
    }
    assert units(farm.build_one(write(tmp_path, files), "--target", "s390x")) == (2, 0)
    assert tool(*RUNNERS["s390x"], tmp_path / "accelfarm-out/s390x/bin/app") == "8\n"


def test_a_library_comes_with_its_modules_and_has_the_jobs_settings(farm, tmp_path):
    source = (
        "module m\ncontains\nsubroutine s(a, b, n)\nreal a(n), b(n)\na = a + FACTOR * b + OWN\nend subroutine\nend\n"
    )
    manifest = {"defines": "FACTOR=2", "flags": {"fortran": "-DOWN=1", "c": "-no-such-flag"}}
    job = farm.build_one(write(tmp_path, {"m.F90": source, "accelfarm.json": manifest}), "--target", "x86-avx512")
    assert [each["path"] for each in job["artifacts"]] == ["libkernels.a", "m.mod"]
    assert holds(job, "libkernels.a")["instruction_set"] == "avx512"


def test_a_worker_without_the_cross_compiler_says_what_to_install(start_farm, tmp_path):
    real = os.path.realpath(shutil.which("s390x-linux-gnu-gfortran"))
    own = start_farm(wrapper=["unshare", "--mount", "sh", "-c", f'mount --bind /dev/null {real} && exec "$@"', "sh"])
    for name, files in {"a": {}, "b": {"accelfarm.json": script("$FC -c a.f90")}}.items():
        said = own.run("build", "-t", "s390x", cwd=write(tmp_path / name, files | {"a.f90": "end"}), status=1).stderr
        assert "no Fortran compiler for s390x; on Debian, install gfortran-s390x-linux-gnu there" in said
