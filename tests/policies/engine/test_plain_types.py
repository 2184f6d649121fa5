"""The short cuts in a schema's check give the library's own answer."""

from itertools import product

from jsonschema import Draft202012Validator

from policies.engine.schemas import Schema

KINDS = ["string", "integer", "number", "boolean", "null", "array", "object", ["string", "null"]]
VALUES = ["", "7", 7, 7.0, 7.5, True, None, [], {}]


def test_a_plain_property_is_judged_as_the_library_judges_it():
    inner = [True, False, {}, *({"type": kind} for kind in KINDS), {"type": "integer", "minimum": 8}]
    for schema, more, value, key in product(inner, [True, False], VALUES, "ab"):
        document = {"properties": {"a": schema}, "additionalProperties": more}
        is_valid = Draft202012Validator(document).is_valid({key: value})
        assert (Schema(document).check({key: value}) is None) == is_valid
