"""Check what a client gives a model: the tools' schemas, and the content of results."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators  # type: ignore[import-untyped]
from referencing import Registry

from mcpyard.interop.json_diff import show
from mcpyard.interop.steps import CallStep
from mcpyard.jsonrpc import Json


def check_offered_schema(step: CallStep, list_line: Json) -> Iterator[str]:
    """Check that the schema which a model is offered allows the step's arguments, and no invalid ones.

    A client may rewrite a schema as it likes, as long as its meaning stays.
    """
    schemas = list_line.get("schemas")
    offered = schemas.get(step.tool) if isinstance(schemas, dict) else None
    subject = f"the schema that the model is offered for {step.tool:.40}"
    if not isinstance(offered, dict):
        yield f"expected {subject}, and the client reported none."
        return

    try:
        if not _allows(offered, step.arguments):
            yield f"{subject} forbids the valid {show(step.arguments)}: {show(offered)}."
        for arguments in step.invalid_arguments:
            if _allows(offered, arguments):
                yield f"{subject} allows the invalid {show(arguments)}: {show(offered)}."
    except re.error:
        return  # Python can't read a pattern such as \p{L}, which says nothing about the client.
    except Exception:  # jsonschema may raise anything, such as for a `$ref` to what is no schema.
        yield f"{subject} is no valid schema: {show(offered)}."


def missing_from_model(line: Json, parts: list[str]) -> list[str]:
    """Return the parts of a result that aren't anywhere in what the model was given."""
    given = json.dumps(line.get("model"))
    return [part for part in parts if part not in given]


def _allows(schema: Json, arguments: Any) -> bool:
    if not isinstance(schema.get("$schema", ""), str):
        raise SchemaError("$schema is no string.")
    validator = validators.validator_for(schema, default=Draft202012Validator)
    validator.check_schema(schema, format_checker=None)
    return bool(validator(schema, registry=Registry()).is_valid(arguments))  # This registry fetches nothing.
