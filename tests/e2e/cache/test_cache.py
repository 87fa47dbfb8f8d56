"""accelfarm cache: what comes back, what travels, and what a restore refuses."""

import mmap
import os
import random
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from caching import MIB, Token, Wire, describe, tls_options, write_noise
from harness import Farm, tool, unique, wait_until, write
from protocol import sha256

SEED = 20270101


@pytest.fixture(scope="module")
def farm(tmp_path_factory, usual_backend):
    shared = Farm(tmp_path_factory.mktemp("farm"), "--no-local-worker", backend=usual_backend())
    yield shared
    shared.stop()


@pytest.fixture
def ci(farm):
    return Token(farm, "cache")


def save(client, key, folder, **options):
    return client.json("cache", "save", key, ".", "--dir", folder, **options)


def restore(client, key, folder, *arguments, **options):
    return client.json("cache", "restore", key, "--dir", folder, *arguments, **options)


def test_a_folder_comes_back_as_it_was(ci, tmp_path):
    files = {"run": "#!/bin/sh\n", "deep/er/empty": "", "odd \n\udcff": "x", "sealed/file": "y", "same": "y"}
    out = write(tmp_path / "a/out", files)
    (out / "run").chmod(0o755)
    (out / "hollow").mkdir()
    (out / "near").symlink_to("deep/er")
    (out / "far").symlink_to("/usr/bin/python3")
    (out / "sealed").chmod(0o555)
    os.utime(out / "same", ns=(0, -1_500_000_001))
    write_noise(out / "large", 5)
    write(tmp_path / "a", {"single": "s", "unnamed": "u"})
    saved = ci.json("cache", "save", "k", "out/", "./out/deep", tmp_path / "a/single", cwd=tmp_path / "a")
    (tmp_path / "a/unnamed").unlink()
    assert restore(ci, "k", tmp_path / "b")["files"] == saved["files"] == 7
    assert describe(tmp_path / "b") == describe(tmp_path / "a")

    write(tmp_path / "b", {"out/run": "edited", "out/sealed/file": "z", "extra": "kept"})
    assert restore(ci, "k", tmp_path / "b")["downloaded"] < 2000
    assert (tmp_path / "b/extra").read_text() == "kept"
    assert describe(tmp_path / "b/out") == describe(out)
    restore(ci, "k", tmp_path / "c", "single")
    assert list(describe(tmp_path / "c")) == ["single"]


def test_a_file_is_read_again_only_once_it_has_changed(ci, tmp_path):
    def files_read(*arguments):
        trace = ["strace", "-fqo", tmp_path / "calls", "-e", "trace=pread64", "-y"]
        tool(*trace, ci.program, "cache", *arguments, env=ci.env | {"ASAN_OPTIONS": "detect_leaks=0"})
        return set(re.findall(rf"<{tmp_path}/[ab]/(\w+)>", (tmp_path / "calls").read_text()))

    def edit_keeping_size_and_time(path):
        before = path.stat()
        path.write_bytes(path.read_bytes()[::-1])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    write_noise(write(tmp_path / "a", {"small": unique(), "other": unique()}) / "large", 3)
    time.sleep(0.1)
    assert files_read("save", "one", ".", "--dir", tmp_path / "a") == {"small", "other", "large"}
    restore(ci, "one", tmp_path / "b")
    for name in ("small", "large"):
        edit_keeping_size_and_time(tmp_path / "a" / name)
    assert files_read("save", "two", ".", "--dir", tmp_path / "a") == {"small", "large"}
    assert "other" not in files_read("restore", "two", "--dir", tmp_path / "b")
    assert describe(tmp_path / "b") == describe(tmp_path / "a")
    edit_keeping_size_and_time(tmp_path / "b/other")
    (tmp_path / "b/small").chmod(0o600)
    restore(ci, "two", tmp_path / "b")
    assert describe(tmp_path / "b") == describe(tmp_path / "a")


def test_a_restored_build_folder_does_not_rebuild(ci, tmp_path):
    project = write(
        tmp_path,
        {"a.c": "int main(void){}", "build/build.ninja": "rule cc\n command = cc $in -o $out\nbuild a: cc ../a.c\n"},
    )
    tool("ninja", "-C", project / "build")
    ci.run("cache", "save", "k", "build", cwd=project)
    tool("rm", "-r", project / "build")
    ci.run("cache", "restore", "k", cwd=project)
    assert "no work to do" in tool("ninja", "-C", project / "build")
    tool(project / "build/a")


def test_fallbacks_go_in_order_and_take_the_newest(ci, tmp_path):
    for key in ("deps-linux-2", "deps-linux-1", "deps-mac-1", "100%_é/&"):
        save(ci, key, write(tmp_path / "a", {"which": key}))

    def found(key, *prefixes):
        report = restore(ci, key, tmp_path / "b", *(f"--fallback={prefix}" for prefix in prefixes))
        assert (tmp_path / "b/which").read_text() == report["key"] and report["exact"] == (key == report["key"])
        return report["key"]

    assert found("deps-linux-2", "deps-") == "deps-linux-2"
    assert found("deps-linux-3", "none", "deps-linux-", "deps-") == "deps-linux-1"
    assert found("deps-linux-3", "deps-") == "deps-mac-1"
    assert found("x", "100%_é") == "100%_é/&"
    assert not restore(ci, "deps-linux", tmp_path / "b", "--fallback=%", "--fallback=DEPS", status=1)["hit"]
    listed = ci.json("cache", "list", "deps-l")["entries"]
    assert [entry["key"] for entry in listed] == ["deps-linux-1", "deps-linux-2"]
    ci.run("cache", "delete", "deps-linux-1")
    assert found("x", "deps-linux-") == "deps-linux-2"
    ci.run("cache", "delete", "100%_é/&")
    assert "deps-mac-1" in ci.run("cache", "list").stdout
    assert "has no entry" in ci.run("cache", "delete", "deps-linux-1", status=3).stderr


def test_a_key_follows_the_names_and_contents_of_files(ci, tmp_path):
    def key(folder, files):
        return ci.run("cache", "key", "deps-", "**/*.lock", "conf", cwd=write(tmp_path / folder, files)).stdout

    files = {"a.lock": "1", "sub/b.lock": "2", "conf/x": "3"}
    first = key("a", files)
    assert first.startswith("deps-") and key("b", files | {"other": "4"}) == first
    others = [files | {"sub/b.lock": "5"}, files | {"conf/x": "5"}, {"c.lock": "1", "sub/b.lock": "2", "conf/x": "3"}]
    assert len({first, *(key(f"c{n}", other) for n, other in enumerate(others))}) == 4
    assert "no file matches 'no/*.txt'" in ci.run("cache", "key", "k", "no/*.txt", cwd=tmp_path, status=2).stderr


def test_bad_usage_names_its_cause(ci, tmp_path):
    write(tmp_path, {"a": "", ".git/config": ""})
    for arguments, cause in [
        (["k", "absent"], "cannot read 'absent'"),
        (["k", "../x"], "--dir"),
        (["k", ".git/config"], "repository"),
        (["k\n", "a"], "cannot be a cache key"),
    ]:
        assert cause in ci.run("cache", "save", *arguments, cwd=tmp_path, status=2).stderr
    assert save(ci, "k", tmp_path)["files"] == 1
    (tmp_path / "link").symlink_to(".")
    assert "'link' is a link" in ci.run("cache", "save", "k", "link", cwd=tmp_path).stderr
    assert "guest token" in ci.run("cache", "list", env={"ACCELFARM_TOKEN": ""}, status=3).stderr
    assert "set ACCELFARM_URL" in ci.run("cache", "list", env={"ACCELFARM_URL": None}, status=2).stderr


def test_only_what_changed_travels(farm, ci, tmp_path):
    write_noise(tmp_path / "a/large", 160)
    assert save(ci, "one", tmp_path / "a")["uploaded"] > 160 * MIB
    restore(ci, "one", tmp_path / "b")
    write_noise(tmp_path / "a/large", 160, insert_at=7)
    with Wire(farm) as wire:
        save(ci, "two", tmp_path / "a", env=wire.env)
        assert 0 < wire.passed < 0.02 * 160 * MIB
        restore(ci, "two", tmp_path / "b", env=wire.env)
        assert wire.passed < 0.04 * 160 * MIB
    tool("cmp", tmp_path / "a/large", tmp_path / "b/large")


def test_text_is_compressed_and_equal_files_go_once(farm, ci, tmp_path):
    text, noise = "".join(f"line {n} of a log\n" for n in range(350_000)), random.Random(SEED).randbytes(MIB // 4)
    write(tmp_path / "a", {"log": text} | {f"copy{n}": noise for n in range(20)})
    with Wire(farm) as wire:
        save(ci, "k", tmp_path / "a", env=wire.env)
        restore(ci, "k", tmp_path / "b", env=wire.env)
        assert wire.passed < len(text) / 4
    assert describe(tmp_path / "b") == describe(tmp_path / "a")


@pytest.mark.slow
def test_more_files_than_one_batch_holds(ci, tmp_path):
    save(ci, "k", write(tmp_path / "a", {f"{n % 7}/{n}": str(n) for n in range(10_100)}))
    restore(ci, "k", tmp_path / "b")
    assert describe(tmp_path / "b") == describe(tmp_path / "a")


@pytest.mark.parametrize("killed", [False, True], ids=["connection", "process"])
def test_a_cut_transfer_resumes(farm, ci, tmp_path, killed):
    write_noise(tmp_path / "a/large", 40)
    write(tmp_path / "b", {"large": "earlier"})
    for command in (["save", "k", "large", "--dir", tmp_path / "a"], ["restore", "k", "--dir", tmp_path / "b"]):
        with Wire(farm, limit=30 * MIB, stall=killed) as wire:
            if killed:
                with ci.spawn("cache", *command, env=wire.env) as process:
                    reached = wire.reached.wait(60)
                    process.kill()
                assert reached and [path.read_text() for path in (tmp_path / "b").iterdir()] == ["earlier"]
            ci.run("cache", *command, env=wire.env)
            assert wire.reached.is_set() and 40 * MIB < wire.passed < 56 * MIB
    assert describe(tmp_path / "b") == describe(tmp_path / "a")
    assert not list(Path(ci.env["HOME"], ".cache/accelfarm/restores").iterdir())


def test_what_a_cut_restore_left_is_checked(farm, ci, tmp_path):
    for name in ("a", "b", "c"):
        write_noise(tmp_path / "a" / name, 4)
    save(ci, "k", write(tmp_path / "a", {"0-small": unique(), "0-empty": ""}))
    restores = Path(ci.env["HOME"], ".cache/accelfarm/restores")
    command = "cache", "restore", "k", "--dir", tmp_path / "b"
    with Wire(farm, limit=10 * MIB, stall=True) as wire, ci.spawn(*command, env=wire.env) as process:
        wait_until(lambda: sum(path.stat().st_size for path in restores.glob("*/files/*")) > 5 * MIB)
        process.kill()
    for path in restores.glob("*/files/*"):
        with path.open("r+b") as file:
            file.write(b"rot")
            file.seek(5 * MIB)
            file.write(b"more")
    assert restore(ci, "k", tmp_path / "b")["downloaded"] < 12 * MIB
    assert describe(tmp_path / "b") == describe(tmp_path / "a")


def test_a_chunk_reaches_each_place_that_holds_it(ci, tmp_path):
    chance = random.Random(SEED)
    block = chance.randbytes(5 * MIB)
    write(tmp_path / "a", {"first": block, "second": chance.randbytes(MIB) + block * 2})
    # How soon the cuts of a copy fall in with the original's depends on the bytes, so the bound is for this seed.
    assert save(ci, "k", tmp_path / "a")["uploaded"] < 11 * MIB
    # Whether these are compressed depends on the speed of the link.
    assert save(ci, "k", write(tmp_path / "a", {"zeros": bytes(9 * MIB)}))["uploaded"] < 4 * MIB
    restore(ci, "k", tmp_path / "b", "second")
    tool("cmp", tmp_path / "a/second", tmp_path / "b/second")
    restore(ci, "k", tmp_path / "b")
    assert describe(tmp_path / "b") == describe(tmp_path / "a")


def test_a_restore_crosses_file_systems(ci, tmp_path):
    write_noise(write(tmp_path / "a", {"small": "s", "empty": ""}) / "large", 3)
    save(ci, "k", tmp_path / "a")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        assert os.stat(other).st_dev != tmp_path.stat().st_dev
        restore(ci, "k", other)
        assert describe(other) == describe(tmp_path / "a")


def test_restored_files_get_the_group_that_their_folder_hands_down(ci, tmp_path):
    save(ci, "k", write(tmp_path / "a", {"file": "x", "sub/file": "y"}))
    shared = tmp_path / "shared"
    shared.mkdir()
    os.chown(shared, -1, 4321)
    shared.chmod(0o2775)
    restore(ci, "k", shared)
    assert [path.stat().st_gid for path in shared.rglob("*")] == [4321] * 3


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"x" * 33)], ids=["evicted", "damaged"])
def test_an_entry_without_its_chunk_is_a_miss_until_saved_again(farm, ci, tmp_path, harm):
    contents = unique().encode()
    save(ci, "k-old", write(tmp_path / "a", {"file": "old"}))
    save(ci, "k-new", write(tmp_path / "a", {"file": contents}))
    harm(farm.only_copy(sha256(contents)))
    assert restore(ci, "k-new", tmp_path / "b", "--fallback=k-")["key"] == "k-old"
    save(ci, "k-new", tmp_path / "a")
    restore(ci, "k-new", tmp_path / "b")
    assert (tmp_path / "b/file").read_bytes() == contents


def forge(client, *items, size=1):
    """Saves a listing of (kind, path, value) as it is given. Each file holds "x"."""
    listing = "".join(
        f"{kind} 493 0 0 {size * (kind != 'h')}\0{path}\0{value}\0" for kind, path, value in items
    ).encode()
    batch = b"".join(f"{sha256(blob)} {len(blob)}\n".encode() + blob for blob in (b"x", listing))
    assert client.call("POST", "/v1/cache/chunks", batch).status == 201
    return client.call("POST", "/v1/cache/entries", {"key": "k", "listing": sha256(listing)})


def test_a_restore_stays_inside_its_folder(ci, tmp_path):
    x, outside, inside = sha256(b"x") + "000001", write(tmp_path / "outside", {"file": "mine"}), tmp_path / "inside"
    before = describe(outside)
    for path in ("../outside/file", f"{outside}/file"):
        assert "leaves its folder" in forge(ci, ("f", path, x)).detail
    for items in (
        [("l", "a", outside), ("f", "a/file", x)],
        [("l", "b", tmp_path), ("f", "b/outside/file", x)],
        [("d", "c", ""), ("l", "c", outside), ("f", "c/file", x)],
        [("l", "d", outside), ("h", "e", 0), ("f", "e/file", x)],
        [("f", "f", x), ("h", ".git/config", 0)],
        [("f", ".git/hooks/pre-commit", x)],
    ):
        assert forge(ci, *items).status == 201
        assert ci.run("cache", "restore", "k", "--dir", inside, status=None).returncode in (2, 3)
    assert not (inside / ".git").exists()

    (inside / "folder").symlink_to(outside)
    (inside / "link").symlink_to(outside / "file")
    (inside / "twin").hardlink_to(outside / "file")
    forge(ci, ("f", "folder/file", x))
    for items in ([("f", "folder/file", x)], [("d", "folder", ""), ("f", "folder/file", x)]):
        forge(ci, *items)
        assert "'folder' is a link here" in ci.run("cache", "restore", "k", "folder", "--dir", inside, status=2).stderr
    (write(inside, {"top/mine": ""}) / "top/folder").symlink_to(outside)
    forge(
        ci, ("d", "top", ""), ("d", "top/folder", ""), ("f", "top/folder/file", x), ("f", "link", x), ("f", "twin", x)
    )
    restore(ci, "k", inside)
    assert {(inside / name).read_text() for name in ("top/folder/file", "link", "twin")} == {"x"}
    assert describe(outside) == before


def test_a_listing_cannot_lie_about_sizes(ci, tmp_path):
    x = sha256(b"x")
    for chunks, size in ((x + "000001", 2), (x + "000000", 0), (x + "200001", 0x200001), (x, 1)):
        assert "malformed" in forge(ci, ("f", "file", chunks), size=size).detail
    assert forge(ci, ("f", "file", x + "000002"), size=2).status == 201
    assert "'file' a wrong size" in ci.run("cache", "restore", "k", cwd=tmp_path, status=3).stderr
    assert not (tmp_path / "file").exists()


def test_a_folder_in_the_way_stops_a_restore_before_it_writes(ci, tmp_path):
    save(ci, "k", write(tmp_path / "a", {"first": "new", "second": "new"}))
    before = describe(write(tmp_path / "b", {"first": "old", "second/work": "mine"}))
    assert "'second' is a folder here" in ci.run("cache", "restore", "k", cwd=tmp_path / "b", status=2).stderr
    assert describe(tmp_path / "b") == before


def test_a_small_store_refuses_what_cannot_fit_and_evicts_the_rest(start_farm, tmp_path):
    small = start_farm("--no-local-worker", "--max-size", "8M")
    write_noise(tmp_path / "huge/huge", 9)
    assert "--max-size" in small.run("cache", "save", "k", "huge", cwd=tmp_path, status=2).stderr
    for name in "abcde":
        write_noise(tmp_path / name / name, 3)
        save(small, name, tmp_path / name)
    restore(small, "a", tmp_path / "out", status=1)
    restore(small, "e", tmp_path / "out")
    assert describe(tmp_path / "out") == describe(tmp_path / "e")
    assert "a" not in [entry["key"] for entry in small.json("cache", "list")["entries"]]


def test_check_forgets_the_entries_whose_blobs_are_gone(start_farm, tmp_path):
    farm = start_farm("--no-local-worker", backend=None)
    ci, bodies = Token(farm, "cache"), [str(number).encode() for number in range(1100)]
    save(ci, "k", write(tmp_path, {body.decode(): body for body in bodies}))
    for body in bodies:
        ci.call("PUT", f"/cache/gradle/{body.decode()}", body)
    for body in bodies[100:]:
        farm.blob(sha256(body)).unlink()
    farm.stop()
    tool(farm.programs / "accelfarmd", "--state", farm.state, "check")
    for table in ("cache_entries", "cache_chunks"):
        assert farm.sql(f"SELECT COUNT(*) FROM {table}") == "101"


@pytest.mark.slow
def test_eight_writers_overfill_the_store_and_get_only_whole_hits(start_farm, tmp_path):
    small = start_farm("--no-local-worker", "--max-size", "24M")

    def work(number):
        ci, folder, hits = Token(small, "cache"), tmp_path / str(number), 0
        chance = random.Random(SEED + number)
        for turn in range(16):
            body = chance.randbytes(MIB)
            assert ci.call("PUT", f"/cache/ccache/{turn}", body).status == 201
            save(ci, f"k{turn}", write(folder / f"in{turn}", {"a": body[1:]}))
            reply, earlier = ci.call("GET", f"/cache/ccache/{turn}"), turn - turn % 3
            assert reply.status == 404 or reply.body == body
            status = ci.run("cache", "restore", f"k{earlier}", "--dir", folder / "out", status=None).returncode
            assert status == 1 or (status == 0 and describe(folder / "out") == describe(folder / f"in{earlier}"))
            hits += status == 0
        return hits

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(work, range(8))) > 0
    assert sum(path.stat().st_size for path in small.state.glob("blobs/*/*")) <= 24 * MIB


def test_a_token_pins_the_farm(start_farm, tmp_path):
    ci = Token(start_farm("--no-local-worker", *tls_options(tmp_path)), "cache")
    save(ci, "k", write(tmp_path / "a", {"file": "x"}))
    assert restore(ci, "k", tmp_path / "b")["hit"]
    for pin in (None, "sha256//" + "A" * 43 + "="):
        assert "ACCELFARM_TLS_PIN" in ci.run("cache", "list", env={"ACCELFARM_TLS_PIN": pin}, status=3).stderr


def test_a_file_that_is_changed_through_a_mapping_is_saved_anew(ci, tmp_path):
    key, path = unique(), write(tmp_path / "a", {"data": bytes(4096)}) / "data"
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        for value in (1, 2):
            mapping[0] = value
            # Long enough for the file's times to count as settled.
            time.sleep(2.5 * (value == 1))
            ci.run("cache", "save", key, "data", cwd=path.parent)
    ci.run("cache", "restore", key, cwd=write(tmp_path / "b", {"other": ""}))
    assert (tmp_path / "b/data").read_bytes()[0] == 2
