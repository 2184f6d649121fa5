import json

import pytest

from policies.engine.redaction import MASK, Redactor
from policies.engine.summaries import summary
from tests.policies.judging import policy, violation

SECRET = {"users": [{"id": 1, "Pin": "hunter2"}, {"id": 2, "pin": 98765}], "note": "use hunter2", "n": 98765}
REDACTOR = Redactor(["pin"], SECRET)


def test_named_keys_and_their_echoes_are_masked_at_any_depth():
    assert REDACTOR.mask(SECRET) == {
        "users": [{"id": 1, "Pin": MASK}, {"id": 2, "pin": MASK}],
        "note": f"use {MASK}",
        "n": MASK,
    }
    assert json.loads(REDACTOR.mask('{"pin": "a\\"b", "x": 1}')) == {"pin": MASK, "x": 1}


def test_a_dotted_path_is_masked():
    assert Redactor(["card.number"]).mask({"card": {"number": 1}}) == {"card": {"number": MASK}}


def test_an_edit_keeps_what_it_does_not_touch():
    edited = REDACTOR.mask(SECRET)
    assert REDACTOR.restore(edited, SECRET) == SECRET
    edited["users"][1]["pin"] = "new"
    assert REDACTOR.restore(edited, SECRET)["users"] == [{"id": 1, "Pin": "hunter2"}, {"id": 2, "pin": "new"}]


@pytest.mark.parametrize(
    "edit",
    [
        {"note": f"send {MASK}"},
        {"other": MASK},
        {"users": REDACTOR.mask(SECRET)["users"][::-1]},
        {"users": [{"id": 2, "pin": MASK}]},
    ],
)
def test_a_masked_value_cannot_be_moved(edit):
    with pytest.raises(ValueError, match="moved or changed"):
        REDACTOR.restore(edit, SECRET)


def test_a_failed_condition_does_not_show_a_secret():
    failing = policy("redact: [pin]\nrules: [{name: r, tool: t, effect: deny, when: 'args[args.pin] == 1'}]")
    shown = violation(failing, "t", {"pin": "hunter2"}).to_dict()
    assert shown["code"] == "rule_error"
    assert "hunter2" not in json.dumps(shown)


def test_a_summary_fills_the_most_specific_template_with_plain_text():
    worded = policy("summaries: {'pay*': Other, pay: 'Pay {sum} to {to.name} {to.__class__}'}")
    assert summary(worded, "PAY", {"sum": 5.0, "to": {"name": "{sum}\nx"}}) == "Pay 5 to {sum} x ?"
    assert summary(worded, "payroll", {}) == "Other"
    assert summary(worded, "t", {"a": "x" * 999}) == f"t a: {'x' * 120}…"


@pytest.mark.parametrize(
    "result",
    [
        '\n{"pin": "4711-x"}',
        '\ufeff \r\n\t[{"pin": "4711-x"}]\n',
        '{"n": 1}\n{"pin": "4711-x"}\n',
        '"{\\"pin\\": \\"4711-x\\"}"',
        '{"note": "two\nlines", "pin": "4711-x"}',
    ],
)
def test_a_value_is_learnt_from_json_however_a_tool_lays_it_out(result):
    assert Redactor(["pin"], result).mask("Use 4711-x") == f"Use {MASK}"
