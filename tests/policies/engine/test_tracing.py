"""Finding where a value came from, below the `unsourced` clause."""

import json
from uuid import UUID

import pytest

from policies.engine import budgets, sources
from policies.engine.history import History, PastCall
from policies.engine.patterns import ToolSet

ANY = ToolSet(["*"])


def callers(wanted, *calls, tools=ANY, **options):
    found = sources.trace(wanted, "", History(calls), tools, **options)
    return {value: source.call for value, source in found.items()}


def test_each_value_keeps_its_own_source():
    first, second = PastCall("find", result="ana"), PastCall("list", result="bob")
    assert callers(["ana", "bob", "eve"], first, second) == {"ana": first, "bob": second}


def test_a_models_answer_is_a_source_only_by_its_tools_name_or_when_any_author_will_do():
    looked_up, answer = PastCall("find", result="ana"), PastCall("ask", result="bob", by_model=True)
    assert callers(["ana", "bob"], looked_up, answer) == {"ana": looked_up}
    assert callers(["bob"], answer, tools=ToolSet(["ask"])) == {"bob": answer}
    assert callers(["bob"], answer, any_author=True) == {"bob": answer}


def test_history_is_asked_only_for_what_is_needed():
    asked = []

    class Watched(History):
        def messages(self):
            asked.append("messages")
            return []

        def results(self, tools):
            asked.append(tools)
            return []

    sources.trace([], "ana", Watched(), ANY)
    assert asked == []
    sources.trace(["bob"], "ana", Watched(), ANY)
    assert asked == ["messages", ANY]


def test_a_title_that_stands_for_the_input_is_a_source_of_nothing():
    assert sources.trace(["MCP", "XXXX"], "MCP session", History(), ANY) == {}


def test_a_number_with_two_readings_is_found_only_if_any_will_do():
    call = PastCall("find", result="1.234")
    assert callers([1234, 1.234], call) == {}
    assert callers([1234, 1.234], call, any_reading=True) == {1234: call, 1.234: call}


@pytest.mark.parametrize(
    ("value", "text", "span"),
    [
        (1500, "1500 or 2,500.00", (0, 4)),
        (5, "15 or 5", (6, 7)),
        (1.5, "1.5000", (0, 6)),
        (10**40, str(10**40), (0, 41)),
        ("500", "500,", (0, 3)),
        ("Ana", "Ana 5", (0, 3)),
        ("**", "a***", (2, 4)),
        ("Brien", "O'Brien", None),
        ("C:\\srv", "C:\\srv\\app", None),
        ("yes", "yes/no", (0, 3)),
    ],
)
def test_a_value_is_placed_where_it_stands_whole(value, text, span):
    assert sources.place(value, text) == span


def test_a_number_with_two_readings_is_placed_only_if_either_will_do():
    assert sources.place(1500, "pay 1,500") is None
    assert sources.place(1500, "pay 1,500", any_reading=True) == (4, 9)


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        ("a%20b", "a%20b"),
        (" ", " "),
        ("Jose Luis", "José Luis"),
        ("a\nbob", "bob"),
        # As a tool that quotes it as JSON would show it.
        ("a\nñu", "nñu"),
    ],
)
def test_a_tool_is_no_source_for_what_it_was_given(given, returned):
    assert returned in callers([returned], PastCall("find", {}, returned))
    assert callers([returned], PastCall("find", {"query": given}, returned)) == {}


@pytest.mark.parametrize("arguments", [{"query": "1ab"}, {"id": UUID(int=0)}, {"cells": {(0, 0): "x"}}])
def test_other_arguments_do_not_hide_a_source(arguments):
    call = PastCall("find", arguments, "1a")
    assert callers(["1a"], call) == {"1a": call}


@pytest.mark.parametrize("result", [' {"to": "a\\nbob"}', '["a\\nbob"]'])
def test_json_in_a_text_is_read(result):
    assert "bob" in callers(["bob"], PastCall("find", result=result))


def test_each_of_many_json_texts_is_read():
    names = {f"name{number}" for number in range(20)}
    assert callers(names, PastCall("find", result=[json.dumps([name]) for name in names])).keys() == names


def test_a_search_costs_the_characters_that_it_passes(monkeypatch):
    monkeypatch.setattr(budgets, "SEARCH_CHARACTERS", 150_000)
    assert sources.place("a", "ax".ljust(10_000) * 10) is None
    with pytest.raises(budgets.OverBudget):
        sources.place("a" * 150_000, "a" * 150_000)


def test_an_empty_text_is_no_value():
    assert list(sources.values({"note": "", "to": "ana"})) == [(("to",), "ana")]


def test_a_pattern_without_a_dot_names_one_key():
    assert list(sources.values({"payee": {"iban": "a"}, "plan": "b"}, ["p*n"])) == [(("plan",), "b")]
