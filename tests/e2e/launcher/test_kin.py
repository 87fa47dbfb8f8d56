"""Results serve across changes that cannot matter, and across no others."""

import random
import shutil

import pytest
from harness import script, unique, write
from projects import units

PLAIN = '#include <stddef.h>\n#include "h.h"\nint f(void) { int unused; return V; }\n'
FILES = {"src/a.c": PLAIN, "inc/h.h": "#define V 1\n", ".git/HEAD": "", "out/.keep": ""}


@pytest.fixture(params=["desk", "alone"])
def either(request):
    return request.getfixturevalue(request.param)


def compare_in(desk, checkout, files, command, **env):
    """Checks the launcher against the bare compiler in that checkout, and gives the kind of hit, or None."""
    folder = write(desk.folder / checkout, files)
    seen = []
    desk.stats("--zero")
    for launcher in (desk.env["A"], ""):
        shutil.rmtree(folder / "out")
        (folder / "out").mkdir()
        result = desk.sh(command, status=None, cwd=folder, L=launcher, **env)
        made = {path.name: path.read_bytes() for path in (folder / "out").iterdir()}
        seen.append((result.returncode, result.stdout, result.stderr, made))
    assert seen[0] == seen[1], f"{command} in {checkout} with {files}"
    stats = desk.stats()
    kinds = [kind for kind, count in stats["hits_despite"].items() if count]
    return kinds[0] if kinds else "same" if stats["local_hits"] + stats["farm_hits"] else None


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("prefix", ["", "$PWD/"])
def test_another_checkout_hits(either, compiler, prefix):
    warnings = "-Wno-coverage-mismatch" if compiler == "gcc" else "-Wno-pragma-once-outside-header"
    command = f"$L {compiler} -Wall {warnings} -MD -I{prefix}inc -c {prefix}src/a.c -o out/a.o"
    hits = [compare_in(either, name, FILES, command) for name in ("one", "a-much-longer-name/two", "one")]
    assert hits == [None, "folder", "same"], either.why()
    assert compare_in(either, "three", FILES | {"inc/h.h": "#define V 2\n"}, command) is None
    assert either.why().splitlines()[1:] == ["  inc/h.h changed"]


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        ("int n = sizeof __FILE__;", ""),
        ("char c(void) { return __builtin_FILE()[__builtin_strlen(__builtin_FILE()) - 9]; }", "-O2 -xc++"),
        ("", "-g"),
        ("", "-g -gz"),
        ("", "-flto -frandom-seed=1"),
        ("", "--coverage -frandom-seed=1"),
    ],
)
def test_a_folder_that_shows_misses(either, code, flags):
    command = f"$L gcc {flags} -Iinc -c $PWD/src/a.c -o out/a.o"
    files = FILES | {"src/a.c": PLAIN + code}
    assert [compare_in(either, name, files, command) for name in ("one", "three")] == [None, None]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_projects_marker_hides_its_folder(either, compiler):
    for name in ("one", "three"):
        write(either.folder / name, FILES | {"src/a.c": PLAIN + "char *n = __FILE__;", ".accelfarm-root": ""})
        command = f"cd {name}; {compiler} $M -g -I$PWD/inc -c $PWD/src/a.c -o out/$O.o"
        either.sh(command.replace("; ", "; $A "), M="", O="ours")
        either.sh(command, M=f"-ffile-prefix-map={either.folder / name}=/accelfarm-root", O="bare")
        either.sh(f"cmp {name}/out/ours.o {name}/out/bare.o; grep -q /accelfarm-root/src/a.c {name}/out/ours.o")
    assert either.stats()["hits_despite"]["folder"] == 1, either.why()


@pytest.mark.slow
def test_nvcc_moves_only_under_a_root(alone):
    for name, root, hits in [("one", "", 0), ("two", "", 0), ("three", ".", 0), ("four", ".", 1)]:
        folder = write(
            alone.folder / name, {"a.cu": "namespace { __global__ void k() {} }\nvoid f() { k<<<1, 1>>>(); }"}
        )
        alone.sh("$A nvcc -c a.cu", cwd=folder, ACCELFARM_ROOT=root)
        assert alone.stats()["local_hits"] == hits, alone.why()


@pytest.mark.parametrize(
    ("code", "flags", "hit"),
    [
        ("", "", "macro"),
        ("", "-g", "macro"),
        ("", "-g3", None),
        ("int c = COMMIT;", "", None),
        ("#define JOIN(a, b) a##b\nint c = JOIN(COM, MIT);", "", None),
        ("#if COMMIT == 2\n#warning two\n#endif", "", None),
        ("#define COMMIT 1", "", None),
    ],
)
def test_a_macro_in_the_command(either, code, flags, hit):
    files = FILES | {"src/a.c": f"{PLAIN}{code}\n"}
    hits = [compare_in(either, "one", files, f"$L gcc {flags} -DCOMMIT={n} -Iinc -c src/a.c -o out/a.o") for n in "12"]
    assert hits == [None, hit], either.why()


def test_a_macro_in_a_header(either):
    command = "$L gcc -g -Wall -MD -Iinc -c src/a.c -o out/a.o"
    headers = [f"#define V {value}\n#define VERSION {version}\n" for value, version in ("11", "12", "22")]
    hits = [compare_in(either, "one", FILES | {"inc/h.h": header}, command) for header in headers]
    assert hits == [None, "text", None], either.why()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_edit_is_judged_by_what_the_header_held_before(either, compiler):
    """The second text is the start of the first, and the third differs from the second only in what is not expanded."""
    command = f"$L {compiler} -Iinc -c src/a.c -o out/a.o"
    headers = ["#define V 1\nint more = 1;\n", "#define V 1\n", "#define V 1\n#define IDLE\n"]
    hits = [compare_in(either, "one", FILES | {"inc/h.h": header}, command) for header in headers]
    assert hits == [None, None, "text"], either.why()
    assert (either.folder / "one/inc/h.h").read_text() == headers[-1]


def test_an_idle_edit_hits_where_user_namespaces_are_forbidden(alone):
    confined = "bwrap --dev-bind / / --unshare-user --disable-userns"
    command = f"{confined} $L gcc -Iinc -c src/a.c -o out/a.o"
    headers = ["#define V 1\n", "#define V 1\n#define IDLE\n", "#define V 2\n"]
    hits = [compare_in(alone, "one", FILES | {"inc/h.h": header}, command) for header in headers]
    assert hits == [None, "text", None], alone.why()


@pytest.mark.slow
def test_nvcc_passes_over_comments_that_move_no_token(desk):
    write(desk.folder, {"a.cu": f'#include "h.h"\nint {unique()} = line;\n'})
    for header, hits, line in [
        ("// one\nconst int line = __LINE__;\n", 0, 2),
        ("// two\nconst int line = __LINE__; /* also */\n// and more\n", 1, 2),
        ("// two\n// lines\nconst int line = __LINE__;\n", 1, 3),
    ]:
        write(desk.folder, {"h.h": header})
        data = desk.sh("$A nvcc -c a.cu && objdump -s -j .data a.o").stdout
        assert (desk.stats()["hits_despite"]["text"], f" 0000 0{line}000000" in data) == (hits, True), desk.why()


def test_a_colleagues_checkout_hits_on_the_farm(desk):
    command = "$L gcc -DCOMMIT=$N -I$PWD/inc -MD -c $PWD/src/a.c -o out/a.o"
    compare_in(desk, "one", FILES, command, N="1")
    assert compare_in(desk, "two", FILES, command, N="2", ACCELFARM_LOCAL_CACHE="off") == "macro"
    assert desk.outcomes() == {"farm_hits": 1}


def test_a_job_compiles_only_the_unit_that_uses_a_macro(farm, tmp_path):
    name = unique()
    write(tmp_path, {"a.c": f"int {name};", "b.c": f"int {name} = COMMIT;"})
    for commit, counts in [(1, (2, 0)), (2, (1, 1))]:
        steps = [f"$CC -DCOMMIT={commit} -c {stem}.c -o $PREFIX/{stem}.o" for stem in "ab"]
        assert units(farm.build_one(write(tmp_path, {"accelfarm.json": script(*steps)}))) == counts


@pytest.mark.parametrize(
    ("code", "flags", "compiled"),
    [
        ("", "-g", 0),
        ("", "-g3", 1),
        ("int v = VERSION;", "", 1),
        ("#define JOIN(a, b) a##b\nint v = JOIN(VER, SION);", "", 1),
        ("#define JOIN(a, b) a##b\n#if JOIN(VER, SION) == 1\nint one;\n#endif", "", 1),
        ('__asm__(".incbin \\"config.h\\"");', "", 1),
    ],
)
def test_a_job_with_a_new_value_in_a_header(farm, tmp_path, code, flags, compiled):
    write(tmp_path, {"a.c": f'#include "config.h"\nint {unique()} = V;\n{code}\n'})
    write(tmp_path, {"accelfarm.json": script(f"$CC {flags} -c a.c -o $PREFIX/a.o")})
    farm.build_one(write(tmp_path, {"config.h": '#define V 1\n#define VERSION 1\n#define NAME "a 1.0"\n'}))
    job = farm.build_one(write(tmp_path, {"config.h": '#define V 1\n#define VERSION 2\n#define NAME "a 1.1"\n'}))
    assert units(job) == (compiled, 1 - compiled)
    made = (tmp_path / "accelfarm-out/x86-avx512/a.o").read_bytes()
    farm.build_one(tmp_path, "--no-cache")
    assert (tmp_path / "accelfarm-out/x86-avx512/a.o").read_bytes() == made


CODE = [
    "",
    "",
    "const char *file = __FILE__;",
    "int size = sizeof __FILE__;",
    "#include <assert.h>\nvoid g(int x) { assert(x); }",
    "int commit = COMMIT;",
    "#ifdef COMMIT\nint has;\n#endif",
    "int version = VERSION;",
    "int line = __LINE__;",
    '#include "../inc/h.h"',
    "/* COMMIT __DATE__ */",
]
FLAGS = ["", "", "-g", "-g", "-g3", "-g -gz", "-flto", "--coverage", "-O2 -Wall", "-MD", "-MMD -MP", "-Wunused-macros"]


@pytest.mark.parametrize("batch", range(2))
def test_moves_and_macros_beside_the_bare_compiler(either, batch):
    for number in range(8):
        compiler, prefix = random.choice(["gcc", "clang"]), random.choice(["", '"$PWD"/'])
        source = PLAIN + "\n".join(random.sample(CODE, 2)) + "\n"
        call = f"$L {compiler} -frandom-seed=1 {' '.join(random.sample(FLAGS, 2))} -DCOMMIT=$N -I{prefix}inc"
        command = f"{call} -c {prefix}src/a.c -o out/a.o"
        if random.random() < 0.2:
            # No two of these are the same, so it is not among the compared files.
            header = f"{call[3:]} -xc-header {prefix}inc/p.h -o inc/p.h.gch 2>/dev/null"
            command = f'test -n "$L" && {header}; {command} -include inc/p.h'
        checkout, commit, version, comment = "one", 1, 1, ""
        for _ in range(4):
            files = FILES | {"src/a.c": comment + source, "inc/p.h": "static const char *const p = __FILE__;\n"}
            files["inc/h.h"] = f"#define V 1\n#define VERSION {version}\n"
            compare_in(either, f"{number}/{checkout}", files, command, N=str(commit))
            checkout = random.choice([checkout, "one", "two", "deeper/and longer"])
            commit, version = commit + random.randrange(2), version + (random.random() < 0.3)
            comment = random.choice([comment, comment, "/* a */ ", "// b\n"])
