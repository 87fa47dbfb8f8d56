"""What the farm learns of each compile, and how a job follows the size of the farm."""

import threading
import time
from pathlib import Path

import pytest
from compiling import Desk
from harness import script, unique, wait_until, write

MIB = 1 << 20


def hungry(megabytes):
    """A C source for which gcc's preprocessor takes about that much."""
    levels = "".join(f"#define A{n} {f'A{n - 1} ' * 10}\n" for n in range(1, 5))
    eaten = f"#define EAT(x)\n#define E(x) EAT(x)\nE({'A4 ' * (megabytes // 7)})\n"
    return f"#define A0 {'1 ' * 10}\n{levels}{eaten}int {unique()};\n"


def sandboxes_memory(pid):
    """Of the descendants of a process, less what files back."""
    total = 0
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            for child in task.read_text().split():
                resident, shared = map(int, Path(f"/proc/{child}/statm").read_text().split()[1:3])
                total += (resident - shared) * 4096 + sandboxes_memory(child)
        except OSError:
            continue
    return total


class Peak(threading.Thread):
    def __init__(self, pid):
        super().__init__(daemon=True)
        self.pid, self.bytes, self.ends = pid, 0, False
        self.start()

    def run(self):
        while not self.ends:
            self.bytes = max(self.bytes, sandboxes_memory(self.pid))
            time.sleep(0.02)


def stops(farm):
    return farm.daemon.log.read_text().count("memory ran short")


def test_hungry_compiles_finish_within_the_workers_memory_and_are_not_stopped_the_next_time(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    peak = Peak(farm.add_worker("box", "--slots", "4", "--memory", "700M").process.pid)

    def build():
        files = {f"m{n}.c": hungry(250) for n in range(4)} | {"accelfarm.json": {"targets": {"x86-avx512": {}}}}
        assert farm.build_one(write(tmp_path, files))["units"] == {"compiled": 4, "cached": 0}
        return stops(farm)

    first = build()
    assert first > 0 and build() == first
    peak.ends = True
    assert 300 * MIB < peak.bytes < 700 * MIB
    assert farm.sql("SELECT MAX(attempts) FROM actions") == "1"


def test_a_compile_that_outgrows_its_worker_goes_to_a_larger_one_or_says_so(start_farm, tmp_path):
    farm = start_farm("--no-local-worker")
    farm.add_worker("small", "--slots", "1", "--memory", "128M")
    desk = Desk(farm, tmp_path, ACCELFARM_TOOLCHAIN="farm").write({"m.c": hungry(250)})
    assert "on a worker whose --memory is 128.0" in desk.sh("$A gcc -c m.c", status=125).stderr

    farm.add_worker("large", "--slots", "1", "--memory", "1G")
    for _ in range(4):
        desk.write({"m.c": hungry(250)}).sh("$A gcc -c m.c")
    assert farm.sql("SELECT DISTINCT worker_name FROM actions WHERE state = 'succeeded'") == "large"
    assert stops(farm) <= 1


def test_the_longest_compiles_start_first(start_farm, tmp_path):
    farm = start_farm("--slots", "1")
    desk = Desk(farm, tmp_path).write({name: "" for name in ("hold.c", "short.c", "long.c")})

    def start(name, seconds):
        (desk.folder / name).write_text(unique())
        return farm.spawn("run", "--target", "x86-avx512", "--", "sh", "-c", f"sleep {seconds}", name, cwd=desk.folder)

    def submitted(count):
        wait_until(lambda: farm.sql("SELECT COUNT(*) FROM actions") == str(count))

    farm.finish(start("long.c", 1))
    runs = []
    for name, seconds in (("hold.c", 3), ("short.c", 0), ("long.c", 0)):
        runs.append(start(name, seconds))
        submitted(1 + len(runs))
    for run in runs:
        farm.finish(run)
    order = "SELECT id FROM actions ORDER BY {}"
    first, hold, short, long = farm.sql(order.format("created_at")).split()
    assert farm.sql(order.format("started_at")).split() == [first, hold, long, short]


COMPILE = "$CC -wrapper $SRC/slow -c $SRC/a.c -DN={0} -o $BUILD/{0}.o"
STEPS = range(16)
BUILDS = {
    "ninja": "rule cc\n  command = "
    + COMPILE.format("@out").replace("$", "$$").replace("@", "$").replace("$out.o", "${out}.o")
    + "\n"
    + "".join(f"build s{n}: cc\n" for n in STEPS),
    "make": f"all: {' '.join(f's{n}' for n in STEPS)}\ns%:\n\t" + COMPILE.replace("$", "$$").format("$*") + "\n",
}


@pytest.mark.parametrize("tool", BUILDS)
def test_a_running_job_uses_a_worker_that_joins(start_farm, tmp_path, tool):
    farm = start_farm("--no-local-worker")
    farm.add_worker("first", "--slots", "1")
    line = f'cd $BUILD && {tool} -f $SRC/steps -j "$ACCELFARM_JOBS" && cp *.o $PREFIX'
    slow = '#!/bin/sh\ncase $1 in *cc1) sleep 2;; esac\nexec "$@"\n'
    write(tmp_path, {"accelfarm.json": script(line), "steps": BUILDS[tool], "a.c": "int n = 1;\n", "slow": slow})
    (tmp_path / "slow").chmod(0o755)
    build = farm.spawn("build", cwd=tmp_path)

    def units(state):
        return int(farm.sql(f"SELECT COUNT(*) FROM actions WHERE kind = 'unit' AND state = '{state}'"))

    wait_until(lambda: units("running") == units("queued") == 1)
    farm.add_worker("second", "--slots", "6")
    wait_until(lambda: units("running") == 7 or build.poll() is not None)
    assert build.poll() is None
    farm.finish(build)
    assert len(list(tmp_path.glob("accelfarm-out/**/*.o"))) == len(STEPS)
