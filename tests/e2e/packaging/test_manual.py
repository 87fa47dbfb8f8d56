"""The manual pages and the completions, in man and in the real shells."""

import os
import re
import subprocess

import pytest
from harness import BUILD, ROOT, tool, write

MADE = BUILD / "packaging"
COMMANDS = re.findall(r'^    {"([a-z ]+)", +"', (ROOT / "client/commands/commands.c").read_text(), re.M)

# Types a line and a tab into an interactive shell, and prints the line as it then stands.
SHOW_LINE = {
    "bash": 'source $MADE/$PROGRAM; bind -x \'"\\C-t": echo "<$READLINE_LINE>"; exit\'',
    "zsh": "fpath=($MADE $fpath); autoload compinit; compinit -u -D; "
    'show() { print "<$BUFFER>"; exit }; zle -N show; bindkey "^T" show',
}


def complete(shell, line, folder):
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": str(folder), "ZDOTDIR": str(folder), "TERM": "xterm"}
    env |= {"MADE": str(MADE), "PROGRAM": line.split()[0]}
    if shell == "fish":
        script = "source $MADE/$PROGRAM.fish; complete --do-complete $argv[1]"
        (offer,) = tool("fish", "--no-config", "-c", script, line, env=env, cwd=folder).splitlines()
        return line.rpartition(" ")[0] + " " + offer.partition("\t")[0]
    write(folder, {f".{shell}rc": SHOW_LINE[shell]})
    driver = (
        "zmodload zsh/zpty; zpty s $1 -i; zpty -r s text $'*\\e\\\\[\\\\?2004h*'; "
        "zpty -w -n s $2$'\\t\\C-t'; zpty -r s text '*<accelfarm*>*'; print -r -- $text"
    )
    shown = tool("zsh", "-f", "-c", driver, "zsh", shell, line, env=env, cwd=folder)
    return re.search(r"<(accelfarm.*?)[ =]?>", shown)[1]


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions(shell, tmp_path):
    write(tmp_path, {"notes.json": ""})
    for typed, rest in (
        ("accelfarm bui", "ld"),
        ("accelfarm cache res", "tore"),
        ("accelfarm build --no-c", "ache"),
        ("accelfarm build --target s3", "90x"),
        ("accelfarm build --manifest not", "es.json"),
        ("accelfarm key create ci --role wo", "rker"),
        ("accelfarm gcc -c not", "es.json"),
        ("accelfarmd che", "ck"),
        ("accelfarmd rotate sig", "ning-key"),
        ("accelfarmd --slots 2 --allow-g", "it"),
        ("accelfarm-worker --config not", "es.json"),
    ):
        assert complete(shell, typed, tmp_path) == typed + rest


@pytest.mark.parametrize("page", ["accelfarm.1", "accelfarmd.8", "accelfarm-worker.8"])
def test_manual_page_has_every_command_and_option(page):
    shown = subprocess.run(["man", "--warnings", "--local-file", MADE / page], capture_output=True, text=True)
    assert (shown.returncode, shown.stderr) == (0, "")
    for command in COMMANDS if page == "accelfarm.1" else [""]:
        assert f"\n   {command}" in shown.stdout
        for option in re.findall(r"^  (?:-\w, )?(--[\w-]+)", tool(BUILD / page[:-2], *command.split(), "--help"), re.M):
            assert re.search(rf"^ +(-\w, )?{option}\b", shown.stdout, re.M), option
