"""Which worker gets an environment's jobs, and what it keeps of them."""

import json

import pytest
from harness import script, unique, wait_until, write
from holding import HELD, release
from images import Layout, bare_machine, debian

pytestmark = pytest.mark.slow


@pytest.fixture
def farm(start_farm, tmp_path):
    own = start_farm("--no-local-worker")
    layout = Layout(tmp_path / "layout")
    base = layout.layer(debian(11))
    images = [layout.image(base, variables=[f"NUMBER={number}"]) for number in range(2)]
    own.images = [own.run("env", "push", layout.archive(image)).stdout.strip() for image in images]
    return own


def project(folder, image, *steps):
    return write(
        folder / unique(), {"accelfarm.json": script(*steps, "touch $PREFIX/made", environment={"image": image})}
    )


def holders(farm):
    return {entry["declared"]["image"]: entry["workers"] for entry in farm.json("env", "list")["environments"]}


def test_holder_is_preferred_and_others_help_when_it_is_busy(farm, tmp_path):
    image = farm.images[0]
    farm.add_worker("holder", "--slots=1", wrapper=bare_machine(farm.folder))
    farm.build_one(project(tmp_path, image))
    farm.add_worker("another", "--slots=1", wrapper=bare_machine(farm.folder))
    wait_until(lambda: holders(farm) == {image: ["holder"]})
    assert {farm.build_one(project(tmp_path, image))["worker"] for _ in range(6)} == {"holder"}

    held = farm.spawn("build", cwd=project(tmp_path, image, HELD))
    assert "started\n" in held.stderr
    (target,) = (each for each in farm.json("status")["targets"] if each["target"] == "x86-avx512")
    assert target["running"] == {"job": 1, "unit": 0}
    assert farm.build_one(project(tmp_path, image))["worker"] == "another"
    release(farm.folder / "holder")
    farm.finish(held)


def test_environment_in_use_is_not_evicted(farm, tmp_path):
    first, second = farm.images
    farm.add_worker("small", "--slots=2", "--environments-size=200M", wrapper=bare_machine(farm.folder))
    held = farm.spawn("build", cwd=project(tmp_path, first, HELD, "gcc --version"))
    assert "started\n" in held.stderr
    farm.build_one(project(tmp_path, second))
    wait_until(lambda: holders(farm) == {first: ["small"], second: []})
    release(farm.folder / "small")
    farm.finish(held)
    farm.build_one(project(tmp_path, second))
    wait_until(lambda: holders(farm) == {first: [], second: ["small"]})


def test_killed_worker_leaves_nothing_half_made(farm, tmp_path):
    worker = farm.add_worker("fragile", "--slots=1")
    roots = farm.folder / "fragile/environments"
    build = farm.spawn("build", "--json", cwd=project(tmp_path, farm.images[0], "gcc --version > $PREFIX/version"))
    wait_until(lambda: list(roots.glob("unfinished/*/root/usr")))
    worker.kill()
    assert sorted(path.name for path in roots.iterdir()) == ["lent", "unfinished"]
    worker.start()
    (job,) = json.loads(farm.finish(build).stdout)["jobs"]
    assert farm.run("logs", job["id"]).stdout.count("files from the farm") <= 1
    assert job["state"] == "succeeded" and list((roots / "unfinished").iterdir()) == []
