"""Jobs in conda-forge's real packages, and in a small channel of the test's own."""

import bz2
import ctypes
import hashlib
import json
import shutil

import pytest
from devices import SMI, with_devices
from harness import DEPS, Farm, copy_example, script, tool, unique, write
from images import Layout, bare_machine, debian, tar_of
from projects import holds, units
from web_server import FILE_STORE, running_nginx

pytestmark = pytest.mark.slow


def lock_of(folder):
    return json.loads((folder / "accelfarm.lock").read_text())["environments"]


def test_cuda_example_on_workers_without_a_compiler(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    driver = write(farm.folder / "bare/local/nvidia", {"bin/nvidia-smi": SMI.format("8.6", "12.9")})
    write(driver, {"lib64/libcuda.so.1": "the host's"})
    (driver / "bin/nvidia-smi").chmod(0o755)
    farm.add_worker("first", "--slots=2", wrapper=with_devices(tmp_path, ["nvidia0"]) + bare_machine(farm.folder))
    folder = copy_example("conda", tmp_path)
    job = farm.build_one(folder)
    assert job["toolchain"]["version"].startswith("12.9") and units(job)[0] > 0
    summary = holds(job, "lib/libscale.so")
    assert "sm_61" in summary["gpu_archs"] and "libcublas.so.12" in summary["farm_only"]
    assert "sm_61" in tool(DEPS / "cuda12/bin/cuobjdump", "--list-elf", folder / "accelfarm-out/cuda/lib/libscale.so")
    (pin,) = lock_of(folder)
    assert pin["packages"] == job["environment"]["packages"] and "://" not in json.dumps(pin)
    assert farm.build_one(folder)["cached"]
    with (folder / "scale.cu").open("a") as source:
        source.write("int edited;\n")
    assert units(farm.build_one(folder))[0] == 1

    test = [
        "[ -c /dev/nvidia0 ]",
        "IFS=:; for one in $LD_LIBRARY_PATH; do cat $one/libcuda.so.1 || :; done | grep host",
    ]
    manifest = json.loads((folder / "accelfarm.json").read_text()) | {"test": test}
    assert farm.build_one(folder, "--manifest", write(tmp_path, {"m.json": manifest}) / "m.json")["test"] == "passed"

    # The same compiler serves a build on this machine.
    farm.run("shims", "--target=cuda", tmp_path / "shims", cwd=folder)
    farm.run("run", "--target=cuda", "--", "nvcc", "-arch=sm_61", "-c", "scale.cu", "-o", "run.o", cwd=folder)
    tool(tmp_path / "shims/nvcc", "-arch=sm_61", "-c", "scale.cu", "-o", "shim.o", cwd=folder, env=farm.env)
    for name in ("run.o", "shim.o"):
        assert "sm_61" in tool(DEPS / "cuda12/bin/cuobjdump", "--list-elf", folder / name)


def test_two_farms_with_one_lock(start_farm, tmp_path):
    environment = "\ufeffname: mine\r\nchannels:\r\n  - conda-forge\r\ndependencies:\r\n  - gxx_linux-64=12 # old\r\n"
    files = {"a.cpp": '#include <string>\nextern "C" int version() { return std::string(__GNUC__, 0).size(); }'}
    manifest = {"environment": {"conda": "environment.yml"}, "target": "x86-avx512", "arch": "baseline"}
    manifest |= {"produce": "shared"}
    folder = write(tmp_path / "one", files | {"accelfarm.json": manifest, "environment.yml": environment})
    farm = start_farm("--slots=2")
    job = farm.build_one(folder)
    assert ctypes.CDLL(str(folder / "accelfarm-out/x86-avx512/libkernels.so")).version() == 12

    # With the lock, the second needs no solver.
    (tmp_path / "bin").mkdir()
    channel = "--allow-channel=conda-forge,mirror=" + job_channel()
    second = start_farm("--no-local-worker", channel, wrapper=["env", f"PATH={tmp_path}/bin"])
    second.add_worker("far", wrapper=bare_machine(second.folder))
    there = second.build_one(shutil.copytree(folder, tmp_path / "two", ignore=shutil.ignore_patterns("*-out")))
    assert (there["artifacts"], there["environment"]) == (job["artifacts"], job["environment"])


def test_cross_compiler(start_farm, tmp_path):
    farm = start_farm("--slots=2")
    manifest = {"environment": {"conda": "gxx_linux-aarch64=14"}, "target": "aarch64", "produce": "shared"}
    folder = write(tmp_path, {"a.cpp": "#include <string>\nstd::string text;", "accelfarm.json": manifest})
    assert holds(farm.build_one(folder), "libkernels.so")["machines"] == ["aarch64"]
    write(folder, {"accelfarm.json": manifest | {"target": "s390x"}})
    assert "the environment has no compiler for s390x" in farm.build_one(folder, status=1)["message"]


def job_channel():
    settings = json.loads(tool("micromamba", "config", "list", "--no-rc", "--json", "-a", "channel_alias"))
    return settings["channel_alias"] + "/conda-forge"


class Channel:
    def __init__(self, folder):
        self.folder, self.records = folder, {}
        self.add("filler", "1", {})

    def add(self, name, version, files, depends=()):
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
        marked = [path for path, data in files.items() if isinstance(data, bytes) and b"/placeholder" in data]
        paths = [{"_path": path, "prefix_placeholder": "/placeholder", "file_mode": "text"} for path in marked]
        info = {"info/index.json": index, "info/paths.json": {"paths": paths}}
        data = bz2.compress(tar_of({path: json.dumps(text).encode() for path, text in info.items()} | files))
        file = f"{name}-{version}-0.tar.bz2"
        self.records[file] = index | {"subdir": "linux-64", "sha256": hashlib.sha256(data).hexdigest()}
        listings = {"linux-64/repodata.json": {"packages": self.records}, "noarch/repodata.json": {"packages": {}}}
        write(self.folder, listings | {f"linux-64/{file}": data})
        return self.folder / "linux-64" / file


@pytest.fixture(scope="module")
def farm(tmp_path_factory, usual_backend):
    folder = tmp_path_factory.mktemp("farm")
    with running_nginx(folder, FILE_STORE) as url:
        rules = ["--allow-channel=none", f"--allow-channel=ours,mirror={url}"]
        own = Farm(folder, "--slots=2", *rules, backend=usual_backend())
        own.channel = Channel(folder / "files")
        layout = Layout(folder / "layout")
        own.image = own.run("env", "push", layout.archive(layout.image(layout.layer(debian(11))))).stdout.strip()
        yield own
        own.remove()


def declare(farm, folder, specs, *steps, **more):
    environment = {"image": farm.image, "conda": specs, "channels": "ours"} | more
    return write(folder, {"accelfarm.json": script(*steps or ["touch $PREFIX/made"], environment=environment)})


def test_packages_on_an_image_are_activated_and_keep_their_pins(farm, tmp_path):
    name, extra = unique(), unique()
    files = {"bin/greet": b"#!/bin/sh\necho one in /placeholder\n", "etc/conda/activate.d/a.sh": b"export MOOD=glad"}
    files[f"bin/.{name}-post-link.sh"] = b"echo linked > $PREFIX/linked"
    farm.channel.add(name, "1", files | {"include/ours.h": b"int ours;"})
    step = "echo '#include <ours.h>' | $CC -xc -fsyntax-only - && "
    step += "echo $(greet) $MOOD $(cat $CONDA_PREFIX/linked) > $PREFIX/said"
    farm.build_one(declare(farm, tmp_path, [name], step))
    assert (tmp_path / "accelfarm-out/x86-avx512/said").read_text() == "one in /opt/conda glad linked\n"

    farm.channel.add(name, "2", {})
    farm.channel.add(extra, "1", {})
    job = farm.build_one(declare(farm, tmp_path, [name, extra]))
    assert "downloading 1 of 1 files" in job["stderr"]
    chosen = [{package["file"] for package in pin["packages"]} for pin in lock_of(tmp_path)]
    assert chosen == [{f"{name}-1-0.tar.bz2", f"{extra}-1-0.tar.bz2"}]
    farm.run("lock", "--update", cwd=tmp_path)
    assert f"{name}-2-0.tar.bz2" in (tmp_path / "accelfarm.lock").read_text()


def test_bad_declarations(farm, tmp_path):
    name = unique()
    farm.channel.add(name, "1", {}, ["filler >=2"])
    files = {
        "pip.yml": "dependencies:\n  - pip:\n    - torch\n",
        "other.yml": "channels: [defaults]\ndependencies: [a]",
    }
    write(tmp_path, files)
    for specs, more, status, message in [
        ([name], {}, 2, "filler >=2"),
        (["no-such-package"], {}, 2, "no-such-package"),
        (["http://127.0.0.1:1/a-1-0.conda"], {}, 2, "is no conda spec"),
        (["--prefix=/tmp"], {}, 2, "is no conda spec"),
        (["filler"], {"channels": "conda-forge"}, 3, "start accelfarmd with --allow-channel conda-forge"),
        (["theirs::filler"], {}, 3, "start accelfarmd with --allow-channel theirs"),
        ("absent.yml", {}, 2, "the project has no file 'absent.yml'"),
        ("pip.yml", {}, 2, "pip"),
        ("other.yml", {}, 3, "--allow-channel defaults"),
    ]:
        assert message in farm.run("build", cwd=declare(farm, tmp_path, specs, **more), status=status).stderr


def test_bad_packages_and_locks(farm, tmp_path):
    name, hostile, failing = unique(), unique(), unique()
    package = farm.channel.add(name, "1", {"share/a": b"a"})
    farm.channel.add(hostile, "1", {"../../escaped": b"a"})
    farm.channel.add(failing, "1", {f"bin/.{failing}-post-link.sh": b"echo no licence; exit 1"})
    assert "lies outside it" in farm.build_one(declare(farm, tmp_path, hostile), status=1)["message"]
    assert "no licence" in farm.build_one(declare(farm, tmp_path, failing), status=1)["message"]

    whole = package.read_bytes()
    package.write_bytes(whole[:-9])
    assert "the channel's file has the SHA-256" in farm.run("build", cwd=declare(farm, tmp_path, name), status=3).stderr
    package.write_bytes(whole)
    job = farm.build_one(declare(farm, tmp_path, name))

    # Neither a digest of some other blob nor a path leads anywhere.
    lock = (tmp_path / "accelfarm.lock").read_text()
    for old, new, status, message in [
        (hashlib.sha256(whole).hexdigest(), job["source"]["tree"], 3, "the channel's file has the SHA-256"),
        (package.name, "../../a-1-0.conda", 2, "is no package's file"),
        ("ours/linux-64", "theirs/linux-64", 3, "not among the environment's channels"),
    ]:
        write(tmp_path, {"accelfarm.lock": lock.replace(old, new)})
        assert message in farm.run("build", cwd=tmp_path, status=status).stderr
