"""Python wheels from each backend, judged by what they hold and by importing them."""

import json
import zipfile

import pytest
from harness import DEPS, Farm, copy_example, tool, unique, write
from images import bare_machine
from projects import units

pytestmark = pytest.mark.slow

MODULE = """#include <Python.h>
int value(void);
static PyObject *call(PyObject *module, PyObject *none) { return PyLong_FromLong(value()); }
static PyMethodDef functions[] = {{"value", call, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native", NULL, 0, functions};
PyMODINIT_FUNC PyInit_native(void) { return PyModuleDef_Init(&definition); }
"""
PACKAGE = "from demo.native import value\ndef main(): print(value())\n"
METADATA = '[project]\nname = "demo"\nversion = "1"\nscripts = {demo-value = "demo:main"}\n'
RELEASE = "#if !defined NDEBUG || !defined __OPTIMIZE__\n#error not a release build\n#endif\n"
DEBUG = "#if defined NDEBUG || defined __OPTIMIZE__\n#error not a debug build\n#endif\n"


def pyproject(requirement, backend):
    return f'[build-system]\nrequires = ["{requirement}"]\nbuild-backend = "{backend}"\n' + METADATA


def setup_py(extensions, before="", more=""):
    return f"from setuptools import Extension, setup\n{before}\nsetup(name='demo', ext_modules=[{extensions}], {more})"


# Each has the files of a project that lacks only value.c, and options that define the macro OPTION.
BACKENDS = {
    "setuptools": (
        {
            "setup.py": setup_py(
                "Extension('demo.native', ['module.c', 'value.c'])",
                more="version='1', packages=['demo'], entry_points={'console_scripts': ['demo-value = demo:main']}",
            )
        },
        ["--global-option=build_ext", "--global-option=--define=OPTION"],
    ),
    "scikit-build-core": (
        {
            "pyproject.toml": pyproject("scikit-build-core", "scikit_build_core.build"),
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\n"
            "find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)\n"
            "python_add_library(native MODULE WITH_SOABI module.c value.c)\n"
            "target_compile_definitions(native PRIVATE ${macro})\ninstall(TARGETS native DESTINATION demo)\n",
        },
        ["cmake.define.macro=OPTION"],
    ),
    "meson-python": (
        {
            "pyproject.toml": pyproject("meson-python", "mesonpy"),
            "meson.build": "project('demo', 'c')\npython = import('python').find_installation(pure: false)\n"
            "python.extension_module('native', 'module.c', 'value.c', subdir: 'demo', install: true,\n"
            "  c_args: '-D' + get_option('macro'))\npython.install_sources('demo/__init__.py', subdir: 'demo')\n",
            "meson_options.txt": "option('macro', type: 'string')\n",
        },
        ["setup-args=-Dmacro=OPTION"],
    ),
}
HOST = {"environment": None}
PACKAGES = ["python=3.12", "setuptools", "scikit-build-core", "meson-python", "cmake", "gxx_linux-64=13"]


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    cuda = [f"--toolchain=cuda={folder}" for folder in DEPS.glob("cuda12")]
    own = Farm(tmp_path_factory.mktemp("farm"), "--slots=2", *cuda)
    yield own
    own.remove()


def manifest(**more):
    return {"target": "x86-avx512", "arch": "baseline", "environment": {"conda": PACKAGES}} | more


def project(folder, files, **settings):
    given = {key: value for key, value in manifest(**settings).items() if value}
    return write(folder, files | {"accelfarm.json": given})


def settings_of(backend):
    """CMakeLists.txt and meson.build would choose other recipes."""
    return {"options": BACKENDS[backend][1], "recipe": None if backend == "setuptools" else "wheel"}


def demo(folder, backend, value, **settings):
    files = BACKENDS[backend][0] | {
        "module.c": f"// {unique()}\n{MODULE}",
        "demo/__init__.py": PACKAGE,
        "value.c": value,
    }
    return project(folder, files, **settings_of(backend), **settings)


def returning(number, check=""):
    return f"{check}// {unique()}\nint value(void) {{ return {number} * OPTION; }}\n"


def prints(value):
    """It starts beside the package's source, which has no compiled module."""
    return [f"python3 -c 'import demo; assert demo.value() == {value}'", f'[ "$(demo-value)" = {value} ]']


def wheel_of(job):
    (wheel,) = job["artifacts"]
    return wheel


def log(farm, job):
    return farm.run("logs", job["id"]).stdout


@pytest.mark.parametrize("backend", BACKENDS)
def test_wheel_is_built_tested_and_built_again(farm, tmp_path, backend):
    first = farm.build_one(demo(tmp_path, backend, returning(7, RELEASE), test=prints(7)), "--no-cache")
    wheel = wheel_of(first)
    assert wheel["path"] == "demo-1-cp312-cp312-linux_x86_64.whl"
    # A backend may probe the compiler besides.
    total = units(first)[0]
    assert first["test"] == "passed" and total >= 2
    assert (wheel["holds"]["machines"], wheel["holds"]["instruction_set"]) == (["x86-64"], "baseline")

    again = farm.build_one(tmp_path, "--no-cache")
    assert (again["artifacts"], units(again)) == ([wheel], (total, 0))

    edited = farm.build_one(project(tmp_path, {"value.c": returning(8)}, **settings_of(backend), test=prints(8)))
    assert (edited["test"], units(edited)) == ("passed", (1, total - 1))


@pytest.mark.parametrize("backend", BACKENDS)
def test_debug_build(farm, tmp_path, backend):
    job = farm.build_one(demo(tmp_path, backend, returning(1, DEBUG), build_type="debug"))
    with zipfile.ZipFile(tmp_path / "accelfarm-out/x86-avx512" / wheel_of(job)["path"]) as wheel:
        library = wheel.extract("demo/native.cpython-312-x86_64-linux-gnu.so", tmp_path)
    assert ".debug_info" in tool("readelf", "--sections", library)


def test_earlier_build_in_the_source_is_not_packed(farm, tmp_path):
    old = "build/lib.linux-x86_64-cpython-312/demo"
    write(tmp_path, {f"{old}/__init__.py": "raise SystemExit(1)", f"{old}/removed.py": ""})
    job = farm.build_one(demo(tmp_path, "setuptools", returning(3), test=[*prints(3), "! grep removed $PREFIX/*.whl"]))
    assert job["test"] == "passed"


def test_probe_in_a_temporary_file_hits(farm, tmp_path):
    probe = "import os, tempfile\nfolder = tempfile.mkdtemp()\n"
    probe += f"open(folder + '/p.c', 'w').write('int {unique()};')\n"
    probe += "assert os.system(f'$CC -c {folder}/p.c -o {folder}/p.o') == 0"
    assert units(farm.build_one(project(tmp_path, {"setup.py": setup_py("", probe)})))[0] > 0
    compiled, cached = units(farm.build_one(write(tmp_path, {"setup.py": setup_py("", probe + "# edited")})))
    assert compiled == 0 < cached


# In front of the compiler: one waits until another compile has started too, and one fails if another is running.
MEET = "touch /tmp/met.$$; timeout 30 bash -c "
MEET += '"until [ -e /tmp/met ]; do set -- /tmp/met.*; ((\\$# < 2)) || touch /tmp/met; done"'
ALONE = "mkdir /tmp/alone && sleep 0.5 && rmdir /tmp/alone"
SWAPS_SETTINGS = """from setuptools.command.build_ext import build_ext
class Own(build_ext):
    def build_extensions(self):
        usual = self.compiler._compile
        self.compiler._compile = lambda *arguments: usual(*arguments)
        super().build_extensions()
"""
ONE, TWO = "Extension('a', ['a.c', 'b.c'])", "Extension('a', ['a.c']), Extension('b', ['b.c'])"
ORDERS = {
    "sources": (MEET, setup_py(ONE)),
    "extensions": (MEET, setup_py(TWO)),
    "one source twice": (ALONE, setup_py(TWO.replace("b.c", "a.c"))),
    "own compiler": (ALONE, setup_py(f"{ONE}, Extension('c', ['c.c'])", SWAPS_SETTINGS, "cmdclass={'build_ext': Own}")),
}


@pytest.mark.parametrize("case", ORDERS)
def test_setuptools_compiles_in_parallel_where_that_is_safe(farm, tmp_path, case):
    check, setup = ORDERS[case]
    files = {f"{name}.c": f"int {unique()};" for name in "abc"}
    files |= {"setup.py": setup, "cc.sh": f'[[ " $* " != *" -c "* ]] || {{ {check}; }} || exit\nexec "$@"'}
    job = farm.build_one(project(tmp_path, files, env={"CC": "bash cc.sh $CC"}))
    assert units(job)[0] > 0


OWN_BACKEND = """import json, os, zipfile
def build_wheel(folder, settings):
    with zipfile.ZipFile(folder + "/own-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("told.json", json.dumps({"settings": settings, **os.environ}))
        wheel.writestr("own-1.data/scripts/hello", "#!python\\nimport late")
        wheel.writestr("own-1.data/platlib/late.py", "print('hello')")
        for name in os.listdir() if os.path.exists("pack") else []:
            if ".so" in name:
                wheel.write(name)
"""


def own_backend(folder, files=None, **settings):
    backend = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["tools"]\n'
    return project(folder, {"pyproject.toml": backend, "tools/own.py": OWN_BACKEND} | (files or {}), **settings)


def told(folder, job):
    with zipfile.ZipFile(folder / "accelfarm-out" / job["name"] / wheel_of(job)["path"]) as wheel:
        return json.loads(wheel.read("told.json"))


def test_any_backend_gets_options_and_parallelism(farm, tmp_path):
    own_backend(tmp_path, options=["one=$SRC", "two=a=b"], test='[ "$(hello)" = hello ]')
    job = farm.build_one(tmp_path, "--", "two=c", "bare")
    variables = told(tmp_path, job)
    assert variables["settings"] == {"one": "/accelfarm/src", "two": ["a=b", "c"], "bare": ""}
    assert variables["MAX_JOBS"] == variables["CMAKE_BUILD_PARALLEL_LEVEL"] == "3"
    assert job["test"] == "passed" and "holds" not in wheel_of(job)


@pytest.mark.parametrize(
    ("target", "arch", "name", "value"),
    [
        ("cuda", ["sm_90a", "sm_120", "sm_86"], "TORCH_CUDA_ARCH_LIST", "9.0a;12.0+PTX;8.6"),
        ("rocm", ["gfx90a", "gfx1030"], "PYTORCH_ROCM_ARCH", "gfx90a;gfx1030"),
    ],
)
def test_pytorch_is_told_the_gpus(farm, tmp_path, target, arch, name, value):
    assert told(tmp_path, farm.build_one(own_backend(tmp_path, target=target, arch=arch, **HOST)))[name] == value


TORCH = {
    "tools/torch/__init__.py": "from torch import cuda\nown_view = lambda: cuda.is_available()",
    "tools/torch/cuda.py": "is_available = lambda: False\nget_device_capability = lambda device=None: None",
}


@pytest.mark.parametrize(("force", "seen"), [({}, "True (9, 0) False"), ({"FORCE_CUDA": "0"}, "False None False")])
def test_project_finds_the_jobs_gpus_and_pytorch_does_not(farm, tmp_path, force, seen):
    """With a module of that name outside the source, which answers as PyTorch does on a machine with no GPU."""
    ask = "import sys; sys.path.insert(0, '/tmp'); import torch\n"
    ask += "print('seen:', torch.cuda.is_available(), torch.cuda.get_device_capability(1), torch.own_view())\n"
    files = TORCH | {"tools/own.py": ask + OWN_BACKEND}
    own_backend(
        tmp_path, files, target="cuda", arch=["sm_80", "sm_90"], prepare="mv tools/torch /tmp", env=force, **HOST
    )
    assert f"seen: {seen}\n" in log(farm, farm.build_one(tmp_path))


def test_summary_covers_all_libraries_in_a_wheel(farm, tmp_path):
    files = {"pack": "", "low.c": "#include <math.h>\ndouble low(double x) { return sin(x); }"}
    files["high.c"] = 'double low(double); double high(void) { __asm__("vpaddd %zmm0, %zmm0, %zmm0"); return low(1); }'
    prepare = ["$CC -shared -fPIC low.c -o liblow.so -lm", "$CC -shared -fPIC high.c -o bücher.so -L. -llow"]
    summary = wheel_of(farm.build_one(own_backend(tmp_path, files, prepare=prepare)))["holds"]
    assert summary["instruction_set"] == "avx512" and summary["glibc"].startswith("2.")
    assert "libm.so.6" in summary["needs"] and "liblow.so" not in summary["needs"]


def test_library_for_another_cpu_fails_the_job(farm, tmp_path):
    tool("s390x-linux-gnu-gcc", "-shared", "-xc", "/dev/null", "-o", tmp_path / "ready.so")
    job = farm.build_one(own_backend(tmp_path, {"pack": ""}), status=1)
    assert "'own-1-py3-none-any.whl' holds code for s390x" in job["message"]


LACKS = {
    "declared": (
        {
            "pyproject.toml": "[build-system]\n"
            'requires = ["torch>=2", "wheel", "ninja", "pywin32; os_name == \'nt\'", "A_b"]'
        },
        'add "pytorch", "a-b" to \'environment.conda\'',
    ),
    "asked for by the backend": ({"setup.py": setup_py("", more="setup_requires=['psutil']")}, 'add "psutil" to'),
    "only imported": ({"setup.py": "import torch"}, 'add "pytorch" to'),
    "bad TOML": ({"pyproject.toml": "[build-system"}, "accelfarm: pyproject.toml: "),
    "no project": ({"a.c": ""}, "needs a pyproject.toml or a setup.py"),
}


@pytest.mark.parametrize("case", LACKS)
def test_what_is_lacking_is_named(farm, tmp_path, case):
    files, message = LACKS[case]
    assert message in log(farm, farm.build_one(project(tmp_path, files, recipe="wheel"), status=1))


def test_another_version_is_only_noted(farm, tmp_path):
    job = farm.build_one(project(tmp_path, {"pyproject.toml": pyproject("setuptools<40", "setuptools.build_meta")}))
    assert "the project asks for 'setuptools<40', and is built with setuptools " in log(farm, job)


def test_cross_target_is_refused(farm, tmp_path):
    job = farm.build_one(write(tmp_path, {"setup.py": ""}), "--target=s390x", status=1)
    assert "a wheel for s390x needs a worker with that CPU" in job["message"]


def test_other_recipes_come_first(farm, tmp_path):
    write(tmp_path, {"pyproject.toml": "", "a.c": "int a;", "accelfarm.json": {"sources": "a.c"}})
    assert wheel_of(farm.build_one(tmp_path, "--target=x86-avx512"))["path"] == "libkernels.a"
    write(tmp_path, {"Makefile": "a.o:", "accelfarm.json": {"outputs": "a.o"}})
    assert "pyproject.toml, give --recipe wheel" in log(farm, farm.build_one(tmp_path, "--target=x86-avx512"))


def test_example_on_a_worker_without_a_compiler(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.add_worker("bare", "--slots=2", wrapper=bare_machine(farm.folder))
    job = farm.build_one(copy_example("wheel", tmp_path), "--target=py311-cpu")
    assert job["test"] == "passed" and units(job)[0] >= 2
    with zipfile.ZipFile(tmp_path / "wheel/accelfarm-out/py311-cpu" / wheel_of(job)["path"]) as wheel:
        wheel.extractall(tmp_path / "site")
    tool("/usr/bin/python3", "-c", (tmp_path / "wheel/check.py").read_text(), cwd=tmp_path / "site")
