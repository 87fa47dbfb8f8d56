"""The portable archive and the conda package, on systems that have none of their libraries."""

import json
import re
import shutil
import subprocess

import pytest
from harness import BUILD, ROOT, copy_example, tool, write
from images import Layout, debian
from packages import once

pytestmark = pytest.mark.slow
USER = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]
# The loader and the shell both give some of these a meaning.
ODD_FOLDER = "/home/ann/a b:c;d"
SESSION = """
cd ~/saxpy
mkfifo ~/ready
accelfarmd --listen 0.0.0.0:0 --slots 2 >~/ready & trap 'kill $!; wait' EXIT
read -r <~/ready
[ "$(cat /proc/$!/comm)" = accelfarmd ]
accelfarm doctor
accelfarm build --target x86-avx512
accelfarm build --target x86-avx512 2>&1 | grep ': cached'
nm accelfarm-out/x86-avx512/libsaxpy.a | grep ' T saxpy'
gcc -Iinclude -c src/saxpy.c -o bare.o
for _ in 1 2; do accelfarm gcc -Iinclude -c src/saxpy.c; cmp saxpy.o bare.o; rm saxpy.o; done
accelfarm stats
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    script = ROOT / "packaging/portable/archive.py"
    folder = once(tmp_path_factory, "portable", lambda out: tool("/usr/bin/python3", script, BUILD, out))
    (path,) = folder.glob("*.tar.gz")
    return path


def unpack(archive, folder, *options):
    folder.mkdir(parents=True, exist_ok=True)
    tool("tar", "-xf", archive, "-C", folder, *options)
    return folder


@pytest.fixture(scope="module")
def prefix(archive, tmp_path_factory):
    (top,) = unpack(archive, tmp_path_factory.mktemp("unpacked")).iterdir()
    return top


def inside(root):
    """chroot would forbid user namespaces."""
    return ["bwrap", "--bind", root, "/", "--bind", "/proc", "/proc", "--dev", "/dev", "--die-with-parent"]


@pytest.fixture
def root(request, tmp_path):
    yield unpack(debian(request.param), tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


def check_a_farm_works(root, programs):
    assert not [*root.glob("usr/lib/*/libglib*"), *root.glob("usr/bin/bwrap"), *root.glob("usr/bin/ninja")]
    copy_example("saxpy", root / "home/ann")
    tool("chown", "-R", "1234:1234", root / "home/ann")
    variables = ["HOME=/home/ann", "PATH=/links:/usr/bin:/bin", "ACCELFARM_FALLBACK=off", "LD_LIBRARY_PATH=/wrong"]
    write(root, {"wrong/libcurl.so.4": "a module's library of the same name"})
    (root / "links").mkdir()
    for name in ("accelfarm", "accelfarmd"):
        (root / "links" / name).symlink_to(f"{programs}/{name}")
    # The launcher's agent must end with the root.
    alone = ["unshare", "--pid", "--fork", "--mount-proc"]
    said = tool(*alone, *inside(root), *USER, "env", "-i", *variables, "bash", "-ec", SESSION)
    assert "can be a worker" in said and re.search(r" 1  hits on this machine", said)


@pytest.mark.parametrize("root", [11, 13], indirect=True)
def test_archive_runs_a_farm_as_an_ordinary_user(archive, root):
    unpack(archive, root / ODD_FOLDER[1:], "--strip-components=1")
    check_a_farm_works(root, f"{ODD_FOLDER}/bin")


@pytest.mark.parametrize("root", [11, pytest.param(13, marks=pytest.mark.lengthy)], indirect=True)
def test_conda_package_runs_a_farm_as_an_ordinary_user(archive, root, tmp_path):
    tool("/usr/bin/python3", ROOT / "packaging/portable/conda.py", archive, tmp_path / "channel")
    options = ["--yes", "--root-prefix", tmp_path / "mamba", "--override-channels", "--channel", tmp_path / "channel"]
    tool("micromamba", "create", "--no-rc", *options, "--prefix", root / "home/ann/env", "accelfarm")
    check_a_farm_works(root, "/home/ann/env/bin")


def test_client_needs_no_libc_and_finds_red_hats_certificates(prefix, start_farm, tmp_path):
    authority, key = tmp_path / "authority.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    tool(*request, "-subj", "/CN=farm", "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", authority)
    farm = start_farm("--no-local-worker", "--tls-cert", authority, "--tls-key", key)
    config = re.sub(r',\s*"tls_pin": ".*"', "", farm.config.read_text().replace("127.0.0.1", "localhost"))
    # With no HOME, the static launcher and the helper must both find the user's folder. The file is UTF-16.
    files = {"etc/passwd": "root:x:0:0::/ann:\n", "ann/.config/accelfarm/client.json": config.encode("utf-16")}
    root = write(tmp_path / "root", files | {"etc/hosts": "127.0.0.1 localhost\n"})
    command = [*inside(root), "--ro-bind", prefix, "/opt", "--clearenv", "/opt/bin/accelfarm", "jobs"]
    assert "certificate" in subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
    write(root, {"etc/pki/tls/certs/ca-bundle.crt": authority.read_text()})
    tool(*command)


def test_what_is_loaded_into_the_systems_programs_needs_only_glibc_2_17(prefix):
    libraries = list(prefix.glob("libexec/accelfarm/*.preload"))
    assert {path.name for path in libraries} == {path.name for path in BUILD.glob("*.preload")} != set()
    for library in libraries:
        versions = re.findall(r"GLIBC_2\.(\d+)", tool("readelf", "--dyn-syms", "--wide", library))
        assert all(int(version) <= 17 for version in versions), library


def test_archive_has_its_libraries_licences(prefix):
    listed = (prefix / "share/doc/accelfarm/licences/README").read_text()
    assert all(f"source package {name} " in listed for name in ("glibc", "curl", "bubblewrap", "bash", "libseccomp"))


def test_a_portable_farm_hands_out_itself_and_lends_to_environments(prefix, start_farm, tmp_path):
    """As root, from a folder that the sandbox's user cannot reach."""
    farm = start_farm("--no-local-worker", programs=prefix / "bin")
    made = farm.run("key", "create", "box", "--role=worker")
    tool("sh", "-c", made.stderr.splitlines()[-1], env=farm.env | {"HOME": str(tmp_path)})
    tool("diff", "--recursive", prefix, tmp_path / ".local")
    farm.programs = tmp_path / ".local/bin"
    farm.add_worker("box", "--slots=2")
    layout = Layout(tmp_path / "layout")
    image = farm.run("env", "push", layout.archive(layout.image(layout.layer(debian(11))))).stdout.strip()
    project = copy_example("saxpy", tmp_path)
    manifest = json.loads((project / "accelfarm.json").read_text())
    write(project, {"accelfarm.json": manifest | {"environment": {"image": image}}})
    assert farm.build_one(project, "--target=x86-avx512")["toolchain"]["version"].startswith("10.")
    shutil.rmtree(layout.folder)
