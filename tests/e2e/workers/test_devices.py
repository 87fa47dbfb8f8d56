"""Which tests a worker offers to run, by its devices. Device files and nvidia-smi's answers are made up here."""

import os

import pytest
from devices import SMI, with_devices
from harness import DEPS, XTDK, script, write


def farm_with(start_farm, tmp_path, devices, *arguments, **variables):
    settings = [f"{name}={value}" for name, value in variables.items()]
    return start_farm(*arguments, wrapper=[*with_devices(tmp_path, devices), "env", *settings])


def runs(farm, target, version=""):
    (worker,) = farm.json("status")["workers"]
    offers = [each for each in worker["toolchains"] if each["target"] == target and each["version"].startswith(version)]
    return set(offers[0]["runs"])


def test_devices_of_any_number(start_farm, tmp_path):
    farm = farm_with(start_farm, tmp_path, ["xpu5", "dri/renderD131"], "--toolchain", f"xpu={XTDK}")
    assert "xpu2" in runs(farm, "xpu") and "pvc" in runs(farm, "intel-gpu")
    targets = {"xpu": {"test": "[ -c /dev/xpu5 ]"}, "intel-gpu": {"test": "[ -c /dev/dri/renderD131 ]"}}
    jobs = farm.build(write(tmp_path / "p", {"accelfarm.json": script("true", outputs=[], targets=targets)}))
    assert [job["test"] for job in jobs.values()] == ["passed", "passed"]


@pytest.mark.parametrize(
    ("gpu", "driver", "chosen", "offered", "refused"),
    [
        ("10.3", "12.9", None, {"sm_80", "sm_100", "sm_100f", "sm_103a"}, {"sm_100a", "sm_90a", "sm_120"}),
        ("8.6", "12.4", None, {"sm_80", "sm_86"}, {"sm_75", "sm_89"}),
        ("9.0", "12.9", "3", {"sm_75"}, {"sm_90"}),
    ],
)
def test_a_gpu_runs_what_it_and_its_driver_can(start_farm, tmp_path, gpu, driver, chosen, offered, refused):
    prefix = write(tmp_path / "prefix", {"bin/nvidia-smi": SMI.format(gpu, driver)})
    os.chmod(prefix / "bin/nvidia-smi", 0o755)
    options = [f"--toolchain=cuda={DEPS / 'cuda12'},prefix={prefix}"]
    variables = {"CUDA_VISIBLE_DEVICES": chosen} if chosen else {}
    farm = farm_with(start_farm, tmp_path, ["nvidia3"], *options, **variables)
    can = runs(farm, "cuda", "12")
    assert offered <= can and not refused & can
    test = f'[ -c /dev/nvidia3 ] && [ "$CUDA_VISIBLE_DEVICES" = "{chosen or ""}" ]'
    manifest = script("true", test=test, outputs=[], toolchain="nvcc@12", targets={"cuda": {"arch": min(offered)}})
    assert farm.build_one(write(tmp_path / "p", {"accelfarm.json": manifest}))["test"] == "passed"


def test_a_toolkit_newer_than_the_driver_runs_nothing(start_farm, tmp_path):
    prefix = write(tmp_path / "prefix", {"bin/nvidia-smi": SMI.format("9.0", "11.8")})
    os.chmod(prefix / "bin/nvidia-smi", 0o755)
    farm = farm_with(start_farm, tmp_path, ["nvidia0"], f"--toolchain=cuda={DEPS / 'cuda12'},prefix={prefix}")
    assert runs(farm, "cuda", "12") == set()
