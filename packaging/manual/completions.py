"""Writes a program's completions for bash, zsh and fish.

Each script finds the command that has been typed so far, and offers what may follow it. Anything else gets file names.
"""

import re
from dataclasses import dataclass, field
from shlex import quote

from help_text import Command, Option


@dataclass
class Place:
    """What may follow a command's words: more words, with their summaries, and options."""

    words: dict[str, str] = field(default_factory=dict)
    options: list[Option] = field(default_factory=list)


def places(program: Command) -> dict[str, Place]:
    """By the words that lead there, longest first."""
    # The daemon's commands are only named in its usage, and share its options.
    modes = [Command(name, options=program.options) for name in re.findall(r"[a-z-]+(?: [a-z-]+)?", program.usage)]
    found = {"": Place(options=program.options)}
    for command in program.commands + modes:
        group, _, last = command.name.rpartition(" ")
        found[command.name] = Place(options=command.options)
        found.setdefault(group, Place()).words[last] = command.summary
        if group:
            found[""].words[group] = ", ".join(found[group].words)
    return dict(sorted(found.items(), key=lambda item: -len(item[0])))


def choices(option: Option, targets: list[str]) -> list[str]:
    if option.name == "target":
        return targets
    return re.split(", | or ", option.summary) if option.name == "role" else []


def takes_path(option: Option) -> bool:
    return option.value in ("FILE", "DIR", "PATH")


def flags(option: Option) -> list[str]:
    return [f"--{option.name}", *([f"-{option.short}"] if option.short else [])]


def pattern(path: str) -> str:
    return quote(path + " ") + "*" if path else "*"


def bash(program: Command, targets: list[str]) -> str:
    cases = []
    for path, place in places(program).items():
        options = " ".join(f"--{option.name}" for option in place.options)
        cases += [f"    {pattern(path)})", f"        options={quote(options)}"]
        if place.words:
            cases += [f"        ((COMP_CWORD != {len(path.split()) + 1})) || words={quote(' '.join(place.words))}"]
        for option in filter(lambda option: option.value, place.options):
            test = " || ".join(f"$previous == {flag}" for flag in flags(option))
            cases += [f"        [[ {test} ]] && words={quote(' '.join(choices(option, targets)))}"]
        cases += ["        ;;"]
    function, body = "_" + program.name.replace("-", "_"), "\n".join(cases)
    return f"""# bash completion for {program.name}
{function}() {{
    local current=$2 previous=$3 options words=
    [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
    case "${{COMP_WORDS[*]:1:COMP_CWORD-1}} " in
{body}
    esac
    [[ $current == -* ]] && words=$options
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F {function} {program.name}
"""


def zsh_option(option: Option, targets: list[str]) -> list[str]:
    summary = re.sub(r"[][:\\]", r"\\\g<0>", option.summary)
    words = choices(option, targets)
    action = f"({' '.join(words)})" if words else "_files" if takes_path(option) else " "
    value = ":{}:{}".format(option.value.replace(":", r"\:"), action) if option.value else ""
    joiners = ("=", "") if option.value else ("", "")
    return [quote(f"*{flag}{joiner}[{summary}]{value}") for flag, joiner in zip(flags(option), joiners, strict=False)]


def zsh(program: Command, targets: list[str]) -> str:
    cases = []
    for path, place in places(program).items():
        specs = [spec for option in place.options for spec in zsh_option(option, targets)]
        if place.words:
            words = " ".join(rf'{word}\:"{summary}"' if summary else word for word, summary in place.words.items())
            specs.append(quote(f"1:command:(({words}))"))
        depth = len(path.split())
        cases += [f"{pattern(path)})", f"    shift {depth} words", f"    ((CURRENT -= {depth}))"]
        cases += [" \\\n        ".join(["    _arguments -S", *specs, "'*:file:_files'"]), "    ;;"]
    return "\n".join([f"#compdef {program.name}", 'case "${words[2,CURRENT-1]} " in', *cases, "esac", ""])


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def fish(program: Command, targets: list[str]) -> str:
    typed = f"__{program.name.replace('-', '_')}_typed"
    lines = [
        f"function {typed}",
        '    string match -qr -- "^\\S+ $argv" (string join " " -- (commandline -opc))" "',
        "end",
    ]
    for path, place in places(program).items():
        so_far = f"{path} " if path else ""
        exactly = f"complete -c {program.name} -n \"{typed} '{so_far}\\$'\""
        within = f"complete -c {program.name} -n \"{typed} '{so_far}'\"" if path or not program.commands else exactly
        lines += [f"{exactly} -f -a {word} -d {fish_quote(summary)}" for word, summary in place.words.items()]
        for option in place.options:
            short = f" -s {option.short}" if option.short else ""
            value = " -r" if takes_path(option) else f" -x -a '{' '.join(choices(option, targets))}'"
            lines += [
                f"{within} -l {option.name}{short}{value if option.value else ''} -d {fish_quote(option.summary)}"
            ]
    return "\n".join(lines) + "\n"
