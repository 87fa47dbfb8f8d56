#!/usr/bin/env python3
"""Writes a C header that lists the functions of a Level Zero header."""

import re
import sys
from pathlib import Path


def main(header: str, output: str) -> None:
    names = sorted(set(re.findall(r"^(ze[A-Z]\w+)\(", Path(header).read_text(), re.MULTILINE)))
    rows = "".join(f'    "{name}",\n' for name in names)
    Path(output).write_text(f"static const char *const calls[] = {{\n{rows}}};\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
