"""Tells a project that asks PyTorch for this machine's GPUs that it has the job's.

Many a setup.py leaves its kernels out where torch.cuda finds no GPU, and a worker seldom has one.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace


def describe(device: object = None) -> SimpleNamespace:
    archs = os.environ["ACCELFARM_ARCH"].split()
    arch = archs[device if isinstance(device, int) else 0]
    major, minor = divmod(int(re.search(r"\d+", arch)[0]), 10)
    return SimpleNamespace(name=arch, major=major, minor=minor)


ANSWERS = {
    "is_available": lambda: True,
    "device_count": lambda: len(os.environ["ACCELFARM_ARCH"].split()),
    "current_device": lambda: 0,
    "get_device_properties": describe,
    "get_device_name": lambda device=None: describe(device).name,
    "get_device_capability": lambda device=None: (describe(device).major, describe(device).minor),
}


def for_project_only(answer: Callable[..., object], truth: Callable[..., object]) -> Callable[..., object]:
    """PyTorch itself would go on to use the GPU."""

    def either(*arguments: object, **options: object) -> object:
        caller = os.path.abspath(sys._getframe(1).f_globals.get("__file__") or "/")
        return (answer if caller.startswith(os.environ["SRC"] + "/") else truth)(*arguments, **options)

    return either


class CudaFinder:
    @staticmethod
    def find_spec(name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch.cuda" else None
        if not spec:
            return None
        load = spec.loader.exec_module

        def load_and_answer(module: ModuleType) -> None:
            load(module)
            for function in ANSWERS.keys() & vars(module).keys():
                setattr(module, function, for_project_only(ANSWERS[function], getattr(module, function)))

        spec.loader.exec_module = load_and_answer
        return spec


def pose_as_gpu_machine() -> None:
    """FORCE_CUDA is how torchvision, and many after it, are told to build kernels without a GPU."""
    if os.environ["ACCELFARM_TARGET"] == "cuda" and os.environ.setdefault("FORCE_CUDA", "1") == "1":
        sys.meta_path.insert(0, CudaFinder)
