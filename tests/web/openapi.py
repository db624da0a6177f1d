"""Checks answers against the OpenAPI document in schemas."""

import json
from pathlib import Path

import jsonschema

OPENAPI = json.loads((Path(__file__).parents[2] / "schemas/openapi.json").read_text())


def check_form(path, answer):
    content = OPENAPI["paths"][path]["get"]["responses"]["200"]["content"]
    schema = content["application/json"]["schema"]
    jsonschema.validate(answer, schema | {"components": OPENAPI["components"]})
