"""What a sandbox lacks, or has otherwise than the caller's machine, never shows in a result."""

import pytest
from compiling import Desk
from harness import script, tool, write

RUN = "$A run -t x86-avx512 --"
MAIN = "int main(void) { return 0; }\n"


@pytest.mark.parametrize("setting", ["ACCELFARM_ROOT=$PWD", "ACCELFARM_TOOLCHAIN=farm"])
@pytest.mark.parametrize(
    "command",
    [
        "gcc -c a.c -o out/a-dependency-b.o",
        "gcc -c a.c -o out/a.d",
        "gcc a.c -o out/init.d",
        "gcc -S a.c -o out/text.d",
        "gcc -MD -MF /dev/null -c a.c -o out/null",
        "gcc -E -P -MD -MF list a.c",
        "gcc -MD -MF other/a.o -c a.c -o out/a.o",
        "gcc -MD -MF list -fdump-tree-original=out/t.d -c a.c",
        "gcc -S a.c -o out/a.s -aux-info out/declared.d",
    ],
)
def test_only_a_flag_makes_a_file_a_depfile(desk, setting, command):
    desk.write({"a.c": "int f(int x) { return x ? 1 : 2; }\n" + MAIN, "other/x": ""})
    assert desk.compare(f"{setting} $L {command}")[0] == 0 and desk.outcomes() == {"farm_runs": 1}


@pytest.mark.parametrize(
    ("command", "depfile"),
    [
        ("gcc -c -MD -o x.o", "x.d"),
        ("gcc -c @flags", "list"),
        ("gcc -c -MMD -MFlist", "list"),
        ("gcc -c -Wp,-MD,list", "list"),
        ("gcc -c -Xpreprocessor -MD -Xpreprocessor list", "list"),
        ("gcc -M -o list", "list"),
        ("gcc -M > list", "list"),
        ("gcc -c -MD -MF - > list", "list"),
        ("clang -c -Xclang -dependency-file -Xclang list -Xclang -MT -Xclang x", "list"),
    ],
)
def test_each_way_to_ask_for_a_depfile_gets_this_machines_paths(desk, command, depfile):
    desk.write({"a.c": "", "flags": "-MD -MF list"}).sh(f"ACCELFARM_ROOT=$PWD $A {command} $PWD/a.c")
    assert f"{desk.folder}/a.c" in (desk.folder / depfile).read_text() and desk.outcomes() == {"farm_runs": 1}


@pytest.mark.parametrize("toolchain", ["", "farm"])
def test_cxx_modules_are_built_again_after_an_edit(desk, toolchain):
    desk.write({"use.cc": "import shape;\nint main() { return sides(); }\n"})
    for sides in (3, 4):
        desk.write({"s.cc": f"export module shape;\nexport inline int sides() {{ return {sides}; }}\n"})
        desk.sh("for f in s use; do $A g++ -std=c++20 -fmodules-ts -c $f.cc; done", ACCELFARM_TOOLCHAIN=toolchain)
        desk.sh("g++ s.o use.o; ./a.out", status=sides)
    assert desk.outcomes() == {"farm_runs": 4}


@pytest.mark.parametrize("toolchain", ["", "farm"])
@pytest.mark.parametrize("cache", ["", "-fmodules-cache-path=.cache/modules"])
def test_clang_modules_are_built_again_after_an_edit(desk, cache, toolchain):
    desk.write({"module.modulemap": 'module m { header "m.h" }', "a.c": '#include "m.h"\nint main() { return v(); }'})
    for value in (3, 44):
        desk.write({"m.h": f"static inline int v(void) {{ return {value}; }}\n"})
        result = desk.sh(f"$A clang -fmodules {cache} -c a.c", ACCELFARM_TOOLCHAIN=toolchain, HOME=str(desk.base))
        assert result.stderr == ""
        desk.sh("gcc a.o; ./a.out", status=value)
    stats = desk.stats()
    assert (stats["farm_runs"], stats["uncached"]["failed"]) == (2, 0 if cache or toolchain else 2)


def test_host_compiler_that_only_this_machines_path_has(desk):
    write(desk.base, {"bin/my-c++": '#!/bin/sh\nexec /usr/bin/g++ "$@"\n'})
    (desk.base / "bin/my-c++").chmod(0o755)
    path = f"{desk.base}/bin:{desk.env['PATH']}"
    desk.write({"v.cu": "int marked;"})
    assert "marked" in desk.sh("$A nvcc -ccbin my-c++ -E v.cu", PATH=path).stdout


def test_linker_that_clang_prefers_and_only_this_machine_has(desk):
    name = tool("clang", "-dumpmachine").strip() + "-ld"
    write(desk.base, {f"bin/{name}": '#!/bin/sh\nexec /usr/bin/ld --defsym=mark=1 "$@"\n'})
    (desk.base / "bin" / name).chmod(0o755)
    link = "$A clang a.c -o a; nm a"
    assert "mark" not in desk.write({"a.c": MAIN}).sh(link).stdout and desk.outcomes() == {"farm_runs": 1}
    assert " A mark" in desk.sh(link, PATH=f"{desk.base}/bin:{desk.env['PATH']}").stdout


def test_projects_own_tool_gets_the_variable_that_it_reads(desk):
    desk.write({"a.c": "", "b/as": '#!/bin/sh\nexec /usr/bin/as $MORE_FLAGS "$@"\n'}).sh("chmod +x b/as")
    plain = desk.compare("$L gcc -Bb/ -c a.c -o out/a.o")
    assert desk.outcomes() == {"farm_runs": 1}
    assert desk.compare("$L gcc -Bb/ -c a.c -o out/a.o", MORE_FLAGS="--defsym mark=1") != plain
    assert desk.outcomes() == {"local_runs": 1} and "may read the variable MORE_FLAGS" in desk.why()


def test_job_builds_with_the_assembler_on_its_own_path(farm, tmp_path):
    steps = ["chmod +x b/as; PATH=$PWD/b:$PATH $CC -c a.c -o $PREFIX/a.o"]
    files = {"a.c": "", "b/as": '#!/bin/sh\nexec /usr/bin/as --defsym mark=1 "$@"\n', "accelfarm.json": script(*steps)}
    farm.build(write(tmp_path, files))
    assert "mark" in tool("nm", tmp_path / "accelfarm-out/x86-avx512/a.o")


def test_link_uses_makes_jobserver(desk):
    rule = "all:\n\t+@$(L) gcc -flto=jobserver -flto-partition=max a.o b.o -o out/a\n"
    desk.write({"a.c": "int f(void); int main(void) { return f(); }", "b.c": "int f(void) { return 0; }"})
    desk.write({"Makefile": rule}).sh("gcc -flto -c a.c b.c")
    status, _, said, _ = desk.compare("make -j2")
    assert (status, said) == (0, "") and "jobserver" in desk.why()


def test_compiles_that_add_to_one_file_all_do(desk):
    desk.write({f"f{n}.c": "" for n in range(8)})
    desk.sh("ls *.c | DEPENDENCIES_OUTPUT=list xargs -P 8 -n 1 $A gcc -c")
    assert len((desk.folder / "list").read_text().splitlines()) == 8


def test_a_failing_compile_adds_to_a_file_once(desk):
    desk.write({"a.c": "int a = missing;\n"}).sh("DEPENDENCIES_OUTPUT=list $A gcc a.c", status=1)
    assert (desk.folder / "list").read_text() == "a.o: a.c\n"


@pytest.mark.parametrize(
    "source",
    [
        '#if __has_include("/etc/hostname")\nint found;\n#endif\n',
        '#if __has_include("/proc/sys/kernel/hostname")\nint found;\n#endif\n',
    ],
)
def test_source_that_looks_at_the_machine(desk, source):
    desk.write({"a.c": source})
    assert desk.produce("$L gcc -c a.c -o out/a.o", desk.env["A"])[3] == desk.produce("gcc -c a.c -o out/a.o", "")[3]
    assert desk.outcomes() == {"local_runs": 1}


def test_pragma_that_compares_times(desk):
    desk.write({"a.c": '#pragma GCC dependency "g.y"\n', "g.y": ""}).sh("touch -d @1 g.y")
    assert desk.compare("$L gcc -c a.c -o out/a.o")[2] == ""
    desk.sh("touch -d tomorrow g.y")
    assert "is older" in desk.compare("$L gcc -c a.c -o out/a.o")[2] and desk.outcomes() == {"farm_runs": 2}


def test_binutils_call_themselves_what_they_were_called(desk):
    desk.write({"a.c": "int a;"}).sh("gcc -c a.c")
    assert desk.compare("$L ar r out/l.a a.o")[2].startswith("ar: creating") and desk.outcomes() == {"farm_runs": 1}
    assert desk.compare("$L ar rcU out/l.a a.o; ar tv out/l.a; rm out/l.a")[0] == 0


@pytest.mark.parametrize("command", ["ACCELFARM_TOOLCHAIN=farm $A gcc -E -P a.c", f"{RUN} stat -c %y a.c"])
def test_each_time_zone_gets_its_own_result(desk, command):
    desk.write({"a.c": "__TIMESTAMP__"}).sh("touch -d @86400 a.c")
    for zone, shown in [("Asia/Tokyo", "09:00:00"), ("America/Lima", "19:00:00")]:
        # As in a container, this is a file and not a link.
        desk.wrapper = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc"]
        desk.wrapper += ["--ro-bind", f"/usr/share/zoneinfo/{zone}", "/etc/localtime"]
        assert shown in desk.sh(command).stdout


def test_run_has_the_callers_modes_umask_and_hard_links(desk):
    desk.write({"a": "1", "b": "2"}).sh("chmod 750 a; ln b twin")
    desk.sh(f"umask 027; {RUN} sh -c 'cp -p a copy; : > new; mkdir -m 710 d; ln a a2; echo 3 >> b; cat twin > seen'")
    listed = desk.sh("stat -c '%n %a %h' copy new d a2 twin; cat twin seen").stdout
    assert listed.splitlines() == ["copy 750 1", "new 640 1", "d 710 2", "a2 750 2", "twin 644 2", "23", "23"]
    for mode in ("600", "644"):
        assert desk.sh(f"chmod {mode} b; {RUN} find b -printf %m").stdout == mode


def test_default_acl_decides_a_new_outputs_mode(desk):
    group_writable = "02000000" + "01000700ffffffff" + "04000700ffffffff" + "20000500ffffffff"
    setter = f"import os; os.setxattr('.', 'system.posix_acl_default', bytes.fromhex('{group_writable}'))"
    desk.write({"a.c": ""}).sh(f'python3 -c "{setter}"; $A gcc -c a.c; $A gcc -c a.c')
    assert desk.sh("stat -c %a a.o").stdout == "664\n" and desk.outcomes() == {"farm_runs": 1, "local_hits": 1}


def test_folder_that_no_longer_exists(farm, tmp_path):
    desk = Desk(farm, tmp_path).write({"a.c": "int a;"})
    desk.sh(f"mkdir gone; cd gone; rmdir ../gone; $A gcc -c {desk.folder}/a.c -o {desk.folder}/a.o")
    assert (desk.folder / "a.o").exists()


def test_run_keeps_folders_modes_and_files_times(desk):
    desk.write({"keys/k": "", "closed/c": "", "old": "", "vendor/x/.git/HEAD": "", "vendor/x/f": ""})
    desk.sh("chmod 700 keys closed; touch -d @1000 old keys/k")
    desk.sh(f"{RUN} sh -c 'cp -a keys copy; mv keys moved; chmod 755 closed; chmod 600 old; mkdir -m 3770 common'")
    assert desk.sh("stat -c %a copy moved closed old common").stdout.split() == ["700", "700", "755", "600", "3770"]
    assert desk.sh("stat -c %Y old copy/k moved/k").stdout.split() == ["1000"] * 3
    assert "refusing to remove" in desk.sh(f"{RUN} mv vendor third", status=125).stderr
    assert not (desk.folder / "third").exists()


def test_strip_keeps_setuid_and_a_date(desk):
    desk.write({"a.c": MAIN}).sh("gcc a.c -o whole")
    for time in ("1000", "2000"):
        stripped = desk.sh(f"cp whole p; chmod 4755 p; touch -d @{time} p; $A strip -p p; stat -c '%a %Y' p")
        assert stripped.stdout.split() == ["4755", time]
    assert desk.outcomes() == {"farm_runs": 2}


def test_folder_that_this_user_may_not_read_is_an_error(desk):
    desk.write({"a.c": "#include <stddef.h>\n", "closed/x": ""}).sh("chmod 0 closed")
    desk.wrapper = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert "Permission denied" in desk.sh("$A gcc -Iclosed -c a.c", status=1).stderr


def test_random_build_id_is_drawn_each_time(desk):
    desk.write({"a.c": MAIN}).sh("$A gcc a.c -Wl,--build-id=uuid; mv a.out first; $A gcc a.c -Wl,--build-id=uuid")
    desk.sh("cmp first a.out", status=1)


@pytest.mark.parametrize(
    "script",
    [
        "gcc -shared b.c -o libb.so; $L gcc m.c -L. -lb -Xlinker -R -Xlinker $PWD -o out/m; out/m",
        "gcc -shared b.c -o plugin; $L gcc m.c $PWD/plugin -o out/m; out/m",
        "gcc -c b.c; $L ar rcsT $PWD/out/l.a $PWD/b.o; ar t out/l.a",
        "$L clang -xc-header $PWD/b.h -o b.pch; clang -include-pch b.pch -c m.c -o out/m.o",
    ],
)
def test_shared_root_stays_out_of_what_is_used_later(desk, script):
    desk.write({"b.c": "int b;", "b.h": "extern int b;", "m.c": "extern int b; int main() { return b; }"})
    assert desk.compare(script, ACCELFARM_ROOT=str(desk.folder))[0] == 0
