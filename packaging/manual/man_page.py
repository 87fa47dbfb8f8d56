"""Fills a manual page's outline with a program's commands and options."""

from help_text import Command, Option


def escape(text: str) -> str:
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")


def describe(options: list[Option]) -> list[str]:
    lines = []
    for option in options:
        short = f"-{option.short}, " if option.short else ""
        value = rf" \fI{escape(option.value)}\fR" if option.value else ""
        lines += [".TP", rf"\fB{escape(f'{short}--{option.name}')}\fR{value}", escape(option.summary)]
    return lines


def paragraphs(summary: str) -> str:
    """An indented line is a word and its meaning."""
    first, *rows = summary.splitlines() or [""]
    items = [".TP\n.B {}\n{}".format(*map(escape, row.split(maxsplit=1))) for row in rows]
    return "\n".join([escape(first), *items])


def man_page(program: Command, outline: str, version: str) -> str:
    """Options that every command takes are listed once."""
    first, *others = program.commands or [program]
    shared = [option for option in first.options if all(option in other.options for other in others)]
    commands = []
    for command in program.commands:
        commands += [f".SS {escape(f'{command.name} {command.usage}')}", escape(command.summary) + "."]
        commands += describe([option for option in command.options if option not in shared])
    parts = {
        "VERSION": version,
        "USAGE": escape(program.usage),
        "SUMMARY": paragraphs(program.summary),
        "OPTIONS": "\n".join(describe(shared)),
        "COMMANDS": "\n".join(commands),
    }
    for name, text in parts.items():
        outline = outline.replace(f"@{name}@", text)
    return outline
