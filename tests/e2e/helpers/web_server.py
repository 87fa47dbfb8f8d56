"""A real nginx, to stand before daemons or for benchmarks to compare with."""

import contextlib
import subprocess

from engines import free_port
from harness import wait_until, write

# Stores what is PUT, and serves it.
FILE_STORE = """daemon off; master_process off; pid {folder}/pid; error_log {folder}/log; events {{}}
http {{ access_log off; client_body_temp_path {folder}/body; client_max_body_size 0; sendfile on;
  server {{ listen 127.0.0.1:{port}; root {folder}/files; dav_methods PUT; create_full_put_path on; }} }}
"""


@contextlib.contextmanager
def running_nginx(folder, config, port=None, **fields):
    """Gives its URL. `config` is formatted with `folder`, `port` and `fields`, and must put its pid in folder/pid."""
    port = port or free_port()
    write(folder, {"nginx.conf": config.format(folder=folder, port=port, **fields)})
    server = subprocess.Popen(["/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"])
    try:
        wait_until((folder / "pid").exists)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()
