"""Stands in, on loopback, for the services of AWS that give credentials, and for an S3 that checks them."""

import base64
import http.server
import json
import re
import sys
import threading
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

from harness import unique, write

ROLES = "/latest/meta-data/iam/security-credentials/"


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def xml(top, **parts):
    return f"<{top}>{''.join(f'<{name}>{text}</{name}>' for name, text in parts.items())}</{top}>"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        aws = self.server
        status, reply = (aws.store if self.path.startswith("/bucket/") else aws.grant)(self, body)
        pieces = reply if isinstance(reply, list) else [reply]
        pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
        self.send_response(status)
        self.send_header("Content-Length", str(sum(map(len, pieces))))
        self.send_header("ETag", '"1"')
        self.end_headers()
        for index, piece in enumerate(pieces):
            time.sleep(aws.pause if index else 0)
            self.wfile.write(piece)

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self.send_error(403)

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


class Aws(http.server.ThreadingHTTPServer):
    def __init__(self, folder, life=3600):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.life, self.url = folder, life, f"http://127.0.0.1:{self.server_port}"
        self.keys, self.objects, self.regions, self.tunnels = {}, {}, set(), []
        self.refusals, self.grants, self.reads, self.missing = 0, True, True, (404, "NoSuchKey")
        self.spaces, self.pause, self.finishes, self.identity = 0, 0, True, None
        self.renew_identity()
        self.arguments, self.env = ["--blobs", "s3://bucket/farm"], {"AWS_ENDPOINT_URL_S3": self.url}
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()

    def renew_identity(self):
        """As Kubernetes does. The one before stays good."""
        self.earlier, self.identity = self.identity, unique() + "+/="
        write(self.folder, {"identity.new": self.identity + "\n"})
        (self.folder / "identity.new").replace(self.folder / "identity")

    def use(self, source):
        fetch = f"import urllib.request as r; print(r.urlopen('{self.url}/process').read().decode())"
        config = "; ours\n[default]\ncredential_process = false\n[profile farm]\ns3 =\n  region = a b\n"
        write(self.folder, {"config": config + f'credential_process = {sys.executable} -c "{fetch}"\n'})
        self.env |= {
            "web-identity": {
                "AWS_ENDPOINT_URL_STS": f"{self.url}/sts",
                "AWS_ROLE_ARN": "arn:aws:iam::1:role/farm",
                "AWS_WEB_IDENTITY_TOKEN_FILE": str(self.folder / "identity"),
            },
            "container": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}/container",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(self.folder / "identity"),
            },
            "instance": {"AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url, "AWS_EC2_METADATA_DISABLED": "false"},
            "process": {"AWS_CONFIG_FILE": str(self.folder / "config"), "AWS_PROFILE": "farm"},
        }[source]
        return self

    def new_key(self, session):
        name, end = f"ASIA{len(self.keys)}", int(time.time()) + self.life
        self.keys[name] = end
        token = base64.b64encode(name.encode()).decode()
        return {"AccessKeyId": name, "SecretAccessKey": "hush", session: token, "Expiration": stamp(end)}

    def grant(self, request, body):
        form, known = parse_qs(body.decode()), [name for name in (self.identity, self.earlier) if name]
        path, has_token = request.path, request.headers["X-aws-ec2-metadata-token"] == "imds"
        if not self.grants:
            return 500, xml("Error", Message="out of order")
        if path == "/sts" and form["WebIdentityToken"][0] in known and form["RoleArn"] == ["arn:aws:iam::1:role/farm"]:
            return 200, xml("Response", Credentials=xml("Inner", **self.new_key("SessionToken")))
        if (request.command, path) == ("PUT", "/latest/api/token"):
            return 200, "imds"
        if path == ROLES and has_token:
            return 200, "farm\n"
        if (path == ROLES + "farm" and has_token) or (
            path == "/container" and request.headers["Authorization"] in known
        ):
            return 200, json.dumps(self.new_key("Token"))
        if path == "/process":
            return 200, json.dumps({"Version": 1} | self.new_key("SessionToken"))
        return 403, xml("Error", Message="who are you?")

    def store(self, request, body):
        name, region = re.search(r"Credential=(\w+)/\d+/([\w-]+)/s3/", request.headers["Authorization"]).groups()
        self.regions.add(region)
        has_token = request.headers["x-amz-security-token"] == base64.b64encode(name.encode()).decode()
        if not has_token or time.time() > self.keys.get(name, 0):
            self.refusals += 1
            return 400, xml("Error", Code="ExpiredToken", Message="expired")
        url = urlsplit(request.path)
        key, query = url.path.removeprefix("/bucket/"), parse_qs(url.query, keep_blank_values=True)
        if "list-type" in query:
            found = [name for name in sorted(self.objects) if name.startswith(query["prefix"][0])]
            rows = "".join(xml("Contents", Key=name, LastModified=stamp(time.time())) for name in found)
            return 200, f"<List>{rows}</List>"
        if "uploads" in query:
            return 200, xml("Started", UploadId="1")
        if request.command == "POST":
            return 200, [" "] * self.spaces + [xml("Done", ETag="1") if self.finishes else " "]
        if request.command == "PUT":
            self.objects[key] = body
        elif request.command == "DELETE":
            self.objects.pop(key, None)
        elif not self.reads or key not in self.objects:
            status, code = self.missing if self.reads else (403, "AccessDenied")
            return status, xml("Error", Code=code, Message="no")
        return 200, self.objects[key] if request.command == "GET" else ""
