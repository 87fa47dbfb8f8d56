"""Runs the benchmarks named on the command line, or all of them."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/helpers"))

harness = importlib.import_module("harness")
modules = [
    importlib.import_module(path.stem) for path in sorted(Path(__file__).parent.glob("*.py")) if path.stem != "run"
]
benchmarks = {run.__name__: run for module in modules for run in getattr(module, "BENCHMARKS", ())}
if unknown := set(sys.argv[1:]) - set(benchmarks):
    sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(benchmarks)}")
print(harness.SEED_NOTE)
for name in sys.argv[1:] or benchmarks:
    with tempfile.TemporaryDirectory() as folder, harness.seeded(name):
        benchmarks[name](Path(folder))
        os.chdir("/")
