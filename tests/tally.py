"""Adds up the unit and end-to-end results in a build folder."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

build = Path(sys.argv[1])
reports = [build / "meson-logs/testlog.junit.xml", build / "e2e.junit.xml"]
cases = [case for report in reports for case in ElementTree.parse(report).iter("testcase")]
failed = sum(any(child.tag in ("failure", "error") for child in case) for case in cases)
skipped = sum(case.find("skipped") is not None for case in cases)
passed = len(cases) - failed - skipped
# A program that crashes, or leaks at its exit, may report no failed case.
programs = map(json.loads, (build / "meson-logs/testlog.json").read_text().splitlines())
failed += sum(program["result"] in ("ERROR", "TIMEOUT") for program in programs)
print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
