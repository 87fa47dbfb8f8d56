"""OCI images, made by hand, and a real registry on loopback."""

import gzip
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import urllib.request
from pathlib import Path

from engines import free_port
from harness import DEPS, tool, unique, wait_until, with_folder_at, write

OCI = "application/vnd.oci.image."
SETTINGS = """version: 0.1
log: {{level: error}}
storage: {{filesystem: {{rootdirectory: {folder}/data}}}}
http: {{addr: "127.0.0.1:{port}"}}
validation: {{disabled: true}}
"""
# The user "team" with the password "opensesame".
PASSWORD = "team:opensesame"
HASHED = "team:$2b$04$accelfarmaccelfarmaccecAu1hhvzXZ5ziKie/AR/OYd9quxWLeO"


def debian(release):
    """A root with gcc and make, as a tar file."""
    return DEPS / f"images/debian{release}.tar"


def tar_of(entries):
    """Bytes are a file, None a folder, and a pair ("link" or "hard", target) a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, contents in entries.items():
            info = tarfile.TarInfo(name)
            info.mode = 0o755
            if contents is None:
                info.type = tarfile.DIRTYPE
            elif isinstance(contents, tuple):
                info.type, info.linkname = tarfile.SYMTYPE if contents[0] == "link" else tarfile.LNKTYPE, contents[1]
            else:
                info.size = len(contents)
            archive.addfile(info, io.BytesIO(contents) if info.size else None)
    return packed.getvalue()


class Layout:
    """A folder in the OCI image layout. Its methods give descriptors."""

    def __init__(self, folder):
        self.folder = write(folder, {"oci-layout": {"imageLayoutVersion": "1.0.0"}})
        (self.folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    def path(self, descriptor):
        return self.folder / "blobs" / descriptor["digest"].replace(":", "/")

    def add(self, kind, contents):
        data = json.dumps(contents).encode() if isinstance(contents, dict) else contents
        descriptor = {"mediaType": OCI + kind, "digest": digest_of(data), "size": len(data)}
        self.path(descriptor).write_bytes(data)
        return descriptor

    def layer(self, plain, compression=None):
        plain = plain.read_bytes() if isinstance(plain, Path) else tar_of(plain)
        packed = plain
        if compression == "gzip":
            packed = gzip.compress(plain, 1, mtime=0)
        elif compression:
            packed = subprocess.run([compression], input=plain, capture_output=True, check=True).stdout
        descriptor = self.add("layer.v1.tar" + (f"+{compression}" if compression else ""), packed)
        return descriptor | {"annotations": {"plain": digest_of(plain)}}

    def image(self, *layers, variables=(), cpu="amd64"):
        platform = {"os": "linux", "architecture": cpu}
        root = {"type": "layers", "diff_ids": [layer["annotations"]["plain"] for layer in layers]}
        config = self.add("config.v1+json", platform | {"config": {"Env": list(variables)}, "rootfs": root})
        manifest = {"schemaVersion": 2, "mediaType": OCI + "manifest.v1+json", "config": config, "layers": layers}
        return self.add("manifest.v1+json", manifest) | {"platform": platform}

    def index(self, *images):
        return self.add("index.v1+json", {"schemaVersion": 2, "mediaType": OCI + "index.v1+json", "manifests": images})

    def name(self, *images):
        """Makes them what the layout holds."""
        write(self.folder, {"index.json": {"schemaVersion": 2, "manifests": images}})
        return f"oci:{self.folder}"

    def archive(self, *images):
        self.name(*images)
        path = self.folder.with_name(unique() + ".tar")
        tool("tar", "-cf", path, "-C", self.folder, ".")
        return path


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Registry:
    def __init__(self, folder, locked=False):
        port = free_port()
        self.folder, self.host, self.locked = Path(folder), f"127.0.0.1:{port}", locked
        settings = SETTINGS.format(folder=folder, port=port)
        settings += f"auth: {{htpasswd: {{realm: test, path: {folder}/users}}}}\n" if locked else ""
        write(folder, {"settings.yml": settings, "users": HASHED + "\n"})
        with (self.folder / "log").open("w") as log:
            command = ["docker-registry", "serve", self.folder / "settings.yml"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self.answers)

    def answers(self):
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{self.host}/").status
        except OSError:
            return False

    def push(self, layout, image, name):
        """Gives its reference."""
        options = ["--all", "--preserve-digests", "--dest-tls-verify=false"]
        options += [f"--dest-creds={PASSWORD}"] if self.locked else []
        tool("skopeo", "--insecure-policy", "copy", *options, layout.name(image), f"docker://{self.host}/{name}")
        return f"{self.host}/{name}"

    def file_of(self, descriptor):
        digest = descriptor["digest"].removeprefix("sha256:")
        return self.folder / "data/docker/registry/v2/blobs/sha256" / digest[:2] / digest / "data"

    def downloads(self, descriptor):
        lines = (self.folder / "log").read_text().splitlines()
        return sum('"GET ' in line and f"/blobs/{descriptor['digest']} " in line for line in lines)

    def stop(self):
        self.process.terminate()
        self.process.wait()


def bare_machine(folder):
    """A wrapper, for whose command the system has no compiler, build tool or header. Its /usr/local is bare/local."""
    folder = Path(folder, "bare")
    for name in ("empty", "bin", "local"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name in ("bash", "sh", "bwrap", "ninja", "env", "true", "mount", "unshare"):
        if not (folder / "bin" / name).exists():
            shutil.copy(Path("/usr/bin", name), folder / "bin")
    hidden = [path for path in ("/usr/include", "/usr/lib/gcc", "/opt") if Path(path).exists()]
    wrappers = [with_folder_at(folder / "empty", path) for path in hidden] + [
        with_folder_at(folder / "local", "/usr/local")
    ]
    return [word for wrapper in wrappers for word in wrapper] + with_folder_at(folder / "bin", "/usr/bin")
