"""The references say what the programs do."""

import json
import re
import runpy

import jsonschema
import pytest
import yaml
from browsing import Viewer
from caching import Token
from harness import DEPS, ROOT, script, tool, unique, write
from protocol import Caller

API = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/accelfarm.schema.json").read_text()))
OPERATIONS = {
    (method.removeprefix("x-").upper(), path): operation
    for path, methods in API["paths"].items()
    for method, operation in methods.items()
    if method not in ("parameters", "description")
}


def test_openapi_has_each_route():
    table = re.findall(r'{"([A-Z]+)", +"(/[^"]*)"', (ROOT / "server/routes/table.c").read_text().replace("{*}", "{}"))
    assert {(method, re.sub(r"{\w+}", "{}", path)) for method, path in OPERATIONS} == set(table)


@pytest.mark.parametrize("role", API["components"]["schemas"]["Role"]["enum"])
def test_openapi_tells_who_may_call(farm, role):
    caller = Caller(farm.add_key(role))
    for (method, path), operation in OPERATIONS.items():
        reply = caller.call(method, re.sub(r"{\w+}", "x", path))
        refused = reply.status == 403 and "has the role" in reply.detail
        assert refused == (role not in operation.get("x-roles", [role])), (method, path)


@pytest.mark.parametrize("role", ["guest", "read", "cache"])
def test_openapi_tells_where_a_token_will_do(farm, role):
    token = Token(farm, role)
    for (method, path), operation in OPERATIONS.items():
        status = token.call(method, re.sub(r"{\w+}", "x", path)).status
        if "x-roles" in operation and {"bearer": []} not in operation.get("security", []):
            assert status == 401, (method, path)
        elif path != "/login":
            assert status != 401 and (status == 403) == (role not in operation.get("x-roles", [role])), (method, path)


def test_openapi_tells_where_a_cookie_will_do_and_what_is_open(farm):
    viewer, answered = Viewer(farm), []
    for (method, path), operation in OPERATIONS.items():
        target = re.sub(r"{\w+}", "x", path)
        if (method, path) != ("POST", "/logout") and "x-roles" in operation:
            admitted = viewer.call(method, target).status != 401
            assert admitted == ({"cookie": []} in operation.get("security", [])), (method, path)
            assert method == "GET" or not admitted, "a cookie only reads"
        if (
            viewer.caller.send(method, target, b"token=x" if (method, path) == ("POST", "/login") else None).status
            != 401
        ):
            answered.append(path)
    assert answered == ["/healthz"]


def test_replies_fit_their_schemas(farm, tmp_path):
    job = farm.build_one(write(tmp_path, {"accelfarm.json": script("touch $PREFIX/a", test="true")}))
    Token(farm, "cache").run("cache", "save", "k", "accelfarm.json", cwd=tmp_path)
    farm.run("cache", "save", unique(), "accelfarm.json", cwd=tmp_path)
    names = "self status history toolchains keys tokens jobs jobs?brief=1 jobs/{id} jobs/{id}/units cache/entries"
    for name in [*names.split(), "environments", "cache/scopes", "cache/scope?scope=main&tool=archive"]:
        path = f"/v1/{name}"
        response = OPERATIONS["GET", path.partition("?")[0]]["responses"][200]
        response = API["components"]["responses"].get(response.get("$ref", "").rpartition("/")[2], response)
        schema = response["content"]["application/json"]["schema"] | {"components": API["components"]}
        jsonschema.validate(Caller(farm).call("GET", path.format(id=job["id"])).json, schema)


def test_manifest_schema_and_reference_have_each_key():
    table = (ROOT / "common/project/manifest.c").read_text().partition("setting_keys[] = {")[2].partition("{0}")[0]
    keys = set(re.findall(r'^    {"(\w+)"', table, re.M))
    assert keys == set(SCHEMA.schema["$defs"]["settings"]["properties"])
    assert all(f"`{key}`" in (ROOT / "docs/manifest.md").read_text() for key in keys)


def test_manifest_schema_has_what_the_targets_rows_say():
    current = runpy.run_path(str(ROOT / "packaging/update_schema.py"))["current"]()
    assert json.loads(current) == SCHEMA.schema, "run packaging/update_schema.py"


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


def ci_snippets():
    return re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)


def test_github_workflow_passes_actionlint():
    tool(DEPS / "actionlint/bin/actionlint", "-", input=ci_snippets()[0])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists() and (not anchor or anchor in anchors(path)), (page, target, anchor)


def test_source_files_that_the_pages_name_exist():
    sources = [
        str(path) for top in ("common", "server", "workers", "client", "tests") for path in (ROOT / top).rglob("*")
    ]
    for page in ("architecture", "walkthrough"):
        names = set(re.findall(r"`([\w/]+\.(?:c|h|sh|def))`", (ROOT / f"docs/{page}.md").read_text()))
        missing = {name for name in names if not any(source.endswith("/" + name) for source in sources)}
        assert len(names) > 10 and missing <= {"workers/targets/STEM.c"}, page
