"""What ./dev does to the machine, and without the tools that Debian lacks."""

import os
import re
import subprocess
import sys

import pytest
from groups import GROUPS
from harness import ROOT, tool
from packages import debian_tree


def run_pytest(*arguments, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "ACCELFARM_TEST_"))}
    command = [sys.executable, "-B", "-m", "pytest", *arguments]
    return subprocess.run(command, cwd=ROOT, env=env | variables, capture_output=True, text=True, timeout=300).stdout


def test_each_pattern_of_a_group_names_a_test():
    tests = run_pytest("--collect-only", "-o", "addopts=-q -p no:cacheprovider").splitlines()
    patterns = [pattern for group in GROUPS.values() for pattern in group[1:]]
    assert [pattern for pattern in patterns if not any(re.search(pattern, test) for test in tests)] == []
    assert set(re.findall(r"^ +(?:conda_for|leave_out) (\w+) ", (ROOT / "dev").read_text(), re.M)) == set(GROUPS)


def test_a_missing_tool_fails_its_tests_unless_their_group_is_left_out(tmp_path):
    chosen = ["tests/e2e/packaging/test_docs.py", "-k", "actionlint", f"--basetemp={tmp_path}/inner"]
    assert "1 failed" in run_pytest(*chosen, ACCELFARM_DEPS=str(tmp_path))
    assert "1 skipped" in run_pytest(*chosen, ACCELFARM_DEPS=str(tmp_path), ACCELFARM_TEST_WITHOUT="actionlint")


@pytest.mark.lengthy
def test_installing_leaves_no_service_enabled(tmp_path_factory, tmp_path):
    def enabled():
        return {*tmp_path.glob("etc/systemd/system/*.wants/*"), *tmp_path.glob("etc/rc?.d/S*")}

    tool("tar", "-xf", debian_tree(tmp_path_factory), "-C", tmp_path)
    before = enabled()
    root = ["bwrap", "--bind", tmp_path, "/", "--proc", "/proc", "--dev", "/dev", "--unshare-pid", "--chdir", "/"]
    root += ["--ro-bind", ROOT / "packaging/install-packages", "/install"]
    tool(*root, "/install", "nginx-light", "munge", "docker-registry", env={"PATH": "/usr/sbin:/usr/bin"})
    assert before and enabled() == before and (tmp_path / "lib/systemd/system/nginx.service").exists()
