"""Sources, dependencies and commit information from a real git server."""

import base64
import json

import pytest
from git_host import ENCODED, PASSWORD, commit, farm_with_host, git
from harness import script, write
from protocol import Caller


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with farm_with_host(tmp_path_factory, "--allow-git", f"file://{tmp_path_factory.getbasetemp()}") as own:
        yield own


def printing(line, **more):
    return {"accelfarm.json": script(f'({line}) >"$PREFIX/said"', **more)}


def said(folder):
    return (folder / "accelfarm-out/x86-avx512/said").read_text()


def refusal(farm, folder, url, *arguments, status=3):
    result = farm.run("build", "--git", url, *arguments, cwd=folder, status=status)
    assert result.stderr.count("\n") == 1 and not result.stdout, result.stderr
    return result.stderr


def statement(folder):
    envelope = json.loads((folder / "accelfarm-out/x86-avx512.provenance.json").read_text())
    return json.loads(base64.b64decode(envelope["payload"]))


def add_submodule(folder, other, path):
    git(folder, "submodule", "add", "--quiet", str(other), path)
    git(folder, "config", "--file", ".gitmodules", f"submodule.{path}.url", f"../{other.name}")
    return commit(folder)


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
