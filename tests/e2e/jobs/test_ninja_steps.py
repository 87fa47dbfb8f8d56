"""Steps of a job's ninja that the worker does in a shell's place."""

import re

from harness import script, unique, write

NINJA = 'ninja -j "$ACCELFARM_JOBS"'
COUNT_PROCESSES = 'first=$(sh -c "echo \\$\\$"); {}; echo $(($(sh -c "echo \\$\\$") - first)) > $PREFIX/processes'


def steps(commands):
    lines = (f"build {name}: run\n  line = {command}\n" for name, command in commands.items())
    return "rule run\n  command = $line\n" + "".join(lines)


def results(folder):
    return folder / "accelfarm-out/x86-avx512"


def test_unchanged_compiles_start_no_process_and_give_a_clean_builds_bytes(farm, tmp_path):
    names = [f"f{n}" for n in range(12)]
    commands = {f"{name}.o": rf"/usr/bin/gcc -DA=\"a\" '-DB=1 + 2' -MD -c {name}.c" for name in names}
    manifest = script(COUNT_PROCESSES.format(NINJA), "cat *.o *.d > $PREFIX/all")
    sources = {f"{name}.c": f"char {unique()}[B] = A;\n" for name in names}
    write(tmp_path, sources | {"build.ninja": steps(commands), "accelfarm.json": manifest})
    farm.build_one(tmp_path)
    assert int((results(tmp_path) / "processes").read_text()) > len(names)

    job = farm.build_one(write(tmp_path, {"f3.c": f"int {unique()};\n"}))
    assert job["units"] == {"compiled": 1, "cached": len(names) - 1}
    assert int((results(tmp_path) / "processes").read_text()) < len(names)
    kept = (results(tmp_path) / "all").read_bytes()
    farm.build_one(tmp_path, "--no-cache")
    assert (results(tmp_path) / "all").read_bytes() == kept


def test_a_step_that_needs_its_shell_its_launcher_or_other_settings_gets_them(farm, tmp_path):
    commands = {
        "after.o": "/usr/bin/gcc -c after.c && echo ran > $$PREFIX/after",
        "expanded.o": '/usr/bin/gcc "-DV=$$VALUE" -c expanded.c',
        "filed.o": "/usr/bin/gcc @options -c filed.c",
        "searched.o": "/usr/bin/gcc -c searched.c",
        "defined.o": "/usr/bin/gcc -c defined.c",
        "warned.o": "/usr/bin/gcc -c warned.c",
        "own.o": "/accelfarm/src/ccache /usr/bin/gcc -c own.c",
    }
    numbered = ("expanded", "filed", "searched", "defined")
    main = f"#include <stdio.h>\nextern int {', '.join(numbered)};\n"
    main += f'int main(void) {{ printf("%d%d%d%d", {", ".join(numbered)}); }}\n'
    files = {
        "after.c": main,
        "expanded.c": "int expanded = V;\n",
        "filed.c": "int filed = V;\n",
        "searched.c": "#include <v.h>\nint searched = V;\n",
        "defined.c": "int defined = W;\n",
        "warned.c": "#warning heed\n",
        "own.c": "",
        "ccache": '#!/bin/sh\necho > $PREFIX/own\nexec "$@"\n',
        "1/v.h": "#define V 1\n",
        "2/v.h": "#define V 2\n",
        "build.ninja": steps(commands),
    }

    def build(expanded, filed, searched, defined):
        manifest = script(
            f"chmod +x ccache; VALUE={expanded} CPATH={searched} {NINJA}",
            "$CC *.o -o show && ./show > $PREFIX/values",
            targets={"x86-avx512": {"arch": "baseline"}},
            defines=[f"W={defined}"],
        )
        job = farm.build_one(write(tmp_path, files | {"options": f"-DV={filed}\n", "accelfarm.json": manifest}))
        assert "heed" in farm.run("logs", job["id"]).stdout and (results(tmp_path) / "after").exists()
        assert "own" in {artifact["path"] for artifact in job["artifacts"]}
        return (results(tmp_path) / "values").read_text()

    for values in ("1111", "2211", "2221", "2222"):
        assert build(*values) == values


# gcc runs this in cc1's place. A source starts with the seconds that it takes, and the status to end with.
SLEEPER = """#!/bin/sh
for word; do
    case $word in *.c) read -r seconds status _ <"$word" ;; *.s) echo >"$word" ;; esac
done
sleep "$seconds"
exit "$status"
"""


def sleepers(folder, lengths, line=NINJA, failing=None, before=""):
    commands = {f"f{n}.s": f"/usr/bin/gcc -wrapper ./sleeper -S f{n}.c -o f{n}.s" for n in range(len(lengths))}
    files = {f"f{n}.c": f"{seconds} {int(n == failing)} {unique()}\n" for n, seconds in enumerate(lengths)}
    manifest = script(line, "touch $PREFIX/done")
    write(folder, files | {"build.ninja": before + steps(commands), "sleeper": SLEEPER, "accelfarm.json": manifest})
    (folder / "sleeper").chmod(0o755)
    return folder


def finished(log):
    return [int(number) for number in re.findall(r"^\[\d+/\d+\] .* f(\d+)\.c", log, re.MULTILINE)]


def test_ninja_starts_a_long_compile_early_and_stops_at_a_failure_as_it_was_told(start_farm, tmp_path):
    farm, project = start_farm("--slots", "1"), tmp_path / "project"
    short = [0] * 9
    assert finished(farm.build_one(sleepers(project, [0.5] * 8 + [3]))["stderr"])[-1] == 8
    order = finished(farm.build_one(sleepers(project, [0.5] * 9))["stderr"])
    assert sorted(order) == list(range(9)) and order.index(8) < 6

    # While a step has the console, ninja keeps back what the others print.
    console = "rule nap\n  command = sleep 2\n  pool = console\nbuild a: nap\n"
    log = farm.run("build", cwd=sleepers(project, short, failing=1, before=console), status=1).stderr
    assert log.count("FAILED: ") == 1 and "ninja: build stopped: subcommand failed." in log and len(finished(log)) < 6
    log = farm.run("build", cwd=sleepers(project, short, f"{NINJA} -k 0", failing=0), status=1).stderr
    assert log.count("FAILED: ") == 1 and sorted(finished(log)) == list(range(9))


def test_ninja_holds_no_more_steps_than_it_may_open_files(start_farm, tmp_path):
    farm, project = start_farm("--slots", "32"), tmp_path / "project"
    farm.build_one(sleepers(project, [0.5] * 60))
    assert farm.build_one(sleepers(project, [0] * 60, f"ulimit -n 48; {NINJA}"))["units"]["compiled"] == 60


def test_an_interrupted_ninja_ends_its_steps(farm, tmp_path):
    line = f"timeout --foreground 1 {NINJA} || echo $? > $PREFIX/status"
    waiting = steps({f"s{n}": "sleep 300" for n in range(40)})
    farm.build_one(write(tmp_path, {"build.ninja": waiting, "accelfarm.json": script(line, timeout=60)}))
    assert (results(tmp_path) / "status").read_text() == "124\n"
