"""Tells each known backend the job's build folder, parallelism and build type."""

from __future__ import annotations

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import wheel_parallel
import wheel_requirements

# PEP 517's config settings: each is a text, or a list of them.
Settings = dict


def put_first(settings: Settings, key: str, value: str) -> None:
    """The manifest's options follow, and so win."""
    given = settings.get(key, [])
    settings[key] = [value, *([given] if isinstance(given, str) else given)]


def adapt_scikit_build(settings: Settings, build_type: str) -> None:
    settings.setdefault("build-dir", os.environ["BUILD"])
    if build_type:
        settings.setdefault("cmake.build-type", build_type.title())
    if build_type == "debug":
        settings.setdefault("install.strip", "false")


def adapt_meson_python(settings: Settings, build_type: str) -> None:
    if "builddir" not in settings:
        settings.setdefault("build-dir", os.environ["BUILD"])
    put_first(settings, "compile-args", "-j" + os.environ["MAX_JOBS"])
    if build_type:
        put_first(settings, "setup-args", f"-Dbuildtype={build_type}")


def remove_earlier_build() -> None:
    """setuptools would take what came with the source as up to date, since all of that has one time."""
    began = Path(os.environ["HOME"], ".began").stat().st_mtime
    for pattern in ("lib", "lib.*", "temp.*", "bdist.*", "scripts-*"):
        for folder in Path("build").glob(pattern):
            if folder.lstat().st_mtime < began:
                shutil.rmtree(folder, ignore_errors=True)


def adapt_setuptools(settings: Settings, build_type: str) -> None:
    # It has had a bdist_wheel command of its own since 70.1.
    if not any(map(find_spec, ["setuptools.command.bdist_wheel", "wheel"])):
        wheel_requirements.stop_for_lack_of(["wheel"])
    remove_earlier_build()
    wheel_parallel.enable(int(os.environ["MAX_JOBS"]))


# By the module that a backend loads, so that a project's own wrapper of one counts too.
ADAPTERS = {
    "scikit_build_core.build": adapt_scikit_build,
    "mesonpy": adapt_meson_python,
    "setuptools.build_meta": adapt_setuptools,
}


def adapt(settings: Settings, build_type: str) -> None:
    """Call it once the backend is loaded. `build_type` is empty where the manifest names none."""
    for module, adapter in ADAPTERS.items():
        if module in sys.modules:
            adapter(settings, build_type)
