"""Generated command lines give the same files, modes, messages and status through the launcher as without it."""

import os
import random
import shutil
import stat

import pytest

SOURCES = {
    "c": '#include "v.h"\n#include "twin/v.h"\nconst char *file = __FILE__;\n'
    "int main(void) {{ int unused; return V + {}; }}\n",
    "broken": '#include "v.h"\nint main(void) {{ return missing + {}; }}\n',
}
SOURCE_NAMES = ["a.c", "b c.c", ".hidden.c", "sub/a.c", "x-dependency-y.c", "é.c", "a.tar.c"]
OUTPUT_NAMES = [
    None,
    "out.o",
    "my-dependency-graph.o",
    "check-dependency-graph.dir/a.o",
    "object.d",
    ".out.o",
    ".build/a.o",
    "with space$.o",
    "-MFx.o",
    "no-extension",
    "linked/a.o",
]
STAGES = ["-c", "-c", "-c", "-S", "-E", "", "-M", "-MM -MP", "-fsyntax-only"]
SIDE_OUTPUTS = [
    "-MD",
    "-MMD -MP",
    "-MD -MF deps.txt",
    "-MD -MF .deps/x.Tpo",
    "-Wp,-MD,.list.d",
    "-g -gsplit-dwarf",
    "-fstack-usage",
    "-save-temps=obj",
    "-g",
    "-Wall",
    "-O2",
    "@flags",
]
VARIABLES = [
    "PWD=.",
    "PWD=/proc/self/cwd",
    "PWD=/nowhere",
    "CPATH=other",
    "TZ=Asia/Tokyo",
    "LC_ALL=C",
    "HOME=/nowhere",
    "MAKEFLAGS=-j2",
    "DEPENDENCIES_OUTPUT=made.txt",
    "SOURCE_DATE_EPOCH=1",
]
# What becomes of each file that the first build made, before the second.
AGING = [
    ":",
    ":",
    'chmod 600 "$f"',
    'chmod 755 "$f"',
    ': > "$f"; chmod 640 "$f"',
    'ln "$f" "$f.other"',
    'mv "$f" "$f.real"; ln -s -- "${f##*/}.real" "$f"',
]
SETUP = """
mkdir -p sub twin other .build .deps check-dependency-graph.dir real; ln -s real linked; ln -s . self
printf '#pragma once\\nenum { V = 1 };\\n' > v.h; echo '-DUNUSED -Wextra' > flags
"""
TWINS = ["ln v.h twin/v.h", "ln -s ../v.h twin/v.h", ": > twin/v.h", ": > twin/v.h"]


def quoted(word):
    return "'" + word + "'"


def generate():
    """The steps of one project's life, in shell."""
    source, output = random.choice(SOURCE_NAMES), random.choice(OUTPUT_NAMES)
    text = SOURCES["broken" if random.random() < 0.1 else "c"]
    compiler, stage = random.choice(["gcc", "gcc", "clang", "/usr/bin/cc"]), random.choice(STAGES)
    flags = random.sample(SIDE_OUTPUTS, random.randrange(4))
    # A link names a temporary object in its split debug information.
    flags = [flag for flag in flags if stage or "split" not in flag]
    # The depfile would be the output itself.
    flags = [flag for flag in flags if output != "object.d" or flag not in ("-MD", "-MMD -MP")]
    words = ["env", *random.sample(VARIABLES, random.randrange(3)), "$L", compiler, stage, "-I.", *flags]
    words += [random.choice(["", "$PWD/", "self/"]) + quoted(source), f"-o {quoted('./' + output)}" if output else ""]
    folder = random.choice([".", ".", "self", "linked/.."])

    def build():
        return f"umask {random.choice(['022', '022', '022', '077', '002'])}; cd {folder}; {' '.join(words)}"

    def edit(value):
        return f"cat > {quoted(source)} <<'X'\n{text.format(value)}X"

    first = build()
    aging = f"find . -type f -newer flags | sort | while read -r f; do {random.choice(AGING)}; done"
    settle = "find . -exec touch -h -d @1000000000 {} +"
    setup = "\n".join([SETUP, random.choice(TWINS), edit(1), settle])
    return [setup, first, first, aging, build(), edit(2), build()]


def describe(path):
    status = path.lstat()
    contents = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
    return stat.filemode(status.st_mode), status.st_nlink, contents


def live_through(desk, steps, launcher, **env):
    shutil.rmtree(desk.folder)
    desk.folder.mkdir()
    seen = []
    for step in steps:
        result = desk.sh(step, status=None if "$L" in step else 0, L=launcher, **env)
        files = {str(path.relative_to(desk.folder)): describe(path) for path in desk.folder.rglob("*")}
        seen.append({"status": result.returncode, "stdout": result.stdout, "stderr": result.stderr} | files)
    return seen


def compare(desk, steps, **env):
    """Gives what the bare compiler did."""
    bare = live_through(desk, steps, "")
    for number, (got, wanted) in enumerate(zip(live_through(desk, steps, desk.env["A"], **env), bare, strict=True)):
        assert got == wanted, "after:\n" + "\n".join(steps[: number + 1])
    return bare


@pytest.mark.parametrize("batch", range(4))
def test_launcher_beside_the_bare_compiler(desk, batch):
    for _ in range(15):
        steps = generate()
        bare = compare(desk, steps)
        failures = sum(step["status"] != 0 for step in bare)
        stats = desk.stats("--zero")
        # Only a file that compiles add to is this machine's business, and only a true failure is repeated here.
        assert stats["uncached"]["failed"] <= failures and stats["errors"] == 0, steps[1]
        if "DEPENDENCIES_OUTPUT" not in steps[1] and not failures:
            assert stats["local_runs"] == 0 and stats["local_hits"] + stats["farm_hits"] > 0, steps[1]


@pytest.mark.parametrize("batch", range(2))
def test_farms_compiler_beside_the_bare_one(desk, batch):
    """Nothing can stand in for it. Its depfiles differ by design, and so it is asked for none."""
    compared = 0
    while compared < 15:
        steps = generate()
        if not any(word in steps[1] for word in (" -M", ",-M", "DEPENDENCIES", "clang")):
            compare(desk, steps, ACCELFARM_TOOLCHAIN="farm")
            assert "local_runs" not in desk.outcomes()
            compared += 1
