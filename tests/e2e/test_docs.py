"""The references say what the programs do."""

import json
import re

import jsonschema
import pytest
import yaml
from harness import ROOT, script, write
from protocol import Caller

API = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/accelfarm.schema.json").read_text()))
OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in API["paths"].items()
    for method, operation in methods.items()
    if method != "parameters"
}


def test_openapi_has_each_route():
    table = re.findall(r'{"([A-Z]+)", +"(/[^"]*)"', (ROOT / "server/routes/table.c").read_text())
    assert {(method, re.sub(r"{\w+}", "{}", path)) for method, path in OPERATIONS} == set(table)


@pytest.mark.parametrize("role", API["components"]["schemas"]["Role"]["enum"])
def test_openapi_tells_who_may_call(farm, role):
    caller = Caller(farm.add_key(role))
    for (method, path), operation in OPERATIONS.items():
        reply = caller.call(method, re.sub(r"{\w+}", "x", path))
        refused = reply.status == 403 and "has the role" in reply.detail
        assert refused == (role not in operation.get("x-roles", [role])), (method, path)


def test_replies_fit_their_schemas(farm, tmp_path):
    job = farm.build_one(write(tmp_path, {"accelfarm.json": script("touch $PREFIX/a", test="true")}))
    for path in ("/v1/self", "/v1/status", "/v1/toolchains", "/v1/keys", "/v1/jobs", "/v1/jobs/{id}"):
        response = OPERATIONS["GET", path]["responses"][200]
        response = API["components"]["responses"].get(response.get("$ref", "").rpartition("/")[2], response)
        schema = response["content"]["application/json"]["schema"] | {"components": API["components"]}
        jsonschema.validate(Caller(farm).call("GET", path.format(id=job["id"])).json, schema)


def test_manifest_schema_and_reference_have_each_key():
    table = (ROOT / "common/manifest.c").read_text().partition("setting_keys[] = {")[2].partition("{0}")[0]
    keys = set(re.findall(r'^    (?:{|LIST\()"(\w+)"', table, re.M))
    assert keys == set(SCHEMA.schema["$defs"]["settings"]["properties"])
    assert all(f"`{key}`" in (ROOT / "docs/manifest.md").read_text() for key in keys)


def test_manifest_schema_takes_the_examples_and_no_mistakes():
    documented = re.search(r"```json\n(.*?)```", (ROOT / "docs/manifest.md").read_text(), re.S)[1]
    for text in [documented, *(path.read_text() for path in ROOT.glob("examples/*/*.json"))]:
        SCHEMA.validate(json.loads(text))
    for mistake in (
        {"soucres": []},
        {"targets": {"cdua": {}}},
        {"targets": {"cuda": {"arhc": "x"}}},
        {"arch": "native"},
    ):
        assert not SCHEMA.is_valid(mistake)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\(([^):#]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
