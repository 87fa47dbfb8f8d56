"""Usage: conda.py ARCHIVE CHANNEL_FOLDER

Repacks the portable archive as a conda package, in a channel that holds only it. Prints the package's path.
No file names its prefix, so conda has nothing to rewrite.
"""

import hashlib
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

Files = dict[str, tuple[int, bytes]]


def as_json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode()


def compressed_tar(files: Files, time: int) -> bytes:
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for path, (mode, data) in files.items():
            entry = tarfile.TarInfo(path)
            entry.mode, entry.size, entry.mtime = mode, len(data), time
            tar.addfile(entry, io.BytesIO(data))
    return subprocess.run(["zstd", "-6"], input=plain.getvalue(), stdout=subprocess.PIPE, check=True).stdout


def information(files: Files, index: dict[str, object]) -> Files:
    paths = [
        {"_path": path, "path_type": "hardlink", "sha256": hashlib.sha256(data).hexdigest(), "size_in_bytes": len(data)}
        for path, (_, data) in files.items()
    ]
    return {
        "info/index.json": (0o644, as_json(index)),
        "info/paths.json": (0o644, as_json({"paths": paths, "paths_version": 1})),
        "info/files": (0o644, "".join(f"{path}\n" for path in files).encode()),
        "info/about.json": (0o644, as_json({"summary": "A remote build farm for accelerators and mainframes"})),
    }


def write_listing(folder: Path, packages: dict[str, object]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    listing = {"info": {"subdir": folder.name}, "packages": {}, "packages.conda": packages}
    (folder / "repodata.json").write_bytes(as_json(listing))


def main(archive: str, channel: str) -> None:
    version, machine = re.fullmatch(r"accelfarm-(.*)-linux-(.*)\.tar\.gz", Path(archive).name).groups()
    with tarfile.open(archive) as tar:
        files = {entry.name.partition("/")[2]: (entry.mode, tar.extractfile(entry).read()) for entry in tar}
        time = max(entry.mtime for entry in tar)
    platform = "linux-64" if machine == "x86_64" else f"linux-{machine}"
    # conda's cache takes two packages of one name for the same.
    build = "h" + hashlib.sha256(Path(archive).read_bytes()).hexdigest()[:7] + "_0"
    index = {"name": "accelfarm", "version": version, "build": build, "build_number": 0, "depends": []}
    index |= {"subdir": platform, "timestamp": time * 1000}

    stem, folder = f"accelfarm-{version}-{build}", Path(channel, platform).resolve()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    package = folder / f"{stem}.conda"
    with zipfile.ZipFile(package, "w") as outer:
        outer.writestr("metadata.json", as_json({"conda_pkg_format_version": 2}))
        outer.writestr(f"pkg-{stem}.tar.zst", compressed_tar(files, time))
        outer.writestr(f"info-{stem}.tar.zst", compressed_tar(information(files, index), time))
    data = package.read_bytes()
    write_listing(folder, {package.name: index | {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}})
    write_listing(folder.with_name("noarch"), {})
    print(package)


if __name__ == "__main__":
    main(*sys.argv[1:])
