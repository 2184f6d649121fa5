"""The fast path gives the ordinary path's answers and rows, and writes nothing that has gone out of date."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count

import pytest
from django.db import connection, transaction
from hypothesis import given
from hypothesis import strategies as st

from agents import configuration, keys, masking, pauses
from agents.history import kind_marks
from agents.models import ArgumentKey, Call, KindScan, Run
from approvals import gate, lifecycle, runs
from approvals.storage import fast_path
from audit.models import Entry
from policies import versions
from tests.conftest import Runtime, add_agent, quickly, set_baseline, set_policy
from visto.serving.shortcut import Shortcut
from visto_core import clock
from visto_core.actors import COMMAND_LINE

pytestmark = pytest.mark.django_db(transaction=True)
on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")
BASE = {"allowed_tools": ["search", "quote", "book"], "human_approval_required": ["pay"]}


class Door:
    """As the dispatcher: the shortcut first, and Django for what it leaves."""

    def __init__(self, loop):
        self.loop, self.shortcut, self.taken = loop, Shortcut(), 0
        loop.run(self.shortcut.pool.open())

    def short(self, runtime, path, body):
        headers = [(b"authorization", f"Bearer {runtime.token}".encode())]
        scope = {"path": f"/api/v1/{path}", "method": "POST", "scheme": "http", "query_string": b""}
        self.shortcut.learn(scope := {**scope, "headers": headers}, 200, [(b"x", b"y")])
        found = self.loop.run(self.shortcut.answer(scope, json.dumps(body).encode()))
        self.taken += bool(found)
        return found and json.loads(found[1])

    def post(self, runtime, path, body):
        return (200, found) if (found := self.short(runtime, path, body)) else ordinary(runtime, path, body)


def ordinary(runtime, path, body):
    response = runtime.post(path, **body)
    return response.status_code, response.json()


@pytest.fixture
def door(transactional_db, caplog):
    with asyncio.Runner() as loop:
        yield (opened := Door(loop))
        loop.run(opened.shortcut.pool.close())
    assert [record.message for record in caplog.get_records("call") if record.name.endswith("shortcut")] == []


def rule(tool, **clauses):
    return {"rules": [{"name": "r", "tool": tool, "effect": "deny", **clauses}]}


POLICIES = [
    {},
    {"max_iterations": 4, "max_tokens": 10},
    {"redact": ["card"]},
    {"mode": "observe", "max_cost_usd": "0.5"},
    {"max_cost_usd_per_day": "0.6"},
    {"max_calls_per_minute": 3},
    {"schemas": {"search": {"properties": {"n": {"type": "integer"}}}}},
    rule("search", when='run.iterations > 2 || run.input == "no" || run.labels.size() > 0'),
    rule("search", when="size(calls) == 1"),
    rule("book", after={"tool": "quote", "same": ["n"]}),
    rule("book", once={"same": ["n"]}),
    rule("search", total={"over": 2}),
    rule("search", unsourced={"args": ["n"]}),
    rule("search", when='agent != "" && now.getFullYear() > 2000 && run.iterations == 1'),
    {"unlisted_tools": "ask"},
    rule("book", seen=["one"]) | {"kinds": {"one": [{"tool": "search", "when": "args.n == 1"}]}},
    rule("*", kind=["one", "read_only"]) | {"kinds": {"one": [{"tool": "search", "when": "args.n == 1"}]}},
]
VALUES = st.sampled_from(
    [{}, {"n": 1}, {"n": 2**70}, {"n": "ñ\u2028"}, {"card": "4111 1111"}, {"n": {"m": [1.5]}}]
)
SPENDING = {"cost_usd": st.sampled_from(["0.25", 0.5, "x"]), "tokens": st.sampled_from([0, 6])}
ASKS = st.fixed_dictionaries(
    {
        "tool_call_id": st.sampled_from("abcdefgh"),
        "tool": st.sampled_from(["search"] * 4 + ["quote", "book", "pay", "other"]),
        "arguments": VALUES,
    },
    optional={"attempt": st.just("one"), "reason": st.just("why"), **SPENDING},
)
RESULTS = st.fixed_dictionaries({"result": VALUES | st.sampled_from([None, "\x00"])}, optional=SPENDING)
STEPS = st.one_of(
    *[st.tuples(st.just("ask"), ASKS.map(dict)) for _ in range(5)],
    *[st.tuples(st.just("result"), RESULTS.map(dict)) for _ in range(2)],
    st.tuples(st.just("result"), st.sampled_from([{"error": "No"}, {"error": "No", "ran": False}])),
    st.tuples(st.just("policy"), st.sampled_from(POLICIES)),
    st.tuples(st.sampled_from(["pause", "resume", "finish", "usage", "approve", "start"]), st.none()),
)
_names = count()
_DIFFERENT = {"id", "run", "run_id", "agent_id", "live_agent_id", "policy_version_id", "approval", "policy"}


def alike(value):
    """Without ids, and with only whether there is a time or an attempt."""
    if not isinstance(value, dict):
        return value
    is_vague = lambda key: key.endswith("_at") or key in ("deadline", "attempt")  # noqa: E731
    return {
        key: bool(item)
        if is_vague(key)
        else alike(json.loads(item or "0") if key == "violation_json" else item)
        for key, item in value.items()
        if key not in _DIFFERENT
    }


def play(post, operator, policy, steps):
    name = f"a{next(_names)}"
    runtime = Runtime(add_agent(name, set_policy(name, **BASE, **policy)))
    run, calls, answers = runtime.start(), [], []
    for number, (step, given_) in enumerate(steps):
        if step == "ask":
            answers.append(post(runtime, f"runs/{run}/calls", given_))
            calls += [answers[-1][1]] if answers[-1][0] == 200 else []
        elif step == "result" and calls:
            answers.append(post(runtime, f"calls/{calls[-1 - number % 2 % len(calls)]['id']}/result", given_))
        elif step == "policy":
            set_policy(name, **BASE, **given_)
        elif step in ("pause", "resume"):
            getattr(pauses, step)(runtime.agent, by=COMMAND_LINE)
        elif step in ("finish", "usage"):
            runtime.post(
                f"runs/{run}/{step}", **({"id": str(number), "cost_usd": "0.25"} if step == "usage" else {})
            )
        elif step == "approve":
            for held in [call for call in calls if call["approval"]][-1:]:
                operator.approve(held, arguments={"n": 1})
        elif step == "start":
            run = runtime.start(input="no")
    runs = Run.objects.filter(agent=runtime.agent).order_by("created_at")
    stored = Call.objects.filter(live_agent=runtime.agent).order_by("created_at")
    return {
        "answers": [(status, alike(answer)) for status, answer in answers],
        "runs": [alike(row) for row in runs.values()],
        "calls": [alike(row) for row in stored.values()],
        "keys": [[*ArgumentKey.objects.filter(call=call).values_list("tool")] for call in stored],
        "masked": [sorted(each.masked_values.values_list("value")) for each in runs],
        "entries": [*Entry.objects.filter(agent=name).order_by("sequence").values_list("action", "code")],
    }


@on_postgres
def test_both_paths_give_the_same_answers_and_rows(door, operator, monkeypatch):
    new_salt = masking.new_salt
    monkeypatch.setattr(masking, "new_salt", lambda run: new_salt(run) and "the same on both paths")

    @quickly(70)
    @given(st.sampled_from(POLICIES), st.lists(STEPS, min_size=8, max_size=16))
    def compare(policy, steps):
        fast_one, slow_one = (play(post, operator, policy, steps) for post in (door.post, ordinary))
        for what in fast_one:
            for ours, theirs in zip(fast_one[what], slow_one[what], strict=True):
                assert ours == theirs

    compare()
    assert door.taken > 70


def test_it_takes_only_steps_that_record_and_wake_nothing_for_a_call_that_was_never_held():
    for step in lifecycle.AT_ONCE:
        assert step in lifecycle.TABLE.values()
        assert (step.only_if_held, step.approval, step.wakes, step.event) == (True, None, False, None)


@pytest.mark.parametrize(
    ("change", "takes"),
    [({"iterations": 9999}, True), ({"iterations": 10_000}, False), ({"visto_runs_tools": True}, False)],
)
def test_which_runs_take_a_new_call_from_their_agent(run, change, takes):
    Run.objects.update(**change)
    assert gate.takes_new_calls(Run.objects.get()) is takes


def asking(name="next", **more):
    return {"tool_call_id": name, "tool": "search", "arguments": {}, **more}


def elsewhere(job):
    """As another process: on a connection of its own, and committed."""

    def and_close():
        try:
            return job()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(and_close).result()


@on_postgres
def test_a_condition_sees_an_agents_new_name_at_once(door, runtime, run):
    set_policy(**BASE, rules=[{"name": "r", "tool": "search", "when": "agent != 'bot'", "effect": "deny"}])
    runtime.ask(run, "search")
    assert door.short(runtime, f"runs/{run}/calls", asking())
    runtime.agent.name = "trainee"
    configuration.save(runtime.agent, by=COMMAND_LINE)
    assert not door.short(runtime, f"runs/{run}/calls", {**asking(), "tool_call_id": "another"})


MEANWHILE = {
    "a pause": (lambda runtime, run: pauses.pause(runtime.agent, by=COMMAND_LINE), "agent_paused"),
    "a pause of all": (lambda runtime, run: pauses.pause(None, by=COMMAND_LINE), "agent_paused"),
    "a revoked key": (lambda runtime, run: keys.revoke(runtime.agent.keys.get(), by=COMMAND_LINE), 401),
    "an expired key": (lambda runtime, run: runtime.agent.keys.update(expires_at=clock.now()), 401),
    "a new policy": (lambda runtime, run: set_policy(allowed_tools=["other"]), "tool_not_allowed"),
    "a closed run": (lambda runtime, run: runtime.post(f"runs/{run}/finish"), "run_closed"),
    "the last cent": (lambda runtime, run: runtime.ask(run, "search", cost_usd="0.01"), "max_cost"),
    "a model's cost": (
        lambda runtime, run: runtime.post(f"runs/{run}/usage", id="m", cost_usd="0.01"),
        "max_cost",
    ),
    "the same call": (lambda runtime, run: ordinary(runtime, f"runs/{run}/calls", asking()), "in_doubt"),
}


@on_postgres
@pytest.mark.parametrize("what", MEANWHILE)
@pytest.mark.parametrize("when", ["after its read", "since its last call"])
def test_what_changes_before_the_write_is_not_missed(door, runtime, run, monkeypatch, what, when):
    change, outcome = MEANWHILE[what]
    runtime.ask(run, "search")
    write, changes = lifecycle.allow_at_once, [change]

    async def write_late(*given):
        while changes:
            elsewhere(lambda: changes.pop()(runtime, run))
        return await write(*given)

    if when == "since its last call":
        assert door.short(runtime, f"runs/{run}/calls", asking("first"))["decision"] == "allow"
    monkeypatch.setattr(lifecycle, "allow_at_once", write_late)
    status, answer = door.post(runtime, f"runs/{run}/calls", asking(cost_usd="1.00"))
    assert not changes
    assert outcome == (
        status if status != 200 else (answer["violation"] or {}).get("code", answer["decision"])
    )
    assert Run.objects.get().iterations == Call.objects.count()


@on_postgres
def test_a_result_that_says_which_arguments_ran_is_left_to_the_ordinary_path(door, runtime, run):
    runtime.ask(run, "search")
    first, second = (door.short(runtime, f"runs/{run}/calls", asking(name)) for name in "ab")
    assert door.short(runtime, f"calls/{first['id']}/result", {"result": 1})
    door.post(runtime, f"calls/{second['id']}/result", {"result": 1, "arguments": {"n": 1}})
    assert Entry.objects.get(action="call.mismatched").call == second["id"]


@on_postgres
def test_a_message_counts_the_calls_that_took_the_fast_path(door, runtime, run):
    runtime.ask(run, "search")
    assert door.short(runtime, f"runs/{run}/calls", asking("a"))
    assert runtime.post(f"runs/{run}/messages", id="1", text="Go on").json()["calls_before"] == 2
    assert door.post(runtime, f"runs/{run}/calls", asking("b"))[1]["number"] == 3


@on_postgres
def test_a_result_that_costs_more_than_was_reserved_counts_against_the_next_call(door, runtime, run):
    runtime.ask(run, "search")
    first, second = (door.short(runtime, f"runs/{run}/calls", asking(name)) for name in "ab")
    runtime.report(first, result=1, cost_usd="0.50")
    assert door.short(runtime, f"calls/{second['id']}/result", {"result": 1, "cost_usd": "0.50"})
    assert (
        door.post(runtime, f"runs/{run}/calls", asking(cost_usd="0.01"))[1]["violation"]["code"] == "max_cost"
    )


@on_postgres
def test_a_call_is_not_stored_unless_its_answer_can_be_worded(door, runtime, run):
    runtime.ask(run, "search")
    versions.number.cache_clear()
    assert door.post(runtime, f"runs/{run}/calls", asking())[1]["decision"] == "allow"


@on_postgres
def test_it_does_not_wait_for_a_locked_run(door, runtime, run):
    call = runtime.ask(run, "search")
    assert door.short(runtime, f"runs/{run}/calls", asking("first"))
    with transaction.atomic():
        Run.objects.select_for_update(no_key=True).get()
        assert door.short(runtime, f"runs/{run}/calls", asking()) is None
        assert door.short(runtime, f"calls/{call['id']}/result", {"result": 1}) is None
    assert door.short(runtime, f"calls/{call['id']}/result", {"result": 1})["status"] == "succeeded"


@on_postgres
def test_only_the_runs_own_live_key_asks_and_reports(door, runtime, run, operator):
    other = Runtime(add_agent("other", runtime.agent.policy))
    call = runtime.ask(run, "search")
    assert door.short(other, f"runs/{other.start()}/calls", asking())
    assert door.short(runtime, f"runs/{run}/calls", asking("first"))
    keys.revoke(runtime.agent.keys.get(), by=COMMAND_LINE)
    for caller in (other, operator, runtime):
        assert door.short(caller, f"runs/{run}/calls", asking()) is None
        assert door.short(caller, f"calls/{call['id']}/result", {"result": 1}) is None


@on_postgres
def test_a_key_neither_asks_nor_reports_in_a_proven_persons_run(door, runtime, run, operator):
    login = runtime.agent.actor_for(operator.actor)
    hers, _ = runs.start(by=login)
    call = gate.ask(hers.pk, gate.Request("c", "search", {}), by=login).call
    runtime.ask(run, "search")
    assert door.short(runtime, f"runs/{run}/calls", asking("first"))
    assert door.post(runtime, f"runs/{hers.pk}/calls", asking())[0] == 404
    assert door.post(runtime, f"calls/{call.pk}/result", {"result": 1})[0] == 404


@on_postgres
def test_a_key_takes_the_fast_path_until_it_expires(door, runtime, run):
    runtime.agent.keys.update(expires_at=clock.now() + timedelta(minutes=1))
    call = door.short(runtime, f"runs/{run}/calls", asking("first"))
    runtime.agent.keys.update(expires_at=clock.now())
    assert door.post(runtime, f"calls/{call['id']}/result", {"result": 1})[0] == 401


@on_postgres
def test_an_agent_cannot_write_a_run_whose_tools_visto_runs(door, runtime, run):
    call = runtime.ask(run, "search")
    Run.objects.update(visto_runs_tools=True)
    assert door.post(runtime, f"runs/{run}/calls", asking())[0] == 409
    assert door.post(runtime, f"calls/{call['id']}/result", {"result": 1})[0] == 409


@on_postgres
def test_what_is_large_is_left_to_a_thread(door, runtime):
    set_policy(allowed_tools=["*"], **rule("look", when='run.input.contains("secret")'))
    run = runtime.start(input="x" * fast_path.MOST_BYTES + "secret")
    large = runtime.ask(run, "search", {"text": "x" * fast_path.MOST_BYTES})
    assert door.short(runtime, f"runs/{run}/calls", asking("small"))
    assert door.short(runtime, f"runs/{run}/calls", asking(arguments=large["arguments"])) is None
    assert door.short(runtime, f"calls/{large['id']}/result", {"result": 1}) is None
    assert door.post(runtime, f"runs/{run}/calls", asking(tool="look"))[1]["decision"] == "deny"


@on_postgres
def test_after_finds_a_call_that_took_the_fast_path(door, runtime, run):
    set_policy(allowed_tools=["*"], **rule("book", after={"tool": "quote", "same": ["trip.id"]}))
    runtime.ask(run, "search")
    call = door.short(runtime, f"runs/{run}/calls", asking(tool="Quote", arguments={"trip": {"id": 7}}))
    assert door.short(runtime, f"calls/{call['id']}/result", {"result": 1})
    assert [runtime.ask(run, "book", {"trip": {"id": id}})["decision"] for id in (7, 8)] == ["allow", "deny"]


def test_it_refuses_any_other_step():
    with pytest.raises(ValueError, match="needs the run's lock"):
        asyncio.run(lifecycle.report_at_once(None, lifecycle.LOSE, {}))


@on_postgres
def test_calls_that_took_the_fast_path_are_seen(door, runtime, run, monkeypatch):
    monkeypatch.setattr(kind_marks, "CALLS_BETWEEN_SCANS", 4)
    set_policy(**BASE, kinds={"read": ["search"]}, **rule("book", seen=["read"]))
    runtime.ask(run, "quote")
    taken = []
    for number, tool in enumerate(["quote"] * 3 + ["search"]):
        door.post(runtime, f"runs/{run}/calls", {"tool_call_id": str(number), "tool": tool, "arguments": {}})
        taken.append(door.taken)
    # The run's fourth call brings the marks up to date, on the ordinary path.
    assert (taken, KindScan.objects.get().up_to) == ([1, 2, 2, 3], 3)
    assert runtime.ask(run, "book")["decision"] == "deny"


@on_postgres
def test_a_plainly_allowed_call_keeps_it_under_a_baseline_and_meets_a_new_one(door, runtime):
    run = runtime.start()

    def ask(name):
        return door.post(runtime, f"runs/{run}/calls", asking(name))[1]

    ask("before")
    baseline = set_baseline(**rule("pay", seen=["web"]), kinds={"web": ["search"]})
    ask("first")
    taken, call = door.taken, ask("second")
    door.post(runtime, f"calls/{call['id']}/result", {"result": 1})
    assert door.taken == taken + 2
    assert Call.objects.get(pk=call["id"]).baseline_version_id == baseline.current_id
    call = ask("third")
    set_baseline(**rule("search"), redact=["card"])
    assert door.short(runtime, f"calls/{call['id']}/result", {"result": {"card": "4111 1111"}}) is None
    assert ask("fourth")["decision"] == "deny"


@on_postgres
def test_a_remembered_run_does_not_miss_a_first_baseline(door, runtime):
    run = runtime.start()
    for name in "ab":
        door.post(runtime, f"runs/{run}/calls", asking(name))
    set_baseline(**rule("search"))
    assert door.post(runtime, f"runs/{run}/calls", asking())[1]["decision"] == "deny"
