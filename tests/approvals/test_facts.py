"""Facts at the gate: fetched from a real MCP server, or the run's own look-ups."""

import io
import json
import threading
from contextlib import suppress
from copy import copy

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import OperationalError, connection

from agents.hosted import registry
from agents.models import Call, Pause, Run
from agents.planning import Plan, Proposal
from agents.tools import OutcomeUnknown, Tool
from agents.upstreams import checks, configuration
from agents.upstreams.models import Upstream
from approvals import decisions, gate, lifecycle, runs
from approvals.facts import fetching
from approvals.facts.live import LiveFacts
from approvals.gateway import calls
from approvals.hosted import runner
from approvals.models import Vote
from approvals.storage import fact_turns
from approvals.storage.locks import locked_call
from approvals.tuning import service
from approvals.upkeep import erasure, restores
from tests.conftest import Person, Runtime, add_agent, entries, read, set_baseline, set_policy, together
from tests.shop import CAP, ORDER, Shop
from visto_core import clock
from visto_core.actors import COMMAND_LINE, VISTO

FORTY = {"order_id": "A7", "amount": 40}
ASKS = {"name": "look", "tool": "refund", "when": "facts.order.paid > 0", "effect": "ask"}


def policy(*rules, order=ORDER, **more):
    return set_policy(
        allowed_tools=["refund", "get_order"], facts={"order": order}, rules=[CAP, *rules], **more
    )


def fetching_policy(*rules, **more):
    return policy(*rules, order={**ORDER, "tool": "shop__get_order"}, **more)


@pytest.fixture(scope="module")
def server():
    server = Shop().start()
    yield server
    server.stop()


@pytest.fixture
def shop(server, runtime):
    fresh = Shop()
    vars(server).update({name: vars(fresh)[name] for name in ("order", "look_ups", "is_down", "seconds")})
    upstream = configuration.save(Upstream(name="shop", url=server.url), by=COMMAND_LINE)
    checks.check(upstream, by=COMMAND_LINE)
    configuration.connect(runtime.agent, "shop", by=COMMAND_LINE)
    fetching_policy()
    return server


def code(call):
    return call["violation"] and call["violation"]["code"]


def look(runtime, run, refunded=0, order_id="A7"):
    runtime.use(
        run, "get_order", {"order_id": order_id}, result=json.dumps({"paid": 60, "refunded": refunded})
    )


def approval_of(person, call):
    return person.get(f"approvals/{call['approval']['id']}").json()


def test_a_fact_is_fetched_for_each_call_and_kept_from_the_agent(shop, runtime, run, operator):
    fetching_policy(redact=["card"])
    runtime.use(run, "refund", FORTY)
    shop.order["refunded"] = 40
    refused = runtime.ask(run, "refund", FORTY)
    assert (refused["violation"]["rule"], refused["number"], shop.look_ups) == ("cap", 2, 2)
    assert 'refunded"' not in runtime.get(f"runs/{run}").text + runtime.get(f"runs/{run}/calls").text
    shown = operator.get(f"runs/{run}")
    assert shown.json()["trajectory"][1]["facts"][0]["shown"] == {"paid": 60, "refunded": 40}
    assert "4111" not in shown.text
    (replayed,) = service.replay_runs([Run.objects.get().agent.current_policy], Run.objects.all())
    assert (replayed.is_judged, [each and each.rule for each in replayed.answers[0]]) == (True, [None, "cap"])
    runtime.post(f"runs/{run}/finish")
    erasure.erase_run(run, by=COMMAND_LINE)
    assert {call.facts_json for call in Call.objects.all()} == {""}


def test_nothing_is_fetched_for_a_call_that_is_refused_without_it(shop, runtime, run):
    fetching_policy({"name": "huge", "tool": "refund", "when": "args.amount > 99", "effect": "deny"})
    assert runtime.ask(run, "refund", {**FORTY, "amount": 100})["violation"]["rule"] == "huge"
    assert (code(runtime.ask(run, "refund", {"amount": 1})), shop.look_ups) == ("rule_error", 0)


def test_no_error_quotes_a_fact(shop, runtime, run):
    fetching_policy({"name": "odd", "tool": "refund", "when": "args[facts.order.card] > 1", "effect": "deny"})
    broken = runtime.ask(run, "refund", FORTY)
    shop.is_down = True
    failed = runtime.ask(run, "refund", FORTY)
    assert (code(broken), code(failed)) == ("rule_error", "rule_error")
    assert "4111" not in json.dumps([broken, failed])


def test_a_slow_or_huge_look_up_refuses_the_call(shop, runtime, run, monkeypatch):
    shop.order["notes"] = "x" * 200_000
    assert "more than 200,000" in runtime.ask(run, "refund", FORTY)["message"]
    monkeypatch.setattr(fetching, "SECONDS", 0.1)
    shop.seconds["get_order"] = 1
    assert code(runtime.ask(run, "refund", FORTY)) == "rule_error"


def test_calls_take_turns_across_agents_and_spellings(shop, runtime, run, operator, monkeypatch, later):
    other = Runtime(add_agent("other", runtime.agent.policy))
    configuration.connect(other.agent, "shop", by=COMMAND_LINE)
    theirs, respelt = other.start(), {**FORTY, "order_id": " a7"}
    first = runtime.ask(run, "refund", FORTY)
    assert other.ask(theirs, "refund", {**FORTY, "order_id": "B8"})["decision"] == "allow"
    with monkeypatch.context() as patch:
        patch.setattr(fetching, "SECONDS", 0.1)
        assert code(other.ask(theirs, "refund", respelt)) == "order"
    later(hours=2)
    held = other.ask(theirs, "refund", respelt)
    assert list(approval_of(operator, held)["demands"]) == ["(unknown)"]
    runtime.report(first, result="ok")
    assert other.ask(theirs, "refund", respelt)["decision"] == "allow"


def test_a_refund_made_outside_while_a_call_waits_is_caught(shop, runtime, run, operator):
    fetching_policy(ASKS)
    held = runtime.ask(run, "refund", FORTY)
    operator.approve(held)
    shop.order["refunded"] = 60
    refused = runtime.ask_again(held)
    assert (refused["status"], refused["violation"]["rule"]) == ("denied", "cap")


def test_a_change_in_what_was_shown_needs_a_new_vote_on_it(shop, runtime, run, operator):
    fetching_policy(ASKS)
    held = runtime.ask(run, "refund", FORTY)
    assert "paid 60" in read(operator.browser.get(f"/admin/approvals/{held['approval']['id']}/"))
    operator.approve(held)
    assert json.loads(Vote.objects.get().shown_json) == {"order": {"paid": 60, "refunded": 0}}
    shop.order["refunded"] = 10
    assert runtime.ask_again(held)["decision"] == "wait"
    assert operator.approve(held).status_code == 409
    now = approval_of(operator, held)
    assert (now["votes"], now["facts_before"][0]["shown"]["refunded"]) == ([], 0)
    operator.approve(held, digest=now["digest"])
    shop.order["card"] = "not shown"
    assert runtime.ask_again(held)["decision"] == "allow"


def test_refreshing_drops_the_votes_only_on_a_change(shop, runtime, run, operator):
    fetching_policy(ASKS, approval={"quorum": 2})
    held = runtime.ask(run, "refund", FORTY)
    operator.approve(held)
    address = f"approvals/{held['approval']['id']}/refresh"
    assert operator.post(address).json()["votes"] == ["olga"]
    shop.order["refunded"] = 10
    assert Person("omar", "operator").post(address).json()["votes"] == []
    shop.is_down = True
    assert operator.post(address).status_code == 409


def test_an_edit_that_leads_to_other_facts_is_no_vote_on_them(shop, runtime, run, operator):
    fetching_policy(ASKS)
    held = runtime.ask(run, "refund", FORTY)
    shop.order["paid"] = 90
    edited = operator.approve(held, arguments={**FORTY, "order_id": "B8"}).json()
    assert (edited["status"], edited["facts"][0]["shown"]["paid"]) == ("pending", 90)


def test_an_approved_call_outlasts_a_failed_look_up(shop, runtime, run, operator):
    fetching_policy(ASKS)
    held = runtime.ask(run, "refund", FORTY)
    operator.approve(held)
    shop.is_down = True
    for _ in range(2):
        told = runtime.ask_again(held)
        assert (told["decision"], told["status"], code(told)) == ("deny", "approved", "rule_error")
    assert len(entries("policy.violation")) == 2
    shop.is_down = False
    assert runtime.ask_again(held)["decision"] == "allow"


def test_a_grant_keeps_to_the_facts_that_were_approved(shop, runtime, run, operator):
    fetching_policy(ASKS, approval={"grantable": "1h"})
    held = runtime.ask(run, "refund", FORTY)
    assert operator.approve(held, grant={"for": "1h", "vary": ["order_id"]}).status_code == 422
    assert operator.approve(held, grant={"for": "1h", "vary": ["amount"]}).status_code == 200
    runtime.use(run, "refund", {**FORTY, "amount": 1})
    shop.order["refunded"] = 1
    assert runtime.ask(run, "refund", {**FORTY, "amount": 1})["decision"] == "wait"


def test_visto_fetches_only_from_a_tool_that_is_read_only(shop, runtime):
    writes = {**ORDER, "tool": "shop__refund"}
    with pytest.raises(ValidationError, match="not known to be read-only"):
        policy(order=writes)
    configuration.connect(runtime.agent, "shop", by=COMMAND_LINE, connected=False)
    policy(order=writes)
    with pytest.raises(ValidationError, match="not known to be read-only"):
        configuration.connect(runtime.agent, "shop", by=COMMAND_LINE)
    upstream = Upstream.objects.get()
    upstream.read_only_tools = ["refund"]
    configuration.connect(runtime.agent, configuration.save(upstream, by=COMMAND_LINE).name, by=COMMAND_LINE)
    upstream.read_only_tools = []
    configuration.save(upstream, by=COMMAND_LINE)
    refused = runtime.ask(runtime.start(), "refund", FORTY)
    assert (code(refused), "not known to be read-only" in refused["message"]) == ("rule_error", True)
    assert shop.order["refunded"] == 0


def test_a_runs_own_look_up_is_used_up_by_any_run_even_an_erased_one(runtime, run):
    policy()
    missing = runtime.ask(run, "refund", FORTY)
    assert (code(missing), "get_order with exactly order_id" in missing["message"]) == ("order", True)
    other = runtime.start()
    look(runtime, run)
    look(runtime, other)
    first = runtime.ask(other, "refund", FORTY)
    look(runtime, run)
    assert code(runtime.ask(run, "refund", FORTY)) == "order"
    runtime.report(first, result="ok")
    runtime.post(f"runs/{other}/finish")
    erasure.erase_run(other, by=COMMAND_LINE)
    assert code(runtime.ask(run, "refund", FORTY)) == "order"
    look(runtime, run, refunded=40)
    assert runtime.ask(run, "refund", FORTY)["violation"]["rule"] == "cap"


def test_a_stable_fact_is_not_used_up(runtime, run):
    policy(order={**ORDER, "stable": True})
    look(runtime, run)
    assert [runtime.ask(run, "refund", FORTY)["decision"] for _ in range(2)] == ["allow", "allow"]


def test_the_same_call_under_a_new_id_takes_up_the_approval(runtime, run, operator):
    policy(ASKS)
    look(runtime, run)
    held = runtime.ask(run, "refund", FORTY)
    operator.approve(held)
    assert code(runtime.ask_again(held)) == "order"
    look(runtime, run)
    taken = runtime.ask(run, "refund", FORTY, id="new")
    assert (taken["id"], taken["decision"]) == (held["id"], "allow")
    runtime.report(taken, result="ok")
    assert runtime.ask(run, "refund", FORTY, id="new")["decision"] == "done"
    assert code(runtime.ask(run, "refund", FORTY)) == "order"


def test_conditions_know_whom_the_run_is_for(runtime):
    when = "args.customer != run.on_behalf_of || run.external_id != 'chat-1'"
    set_policy(allowed_tools=["refund"], rules=[{**CAP, "when": when}])
    run = runtime.start(on_behalf_of="ana", external_id="chat-1")
    assert [code(runtime.ask(run, "refund", {"customer": each})) for each in ("ana", "bo")] == [None, "rule"]


def test_a_hosted_agent_has_its_facts_fetched_and_tries_again_after_a_failure(operator, monkeypatch, later):
    orders, refunds = {"A7": {"paid": 60, "refunded": 0}}, []
    tools = {
        "get_order": Tool("get_order", lambda order_id: orders[order_id], "", {}, read_only=True),
        "refund": Tool("refund", lambda **arguments: refunds.append(arguments), "", {}),
    }

    def plan(query, steps):
        return Plan(final_output="Done") if steps else Plan((Proposal("refund", FORTY),))

    monkeypatch.setitem(registry.programs, "shop", registry.Program(plan, tools, example=""))
    add_agent("hosted", policy(ASKS), program="shop")
    run = runs.start_hosted("hosted", by=operator.actor, input="Refund it")
    runner.advance(run.pk)
    call = Call.objects.get()
    decisions.approve(call.approval.pk, by=operator.actor, digest=call.public_digest)
    order = orders.pop("A7")
    runner.advance(run.pk)
    assert (Call.objects.get().status, Run.objects.get().due_at > clock.now()) == ("approved", True)
    orders["A7"] = order
    later(seconds=31)
    runner.advance(run.pk)
    assert (Run.objects.get().status, refunds) == ("completed", [FORTY])


@pytest.mark.parametrize("effect", ["deny", "ask"])
def test_a_look_up_that_the_baseline_would_stop_is_not_made(shop, runtime, run, effect):
    rules = [{"name": "no", "tool": "shop__get_order", "when": "args.order_id == 'A7'", "effect": effect}]
    set_baseline(rules=rules)
    before = copy(shop.look_ups)
    call = runtime.ask(run, "refund", FORTY)
    assert (code(call), shop.look_ups) == ("rule_error", before)
    assert "the baseline company stops that look-up" in call["message"]
    set_baseline(rules=rules, mode="observe")
    assert runtime.ask(run, "refund", FORTY)["decision"] == "allow"


def test_the_baseline_fetches_facts_of_its_own(shop, runtime, run):
    set_policy(allowed_tools=["*"], mode="observe")
    set_baseline(facts={"order": {**ORDER, "tool": "shop__get_order"}}, rules=[CAP])
    assert runtime.ask(run, "refund", {**FORTY, "amount": 9999})["violation"]["source"] == "baseline"
    call = runtime.ask(run, "refund", FORTY)
    assert call["decision"] == "allow"
    assert [each.name for each in Call.objects.get(pk=call["id"]).facts.now] == ["baseline:order"]


def test_a_grant_keeps_to_them_when_its_own_call_is_held_again(shop, runtime, run, operator):
    fetching_policy(ASKS, approval={"grantable": "1h"})
    held = runtime.ask(run, "refund", FORTY)
    operator.approve(held, grant={"for": "1h"})
    shop.order["refunded"] = 10
    assert runtime.ask_again(held)["decision"] == "wait"
    assert runtime.ask(run, "refund", FORTY)["decision"] == "wait"


def test_a_restore_makes_the_runs_own_look_ups_stale(runtime, run):
    policy()
    look(runtime, run)
    restores.begin(by=COMMAND_LINE)
    restores.finish(by=COMMAND_LINE)
    Pause.objects.all().delete()
    assert code(runtime.ask(run, "refund", FORTY)) == "order"
    look(runtime, run)
    assert runtime.ask(run, "refund", FORTY)["decision"] == "allow"


def test_a_vote_does_not_answer_a_doubt_that_its_voter_was_not_shown(shop, runtime, run, operator):
    fetching_policy({**ASKS, "when": "args.amount > 30"})
    held = runtime.ask(run, "refund", FORTY)
    calls.lose(runtime.ask(run, "refund", {**FORTY, "amount": 30})["id"])
    refreshed = operator.post(f"approvals/{held['approval']['id']}/refresh").json()
    operator.approve(held, digest=refreshed["digest"])
    assert runtime.ask_again(held)["decision"] == "wait"
    now = approval_of(operator, held)
    assert ("(unknown)" in now["demands"], now["votes"]) == (True, [])
    operator.approve(held, digest=now["digest"])
    assert runtime.ask_again(held)["decision"] == "allow"


def test_a_change_drops_the_votes_on_a_possible_retry_too(shop, runtime, run, operator):
    def ask(run):
        return calls.ask(run, calls.Request("1", "refund", FORTY), by=runtime.agent.actor).answer

    calls.lose(ask(run).call.pk)
    policy(order={**ORDER, "tool": "shop__get_order", "stable": True})
    other = runtime.start()
    held = ask(other)
    assert list(held.approval.demands) == ["(retry)"]
    decisions.approve(held.approval.pk, by=operator.actor, digest=held.call.public_digest)
    shop.order["refunded"] = 10
    assert ask(other).decision == "wait"


@pytest.mark.parametrize("why", ["refused without its facts", "no look-up"])
def test_a_call_that_is_only_observed_still_uses_its_facts_up(runtime, run, why):
    huge = {"name": "huge", "tool": "refund", "when": "args.amount > 30", "effect": "deny"}
    policy(*([] if why == "no look-up" else [huge]), mode="observe")
    look(runtime, run)
    runtime.use(runtime.start(), "refund", FORTY)
    policy()
    assert code(runtime.ask(run, "refund", FORTY)) == "order"


def test_a_refresh_that_gets_only_the_baselines_facts_changes_nothing(shop, runtime, run, operator):
    fetched = {**ORDER, "tool": "shop__get_order"}
    set_baseline(facts={"order": fetched}, rules=[ASKS], approval={"quorum": 2})
    policy()
    look(runtime, run)
    held = runtime.ask(run, "refund", FORTY)
    operator.approve(held)
    policy(order={**ORDER, "tool": "another_look_up"})
    assert operator.post(f"approvals/{held['approval']['id']}/refresh").status_code == 409
    assert approval_of(operator, held)["votes"] == ["olga"]


def test_a_change_drops_the_requesters_yes(shop, runtime):
    fetching_policy({**ASKS, "approval": {"by": "requester"}})
    held = runtime.ask(runtime.start(on_behalf_of="ana"), "refund", FORTY)
    address = f"approvals/{held['approval']['id']}"
    for refunded in (0, 10):
        shop.order["refunded"] = refunded
        assert runtime.ask_again(held)["by"] == "requester"
        assert runtime.post(f"{address}/confirm", digest=held["digest"]).status_code == 200
    assert runtime.ask_again(held)["decision"] == "allow"


def test_a_hosted_retry_that_waited_for_a_person_has_lost_its_turn(operator, monkeypatch):
    order, refunds = {"paid": 60, "refunded": 0}, []

    def refund(**arguments):
        refunds.append(arguments)
        with locked_call(Call.objects.get().pk, by=VISTO) as call:
            lifecycle.move_call(lifecycle.RETRY, call, by=VISTO)
        restores.begin(by=COMMAND_LINE)
        restores.finish(by=COMMAND_LINE)
        raise OutcomeUnknown

    def plan(query, steps):
        return Plan(final_output="Done") if steps else Plan((Proposal("refund", FORTY),))

    tools = {
        "get_order": Tool("get_order", lambda order_id: order, "", {}, read_only=True),
        "refund": Tool("refund", refund, "", {}),
    }
    monkeypatch.setitem(registry.programs, "shop", registry.Program(plan, tools, example=""))
    add_agent("hosted", policy(), program="shop")
    run = runs.start_hosted("hosted", by=operator.actor, input="Refund it")
    runner.advance(run.pk)
    Pause.objects.all().delete()
    call, order["refunded"] = Call.objects.get(), 60
    decisions.approve(call.approval.pk, by=operator.actor, digest=call.public_digest)
    runner.advance(run.pk)
    assert (len(refunds), Call.objects.get().violation["rule"]) == (1, "cap")


@pytest.mark.django_db(transaction=True)
def test_two_policies_that_want_two_facts_in_opposite_orders_do_not_deadlock(shop, runtime, monkeypatch):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one lock.")
    set_baseline(facts={"order": {"tool": "shop__get_order", "with": {"order_id": "args.to"}}}, rules=[CAP])
    other = Runtime(add_agent("other", runtime.agent.policy))
    configuration.connect(other.agent, "shop", by=COMMAND_LINE)
    agents = [(each, each.start()) for each in (runtime, other)]
    # The first call stores the key that facts are known by, and any other would wait for that.
    runtime.use(runtime.start(), "refund", {"order_id": "C", "to": "C", "amount": 1})
    both_have_one, lock, vouch = threading.Barrier(2, timeout=4), fact_turns.lock, LiveFacts.vouch
    monkeypatch.setattr(fetching, "SECONDS", 30)
    deadlocks = []

    def once_both_have_the_baselines(source, found):
        if source.screen:
            with suppress(threading.BrokenBarrierError):
                both_have_one.wait()
            both_have_one.abort()
        return vouch(source, found)

    def watched(*arguments):
        try:
            return lock(*arguments)
        except OperationalError as error:
            deadlocks.append(error)
            raise

    def transfer(number):
        agent, run = agents[number]
        call = agent.ask(run, "refund", {"order_id": "AB"[number], "to": "BA"[number], "amount": 1})
        return agent.report(call, result="ok").status_code

    monkeypatch.setattr(LiveFacts, "vouch", once_both_have_the_baselines)
    monkeypatch.setattr(fact_turns, "lock", watched)
    assert (together(2, transfer), deadlocks) == ([200, 200], [])


def test_an_admin_says_that_a_tool_only_reads_by_command_or_on_the_page(server, admin):
    call_command("upstream", "add", "shop", "--url", server.url, "--read-only", "refund")
    address, printed = f"/admin/upstreams/{Upstream.objects.get().pk}/", io.StringIO()
    call_command("upstream", "check", "shop", stdout=printed)
    assert printed.getvalue().splitlines() == [
        "shop__get_order (only reads)",
        "shop__refund (only reads, by an admin's word)",
    ]
    assert "shop__refund Only reads, by an admin's word" in read(admin.browser.get(address))
    assert 'name="read_only_tools" value="refund"' in admin.browser.get(f"{address}edit/").text

    def save(names):
        page = admin.browser.post(
            f"{address}edit/", {"timeout": 120, "enabled": "on", "read_only_tools": names}
        )
        return Upstream.objects.get().read_only_tools, "no prefix or pattern" in read(page)

    assert save("get_*") == (["refund"], True)
    assert save(" quote,get_order, ") == (["get_order", "quote"], False)
    assert save("") == ([], False)


def test_a_tried_call_takes_given_facts_or_an_earlier_look_up(runtime, operator):
    policy()
    looked = {"tool": "get_order", "args": {"order_id": "A7"}, "result": {"paid": 60, "refunded": 0}}

    def tried(**given):
        form = {name: json.dumps(value) for name, value in {"arguments": FORTY, **given}.items()}
        page = operator.browser.post(
            f"/admin/policies/{runtime.agent.policy_id}/try/", {"tool": "refund", **form}
        )
        found = page.context["violation"]
        return found and (found.rule or found.code)

    assert [tried(facts={"order": {"paid": 60, "refunded": each}}) for each in (0, 40)] == [None, "cap"]
    assert [tried(), tried(earlier=[looked])] == ["order", None]
    assert tried(earlier=[looked, {"tool": "refund", "args": FORTY}]) == "order"


def test_the_id_that_took_an_approval_up_is_known_when_the_policy_has_no_facts(runtime, run, operator):
    policy(ASKS)
    look(runtime, run)
    held = runtime.ask(run, "refund", FORTY, id="old")
    operator.approve(held)
    runtime.ask_again(held)
    look(runtime, run)
    runtime.report(runtime.ask(run, "refund", FORTY, id="new"), result="ok")
    assert runtime.ask(run, "refund", FORTY, id="old")["decision"] == "done"
    set_policy(allowed_tools=["refund"])
    assert runtime.ask(run, "refund", FORTY, id="new")["decision"] == "done"


def test_a_tool_that_only_reads_by_an_admins_word_uses_nothing_up(shop, runtime, run, monkeypatch):
    monkeypatch.setattr(fetching, "SECONDS", 2)
    Upstream.objects.update(read_only_tools=["refund"])
    Run.objects.update(visto_runs_tools=True)
    set_policy(
        allowed_tools=["*"], facts={"order": {**ORDER, "tool": "shop__get_order", "for": "shop__refund"}}
    )
    answers = [gate.ask(run, gate.Request(id, "shop__refund", FORTY), by=VISTO) for id in "12"]
    assert [each.decision for each in answers] == ["allow", "allow"]
