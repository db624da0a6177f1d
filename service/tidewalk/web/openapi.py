"""Generates the OpenAPI document. `python -m tidewalk.web.openapi` prints it."""

import json
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from tidewalk.web.api import OVERVIEW_PATH, QUESTIONS, Overview, path_of
from tidewalk.web.questions import Question

_SCHEMAS = "#/components/schemas/{model}"
_FAILURES = {
    "400": "A parameter is wrong.",
    "401": "The worker has an `http_token`, and the request does not.",
    "404": "There is no such network or node.",
    "422": "The network is too large for this question, or a space's present too crowded.",
    "503": "The network is recovering, halted or unowned. Ask again.",
}
_NETWORK = {"name": "network", "in": "path", "required": True, "schema": {"type": "string"}}


class Failure(TypedDict):
    error: str


def document() -> dict[str, Any]:
    schemas: dict[str, Any] = {}
    overview = {
        "operationId": "networks",
        "summary": "Every network's status, wherever it runs.",
        "responses": {"200": _response("The answer.", Overview, schemas)},
    }
    operations = {OVERVIEW_PATH: overview} | {
        path_of(kind, question): _operation(kind, question, schemas)
        for kind, questions in QUESTIONS.items()
        for question in questions
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "tidewalk",
            "version": version("tidewalk"),
            "description": "Any worker answers for any network. Times are epoch seconds.",
        },
        "security": [{}, {"token": []}],
        "paths": {path: {"get": operation} for path, operation in operations.items()},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {
                code: _response(meaning, Failure, schemas) for code, meaning in _FAILURES.items()
            },
            "schemas": schemas,
        },
    }


def _operation(kind: str, question: Question, schemas: dict[str, Any]) -> dict[str, Any]:
    summary, _, details = question.description.partition("\n\n")
    asked = question.parameters.model_json_schema()
    parameters = [
        {"name": name, "in": "query", "required": name in asked.get("required", ()), "schema": form}
        for name, form in asked["properties"].items()
    ]
    return {
        "operationId": f"{kind}-{question.name}",
        "tags": [f"{kind}s"],
        "summary": summary,
        **({"description": details} if details else {}),
        "parameters": [_NETWORK, *parameters],
        "responses": {"200": _response("The answer.", question.answer, schemas)}
        | {code: {"$ref": f"#/components/responses/{code}"} for code in _FAILURES},
    }


def _response(description: str, answer: Any, schemas: dict[str, Any]) -> dict[str, Any]:
    """Describe one JSON response, and add the definitions that it refers to to `schemas`."""
    listed = TypeAdapter(list[answer]).json_schema(ref_template=_SCHEMAS, mode="serialization")
    schemas |= listed.get("$defs", {})
    return {
        "description": description,
        "content": {"application/json": {"schema": listed["items"]}},
    }


if __name__ == "__main__":
    print(json.dumps(document(), indent=2))
