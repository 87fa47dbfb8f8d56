"""`accelfarm cache` on a build tree, beside tar, zstd and curl to nginx."""

import contextlib
import os
import random
import shutil

from caching import MIB, Token
from harness import BUILD, Farm, tool
from timing import report_pairs, run_once
from web_server import FILE_STORE, running_nginx

ROUNDS, TREE_SIZE = 3, 256 * MIB
SAVE = "tar -cf - . | zstd -q -T0 | curl -sSf -T - $URL"
RESTORE = "curl -sSf $URL | zstd -qd | tar -xf -"


def write_build_tree(folder, size, chance):
    """Copies of this project's own. Each has its byte values shuffled, so it is new and compresses as well."""
    files = {path.relative_to(BUILD): path.read_bytes() for path in BUILD.rglob("*") if path.is_file()}
    for copy in range(max(1, round(size / sum(map(len, files.values()))))):
        table = bytes(chance.sample(range(256), 256))
        for name, contents in files.items():
            path = folder / str(copy) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents.translate(table))
    return folder


def change_a_little(tree, chance):
    """As after one edit: an object and a program are new."""
    for path in (next(tree.glob("0/accelfarmd.p/*.o")), tree / "0/accelfarmd"):
        path.write_bytes(path.read_bytes().translate(bytes(chance.sample(range(256), 256))))


def settled(command, cwd, env):
    """Nobody pays for the writes of the one before."""
    cwd.mkdir(exist_ok=True)
    os.sync()
    return run_once(command, cwd, env)


def save_and_restore(folder, token, key, url):
    """Our time and tar's for each step. The restores go over what the last ones left."""
    ours, env = [token.program, "cache"], token.env | {"URL": f"{url}/{key}"}
    theirs = ["bash", "-o", "pipefail", "-c"]
    times = [
        (settled([*ours, "save", key, "."], folder / "tree", env), settled([*theirs, SAVE], folder / "tree", env)),
        (settled([*ours, "restore", key], folder / "ours", env), settled([*theirs, RESTORE], folder / "theirs", env)),
    ]
    for copy in ("ours", "theirs"):
        tool("diff", "-rq", folder / "tree", folder / copy)
    return times


def archives(folder):
    chance, rounds = random.Random(1), []
    farm = Farm(folder / "farm", "--no-local-worker")
    with contextlib.ExitStack() as stack:
        stack.callback(farm.stop)
        url = stack.enter_context(running_nginx(folder / "nginx", FILE_STORE))
        token = Token(farm, "cache")
        for number in range(ROUNDS):
            place = folder / str(number)
            tree = write_build_tree(place / "tree", TREE_SIZE, chance)
            cold = save_and_restore(place, token, f"cold-{number}", url)
            change_a_little(tree, chance)
            rounds.append(cold + save_and_restore(place, token, f"changed-{number}", url))
            shutil.rmtree(place)
    steps = ("save, cold", "restore, cold", "save, small change", "restore, small change")
    for step, pairs in zip(steps, zip(*rounds, strict=True), strict=True):
        report_pairs(f"cache {step}", pairs, "tar, zstd and curl")


BENCHMARKS = [archives]
