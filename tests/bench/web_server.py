"""The nginx that benchmarks compare with."""

import contextlib
import socket
import subprocess

from harness import wait_until, write


@contextlib.contextmanager
def running_nginx(folder, config, **fields):
    """Gives its URL. `config` is formatted with `folder`, `port` and `fields`, and must put its pid in folder/pid."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    write(folder, {"nginx.conf": config.format(folder=folder, port=port, **fields)})
    server = subprocess.Popen(["/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"])
    try:
        wait_until((folder / "pid").exists)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()
