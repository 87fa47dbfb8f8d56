"""However a program reaches a file, stdin, the clock or chance, a kept result does not hide it."""

import pytest
from harness import tool

RUN = "$A run -t x86-avx512 --"
PROGRAM = """#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>
struct stat status; struct statx more; char text[4096]; int number;
int main(void) {{ {} }}
"""
LOOKS = {
    "empty path with a name": 'fstatat(AT_FDCWD, "f", &status, AT_EMPTY_PATH)',
    "statx below a descriptor": 'statx(open(".", O_PATH), "f", AT_EMPTY_PATH, 0, &more)',
    "lchown": 'lchown("f", -1, -1)',
    "fchmodat2": 'syscall(452, AT_FDCWD, "f", 0644, 0)',
    "inotify": 'inotify_add_watch(inotify_init(), "f", IN_MODIFY)',
    "handle": 'name_to_handle_at(AT_FDCWD, "f", (void *)text, &number, 0)',
    "open_tree": 'syscall(428, AT_FDCWD, "f", 0)',
    "futimesat": 'syscall(SYS_futimesat, AT_FDCWD, "f", NULL)',
    "setxattr": 'setxattr("f", "user.a", "", 0, 0)',
    "lremovexattr": 'lremovexattr("f", "user.a")',
    "own folder": 'access("/proc/self/cwd/f", F_OK)',
    "own descriptor": '(dup2(open(".", O_PATH), 9), access("/dev/fd/9/f", F_OK))',
}
UNKNOWN = {
    "openat2": 'syscall(437, AT_FDCWD, "f", text, 24)',
    "a call of the future": '(syscall(1000), access("f", F_OK))',
}


def build(desk, body):
    desk.write({"p.c": PROGRAM.format(body)}).sh("gcc -w p.c -o p")


@pytest.mark.parametrize("name", LOOKS | UNKNOWN)
def test_a_look_at_a_file_is_seen_or_nothing_is_kept(desk, name):
    build(desk, f'puts({(LOOKS | UNKNOWN)[name]} < 0 && errno == ENOENT ? "absent" : "there");')
    assert desk.sh(f"{RUN} ./p; {RUN} ./p").stdout.split() == ["absent"] * 2
    assert desk.outcomes() == ({"farm_runs": 1, "local_hits": 1} if name in LOOKS else {"farm_runs": 2})
    assert desk.write({"f": ""}).sh(f"{RUN} ./p").stdout == "there\n"


@pytest.mark.parametrize(
    "body",
    [
        "read(dup(0), text, 9); puts(text);",
        "pread(fcntl(0, F_DUPFD, 20), text, 9, 0); puts(text);",
        'dup2(0, 7); read(open("/proc/self/fd/7", O_RDONLY), text, 9); puts(text);',
        "fstat(0, &status); if (status.st_size) puts(mmap(0, 9, PROT_READ, MAP_PRIVATE, 0, 0));",
        'sendfile(1, 0, NULL, 9); puts("");',
    ],
)
def test_stdin_is_input_however_it_is_read(desk, body):
    build(desk, body)
    for word in ("one", "two", "one"):
        assert desk.sh(f"{RUN} ./p", stdin=word).stdout == word + "\n"


@pytest.mark.parametrize(
    "command",
    [
        "bash -c 'echo $RANDOM$RANDOM'",
        "date +%N",
        "find . -mmin +1",
        "python3 -c 'import random; print(random.random())'",
        'getrandom(&number, 4, 0); printf("%d", number);',
        'struct timespec now; clock_gettime(CLOCK_REALTIME, &now); printf("%ld", now.tv_nsec);',
    ],
)
def test_run_keeps_nothing_that_may_depend_on_the_clock_or_on_chance(desk, command):
    if command.endswith(";"):
        build(desk, command)
        command = "./p"
    desk.sh(f"{RUN} {command}; {RUN} {command}")
    assert desk.outcomes() == {"farm_runs": 2} and "clock" in desk.why()


def test_run_keeps_a_build(desk):
    desk.write({"a.c": "int main() {}", "Makefile": "a: a.c\n\tgcc -c a.c && gcc a.o -o a && sed s/a/b/ a.c > b\n"})
    desk.sh(f"for i in 1 2; do {RUN} make; rm a a.o b; done")
    assert desk.outcomes() == {"farm_runs": 1, "local_hits": 1}


def test_32_bit_program_runs_and_is_not_kept(desk):
    exits = ".globl _start\n_start: mov $33, %eax; mov $f, %ebx; xor %ecx, %ecx; int $0x80\nneg %eax; mov %eax, %ebx\n"
    desk.write({"p.s": exits + 'mov $1, %eax; int $0x80\nf: .asciz "f"\n'})
    tool("sh", "-c", "as --32 p.s -o p.o && ld -m elf_i386 p.o -o p", cwd=desk.folder)
    desk.sh(f"{RUN} ./p", status=2)
    desk.write({"f": ""}).sh(f"{RUN} ./p; {RUN} ./p")
    assert desk.stats()["uncached"]["unobserved"] == 3
