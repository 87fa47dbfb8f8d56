"""The tests that need more than Debian's packages. ./dev names, in ACCELFARM_TEST_WITHOUT, the groups whose tools it
could not get, and then runs this file to say so. With that variable unset, a missing tool fails its tests."""

import os
import re

# What a group covers, and patterns for its tests' ids. Tests that ask for the fixture `minio` are in "s3" too.
GROUPS = {
    "cuda": (
        "nvcc 12 and 13",
        r"::\w*(cuda|nvcc)",
        r"::test_(code_for_another_machine|pytorch_is_told_the_gpus|compile_error_names_the_users_file)\[.*cuda",
        r"::test_like_the_bare_tool\[.*nvcc",
        r"test_client.py::test_missing_target_is_refused",
        r"test_devices.py::test_a_(gpu_runs_what|toolkit_newer)",
        r"test_first_error.py::.*\[nvcc",
        r"test_job_compilers.py::test_cmake_builds_for_a_family_of_gpus",
        r"test_launcher.py::test_one_source_twice",
        r"test_passes.py",
        r"test_soak.py",
        r"test_surroundings.py::test_host_compiler_that_only",
        r"test_targets.py::test_(folder_of_kernels|thrust_sort)",
        r"test_web.py::test_a_failed_job_shows_its_tests",
        r"test_what_comes_back.py::test_code_for_another_gpu",
        r"test_wheels.py::test_project_finds_the_jobs_gpus",
    ),
    "conda": (
        "conda environments, wheels built in them, and the conda package",
        r"test_conda_environments.py",
        r"test_portable.py::test_conda",
        r"test_wheels.py::(?!test_(pytorch_is_told|project_finds|cross_target|other_recipes))",
    ),
    "s3": ("farms on MinIO", r"test_cluster.py"),
    "sysroot": ("a sysroot of glibc 2.17", r"::test_sysroot_and_prefix"),
    "cosign": ("provenance, checked by cosign", r"::test_verify_and_cosign"),
    "compose": ("the compose file", r"::test_compose_file", r"test_images.py"),
    "kubernetes": ("the Kubernetes manifests", r"::test_kubernetes_takes"),
    "actionlint": ("the syntax of the GitHub workflow", r"::test_github_workflow_passes"),
    "ccache": ("a current ccache", r"::test_ccache\[.*4\.14"),
    "sccache": ("sccache's remote cache", r"::test_sccache\["),
    "bazel": ("Bazel's remote cache", r"::test_bazel\["),
    "gradle": ("Gradle's remote cache", r"::test_gradle\["),
    "npm": ("signatures from an independent library", r"::test_independent_client"),
    "releases": ("earlier releases", r"test_releases.py::(?!test_a_database_from_before)", r"::.*of_the_release"),
}
WITHOUT = os.environ.get("ACCELFARM_TEST_WITHOUT", "").split()


def left_out_with(test: str) -> str | None:
    """The group that keeps the test with that id from running."""
    return next((name for name in WITHOUT if any(re.search(pattern, test) for pattern in GROUPS[name][1:])), None)


if __name__ == "__main__":
    print("Left out, for want of their tools. Most come from conda-forge, given micromamba, mamba or conda on PATH:")
    for name in WITHOUT:
        print(f"  {name:12}{GROUPS[name][0]}")
