"""The tests' own chance can be drawn again."""

import os
import re
import subprocess
import sys

from harness import ROOT, write

DRAWING = """
import random
import pytest
from harness import unique

@pytest.fixture(scope="session")
def shared():
    return random.random(), unique()

@pytest.mark.parametrize("name", "ab")
def test_draw(shared, name):
    pytest.fail(f"drew {name} {shared} {random.random()} {unique()}", pytrace=False)
"""


def test_printed_seed_gives_the_same_data_in_any_order_and_process(tmp_path):
    def draw(seed, *arguments):
        env = os.environ | {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/e2e/helpers", "ACCELFARM_TEST_SEED": seed}
        command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "conftest", *arguments]
        output = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300).stdout
        return re.findall(r"ACCELFARM_TEST_SEED=(\w+)", output), dict(re.findall(r"^drew (\w) (.*)", output, re.M))

    write(tmp_path, {"test_drawing.py": DRAWING})
    seeds, both = draw("", "-n", "2")
    assert len(seeds) == 3 and len(set(seeds)) == 1 and both["a"] != both["b"]
    assert draw(seeds[0], "test_drawing.py::test_draw[b]", "test_drawing.py::test_draw[a]")[1] == both
    assert draw("")[1]["a"] != both["a"]
