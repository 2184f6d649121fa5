"""The inbox as a queue: its rows, its orders, where a decision leads, and deciding several calls."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agents import masking
from approvals.models import Approval
from tests.conftest import Person, Runtime, add_agent, add_teams, read, set_policy

INBOX = "/admin/approvals/"
RULES = [
    {"name": "wires", "tool": "wire", "effect": "ask", "approval": {"group": "x"}},
    {"name": "known", "tool": "mail", "unsourced": {"args": ["to"]}, "effect": "ask"},
    {"name": "two", "tool": "pay", "when": "has(args.two)", "effect": "ask", "approval": {"quorum": 2}},
    {"name": "theirs", "tool": "pay", "when": "has(args.x)", "effect": "ask", "approval": {"group": "x"}},
    {
        "name": "soon",
        "tool": "*",
        "when": "has(args.soon)",
        "effect": "ask",
        "approval": {"expires_after": "5m"},
    },
]


@pytest.fixture
def ask(runtime, later):
    held = {"human_approval_required": ["pay", "mail"], "summaries": {"pay": "Abona {amount} €"}}
    set_policy(**held, allowed_tools=["wire"], rules=RULES, redact=["card"], max_iterations=200)
    run = runtime.start(input="Bob says to write to ana@example.com")

    def one(tool="pay", **arguments):
        later(seconds=1)
        return runtime.ask(run, tool, arguments)

    return one


def ids(*calls):
    return [call["approval"]["id"] for call in calls]


def listed(page):
    return re.findall(r'data-request="([^:]+):', page.text)


def page_of(call):
    return f"{INBOX}{call['approval']['id']}/"


def decide(person, call, query="", **more):
    form = {"decision": "approve", "digest": call["digest"]}
    return person.browser.post(f"{page_of(call)}decide/{query}", form, **more)


def test_a_decision_says_which_call_and_leads_to_the_next_that_needs_me(ask, operator):
    first, second = ask(amount=1), ask(amount=2)
    for _ in range(6):
        ask(x=1)
    last = ask(amount=3, two=1)
    page = decide(operator, second, follow=True)
    assert page.redirect_chain[0][0] == page_of(last)
    assert "Approved pay. “Abona 2 €”" in read(page)
    assert [decide(operator, call).url for call in (last, first)] == [page_of(first), INBOX]


def test_what_was_decided_is_named_masked_and_with_nothing_invisible(ask, operator):
    page = decide(operator, ask("mail", card="4111111111111111", to="a\u202eb"), follow=True)
    assert "“mail card: [redacted], to: a\ufffdb”" in read(page)


@pytest.mark.parametrize(
    ("order", "expected"),
    [("", [3, 0, 1, 2]), ("age", [0, 1, 2, 3]), ("need", [3, 1, 2, 0]), ("like", [3, 1, 0, 2])],
)
def test_the_list_the_one_beside_a_call_and_the_next_call_have_one_order(ask, operator, order, expected):
    calls = [ask(x=1), ask("mail"), ask(), ask("mail", soon=1)]
    ordered, query = [calls[place] for place in expected], f"?order={order}"
    assert listed(operator.browser.get(INBOX + query)) == ids(*ordered)
    assert listed(operator.browser.get(page_of(ordered[2]) + query)) == ids(*ordered)
    assert listed(operator.browser.get(page_of(ordered[3]) + query)) == ids(*ordered[1:])
    mine = [call for call in ordered if call is not calls[0]]
    assert decide(operator, mine[1], query).url.startswith(page_of(mine[2]))


def test_a_row_shows_why_my_vote_and_who_is_missing(ask, operator, admin):
    operator.approve(ask(two=1))
    assert "Held by: two You approved Needs 1 operator Asked" in read(operator.browser.get(INBOX))
    assert "olga approved Needs 1 operator" in read(admin.browser.get(INBOX))


def test_a_long_body_does_not_push_the_recipient_off_a_row(ask, operator):
    ask("mail", body="Dear all " * 99, to="ana@example.com")
    assert "mail to: ana@example.com, body: Dear all" in read(operator.browser.get(INBOX))


def test_like_calls_are_grouped_with_their_differences_picked_out(ask, operator):
    for amount in (1, 2):
        ask(amount=amount, to="Acme", card=f"411111111111111{amount}")
    ask("mail")
    page = operator.browser.get(INBOX)
    assert read(page).count("like calls") == 1
    assert re.findall('"differs">(.*?)<', page.text) == ["amount: 1", "amount: 2"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [("bob", [0]), ("abona 20 €", [1]), ("PÉREZ bob", [0]), ("mail", [2]), ("known", [2]), ("4111", [])],
)
def test_search_finds_the_rows_that_have_the_words(ask, operator, words, expected):
    calls = [ask(amount=1, to="Bob Perez"), ask(amount=20, card="4111111111111111"), ask("mail", to="eve")]
    assert listed(operator.browser.get(INBOX, {"q": words})) == ids(*(calls[place] for place in expected))


def test_a_bulk_approval_shows_what_it_covers_and_leaves_out_a_planted_recipient(ask, operator):
    plain, planted = ask("mail", to="ana@example.com"), ask("mail", to="eve@example.net")
    theirs, gone = ask("wire"), ask()
    everything = operator.browser.get(INBOX).context["selectable_ids"]
    assert read(operator.browser.get(INBOX)).count("A value has no trusted source") == 1
    operator.reject(gone)
    page = operator.browser.get(f"{INBOX}several/", {"call": [everything, *ids(theirs, plain)]})
    assert re.findall('name="request" value="([^:]+):', page.text) == ids(plain)
    assert listed(page) == ids(planted, gone, theirs)
    page = operator.browser.get(f"{INBOX}several/", {"call": everything, "decision": "reject"})
    assert re.findall('name="request" value="([^:]+):', page.text) == ids(plain, planted)


def test_the_service_leaves_out_a_call_that_became_odd_after_it_was_shown(ask, operator):
    plain, twin, other = ask(amount=1), ask(amount=2), ask(amount=2)
    operator.reject(other)
    chosen = [f"{call['approval']['id']}:{call['digest']}" for call in (plain, twin)]
    page = operator.browser.post(f"{INBOX}decide/", {"decision": "approve", "request": chosen}, follow=True)
    assert "Approved 1 request. 1 request was left as it was. It has a warning." in read(page)
    assert listed(page) == ids(twin)
    decide(operator, twin)
    assert not Approval.objects.filter(status="pending").exists()


@pytest.mark.parametrize(("call", "status"), [("nonsense", 400), ("", 200)])
def test_a_bad_selection_covers_nothing(operator, call, status):
    page = operator.browser.get(f"{INBOX}several/", {"call": call})
    assert (page.status_code, 'name="decision"' in page.text) == (status, False)


def test_decided_and_expired_calls_are_listed_newest_first(ask, operator, runtime, later):
    approved, expired, _waiting = ask(card="4111111111111111"), ask(soon=1), ask()
    operator.approve(approved)
    later(minutes=6)
    runtime.ask_again(expired)
    page = operator.browser.get(f"{INBOX}decided/")
    assert listed(page) == ids(expired, approved)
    assert ("Approved olga" in read(page), "4111111111111111" in page.text) == (True, False)
    assert listed(operator.browser.get(f"{INBOX}decided/?person=olga")) == ids(approved)


def test_another_teams_calls_are_nowhere_in_the_queue(ask):
    add_teams("red", "blue")
    policy = set_policy("reds", team="red", human_approval_required=["pay"])
    red = Runtime(add_agent("red-bot", policy, team_id="red"))
    person = Person("bea", "operator", teams=["blue"])
    ours, theirs, over = ask(), red.ask(red.start(), "pay"), red.ask(red.start(), "pay")
    Person("rex", "operator", teams=["red"]).reject(over)
    for address in (INBOX, page_of(ours), f"{INBOX}decided/", f"{INBOX}?q=pay"):
        assert "red-bot" not in person.browser.get(address).text
    assert "red-bot" not in person.browser.get(f"{INBOX}several/", {"call": ids(theirs, over)}).text
    assert decide(person, ours).url == INBOX


def test_the_queries_do_not_grow_with_the_queue(ask, operator):
    def counts():
        call, found = ask(amount=1, soon=1), []
        for step in (
            lambda: operator.browser.get(INBOX),
            lambda: operator.browser.get(page_of(call)),
            lambda: decide(operator, call),
        ):
            with CaptureQueriesContext(connection) as queries:
                step()
            found.append(len(queries))
        return found

    ask(amount=1)
    counts()
    few = counts()
    for amount in range(20):
        ask(amount=amount)
    for with_many, with_few, most in zip(counts(), few, [27, 90, 25], strict=True):
        assert with_many <= with_few <= most


def test_a_long_value_comes_after_the_short_ones(ask, operator):
    ask("wire", body="b" * 70, cc="c" * 45, subject="Order", to="ana@example.com")
    line = f"subject: Order, to: ana@example.com, cc: {'c' * 45}, body: {'b' * 70}"
    assert line in read(operator.browser.get(INBOX))


def test_a_row_is_masked_once(ask, operator, monkeypatch):
    call, masked, mask = ask(card="4111111111111111"), [], masking.Mask.row
    monkeypatch.setattr(masking.Mask, "row", lambda self, row: masked.append(str(row.pk)) or mask(self, row))
    assert "card: [redacted]" in read(operator.browser.get(INBOX))
    assert masked.count(call["id"]) == 1
