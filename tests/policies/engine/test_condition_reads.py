"""A condition is given only the parts of `calls` that it reads, and must not be able to tell."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.engine.condition_reads import FIELDS
from policies.engine.conditions import Condition, ConditionError

ALL = " ".join(sorted(FIELDS))
CASES = [
    ("size(calls) > 1", "", ""),
    ('calls.exists(c, c.status == "denied") // c.result', "status", ""),
    ('calls.exists(c, c.tool == "a" && c.args.n == 1)', "args tool", "a"),
    ("calls.exists(c, c.result.n == 1 && c.tool in ['a', 'b'])", "result tool", "a b"),
    ('calls.filter(c, c.tool == "a").map(d, d.args.n).size() > 1', "args tool", "a"),
    ('calls.filter(c, c.tool == "a")[0].result.n == 1', "result tool", "a"),
    (
        'cel.bind(own, calls.filter(c, c.tool == "b"), own.exists(p, p.?args.n.orValue(0) == 1))',
        "args tool",
        "b",
    ),
    ('calls.exists(c, c.tool == "a" && (c.args.n == 1 || has(c.result.n)))', "args result tool", "a"),
    ('calls.exists(c, c.tool == "a" && c.args.n == 1 || c.args.n == 2)', "args tool", None),
    ('calls.exists(c, c.tool == "a" && true ? false : c.args.n == 2)', "args tool", None),
    ('calls.exists(c, !(c.tool == "a") && c.args.n == 1)', "args tool", None),
    ('calls.exists(c, c.tool == "a" + "" && c.args.n == 1)', "args tool", None),
    ('calls.exists(c, c.tool == "\\x61" && c.args.n == 1)', "args tool", "a"),
    ('calls.all(c, c.tool == "a" && c.args.n == 1)', "args tool", None),
    ('calls.map(c, c.tool == "a" && true, c.args.n) == [1]', "args tool", "a"),
    ('calls.exists(c, c.tool == "a" && calls.exists(d, d.args.n == 2))', "args tool", None),
    ('calls.exists(c, c.tool == "a" && true) && calls[0].args.n == 1', "args tool", None),
    ('calls.exists(c, "\\"" != c.tool && c.result.n == 1 && "" == r"\\d")', "result tool", None),
    ('calls.exists(c, r"\\\\" != c.tool)', "tool", ""),
    ('calls.exists(c, c["res" + "ult"].n == 1)', ALL, None),
    ("calls.exists(c, c.exists(key, c[key] == {'n': 1}))", ALL, None),
    ("calls.exists(c, calls.filter(d, d == c).size() > 1)", ALL, None),
    ("calls.distinct().size() == calls.size()", ALL, None),
    ("calls.map(c, [c]).exists(l, l[0].result.n == 1)", "result", None),
    ("(calls + calls).exists(c, c.result.n == 1)", "result", None),
    ("cel.bind(last, calls[size(calls) - 1], last.result.n == 1)", "result", None),
    ("calls.exists(c, {'k': c}.k.result.n == 1)", ALL, None),
    ("calls.exists(c, c in calls.slice(0, 1))", ALL, None),
    ("calls.sortBy(c, c.tool)[0].args.n == 1", ALL, None),
    ("calls.exists(c, (c.tool == 'a' ? c : calls[0]).args.n == 1)", "args tool", None),
    ("calls.exists(c, c.tool == 'a' && calls.exists(c, c.args.n == 2))", "args tool", None),
    ("calls.exists(c, calls.exists(d, c.tool == 'a' && d.args.n == 2))", "args tool", None),
    ("[1].exists(calls, .calls[0].result.n == calls)", "result", None),
    ("calls.exists(c, c.tool in ['a', calls[0].tool] && c.args.n == 1)", "args tool", None),
    ("calls.exists(c, c.args.n > 1 && c.tool == 'a')", "args tool", "a"),
    ("calls.exists(c, c.tool == 'a' && c.status != '' && c.args.n == c.result.n)", ALL, "a"),
    (
        "calls.exists(c, c.tool == 'a' && c.args.n == 1) || calls.exists(c, c.tool == 'b' && c.args.n == 2)",
        "args tool",
        "a b",
    ),
    ("calls.exists(c, c.tool == 'b' && c.args.l.exists(i, i.tool == 'a' && i.n == 1))", "args tool", "b"),
]
VALUES = st.sampled_from([{}, {"n": 1}, {"n": 2}])
CALL = {"tool": st.sampled_from("abc"), "status": st.just("denied"), "args": VALUES, "result": VALUES}


def outcome(condition, calls):
    try:
        return condition.holds({"calls": calls})
    except ConditionError:
        return "error"


@pytest.mark.parametrize(("source", "fields", "tools"), CASES)
def test_what_a_condition_reads(source, fields, tools):
    reads = Condition(source).reads
    assert (reads.fields, reads.tools) == ({*fields.split()}, None if tools is None else {*tools.split()})


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.fixed_dictionaries(CALL), max_size=4))
def test_leaving_out_the_rest_changes_no_outcome(calls):
    for condition in CONDITIONS:
        reads, trimmed = condition.reads, []
        for call in calls:
            kept = reads.fields if reads.tools is None or call["tool"] in reads.tools else set()
            blank = {field: empty for field, empty in [("args", {}), ("result", None)] if field not in kept}
            trimmed.append(call | blank)
        assert outcome(condition, trimmed) == outcome(condition, calls)


CONDITIONS = [Condition(source) for source, *_ in CASES]
