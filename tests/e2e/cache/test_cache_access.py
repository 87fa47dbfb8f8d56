"""Tokens and scopes, and the other tools' routes as plain HTTP."""

import base64
import random
import time

import pytest
from caching import MIB, Token
from harness import Farm, unique, wait_until, write
from protocol import Caller, sha256

PLACES = ["ccache/ab/", "sccache/a/b/c/", "bazel/ac/", "gradle/"]


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    shared = Farm(tmp_path_factory.mktemp("farm"), "--no-local-worker")
    yield shared
    shared.stop()


@pytest.fixture(scope="module")
def main(farm):
    return Token(farm, "cache", "--scope", "main")


@pytest.fixture(scope="module")
def pull(farm):
    return Token(farm, "cache", "--scope", "pr/1")


@pytest.fixture(scope="module")
def guest(farm):
    return Token(farm, "guest", "--scope", "pr/1")


def new_path(place="gradle/"):
    return f"/cache/{place}{sha256(unique().encode())}"


def read(client, path):
    """Asks twice, because the second answer comes from memory."""
    first, second = (client.call("GET", path) for _ in range(2))
    assert (first.status, first.body) == (second.status, second.body) and first.status in (200, 404)
    return first.body if first.status == 200 else None


def test_a_token_is_shown_once_and_stored_hashed(farm):
    name = unique()
    secret = farm.run("token", "create", name, "--role", "read").stdout.removesuffix("\n")
    basic = "Basic " + base64.b64encode(f"anyone:{secret}".encode()).decode()
    for header, status in ((f"Bearer {secret}", 200), (basic, 200), (f"Bearer {secret}0", 401), ("Basic !", 401)):
        assert Caller(farm).send("GET", "/v1/status", None, {"Authorization": header}).status == status
    assert Caller(farm).send("GET", new_path()).status == 401
    (listed,) = (token for token in farm.json("token", "list")["tokens"] if token["name"] == name)
    assert listed["expires"] and secret not in str(listed) and name not in farm.run("key", "list").stdout
    for path in [*farm.state.glob("farm.db*"), farm.daemon.log]:
        assert secret[-32:].encode() not in path.read_bytes()
    assert name in (stored := farm.sql("SELECT * FROM keys")) and secret[-32:] not in stored
    assert "guest, read or cache" in farm.run("token", "create", "x", "--role", "admin", status=2).stderr


def test_revocation_and_expiry_end_a_token_in_use(farm, main):
    path, token = new_path(), Token(farm, "read")
    main.call("PUT", path, b"x")
    assert read(token, path) == b"x"
    farm.run("token", "revoke", token.name)
    assert "was revoked" in token.call("GET", path).detail
    brief = Token(farm, "read", "--expires", "1s")
    wait_until(lambda: brief.call("GET", path).status == 401)
    assert "expired" in brief.call("GET", path).detail


@pytest.mark.parametrize("place", PLACES)
def test_a_pull_request_reads_main_and_never_feeds_it(farm, main, pull, guest, place):
    shared, own = new_path(place), new_path(place)
    assert main.call("PUT", shared, b"main's").status == 201
    assert read(pull, shared) == b"main's"
    for path in (shared, own):
        assert pull.call("PUT", path, b"poison").status == 201
        assert read(pull, path) == b"poison"
    for other in (main, guest, Token(farm, "cache")):
        assert (read(other, shared), read(other, own)) == (b"main's", None)
    assert read(Token(farm, "cache", "--scope", "main", "--namespace", "other"), shared) is None
    assert guest.call("PUT", shared, b"poison").status == Token(farm, "read").call("PUT", own, b"x").status == 403


def test_scopes_hold_for_saved_folders(farm, main, pull, guest, tmp_path):
    def restored(client, *arguments):
        result = client.run("cache", "restore", *arguments, "--dir", tmp_path / "out", status=None)
        return (tmp_path / "out/file").read_text() if result.returncode == 0 else result.returncode

    main.run("cache", "save", "k-1", "file", cwd=write(tmp_path, {"file": "main's"}))
    assert restored(pull, "k-1") == "main's"
    for key in ("k-1", "k-2"):
        pull.run("cache", "save", key, "file", cwd=write(tmp_path, {"file": "poison"}))
    assert restored(pull, "k-1") == "poison"
    for other in (main, guest, farm.add_key("guest"), farm.add_key("cache")):
        assert restored(other, "k-1") == restored(other, "k-2", "--fallback=k-") == "main's"
        assert restored(other, "k-2") == 1
        assert {entry["scope"] for entry in other.json("cache", "list")["entries"]} == {"main"}
    assert restored(farm, "k-2") == 1
    assert "role 'guest'" in guest.run("cache", "save", "k", "file", cwd=tmp_path, status=3).stderr
    assert "only an admin" in pull.run("cache", "delete", "k-1", "--scope=main", status=3).stderr
    farm.run("cache", "delete", "k-1", "--scope=pr/1")
    assert restored(pull, "k-1") == "main's"


def test_a_digest_alone_grants_nothing(farm, main, pull, guest, tmp_path):
    secret, key = unique().encode(), unique()
    digest, stranger = sha256(secret), Token(farm, "cache")
    pull.run("cache", "save", key, "file", cwd=write(tmp_path, {"file": secret}))
    assert pull.call("PUT", f"/cache/bazel/cas/{digest}", secret).status == 201
    (entry,) = pull.json("cache", "list", key)["entries"]
    for other in (guest, stranger, main):
        assert read(other, f"/cache/bazel/cas/{digest}") is None
        for name in (digest, entry["listing"]):
            assert other.call("POST", "/v1/cache/chunks/fetch", {"listing": name}).status == 404
    assert Caller(farm).call("GET", f"/v1/blobs/{digest}").status == 404

    listing = f"f 420 0 0 33\0mine\0{digest}{33:06x}\0".encode()
    stranger.call("POST", "/v1/cache/chunks", f"{sha256(listing)} {len(listing)}\n".encode() + listing)

    def may_name():
        missing = stranger.call("POST", "/v1/cache/chunks/missing", {"digests": [digest]}).json["missing"]
        return not missing or any(
            stranger.call("POST", "/v1/cache/entries", {"key": "k", "listing": name}).status != 409
            for name in (sha256(listing), entry["listing"])
        )

    assert not may_name()
    main.run("cache", "save", key, "file", cwd=tmp_path)
    assert may_name()
    main.run("cache", "delete", key)
    assert not may_name()


def test_replacement_deletion_and_purge_take_effect_at_once(farm):
    token, path = Token(farm, "cache"), new_path("ccache/")
    for body in (b"", b"small", random.randbytes(MIB), random.randbytes(3 * MIB)):
        token.call("PUT", path, body)
        assert read(token, path) == body
        assert token.call("HEAD", path).headers["Content-Length"] == str(len(body))
    assert token.call("DELETE", path).status == 204 and read(token, path) is None
    token.call("PUT", path, b"bad")
    assert read(token, path) == b"bad"
    assert farm.json("purge", "--key", token.name)["entries"] == 1
    assert read(token, path) is None


@pytest.mark.parametrize("size", [100, 100_000])
def test_an_entry_that_another_process_removes_from_the_database_is_soon_a_miss(start_farm, size):
    farm = start_farm("--no-local-worker")
    main, path = Token(farm, "cache"), f"/cache/gradle/{unique()}"
    main.call("PUT", path, bytes(size))
    assert [main.call("GET", path).status for _ in range(2)] == [200, 200]
    farm.sql("DELETE FROM cache_entries")
    wait_until(lambda: main.call("GET", path).status == 404)


def test_a_damaged_or_evicted_entry_is_a_miss(farm, main):
    path, body = new_path(), unique().encode()
    for harm in (lambda blob: blob.write_bytes(body.upper()), lambda blob: blob.unlink()):
        main.call("PUT", path, body)
        assert read(main, path) == body
        harm(farm.only_copy(sha256(body)))
        assert read(main, path) is None


def test_entries_survive_a_killed_daemon(start_farm):
    farm = start_farm("--no-local-worker")
    token, path = Token(farm, "cache"), new_path()
    token.call("PUT", path, b"x")
    farm.daemon.kill()
    farm.daemon.start()
    assert read(token, path) == b"x"


def field(number, *parts):
    """A protobuf field of fewer than 128 bytes."""
    return bytes([number << 3 | 2, len(b"".join(parts))]) + b"".join(parts)


def digest_field(number, blob):
    return field(number, field(1, sha256(blob).encode()), bytes([2 << 3, len(blob)]))


@pytest.mark.parametrize("absent", range(4), ids=["file", "stdout", "tree", "file in tree"])
def test_a_bazel_result_is_a_hit_only_with_all_its_blobs(farm, main, pull, absent):
    file, stdout, nested = (unique().encode() for _ in range(3))
    tree = field(2, field(1, field(1, b"name"), digest_field(2, nested)))
    result = field(2, digest_field(2, file)) + digest_field(6, stdout) + digest_field(8, b"")
    result += bytes([4 << 3, 0]) + field(3, digest_field(3, tree))
    blobs, path = [file, stdout, tree, nested], new_path("bazel/ac/")
    for index, blob in enumerate(blobs):
        (pull if index == absent else main).call("PUT", f"/cache/bazel/cas/{sha256(blob)}", blob)
    main.call("PUT", path, result)
    assert (read(main, path), read(pull, path)) == (None, result)
    farm.only_copy(sha256(blobs[absent])).unlink()
    # Nobody knows that a bucket has lost an object until it is asked for.
    assert not farm.backend or read(pull, f"/cache/bazel/cas/{sha256(blobs[absent])}") is None
    assert read(pull, path) is None


def test_bad_requests_name_their_cause(main):
    assert "arrived damaged" in main.call("PUT", new_path("bazel/cas/"), b"other bytes").detail
    assert "ac/SHA256" in main.call("GET", "/cache/bazel/x").detail
    assert "cache key" in main.call("PUT", "/cache/gradle/%ff", b"x").detail
    assert "not valid zstd" in main.call("POST", "/v1/cache/chunks", b"plain", **{"Content-Encoding": "zstd"}).detail
    assert "list of at most" in main.call("POST", "/v1/cache/chunks/missing", {"digests": ["x"]}).detail
    assert "cache key" in main.call("POST", "/v1/cache/lookup", {"key": "k", "fallbacks": [1]}).detail


def test_an_upload_that_outlasts_its_token_is_refused(farm, main):
    token, path = Token(farm, "cache", "--scope", "main"), new_path()

    def body():
        yield bytes(1 << 20)
        time.sleep(0.2)
        farm.run("token", "revoke", token.name)
        yield b"late"

    assert "revoked" in token.call("PUT", path, body()).detail and read(main, path) is None
