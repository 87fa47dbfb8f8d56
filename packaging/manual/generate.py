"""Writes a program's manual page and completions from its own --help, so that they cannot differ from it.

Usage: generate.py PROGRAM OUTLINE SCHEMA VERSION MAN_PAGE BASH ZSH FISH
"""

import json
import sys
from pathlib import Path

import completions
import help_text
from man_page import man_page


def main(program: str, outline: str, schema: str, version: str, *outputs: str) -> None:
    command = help_text.read(Path(program).absolute())
    targets = json.loads(Path(schema).read_bytes())["$defs"]["settings"]["properties"]["target"]["enum"]
    texts = [man_page(command, Path(outline).read_text("utf-8"), version)]
    texts += [shell(command, targets) for shell in (completions.bash, completions.zsh, completions.fish)]
    for output, text in zip(outputs, texts, strict=True):
        Path(output).write_text(text, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
