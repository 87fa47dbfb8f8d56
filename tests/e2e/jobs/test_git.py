"""Sources, dependencies and commit information from a real git server."""

import io
import json
import tarfile
import zipfile

import pytest
from git_host import ENCODED, PASSWORD, add_submodule, commit, farm_with_host, git, printing, said, statement
from harness import script, write
from protocol import Caller, sha256


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with farm_with_host(tmp_path_factory, "--allow-git", f"file://{tmp_path_factory.getbasetemp()}") as own:
        yield own


def refusal(farm, folder, url, *arguments, status=3):
    result = farm.run("build", "--git", url, *arguments, cwd=folder, status=status)
    said = [line for line in result.stderr.splitlines(keepends=True) if "the farm is fetching" not in line]
    assert len(said) == 1 and not result.stdout, result.stderr
    return said[0]


def add_large_file(folder, contents):
    git(folder, "lfs", "install", "--local")
    git(folder, "lfs", "track", "*.bin")
    commit(folder, {"data/weights.bin": contents})
    assert git(folder, "show", "HEAD:data/weights.bin").startswith("version ")


def test_every_kind_of_ref_and_a_moved_branch(farm, tmp_path):
    folder, url = farm.host.add(printing("cat value") | {"value": "one"})
    first = git(folder, "rev-parse", "HEAD")
    git(folder, "tag", "--annotate", "v1", "--message", "v1")
    assert farm.build_one(tmp_path, "--git", url)["source"]["commit"] == first
    commit(folder, {"value": "two"})
    for name, value in [("refs/pull/1/head", "pull"), ("refs/pull/2/head", "loose")]:
        git(folder, "update-ref", name, loose := commit(folder, {"value": value}))
        git(folder, "reset", "--hard", "HEAD~")
    refs = {"main": "two", "v1": "one", first: "one", first[:9]: "one", "refs/pull/1/head": "pull", loose: "loose"}
    for ref, value in refs.items():
        job = farm.build_one(tmp_path, "--git", url, "--ref", ref)
        assert (said(tmp_path), job["cached"]) == (value, value == "one"), ref


@pytest.mark.parametrize("commit_info", [False, True])
def test_commit_and_its_checkout_share_a_result(farm, tmp_path, commit_info):
    inner, _ = farm.host.add({"deep": "deep\n"})
    middle, middle_url = farm.host.add({})
    pinned = add_submodule(middle, inner, "inner")
    files = {"sub/.gitattributes": "*.bat eol=crlf\n*.h ident\n", "sub/a.bat": "a\n", "sub/a.h": "$Id$\n", "empty": ""}
    folder, url = farm.host.add(files | printing("cat lib/middle/inner/deep link", commit_info=commit_info))
    (folder / "link").symlink_to("sub/a.bat")
    (folder / "empty").chmod(0o755)
    git(folder, "tag", "--annotate", "v1", "--message", "v1")
    add_submodule(folder, middle, "lib/middle")
    commit(middle, {"later": "not pinned"})
    assert not farm.build_one(tmp_path, "--git", url)["cached"] and said(tmp_path) == "deep\na\n"
    resolved = statement(tmp_path)["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert [entry.get("name") for entry in resolved] == [None, "lib/middle", "lib/middle/inner"]
    assert resolved[1]["digest"]["gitCommit"] == pinned and middle_url in resolved[1]["uri"]
    git(tmp_path, "clone", "--quiet", "--recursive", url, "clone")
    assert farm.build_one(tmp_path / "clone")["cached"]


def test_many_clients_download_once(farm, tmp_path):
    folder, url = farm.host.add(printing("true"))
    builds = [farm.spawn("build", "--git", url, "--out", tmp_path / str(n)) for n in range(6)]
    for build in builds:
        farm.finish(build)
    assert sum(folder.name in path and b"command=fetch" in body for path, _, body in farm.host.requests) == 1


def test_private_repository_with_lfs_shows_no_credential(farm, tmp_path):
    folder, url = farm.host.add(printing("cat data/weights.bin; env; ls -A", commit_info=True), "private")
    add_large_file(folder, "the weights\n")
    job = farm.build_one(tmp_path, "--git", url)
    assert said(tmp_path).startswith("the weights\n")
    with_password = url.replace("//", f"//farm:{PASSWORD}@")
    write(tmp_path, {"deps.json": script("true", deps={"git": with_password, "ref": "main"})})
    texts = [json.dumps(job), json.dumps(statement(tmp_path)), farm.run("logs", job["id"]).stdout]
    texts += [refusal(farm, tmp_path, url + "-gone"), refusal(farm, tmp_path, with_password, status=2)]
    texts += [refusal(farm, tmp_path, url, "--manifest", "deps.json", status=2), farm.daemon.log.read_text()]
    for kept in [*farm.state.glob("farm.db*"), *(farm.state / "git").rglob("*"), *(farm.state / "blobs").rglob("*")]:
        texts.append(kept.read_text(errors="replace") if kept.is_file() else "")
    assert not [text for text in texts if PASSWORD in text or ENCODED in text]
    assert all(header is None for path, header, _ in farm.host.requests if not path.startswith("/private/"))


def test_local_repository_with_lfs(farm, tmp_path):
    folder, _ = farm.host.add(printing("cat data/weights.bin"))
    add_large_file(folder, "local weights")
    farm.build(tmp_path, "--git", f"file://{folder}")
    assert said(tmp_path) == "local weights"


def test_only_allowed_prefixes_are_fetched(farm, tmp_path, monkeypatch):
    host = farm.host
    outside, outside_url = host.add(printing("true"), "public-not")
    assert f"--allow-git {outside_url}" in refusal(farm, tmp_path, outside_url)
    for way in ("..", "%2e%2e"):
        assert "is no git URL" in refusal(
            farm, tmp_path, f"{host.url}/public/{way}/public-not/{outside.name}", status=2
        )
    assert "--allow-git" in refusal(farm, tmp_path, f"{host.url}/public/to/public-not/{outside.name}")

    folder, url = host.add(printing("true"))
    assert farm.build_one(tmp_path, "--git", f"{host.url}/public/to/public/{folder.name}")["state"] == "succeeded"
    assert ",namespace=other" in refusal(farm.add_key("build", "--namespace", "other"), tmp_path, url)
    add_large_file(folder, "elsewhere")
    monkeypatch.setattr(host, "lfs_host", f"{host.url}/public-not")
    assert "LFS file 'data/weights.bin': this farm may not" in refusal(farm, tmp_path, url)
    monkeypatch.undo()
    add_submodule(folder, outside, "a")
    git(folder, "config", "--file", ".gitmodules", "submodule.a.url", outside_url)
    commit(folder)
    assert f"submodule 'a' from {outside_url}: this farm may not" in refusal(farm, tmp_path, url)
    assert not [path for path, _, _ in host.requests if path.startswith("/public-not")]


def test_what_is_missing_is_named(farm, tmp_path):
    other, _ = farm.host.add({})
    folder, url = farm.host.add(printing("true"))
    assert "no branch, tag or commit 'v9'" in refusal(farm, tmp_path, url, "--ref", "v9")
    assert "cannot be a branch" in refusal(farm, tmp_path, url, "--ref", "a:b", status=2)
    assert "not found" in refusal(farm, tmp_path, url + "-gone")
    assert "'native'" in refusal(farm, tmp_path, url, "--arch", "native", status=2)
    assert "no worker offers the architecture 'z99'" in refusal(farm, tmp_path, url, "--target=s390x", "--arch=z99")
    add_submodule(folder, other, "lib")
    unpushed = commit(folder / "lib")
    commit(folder)
    message = refusal(farm, tmp_path, url)
    assert "submodule 'lib'" in message and unpushed in message


def test_server_that_hangs(farm, start_farm, tmp_path):
    own = start_farm("--no-local-worker", "--git-timeout", "1", *farm.host.options())
    assert "did not finish in time" in refusal(own, tmp_path, f"{farm.host.url}/public/hang")


def test_deps_are_cloned_and_placed_with_no_network(farm, tmp_path):
    inner, _ = farm.host.add({"inner": "inner\n"})
    library, url = farm.host.add({"value": "old\n"}, "public")
    old = git(library, "rev-parse", "HEAD")
    commit(library, {"value": "new\n"})
    add_submodule(library, inner, "sub")
    git(library, "tag", "--annotate", "v2", "--message", "v2")
    deps = [{"git": url, "ref": old}, {"git": url, "ref": "v2"}, {"git": url, "ref": "main", "path": "third/lib"}]
    line = f"git clone -q {url}.git a; git -C a checkout -q {old}; git clone -q --recursive --depth 1 -b v2 {url} b"
    write(tmp_path, printing(f"{line}; cat a/value b/value b/sub/inner third/lib/value", deps=deps))
    assert farm.build_one(tmp_path)["deps"][0]["commit"] == old and said(tmp_path) == "old\nnew\ninner\nnew\n"
    assert old in json.dumps(statement(tmp_path)["predicate"]["buildDefinition"]["resolvedDependencies"])
    assert farm.build_one(tmp_path)["cached"]
    commit(library, {"value": "newer\n"})
    assert not farm.build_one(tmp_path)["cached"] and said(tmp_path).endswith("newer\n")
    write(tmp_path, {"third/lib/mine": ""})
    assert "files of its own at 'third/lib'" in farm.run("build", cwd=tmp_path, status=2).stderr


def test_commit_info(farm, tmp_path):
    line = 'git rev-parse HEAD; cd "$BUILD"; git describe --dirty; git rev-list --count HEAD'
    files = printing(line, commit_info=True) | {".gitignore": "accelfarm-out"}
    assert "not in a git checkout" in farm.run("build", write(tmp_path, files), status=2).stderr
    folder, _ = farm.host.add(files | {"value": "clean"})
    git(folder, "tag", "--annotate", "v1", "--message", "v1")
    commit(folder)
    for value, suffix in [("clean", ""), ("edited", "-dirty")]:
        farm.build(write(folder, {"value": value}))
        assert said(folder).split() == [git(folder, "rev-parse", "HEAD"), git(folder, "describe") + suffix, "2"]
    git(tmp_path, "clone", "--quiet", "--depth=1", "--branch=v1", f"file://{folder}", "shallow")
    farm.build(tmp_path / "shallow")
    assert said(tmp_path / "shallow").split()[1:] == ["v1", "1"]


def test_job_route_takes_a_git_source(farm):
    folder, url = farm.host.add(printing("true"))
    body = {"target": "x86-avx512", "source": {"git": url, "ref": "main"}}
    caller = Caller(farm)
    job = caller.call("POST", "/v1/jobs", body).json
    assert job["source"]["commit"] == git(folder, "rev-parse", "HEAD")
    assert caller.call("GET", f"/v1/jobs/{job['id']}?wait=60").json["state"] == "succeeded"
    body["source"]["commit"] = "0" * 40
    assert "not at the commit asked for" in caller.call("POST", "/v1/jobs", body).detail


def test_submodules_can_be_left_out(farm, tmp_path):
    inner, _ = farm.host.add({"file": ""})
    middle, _ = farm.host.add({"file": ""})
    add_submodule(middle, inner, "one")
    add_submodule(middle, inner, "two")
    folder, url = farm.host.add(printing("find * -name file | sort", submodules=False))
    add_submodule(folder, middle, "lib/middle")
    add_submodule(folder, inner, "tests/unity")
    git(folder, "config", "--file", ".gitmodules", "submodule.tests/unity.url", "https://elsewhere.example/unity")
    commit(folder)
    assert not farm.build_one(tmp_path, "--git", url)["cached"] and said(tmp_path) == ""

    choices = {"lib/*": ["file", "one/file", "two/file"], "lib/middle/two": ["file", "two/file"]}
    for pattern, files in choices.items():
        write(tmp_path, printing("find * -name file | sort", targets={"x86-avx512": {"submodules": [pattern]}}))
        farm.build(tmp_path, "--git", url, "--manifest", "accelfarm.json")
        assert said(tmp_path).split() == [f"lib/middle/{name}" for name in files]
    message = refusal(farm, write(tmp_path, printing("true")), url, "--manifest", "accelfarm.json")
    assert "--allow-git https://elsewhere.example/unity" in message and '"submodules" can leave it out' in message


def test_mirrors_serve_a_source_its_submodules_and_its_large_files(farm, start_farm, tmp_path):
    inner, _ = farm.host.add({"inner": "inner\n"})
    folder, _ = farm.host.add(printing("cat lib/inner data/weights.bin"), "private")
    add_large_file(folder, "weights\n")
    add_submodule(folder, inner, "lib")
    git(folder, "config", "--file", ".gitmodules", "submodule.lib.url", "git@other.example:team/inner.git")
    commit(folder)
    rules = [f"https://code.example/team,mirror={farm.host.url}/private,credentials={farm.host.root}/secret"]
    rules += [f"git@other.example:team/inner,mirror=file://{inner}"]
    own = start_farm(*(f"--allow-git={rule}" for rule in rules))
    job = own.build_one(tmp_path, "--git", f"https://code.example/team/{folder.name}")
    assert said(tmp_path) == "inner\nweights\n" and not job["cached"]
    assert "127.0.0.1" not in json.dumps(job["source"]) and str(inner) not in json.dumps(statement(tmp_path))
    assert "--allow-git" in refusal(own, tmp_path, f"file://{inner}")


def test_pinned_commits_are_fetched_without_their_history(farm, tmp_path):
    def history(name):
        folder, url = farm.host.add({"old": name})
        first = git(folder, "rev-parse", "HEAD")
        (folder / "old").unlink()
        commit(folder)
        return folder, url, first

    (inner, _, old_inner), (library, library_url, old_library), (folder, url, old) = map(history, "abc")
    add_submodule(folder, inner, "inner")
    deps = {"git": library_url, "ref": git(library, "rev-parse", "HEAD"), "path": "library"}
    pinned = commit(folder, printing(f"git clone -q {library_url} copy; git -C copy rev-list --count HEAD", deps=deps))

    def held(commit_id):
        mirrors = [path for path in (farm.state / "git").iterdir() if (path / "objects").exists()]
        return any(commit_id in git(path, "cat-file", "--batch-all-objects", "--batch-check") for path in mirrors)

    assert not farm.build_one(tmp_path, "--git", url, "--ref", pinned)["cached"] and said(tmp_path) == "1\n"
    assert held(pinned) and not any(map(held, (old, old_inner, old_library)))
    write(tmp_path, printing("git rev-list --count HEAD", commit_info=True))
    farm.build(tmp_path, "--git", url, "--ref", pinned, "--manifest", "accelfarm.json")
    assert said(tmp_path) == "4\n"


def test_large_files_come_in_batches_through_refusals(farm, tmp_path, monkeypatch):
    host = farm.host
    folder, url = host.add(printing("cat data/*.bin | wc -l"))
    add_large_file(folder, folder.name + "\n")
    files = {f"data/{n:03}.bin": f"{folder.name} {n}\n" for n in range(149)}
    commit(folder, files)
    refused = sha256(files["data/120.bin"].encode())
    busy = [1]

    def be_busy_once(handler):
        if handler.path.endswith("/batch") and busy and busy.pop():
            handler.answer(429, headers=[("Retry-After", 1)])
            return True
        return False

    def batches():
        asked = [body for path, _, body in host.requests if folder.name in path and path.endswith("/batch")]
        return [len(json.loads(body)["objects"]) for body in asked]

    monkeypatch.setattr(host, "mishap", be_busy_once)
    monkeypatch.setattr(host, "lfs_answers", {refused: {"error": {"code": 509, "message": "over its quota"}}})
    message = farm.run("build", "--git", url, cwd=tmp_path, status=3).stderr
    assert "'data/120.bin': the server refuses it with code 509: over its quota" in message
    assert batches() == [100, 100, 50]
    host.lfs_answers.clear()
    farm.build(tmp_path, "--git", url)
    assert said(tmp_path) == "150\n" and batches()[3:] == [30]


def tar_of(entries, mode="w:gz"):
    """Each entry is a name with contents, or with a TarInfo's type and link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, contents in entries.items():
            entry = tarfile.TarInfo(name)
            if isinstance(contents, tuple):
                entry.type, entry.linkname = contents
            else:
                entry.size, entry.mode = len(contents), 0o755 if name.endswith(".sh") else 0o644
            archive.addfile(entry, None if isinstance(contents, tuple) else io.BytesIO(contents))
    return packed.getvalue()


def archive_dependency(host, contents, path):
    return {"url": host.add_file(contents)[1], "sha256": sha256(contents), "path": path}


def test_archives_in_deps(farm, tmp_path):
    entries = {"lib-1/run.sh": b"#!/bin/sh\necho ran\n", "lib-1/deep/caf\u00e9": b"text\n", "lib-1/.git/HEAD": b""}
    entries |= {"lib-1/soft": (tarfile.SYMTYPE, "deep/caf\u00e9"), "lib-1/hard": (tarfile.LNKTYPE, "lib-1/run.sh")}
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("\u00e4", "b/c"):
            archive.writestr(zipfile.ZipInfo(name), "zipped\n")
    packed = {"third/gz": tar_of(entries), "third/xz": tar_of(entries, "w:xz"), "zip": zipped.getvalue()}
    deps = [archive_dependency(farm.host, contents, path) for path, contents in packed.items()]
    write(tmp_path, printing("third/gz/run.sh; third/xz/hard; cat third/gz/soft zip/\u00e4 zip/b/c", deps=deps))
    assert not farm.build_one(tmp_path)["cached"] and said(tmp_path).split() == [
        "ran",
        "ran",
        "text",
        "zipped",
        "zipped",
    ]
    resolved = statement(tmp_path)["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert resolved[3] == {"name": "zip", "uri": deps[2]["url"], "digest": {"sha256": deps[2]["sha256"]}}
    asked = len(farm.host.requests)
    assert farm.build_one(tmp_path)["cached"] and len(farm.host.requests) == asked


def test_one_folder_of_a_dependency(farm, tmp_path):
    _, url = farm.host.add({"include/api.h": "", "other": ""})
    deps = [{"git": url, "ref": "main", "subdir": "include", "path": "third/lib"}]
    deps += [archive_dependency(farm.host, tar_of({"top/a/b/c": b"", "top/d": b""}), "packed") | {"subdir": "a/b"}]
    farm.build(write(tmp_path, printing("find packed third -type f", deps=deps)))
    assert said(tmp_path).split() == ["packed/c", "third/lib/api.h"]
    write(tmp_path, printing("true", deps=deps[0] | {"subdir": "other"}))
    assert "has no folder 'other'" in farm.run("build", cwd=tmp_path, status=2).stderr


def test_a_file_in_deps_is_pinned_for_the_build_to_download(farm, tmp_path):
    path, url = farm.host.add_file("old")
    write(tmp_path, printing(f"curl -fs {url}", deps={"url": url, "sha256": sha256(b"old")}))
    farm.build(tmp_path)
    path.write_text("new")
    assert farm.build_one(tmp_path)["cached"]
    assert not farm.build_one(tmp_path, "--no-cache")["cached"] and said(tmp_path) == "old"


@pytest.mark.parametrize(
    "contents, change, complaint",
    [
        (tar_of({"../out": b""}), {}, "'../out' lies outside it"),
        (tar_of({"a": (tarfile.SYMTYPE, "/tmp"), "a/b": b""}), {}, "uses 'a' as a folder"),
        (tar_of({"a": (tarfile.FIFOTYPE, "")}), {}, "is no file, folder or link"),
        (tar_of({"a": bytes(9000)}, "w")[:2000], {}, "no tar or zip archive"),
        (b"<html>", {}, "no tar or zip archive"),
        (b"other", {"sha256": "0" * 64}, f"has the SHA-256 {sha256(b'other')}"),
        (b"", {"url": "https://elsewhere.example/a.tar"}, "--allow-url https://elsewhere.example/a.tar"),
    ],
    ids=["climbs", "through-a-link", "pipe", "cut-off", "no-archive", "other-digest", "not-allowed"],
)
def test_bad_archives_are_refused(farm, tmp_path, contents, change, complaint):
    write(tmp_path, printing("true", deps=archive_dependency(farm.host, contents, "lib") | change))
    assert complaint in farm.run("build", cwd=tmp_path, status=3).stderr
