"""Where other farms have failed their users: a full disk, a huge output, a build that outlasts its credential."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from caching import MIB, Wire
from compiling import Desk
from harness import Client, Service, script, unique, write


def add_worker_on_a_small_disk(farm, namespace, state):
    """Gives the worker, and its disk as seen from here."""
    state.mkdir()
    is_root = os.geteuid() == 0
    enter = ["unshare", "--mount", *([] if is_root else ["--user", "--map-current-user", "--keep-caps"])]
    leave = "" if is_root else "setpriv --inh-caps=-all --ambient-caps=-all"
    mount = ["sh", "-c", f'mount -t tmpfs -o size=256M small {state} && exec {leave} "$@"', "-"]
    config = farm.add_key("worker", "--namespace", namespace).config
    command = [*enter, *mount, farm.programs / "accelfarm-worker", "--config", config, "--state", state]
    farm.workers.append(Service(command, state.with_suffix(".log"), **farm.service_options))
    return farm.workers[-1], Path(f"/proc/{farm.workers[-1].process.pid}/root{state}")


def test_nothing_is_kept_from_a_run_that_met_a_full_disk(farm, tmp_path):
    namespace = unique()
    worker, disk = add_worker_on_a_small_disk(farm, namespace, tmp_path / "worker")
    user = farm.add_key("build", "--namespace", namespace)
    careless = "head -c 48M /dev/zero > $PREFIX/out || true"
    desk = Desk(user, tmp_path).write({"step.sh": f"PREFIX=.; {careless}"})
    project = write(tmp_path / "job", {"accelfarm.json": script(careless)})
    outputs = desk.folder / "out", project / "accelfarm-out/x86-avx512/out"
    unit = "$A run --target x86-avx512 -- sh step.sh"

    with (disk / "filler").open("wb") as filler:
        room = os.statvfs(disk)
        os.posix_fallocate(filler.fileno(), 0, room.f_bavail * room.f_frsize - 40 * MIB)
    # The last attempt finds the disk full either while it runs, or already while its inputs are laid out.
    for message in (desk.sh(unit, status=125).stderr, user.build_one(project, status=3)["message"]):
        assert "the worker's disk is full" in message or "No space left on device" in message
    assert not any(path.exists() for path in outputs)

    (disk / "filler").unlink()
    desk.sh(unit)
    assert not user.build_one(project)["cached"]
    assert [path.stat().st_size for path in outputs] == [48 * MIB] * 2
    worker.stop()


@pytest.mark.slow
@pytest.mark.lengthy
def test_output_over_2_gib_is_cached(start_farm, tmp_path):
    farm = start_farm()
    desk, size = Desk(farm, tmp_path), 2048 * MIB + 4
    try:
        for outcome in ("farm_runs", "local_hits"):
            desk.sh("$A run --target x86-avx512 -- sh -c 'truncate -s 2G big; echo end >> big'")
            assert desk.outcomes() == {outcome: 1} and (desk.folder / "big").stat().st_size == size
            assert desk.sh("tail -c 4 big; rm big").stdout == "end\n"
    finally:
        farm.stop()
        for folder in (farm.state, desk.base):
            shutil.rmtree(folder)


class Tap(Wire):
    """Keeps what passes."""

    heard = b""

    def carry(self, source, sink):
        with source, suppress(OSError):
            while data := source.recv(MIB):
                self.heard += data
                sink.sendall(data)


def test_each_request_of_a_build_is_signed_when_it_is_sent(farm, tmp_path):
    with Tap(farm) as tap:
        config = json.loads(farm.config.read_text()) | {"url": tap.env["ACCELFARM_URL"]}
        client = Client(write(tmp_path, {"client.json": config}) / "client.json", tmp_path / "home")
        client.build(write(tmp_path / "job", {"accelfarm.json": script("sleep 2; echo > $PREFIX/out")}))
    requests = re.findall(rb" HTTP/1.1\r\n(.*?)\r\n\r\n", tap.heard, re.DOTALL)
    times = [int(re.search(rb";created=(\d+)", head)[1]) for head in requests]
    nonces = {re.search(rb';nonce="(.*?)"', head)[1] for head in requests}
    assert times[-1] - times[0] >= 2 and len(nonces) == len(requests)
