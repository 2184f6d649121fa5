"""The gate, a backtest and `policy test` give one answer, however runs overlap."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import example, given
from hypothesis import strategies as st

from agents.models import Call, Run, Vouch
from approvals import decisions, gate, reporting, runs
from approvals.errors import EditRefused
from approvals.review import vouching
from approvals.tuning import service
from approvals.upkeep import retention, sweeper
from policies import versions
from policies.testing import cases, checking
from tests.conftest import add_agent, quickly, set_baseline, set_policy
from visto_core import clock
from visto_core.actors import COMMAND_LINE

pytestmark = pytest.mark.django_db

one_of = st.sampled_from
SAME = one_of([{}, {"same": []}, {"same": ["to"]}, {"same": ["to"]}, {"same": ["to", "amount"]}])
TERMS = st.tuples(
    SAME,
    one_of([{}, {"within": "1m"}, {"within": "10m"}]),
    one_of([{}, {}, {"exact": True}, {"failed": "ignore"}]),
).map(lambda parts: parts[0] | parts[1] | parts[2])
SUMS = one_of([{"over": 2}, {"of": "amount", "over": 100}])
CLAUSES = st.one_of(
    TERMS.map(lambda terms: {"once": terms}),
    st.builds(lambda terms, more: {"total": terms | more}, TERMS, SUMS),
    one_of(
        [
            {"after": {"tool": "look", "same": ["to"], "within": "10m"}},
            {"when": "calls.exists(c, c.status in ['running', 'approved', 'unknown'])"},
            {"when": "calls.exists(c, c.status == 'succeeded' && c.args.amount == args.amount)"},
            {"when": "run.cost_usd > 0.5"},
            {"when": "args.amount > facts.payee.room"},
        ]
    ),
)
PAYEE = {"tool": "look", "with": {"to": "args.to", "amount": "args.amount"}, "show": ["room"]}
RULES = st.builds(
    lambda clause, tool, effect: {"tool": tool, "effect": effect, **clause},
    CLAUSES,
    one_of(["pay", "pay*"]),
    one_of(["deny", "deny", "ask"]),
)
LIMITS = one_of(
    [
        {},
        {},
        {"max_calls_per_minute": 3},
        {"max_cost_usd_per_day": 1.5},
        {"max_pending": 1},
        {"max_tokens": 25},
    ]
)
POLICIES = st.builds(
    lambda rules, limits, held: {"rules": rules, "human_approval_required": held, **limits},
    st.lists(RULES, min_size=1, max_size=2),
    LIMITS,
    one_of([[], ["pay_card"], ["pay*"]]),
)
KINDS = {
    "read": ["look", {"tool": "pay_card", "when": "args.amount > 50"}],
    # It cannot be evaluated where `to` is a number.
    "odd": [{"tool": "pay*", "when": "args.to.startsWith('J')"}],
    "out": ["pay*"],
}
SEEN_RULES = st.builds(
    lambda about, seen, effect: {**about, "seen": seen, "effect": effect},
    one_of([{"kind": "out"}, {"tool": "pay"}, {"tool": "*", "kind": ["odd", "read"]}]),
    one_of([["read"], ["read", "odd"], ["odd", "read"]]),
    one_of(["ask", "ask", "deny"]),
)
SEEN_POLICIES = st.builds(
    lambda rules, held: {"rules": rules, "human_approval_required": held},
    st.lists(SEEN_RULES, min_size=1, max_size=2),
    one_of([[], ["pay_card"]]),
)
ARGUMENTS = st.fixed_dictionaries({"to": one_of(["josé", "José ", 7, "7"]), "amount": one_of([40, 60.0])})
COSTS = one_of(["0", "0", "0.5", "0.8"])
PICK = st.integers(0, 2)
ASK = st.tuples(st.just("ask"), PICK, one_of(["pay", "pay", "pay_card", "look"]), ARGUMENTS, COSTS)
# A step that concerns an earlier call takes one of those that it fits, if there is any.
OTHER = st.one_of(
    st.tuples(st.just("report"), PICK, one_of(["ok", "ok", "failed", "not run"]), one_of([None, "0.1"])),
    st.tuples(st.just("decide"), PICK, one_of(["approve", "reject"]) | ARGUMENTS),
    st.tuples(one_of(["start", "settle", "erase", "spend"]), PICK),
    st.tuples(st.just("wait"), one_of([30, 57, 540, 4000, 50_000])),
)
STEPS = st.lists(st.tuples(ASK, st.lists(OTHER, max_size=3)), min_size=4, max_size=8).map(
    lambda turns: [step for ask, others in turns for step in (ask, *others)]
)
ONE_RUNS_STEPS = st.lists(
    st.tuples(ASK, st.lists(OTHER | st.tuples(st.just("vouch"), PICK), max_size=3)), min_size=5, max_size=8
).map(lambda turns: [step for ask, others in turns for step in (("ask", 0, *ask[2:]), *others)])


class World:
    """One agent with three open runs, and what the gate answered to each of its calls."""

    def __init__(self, policy, person, monkeypatch, baseline=None):
        self.now = datetime(2030, 1, 7, 12, tzinfo=UTC)
        monkeypatch.setattr(timezone, "now", lambda: self.now)
        rules = [{"name": f"r{number}", **rule} for number, rule in enumerate(policy["rules"])]
        if "facts." in json.dumps(rules):
            policy = policy | {"facts": {"payee": PAYEE}}
        stored = set_policy(
            **policy | {"rules": rules}, kinds=KINDS, allowed_tools=["*"], approval={"expires_after": "1h"}
        )
        self.baseline = None
        if baseline:
            rules = [{"name": f"r{number}", **rule} for number, rule in enumerate(baseline["rules"])]
            # The same names stand for other calls.
            kinds = KINDS | {"read": KINDS["odd"], "odd": KINDS["read"]}
            set_baseline(**baseline | {"rules": rules}, kinds=kinds)
            self.baseline = versions.baseline()
        self.agent, self.person, self.ids = add_agent("bot", stored), person, count()
        self.policy, self.by = self.agent.current_policy, self.agent.actor
        self.runs = [self.open_run() for _ in range(3)]
        self.answers, self.arguments, self.has_spent = {}, {}, False

    def open_run(self):
        self.now += timedelta(seconds=1)
        return runs.start(by=self.by)[0].pk

    def take(self, name, *given):
        self.now += timedelta(seconds=1)
        if Call.objects.filter(deadline__lte=self.now + timedelta(seconds=1)).exists():
            self.now += timedelta(seconds=1)
            sweeper.sweep()
            self.now += timedelta(seconds=1)
        getattr(self, name)(*given)

    def pick(self, place, *statuses, **more):
        found = list(Call.objects.filter(status__in=statuses, **more).order_by("-created_at"))
        return found[place % len(found)] if found else None

    def ask(self, place, tool, arguments, cost):
        run, before = self.runs[place], list(Call.objects.order_by("created_at"))
        request = gate.Request(str(next(self.ids)), tool, arguments, cost_usd=Decimal(cost), tokens=10)
        call = gate.ask(run, request, by=self.by).call
        self.arguments[call.pk] = arguments
        found = call.violation
        self.answers.setdefault(str(run), []).append(
            found and (found["code"], found["rule"], found.get("source"))
        )
        # A case has no requests to a model.
        if not self.has_spent:
            self.require_of_policy_test(call, float(cost), before)

    def report(self, place, how, cost):
        if call := self.pick(place, "running"):
            error = None if how == "ok" else "No"
            outcome = reporting.Outcome(
                {"room": 50}, error=error, cost_usd=cost and Decimal(cost), ran=how != "not run"
            )
            reporting.report(call.pk, outcome, by=self.by)

    def report_late(self, place):
        if call := self.pick(place, "failed", did_not_run=True):
            reporting.report(call.pk, reporting.Outcome({"room": 50}), by=self.by)

    def decide(self, place, how):
        if not (call := self.pick(place, "pending")):
            return
        if how == "reject":
            decisions.reject(call.approval.pk, by=self.person)
            return
        edit = None if how == "approve" else how
        try:
            decisions.approve(call.approval.pk, by=self.person, digest=call.public_digest, arguments=edit)
        except EditRefused:
            return
        self.arguments[call.pk] = edit or call.arguments

    def vouch(self, place):
        if not (call := self.pick(place, "pending")):
            return
        read = [each for each in call.run.calls.all() if vouching.keys_for(call.approval, each, self.person)]
        trust = [each.pk for each in read[:2]]
        decisions.approve(call.approval.pk, by=self.person, digest=call.public_digest, trust=trust)

    def start(self, place):
        if call := self.pick(place, "approved"):
            gate.ask(call.run_id, gate.Request(call.tool_call_id, call.tool, call.arguments), by=self.by)

    def settle(self, place):
        if call := self.pick(place, "unknown", "failed", did_not_run=False):
            ran = call.status == "unknown" and place == 1
            decisions.settle(call.pk, by=self.person, ran=ran, note="Asked the bank")

    def erase(self, place):
        runs.cancel(self.runs[place], by=COMMAND_LINE)
        self.runs[place] = self.open_run()
        self.now += timedelta(seconds=1)
        retention.catch_up(seconds=60)

    def spend(self, place):
        self.has_spent = True
        runs.record_usage(self.runs[place], str(next(self.ids)), Decimal("0.3"), 5, by=self.by)

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def as_step(self, call):
        step = {"tool": call.tool, "args": self.arguments[call.pk], "status": call.status}
        step |= {"cost_usd": float(call.cost_usd), "tokens": call.tokens}
        step["ago"] = f"{(self.now - call.created_at).total_seconds():.0f}s"
        if call.status in ("succeeded", "failed"):
            step["took"] = f"{(call.finished_at - call.created_at).total_seconds():.0f}s"
        if call.status == "succeeded":
            step["result"] = call.result
        if call.did_not_run:
            step["ran"] = False
        step["vouched_for"] = [
            each.key.replace("(baseline)/", "/baseline:").split("/")[1]
            for each in Vouch.objects.filter(call=call)
        ]
        return step

    def require_of_policy_test(self, call, cost, before):
        last = {"tool": call.tool, "args": call.arguments, "cost_usd": cost, "tokens": 10, "expect": "allow"}
        if found := call.violation:
            last |= {"expect": "ask" if call.status == "pending" else "deny", "code": found["code"]}
        case = {
            "now": self.now.astimezone(timezone.get_default_timezone()).isoformat(),
            "steps": [*(self.as_step(each) for each in before if each.run_id == call.run_id), last],
            "other_runs": [self.as_step(each) for each in before if each.run_id != call.run_id],
        }
        parsed = cases.parse(json.dumps([case]), self.policy, self.baseline)
        assert checking.check(self.policy, parsed, self.baseline).misses == []

    def require_of_the_backtest(self):
        whole = {str(id) for id in Run.objects.filter(erased_at=None).values_list("pk", flat=True)}
        may_not_tell = len(whole) < Run.objects.count()
        replayed = list(service.replay_runs([self.policy], Run.objects.all(), beside=self.baseline))
        assert {each.run.id for each in replayed} == whole
        for id in whole:
            [alone] = service.replay_runs([self.policy], Run.objects.filter(pk=id), beside=self.baseline)
            replayed.append(alone)
        for each in replayed:
            # Refusals for want of a fact have no rule, and a backtest does not judge them.
            lacked_a_fact = ("order", None) in self.answers.get(each.run.id, [])
            if each.is_judged or not (may_not_tell or lacked_a_fact):
                answers = [found and (found.code, found.rule, found.source) for found in each.answers[0]]
                assert (answers, each.is_judged) == (self.answers.get(each.run.id, []), True)


def pay(run, to="josé", cost="0", tool="pay"):
    return ("ask", run, tool, {"to": to, "amount": 60}, cost)


def only(**keys):
    return {"rules": [], **keys}


def deny(*clauses, **keys):
    return {"rules": [{"tool": "pay", "effect": "deny", **clause} for clause in clauses], **keys}


ONCE = {"once": {"same": ["to"]}}
ROOM = {"when": "args.amount < facts.payee.room"}
OK = ("report", 0, "ok", None)
FAIL = ("report", 0, "failed", None)


@pytest.fixture
def play(operator, settings, monkeypatch):
    settings.RETENTION, settings.IDLE_RUN = timedelta(seconds=1), timedelta(days=99)
    monkeypatch.setattr(clock, "is_compared", lambda: True)
    monkeypatch.setattr(clock, "_offset", timedelta())

    @transaction.atomic
    def play(policy, steps, baseline=None):
        world = World(policy, operator.actor, monkeypatch, baseline)
        for step in steps:
            world.take(*step)
        world.require_of_the_backtest()
        transaction.set_rollback(True)

    return play


@quickly(40)
@given(policy=POLICIES, steps=STEPS)
@example(deny(ROOM), [pay(0), pay(0, tool="look"), OK, pay(0), pay(0), OK, pay(0)])
@example(deny(ROOM), [pay(0, tool="look"), OK, pay(1, "José ", tool="look"), OK, pay(1, "José "), OK, pay(0)])
@example(deny(ROOM), [pay(0, tool="look"), OK, pay(0), ("wait", 4000), pay(1, tool="look"), OK, pay(1)])
@example(deny(ONCE), [pay(2), pay(0)])
@example(only(max_cost_usd_per_day=1), [("spend", 2), ("wait", 4000), pay(0, cost="0.8")])
@example(deny({"once": {"within": "1m"}}), [pay(2), ("wait", 4000), pay(0)])
@example(only(max_calls_per_minute=1), [pay(2), pay(0), ("wait", 57), pay(1)])
@example(only(max_cost_usd_per_day=1), [pay(2, cost="0.8"), pay(0, cost="0.5")])
@example(only(max_pending=1, human_approval_required=["pay"]), [pay(2), pay(1), pay(0)])
@example(deny({"when": "calls.exists(c, c.status == 'running')"}), [pay(0), pay(0), OK, pay(0)])
@example(deny({"once": {}}, {"once": {"same": ["amount"]}}), [pay(0), OK, pay(1, to=7)])
@example(
    only(human_approval_required=["pay"]), [pay(0, cost="0.8"), ("decide", 0, "reject"), pay(0, cost="0.5")]
)
@example(deny(ONCE), [pay(1), FAIL, pay(0), ("decide", 0, "reject"), ("settle", 0), pay(2)])
@example(deny(ONCE), [pay(0), OK, ("erase", 0), pay(1, to="José "), pay(2, to=7)])
@example(deny(ONCE), [pay(0), FAIL, ("erase", 0), pay(1)])
@example(
    deny(ONCE, human_approval_required=["pay"]),
    [pay(1), pay(0), ("decide", 0, {"to": 7, "amount": 60}), pay(2), pay(0, to="7")],
)
def test_the_gate_a_backtest_and_policy_test_agree(play, policy, steps):
    play(policy, steps)


@pytest.mark.parametrize(("earlier", "newly_allowed", "not_judged"), [(10, 1, 0), (11, 0, 1)])
def test_a_comparison_counts_older_runs_or_says_that_it_cannot(
    operator, monkeypatch, earlier, newly_allowed, not_judged
):
    world = World(deny(ONCE), operator.actor, monkeypatch)
    for number in range(earlier):
        gate.ask(world.runs[0], gate.Request(str(number), "pay", {"to": number}), by=world.by)
    world.wait(1)
    gate.ask(world.runs[2], gate.Request("again", "pay", {"to": 0}), by=world.by)
    report = service.compare(world.agent, replace(world.policy, rules=()), most_calls=1, by=COMMAND_LINE)
    assert (report.newly_allowed, report.runs_not_judged) == (newly_allowed, not_judged)


LOOK = pay(0, tool="look")
LEAK = {"rules": [{"tool": "pay", "seen": ["read"], "effect": "ask"}]}


@quickly(20)
@given(policy=SEEN_POLICIES, steps=ONE_RUNS_STEPS)
def test_they_agree_under_seen(play, policy, steps):
    play(policy, steps)


@pytest.mark.parametrize(
    "steps",
    [
        [LOOK, OK, pay(0), ("vouch", 0), pay(0), LOOK, pay(0), pay(1)],
        [LOOK, pay(0), FAIL, pay(0), ("settle", 0), pay(0)],
        [LOOK, ("wait", 50_000), ("settle", 0), pay(0), ("report_late", 0), pay(0)],
    ],
)
def test_they_agree_on_when_a_call_stops_counting(play, steps):
    play(LEAK, steps)


@pytest.mark.parametrize(("reserved", "reported"), [("0.8", "0.1"), ("0", "0.8"), ("0.8", None)])
def test_they_agree_on_what_a_failure_cost_until_it_was_settled(play, reserved, reported):
    failure = [pay(0, cost=reserved), ("report", 0, "failed", reported)]
    play(only(), [*failure, pay(0, cost="0.5"), OK, ("settle", 0), pay(0, cost="0.5")])


@quickly(15)
@given(policy=POLICIES | SEEN_POLICIES, baseline=POLICIES | SEEN_POLICIES, steps=STEPS | ONE_RUNS_STEPS)
def test_they_agree_under_a_baseline(play, policy, baseline, steps):
    play(policy, steps, baseline)


def test_they_agree_that_a_vouch_answers_the_rules_of_both(play):
    steps = [pay(0, tool="pay_card"), OK, LOOK, OK, pay(0), ("vouch", 0), pay(0)]
    play(LEAK, steps, baseline=LEAK)
