"""Steps of a job's ninja that the worker does in a shell's place."""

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
        "1/v.h": "#define V 1\n",
        "2/v.h": "#define V 2\n",
        "build.ninja": steps(commands),
    }

    def build(expanded, filed, searched, defined):
        manifest = script(
            f"VALUE={expanded} CPATH={searched} {NINJA}",
            "$CC *.o -o show && ./show > $PREFIX/values",
            targets={"x86-avx512": {"arch": "baseline"}},
            defines=[f"W={defined}"],
        )
        job = farm.build_one(write(tmp_path, files | {"options": f"-DV={filed}\n", "accelfarm.json": manifest}))
        assert "heed" in farm.run("logs", job["id"]).stdout and (results(tmp_path) / "after").exists()
        return (results(tmp_path) / "values").read_text()

    for values in ("1111", "2211", "2221", "2222"):
        assert build(*values) == values
