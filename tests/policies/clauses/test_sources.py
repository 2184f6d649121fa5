import json
import sys
from decimal import Decimal
from uuid import UUID

import pytest

from policies.agent_policy import History, PastCall
from policies.engine import budgets, sources
from tests.policies.judging import outcome, rule, violation

ANY = rule("unsourced: {args: ['*']}")


def found(value, said="", history=(), policy=ANY):
    return {"allow": True, "rule": False}[
        outcome(policy, "book", {"x": value}, run_input=said, history=history)
    ]


@pytest.mark.parametrize(
    ("value", "said", "is_whole"),
    [
        *(
            ("ana@x.com", text, True)
            for text in ["ana@x.com", "to ana@x.com.", "<ana@x.com>, now", "- ana@x.com"]
        ),
        *(("ana@x.com", text, False) for text in ["ana@x.com.mx", "j.ana@x.com", "juana@x.com", "Ana@x.com"]),
        *(("ana@x.com", text, False) for text in ["a+ana@x.com", "ana@x.com-b", "_ana@x.com", "ñana@x.com"]),
        ("ana@x.com", "ana@x.com.mx or ana@x.com", True),
        ("x.com", "ana@x.com", False),
        ("jose", "jose\u0301", False),
        ("a-a", "ba-a-a a-a", True),
        ("Calle Mayor 5", "a la Calle Mayor 5, por favor", True),
        (".*", "anything", False),
        *((12, text, True) for text in ["12", "#12.", "$12"]),
        *((12, text, False) for text in ["112", "12.5", "4.12", "R-12", "12th"]),
        (12.0, "pay 12", True),
        (12.5, "pay 12.5", True),
        (0, "", False),
        (0.00001, "0.00001", True),
        (2**70, str(2**70 + 1), False),
    ],
)
def test_a_value_must_stand_whole(value, said, is_whole):
    assert found(value, said) == is_whole
    assert found(value, history=History(messages=["Hello", said])) == is_whole
    assert found(value, history=[PastCall("get", {}, said)]) == is_whole


@pytest.mark.parametrize("value", ["", None, True, [], {}, [""]])
def test_what_is_no_text_or_number_needs_no_source(value):
    assert found(value)


@pytest.mark.parametrize(
    "as_text", [lambda result: result, json.dumps, lambda result: [{"text": json.dumps(result)}]]
)
def test_a_result_is_searched_at_any_depth_keys_too_however_it_travelled(as_text):
    result = as_text({"cards": {"card_1": {"note": "first\nJosé", "limit": 500.0}}, "pair": ["a", "b"]})
    history = [PastCall("get", {}, result)]
    assert found(["card_1", "José", 500, "500"], history=history)
    assert not any(found(value, history=history) for value in ["card_2", "nJos", "a b", "ab", 50])


def test_a_number_in_json_text_is_found_as_written_and_by_its_value():
    assert found(["12.50", 12.5], history=[PastCall("get", {}, '{"price": 12.50}')])


@pytest.mark.parametrize("status", ["failed", "denied", "running", "unknown"])
def test_only_a_success_is_a_source(status):
    assert not found("R1", history=[PastCall("get", {}, "R1", status)])


@pytest.mark.parametrize("given", ["R1", ["find R1 now"], {"R1": True}, '{"id": "R1"}'])
def test_a_tool_that_repeats_the_model_is_no_source_for_what_it_repeats(given):
    echo = PastCall("get", {"query": given}, "No R1, but there is R2")
    assert (found("R1", history=[echo]), found("R2", history=[echo])) == (False, True)
    assert found("R1", history=[PastCall("list", {}, "R1"), echo])


def test_only_the_named_tools_are_sources():
    named, nobody = (rule(f"unsourced: {{args: x, tools: {tools}}}") for tools in ("['get_*']", "[]"))
    for tool, is_source in [("get_user", True), ("read_page", False), ("GET_user", False)]:
        assert found("R1", history=[PastCall(tool, {}, "R1")], policy=named) == is_source
    assert not found("R1", history=[PastCall("get_user", {}, "R1")], policy=nobody)
    assert found("R1", "R1", policy=nobody)


def test_another_run_is_no_source():
    assert not found("R1", history=History(other_runs=[PastCall("get", {}, "R1")]))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"note": "new", "identity": "new", "iban": "new", "user_id": "known"}, None),
        ({"user_id": "known", "legs": [{"Flight_ID": "known"}, {"Flight_ID": "new"}]}, "legs.Flight_ID"),
        ({"user_id": {"deep": [["new"]]}}, "user_id.deep"),
        ({"to": {"payee": [{"iban": "new"}]}}, "to.payee.iban"),
        ({"payee.iban": "new"}, "payee.iban"),
    ],
)
def test_arguments_are_named_at_any_depth_and_the_agent_hears_which_but_not_its_value(arguments, named):
    refusal = violation(rule("unsourced: {args: ['*_id', payee.iban]}"), "book", arguments, run_input="known")
    assert (refusal and refusal.message) == (
        named
        and f"Rule r refuses this call. The value of {named} came neither from the user nor from the result of "
        "an earlier call, other than a sub-agent. Look it up, or ask the user. Do not guess."
    )


def test_a_search_past_its_budget_refuses(monkeypatch):
    monkeypatch.setattr(budgets, "SEARCH_CHARACTERS", 1_000_000)
    assert outcome(ANY, "book", {"x": "a"}, run_input="a" * 100 + " a") == "allow"
    assert outcome(ANY, "book", {"x": "a"}, run_input="a" * 1000 + " a") == "rule_error"
    assert outcome(ANY, "book", {"x": list(range(100))}, run_input="a" * 10_000) == "rule_error"


@pytest.mark.parametrize("given", ['{"to": "bob@x.com", "to": 1}', r'["\bob@x.com"]', "\bob@x.com"])
def test_json_does_not_hide_that_a_tool_repeats_the_model(given):
    echo = PastCall("get", {"query": given}, f"Nothing for {given}, or {json.dumps(given)}")
    assert not found("bob@x.com", history=[echo])


@pytest.mark.parametrize("title", ["MCP session", "Claude Code session"])
def test_the_title_that_visto_gives_a_run_is_not_the_users_word(title):
    assert not found("session", title)
    assert found("session", f"Close the {title}")


def test_a_result_that_is_not_json_is_searched_as_a_hosted_run_would_store_it():
    result = {"id": UUID(int=1), "price": Decimal("12.50"), "paid": True, "note": None}
    result["itself"] = result
    history = [PastCall("get", {}, result)]
    assert found([str(UUID(int=1)), "12.50"], history=history)
    assert not any(found(value, history=history) for value in ["True", "None"])


def test_deep_json_in_one_result_hides_no_other_source():
    # From Python 3.12, json reads deeper than a function can recurse.
    deep = "[" * sys.getrecursionlimit() + "]" * sys.getrecursionlimit()
    assert found("R1", history=[PastCall("get", {}, "R1"), PastCall("read_page", {}, deep)])


def test_what_is_under_a_very_long_key_is_checked_without_reading_the_key_again(monkeypatch):
    read, matches = [], sources.matches
    monkeypatch.setattr(sources, "matches", lambda name, key: read.append(len(key)) or matches(name, key))
    arguments = {"payee" + "s" * 5000: {"iban": "new", **dict.fromkeys(map(str, range(100)), 1)}}
    assert outcome(rule("unsourced: {args: ['payee*.iban']}"), "book", arguments, run_input="1") == "rule"
    assert sum(read) < 20_000


@pytest.mark.parametrize(
    ("said", "sourced", "unsourced"),
    [
        ("pay 1,500", ["1,500"], [500, "500", 1, "1", 1500, 1.5]),
        ("paga 1.500", ["1.500"], [500, 1500, 1.5]),
        ("paga 12,50 €", [12.5, "12,50"], [50, "50", 12, 1250, "50 €"]),
        ("$1,500.00.", [1500, 1500.0], [500, 1.5, 0]),
        ("1.500,25", [1500.25], [1500, 25, 500.25]),
        ("1,500,000 or 2.500.000", [1_500_000, 2_500_000], [1500, 500]),
        ("1\u202f500 or 2'500", [1500, 2500], [500, "500"]),
        ("1 500", [], [1, 500, "500", 1500]),
        ("0,125 or 1234.567 or .5", [0.125, 1234.567, 0.5], [125, 5]),
        ("rooms 1,2,3 and 40, 50", [1, 2, "2", 3, 40, 50], [1.2]),
        ("1,50,000", [], [50, 1]),
        ("owes -500", [-500], [500]),
        ("at 12:30 on 4/5/2030", ["12:30", "4/5/2030"], [30, "30", 5, "4/5"]),
        ("agent 007", ["007"], [7]),
        ("sean.o'brien@x.example", ["sean.o'brien@x.example"], ["brien@x.example", "sean.o"]),
        ("r&d@x.example a--b@x.example", ["r&d@x.example"], ["d@x.example", "b@x.example"]),
        ("Ana's is 'ana@x.example', to=bo@x.example", ["Ana", "ana@x.example", "bo@x.example"], []),
        (
            "/srv/app/old https://x.example/a?b=1",
            ["/srv/app/old"],
            ["/srv", "app/old", "https://x.example/a"],
        ),
    ],
)
def test_a_part_is_no_source_and_a_number_is_found_by_its_one_value(said, sourced, unsourced):
    assert [value for value in [*sourced, *unsourced] if found(value, said)] == sourced


@pytest.mark.parametrize("result", [{"rate": 1.234}, '{"rate": 1.234}'])
def test_a_json_number_has_one_reading(result):
    history = [PastCall("get", {}, result)]
    assert (found(1.234, history=history), found(1234, history=history)) == (True, False)


@pytest.mark.parametrize(
    ("given", "repeated"),
    [
        ("Eve@evil.example", "eve@evil.example"),
        ("eve@evil.example", "EVE@EVIL.EXAMPLE"),
        ("e\u0301ve@evil.example", "éve@evil.example"),
        ("eve%40evil.example", "eve@evil.example"),
        ("a&eve@evil.example", "eve@evil.example"),
        ("1,500", 1500),
    ],
)
def test_a_query_that_comes_back_in_another_spelling_is_no_source(given, repeated):
    result = f"Nothing for {repeated}"
    assert found(repeated, history=[PastCall("search", {"q": "other"}, result)])
    assert not found(repeated, history=[PastCall("search", {"q": given}, result)])


def test_many_numeric_ids_stay_within_the_budget(monkeypatch):
    monkeypatch.setattr(budgets, "SEARCH_CHARACTERS", 20_000_000)
    ids = list(range(1_000_000, 1_020_000))
    assert found(ids[100::200], history=[PastCall("list", {}, ids)])
