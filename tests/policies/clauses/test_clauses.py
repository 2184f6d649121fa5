"""`total`, `outside`, unlisted tools, and what conditions know of the agent and the time."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from policies import files
from policies.agent_policy import History, PastCall
from policies.format.syntax import InvalidFile
from tests.policies.judging import outcome, policy, rule, violation

NOW = datetime(2030, 3, 4, 22, 30, tzinfo=UTC)
DAILY = rule("total: {of: amount, over: 1000, within: 24h, same: [customer]}")


def past(amount, status="succeeded", hours=1, tool="book", customer="c"):
    return PastCall(
        tool, {"amount": amount, "customer": customer}, None, status, NOW - timedelta(hours=hours)
    )


def adding(amount, *others, under=DAILY, **arguments):
    history = History(others[:1], other_runs=others[1:])
    return outcome(under, "book", {"amount": amount, "customer": "c", **arguments}, history=history, now=NOW)


def test_a_total_may_be_reached_but_not_passed():
    assert [adding(amount, past(300), past(200)) for amount in (0, 500, 500.01)] == ["allow", "allow", "rule"]
    assert adding(1001) == "rule"


def test_sums_are_decimal_and_never_rounded():
    assert adding(0.2, past(0.1), under=rule("total: {of: amount, over: 0.3}")) == "allow"
    assert adding(1e-40, past(1000)) == "rule"
    assert adding(10**400) == "rule"


@pytest.mark.parametrize(
    ("other", "counts"),
    [
        *((past(600, status, hours=99), True) for status in ("pending", "approved", "running", "unknown")),
        *((past(600, status), False) for status in ("denied", "rejected", "expired", "cancelled")),
        (past(600, hours=24), True),
        (past(600, hours=25), False),
        (past(600, tool="BOOK"), True),
        (past(600, tool="quote"), False),
        (past(600, customer="d"), False),
    ],
)
def test_a_total_counts_what_once_counts(other, counts):
    assert adding(600, past(0), other) == adding(600, other) == ("rule" if counts else "allow")


def test_an_older_negative_amount_makes_no_room():
    assert adding(600, past(600), past(-600), past("many")) == "rule"


@pytest.mark.parametrize("amount", [-0.01, "5", True, None, [5]])
def test_an_amount_that_cannot_be_added_is_an_error(amount):
    assert adding(amount) == "rule_error"


def test_a_total_needs_its_arguments():
    assert [adding(5, customer=each) for each in (None, ["c"], {}, 7)] == ["rule_error"] * 3 + ["allow"]
    assert "amount must be a number" in violation(DAILY, "book", {"customer": "c"}).message
    assert "customer must be" in violation(DAILY, "book", {"amount": 5}).message


def test_with_no_argument_a_total_counts_calls():
    twice = rule("total: {over: 2}")
    assert (adding("any", past(9), under=twice), adding(0, past(0), past(0), under=twice)) == (
        "allow",
        "rule",
    )


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((path, "allow") for path in ["/srv/app", "/srv/app/", "/srv/app/a/./b", "/srv//app/..b", "/tmp/x"]),
        *((path, "allow") for path in ["/etc/../srv/app/a", "/../srv/app/a"]),
        *(
            (path, "rule")
            for path in ["/srv/app/..", "/srv/app/a/../../b", "/srv/app2/a", "/srv/APP/a", "/srv"]
        ),
        *(
            (path, "rule")
            for path in ["", "a", "srv/app/a", "./a", "~/a", " /srv/app/a", "//srv/app/a", "C:/srv/app"]
        ),
        *((path, "rule_error") for path in [None, 5, ["/srv/app/a", 5], [["/srv/app/a"]]]),
        (["/srv/app/a", "/tmp/b"], "allow"),
        *((paths, "rule") for paths in [["/srv/app/a", "/etc"], ["/etc", "/tmp/b"], []]),
        ("/srv/app/a\\b", "allow"),
        ("/srv/app/..\\..\\etc", "rule"),
    ],
)
def test_a_path_must_end_inside_a_folder(path, expected):
    assert (
        outcome(rule("outside: {arg: file.path, of: [/srv/app/, /tmp]}"), "book", {"file": {"path": path}})
        == expected
    )


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((path, "allow") for path in [r"C:\Code\app", r"c:\code\APP\a.py", "C:/code/app/b/../a", "D:\\a"]),
        *((path, "allow") for path in [r"\\files\team\a", r"C:\code\app\.\console.js", r"E:\ANA~1\a"]),
        *((path, "rule") for path in [r"C:\code\app\..\a", r"C:\code\app2", r"F:\code\app", r"C:code\app\a"]),
        *(
            (path, "rule")
            for path in [r"\code\app\a", "/code/app/a", r"\\files\team2\a", r"\\?\C:\code\app\a"]
        ),
        *(
            (rf"C:\code\app\{name}", "rule")
            for name in [r".. \a", r".git.\a", "NUL", "com1.txt", "a:b", "GIT~1"]
        ),
        (r"\\files\other\..\team\a", "rule"),
    ],
)
def test_a_windows_path_is_read_as_windows_reads_it(path, expected):
    inside = rule(r"outside: {arg: path, of: [C:\code\app\, 'D:/', \\files\team, E:\ANA~1, /tmp]}")
    assert outcome(inside, "book", {"path": path}) == expected


def test_the_root_holds_every_absolute_path():
    anywhere = rule("outside: {arg: path, of: /}")
    assert [outcome(anywhere, "book", {"path": path}) for path in ("/a", "/", "a", "")] == ["allow"] * 2 + [
        "rule"
    ] * 2


def test_only_a_condition_can_excuse_a_missing_argument():
    inside = "outside: {arg: path, of: /tmp}"
    assert outcome(rule(f"{inside}\n  when: has(args.path)"), "book") == "allow"
    assert outcome(rule(f"{inside}\n  once: {{}}"), "book") == "rule_error"
    assert (
        outcome(rule(f"{inside}\n  total: {{of: amount, over: 5}}"), "book", {"path": "/tmp/a"})
        == "rule_error"
    )


def test_an_unlisted_tool_can_be_asked_about_and_still_meets_limits_and_rules():
    asking = files.parse(
        "name: p\nallowed_tools: [search]\nunlisted_tools: ask\napproval: {group: ops}\n"
        "rules: [{name: never, tool: drop, effect: deny}]"
    )
    assert [outcome(asking, tool) for tool in ("search", "Search", "new", "drop", "no name")] == [
        "allow",
        *["approval_required"] * 2,
        "rule",
        "tool_not_allowed",
    ]
    assert violation(asking, "new").demands[""].group == "ops"
    assert outcome(asking, "new", human_approved=True) == "allow"
    assert outcome(asking, "new", iterations_so_far=12) == "max_iterations"
    assert (asking.could_permit("new"), asking.could_permit("drop")) == (True, False)


def test_a_condition_knows_the_agent_and_the_time():
    night = rule("""when: agent == "bot" && now.getHours("Europe/Madrid") == 23 && now.getHours() == 22""")
    assert outcome(night, "book", agent="bot", now=NOW) == "rule"
    assert outcome(night, "book", agent="bot", now=NOW.astimezone(timezone(timedelta(hours=-5)))) == "rule"
    assert outcome(night, "book", agent="other", now=NOW) == "allow"
    assert outcome(night, "book", agent="bot", now=NOW - timedelta(hours=1)) == "allow"
    assert outcome(rule('when: now.getHours("Nowhere/Town") > 9'), "book") == "rule_error"


def test_a_rule_can_change_or_remove_the_longest_grant_and_some_have_none():
    rules = {"same": "", "less": "approval: {grantable: 1h}", "none": "approval: {grantable: never}"}
    rules |= {"fresh": "approval: {fresh_login: 5m}", "once": "once: {}", "total": "total: {over: 1}"}
    rules |= {"unsourced": "unsourced: {args: a}"}
    listed = "".join(f"- {{name: {name}, tool: a, effect: ask, {more}}}\n" for name, more in rules.items())
    found = policy(f"approval: {{grantable: 8h}}\nrules:\n{listed}")
    assert {
        name: terms.grantable / timedelta(hours=1) for name, terms in found.terms.items() if terms.grantable
    } == {
        "": 8,
        "same": 8,
        "less": 1,
    }
    assert files.parse(files.to_yaml(found)) == found


@pytest.mark.parametrize(
    ("clause", "advice"),
    [
        ("total: {of: amount}", "missing"),
        ("total: {over: -1}", "number of 0 or more"),
        ("total: {over: '1,000'}", "like 1000"),
        ("total: {over: 1,000}", "no value|text"),
        ("total: {over: 5, of: [a, b]}", "one argument"),
        ("total: {over: 5, whithin: 1h}", "within"),
        ("unsourced: {args: []}", "at least one"),
        ("unsourced: {args: 'to, cc'}", "Write a list"),
        ("unsourced: {args: to, tools: }", "no value"),
        ("command: {arg: line}", "either"),
        ("command: {arg: line, runs: rm, other_than: ls}", "either"),
        ("command: {arg: line, runs: ['git *']}", "no wildcards"),
        ("command: {arg: line, other_than: []}", "at least one"),
        *(
            (f"outside: {{arg: path, of: {path!r}}}", "whole path")
            for path in ["src", "~/a", "/a/*", "C:a", "C:/a, D:/b", "//a/b", "/a, /b"]
        ),
    ],
)
def test_a_mistake_in_a_clause_is_named(clause, advice):
    with pytest.raises(InvalidFile, match=advice):
        rule(clause)


def test_a_source_that_is_never_permitted_is_a_mistake():
    with pytest.raises(InvalidFile, match="get_usr is never permitted"):
        files.parse(
            "name: p\nallowed_tools: [get_user, pay]\n"
            "rules: [{name: r, tool: pay, unsourced: {args: to, tools: get_usr}, effect: deny}]"
        )
