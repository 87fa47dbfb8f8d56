"""Writes a C file that holds each given script as the string script_STEM, which its user declares."""

import sys
from pathlib import Path


def define(script: Path) -> str:
    values = ", ".join(f"'\\{byte:o}'" for byte in script.read_bytes())
    return f"const char script_{script.stem}[] = {{{values}, 0}};\n"


def main(output: str, *scripts: str) -> None:
    Path(output).write_text("".join(define(Path(script)) for script in scripts))


if __name__ == "__main__":
    main(*sys.argv[1:])
