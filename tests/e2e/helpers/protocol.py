"""The farm's HTTP protocol, spoken directly, so that tests can say what the real programs never would."""

import base64
import hashlib
import http.client
import json
import ssl
import time
import uuid
from dataclasses import dataclass

from nacl.signing import SigningKey


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def folder_blob(*entries):
    """Encodes (kind, name, value) entries as they are given."""
    return b"".join(f"{kind} {name}\0{value}\0".encode() for kind, name, value in entries)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def detail(self):
        assert self.headers["Content-Type"] == "application/problem+json"
        return self.json["detail"]


class Caller:
    def __init__(self, client):
        config = json.loads(client.config.read_text())
        self.key = SigningKey(bytes.fromhex(config["key"]))
        self.scheme, _, self.host = config["url"].partition("://")

    def sign(self, method, target, body=None, *, skew=0, omit=(), extra=""):
        path, _, query = target.partition("?")
        parts = {"@method": method, "@path": path, "@query": "?" + query, "@authority": self.host}
        headers = {}
        if body is not None:
            digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
            parts["content-digest"] = headers["Content-Digest"] = f"sha-256=:{digest}:"
        parts = {name: value for name, value in parts.items() if name not in omit}
        names = " ".join(f'"{name}"' for name in parts)
        keyid = self.key.verify_key.encode().hex()
        parameters = f'({names});keyid="{keyid}";nonce="{uuid.uuid4()}";created={int(time.time()) + skew}{extra}'
        base = "".join(f'"{name}": {value}\n' for name, value in parts.items()) + f'"@signature-params": {parameters}'
        signature = base64.b64encode(self.key.sign(base.encode()).signature).decode()
        return headers | {"Signature-Input": f"any={parameters}", "Signature": f"any=:{signature}:"}

    def send(self, method, target, body=None, headers=None):
        if self.scheme == "https":
            connection = http.client.HTTPSConnection(self.host, timeout=120, context=ssl._create_unverified_context())
        else:
            connection = http.client.HTTPConnection(self.host, timeout=120)
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def call(self, method, target, body=None, **signing):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        return self.send(method, target, body, self.sign(method, target, body, **signing))

    def put(self, data):
        assert self.call("PUT", f"/v1/blobs/{sha256(data)}", data).status == 201
        return sha256(data)


class FakeWorker(Caller):
    """Takes leases as a worker would, and reports whatever the test says."""

    TOOLCHAIN = {"target": "x86-avx512", "name": "gcc", "version": "1", "identity": "a" * 64, "stamp": "b" * 64}

    def __init__(self, client, **more):
        super().__init__(client)
        body = {"name": "fake", "slots": 1, "toolchains": [self.TOOLCHAIN]} | more
        assert self.call("PUT", "/v1/workers/w", body).status == 200

    def take(self, kind):
        return self.call("POST", f"/v1/workers/w/lease?kind={kind}&wait=60").json

    def lease(self):
        return self.take("job")["lease"]

    def finish(self, lease, artifacts, **more):
        result = {"artifacts": artifacts, "toolchain": self.TOOLCHAIN} | more
        return self.call("POST", "/v1/workers/w/result", {"lease": lease, "state": "succeeded", "result": result})


def requests_to(farm, route):
    """How many the daemon has answered, of all methods."""
    lines = Caller(farm).call("GET", "/metrics").body.decode().splitlines()
    counts = (line for line in lines if line.startswith("accelfarm_http_requests_total") and f'route="{route}"' in line)
    return sum(int(line.split()[-1]) for line in counts)
