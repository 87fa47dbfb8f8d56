"""The check on the order of includes, which `./dev lint` runs on the real tree."""

import subprocess
import sys

import pytest
from harness import ROOT, write

FINE = {
    "common/base/a.h": "",
    "common/net/b.c": '#include "common/base/a.h"',
    "client/main.c": '#include "common/net/b.h"',
}


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({}, ""),
        ({"common/base/a.c": '#include "common/net/b.h"'}, "comes later in the order"),
        ({"client/cli/c.c": '#include "server/db/db.h"'}, "not in its own program"),
        ({"common/net/b.h": '#include "common/net/c.h"', "common/net/c.c": '#include "common/net/b.h"'}, "in a circle"),
        ({"common/loose.c": ""}, "outside the folders"),
    ],
)
def test_layers(tmp_path, files, complaint):
    command = [sys.executable, ROOT / "tests/lint/layers.py", write(tmp_path, FINE | files)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert complaint in result.stderr and result.returncode == bool(complaint)
