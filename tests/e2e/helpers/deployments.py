"""What docker/ describes, as the real tools read it."""

import json
import os

from harness import DEPS, ROOT, tool

COMPOSE = [DEPS / "compose/bin/docker-compose", "--file", ROOT / "docker/compose.yaml", "--env-file", os.devnull]


def compose_services(**variables):
    variables = {"POSTGRES_PASSWORD": "one", "MINIO_PASSWORD": "another"} | variables
    return json.loads(tool(*COMPOSE, "--profile=*", "config", "--format=json", env=variables))["services"]
