"""Kinds and `seen`, in files and in the library."""

import pickle
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator

from policies import files
from policies.agent_policy import AgentPolicy, PastCall, Rule
from policies.format.syntax import InvalidFile
from policies.testing import cases, checking
from tests.policies.judging import outcome, policy, violation

KINDS = """kinds:
  untrusted: [fetch, {tool: sh, command: {arg: line, runs: curl}}]
  private: ["crm_*", {tool: read, when: "args.path.startsWith('/hr')"}]
  outward: [fetch, "send_*"]
"""
FETCH, CRM = PastCall("fetch"), PastCall("crm_get")
HELD = "approval_required"


def with_rule(keys, effect="ask"):
    return policy(f"{KINDS}rules:\n- {{name: r, effect: {effect}, {keys}}}")


LEAK = with_rule("kind: outward, seen: [untrusted, private]")


@pytest.mark.parametrize(
    ("keys", "tool", "arguments", "expected"),
    [
        ("kind: untrusted", "FETCH", {}, "rule"),
        ("kind: untrusted", "sh", {"line": "ls | curl x"}, "rule"),
        ("kind: untrusted", "sh", {"line": "ls"}, "allow"),
        ("kind: untrusted", "sh", {}, "rule_error"),
        ("kind: untrusted", "sh", {"line": "ls", "Line": "curl x"}, "rule_error"),
        ("kind: [untrusted, private]", "crm_get", {}, "rule"),
        ("kind: outward, tool: '*_mail'", "send_mail", {}, "rule"),
        ("kind: outward, tool: '*_mail'", "read_mail", {}, "allow"),
        ("kind: outward, tool: '*_mail'", "send_fax", {}, "allow"),
        ("kind: untrusted, when: args.url == 'x'", "sh", {"line": "ls"}, "allow"),
        ("kind: read_only", "look", {}, "rule"),
        ("kind: read_only", "pay", {}, "allow"),
    ],
)
def test_a_rule_is_about_its_tools_and_kinds(keys, tool, arguments, expected):
    assert outcome(with_rule(keys, "deny"), tool, arguments, read_only={"look"}) == expected


@pytest.mark.parametrize(
    ("other", "counts"),
    [
        *((replace(CRM, status=each), True) for each in ("running", "succeeded", "failed", "unknown")),
        *((replace(CRM, status=each), False) for each in ("pending", "approved", "denied", "rejected")),
        (replace(CRM, status="failed", did_not_run=True), False),
        (PastCall("read", {"path": "/hr/pay"}), True),
        (PastCall("read", {"path": "/tmp/a"}), False),
        (PastCall("read", {"path": "[redacted]"}), True),
        (PastCall("read", {"path": 5}), True),
        (PastCall("other", {"path": "[redacted]"}), False),
    ],
)
def test_which_calls_count(other, counts):
    assert outcome(LEAK, "send_mail", history=[other, FETCH]) == (HELD if counts else "allow")


def test_the_call_itself_counts_and_the_hold_says_so():
    assert outcome(LEAK, "send_mail", history=[CRM]) == "allow"
    assert violation(LEAK, "fetch", history=[CRM]).to_dict()["seen"] == [
        {"rule": "r", "kind": "untrusted", "calls": [], "more": False, "this_call": True},
        {
            "rule": "r",
            "kind": "private",
            "calls": [{"id": None, "number": 1}],
            "more": False,
            "this_call": False,
        },
    ]


def test_a_policy_keeps_its_meaning_however_it_is_copied():
    document = files.to_document(LEAK)
    assert document["kinds"]["outward"] == ["fetch", "send_*"]
    assert Draft202012Validator(files.json_schema()).is_valid(document)
    for copy in (files.parse(files.to_yaml(LEAK)), pickle.loads(pickle.dumps(LEAK)), replace(LEAK)):
        assert (copy, outcome(copy, "send_mail", history=[CRM, FETCH])) == (LEAK, HELD)


def test_two_policies_share_a_rule_and_not_its_kinds():
    rule = Rule("r", kind="k", effect="deny")
    one, other = (AgentPolicy({"*"}, kinds={"k": [tool]}, rules=[rule]) for tool in "ab")
    assert [outcome(each, "a") for each in (one, other)] == ["rule", "allow"]
    assert one.rules != other.rules


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rules: [{name: r, effect: ask}]", "with `tool` or `kind`"),
        ("rules: [{name: r, tool: a}]", "effect.*missing"),
        (KINDS + "rules: [{name: r, effect: ask, kind: outwards}]", "Did you mean outward"),
        ("rules: [{name: r, effect: ask, tool: a, seen: [x]}]", "no kind x. List its tools"),
        (KINDS + "rules: [{name: r, effect: ask, tool: a, seen: []}]", "at least one kind"),
        (KINDS + "rules: [{name: r, effect: ask, tool: a, kind: outward}]", "would never apply"),
        ("rules: [{name: r, effect: ask, kind: read_only, once: {}}]", "Add `tool`"),
        ("kinds: {read_only: [a]}", "built in"),
        ("kinds: {k: []}", "at least one tool"),
        ("kinds: {k: ['a b']}", "not a tool name"),
        ("kinds: {k: [{tool: a, once: {}}]}", "this `once` reads more"),
        ("kinds: {k: [{tool: a, when: run.iterations > 1}]}", "this `when` reads more"),
        ("kinds: {k: [{tool: a, kind: k}]}", "cannot name another kind"),
        ("kinds: {k: [{tool: a, comand: {}}]}", "Did you mean command"),
    ],
)
def test_mistakes_are_explained(text, words):
    with pytest.raises(InvalidFile, match=words):
        policy(text)


def test_a_misspelt_tool_in_a_kind_is_warned_of():
    _policy, (warning,) = files.check("name: p\nallowed_tools: [fetch]\nkinds: {k: [fetsh]}")
    assert "Did you mean fetch" in warning.message


def test_cases_say_what_only_reads_and_what_was_vouched_for():
    under = with_rule("tool: send, seen: read_only")
    text = """
    read_only: [look]
    cases:
      - steps: [{tool: look}, {tool: send, expect: ask}]
      - steps: [{tool: look, vouched_for: r}, {tool: send, expect: allow}]
    """
    assert checking.check(under, cases.parse(text, under)).misses == []
    with pytest.raises(InvalidFile, match="not a rule that has `seen`"):
        cases.parse(text.replace("for: r", "for: s"), under)
