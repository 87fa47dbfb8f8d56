"""Prints a --target option for each entry of a manifest that the farm can build. Reads `accelfarm targets --json`."""

import json
import sys
from pathlib import Path
from typing import Any


def as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def fits(toolchain: dict[str, Any], name: str, settings: dict[str, Any]) -> bool:
    wanted = "icpx" if "sycl" in as_list(settings.get("features", [])) else settings.get("toolchain", "")
    return (
        toolchain["target"] == settings.get("target", name)
        and toolchain["toolchain"].startswith(wanted)
        and set(as_list(settings.get("arch", []))) <= set(toolchain["archs"])
    )


def main(path: str) -> None:
    manifest = json.loads(Path(path).read_text())
    toolchains = json.load(sys.stdin)["targets"]
    for name, entry in manifest["targets"].items():
        if "environment" in manifest | entry:
            print(f"skipping {name} of {Path(path).parent}: it would download an environment", file=sys.stderr)
        elif any(fits(toolchain, name, manifest | entry) for toolchain in toolchains):
            print(f"--target={name}")
        else:
            print(f"skipping {name} of {Path(path).parent}: this farm has no toolchain for it", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1])
