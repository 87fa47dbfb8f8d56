"""Jobs in environments, and what observing a job costs and saves."""

import os
import random
import shutil
import sys
import time
from functools import partial

from harness import BUILD, Farm, script, tool, unique, write
from images import Layout, Registry, debian
from jobs import write_checkout
from timing import interleaved, optimised_release, report, report_pairs, run_once

PACKAGES = ["gxx_linux-64=13", "cuda-nvcc=12.9", "cmake"]
# What the farm adds to them.
TOOLS = ["bash", "coreutils", "sed", "grep", "gawk", "findutils", "sysroot_linux-64=2.28"]


def job(farm, folder, declared=None):
    manifest = script("touch $PREFIX/made") | ({"environment": declared} if declared else {})
    return run_once([farm.program, "build"], write(folder, {"accelfarm.json": manifest}), farm.env)


def replace_worker(farm):
    """Afterwards the farm has only a worker that holds nothing."""
    for worker in farm.workers:
        worker.stop()
        shutil.rmtree(worker.command[worker.command.index("--state") + 1], ignore_errors=True)
    farm.workers = []
    os.sync()
    farm.add_worker(unique(), "--slots=2")


def conda(folder):
    farm = Farm(folder / "farm", "--no-local-worker")
    env = os.environ | {"MAMBA_ROOT_PREFIX": str(folder / "mamba"), "CONDA_OVERRIDE_CUDA": "99"}
    create = ["micromamba", "create", "-y", "-p", folder / "prefix", "--override-channels", "-c", "conda-forge"]

    def micromamba():
        """With the packages downloaded, and not yet unpacked."""
        for path in [folder / "prefix", *(folder / "mamba/pkgs").rglob("info/index.json")]:
            shutil.rmtree(path if path.name == "prefix" else path.parent.parent, ignore_errors=True)
        os.sync()
        return run_once([*create, *PACKAGES, *TOOLS], folder, env)

    try:
        replace_worker(farm)
        job(farm, folder / "project", {"conda": PACKAGES})
        micromamba()
        replace_worker(farm)
        # An equal spec in other words is solved anew.
        first = job(farm, folder / "other", {"conda": [*PACKAGES, "cmake>=1"]})
        replace_worker(farm)
        second, theirs = job(farm, folder / "project", {"conda": PACKAGES}), micromamba()
        report_pairs("first use of gcc, CUDA and CMake", [(first, theirs)], "micromamba create")
        report_pairs("on a second worker", [(second, theirs)], "micromamba create")

        inside, host = partial(job, farm, folder / "project", {"conda": PACKAGES}), partial(job, farm, folder / "host")
        host()
        ours, theirs = interleaved(15, inside, host)
        report("a job in a held environment", ours, "on the host", theirs)

        before = farm.json("status")["cache"]["bytes"]
        job(farm, folder / "project", {"conda": [*PACKAGES, "fmt"]})
        added, whole = (
            farm.json("status")["cache"]["bytes"] - before,
            farm.json("env", "list")["environments"][0]["size"],
        )
        print(f"one more package stores {added} bytes, {100 * added / whole:.2f}% of the environment")
    finally:
        farm.stop()


def image(folder):
    registry, layout = Registry(folder / "registry"), Layout(folder / "layout")
    farm = Farm(folder / "farm", "--no-local-worker", f"--allow-image={registry.host},insecure")
    try:
        reference = registry.push(layout, layout.image(layout.layer(debian(13), "gzip")), "debian:13")
        replace_worker(farm)
        first = job(farm, folder / "project", {"image": reference})
        replace_worker(farm)
        second = job(farm, folder / "project", {"image": reference})
        pull = [
            "skopeo",
            "--insecure-policy",
            "copy",
            "--src-tls-verify=false",
            f"docker://{reference}",
            "oci:pulled:1",
        ]
        theirs = run_once(pull, folder, os.environ)
        theirs += run_once(["umoci", "raw", "unpack", "--image", "pulled:1", "root"], folder, os.environ)
        report_pairs("first use of Debian 13 with gcc", [(first, theirs)], "skopeo and umoci")
        report_pairs("on a second worker", [(second, theirs)], "skopeo and umoci")
    finally:
        farm.stop()
        registry.stop()


def large_image(folder):
    """Only when named: it takes 40 GiB of disk."""
    registry, layout = Registry(folder / "registry"), Layout(folder / "layout")
    farm = Farm(folder / "farm", "--no-local-worker", "--max-size=30G", f"--allow-image={registry.host},insecure")
    try:
        noise, layers = random.randbytes(2**20), [layout.layer(debian(13))]
        for number in range(10):
            layers.append(layout.layer({f"data/{number}": noise * 1024}))
        reference = registry.push(layout, layout.image(*layers), "large:1")
        shutil.rmtree(layout.folder)
        replace_worker(farm)
        seconds = job(farm, folder / "project", {"image": reference})
        peak = tool("grep", "VmHWM", f"/proc/{farm.daemon.process.pid}/status").split()[1]
        print(f"first use of a 10 GiB image: {seconds:.0f} s; the daemon peaks at {int(peak) // 1024} MiB")
    finally:
        farm.stop()
        registry.stop()


def unread_edit(folder):
    farm = Farm(folder / "farm")
    try:
        project = write(write_checkout(folder / "project", 1000), {"README.md": ""})
        build = partial(run_once, [farm.program, "build", "--target", "s390x"], project, farm.env)
        build()

        def after_edit():
            write(project, {"README.md": unique()})
            # The client reads a file again while its time is too new to trust.
            time.sleep(0.15)
            return build()

        ours, theirs = interleaved(15, after_edit, build)
        assert all(entry["cached"] for entry in farm.json("jobs", "--limit=30")["jobs"])
        report("a job after a README edit", ours, "an unchanged job", theirs)
    finally:
        farm.stop()


def observing(folder):
    """The release 4991a9f did not observe jobs. A cold job varies by more than that costs, so the job's own part is
    also timed alone, with all its compiles cached."""
    project = shutil.copytree("/usr/src/googletest", folder / "googletest")
    release = optimised_release()
    farms = [Farm(folder / unique(), "--slots=2", programs=programs) for programs in (BUILD, release)]

    def build(farm, *options):
        with (project / "CMakeLists.txt").open("a") as file:
            file.write(f"# {unique()}\n")
        command = [farm.program, "build", "--target=s390x", "--out", farm.folder / "out", *options]
        return run_once(command, project, farm.env)

    try:
        ours, cold = interleaved(3, *(partial(build, farm, "--no-cache") for farm in farms))
        report("cold job, googletest for s390x", ours, "the release 4991a9f", cold)
        ours, theirs = interleaved(9, *(partial(build, farm) for farm in farms))
        report("with its compiles cached", ours, "the release 4991a9f", theirs)
        print(f"the difference is {100 * (ours - theirs) / cold:.1f}% of the cold job")
    finally:
        for farm in farms:
            farm.stop()


BENCHMARKS = [conda, image, unread_edit, observing] + [large_image] * ("large_image" in sys.argv)
