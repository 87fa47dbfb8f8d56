"""Whether the environment has what a wheel's build requires. A job has no network, so nothing is installed."""

from __future__ import annotations

import contextlib
import importlib
import re
import shutil
import sys
from importlib import metadata
from types import ModuleType
from typing import NoReturn

# Where conda-forge's name is not that of the requirement, or of the module.
CONDA_NAMES = {"torch": "pytorch", "mesonpy": "meson-python", "skbuild": "scikit-build", "yaml": "pyyaml"}
# Projects ask PyPI for these programs. Other installers leave no record of them for Python.
PROGRAMS = {"cmake", "ninja", "meson", "patchelf", "swig"}
# These are asked for in case they are needed, which they seldom are. explain() tells of the times that they are.
PRECAUTIONS = {"wheel", "patchelf", "oldest-supported-numpy"}


def find_module(name: str) -> ModuleType | None:
    """The module itself, or the copy that another package carries."""
    # setuptools does not load after pip.
    for carrier in ("", "setuptools._vendor.", "pip._vendor."):
        with contextlib.suppress(ImportError):
            return importlib.import_module(carrier + name)
    return None


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def advice(names: list[str]) -> str:
    packages = ", ".join(f'"{CONDA_NAMES.get(name, name)}"' for name in names)
    return (
        f"accelfarm: the build requires {', '.join(names)}, which {sys.executable} lacks; "
        f"add {packages} to 'environment.conda' in the manifest"
    )


def stop_for_lack_of(names: list[str]) -> NoReturn:
    sys.exit(advice(names))


def installed_version(name: str) -> str | None:
    # Before 3.10, Python looks only for the spelling that it is given.
    for spelling in (name, name.replace("-", "_")):
        with contextlib.suppress(metadata.PackageNotFoundError):
            return metadata.version(spelling)
    return None


def applies(text: str, parser: ModuleType | None) -> bool:
    if ";" not in text:
        return True
    return bool(parser) and parser.Requirement(text).marker.evaluate()


def check(requirements: list[str]) -> None:
    """Another version than the project asks for often works, and the manifest has chosen it, so that is only noted."""
    parser = find_module("packaging.requirements")
    missing = []
    for text in filter(lambda text: applies(text, parser), requirements):
        name = normalise(re.match(r"\s*([\w.-]*)", text)[1])
        version = installed_version(name)
        if version and parser and not parser.Requirement(text).specifier.contains(version, prereleases=True):
            print(f"accelfarm: the project asks for '{text}', and is built with {name} {version}", file=sys.stderr)
        if not (version or name in PRECAUTIONS or (name in PROGRAMS and shutil.which(name))):
            missing.append(name)
    if missing:
        stop_for_lack_of(list(dict.fromkeys(missing)))


def explain(error: Exception) -> None:
    """Many a setup.py uses what it does not declare."""
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        print(advice([normalise(error.name)]), file=sys.stderr)
    elif isinstance(error, FileNotFoundError) and error.filename in PROGRAMS:
        print(advice([error.filename]), file=sys.stderr)
