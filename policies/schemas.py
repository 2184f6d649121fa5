"""JSON Schema checks of a call's arguments."""

from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from referencing import Registry


class Schema:
    def __init__(self, document: Mapping[str, Any]) -> None:
        self.document = document
        # An empty registry, because the default one fetches a remote $ref.
        self._validator = Draft202012Validator(
            document, registry=Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER
        )

    def problem(self, arguments: Mapping[str, Any]) -> str | None:
        error = best_match(self._validator.iter_errors(dict(arguments)))
        if error is None:
            return None
        return f"{error.json_path.replace('$', 'arguments', 1)}: {error.message[:300]}"
