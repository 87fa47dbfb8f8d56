"""Reads what a program's --help says about it and its commands."""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

OPTION = re.compile(r"^  (?:-(\w), )?--([\w-]+)(?:=(.+?))? {2,}(\S.*)$", re.M)
COMMAND = re.compile(r"^  ([a-z]+(?: [a-z]+)?) +[A-Z]", re.M)


@dataclass
class Option:
    short: str
    name: str
    value: str
    summary: str


@dataclass
class Command:
    name: str
    usage: str = ""
    summary: str = ""
    options: list[Option] = field(default_factory=list)
    commands: list["Command"] = field(default_factory=list)


def read(program: Path, name: str = "") -> Command:
    """The program, or its command of that name."""
    text = subprocess.run(
        [program, *name.split(), "--help"], stdout=subprocess.PIPE, encoding="utf-8", check=True
    ).stdout
    if not (head := re.match(r"Usage:\n.*?\[OPTION\S*\](.*)\n\n((?:.+\n)+)", text)):
        commands = [read(program, command) for command in COMMAND.findall(text)]
        own = [Option("h", "help", "", "List the commands"), Option("", "version", "", "Print the version")]
        return Command(program.name, options=own, commands=commands)
    options = [Option(*parts) for parts in OPTION.findall(text)]
    return Command(name or program.name, head[1].strip(), head[2].strip(), options)
