"""Writes what common/project/targets.def says into docs/accelfarm.schema.json. Run it after changing a target's row."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SCHEMA = ROOT / "docs/accelfarm.schema.json"


def words(pattern: str, path: str) -> list[str]:
    lists = re.findall(pattern, (ROOT / "common/project" / path).read_text(), re.MULTILINE)
    return list(dict.fromkeys(re.findall(r'"(.*?)"', "".join(lists))))


def choices(key: str, field: str) -> list[str]:
    """As target_choices() gives them: what every target has, and then what the rows add."""
    return words(rf"\b{key} +\? WORDS(.*)", "target.c") + words(rf'\.{field} = ("\w+"|WORDS\([^)]*\))', "targets.def")


def current() -> str:
    schema = json.loads(SCHEMA.read_bytes())
    settings = schema["$defs"]["settings"]["properties"]
    names = words(r'^TARGET\(\w+, ("[^"]*")', "targets.def")
    settings["target"]["enum"] = names
    schema["properties"]["targets"]["properties"] = {name: {"$ref": "#/$defs/job"} for name in names}
    languages = {name: {"$ref": "#/$defs/texts"} for name in choices("flags", "language")}
    schema["$defs"]["flags"]["anyOf"][1]["properties"] = languages
    for key in ("produce", "features"):
        one = {"enum": choices(key, key)}
        settings[key]["anyOf"] = [one, {"type": "array", "items": one}]
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA.write_text(current())
