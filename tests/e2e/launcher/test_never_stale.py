"""The launcher gives the bare compiler's result, whatever has changed since it last did."""

import os
import random
import shutil

import pytest
from compiling import Desk
from harness import unique, wait_until

USES_H = '#include "h.h"\nint v = V;\n'
LOOP = "int f(int *a, int n) { int s = 0; while (n--) s += a[n] * a[n]; return s; }\n"
PRELUDE = """
value() { mkdir -p "$(dirname "$1")"; echo "#define V $2" > "$1"; }
program() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\nexec %s\\n' "$2" > "$1"; chmod +x "$1"; }
"""
GCC = "$L gcc -O2 -c a.c -o out/a.o"
CC1 = "$(gcc -print-prog-name=cc1)"
PROFILE = "gcc -O2 -fprofile-generate -c a.c -o out/a.o; gcc -fprofile-generate out/a.o -o t; rm -f out/a.gcda; ./t"

# The source, what else there is, the build, and a change that the result must follow.
CHANGES = {
    "header": (USES_H, "value h.h 1", GCC, "value h.h 2"),
    "same size and time": (USES_H, "value h.h 1; touch -d @1 h.h; sleep 0.1", GCC, "value h.h 2; touch -d @1 h.h"),
    "shadowing header": (USES_H, "mkdir i; value j/h.h 1", GCC + " -Ii -Ij", "value i/h.h 2"),
    "include folder appears": (USES_H, "value j/h.h 1", GCC + " -Ii -Ij", "value i/h.h 2"),
    "system header shadowed": (
        "#include <stdio.h>\nint v = EOF;",
        "mkdir i",
        GCC + " -Ii",
        "echo '#define EOF 5' > i/stdio.h",
    ),
    "has_include": ('int v = 1\n#if __has_include("o.h")\n+1\n#endif\n;', ":", GCC, ": > o.h"),
    "computed include": ("#define S(x) #x\n#include S(d/h.h)\nint v = V;", "value d/h.h 1", GCC, "value d/h.h 2"),
    "linked folder": (USES_H, "value 1/h.h 1; value 2/h.h 2; ln -s 1 i", GCC + " -I$PWD/i", "ln -sfn 2 i"),
    "linked system header": (
        "#include <h.h>\nint v = V;",
        "value 1 1; value 2 2; mkdir long; ln -s ../1 long/h.h",
        GCC + " -isystem $PWD/long",
        "ln -sf ../2 long/h.h",
    ),
    "system folder becomes a link": (
        "#include <d/../h.h>\nint v = V;",
        "value long/h.h 1; value 2/h.h 2; mkdir long/d 2/d",
        GCC + " -g -MD -isystem $PWD/long",
        "rmdir long/d; ln -s ../2/d long/d",
    ),
    "chain of system links": (
        "#include <d/h.h>\nint v = V;",
        "value 1/h.h 1; value 2/h.h 2; mkdir long; ln -s ../now long/d; ln -s 1 now",
        GCC + " -g -MD -isystem long",
        "ln -sfn 2 now",
    ),
    "dots through a link": (
        '#include "i/../h.h"\nint v = V;',
        "value 1/h.h 1; value 2/h.h 2; mkdir 1/d 2/d; ln -s 1/d i",
        GCC,
        "ln -sfn 2/d i",
    ),
    "pragma once twins": (
        'int v = 0\n#include "x/h.h"\n#include "y/h.h"\n;',
        "mkdir x y; printf '#pragma once\\n+1\\n' | tee x/h.h > y/h.h; touch -d @1 x/h.h y/h.h",
        GCC,
        "touch -d @9 y/h.h",
    ),
    "incbin": ('__asm__(".data\\n.incbin \\"d\\"");', "echo 1 > d", GCC, "echo 2 > d"),
    "assembler include": (
        "",
        "echo '.include \"d\"' > a.S; echo .long 1 > d",
        "$L gcc -c a.S -o out/a.o",
        "echo .long 2 > d",
    ),
    "variable": (USES_H, "value 1/h.h 1; value 2/h.h 2; echo 1 > p", "CPATH=$(cat p) " + GCC, "echo 2 > p"),
    "pinned date": ("char d[] = __DATE__;", "echo 1 > p", "SOURCE_DATE_EPOCH=$(cat p) " + GCC, "echo 99999999 > p"),
    "nested response file": (LOOP, "echo -O0 > s; echo @s > r", GCC + " @r", "echo -O3 > s"),
    "specs": (LOOP, "printf '*cc1:\\n+ -fwrapv\\n' > s", GCC + " -specs=s", "printf '*cc1:\\n+ -funroll-loops\\n' > s"),
    "replaced cc1": (LOOP, f'program b/cc1 "{CC1} \\"\\$@\\""', GCC + " -Bb/", "sed -i '$s/$/ -funroll-loops/' b/cc1"),
    "precompiled header": (
        "int v = V;",
        "value h.h 1; gcc -O2 h.h",
        GCC + " -include h.h",
        "value h.h 2; gcc -O2 h.h; value h.h 1",
    ),
    "profile": (
        "int atoi(char *); volatile int s;\n"
        "int main(int c, char **v) { for (c = atoi(v[1]); c--;) s += c % 7 ? c : 3; }",
        f"mkdir out; {PROFILE} 0; cp out/a.gcda p",
        f"cp p out/a.gcda; {GCC} -fprofile-use",
        f"{PROFILE} 999999; cp out/a.gcda p",
    ),
    "side outputs": (
        USES_H,
        "value h.h 1; echo a > p",
        "$L gcc -g -gsplit-dwarf --coverage -frandom-seed=1 -save-temps=obj -MD -c a.c -o out/$(cat p).o",
        "echo b > p",
    ),
    "stdin": (USES_H, "value h.h 1", "$L gcc -xc -c - -o out/a.o < a.c", "echo 'int w;' >> a.c"),
    "preprocessing": (USES_H, "value h.h 1", "$L gcc -E a.c", "value h.h 2"),
    "library": (
        "int f(); int main() { return f(); }",
        'lib() { echo "int f() { return $1; }" | gcc -xc -c - -o f.o; }; lib 1; mkdir l; ar rc l/libf.a f.o; lib 2',
        "$L gcc a.c -Ll -lf -o out/a -Wl,-Map=out/a.map -save-temps=obj",
        "gcc -shared f.o -o l/libf.so",
    ),
    "archive is added to": (
        LOOP,
        "gcc -c a.c; cp a.o b.o",
        "[ ! -e old.a ] || cp old.a out/l.a; $L ar rc out/l.a a.o",
        "ar rc old.a b.o",
    ),
    "clang": (USES_H, "value h.h 1", "$L clang -g -MD -c a.c -o out/a.o", "value h.h 2"),
    "clang precompiled header": (
        "int v = V;",
        "value h.h 1; clang -xc-header h.h -o h.pch",
        "$L clang -include-pch h.pch -c a.c -o out/a.o",
        "touch -d @1 h.h",
    ),
    "s390x": (USES_H, "value h.h 1", "$L s390x-linux-gnu-gcc -c a.c -o out/a.o", "value h.h 2"),
    "ocloc": (
        '#include "h.h"\nkernel void k(global int *a) { *a = V; }',
        "value i/h.h 1",
        "$L ocloc compile -file a.c -device tgllp -options '-I i' -out_dir out/new",
        "value i/h.h 2",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_change(desk, name):
    source, setup, build, change = CHANGES[name]
    desk.write({"a.c": source + "\n"}).sh(PRELUDE + setup)
    before = desk.compare(build)
    assert before[0] == 0 and desk.outcomes() == {"farm_runs": 1}
    assert desk.produce(build, desk.env["A"]) == before and desk.outcomes() == {"local_hits": 1}
    assert desk.produce(build, desk.env["A"], ACCELFARM_LOCAL_CACHE="off") == before
    assert desk.outcomes() == {"farm_hits": 1}
    desk.sh(PRELUDE + change)
    assert desk.compare(build) != before and desk.outcomes() == {"farm_runs": 1}


@pytest.mark.parametrize("source", ["__TIME__", "__TIMESTAMP__", "CAT(__TI, ME__)", "CAT(__DA, TE__)"])
def test_the_clock_is_never_cached(desk, source):
    desk.write({"a.c": f"#define CAT(a, b) a##b\nchar d[] = {source};\n"}).sh("$A gcc -c a.c; $A gcc -c a.c")
    assert desk.stats()["uncached"]["clock"] == 2 and "date or time" in desk.why()


@pytest.mark.parametrize("flags", ["-march=native", "@flags"])
def test_native_means_this_machine(desk, flags):
    desk.write({"a.c": LOOP, "flags": "-march=native"}).sh(f"$A gcc {flags} -c a.c")
    assert desk.stats()["uncached"]["cpu"] == 1 and desk.outcomes() == {"local_runs": 1}


def test_another_assembler_on_path_is_used(desk):
    desk.write({"a.c": LOOP}).sh(PRELUDE + "program bin/as '/usr/bin/as --defsym mark=1 \"$@\"'")
    plain = desk.compare(GCC)
    marked = desk.produce(GCC, desk.env["A"], PATH=f"{desk.folder}/bin:{desk.env['PATH']}")
    assert b"mark" in marked[3]["a.o"] and b"mark" not in plain[3]["a.o"] and "another 'as'" in desk.why()


def test_result_belongs_to_the_bytes_that_were_compiled(desk):
    slow = PRELUDE + f'program b/cc1 "sh -c \'sleep 1; exec {CC1} \\"\\$@\\"\' - \\"\\$@\\""; value h.h 1'
    desk.write({"a.c": USES_H}).sh(slow)
    compile_it = "$A gcc -Bb/ -S a.c -o -"
    running = desk.farm.spawn("gcc", "-Bb/", "-S", "a.c", "-o", "-", cwd=desk.folder, env=desk.env)
    wait_until(lambda: running.poll() is not None or desk.farm.json("status")["queue"]["running"])
    desk.write({"h.h": "#define V 2\n"})
    desk.farm.finish(running)
    assert ".long\t2" in desk.sh(compile_it).stdout
    assert ".long\t1" in desk.write({"h.h": "#define V 1\n"}).sh(compile_it).stdout


@pytest.mark.parametrize("share", [False, True])
def test_two_checkouts_each_get_their_own(farm, tmp_path, share):
    marker = f"int {unique()};\n"
    for name, value, shared in [("one", 1, False), ("two", 2, False), ("three", 1, share)]:
        desk = Desk(farm, tmp_path / name).write({"a.c": USES_H + marker, "i/h.h": f"#define V {value}\n"})
        desk.sh("$A gcc -g -MD -I$PWD/i -S $PWD/a.c", ACCELFARM_ROOT=str(desk.folder) if share else "")
        code = (desk.folder / "a.s").read_text()
        assert f"v:\n\t.long\t{value}" in code and (str(desk.folder) in code) != share
        assert f"{desk.folder}/i/h.h" in (desk.folder / "a.d").read_text()
        assert desk.outcomes() == {"farm_hits" if shared else "farm_runs": 1}


def edit_at_random(folder, chance):
    def header(name):
        later = [other for other in "abcde" if other > name]
        lines = [f"#include <{other}.h>" for other in chance.sample(later, min(len(later), chance.randrange(3)))]
        if later and chance.random() < 0.3:
            lines += [f'#if __has_include("sub/{later[0]}.h")', f'#include "sub/{later[0]}.h"', "#endif"]
        return "\n".join([*lines, f"{chance.randrange(100)},\n"])

    name = chance.choice("abcde")
    places = [folder / place / f"{name}.h" for place in ("i1", "i2", "v1", "v2", "i1/sub", "v1/sub")]
    path, other = chance.sample(places, 2)
    path.parent.mkdir(exist_ok=True)
    edit = chance.choice(["add", "add", "remove", "link", "rename", "relink"])
    if edit == "relink":
        (folder / "now").unlink()
        (folder / "now").symlink_to(chance.choice(["v1", "v2", "i2", "nowhere"]))
    elif edit == "rename" and other.exists():
        other.rename(path)
    else:
        path.unlink(missing_ok=True)
        if edit == "link":
            path.symlink_to(os.path.relpath(other, path.parent))
        elif edit == "add":
            path.write_text(header(name))


@pytest.mark.parametrize("seed", [1, 2])
def test_random_edits_of_an_include_tree(desk, seed):
    chance = random.Random(seed)
    desk.write({"a.c": "int v[] = {\n#include <a.h>\n#include <b.h>\n#include <c.h>\n};\n"})
    desk.write({f"base/{name}.h": f"{ord(name)},\n" for name in "abcde"}).sh("mkdir i1 i2 v1 v2; ln -s v1 now")
    results = set()
    for step in range(60):
        if step % 20 == 19:
            shutil.rmtree(desk.base / "cache/blobs")
        edit_at_random(desk.folder, chance)
        result = desk.compare("$L gcc -g -MD -Ii1 -Inow -isystem i2 -idirafter base -c a.c -o out/a.o")
        results.add(result[3].get("a.o"))
    outcomes = desk.outcomes()
    assert len(results) > 5 and outcomes["local_hits"] > 5 and "local_runs" not in outcomes
