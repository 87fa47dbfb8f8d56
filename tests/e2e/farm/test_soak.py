"""Builds, compiles and cache traffic go on while things break. `./dev soak` runs it for 1,000 jobs."""

import contextlib
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import wait_until
from protocol import Caller
from soak import Soak

JOBS = int(os.environ.get("ACCELFARM_SOAK_JOBS", "20"))
SEED = int(os.environ.get("ACCELFARM_SOAK_SEED", "1"))
BUILDERS = 3 if JOBS < 100 else 8
BUCKET_POOL = 16 * 16


def offspring(pid):
    return [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


def test_soak(tmp_path, usual_backend):
    with contextlib.ExitStack() as cleanup:
        soak = Soak(tmp_path, SEED, usual_backend(), cleanup)
        works = [soak.build] * BUILDERS + [soak.compile, soak.save_and_restore, soak.use_entries]
        works += [soak.build_in_environment, soak.compile_in_passes]
        before = soak.descriptors()
        with ThreadPoolExecutor(len(works)) as pool:
            users = [pool.submit(soak.keep_doing, work, f"user-{number}") for number, work in enumerate(works)]
            try:
                soak.inflict_faults(lambda: len(soak.acknowledged) >= JOBS or any(user.done() for user in users))
            finally:
                soak.calm.set()
        for user in users:
            user.result()

        wait_until(lambda: (queue := soak.farm.json("status")["queue"])["queued"] + queue["running"] == 0)
        caller = Caller(soak.farm)
        for job, number in soak.acknowledged.items():
            view = caller.call("GET", f"/v1/jobs/{job}").json
            soak.counts["job " + view["state"]] += 1
            if view["state"] != "succeeded":
                assert view["state"] == "error" and view["message"], view
                assert soak.fetch(number, soak.submit(number, tmp_path / "again"), tmp_path / "again")
        print(f"seed {SEED}:", dict(soak.counts))
        assert soak.counts["job succeeded"] > JOBS * 0.8
        for work in works[BUILDERS - 1 :]:
            assert any(work(random.Random(attempt), "afterwards") for attempt in range(3))

        assert soak.counts["passes"] > 0
        assert [worker["busy"] for worker in soak.farm.json("status")["workers"]] == [0, 0]
        wait_until(lambda: not [*soak.farm.state.glob("blobs/tmp/*"), *tmp_path.glob("user-*/**/.accelfarm*")])
        assert not offspring(soak.farm.daemon.process.pid)
        # A slot that has run a unit keeps the next one's sandbox ready, with a workspace and a few descriptors.
        for worker, state in zip(soak.workers, soak.worker_states, strict=True):
            wait_until(lambda state=state: not [*state.glob("blobs/tmp/*")] and len([*state.glob("work/*")]) <= 2)
            assert len(offspring(worker.process.pid)) <= 2
        after = soak.descriptors()
        print("descriptors:", before, after)
        for (files, to_bucket, sockets), (files_before, _, sockets_before) in zip(after, before, strict=True):
            assert files <= files_before + 24 and to_bucket <= BUCKET_POOL and sockets <= sockets_before + 32
