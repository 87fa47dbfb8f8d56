"""Commands that reach files, pipes or paths in unusual ways still give what the bare tool does."""

import pytest

SOURCES = {"a.c": "int a = V;\n", "b.c": "int b;\n", "flags": "-x c -c - -o out/x.o"}


@pytest.mark.parametrize(
    "script",
    [
        "echo nop | $L s390x-linux-gnu-as --defsym A=1 -o out/x.o",
        "echo FOO | $L cpp -P -D FOO=1",
        "echo 'int f;' | $L gcc @flags",
        "echo '{ local: *; };' | $L gcc -shared -Wl,--version-script=/dev/stdin b.c -o out/b.so",
        "gcc -c b.c; gcc -DV=1 -c a.c; ar rc out/l.lib b.o; $L gcc-ar-12 rc out/l.lib a.o",
        "gcc -c b.c; ACCELFARM_TOOLCHAIN=farm $L objdump -d -s -M intel b.o",
        "for v in 1 2; do $L gcc -DV=$v -Wa,-al=out/l.s -c a.c -o out/a.o; done; rm out/l.s",
        "$L gcc -MD -c b.c -o out/.b.o",
        "touch real.s; ln -s ../real.s out/b.s; $L gcc -S b.c -o out/b.s; test -L out/b.s",
        "rm -f p; mkfifo p; cat p > out/read & $L gcc -S b.c -o p 2>/dev/null; wait; test -p p",
        "mkdir -p .gen; echo '#include \"x.h\"' > .gen/g.c; echo 'int x;' > .gen/x.h;"
        "ACCELFARM_TOOLCHAIN=farm $L gcc -c .gen/g.c -o out/g.o",
        "ACCELFARM_TOOLCHAIN=nvcc $L gcc -c b.c -o out/b.o",
        "mkdir -p w; printf '#!/bin/sh\\nexec /usr/bin/gcc $XF \"$@\"' > w/gcc; chmod +x w/gcc;"
        "PATH=$PWD/w:$PATH XF=-DV=1 $L gcc -E -P a.c 2>/dev/null",
    ],
)
def test_like_the_bare_tool(desk, script):
    assert desk.write(SOURCES).compare(script)[0] == 0


@pytest.mark.parametrize(
    "script",
    [
        "$L gcc -E -P -I../common -Idefaults e.c",
        "$L gcc -E -P -I$PWD/../common -Idefaults e.c",
        "$L gcc -E -P -Idefaults up.c",
        "$L gcc -E -P -DV=$PWD/data a.c",
        "$L gcc -Wp,-MD,out/b.pp -c b.c -I$PWD -include $PWD/defaults/v.h; grep -o '[^ ]*v.h' out/b.pp; rm out/b.pp",
        "$L gcc --coverage -S m.c -o out/m.s; grep gcda out/m.s; rm out/*",
        "$L gcc -shared b.c -o libb.so; $L gcc m.c -L. -lb -Wl,-rpath,$PWD -o out/m; out/m",
    ],
)
def test_shared_root_changes_no_meaning(desk, script):
    desk.write(SOURCES | {"e.c": '#include "v.h"\nV', "defaults/v.h": "#define V 1", "../common/v.h": "#define V 2"})
    desk.write({"up.c": '#if __has_include("../project/a.c")\nfound\n#endif'})
    desk.write({"m.c": "extern int b; int main() { return b; }"})
    assert desk.compare(script, ACCELFARM_ROOT=str(desk.folder))[0] == 0
