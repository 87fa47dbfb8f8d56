"""Installs wheels for a job's test: wheel_install.py FOLDER WHEEL...

Packages go to FOLDER/site, and programs to FOLDER/bin. wheel_site.py has Python find the packages.
"""

from __future__ import annotations

import configparser
import shutil
import sys
import zipfile
from pathlib import Path

# Where the parts of a wheel's NAME.data folder go.
PLACES = {"purelib": "site", "platlib": "site", "scripts": "bin", "headers": "include", "data": ""}
FIRST_LINE = f"#!{sys.executable}\n"


def destination(name: str) -> Path:
    top, *rest = Path(name).parts
    return Path(PLACES[rest[0]], *rest[1:]) if top.endswith(".data") and rest else Path("site", name)


def write(path: Path, contents: bytes, is_program: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    path.chmod(0o755 if is_program else 0o644)


def write_entry_points(folder: Path, text: str) -> None:
    groups = configparser.ConfigParser(delimiters="=", interpolation=None)
    groups.optionxform = str
    groups.read_string(text)
    for group in filter(groups.has_section, ["console_scripts", "gui_scripts"]):
        for name, reference in groups.items(group):
            module, _, function = map(str.strip, reference.partition("[")[0].partition(":"))
            program = f"import sys\nfrom {module} import {function.partition('.')[0]}\nsys.exit({function}())\n"
            write(folder / "bin" / name, (FIRST_LINE + program).encode(), True)


def install(folder: Path, wheel: zipfile.ZipFile) -> None:
    for member in wheel.infolist():
        if member.is_dir():
            continue
        path, contents = destination(member.filename), wheel.read(member)
        is_script = path.parts[0] == "bin"
        if is_script and contents.startswith(b"#!python"):
            contents = FIRST_LINE.encode() + contents.partition(b"\n")[2]
        write(folder / path, contents, is_script or bool(member.external_attr >> 16 & 0o100))
        if path.match("site/*.dist-info/entry_points.txt"):
            write_entry_points(folder, contents.decode())


def main(folder: str, *wheels: str) -> None:
    for path in wheels:
        with zipfile.ZipFile(path) as wheel:
            install(Path(folder), wheel)
    shutil.copy(Path(__file__).with_name("wheel_site.py"), Path(folder, "site/sitecustomize.py"))


if __name__ == "__main__":
    main(*sys.argv[1:])
