"""accelfarm cache gives what tar gives: links of both kinds, holes, and a save of a folder that is in use."""

import contextlib
import hashlib
import os
import random
import shutil
import stat
import tempfile
import threading
from pathlib import Path

import pytest
from caching import MIB, Token, Wire, describe, frozen, write_noise
from harness import tool, unique, wait_until, write

SEED = 20270101
GIB = 1 << 30


@pytest.fixture
def ci(farm):
    return Token(farm, "cache")


def write_sparse(path, size, pieces):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)
        for offset, data in pieces.items():
            file.seek(offset)
            file.write(data)


def space(path):
    return path.stat().st_blocks * 512


def generate_file(path, chance):
    if chance.random() < 0.25:
        size = chance.choice([1, 5000, 300_000, 3 * MIB + 1])
        places = range(chance.choice([0, 1, 3, 40]))
        write_sparse(path, size, {chance.randrange(size): chance.randbytes(chance.choice([1, 9000])) for _ in places})
    else:
        size = chance.choice([0, 1, 100, 100, 70_000, 900_000])
        path.write_bytes(chance.choice([chance.randbytes(size), bytes(size), b"same" * (size // 4)]))
    path.chmod(chance.choice([0o644, 0o600, 0o755, 0o444]))


def generate_tree(top, chance):
    folders, others = [top / name for name in ("one", "two", "three")], []
    for folder in folders:
        folder.mkdir(parents=True)
    for number in range(50):
        path = chance.choice(folders) / (chance.choice(["a", "z", ".", "é ", "-", "\udcff"]) + str(number))
        # tar gives each name of a pipe a pipe of its own.
        linkable = [other for other in others if not stat.S_ISFIFO(other.lstat().st_mode)]
        kind = chance.choices(["folder", "file", "hard", "soft", "pipe"], [3, 8, 6 * bool(linkable), 3, 1])[0]
        if kind == "folder":
            path.mkdir(chance.choice([0o755, 0o700]))
        elif kind == "file":
            generate_file(path, chance)
        elif kind == "hard":
            os.link(chance.choice(linkable), path, follow_symlinks=False)
        elif kind == "soft":
            path.symlink_to(chance.choice(["nowhere", "..", "/absent", "../two"]))
        else:
            os.mkfifo(path)
        (folders if kind == "folder" else others).append(path)
    for path in others + folders:
        os.utime(path, ns=(0, chance.randrange(1_700_000_000 * 10**9)), follow_symlinks=False)
    return [str(path.relative_to(top)) for path in folders]


def disturb(top, chance):
    """Makes the same changes to equal trees."""
    files = sorted(path for path in top.rglob("*") if stat.S_ISREG(path.lstat().st_mode))
    for path in chance.sample(files, len(files) // 2):
        change = chance.choice(["remove", "split", "outside", "join", "edit", "mode"])
        other = chance.choice(files)
        if change == "remove":
            path.unlink()
        elif change == "split":
            shutil.copy2(path, top / "copy")
            (top / "copy").replace(path)
        elif change == "outside":
            os.link(path, top / f"outside{chance.getrandbits(64)}")
        elif change == "join" and other.exists() and other != path:
            path.unlink()
            os.link(other, path)
        elif change == "edit":
            path.chmod(0o644)
            with path.open("r+b") as file:
                file.write(b"edit")
            os.utime(path, ns=(0, 0))
        else:
            path.chmod(0o640)


def survey(top):
    """With each path, all the names of its inode."""
    names, found = {}, describe(top)
    for name in sorted(found):
        mode, time, contents = found[name]
        twins = names.setdefault((top / name).lstat().st_ino, [])
        twins.append(name)
        found[name] = oct(mode), time, hashlib.sha256(contents).hexdigest() if stat.S_ISREG(mode) else contents, twins
    return found


@pytest.mark.parametrize("seed", range(SEED, SEED + 12))
def test_generated_trees_come_back_as_from_tar(ci, tmp_path, seed):
    chance, source, ours, theirs = random.Random(seed), *(tmp_path / name for name in ("source", "ours", "theirs"))
    folders = generate_tree(source, chance)
    paths = chance.choice([folders[:3], folders[2::-1], folders[:2]])
    ci.run("cache", "save", "k", *paths, cwd=source)
    tool("tar", "--format=posix", "--sparse", "-cf", tmp_path / "all.tar", *paths, cwd=source)
    # tar cannot take a hard link out of an archive without its first name.
    tool("tar", "--format=posix", "--sparse", "-cf", tmp_path / "part.tar", paths[-1], cwd=source)
    theirs.mkdir()
    for turn, part in enumerate([True, False, False, True, False]):
        ci.run("cache", "restore", "k", *paths[-1:] * part, "--dir", ours)
        tool("tar", "--no-same-permissions", "-xf", tmp_path / ("part.tar" if part else "all.tar"), "-C", theirs)
        expected = survey(theirs)
        # Folders that are not restored have the time of the last disturbance.
        compared = [name for name in expected if not part or name.startswith(paths[-1]) or expected[name][2]]
        found = survey(ours)
        assert found.keys() == expected.keys(), turn
        assert {name: found[name] for name in compared} == {name: expected[name] for name in compared}, turn
        for name in compared if turn < 2 else ():
            if stat.S_ISREG((ours / name).lstat().st_mode):
                assert space(ours / name) <= space(theirs / name) + 8192, name
        for top in (ours, theirs) if turn else ():
            disturb(top, random.Random(seed + turn))


def test_linked_files_that_are_in_place_stay_and_equal_ones_are_joined(ci, tmp_path):
    write_noise(tmp_path / "a/first", 1)
    os.link(tmp_path / "a/first", tmp_path / "a/second")
    ci.run("cache", "save", "k", ".", cwd=tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    first, second = tmp_path / "b/first", tmp_path / "b/second"
    with first.open() as held:
        for _ in range(2):
            assert ci.json("cache", "restore", "k", cwd=tmp_path / "b")["downloaded"] < 2000
            assert first.samefile(second) and first.stat().st_ino == os.fstat(held.fileno()).st_ino
    os.link(first, tmp_path / "outside")
    assert ci.json("cache", "restore", "k", cwd=tmp_path / "b")["downloaded"] < 2000
    assert first.samefile(second) and not first.samefile(tmp_path / "outside")


@pytest.mark.parametrize("place", [None, "/dev/shm"], ids=["same", "other"])
def test_a_huge_sparse_file_comes_back_sparse_on_any_file_system(ci, tmp_path, place):
    pieces = {0: b"start", 5 * GIB - 2: b"middle", 300 * GIB: b"end"}
    write_sparse(tmp_path / "a/image", 500 * GIB, pieces)
    assert ci.json("cache", "save", "k", "image", cwd=tmp_path / "a")["uploaded"] < 20_000
    with tempfile.TemporaryDirectory(dir=place or tmp_path) as out:
        ci.run("cache", "restore", "k", cwd=out)
        image = Path(out, "image")
        assert image.stat().st_size == 500 * GIB and space(image) < MIB
        with image.open("rb") as file:
            for offset, data in pieces.items():
                assert os.pread(file.fileno(), 9000, offset) == data.ljust(9000, b"\0")


def test_what_a_cut_restore_left_in_a_hole_is_cleared(farm, ci, tmp_path):
    write_sparse(tmp_path / "a/image", 20 * MIB, {4 * MIB: random.Random(SEED).randbytes(12 * MIB)})
    ci.run("cache", "save", "k", "image", cwd=tmp_path / "a")
    restores, command = (
        Path(ci.env["HOME"], ".cache/accelfarm/restores"),
        ["cache", "restore", "k", "-C", tmp_path / "b"],
    )
    with Wire(farm, limit=10 * MIB, stall=True) as wire, ci.spawn(*command, env=wire.env) as process:
        (left,) = wait_until(lambda: [path for path in restores.glob("*/files/*") if space(path) > 4 * MIB])
        process.kill()
    with left.open("r+b") as file:
        file.write(b"rot")
    assert ci.json(*command)["downloaded"] < 11 * MIB
    assert describe(tmp_path / "b") == describe(tmp_path / "a")


def test_a_linked_folder_is_refused_until_it_is_followed(ci, tmp_path):
    ci.run("cache", "save", "k", "build", cwd=write(tmp_path / "a", {"build/sub/file": "new"}))
    scratch, here = write(tmp_path / "scratch", {"mine": ""}), write(tmp_path / "b", {"other": ""})
    (here / "build").symlink_to(tmp_path / "wiped")
    assert "leads to no folder" in ci.run("cache", "restore", "k", "--follow=build", cwd=here, status=2).stderr
    (tmp_path / "wiped").symlink_to(scratch)
    for paths in ([], ["build"], ["build/sub"]):
        assert "add --follow build " in ci.run("cache", "restore", "k", *paths, cwd=here, status=2).stderr
        assert (here / "build").is_symlink() and os.listdir(scratch) == ["mine"]
    (scratch / "sub").symlink_to(write(tmp_path / "beyond", {"mine": ""}))
    said = ci.run("cache", "restore", "k", "--follow", "build", cwd=here).stderr
    assert "replacing the link 'build/sub'" in said and os.listdir(tmp_path / "beyond") == ["mine"]
    assert (here / "build").is_symlink() and (scratch / "sub/file").read_text() == "new"
    ci.run("cache", "restore", "k", "--follow", "build", "--dir", tmp_path / "c")
    assert describe(tmp_path / "c") == describe(tmp_path / "a")


def test_a_hard_link_across_file_systems_becomes_a_copy(ci, tmp_path):
    source = write(tmp_path / "a", {"far/file": "x", "near/other": ""})
    os.link(source / "far/file", source / "near/file")
    ci.run("cache", "save", "k", "far", "near", cwd=source)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as far:
        (write(tmp_path / "b", {"mine": ""}) / "far").symlink_to(far)
        assert "becomes a copy" in ci.run("cache", "restore", "k", "--follow=far", cwd=tmp_path / "b").stderr
        assert describe(far) == describe(source / "far") and describe(tmp_path / "b/near") == describe(source / "near")


def test_a_save_follows_the_linked_folders_that_it_is_given(ci, tmp_path):
    scratch, here = write(tmp_path / "scratch", {"sub/file": "x"}), write(tmp_path / "a", {"lib/z": ""})
    (here / "build").symlink_to(scratch)
    (here / "lib64").symlink_to("lib")
    (scratch / "sub/link").symlink_to(here)
    for number, path in enumerate(["build", "build/", "build/sub"]):
        ci.run("cache", "save", "k", path, "lib", "lib64", cwd=here)
        out = tmp_path / str(number)
        ci.run("cache", "restore", "k", "--dir", out)
        assert not (out / "build").is_symlink() and describe(out / "build") == describe(scratch)
        assert os.readlink(out / "lib64") == "lib"
    assert len({ci.run("cache", "key", "k", "build/sub/f*", cwd=folder).stdout for folder in (here, out)}) == 1


def test_a_path_that_the_entry_lacks_is_an_error(ci, tmp_path):
    ci.run("cache", "save", "k", "deps", "out/lib", cwd=write(tmp_path / "a", {"deps/f": "", "out/lib/f": ""}))
    for absent in ("dep", "deps/g", "deps/f/below"):
        said = ci.run("cache", "restore", "k", "deps", absent, "--dir", tmp_path / "b", status=2).stderr
        assert f"lacks '{absent}'" in said and "it holds deps, out/lib" in said and not describe(tmp_path / "b")
    assert ci.json("cache", "restore", "k", "out", "--dir", tmp_path / "b")["files"] == 1


def test_files_that_change_between_reading_and_sending_are_read_again(farm, ci, tmp_path):
    names = ["edited", "grown", "shrunk", "replaced", "gone", "twin-gone", "now-link", "folder/gone", "steady"]
    source, shared = write(tmp_path / "a", {name: unique() for name in names}), unique()
    write(source, {"equal-gone": shared, "equal-stays": shared})
    os.link(source / "twin-gone", source / "twin-stays")
    with Wire(farm) as wire:
        with frozen(farm):
            saving = ci.spawn("cache", "save", "k", ".", cwd=source, env=wire.env)
            wait_until(lambda: wire.passed)
            before = (source / "grown").read_text()
            write(source, {"edited": unique(), "grown": before + "more", "shrunk": "s", "new": unique()})
            (source / "new").replace(source / "replaced")
            gone = ["gone", "twin-gone", "equal-gone", "now-link", "folder/gone"]
            tool("rm", "-r", *gone, "folder", cwd=source)
            (source / "now-link").symlink_to("steady")
        said = ci.finish(saving).stderr
    assert all(f"leaving out '{name}'" in said for name in gone)
    ci.run("cache", "restore", "k", "--dir", tmp_path / "b")
    kept = ["edited", "shrunk", "replaced", "twin-stays", "equal-stays", "steady"]
    restored = {path.name: path.read_text() for path in (tmp_path / "b").rglob("*") if path.is_file()}
    assert restored == {name: (source / name).read_text() for name in kept} | {"grown": before}


def test_a_folder_in_constant_use_is_saved_with_no_torn_file(ci, tmp_path):
    steady = {f"steady/{number}": unique() for number in range(200)}
    source, stop, chance = (
        write(tmp_path / "a", steady | {"database": bytes(MIB)}),
        threading.Event(),
        random.Random(SEED),
    )

    def use():
        with (source / "log").open("ab", buffering=0) as log:
            while not stop.is_set():
                log.write(b"line\n")
                folder = source / f"temporary{chance.randrange(20)}"
                if folder.exists():
                    shutil.rmtree(folder)
                else:
                    (write(folder, {"file": unique()}) / "link").symlink_to("file")
                (write(source, {"next": chance.randbytes(8) * (MIB // 8)}) / "next").replace(source / "database")

    with contextlib.ExitStack() as stack:
        (user := threading.Thread(target=use)).start()
        stack.callback(user.join)
        stack.callback(stop.set)
        wait_until(lambda: list(source.glob("temporary*")))
        warnings = [ci.run("cache", "save", f"k{turn}", ".", cwd=source).stderr for turn in range(8)]
    for turn, said in enumerate(warnings):
        out = tmp_path / str(turn)
        ci.run("cache", "restore", f"k{turn}", "--dir", out)
        assert describe(out / "steady") == describe(source / "steady")
        assert set((out / "log").read_text().splitlines()) == {"line"}
        if "leaving out 'database'" not in said:
            database = (out / "database").read_bytes()
            assert database == database[:8] * (MIB // 8)
