"""A job that runs until its test lets it go on."""

from harness import wait_until

HELD = "echo started; touch held; while [ -e held ]; do sleep 0.1; done"


def release(worker_state):
    wait_until(lambda: next(worker_state.glob("work/*/src/held"), None)).unlink()
