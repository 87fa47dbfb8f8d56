"""Jobs in images: from a real registry, or pushed as archives."""

import base64
import json
import shutil

import pytest
from harness import Farm, copy_example, script, tool, unique, write
from images import PASSWORD, Layout, Registry, bare_machine, debian
from projects import units

NO_COMPILER = "the environment has no compiler for x86-avx512: it has no bin/"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    own = Registry(tmp_path_factory.mktemp("registry"))
    yield own
    own.stop()


@pytest.fixture(scope="module")
def farm(tmp_path_factory, registry, usual_backend):
    folder = tmp_path_factory.mktemp("farm")
    own = Farm(folder, "--no-local-worker", f"--allow-image={registry.host}/team/,insecure", backend=usual_backend())
    own.add_worker("bare", "--slots=2", "--max-disk=600M", wrapper=bare_machine(folder))
    yield own
    own.remove()


@pytest.fixture
def layout(tmp_path):
    own = Layout(tmp_path / "layout")
    yield own
    shutil.rmtree(tmp_path)


def project(tmp_path, image, *steps):
    manifest = script(*steps or ["true"], environment={"image": image})
    return write(tmp_path / "project", {"accelfarm.json": manifest})


def small(layout, **more):
    """It has no compiler."""
    return layout.image(layout.layer({"note": unique().encode()}), **more)


def refusal(farm, tmp_path, image, status=2):
    return farm.run("build", cwd=project(tmp_path, image), status=status).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("release", "gcc"), [(11, "10."), (13, "14.")])
def test_example_in_debian_on_a_worker_without_a_compiler(farm, registry, layout, tmp_path, release, gcc):
    assert [worker["toolchains"] for worker in farm.json("status")["workers"]] == [[]]
    image = layout.image(layout.layer(debian(release)))
    reference = registry.push(layout, layout.index(small(layout, cpu="arm64"), image), f"team/debian:{release}")
    folder = copy_example("image", tmp_path)
    manifest = json.loads((folder / "accelfarm.json").read_text())
    write(folder, {"accelfarm.json": manifest | {"environment": {"image": reference}}})
    job = farm.build_one(folder)
    assert job["toolchain"]["version"].startswith(gcc) and job["test"] == "passed" and units(job)[0] > 0
    assert "unpacking layer 1 of 1" in job["stderr"] and "wrote accelfarm.lock" in job["stderr"]
    assert f"gcc {gcc}" in tool(folder / "accelfarm-out/x86-avx512/bin/versions")
    envelope = json.loads((folder / "accelfarm-out/x86-avx512.provenance.json").read_text())
    used = json.loads(base64.b64decode(envelope["payload"]))["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert {"name": reference, "digest": {"sha256": image["digest"][7:]}} in used

    # The lock holds when the tag moves, and only `lock --update` follows it.
    registry.push(layout, small(layout), f"team/debian:{release}")
    again = farm.build_one(folder)
    assert again["cached"] and "wrote" not in again["stderr"]
    assert NO_COMPILER in farm.run("lock", "--update", cwd=folder, status=1).stderr
    assert json.loads((folder / "accelfarm.lock").read_text())["environments"][0]["image"] == image["digest"]
    listed = {entry["digest"]: entry for entry in farm.json("env", "list")["environments"]}
    assert listed[job["environment"]["digest"]]["workers"] == ["bare"]
    assert reference in farm.run("env", "list").stdout


@pytest.mark.slow
def test_layers_whiteouts_and_variables(farm, registry, layout, tmp_path):
    lower = {"kit/gone": b"1", "kit/stays": b"1", "kit/dir/old": b"1", "kit/tree/deep/x": b"1", "kit/turns/x": b"1"}
    lower |= {"kit/tools": ("link", "/usr/share")}
    upper = {"kit/.wh.gone": b"", "kit/dir/new": b"2", "kit/dir/.wh..wh..opq": b"", "kit/.wh.tree": b""}
    upper |= {"kit/turns": b"2", "kit/twin": ("hard", "kit/stays"), "kit/tools/through": b"2", "kit/bücher": b"2"}
    layers = [layout.layer(debian(13)), layout.layer(lower, "gzip"), layout.layer(upper, "zstd")]
    image = layout.image(*layers, variables=["GREETING=a b=c", "PATH=/kit:/usr/bin"])
    steps = ["cd /kit && find . -type f | sort > $PREFIX/files", "cat /usr/share/through /kit/twin > $PREFIX/read"]
    steps += ['echo "$GREETING ${PATH##*/plan/bin:}" > $PREFIX/variables', "! touch /kit/new"]
    folder = project(tmp_path, registry.push(layout, image, "team/layers:1"), *steps)
    farm.build_one(folder)
    out = folder / "accelfarm-out/x86-avx512"
    assert (out / "files").read_text().split() == ["./bücher", "./dir/new", "./stays", "./turns", "./twin"]
    assert (out / "read").read_text() == "21"
    assert (out / "variables").read_text().startswith("a b=c ") and "/kit:" in (out / "variables").read_text()


def test_only_new_layers_are_pulled_and_a_damaged_one_is_not_kept(farm, registry, layout, tmp_path):
    first, second = (layout.layer({name: unique().encode()}, "gzip") for name in "ab")
    assert NO_COMPILER in refusal(farm, tmp_path, registry.push(layout, layout.image(first), "team/one:1"), 1)
    reference = registry.push(layout, layout.image(first, second), "team/two:1")
    whole = registry.file_of(second).read_bytes()
    registry.file_of(second).write_bytes(whole[:-4] + b"xxxx")
    assert "igest did not match" in refusal(farm, tmp_path, reference, 3)
    registry.file_of(second).write_bytes(whole)
    assert NO_COMPILER in refusal(farm, tmp_path, reference, 1)
    assert (registry.downloads(first), registry.downloads(second)) == (1, 2)


def test_bad_references(farm, registry, layout, tmp_path):
    arm = registry.push(layout, layout.index(small(layout, cpu="arm64")), "team/arm:1")
    foreign = layout.layer({"a": b""}) | {"urls": [f"http://{registry.host}/elsewhere"]}
    for image, status, message in [
        (f"{registry.host}/team/arm:2", 2, "the registry has no such image, tag or digest"),
        (f"{registry.host}/team/arm@sha256:{'1' * 64}", 2, "the registry has no such image, tag or digest"),
        (f"{registry.host}/teamwork/arm:1", 3, f"start accelfarmd with --allow-image {registry.host}/teamwork/arm"),
        ("debian:11", 2, "write it with its registry"),
        (f"sha256:{'1' * 64}", 2, "accelfarm env push"),
        (arm, 3, "it holds nothing for linux/amd64, only for linux/arm64"),
    ]:
        assert message in refusal(farm, tmp_path, image, status)
    assert (
        "lies outside its registry" in farm.run("env", "push", layout.archive(layout.image(foreign)), status=2).stderr
    )
    assert not (tmp_path / "project/accelfarm.lock").exists()


def test_credentials_and_namespaces(start_farm, layout, tmp_path):
    locked = Registry(tmp_path / "registry", locked=True)
    try:
        write(tmp_path, {"right": PASSWORD + "\r\n", "wrong": "team:guess"})
        rules = [f"right,credentials={tmp_path}/right", f"wrong,credentials={tmp_path}/wrong", "none"]
        farm = start_farm("--no-local-worker", *(f"--allow-image={locked.host}/{rule},insecure" for rule in rules))
        names = {name: locked.push(layout, small(layout), f"{name}/a:1") for name in ("right", "wrong", "none")}
        assert "refuses the farm's credentials" in refusal(farm, tmp_path, names["wrong"], 3)
        assert "refuses a farm without credentials=FILE" in refusal(farm, tmp_path, names["none"], 3)
        assert "no worker with the CPU x86_64" in refusal(farm, tmp_path, names["right"], 3)
        other = farm.add_key("build", "--namespace=other")
        assert ",namespace=other" in refusal(other, tmp_path, names["right"], 3)
        assert other.json("env", "list")["environments"] == [] != farm.json("env", "list")["environments"]
        assert not list(farm.state.glob("*/*/auth-*")) and "opensesame" not in farm.daemon.log.read_text()
    finally:
        locked.stop()


def test_missing_programs_are_named(start_farm, tmp_path):
    (tmp_path / "bin").mkdir()
    farm = start_farm("--no-local-worker", "--allow-image=localhost:1", wrapper=["env", f"PATH={tmp_path}/bin"])
    assert "accelfarmd needs skopeo for this" in refusal(farm, tmp_path, "localhost:1/a:1", 3)
    write(tmp_path / "project", {"accelfarm.json": script("true", environment={"conda": "make"})})
    assert "accelfarmd needs micromamba for this" in farm.run("build", cwd=tmp_path / "project", status=3).stderr


@pytest.mark.slow
def test_pushed_archives(farm, layout, tmp_path):
    image = layout.image(layout.layer(debian(11)), layout.layer({"mark": b"pushed"}), variables=["WHERE=there"])
    oci, saved = layout.archive(image), tmp_path / "saved.tar"
    tool("skopeo", "--insecure-policy", "copy", layout.name(image), f"docker-archive:{saved}:team/saved:1")
    assert farm.run("env", "push", oci).stdout == image["digest"] + "\n"
    size = farm.json("status")["cache"]["bytes"]
    digest = farm.run("env", "push", saved).stdout.strip()
    assert farm.json("status")["cache"]["bytes"] < size + 100000
    folder = project(tmp_path, digest, "echo $(cat /mark) $WHERE > $PREFIX/seen")
    farm.build_one(folder)
    assert (folder / "accelfarm-out/x86-avx512/seen").read_text() == "pushed there\n"
    assert "team/saved:1" in farm.run("env", "list").stdout
    assert "the farm has no such image" in refusal(farm.add_key("build", "--namespace=other"), tmp_path, digest)


def test_bad_archives(farm, layout, tmp_path):
    lacking = layout.layer({"a": unique().encode()})
    layout.path(lacking).unlink()
    whole = layout.archive(small(layout))
    write(tmp_path, {"text": "FROM debian\n", "empty": "", "cut": whole.read_bytes()[:2600]})
    tool("tar", "-cf", "exported", "text", cwd=tmp_path)
    for path, message in [
        ("absent", "is no archive that can be read"),
        ("empty", "is no archive that can be read"),
        ("text", "no tar or zip archive"),
        ("cut", "no tar or zip archive"),
        ("exported", "and not with 'export'"),
        (layout.archive(small(layout), small(layout)), "it holds 2 images"),
        (layout.archive(layout.image(lacking)), f"its layer {lacking['digest']} is missing"),
    ]:
        assert message in farm.run("env", "push", path, cwd=tmp_path, status=2).stderr
    assert farm.add_key("read").run("env", "push", whole, status=3)


def test_blob_that_was_not_pushed_as_an_image_cannot_be_named(farm, layout, tmp_path):
    image = small(layout)
    folder = project(tmp_path, image["digest"])
    shutil.copytree(layout.folder, folder / "layout")
    assert "the farm has no such image" in farm.run("build", cwd=folder, status=2).stderr


def test_layers_stay_inside_their_root_and_the_limit(farm, layout, tmp_path):
    outside = write(farm.folder / "outside", {"secret": "kept"})
    outside.chmod(0o777)
    up = "../" * 12 + str(outside)[1:]
    for entries, message in [
        ({f"{up}/new": b"x"}, "lies outside it"),
        ({"way": ("link", str(outside)), "way/new": b"x"}, "cannot write"),
        ({"way": ("link", up), "way/secret": b"x"}, "cannot write"),
        ({"way": ("link", str(outside)), "way/.wh.secret": b"", "way/.wh..wh..opq": b""}, NO_COMPILER),
        ({".wh...": b""}, "names no file"),
        ({"twin": ("hard", f"{up}/secret")}, "lies outside it"),
        ({"way": ("link", str(outside)), "twin": ("hard", "way/secret")}, "cannot write"),
        ({"etc": ("link", str(outside))}, NO_COMPILER),
    ]:
        digest = farm.run("env", "push", layout.archive(layout.image(layout.layer(entries)))).stdout.strip()
        assert message in refusal(farm, tmp_path, digest, 1), entries
        assert [(path.name, path.read_text(), path.stat().st_nlink) for path in outside.iterdir()] == [
            ("secret", "kept", 1)
        ]
    tool("sh", "-c", "truncate -s 700M large && tar -Scf large.tar large", cwd=tmp_path)
    digest = farm.run("env", "push", layout.archive(layout.image(layout.layer(tmp_path / "large.tar")))).stdout.strip()
    assert "the worker's --max-disk raises that" in refusal(farm, tmp_path, digest, 1)
    assert list((farm.folder / "bare/environments/unfinished").iterdir()) == []
