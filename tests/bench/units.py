"""Single compiles through the launcher, beside ccache and the bare compiler."""

import contextlib
import itertools
import time

from harness import DEPS, Farm, tool, write
from timing import interleaved, report, run_once
from web_server import running_nginx

UNITS = {
    "C": ("gcc", "a.c", "#include <stdio.h>\n#include <string.h>\nint f(char *s) { return puts(s) + strlen(s); }\n"),
    "C++": (
        "g++",
        "b.cpp",
        "#include <algorithm>\n#include <iostream>\n#include <map>\n#include <string>\n#include <vector>\n"
        "using namespace std;\nvoid f(map<string, vector<string>> m) {\n"
        "    for (auto &[k, v] : m) { sort(v.begin(), v.end()); m[k + v[0]] = v; cout << k; }\n}\n",
    ),
    "Thrust": (
        "nvcc",
        "c.cu",
        "#include <thrust/device_vector.h>\n#include <thrust/sort.h>\n"
        "void f(thrust::device_vector<int> &v) { thrust::sort(v.begin(), v.end()); }\n",
    ),
}
# The same headers with more to compile, so that it takes about a second.
LONGER = (
    "g++",
    "d.cpp",
    UNITS["C++"][2] + "void g(vector<pair<string, double>> &v) { stable_sort(v.begin(), v.end()); }\n",
)
NGINX = """daemon off; master_process off; pid {folder}/pid; error_log {folder}/log; events {{}}
http {{ access_log off; client_body_temp_path {folder}/body; client_max_body_size 0; sendfile on;
  server {{ listen 127.0.0.1:{port}; root {folder}/files; dav_methods PUT; create_full_put_path on; }} }}
"""


@contextlib.contextmanager
def project_and_farm(folder):
    project = write(folder / "project", {name: source for _, name, source in UNITS.values()})
    # ccache trusts nothing about a file that is newer than this.
    time.sleep(2.5)
    farm = Farm(folder / "farm")
    try:
        yield project, farm
    finally:
        farm.stop()


def hits(folder):
    ccache = DEPS / "ccache/bin/ccache"
    with project_and_farm(folder) as (project, farm), running_nginx(folder / "nginx", NGINX) as url:
        here = farm.env | {"CCACHE_DIR": str(folder / "ccache")}
        away = here | {"ACCELFARM_LOCAL_CACHE": "off", "CCACHE_REMOTE_STORAGE": url, "CCACHE_REMOTE_ONLY": "1"}
        for (label, (compiler, name, _)), (place, env) in itertools.product(
            UNITS.items(), [("local", here), ("farm", away)]
        ):
            command = [compiler, "-O2", "-c", name, "-o", "out.o"]
            pair = [lambda c=[program, *command], e=env: run_once(c, project, e) for program in (farm.program, ccache)]
            interleaved(2, *pair)
            farm.run("stats", "--zero")
            tool(ccache, "--zero-stats", env=env)
            ours, theirs = interleaved(60, *pair)
            assert farm.json("stats")[f"{place}_hits"] == 60
            assert "direct_cache_hit\t60" in tool(ccache, "--print-stats", env=env)
            report(f"{place} hit, {label}", ours, "ccache" + (" over HTTP" if env is away else ""), theirs)


def misses(folder):
    edits, units = itertools.count(), UNITS | {"longer C++": LONGER}
    with project_and_farm(folder) as (project, farm):
        for (label, (compiler, name, source)), rounds in zip(units.items(), (60, 15, 3, 15), strict=True):

            def compile_edited(*launcher, compiler=compiler, name=name, source=source):
                (project / name).write_text(f"{source}int edit{next(edits)};\n")
                return run_once([*launcher, compiler, "-O2", "-c", name, "-o", "out.o"], project, farm.env)

            compile_edited(farm.program)
            farm.run("stats", "--zero")
            ours, theirs = interleaved(rounds, lambda: compile_edited(farm.program), compile_edited)
            assert farm.json("stats")["farm_runs"] == rounds
            report(f"miss, {label}", ours, f"bare {compiler}", theirs)


BENCHMARKS = [hits, misses]
