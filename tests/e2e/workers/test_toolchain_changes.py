"""A toolchain's file that changes is noticed, whatever its size and time."""

import mmap
import os
import shutil
from pathlib import Path

import pytest
from compiling import Desk
from harness import script, unique, wait_until, with_folder_at, write
from holding import HELD, release

# An empty folder of every Debian. Only a test's own daemon or worker sees anything in it.
IN_USR = Path("/usr/local/games")


def keeping_times(edit):
    def edit_quietly(path, text):
        before = path.stat()
        edit(path, text.encode())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    return edit_quietly


@keeping_times
def in_place(path, text):
    with path.open("r+b") as file:
        file.write(text)


@keeping_times
def by_rename(path, text):
    write(path.parents[2], {"new": text}).joinpath("new").replace(path)


def through_a_link(path, text):
    link = path.parents[2] / unique()
    link.hardlink_to(path)
    in_place(link, text)
    link.unlink()


@keeping_times
def through_a_mapping(path, text):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = text


class Reader:
    """A project that returns the file at `place`."""

    def __init__(self, folder, place, *steps):
        manifest = script(f"cat {place} > $PREFIX/seen", *steps)
        self.folder = write(folder / "project", {"accelfarm.json": manifest})

    def seen(self):
        return (self.folder / "accelfarm-out/x86-avx512/seen").read_text()

    def read(self, farm):
        """What it holds, and whether that was a hit."""
        job = farm.build_one(self.folder)
        return self.seen(), job["cached"]

    def await_text(self, farm, text):
        wait_until(lambda: self.read(farm)[0] == text)


@pytest.fixture
def header(tmp_path):
    return write(tmp_path, {"prefix/include/v.h": "000"}) / "prefix/include/v.h"


def as_prefix(header):
    return "--toolchain", f"x86-avx512=/usr,prefix={header.parents[1]}"


def test_each_way_to_edit_a_prefix(start_farm, tmp_path, header):
    farm, reader = start_farm(*as_prefix(header)), Reader(tmp_path, header)
    assert reader.read(farm) == ("000", False)
    for number, edit in enumerate((in_place, by_rename, through_a_link, through_a_mapping), 111):
        edit(header, str(number))
        reader.await_text(farm, str(number))


def test_writes_through_a_mapping_that_stays_open(start_farm, tmp_path, header):
    before = header.stat()
    with header.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = b"111"
        os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
        farm, reader = start_farm(*as_prefix(header)), Reader(tmp_path, header)
        assert reader.read(farm) == ("111", False)
        mapping[:] = b"222"
        reader.await_text(farm, "222")


def test_edit_of_usr_while_running_and_while_stopped(start_farm, tmp_path, header):
    (tmp_path / "link").hardlink_to(header)
    farm = start_farm(wrapper=with_folder_at(header.parent, IN_USR))
    reader = Reader(tmp_path, IN_USR / "v.h")
    assert reader.read(farm) == ("000", False)
    in_place(tmp_path / "link", "111")
    reader.await_text(farm, "111")
    farm.daemon.stop()
    farm.daemon.start()
    assert reader.read(farm) == ("111", True)
    farm.daemon.stop()
    in_place(header, "222")
    farm.daemon.start()
    assert reader.read(farm) == ("222", False)


def test_workers_share_results_only_where_contents_are_equal(start_farm, tmp_path, header):
    farm, reader = start_farm("--no-local-worker"), Reader(tmp_path, IN_USR / "v.h")
    for name, text, hit in (("first", "000", False), ("twin", "000", True), ("other", "111", False)):
        image = shutil.copytree(header.parent, tmp_path / name)
        in_place(image / "v.h", text)
        worker = farm.add_worker(name, wrapper=with_folder_at(image, IN_USR))
        assert reader.read(farm) == (text, hit)
        worker.stop()


def test_run_and_the_farms_compiler_follow_a_sysroot(start_farm, tmp_path):
    files = {"usr/include/stdio.h": "", "usr/include/v.h": "int v000;"}
    header = write(tmp_path / "sysroot", files) / "usr/include/v.h"
    farm = start_farm("--toolchain", f"s390x=/usr,sysroot={tmp_path}/sysroot")
    desk = Desk(farm, tmp_path).write({"a.c": f'#include "{header}"\n'})
    desk.without_vendor_toolchains("--tmpfs", tmp_path / "sysroot").sh("$A shims ../shims --target s390x")
    both = f"$A run -t s390x -- cat {header}; s390x-linux-gnu-gcc -c a.c; nm a.o"
    assert desk.sh(both).stdout.count("v000") == 2
    in_place(header, "int v111;")
    wait_until(lambda: desk.sh(both).stdout.count("v111") == 2)


def test_edit_that_is_undone_during_a_job_leaves_no_trace(start_farm, tmp_path, header):
    farm = start_farm(*as_prefix(header))
    reader = Reader(tmp_path, header, HELD, f"cat {header} >> $PREFIX/seen", HELD)
    build = farm.spawn("build", cwd=reader.folder)
    for text in ("111", "000"):
        assert "started\n" in build.stderr
        in_place(header, text)
        release(farm.state / "worker")
    for _ in range(2):
        assert "started\n" in build.stderr
        release(farm.state / "worker")
    farm.finish(build)
    assert reader.seen() == "000000"


def test_toolchain_too_large_to_read_at_the_start_is_stamped_before_its_first_job(start_farm, tmp_path, header):
    with header.with_name("large").open("wb") as file:
        file.truncate(300 << 20)
    farm, reader = start_farm(*as_prefix(header)), Reader(tmp_path, header)
    assert reader.read(farm) == ("000", False)
    note = f"files of {header.parents[1]} that are new to this machine"
    assert note in farm.daemon.log.read_text()
    another = start_farm(*as_prefix(header))
    assert reader.read(another) == ("000", False) and note not in another.daemon.log.read_text()
    farm.daemon.stop()
    farm.daemon.start()
    assert reader.read(farm) == ("000", True)
