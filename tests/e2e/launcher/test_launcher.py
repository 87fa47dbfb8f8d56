"""The launcher in a developer's hands: flags, messages, caches, and a farm that is away."""

import os
import pty
import signal

import pytest
from compiling import Desk
from harness import DEPS, tool, wait_until, write
from protocol import requests_to, sha256

KERNEL = '#include "v.h"\n__global__ void k(int *a) { *a = V; }\nint host = HOST;\n'
VALUES = "#define V 1\n#ifdef __CUDA_ARCH__\n#define HOST 0\n#else\n#define HOST {}\n#endif\n"


@pytest.mark.parametrize(
    "command",
    [
        "gcc -Wall -c a.c -o out/a.o",
        "gcc -fno-such-flag -c a.c -o out/a.o",
        "gcc -Werror -Wall -c a.c -o out/a.o",
        "gcc -c missing.c -o out/a.o",
        "gcc -c a.c -o missing/a.o",
        "gcc -c a.c -o /dev/null",
        "gcc -M -MP a.c",
        "gcc -Wp,-MD,out/.a.o.d -c a.c -oout/a.o",
        "gcc --version",
        "g++ -xc++ a.c -o out/program",
        "/usr/bin/cc -c 'b $c.c' -o 'out/b $c.o'",
    ],
)
def test_same_status_messages_and_files(desk, command):
    desk.write({"a.c": "#include <stdio.h>\nint main() { int unused; }\n", "b $c.c": "int b;"})
    for _ in range(2):
        desk.compare("$L " + command)
    assert "local_runs" not in desk.outcomes()


def test_rebuild_over_old_outputs_hits_and_a_failure_removes_them(desk):
    desk.write({"a.c": "int main() {}\n"}).sh(
        "for i in 1 2; do $A gcc -MD -c a.c; $A gcc a.o; $A gcc -S a.c; done; ./a.out"
    )
    assert desk.outcomes() == {"farm_runs": 3, "local_hits": 3}
    desk.write({"a.c": "int f(); int main() { f(); }\n"}).sh("$A gcc -c a.c")
    assert "undefined reference" in desk.sh("$A gcc a.o", status=1).stderr and not (desk.folder / "a.out").exists()


def on_a_terminal(desk, *command):
    main, terminal = pty.openpty()
    process = desk.farm.spawn(*command, cwd=desk.folder, stderr=terminal, env=desk.env | {"TERM": "xterm"})
    desk.farm.finish(process)
    os.close(terminal)
    with open(main, "rb", buffering=0) as screen:
        return screen.read(65536)


def test_colour_on_a_terminal_and_none_in_a_pipe(desk):
    desk.write({"a.c": "#warning careful\n"})
    for _ in range(2):
        assert b"\033[01;35m\033[Kwarning" in on_a_terminal(desk, "gcc", "-c", "a.c")
        assert "warning: #warning careful" in desk.sh("$A gcc -c a.c").stderr
    assert desk.outcomes() == {"farm_runs": 2, "local_hits": 2}


@pytest.mark.slow
def test_nvcc_with_any_flag_and_a_host_only_edit(desk):
    command = "$A nvcc -Xcompiler -fPIC -diag-suppress 177 -MD --dependency-output k.dep -c k.cu -o k.o"
    data = []
    for host in (1, 2, 1):
        desk.write({"k.cu": KERNEL, "v.h": VALUES.format(host)}).sh(command)
        data.append(tool("objdump", "-s", "-j", ".data", desk.folder / "k.o"))
    assert data[0] == data[2] != data[1] and "v.h" in (desk.folder / "k.dep").read_text()
    assert desk.outcomes() == {"farm_runs": 2, "local_hits": 1}


@pytest.mark.slow
def test_one_source_twice_still_device_links(desk):
    desk.write({"k.cu": "namespace { __device__ int z; __global__ void k() { z++; } }\nstatic auto *p = k;\n"})
    for outcome in ("farm_runs", "local_hits"):
        desk.sh("rm -f *.o; for o in a b; do $A nvcc -dc k.cu -o $o.o; done")
        desk.sh("$A nvcc -dlink a.o b.o -o l.o; ld -r ?.o -o all")
        assert desk.outcomes() == {outcome: 3}


def with_scripts(desk, **scripts):
    """Puts them first on PATH."""
    for name, text in scripts.items():
        write(desk.base / "bin", {name: text})
        (desk.base / "bin" / name).chmod(0o755)
    desk.env["PATH"] = f"{desk.base}/bin:{desk.env['PATH']}"
    return desk.write({"a.c": "int a = V;\n"})


@pytest.mark.parametrize(
    "script",
    [
        '#!/bin/sh\nexec /usr/bin/gcc "$@"\n',
        '#! /bin/bash -e\n# Made by a package.\n\n  exec "/usr/bin/gcc" "${@}"\n\n# The end.\n',
        '#!/usr/bin/env bash\n/usr/bin/gcc "$@"',
    ],
)
def test_script_that_only_forwards_is_seen_through(desk, script):
    with_scripts(desk, mycc=script, gcc=f'#!/bin/sh\nexec {desk.base}/bin/mycc "$@"\n')
    with_scripts(desk, **{"as": '#!/bin/sh\nexec /usr/bin/as "$@"\n'})
    for name in ("gcc", "mycc"):
        assert desk.compare(f"$L {name} -g -DV=1 -c a.c -o out/a.o")[0] == 0
    assert desk.outcomes() == {"farm_runs": 1, "local_hits": 1}
    with_scripts(desk, mycc='#!/bin/sh\nexec /usr/bin/g++ "$@"\n').compare("$L gcc -g -DV=1 -c a.c -o out/a.o")
    assert desk.outcomes() == {"farm_runs": 1}


@pytest.mark.parametrize(
    "script",
    [
        '#!/bin/sh\nexec /usr/bin/gcc "$@" -DV=$VALUE\n',
        '#!/bin/sh\nexec /usr/bin/gcc -DV=2 "$@"\n',
        '#!/bin/sh\nset -- -DV=$VALUE "$@"\nexec /usr/bin/gcc "$@"\n',
        '#!/bin/sh\n/usr/bin/gcc "$@"\necho done\n',
        '#!/bin/sh\n# \\\necho first\nexec /usr/bin/gcc "$@"\n',
        '#!/bin/sh -x\nexec /usr/bin/gcc "$@"\n',
        "#!/bin/sh\nexec /usr/bin/gcc $@\n",
        '#!/bin/sh\nexec /usr/bin/gcc "$@"\r\n',
    ],
)
def test_any_other_script_is_a_compiler_of_its_own(desk, script):
    with_scripts(desk, gcc=script)
    command = "$L gcc -w -DV=1 -S a.c -o out/a.s"
    desk.compare(command, VALUE="2")
    assert desk.outcomes() == {"local_runs": 1} and "gcc is not the farm's" in desk.why()
    for value in "332":
        desk.compare(command, VALUE=value)
    assert desk.outcomes().get("local_hits", 0) >= (0 if "\r" in script else 2)


def test_forwarding_script_runs_here_when_bash_would_read_a_file_first(desk):
    with_scripts(desk, gcc='#!/bin/bash\nexec /usr/bin/gcc "$@"\n').write({"first.sh": 'set -- "$@" -DV=7'})
    assert ".long\t7" in desk.sh("BASH_ENV=first.sh $A gcc -S a.c -o -").stdout


def test_compilers_get_the_quick_realpath_and_other_commands_do_not(desk):
    count = "grep -c accelfarm-realpath /proc/self/maps"
    desk.write({"a.c": "", "b/cc1": f"#!/bin/sh\n{count}\n"}).sh("chmod +x b/cc1")
    assert int(desk.sh("$A gcc -Bb/ -E a.c").stdout) > 0
    assert desk.sh("$A run --target x86-avx512 -- sh b/cc1", status=1).stdout == "0\n"


def test_why_names_what_differed(desk):
    desk.write({"a.c": '#include "h.h"\n', "j/h.h": "", "i/other": ""}).sh("$A gcc -Ii -Ij -c a.c")
    for change, flags, reason in [
        ("echo 'int a;' > j/h.h", "", "j/h.h changed"),
        (": > i/h.h", "", "i/h.h is new"),
        ("echo 'int b;' >> a.c", "", "a.c changed"),
        (":", "-O2", "the argument '-O2' is new"),
        ("export CPATH=j", "-O2", "the variable CPATH was '(unset)' and is 'j'"),
    ]:
        desk.sh(f"{change}; $A gcc -Ii -Ij {flags} -c a.c")
        assert desk.why().splitlines()[1:] == ["  " + reason]
    desk.sh("$A gcc -Ii -Ij -c a.c")
    assert desk.stats()["seconds_saved"] > 0 and "1  hits on this machine" in desk.sh("$A stats").stdout


def test_local_cache_is_bounded_and_shared_safely(desk):
    desk.write({f"f{n}.c": f"char big[100000] = {{{n + 1}}};\n" for n in range(12)})
    script = "for r in 1 2 3; do ls *.c; done | xargs -P 8 -I@ sh -c '$A gcc -c @ -o out/@.$$.o'"
    files = desk.produce(script, "", ACCELFARM_CACHE_SIZE="600K")[3]
    assert len(files) == 36 and sum(desk.outcomes().values()) == 36
    assert all(bytes([int(name[1:].split(".")[0]) + 1]) + bytes(99999) in code for name, code in files.items())
    desk.sh("$A gcc -O1 -c f0.c", ACCELFARM_CACHE_SIZE="600K")
    assert sum(path.stat().st_size for path in (desk.base / "cache/blobs").rglob("*") if path.is_file()) < 600 * 1024


def test_damaged_blobs_are_never_delivered(desk):
    good = desk.write({"a.c": f'char s[] = "{desk.folder}";'}).compare("$L gcc -c a.c -o out/a.o")
    for store in (desk.base / "cache/blobs", desk.farm.state / "blobs"):
        for path in [*store.glob("??/*"), *(desk.base / "cache/blobs").glob("??/*")]:
            if path.stat().st_size == len(good[3]["a.o"]) and path.read_bytes() == good[3]["a.o"]:
                path.write_bytes(good[3]["a.o"][::-1])
        assert desk.produce("$L gcc -c a.c -o out/a.o", desk.env["A"]) == good


def test_small_limit_on_file_sizes(desk):
    desk.write({"a.c": "#include <stdio.h>\n"}).compare("ulimit -f 1024; $L gcc -c a.c -o out/a.o")
    assert desk.outcomes() == {"farm_runs": 1}


def test_farm_that_is_down(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.daemon.stop()
    desk = Desk(farm, tmp_path).write({"a.c": "int a;"})
    assert "cannot reach the farm" in desk.sh("$A gcc -c a.c", status=125).stderr and not (desk.folder / "a.o").exists()
    desk = Desk(farm, tmp_path / "other", ACCELFARM_FALLBACK="").write({"a.c": "int a;"})
    said = desk.sh("for i in 1 2 3; do $A gcc -xc -c - -o $i.o < a.c; done; nm 3.o").stderr
    assert said.count("compiling on this machine") == 1 and desk.outcomes() == {"local_runs": 3}


def test_silent_farm_is_waited_for_once(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.daemon.process.send_signal(signal.SIGSTOP)
    desk = Desk(farm, tmp_path, ACCELFARM_FALLBACK="").write({"a.c": "int a;"})
    desk.sh("$A gcc -c a.c")
    assert "Timeout" in desk.why()
    assert desk.write({"a.c": "int b;"}).sh("$A gcc -c a.c").stderr == "" and "does not answer" in desk.why()


def test_toolchain_change_misses_and_touches_the_stamp(start_farm, tmp_path):
    toolchain = tmp_path / "gcc"
    (toolchain / "bin").mkdir(parents=True)
    (toolchain / "bin/gcc").write_text(f'#!/bin/sh\nexec /usr/bin/gcc -isystem {toolchain} "$@"\n')
    (toolchain / "bin/gcc").chmod(0o755)
    (toolchain / "vendor.h").write_text("int v = 1;\n")
    farm = start_farm("--toolchain", f"x86-avx512={toolchain}")
    desk = Desk(farm, tmp_path / "desk", ACCELFARM_TOOLCHAIN="farm").write({"a.c": "#include <vendor.h>\n"})
    desk.write({"Makefile": "a.s: a.c\n\t$A gcc -MD -MP -MT a.s -S a.c\n-include a.d\n"})
    desk.without_vendor_toolchains("--tmpfs", toolchain).sh("make; make -q; $A gcc -S a.c -o -")
    (toolchain / "vendor.h").write_text("int v = 2;\n")
    wait_until(lambda: ".long\t2" in desk.sh("$A gcc -S a.c -o -").stdout)
    assert f"the toolchain's {toolchain}/vendor.h changed" in desk.why()
    wait_until(lambda: desk.sh("$A gcc -S a.c -o -; make -q", status=None).returncode == 1)
    assert ".long\t2" in desk.sh("make; cat a.s").stdout


def test_compiler_that_nobody_has(desk):
    assert "no worker offers 'armcc'; this farm has: aarch64" in desk.sh("$A armcc -c a.c", status=125).stderr
    result = desk.sh("$A nvcc --version", status=125, ACCELFARM_TOOLCHAIN="nvcc@1.0")
    assert "ACCELFARM_TOOLCHAIN=nvcc@1.0" in result.stderr


def test_chosen_cuda_version(start_farm, tmp_path):
    desk = Desk(start_farm("--toolchain", f"cuda={DEPS}/cuda12,name=old"), tmp_path)
    assert "release 12.9" in desk.sh("$A nvcc --version", ACCELFARM_TOOLCHAIN="old@12.9").stdout


def test_small_files_travel_within_the_requests_of_a_miss(start_farm, tmp_path):
    farm = start_farm()
    desk = Desk(farm, tmp_path).write({"a.h": "int h;\n" * 30_000})
    for number in range(3):
        desk.write({"a.c": f'#include "a.h"\nint a = {number};\n'}).sh("$A gcc -c a.c")
    assert desk.outcomes() == {"farm_runs": 3}
    assert [requests_to(farm, f"/v1/{route}") for route in ("units", "blobs", "blobs/missing", "blobs/fetch")] == [
        3,
        0,
        0,
        0,
    ]

    # The launcher takes the farm to have the header still.
    farm.only_copy(sha256((desk.folder / "a.h").read_bytes())).unlink()
    desk.write({"a.c": '#include "a.h"\n'}).sh("$A gcc -c a.c")
    assert desk.outcomes() == {"farm_runs": 1}
