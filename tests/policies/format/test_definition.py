"""What a policy tells the rest of Visto. Locks, grants, the fast path and the gateway go by these answers."""

from datetime import timedelta

import pytest

from policies.agent_policy import AgentPolicy, ApprovalTerms, Rule
from policies.engine.patterns import InBoth
from policies.format.syntax import InvalidFile
from tests.policies.judging import outcome, policy, rule

HOUR, DAY = timedelta(hours=1), timedelta(hours=24)
USUAL = {"expires_after": DAY, "quorum": 1, "four_eyes": False}
FACTS = """facts:
  order: {tool: get_order, with: {id: args.order}}
  buyer: {tool: get_buyer, with: {id: facts.order.buyer}}
  stock: {tool: get_stock}
"""


@pytest.mark.parametrize(
    ("of_the_policy", "of_the_rule", "expected"),
    [
        ("{}", "{}", USUAL),
        ("{group: a, quorum: 2}", "{quorum: 3}", USUAL | {"group": "a", "quorum": 3}),
        ("{fresh_login: 1h}", "{fresh_login: 2h}", USUAL | {"fresh_login": HOUR}),
        ("{fresh_login: 2h}", "{fresh_login: 1h}", USUAL | {"fresh_login": HOUR}),
        ("{grantable: 1h}", "{}", USUAL | {"grantable": HOUR}),
        ("{grantable: 1h}", "{grantable: never}", USUAL),
        ("{grantable: 1h}", "{fresh_login: 1h}", USUAL | {"fresh_login": HOUR}),
        ("{quorum: 2}", "{by: requester}", {"expires_after": DAY, "by": "requester"}),
        ("{expires_after: 1h}", "{by: requester}", {"expires_after": HOUR, "by": "requester"}),
        (
            "{expires_after: 2h}",
            "{by: requester, expires_after: 1h}",
            {"expires_after": HOUR, "by": "requester"},
        ),
    ],
)
def test_a_rule_takes_the_terms_that_it_leaves_out_from_its_policy(of_the_policy, of_the_rule, expected):
    terms = rule(f"approval: {of_the_rule}\napproval: {of_the_policy}", "ask").terms["r"]
    assert {key: value for key, value in vars(terms).items() if value is not None} == expected


def test_a_requester_inherits_no_sending_but_a_rule_can_ask_for_it():
    assert ApprovalTerms(by="requester").over(ApprovalTerms(then="run")).then is None
    assert ApprovalTerms(by="requester", then="run").over(ApprovalTerms()).then == "run"


def test_no_grant_answers_a_rule_that_counts_calls():
    assert rule("once: {}\napproval: {grantable: 1h}", "ask").terms["r"].grantable is None


def test_a_hold_lasts_a_day_unless_the_policy_says_otherwise():
    assert (policy().expires_after, policy("approval: {expires_after: 1h}").expires_after) == (DAY, HOUR)


@pytest.mark.parametrize(
    ("clause", "looks_back", "reads_its_run", "spans_runs"),
    [
        ("when: args.n > 1", False, False, False),
        ("when: run.input == ''", False, False, False),
        ("when: run.iterations > 1", False, True, False),
        ("when: run.cost_usd > 1", False, True, False),
        ("after: {tool: get}", True, True, False),
        ("unsourced: {args: a, tools: []}", True, True, False),
        ("once: {}", True, False, True),
        (f"when: facts.stock.n > 1\n{FACTS}", True, False, False),
    ],
)
def test_how_far_a_rule_looks(clause, looks_back, reads_its_run, spans_runs):
    whole = rule(clause)
    (only,) = whole.rules
    assert (only.looks_back, only.reads_its_run, whole.spans_runs) == (looks_back, reads_its_run, spans_runs)


@pytest.mark.parametrize(
    ("text", "counts_every_call", "spans_runs"),
    [
        ("max_tokens: 5", False, False),
        ("max_cost_usd_per_day: 5", True, True),
        ("max_calls_per_minute: 5", True, True),
        ("max_pending: 5", False, True),
        ("rules: [{name: r, tool: a, effect: ask, approval: {then: run}}]", False, True),
    ],
)
def test_which_limits_reach_across_runs(text, counts_every_call, spans_runs):
    limited = policy(text)
    assert (limited.counts_every_call, limited.spans_runs) == (counts_every_call, spans_runs)


@pytest.mark.parametrize(
    ("keys", "could_run"),
    [
        ("effect: deny, tool: look", False),
        ("effect: ask, tool: look", True),
        ("effect: deny, tool: look, when: args.n > 1", True),
        ("effect: deny, kind: all", False),
        ("effect: deny, kind: all, when: args.n > 1", True),
        ("effect: deny, kind: some", True),
        ("effect: deny, kind: read_only", False),
    ],
)
def test_a_tool_is_ruled_out_only_if_every_call_of_it_is_refused(keys, could_run):
    kinds = "kinds: {all: [look], some: [{tool: look, when: args.n > 1}]}"
    assert policy(f"{kinds}\nrules: [{{name: r, {keys}}}]").could_permit("look", {"look"}) == could_run


def test_the_kinds_that_are_looked_for_are_those_of_every_seen():
    looking = policy(
        "kinds: {a: [a], b: [b], c: [c]}\n"
        "rules: [{name: r, effect: ask, kind: c, seen: a}, {name: s, effect: ask, kind: c, seen: b}]"
    )
    assert sorted(kind.name for kind in looking.kinds_looked_for) == ["a", "b"]


def test_the_facts_behind_a_rule_include_those_that_lead_to_them():
    reading = rule(f"when: facts.buyer.barred\n{FACTS}")
    assert [fact.tool for fact in reading.facts_behind(reading.rules[0])] == ["get_order", "get_buyer"]


@pytest.mark.parametrize(("baseline", "key"), [(False, "p/r/b"), (True, "(baseline)/r/b")])
def test_vouching_is_for_the_first_kind_of_one_asking_rule_in_one_policy(baseline, key):
    rules = [Rule(name, "x", effect, seen=["b", "a"]) for name, effect in (("r", "ask"), ("s", "deny"))]
    whole = AgentPolicy({"*"}, name="p", kinds={"a": ["a"], "b": ["b"]}, rules=rules, baseline=baseline)
    asking, refusing = whole.rules
    assert (asking.trust.kind.name, asking.trust.key, refusing.trust) == ("b", key, None)


def test_kinds_are_compared_by_name_until_both_have_a_meaning():
    loose = Rule("r", kind="k", effect="deny")
    (bound,) = AgentPolicy({"*"}, kinds={"k": ["a"]}, rules=[loose]).rules
    assert bound == loose
    assert [bound.kind == names for names in (("k",), ("j",))] == [True, False]


@pytest.mark.parametrize("limit", ["max_iterations", "max_cost_usd"])
def test_only_a_baseline_can_do_without_a_limit(limit):
    with pytest.raises(ValueError, match="Only a baseline"):
        AgentPolicy(**{limit: None})
    assert getattr(AgentPolicy(baseline=True, **{limit: None}), limit) is None


def test_rules_and_schemas_take_a_tool_in_any_letter_case():
    assert outcome(rule("", tool="Book"), "bOOK") == "rule"
    assert outcome(policy("schemas: {Book: {required: [n]}}"), "bOOK") == "invalid_arguments"


def test_a_rules_tools_and_kinds_meet_in_any_letter_case():
    for lists in ((["SEND_*"], ["Send_mail"]), (["Send_mail"], ["SEND_*"])):
        shared = InBoth(*lists)
        assert shared.among(["send_MAIL", "send_fax"]) == ["send_MAIL"]


@pytest.mark.parametrize("last", ["name: r", "name: s\n  when: facts.order.paid", "name: s\n  seen: k"])
def test_a_mistake_that_only_the_whole_policy_shows_has_its_own_line(last):
    text = f"rules:\n- {{name: r, tool: a, effect: ask}}\n- tool: a\n  effect: ask\n  {last}"
    with pytest.raises(InvalidFile) as raised:
        policy(text)
    assert [problem.line for problem in raised.value.problems] == [2 + len(text.splitlines())]
