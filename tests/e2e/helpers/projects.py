"""One small program under each build system. Each project takes the option `value`, and lacks only app.c.

Also what tests of projects share."""

from harness import unique, write

MAIN = '#include <stdio.h>\nint main(void) { printf("%d\\n", VALUE); }\n'
PROJECTS = {
    "cmake": {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app app.c)\n"
        "target_compile_definitions(app PRIVATE VALUE=${value})\ninstall(TARGETS app)\n"
    },
    "meson": {
        "meson.build": "project('app', 'c')\n"
        "executable('app', 'app.c', c_args: '-DVALUE=' + get_option('value'), install: true)\n",
        "meson_options.txt": "option('value', type: 'string')\n",
    },
    "autotools": {
        "configure.ac": "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_ARG_VAR([value], [])\n"
        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "bin_PROGRAMS = app\napp_CPPFLAGS = -DVALUE=$(value)\n",
    },
    "make": {
        "Makefile": "PREFIX = /usr/local\nCFLAGS = -DVALUE=$(value)\napp: app.o\n"
        "install: app\n\tinstall -D app $(PREFIX)/bin/app\n"
    },
}


def cmake(lines, languages="C"):
    return {"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.20)\nproject(p {languages})\n{lines}"}


def library(folder, produce=("static",), **files):
    """Of C files, for s390x."""
    manifest = {"name": "k", "sources": ["*.c"], "produce": produce, "defines": [unique()], "targets": {"s390x": {}}}
    return write(folder, {"accelfarm.json": manifest} | {f"{name}.c": text for name, text in files.items()})


def holds(job, path):
    return next(entry for entry in job["artifacts"] if entry["path"] == path)["holds"]


def units(job):
    """How many it compiled, and how many came from the cache."""
    return job["units"]["compiled"], job["units"]["cached"]
