import json
import re

import pytest

from policies import files
from policies.format.syntax import InvalidFile
from tests.policies.judging import outcome, policy

SLOW = "^(a+)+$"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"aa": 1, "id": "x"}, "allow"),
        ({"aa": "x"}, "invalid_arguments"),
        ({"aaab": 1}, "invalid_arguments"),
    ],
)
def test_keys_never_meet_the_backtracking_engine(arguments, expected, monkeypatch):
    schema = {
        "properties": {"id": {}},
        "patternProperties": {SLOW: {"type": "integer"}},
        "additionalProperties": False,
    }
    checking = policy(f"schemas: {{book: {json.dumps(schema)}}}")
    searched = []
    monkeypatch.setattr(re, "search", lambda pattern, *_: searched.append(pattern))
    assert outcome(checking, "book", arguments) == expected
    assert SLOW not in searched


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        ({"patternProperties": {"(?=a)": {}}}, "RE2"),
        (
            {"allOf": [{"patternProperties": {"a": {}}}], "unevaluatedProperties": False},
            "additionalProperties",
        ),
    ],
)
def test_what_re2_cannot_check_is_refused_in_a_file_and_refuses_calls_if_it_was_stored(schema, advice):
    document = {"name": "p", "allowed_tools": ["*"], "schemas": {"book": schema}}
    with pytest.raises(InvalidFile, match=advice):
        files.parse(files.dump_yaml(document))
    stored = files.from_document(document)
    assert (outcome(stored, "book", {"a": 1}), outcome(stored, "another")) == ("rule_error", "allow")
