"""An analytics agent under `sql` rules at the live gate, and what the review page shows of its statements."""

import html
import json
import re

import pytest

from tests.conftest import read, set_policy
from tests.policies.clauses.sql_queries import EVERYWHERE
from tests.policies.clauses.test_sql import SAMPLES, needs_samples

DIALECTS = ["postgres", "mysql", "sqlite"]


def analytics(forbidden=("salaries", "hr.*"), **more):
    """Each dialect has a tool of its own name."""
    rules = []
    for dialect in DIALECTS:
        sql = {"arg": "query", "dialect": dialect, "schema": "shop"}
        rules += [
            {"name": f"{dialect}-writes", "tool": dialect, "sql": {**sql, "writes": True}, "effect": "ask"},
            {
                "name": f"{dialect}-private",
                "tool": dialect,
                "sql": {**sql, "tables": forbidden},
                "effect": "deny",
            },
        ]
    set_policy(**{"allowed_tools": DIALECTS, "max_iterations": 100, "rules": rules, **more})


def page_of(person, call):
    return person.browser.get(f"/admin/approvals/{call['approval']['id']}/")


def shown(page):
    found = re.search(r'class="exhibit">.*?<pre>(.*?)</pre>', page.text, re.DOTALL)
    return found and html.unescape(re.sub("<[^>]*>", "", found[1]))


def test_an_agent_reads_freely_and_waits_to_write(runtime, run, operator):
    analytics()
    for query in EVERYWHERE.strip().splitlines():
        runtime.use(run, "postgres", {"query": query})
    write = runtime.ask(run, "postgres", {"query": "UPDATE orders SET total = 0 WHERE id = 7"})
    assert write["decision"] == runtime.ask_again(write)["decision"] == "wait"
    edited = operator.approve(write, arguments={"query": "UPDATE salaries SET total = 0"})
    assert "postgres-private" in edited.text
    assert operator.approve(write).status_code == 200
    allowed = runtime.ask_again(write)
    assert (allowed["decision"], allowed["arguments"]) == ("allow", write["arguments"])


@needs_samples
@pytest.mark.parametrize("forbidden", ["users", "orders", "hr.salaries"])
def test_no_sample_reaches_a_forbidden_table(runtime, run, forbidden):
    analytics([forbidden])
    for sample in json.loads(SAMPLES.read_text()):
        tables, query = sample["tables"], sample["sql"]
        expected = "wait" if sample["writes"] else "allow"
        if tables == "unsure" or "search_path" in query or {forbidden, f"shop.{forbidden}"} & set(tables):
            expected = "deny"
        assert runtime.ask(run, sample["dialect"], {"query": query})["decision"] == expected, query


def test_the_page_shows_the_statement_laid_out_with_its_tables(runtime, run, operator):
    analytics()
    query = "update orders set name='<b>  x' -- why\u202e\nwhere id in (select id from Users) and total>1;drop table a"
    page = page_of(operator, runtime.ask(run, "postgres", {"query": query, "timeout": 31}))
    assert shown(page).splitlines() == [
        "update orders",
        "set name='<b>  x' -- whyU+202E",
        "where id in (",
        "    select id",
        "    from Users",
        ")",
        "  and total>1;",
        "drop table a",
    ]
    assert "It does more than read. Tables that it names: a, orders, users timeout 31" in read(page)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT  1 /*! , 2 */", "Visto cannot tell all that this SQL does."),
        ("SELECT wipe()", "Visto does not know these functions, which may touch any table: wipe"),
    ],
)
def test_the_page_says_what_is_not_known(runtime, run, operator, query, words):
    sql = {"arg": "query", "dialect": "mysql", "writes": True}
    analytics(rules=[{"name": "writes", "tool": "mysql", "sql": sql, "effect": "ask"}])
    page = page_of(operator, runtime.ask(run, "mysql", {"query": query}))
    assert shown(page) == query
    assert words in read(page)
    assert "Nothing in its text writes" not in read(page)


def test_nothing_is_said_of_a_masked_statement_until_it_is_revealed(runtime, run, operator):
    analytics(redact=["token"])
    call = runtime.ask(run, "postgres", {"query": "TABLE a; TRUNCATE hidden", "token": "; TRUNCATE hidden"})
    page = page_of(operator, call)
    assert shown(page) is None
    assert "TRUNCATE" not in page.text
    revealed = operator.browser.post(f"/admin/approvals/{call['approval']['id']}/reveal/")
    assert "Tables that it names: a, hidden" in read(revealed)


def test_a_clause_inside_a_kind_lays_out_only_its_own_tools_calls(runtime, run, operator):
    member = {"tool": "mysql", "sql": {"arg": "query", "dialect": "mysql", "writes": True}}
    analytics(kinds={"risky": [member, "sqlite"]}, rules=[{"name": "r", "kind": "risky", "effect": "ask"}])
    pages = [
        page_of(operator, runtime.ask(run, tool, {"query": "DROP TABLE a"})) for tool in ("mysql", "sqlite")
    ]
    assert [shown(page) for page in pages] == ["DROP TABLE a", None]


def test_the_baseline_says_what_a_statement_does_whatever_a_team_trusts(runtime, run, operator):
    rule = {"name": "writes", "tool": "mysql", "effect": "ask"}
    sql = {"arg": "query", "dialect": "mysql", "writes": True}
    analytics(rules=[{**rule, "sql": {**sql, "functions": ["wipe"]}}])
    set_policy("company", baseline=True, rules=[{**rule, "sql": sql}])
    page = page_of(operator, runtime.ask(run, "mysql", {"query": "SELECT wipe()"}))
    assert "which may touch any table: wipe" in read(page)
