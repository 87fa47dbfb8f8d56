"""What Amazon's S3 does and MinIO does not, and credentials that expire."""

import random
import subprocess
import time

import pytest
from aws import Aws
from caching import MIB, write_noise
from harness import BUILD, environment, script, wait_until, write
from protocol import Caller, sha256


@pytest.fixture
def aws(tmp_path):
    own = Aws(tmp_path)
    yield own
    own.shutdown()
    own.server_close()


def put(farm, size=100):
    data = random.randbytes(size)
    return Caller(farm).call("PUT", f"/v1/blobs/{sha256(data)}", data)


def refusal(aws, tmp_path, status, blobs="s3://bucket/farm", **env):
    command = [BUILD / "accelfarmd", "--listen=127.0.0.1:0", "--state", tmp_path / "state", "--blobs", blobs]
    env = environment(tmp_path / "home", **aws.env | env)
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert result.returncode == status and "hush" not in result.stderr, result.stderr
    return result.stderr


@pytest.mark.parametrize("source", ["web-identity", "container", "instance", "process"])
def test_credentials_are_renewed_before_they_expire(aws, start_farm, source):
    aws.life = 4
    farm = start_farm("--no-local-worker", backend=aws.use(source))
    aws.renew_identity()
    aws.renew_identity()
    while time.time() < aws.keys["ASIA0"] + 0.5:
        assert put(farm).status == 201
        time.sleep(0.1)
    assert aws.refusals == 0 and 2 <= len(aws.keys) <= 6


def test_a_key_that_the_service_refuses_is_replaced(aws, start_farm):
    farm = start_farm("--no-local-worker", backend=aws.use("container"))
    aws.keys["ASIA0"] = 0
    assert put(farm).status == 201 and len(aws.keys) == 2


def test_without_new_credentials_the_farm_is_unhealthy_until_they_are_back(aws, start_farm):
    aws.life = 3
    farm = start_farm("--no-local-worker", backend=aws.use("container"))
    aws.grants = False
    time.sleep(max(aws.keys.values()) + 0.1 - time.time())
    reply = put(farm)
    assert reply.status == 503 and "have expired" in reply.detail and "out of order" in reply.detail
    wait_until(lambda: Caller(farm).send("GET", "/healthz").status == 503)
    aws.grants = True
    wait_until(lambda: put(farm).status == 201 and Caller(farm).send("GET", "/healthz").status == 200)
    assert "hush" not in farm.daemon.log.read_text()


def test_minio_takes_what_is_signed_with_a_processs_credentials(minio, aws, start_farm, tmp_path):
    write(tmp_path, {"key": {"Version": 1, "AccessKeyId": minio.USER, "SecretAccessKey": minio.SECRET}})
    write(tmp_path, {"config": f"[default]\ncredential_process = cat '{tmp_path}/key'\n"})
    aws.arguments = ["--blobs", minio.new_bucket()]
    aws.env = {"AWS_ENDPOINT_URL": minio.env["AWS_ENDPOINT_URL"], "AWS_CONFIG_FILE": str(tmp_path / "config")}
    assert put(start_farm("--no-local-worker", backend=aws)).status == 201


def test_bad_credentials_name_their_cause(aws, tmp_path):
    assert "AWS_ACCESS_KEY_ID" in refusal(aws, tmp_path, 2)
    write(
        tmp_path, {"wrong": "x", "roles": "[default]\nrole_arn = x\n", "fails": "[default]\ncredential_process = false"}
    )
    assert "credential_process" in refusal(aws, tmp_path, 2, AWS_CONFIG_FILE=str(tmp_path / "roles"))
    assert "credential_process failed" in refusal(aws, tmp_path, 1, AWS_CONFIG_FILE=str(tmp_path / "fails"))
    aws.use("web-identity")
    assert "AWS_ROLE_ARN" in refusal(aws, tmp_path, 2, AWS_ROLE_ARN="")
    assert "403: who are you?" in refusal(aws, tmp_path, 1, AWS_WEB_IDENTITY_TOKEN_FILE=str(tmp_path / "wrong"))


@pytest.mark.parametrize(
    ("settings", "region"),
    [({"AWS_DEFAULT_REGION": "eu-west-1"}, "eu-west-1"), ({"AWS_DEFAULT_REGION": "x", "AWS_REGION": "y"}, "y")],
)
def test_requests_are_signed_for_the_region(aws, start_farm, settings, region):
    aws.use("container").env |= settings
    start_farm("--no-local-worker", backend=aws)
    assert aws.regions == {region}


@pytest.mark.parametrize(("bucket", "host"), [("a.b", "s3"), ("ab", "ab.s3")])
def test_a_bucket_with_a_dot_is_named_in_the_path(aws, tmp_path, bucket, host):
    """The stand-in is also the proxy, and opens no tunnel."""
    env = environment(tmp_path, https_proxy=aws.url, AWS_ACCESS_KEY_ID="a", AWS_SECRET_ACCESS_KEY="b", AWS_REGION="r-1")
    command = [BUILD / "accelfarmd", "--listen=127.0.0.1:0", "--state", tmp_path / "state", "--blobs", f"s3://{bucket}"]
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as daemon:
        try:
            assert wait_until(lambda: aws.tunnels, 30)[0] == f"{host}.r-1.amazonaws.com:443"
        finally:
            daemon.kill()


def test_a_denied_object_is_a_miss_only_while_others_can_be_read(aws, start_farm):
    aws.missing = 403, "AccessDenied"
    farm = start_farm("--no-local-worker", backend=aws.use("container"))
    caller = Caller(farm)
    kept, lost = caller.put(b"kept"), caller.put(b"lost")
    farm.daemon.stop()
    for digest in (kept, lost):
        farm.blob(digest).unlink()
    del aws.objects[next(name for name in aws.objects if lost in name)]
    farm.daemon.start()
    aws.reads = False
    assert caller.call("GET", f"/v1/blobs/{kept}").status == 500
    aws.reads = True
    assert [caller.call("GET", f"/v1/blobs/{digest}").status for digest in (kept, lost)] == [200, 404]


def test_an_upload_in_parts_that_is_never_confirmed_fails(aws, start_farm):
    aws.spaces, aws.finishes = 2, False
    assert put(start_farm("--no-local-worker", backend=aws.use("container")), 65 * MIB).status == 503


@pytest.mark.lengthy
def test_an_upload_outlasts_a_minute_of_white_space(aws, start_farm, tmp_path):
    aws.spaces, aws.pause = 6, 10
    farm = start_farm(backend=aws.use("container"))
    write_noise(tmp_path / "project/large", 65)
    project = write(tmp_path / "project", {"accelfarm.json": script("wc -c < large > $PREFIX/size")})
    assert farm.build_one(project)["state"] == "succeeded"
    assert sum(sha256((project / "large").read_bytes()) in name for name in aws.objects) == 1
