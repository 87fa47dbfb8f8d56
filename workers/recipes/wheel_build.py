"""Builds the project in the current folder with its own PEP 517 backend: wheel_build.py BUILD_TYPE [KEY=VALUE]...

The wheel goes to $PREFIX. These scripts run on the project's Python, from 3.8 on, and need no package.
"""

from __future__ import annotations

import importlib
import itertools
import json
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import wheel_backends
import wheel_requirements
import wheel_torch
from wheel_backends import Settings

# What PEP 517 and PEP 518 say of a project that names none.
LEGACY_BACKEND = "setuptools.build_meta:__legacy__"
LEGACY_REQUIREMENTS = ["setuptools"]


def read_build_system() -> dict[str, Any]:
    path = Path("pyproject.toml")
    if not path.exists():
        return {}
    toml = wheel_requirements.find_module("tomllib") or wheel_requirements.find_module("tomli")
    if not toml:
        wheel_requirements.stop_for_lack_of(["tomli"])
    try:
        return toml.loads(path.read_text(encoding="utf-8")).get("build-system", {})
    except ValueError as error:
        sys.exit(f"accelfarm: pyproject.toml: {error}")


def load_backend(build_system: dict[str, Any]) -> object:
    sys.path[:0] = [os.path.abspath(folder) for folder in build_system.get("backend-path", [])]
    module, _, attributes = build_system.get("build-backend", LEGACY_BACKEND).partition(":")
    backend = importlib.import_module(module)
    for name in filter(None, attributes.split(".")):
        backend = getattr(backend, name)
    return backend


def read_options(options: list[str]) -> Settings:
    """As pip reads its --config-settings: a key that is given twice has a list."""
    lists: dict[str, list[str]] = {}
    for option in options:
        key, _, value = option.partition("=")
        lists.setdefault(key, []).append(value)
    return {key: values if len(values) > 1 else values[0] for key, values in lists.items()}


def number_temporary_names() -> None:
    """Random ones would reach compilers' commands, which then never hit, and from there the wheel."""
    tempfile._name_sequence = map("{:08d}".format, itertools.count())


def status_of(hook: Callable[[], object]) -> int:
    try:
        hook()
    except SystemExit as stop:
        if isinstance(stop.code, int) or stop.code is None:
            return stop.code or 0
        print(stop.code, file=sys.stderr)
    except Exception as error:
        traceback.print_exc()
        wheel_requirements.explain(error)
    else:
        return 0
    return 1


def run_apart(function: Callable[[], object], shows_success: bool) -> object:
    """Gives its result from a process of its own, so that what it imports and changes stays there."""
    with tempfile.TemporaryFile() as log, tempfile.TemporaryFile(buffering=0) as result:
        child = os.fork()
        if child == 0:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
            os._exit(status_of(lambda: result.write(json.dumps(function()).encode())))
        failed = os.waitpid(child, 0)[1] != 0
        if failed or shows_success:
            log.seek(0)
            shutil.copyfileobj(log, sys.stderr.buffer)
        if failed:
            sys.exit(1)
        result.seek(0)
        return json.load(result)


def read_and_check() -> dict[str, Any]:
    build_system = read_build_system()
    wheel_requirements.check(build_system.get("requires", LEGACY_REQUIREMENTS))
    return build_system


def build(build_type: str, *options: str) -> None:
    if not any(map(os.path.exists, ["pyproject.toml", "setup.py"])):
        sys.exit("accelfarm: the recipe 'wheel' needs a pyproject.toml or a setup.py; 'subdir' names their folder")
    number_temporary_names()
    wheel_torch.pose_as_gpu_machine()
    # This may import pip, for its parsers, after which setuptools would not load.
    backend = load_backend(run_apart(read_and_check, shows_success=True))
    settings = read_options(list(options))
    wheel_backends.adapt(settings, build_type)
    # setuptools runs all of setup.py for this, and the build then repeats its messages.
    ask = getattr(backend, "get_requires_for_build_wheel", lambda _: [])
    run_apart(lambda: wheel_requirements.check(ask(settings)), shows_success=False)
    backend.build_wheel(os.environ["PREFIX"], settings)


if __name__ == "__main__":
    sys.exit(status_of(lambda: build(*sys.argv[1:])))
