"""Which earlier calls `after` and `once` take for a match, in memory and from the database."""

from fnmatch import fnmatchcase
from itertools import product

import pytest

from policies.agent_policy import History, PastCall
from policies.engine import patterns
from policies.engine.patterns import overlap
from tests.conftest import set_policy
from tests.policies.judging import outcome, rule

SAME = [
    ({"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, True),
    ({"a": 1}, {"a": 2}, False),
    ([1, 2], [2, 1], False),
    (1.5, 2.5, False),
    (True, 1, False),
    (None, False, False),
    ("a", "ab", False),
]


@pytest.mark.parametrize(("earlier", "now", "is_same"), SAME)
def test_values_of_any_kind_are_compared(earlier, now, is_same):
    for one, other in [(earlier, now), (now, earlier)]:
        history = [PastCall("book", {"id": one})]
        after = outcome(rule("after: {tool: book, same: [id]}"), "book", {"id": other}, history=history)
        once = outcome(rule("once: {same: [id]}"), "book", {"id": other}, history=history)
        assert (after, once) == (("allow", "duplicate") if is_same else ("order", "allow"))


@pytest.mark.parametrize(
    ("clause", "earlier", "expected"),
    [("{}", "book_car", "duplicate"), ("{}", "book_van", "allow"), ("{same: [id]}", "book_van", "duplicate")],
)
def test_once_compares_the_tool_in_any_case_unless_it_is_told_what_is_the_same(clause, earlier, expected):
    for history in (
        [PastCall(earlier, {"id": 1})],
        History(other_runs=[PastCall(earlier.upper(), {"id": 1})]),
    ):
        assert (
            outcome(rule(f"once: {clause}", tool="'book_*'"), "Book_Car", {"id": 1}, history=history)
            == expected
        )


@pytest.mark.parametrize("earlier", ["reserve", "book_big_van", "hire_van"])
def test_each_of_a_rules_tools_counts(runtime, run, earlier):
    tools = ["reserve", "rent", "book_*_v*", "hire_*"]
    history = [PastCall("rent", {"id": 0}), PastCall(earlier, {"id": 1}), PastCall("hire_car", {"id": 0})]
    assert outcome(rule("once: {same: [id]}", tool=tools), "rent", {"id": 1}, history=history) == "duplicate"
    set_policy(
        allowed_tools=["*"], rules=[{"name": "r", "tool": tools, "once": {"same": ["id"]}, "effect": "deny"}]
    )
    runtime.use(run, earlier, {"id": 1})
    assert runtime.ask(run, "rent", {"id": 1})["violation"]["code"] == "duplicate"


def test_a_condition_reads_the_tools_name():
    assert [outcome(rule("when: tool == 'book'", tool="'*'"), tool) for tool in ("book", "Book")] == [
        "rule",
        "allow",
    ]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("Get_*", "get_order", True),
        ("get_*", "*_ORDER", True),
        ("get_*_a", "get_b*_a", True),
        ("a*x", "a*yx", True),
        ("get_*", "set_*", False),
        ("*_a", "*_b", False),
        ("get", "get_*", False),
        ("get", "getter", False),
    ],
)
def test_whether_two_patterns_can_match_one_name(one, other, expected):
    assert (overlap(one, other), overlap(other, one)) == (expected, expected)


def test_every_short_pattern_matches_what_a_shell_would():
    def words(letters):
        return ["".join(each) for size in range(1, 6) for each in product(letters, repeat=size)]

    pairs = product([*words("ab*"), "*a*b*a*", "*ab*ab*", "a*b*b*b"], words("ab"))
    assert [
        (glob, name) for glob, name in pairs if patterns.matches(glob, name) != fnmatchcase(name, glob)
    ] == []


def test_a_set_of_tools_minds_letter_case_unless_it_is_told_not_to():
    assert [name in patterns.ToolSet(["Bash"]) for name in ("Bash", "bash")] == [True, False]
