"""A compiler that no worker has travels with its units."""

import random
import shutil
import tempfile
from pathlib import Path

import pytest
from compiling import Desk
from harness import tool, unique, write
from protocol import sha256

SOURCE = '#include <stdio.h>\nint f(void) {{ int unused; return puts("{}"); }}\n'


@pytest.fixture
def own():
    """A gcc of its own, whose cc1 differs from every other."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        top, libraries = Path(folder), Path(tool("gcc", "-print-prog-name=cc1").strip()).parent
        top.chmod(0o755)
        (top / "bin").mkdir()
        shutil.copy("/usr/bin/gcc", top / "bin/gcc")
        copy = top / libraries.relative_to("/usr")
        shutil.copytree(libraries / "include", copy / "include")
        shutil.copy(libraries / "cc1", copy)
        for program in (top / "bin/gcc", copy / "cc1"):
            with program.open("ab") as file:
                file.write(random.randbytes(16))
        yield top


def test_it_runs_on_the_farm_and_a_colleague_hits(desk, own):
    secret = unique().encode()
    write(own, {"licence.txt": secret})
    command = f"$L {own}/bin/gcc -Wall -O2 -MD -c a.c -o out/a.o"
    desk.write({"a.c": SOURCE.format(1)}).compare(command)
    assert desk.outcomes() == {"local_runs": 1}
    desk.write({"a.c": "#include <math.h>\n#include <stdatomic.h>\n" + SOURCE.format(2)}).compare(command)
    assert desk.outcomes() == {"farm_runs": 1}, desk.why()
    assert desk.farm.blob(sha256((own / "bin/gcc").read_bytes())).exists()
    assert not desk.farm.blob(sha256(secret)).exists()

    colleague = Desk(desk.farm, desk.base / "colleague", GCC_DESK=desk.env["GCC_DESK"])
    colleague.write({"a.c": (desk.folder / "a.c").read_text()}).compare(command)
    assert colleague.outcomes() == {"farm_hits": 1}
    with (own / "bin/gcc").open("ab") as file:
        file.write(b"changed")
    colleague.compare(command)
    assert colleague.outcomes() == {"local_runs": 1}


def test_a_wrapper_runs_on_the_farm_with_its_variables(desk):
    for number, compiler in enumerate(["gcc", "gcc", "clang", "clang"]):
        desk.write({"a.c": "#include <mpi.h>\n" + SOURCE.format(number)})
        desk.compare("$L mpicc -c a.c -o out/a.o", OMPI_CC=compiler, MPICH_CC=compiler)
        assert desk.outcomes() == {"farm_runs" if number % 2 else "local_runs": 1}, desk.why()
