"""Has setuptools compile several sources, and build several extensions, at a time.

A project that puts code of its own into the compiler may swap its settings for each file, as is usual for nvcc. Two
extensions may write one object, or link with each other. Such builds keep setuptools' order.
"""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distutils.ccompiler import CCompiler
    from distutils.command.build_ext import build_ext

STOCK_PACKAGES = {"setuptools", "distutils", "Cython", __name__}
PLAIN_SOURCES = {".c", ".cc", ".cpp", ".cxx"}


def is_stock(owner: object, *methods: str) -> bool:
    modules = (getattr(getattr(owner, name), "__module__", None) or "" for name in methods if hasattr(owner, name))
    return all(module.partition(".")[0] in STOCK_PACKAGES for module in modules)


def are_plain(sources: list[str]) -> bool:
    """Whether each is C or C++, and has an object of its own."""
    parts = [os.path.splitext(os.path.normpath(source)) for source in sources]
    return len({stem for stem, suffix in parts if suffix in PLAIN_SOURCES}) == len(sources)


def are_independent(command: build_ext) -> bool:
    extensions = command.extensions
    names = [each.name.rpartition(".")[2] for each in extensions]
    linked = [str(word) for each in extensions for word in [*each.libraries, *each.extra_link_args]]
    return (
        is_stock(command, "build_extension")
        and is_stock(command.compiler, "compile", "_compile", "link", "spawn", "call")
        and are_plain([source for each in extensions for source in each.sources])
        and not any(each.extra_objects or type(each).__name__ == "Library" for each in extensions)
        and not any(name in word or name == "lib" + word for name in names for word in linked)
    )


def spread_sources(compile_in_order: Callable[..., list[str]], jobs: int) -> Callable[..., list[str]]:
    # All extensions share it, so that `jobs` bounds the whole build.
    slots = threading.Semaphore(jobs)

    def compile_at_once(compiler: CCompiler, sources: list[str], *arguments: object, **options: object) -> list[str]:
        def compile_one(source: str) -> list[str]:
            with slots:
                return compile_in_order(compiler, [source], *arguments, **options)

        if not is_stock(compiler, "_compile", "spawn", "call") or not are_plain(sources):
            return compile_in_order(compiler, sources, *arguments, **options)
        with ThreadPoolExecutor(jobs) as pool:
            return [name for objects in pool.map(compile_one, sources) for name in objects]

    return compile_at_once


def spread_extensions(build_in_order: Callable[[build_ext], None], jobs: int) -> Callable[[build_ext], None]:
    def build_extensions(command: build_ext) -> None:
        if not command.parallel and are_independent(command):
            command.parallel = jobs
        build_in_order(command)

    return build_extensions


def enable(jobs: int) -> None:
    """Call it once setuptools is loaded, which chooses the distutils that is used."""
    if jobs < 2:
        return
    compiler = importlib.import_module("distutils.ccompiler").CCompiler
    command = importlib.import_module("distutils.command.build_ext").build_ext
    compiler.compile = spread_sources(compiler.compile, jobs)
    command.build_extensions = spread_extensions(command.build_extensions, jobs)
