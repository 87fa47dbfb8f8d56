"""accelfarm.lock, which pins what a build fetches."""

import json

import pytest
from git_host import add_library, commit, farm_with_host, git, outcome, printing
from harness import write


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with farm_with_host(tmp_path_factory) as own:
        yield own


@pytest.fixture
def locked(farm, tmp_path):
    """A project that fetches in every way, once it is locked and all that it fetches has changed."""
    folder, url, _ = add_library(farm.host)
    git(folder, "branch", "doomed", git(folder, "commit-tree", "-m", "doomed", "HEAD^{tree}"))
    (shallow, shallow_url), (listed, listed_url) = (farm.host.add({"value": "old\n"}) for _ in "ab")
    (path, file), (absent, absent_url) = (farm.host.add_file("old\n") for _ in "ab")
    absent.unlink()
    lines = f"git clone -q {url} a; git clone -q --depth 1 {shallow_url} b; git clone -q -b main {listed_url} c"
    lines += f"; cat a/value b/value c/value d/value; curl -fs {file}; curl -fs {absent_url} || echo none"
    write(tmp_path, printing(lines, deps={"git": listed_url, "ref": "main", "path": "d"}))
    assert url in farm.run("lock", tmp_path).stdout and not (tmp_path / "accelfarm-out").exists()
    for repository in (folder, shallow, listed):
        commit(repository, {"value": "new\n"})
    git(folder, "branch", "-D", "doomed")
    git(folder, "-c", "gc.reflogExpireUnreachable=now", "gc", "--quiet", "--prune=now")
    absent.write_text("new\n")
    return path


AS_LOCKED = ["three", "old", "old", "old", "old", "none"]


def test_a_locked_job_needs_no_server(farm, locked, tmp_path):
    locked.write_text("new\n")
    asked, lock = len(farm.host.requests), (tmp_path / "accelfarm.lock").read_text()
    assert [outcome(farm, tmp_path) for _ in "ab"] == [(False, AS_LOCKED), (True, AS_LOCKED)]
    assert "is unchanged" in farm.run("lock", cwd=tmp_path).stderr and len(farm.host.requests) == asked

    write(tmp_path, {"accelfarm.lock": json.loads(lock) | {"later": {"kept": True}}})
    updated = farm.json("lock", "--update", cwd=tmp_path)
    assert updated["later"] == {"kept": True} and updated == json.loads((tmp_path / "accelfarm.lock").read_text())
    assert outcome(farm, tmp_path) == (False, ["new"] * 6)


def test_a_lock_holds_on_another_farm_and_from_git(farm, start_farm, locked, tmp_path, monkeypatch):
    _, url = farm.host.add_copy(tmp_path)
    own = start_farm(*farm.host.options())
    assert [outcome(own, tmp_path, "--git", url) for _ in "ab"] == [(False, AS_LOCKED), (True, AS_LOCKED)]
    monkeypatch.setattr(farm.host, "mishap", lambda handler: handler.answer(500) is None)
    assert outcome(own, tmp_path) == (True, AS_LOCKED) and outcome(own, tmp_path, "--no-cache") == (False, AS_LOCKED)


def test_lock_adds_to_its_pins_and_leaves_them_after_a_failure(farm, tmp_path):
    (first, first_url), (_, second_url) = (farm.host.add_file("old\n") for _ in "ab")
    farm.run("lock", write(tmp_path, printing(f"curl -fs {first_url}") | {".gitignore": "*.lock"}))
    first.write_text("new\n")
    farm.run("lock", write(tmp_path, printing(f"curl -fs {first_url} {second_url}")))
    lock = (tmp_path / "accelfarm.lock").read_text()
    assert second_url in lock and outcome(farm, tmp_path) == (False, ["old", "old"])
    assert "as it was" in farm.run("lock", "--update", write(tmp_path, printing("false")), status=1).stderr
    assert (tmp_path / "accelfarm.lock").read_text() == lock


@pytest.mark.parametrize(
    "lock",
    [
        "<<<<<<< HEAD",
        {"version": 2},
        {"version": 1, "fetches": [{"url": "https://files.example/a"}]},
        {"version": 1, "fetches": [{"git": "https://code.example/team/a", "refs": {"HEAD": "--upload-pack=x"}}]},
        {"version": 1, "deps": [{"git": "https://code.example/team/a", "ref": "main", "commit": "main"}]},
    ],
)
def test_a_damaged_lock_is_named_and_can_be_replaced(farm, tmp_path, lock):
    write(tmp_path, printing("true") | {"accelfarm.lock": lock})
    assert "'accelfarm lock --update' writes it anew" in farm.run("build", cwd=tmp_path, status=2).stderr
    farm.run("lock", "--update", cwd=tmp_path)
    assert farm.build_one(tmp_path)["state"] == "succeeded"
