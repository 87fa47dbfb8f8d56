"""Through its socket, a job learns nothing of another job's files."""

import json

import pytest
from harness import script, unique, write
from protocol import sha256

# Makes the calls in calls.json, and prints all that comes back.
ASK = """import json, socket, struct, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect("/accelfarm/plan/units.socket")
stream = connection.makefile("rwb")
def frame():
    return stream.read(struct.unpack("I", stream.read(4))[0])
for method, target, body in json.load(open("calls.json")):
    head = {"method": method, "target": target, "body": body is not None}
    for part in [head | {"type": "application/json"}, body] if body else [head]:
        text = json.dumps(part).encode()
        stream.write(struct.pack("I", len(text)) + text)
    stream.flush()
    print(repr(b"".join(iter(frame, b"")) + frame()))
"""
SOURCE = '#include "secret.h"\nconst char *text = SECRET;\n'


@pytest.fixture
def farm(start_farm):
    return start_farm("--slots", "1")


def answers(farm, folder, calls, files):
    manifest = script("python3 ask.py > $PREFIX/answers")
    farm.build(write(folder, files | {"accelfarm.json": manifest, "ask.py": ASK, "calls.json": json.dumps(calls)}))
    return (folder / "accelfarm-out/x86-avx512/answers").read_text().splitlines()


def test_job_gets_no_record_blob_or_unit_of_another(farm, tmp_path):
    secret, flag = unique(), unique()
    header = f'#define SECRET "{secret}"\n'
    files = {"a.c": SOURCE, "secret.h": header}
    farm.build(write(tmp_path / "first", files | {"accelfarm.json": script(f"$CC -D{flag} -c a.c -o $PREFIX/a.o")}))
    key, lineage, record = farm.sql("SELECT command_key, lineage, record FROM unit_records").split("|")
    unit, digest = farm.sql("SELECT id FROM actions WHERE kind = 'unit'"), sha256(header.encode())
    command = {"argv": ["cat", "/f"], "directory": "/"}
    request = {"command": command, "lineage": lineage, "place": lineage, "inputs": [["/f", "f", digest]]}
    calls = [
        ["GET", f"/v1/results/{key}", None],
        ["GET", f"/v1/results/{'0' * 64}?lineage={lineage}&place={lineage}", None],
        ["POST", "/v1/blobs/missing", {"digests": [digest]}],
        ["POST", "/v1/blobs/fetch", {"digests": [digest]}],
        ["POST", "/v1/blobs/fetch", {"digests": [record]}],
        ["POST", "/v1/units", request],
        ["POST", "/v1/units", request | {"inputs": [], "command": command | {"stdin": digest}}],
        ["GET", f"/v1/units/{unit}", None],
    ]
    said = answers(farm, tmp_path / "second", calls, {"a.c": SOURCE, "secret.h": '#define SECRET ""\n'})
    assert all('"records":[]' in line and digest not in line for line in said[:2])
    assert f'"missing":["{digest}"]' in said[2] and all("a job may only" in line for line in said[3:])
    assert secret not in "".join(said) and flag not in "".join(said)

    (said,) = answers(farm, tmp_path / "third", calls[:1], files)
    assert secret in said


def test_generated_header_still_hits_and_a_miss_is_still_explained(farm, tmp_path):
    steps = ['echo "#define V $(cat v)" > $BUILD/v.h', "$CC -I$BUILD -c a.c -o $PREFIX/a.o"]
    write(tmp_path, {"a.c": "#define H <v.h>\n#include H\nint v = V;", "accelfarm.json": script(*steps)})
    for files, compiled in [({"v": "1"}, 1), ({"v": "1\n"}, 0), ({"v": "2"}, 1)]:
        runs = int(farm.sql("SELECT COUNT(*) FROM actions WHERE kind = 'unit'"))
        job = farm.build_one(write(tmp_path, files))
        assert job["units"] == {"compiled": compiled, "cached": 1 - compiled}
    assert farm.json("why", job["id"])["misses"][0]["reasons"] == ["/accelfarm/build/v.h changed"]
    assert int(farm.sql("SELECT COUNT(*) FROM actions WHERE kind = 'unit'")) == runs + 1
