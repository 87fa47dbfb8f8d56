"""Lies beside the installed wheel as sitecustomize.py, so that each Python of a job's test runs it first.

A test starts in the project's folder, where Python would find the package's source, which lacks the compiled parts.
"""

from __future__ import annotations

import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder

FOLDER = os.path.dirname(__file__)


class InstalledFirst:
    @staticmethod
    def find_spec(name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [FOLDER]) if path is None else None
        # A namespace package has no origin, and may have parts elsewhere.
        return spec if spec and spec.origin else None


sys.meta_path.insert(sys.meta_path.index(PathFinder), InstalledFirst)
site.addsitedir(FOLDER)
