"""Two daemons behind nginx, and workers that dial in from networks of their own."""

import json
import os

from caching import tls_options
from engines import Backend, Minio, Postgres, free_port
from harness import BUILD, Client, Farm, Service, tool, unique
from web_server import running_nginx

NGINX = """
daemon off; user root; pid pid; error_log error.log;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    upstream farm {{ {servers} keepalive 16; }}
    server {{
        {listen}
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        client_max_body_size 0;
        location / {{
            proxy_pass http://farm;
            proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $http_host;
            proxy_buffering off; proxy_request_buffering off; proxy_read_timeout 330s;
        }}
    }}
}}
"""


class Network:
    """A network namespace, with a cable to this one."""

    def __init__(self):
        self.name = unique()[:12]
        # Not seeded: another run with this seed may hold that address.
        high, low = os.urandom(2)
        self.gateway, own = (f"198.18.{high}.{low & 252 | end}" for end in (1, 2))
        tool("ip", "netns", "add", self.name)
        tool("ip", "link", "add", self.name, "type", "veth", "peer", "name", "eth0", "netns", self.name)
        tool("ip", "address", "add", f"{self.gateway}/30", "dev", self.name)
        tool("ip", "-n", self.name, "address", "add", f"{own}/30", "dev", "eth0")
        tool("ip", "-n", self.name, "link", "set", "eth0", "up")
        self.plug("up")

    def plug(self, state):
        tool("ip", "link", "set", self.name, state)

    def remove(self):
        tool("ip", "link", "delete", self.name)
        tool("ip", "netns", "delete", self.name)


class Cluster:
    def __init__(self, folder, cleanup):
        """`cleanup` is an ExitStack."""
        self.folder, self.port, self.cleanup = folder, free_port(), cleanup
        self.postgres, self.minio = self.own(Postgres(), "remove"), self.own(Minio(), "remove")
        backend = Backend(self.postgres, self.minio)
        self.networks = [self.own(Network(), "remove") for _ in range(3)]
        self.daemons = [
            self.own(Farm(folder / name, "--no-local-worker", "--listen", f"127.0.0.1:{free_port()}", backend=backend))
            for name in ("a", "b")
        ]
        self.start_nginx()
        self.user = Client(self.make_config("build", "127.0.0.1"), folder / "user")
        self.workers = {network.name: self.own(self.start_worker(network)) for network in self.networks}

    def own(self, thing, ending="stop"):
        self.cleanup.callback(getattr(thing, ending))
        return thing

    def start_nginx(self):
        _, _, _, key = tls_options(self.folder)
        pin = f"openssl pkey -in {key} -pubout -outform der | openssl dgst -sha256 -binary | base64"
        self.pin = "sha256//" + tool("sh", "-c", pin).strip()
        servers = "".join(f"server {farm.url.removeprefix('http://')} fail_timeout=1s;" for farm in self.daemons)
        addresses = ["127.0.0.1", *(network.gateway for network in self.networks)]
        listen = "".join(f"listen {address}:{self.port} ssl;" for address in addresses)
        self.cleanup.enter_context(running_nginx(self.folder, NGINX, self.port, servers=servers, listen=listen))

    def make_config(self, role, address):
        path = self.daemons[0].add_key(role).config
        through_nginx = {"url": f"https://{address}:{self.port}", "tls_pin": self.pin}
        path.write_text(json.dumps(json.loads(path.read_text()) | through_nginx))
        return path

    def start_worker(self, network):
        name, config = network.name, self.make_config("worker", network.gateway)
        options = ["--config", config, "--name", name, "--state", self.folder / name, "--slots", "1"]
        command = ["nsenter", f"--net=/run/netns/{name}", BUILD / "accelfarm-worker", *options]
        return Service(command, self.folder / f"{name}.log", **self.daemons[0].service_options)
