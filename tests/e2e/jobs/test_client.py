"""The client as a user meets it."""

import json
import os
import pty
import random
import re
import shutil

import pytest
from harness import TARGETS, Client, script, tool, unique, write

SEED = 20270101
LIST = "find . -mindepth 1 -not -name accelfarm.json -printf '%P %y %m\\n' | sort > $PREFIX/list"


def uploaded(farm, folder, *arguments):
    farm.build(write(folder, {"accelfarm.json": script(LIST)}), *arguments)
    return [line.split()[0] for line in (folder / "accelfarm-out/x86-avx512/list").read_text().splitlines()]


def git(folder, *arguments):
    return tool("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", folder, *arguments)


def test_tree_keeps_modes_links_and_empty_folders(farm, tmp_path):
    write(tmp_path, {"run": "", "data": ""})
    (tmp_path / "run").chmod(0o700)
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("/nowhere")
    os.mkfifo(tmp_path / "fifo")
    uploaded(farm, tmp_path)
    listed = (tmp_path / "accelfarm-out/x86-avx512/list").read_text()
    assert listed == "data f 644\nempty d 755\nlink l 777\nrun f 755\n"


def test_ignore_rules_apply_outside_git(farm, tmp_path):
    files = {".gitignore": "*.o\r\n!keep.o\r\n/secret/\r\n", "src/.gitignore": "local.*"}
    files |= dict.fromkeys(["a.o", "keep.o", "secret/key", "src/local.h", "src/a.c", "objects/b.o"], "")
    assert uploaded(farm, write(tmp_path, files)) == [".gitignore", "keep.o", "src", "src/.gitignore", "src/a.c"]


@pytest.mark.parametrize("kind", ["plain", "sha256", "split-index", "foreign"])
def test_checkouts_of_every_kind(farm, tmp_path, kind):
    git(tmp_path, "init", "-q", *(["--object-format=sha256"] if kind == "sha256" else []))
    write(tmp_path, {".gitignore": "*.gen\n", ".git/info/exclude": "notes\n"})
    write(tmp_path / "lib", dict.fromkeys(["tracked.gen", "built.gen", "notes", "new.c"], ""))
    git(tmp_path, "add", "-f", "lib/tracked.gen")
    if kind == "split-index":
        git(tmp_path, "update-index", "--split-index")
    if kind == "foreign" and os.geteuid() == 0:
        tool("chown", "-R", "daemon", tmp_path)
    assert uploaded(farm, tmp_path / "lib") == ["new.c", "tracked.gen"]


def test_outputs_and_own_key_are_never_uploaded(farm, tmp_path):
    write(tmp_path, {"dist/old": "", "accelfarm-out/old": "", "accelfarm.json": script(LIST)})
    shutil.copy(farm.config, tmp_path / "client.json")
    farm.build(tmp_path, "--out", "dist", env={"ACCELFARM_CONFIG": "client.json"})
    assert (tmp_path / "dist/x86-avx512/list").read_text() == ""


def test_many_and_large_files_round_trip(farm, tmp_path):
    files = {f"d{n % 7}/f{n}": f"{unique()}\n" for n in range(300)} | {
        "big": random.Random(SEED).randbytes(20_000_000),
        "empty": b"",
    }
    farm.build(write(tmp_path / "in", files | {"accelfarm.json": script("cp -r . $PREFIX")}), "--out", tmp_path / "out")
    tool("diff", "-r", tmp_path / "in", tmp_path / "out/x86-avx512")


def test_artifacts_of_an_earlier_build_go_unless_edited(farm, tmp_path):
    farm.build(write(tmp_path, {"accelfarm.json": script("cd $PREFIX; mkdir d; touch d/gone edited")}))
    out = write(tmp_path / "accelfarm-out/x86-avx512", {"edited": "mine", "mine": ""})
    farm.build(write(tmp_path, {"accelfarm.json": script("touch $PREFIX/new")}))
    assert sorted(path.name for path in out.iterdir()) == ["edited", "mine", "new"]


def test_result_signed_by_another_farm_is_refused(farm, tmp_path):
    config = json.loads(farm.config.read_text()) | {"farm_key": "12" * 32}
    write(tmp_path, {"accelfarm.json": script("touch $PREFIX/a")})
    result = farm.run("build", cwd=tmp_path, env={"ACCELFARM_CONFIG_JSON": json.dumps(config)}, status=3)
    assert "signature" in result.stderr and not (tmp_path / "accelfarm-out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifest_saved_on_windows(farm, tmp_path, encoding):
    text = '{\r\n\t"name": "win",\r\n\t"sources": ["src\\\\*.c"],\r\n\t"targets": {"s390x": {}}\r\n}\r\n'
    job = farm.build_one(write(tmp_path, {"accelfarm.json": text.encode(encoding), "src/a.c": "int a;\r\n"}))
    assert [artifact["path"] for artifact in job["artifacts"]] == ["libwin.a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"name": "a",\n"sources": ["a.c",]\n}', r"lib/accelfarm.json:3:\d+: not valid JSON"),
        ('{"name": "a",\n"name": "b"}', r"lib/accelfarm.json:2:\d+: .*duplicate"),
        ('{"targets": {"cuda": {"soucres": []}}}', r"lib/accelfarm.json: targets.cuda: .*did you mean 'sources'"),
        ('{"produce": "ptx", "targets": {"s390x": {}}}', r"lib/accelfarm.json: targets.s390x.produce: s390x has no"),
        ("", r"lib/accelfarm.json:1"),
    ],
)
def test_manifest_mistakes_need_no_farm(tmp_path, text, message):
    write(tmp_path, {"lib/accelfarm.json": text})
    result = Client("/nowhere", tmp_path / "home").run("build", "lib", cwd=tmp_path, status=2)
    assert re.search(message, result.stderr), result.stderr


def test_unclear_target_prints_the_command(farm, tmp_path):
    result = farm.run("build", "my lib", cwd=write(tmp_path, {"my lib/a.c": ""}), status=2)
    assert "accelfarm build 'my lib' --target s390x" in result.stderr


def test_missing_target_is_refused_with_those_there_are(start_farm, tmp_path):
    farm = start_farm()
    assert "xpu" not in [row["target"] for row in farm.json("targets")["targets"]]
    result = farm.run("build", cwd=write(tmp_path, {"k.kps": ""}), status=3)
    offered = ", ".join(sorted(set(TARGETS) - {"xpu"}))
    assert f"no worker offers the target 'xpu'; this farm has: {offered}" in result.stderr
    assert farm.json("jobs") == {"jobs": []}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["biuld"], 2, "did you mean 'build'"),
        (["key", "revok", "x"], 2, "did you mean 'key revoke'"),
        (["build", "nowhere"], 2, "'nowhere' is not a folder"),
        (["build", "--target", "cdua"], 2, "did you mean 'cuda'"),
        (["build", "--target", "s390x", "--arch", "z99"], 3, "architecture 'z99'; this farm has: .*z16"),
        (["build", "--target", "s390x", "--out", "."], 2, "--out must not be the source folder"),
        (["build", "--target", "s390x"], 1, "no file that s390x can build"),
        (["logs", "../keys?x"], 3, "no route|no job"),
        (["key", "create", "x", "--role", "bulid"], 2, "did you mean 'build'"),
        (["key", "create", "owner", "--role", "read"], 3, "already a key named 'owner'"),
    ],
)
def test_mistakes(farm, tmp_path, arguments, status, message):
    assert re.search(message, farm.run(*arguments, cwd=tmp_path, status=status).stderr)


def test_detach_logs_and_fetch(farm, tmp_path):
    write(tmp_path, {"accelfarm.json": script("printf 'one\\033]0;x\\a\\ntwo'; sleep 1; echo a > $PREFIX/a")})
    job = farm.run("build", "--detach", cwd=tmp_path).stdout.strip()
    assert farm.run("logs", job).stdout.endswith("one\ntwo\n")
    assert farm.json("logs", job)["state"] == "succeeded"
    assert farm.run("fetch", job, "--out", "o", cwd=tmp_path).stdout == "o/x86-avx512/a\n"
    assert (tmp_path / "o/x86-avx512/a").read_text() == "a\n" and job in farm.run("jobs").stdout


def test_terminal_gets_a_progress_line_per_target_and_colour(farm, tmp_path):
    write(tmp_path, {"a.c": f"#warning careful\nint {unique()};\n"})
    main, terminal = pty.openpty()
    build = farm.spawn("build", "-t", "s390x,x86-avx512", cwd=tmp_path, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    screen = b""
    with open(main, "rb", buffering=0) as reader, pytest.raises(OSError):
        while True:
            screen += reader.read(65536)
    farm.finish(build)
    assert all(re.search(name + rb" +\[\d/2\]", screen) for name in (b"s390x", b"x86-avx512"))
    assert re.search(rb"\033\[01;35mwarning", screen) and re.search(rb"\r\033\[\dA\033\[J", screen)


def test_doctor_names_what_is_wrong(start_farm):
    farm = start_farm("--no-local-worker")
    assert "no worker" in farm.run("doctor", status=3).stdout
    farm.daemon.stop()
    assert "cannot reach the farm" in farm.json("doctor", status=3)["checks"][-1]["detail"]
    assert "no farm is set up" in farm.run("status", env={"ACCELFARM_CONFIG": None}, status=3).stderr
