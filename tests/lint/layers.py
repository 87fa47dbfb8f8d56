"""Refuses an include that runs against the order of folders, or closes a circle. docs/architecture.md has the rules."""

import graphlib
import re
import sys
from pathlib import Path

# A folder may use itself, those before it, and all of common.
ORDER = {
    "common": "base content attest net compilers observe project",
    "server": "db store auth activity queue sources ci_cache slurm upkeep http web routes",
    "workers": "sandbox toolchains farm environments observed unit job fetch summary recipes targets stages",
    "client": "cli folder build cache launcher commands",
}
# What may lie at a program's top, where it may use all of the program's folders.
WIRING = {
    "common": "",
    "server": "main options daemon",
    "workers": "main entry_main options slot worker",
    "client": "main helper_main start_main",
}


def module_of(path):
    """A .c file and its header are one module, and X_state.h belongs to X."""
    return str(path.with_suffix("")).removesuffix("_state")


def rank(path):
    """None for a file that is in no known place."""
    program, *folders, _ = path.parts
    order = ORDER[program].split()
    if not folders:
        return len(order) if path.stem in WIRING[program].split() else None
    return order.index(folders[0]) if folders[0] in order else None


def faults(top):
    uses = {}
    for path in sorted(path.relative_to(top) for program in ORDER for path in (top / program).rglob("*.[ch]")):
        if rank(path) is None:
            yield f"{path}: lies outside the folders that {Path(__file__).name} lists"
            continue
        for name in map(Path, re.findall(r'^\s*#\s*include\s*"(.*)"', (top / path).read_text(), re.MULTILINE)):
            if name.parts[0] not in (path.parts[0], "common") or ".." in name.parts:
                yield f"{path}: includes {name}, which is not in its own program or in common"
            elif name.parts[0] == path.parts[0] and (rank(name) or 0) > rank(path):
                yield f"{path}: includes {name}, which comes later in the order"
            elif module_of(name) != module_of(path):
                uses.setdefault(module_of(path), set()).add(module_of(name))
    while True:
        try:
            return graphlib.TopologicalSorter(uses).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1]
            yield "these include each other in a circle: " + " < ".join(circle)
            uses[circle[1]].remove(circle[0])


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2])) or 0)
