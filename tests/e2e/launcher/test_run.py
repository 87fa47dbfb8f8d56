"""`accelfarm run`: any command, on the user's folder."""

from harness import tool

R = "$A run -t x86-avx512 --"


def test_run_brings_back_what_it_wrote(desk):
    desk.write({"a.c": "int a;", "old": "", ".gitignore": "*.o\nsecret\n", "secret": "", ".git/config": "token"})
    script = "s390x-linux-gnu-gcc -c a.c; mkdir -p d/e; ln -s ../a.o d/l; rm old; ls; cat .git/config; exit 3"
    result = desk.sh(f"$A run --target s390x -- sh -c '{script}'", status=3)
    assert result.stdout.split() == ["a.c", "a.o", "d", "secret"] and "No such file" in result.stderr
    assert "S/390" in tool("readelf", "-h", desk.folder / "d/l") and (desk.folder / "d/e").is_dir()
    assert not (desk.folder / "old").exists()

    desk.sh("for i in 1 2; do $A run -t s390x -- cp a.o copy; rm copy; done")
    assert desk.outcomes() == {"farm_runs": 2, "local_hits": 1}
    for command in ("date +%s", "od -N8 /dev/urandom"):
        desk.sh(f"for i in 1 2; do $A run -t s390x -- {command}; done")
        assert desk.outcomes() == {"farm_runs": 2}
    assert "refusing to write" in desk.sh("$A run -t s390x -- touch ../outside", status=125).stderr


def test_moved_folder_keeps_its_ignored_files(desk):
    desk.write(
        {".gitignore": "b\n", "b/r.dat": "precious", "b/deep/s.dat": "too", "Makefile": "all: b/r.dat\n\tmv b old\n"}
    )
    desk.sh(f"mkdir b/empty; {R} make")
    assert desk.sh("cat old/r.dat old/deep/s.dat; test -d old/empty; test ! -e b").stdout == "precioustoo"


def test_stdin_reaches_a_command_that_reads_it_and_no_other(desk):
    desk.write({"f": "old"})
    for given, expected in [("b\na\n", "a\nb\n"), ("d\nc\n", "c\nd\n")]:
        assert desk.sh(f"{R} sort -o f; cat f", stdin=given).stdout == expected
    assert desk.sh(f"{R} sh -c 'echo piped | cat /dev/stdin'; cat", stdin="kept").stdout == "piped\nkept"


def test_private_files_stay_private(desk):
    desk.write({"s": "a", "p": ""}).sh(f"chmod 640 s; {R} sed -i s/a/b/ s; {R} sh -c 'chmod 600 p; umask 77; : > k'")
    assert desk.sh("stat -c %a s p k; cat s").stdout.split() == ["640", "600", "600", "b"]
    desk.sh(f"echo secret > k; {R} sh -c 'cp k copy; mv k moved'")
    assert desk.sh("stat -c %a copy moved").stdout.split() == ["600", "600"]


def test_outputs_keep_the_order_of_their_times(desk):
    desk.write({"Makefile": "a: z\n\tsleep .05; echo > a\nz:\n\thead -c 30000000 /dev/zero > z\n"})
    desk.sh(f"{R} make; make -q")


def test_ninja_finds_its_ignored_log_again(desk):
    rules = "rule copy\n  command = cp $in $out\nbuild out: copy ../in\n"
    desk.write({".gitignore": "build\n", "build/build.ninja": rules, "in": "1"})
    desk.sh(f"{R} ninja -C build; printf 2 > in; {R} ninja -C build")
    assert (desk.folder / "build/out").read_text() == "2"


def test_private_tmp_for_a_project_elsewhere(desk):
    desk.wrapper = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/mnt", "--bind", str(desk.folder), "/mnt/project"]
    assert desk.sh(f"cd /mnt/project; {R} sh -c 'echo x > /tmp/f; cat /tmp/f'").stdout == "x\n"


def test_folders_beside_the_project_are_not_listed(desk):
    (desk.base / "other").mkdir()
    assert "refusing to send" in desk.sh(f"{R} sh -c 'cd .. && ls'", status=125).stderr
