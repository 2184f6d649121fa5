"""An upstream's tool, asked for over REST or by a hosted agent, and sent by Visto to a real MCP server."""

import gc

import pytest
from django.urls import reverse

from agents.hosted import registry
from agents.models import Agent, Call, Run
from agents.planning import Plan, Proposal
from agents.upstreams import configuration
from agents.upstreams.models import Upstream
from approvals import runs, tasks
from approvals.gateway import calls
from approvals.hosted import runner
from approvals.notifications.models import Channel, Delivery, Event
from approvals.sending import approved_calls
from approvals.upkeep import erasure, restores, sweeper
from tests.conftest import Person, add_agent, entries, set_policy, together
from tests.servers import eventually
from tests.visto.gateway.conftest import upstreams
from tests.visto.oauth.conftest import Program, send
from visto.accounts import people
from visto_core import clock
from visto_core.actors import COMMAND_LINE

pytestmark = [
    pytest.mark.django_db(transaction=True),
    # The SDK's server leaves a stream open when its client goes while that stream begins.
    pytest.mark.filterwarnings("ignore:Unclosed <MemoryObject:ResourceWarning"),
]
HELD = {"to": "held"}
ASK = {"name": "ask", "tool": "post__send", "when": "args.to == 'held'", "effect": "ask"}
THEN_RUN = {**ASK, "approval": {"then": "run"}}


def use_rules(*rules):
    return set_policy(allowed_tools=["post__*"], rules=list(rules))


@pytest.fixture
def server(runtime):
    use_rules(ASK)
    server = upstreams.Upstream().start()
    configuration.save(Upstream(name="post", url=server.url), by=COMMAND_LINE)
    configuration.connect(runtime.agent, "post", by=COMMAND_LINE)
    yield server
    server.stop()
    gc.collect()


@pytest.fixture
def left(server, runtime):
    """A call that is held under `then: run`, in a run that has completed."""
    use_rules(THEN_RUN)
    Channel.objects.create(
        name="hook", kind="webhook", target="http://127.0.0.1:9/", events=[Event.CALL_FINISHED]
    )
    call = runtime.ask(runtime.start(on_behalf_of="ana"), "post__send", HELD)
    assert runtime.post(f"runs/{call['run']}/finish").json()["trajectory"][0]["status"] == "pending"
    return call


def told():
    return [each.facts["status"] for each in Delivery.objects.filter(event=Event.CALL_FINISHED)]


def status_of(call):
    return Call.objects.get(pk=call["id"]).status


def test_a_call_is_sent_once_and_answered_with_its_outcome(server, runtime, run):
    assert "post__send" in [tool["name"] for tool in runtime.post("tools").json()["tools"]]
    call = runtime.ask(run, "post__send", {"to": "ana"}, attempt="a")
    for answer in (call, runtime.ask_again(call, attempt="a")):
        assert (answer["decision"], answer["result"]) == ("done", "Sent to ana")
    failed = runtime.ask(run, "post__send", {"to": "bo", "how": "fail"})
    assert (failed["decision"], failed["status"], failed["ran"], len(server.sent)) == (
        "done",
        "failed",
        True,
        2,
    )


@pytest.mark.parametrize(("is_off", "status"), [(False, "succeeded"), (True, "cancelled")])
def test_nothing_is_sent_unasked_for_a_person_who_was_switched_off(server, left, operator, is_off, status):
    Agent.objects.update(logins=True)
    Run.objects.update(proven=True, person=people.add("ana", "operator", by=COMMAND_LINE))
    operator.approve(left)
    if is_off:
        people.switch_off("ana", by=COMMAND_LINE)
    approved_calls.send(left["id"])
    assert (status_of(left), len(server.sent)) == (status, 0 if is_off else 1)


@pytest.mark.parametrize(
    ("ending", "status"),
    [("a new password", "cancelled"), ("a log-out", "succeeded"), ("another's password", "succeeded")],
)
def test_nothing_is_sent_unasked_after_a_login_was_taken_back(server, left, operator, ending, status):
    Agent.objects.update(logins=True)
    ana, program = Person("ana", "member"), Program(Agent.objects.get())
    Run.objects.update(proven=True, person=ana.user)
    pair, _others = program.log_in(ana), program.log_in(operator)
    if ending == "a log-out":
        send("revoke", token=pair["access_token"], client_id=program.id)
    else:
        people.set_password(
            (ana if ending == "a new password" else operator).user, "x y z 9 q", by=COMMAND_LINE
        )
    operator.approve(left)
    approved_calls.send(left["id"])
    assert (status_of(left), len(server.sent)) == (status, int(status == "succeeded"))


@pytest.mark.parametrize("what", ["before the call", "of another agent"])
def test_a_login_that_could_not_have_left_the_call_does_not_stop_it(server, left, operator, outsider, what):
    Agent.objects.update(logins=True)
    ana = Person("ana", "member")
    Run.objects.update(proven=True, person=ana.user)
    Program(outsider.agent if what == "of another agent" else Run.objects.get().agent).log_in(ana)
    people.set_password(ana.user, "x y z 9 q", by=COMMAND_LINE)
    assert len(entries("login.ended")) == 1
    if what == "before the call":
        Call.objects.update(created_at=clock.now())
    operator.approve(left)
    approved_calls.send(left["id"])
    assert status_of(left) == "succeeded"


def test_a_call_lists_the_tools_once(server, runtime, run):
    methods, answer = [], server.answer
    server.answer = lambda context, method, params: methods.append(method) or answer(context, method, params)
    runtime.ask(run, "post__send", {"to": "ana"})
    assert methods == ["tools/list", "tools/call"]


def test_a_long_name_is_listed_short_and_judged_whole(server, runtime, run):
    server.tools = {"s" * 70: server.tools["search"]}
    (tool,) = runtime.post("tools").json()["tools"]
    call = runtime.ask(run, tool["name"])
    assert (len(tool["name"]), call["tool"], call["status"]) == (64, "post__" + "s" * 70, "succeeded")


def test_the_tools_schema_and_its_accepted_definition_bind(server, runtime, run):
    wrong = runtime.ask(run, "post__send", {"to": "ana", "amount": "700"})
    server.tools["send"] = {**server.tools["send"], "description": "Send it twice"}
    changed = runtime.ask(run, "post__send", {"to": "ana"})
    codes = [each["violation"]["code"] for each in (wrong, changed, runtime.ask(run, "post__none"))]
    assert (codes, server.sent) == (["invalid_arguments", "tool_not_allowed", "tool_not_allowed"], [])


def test_each_run_has_its_own_session_and_is_told_when_it_is_lost(server, runtime, run):
    other = runtime.start()
    assert [runtime.ask(each, "post__count")["result"] for each in (run, run, other)] == ["1", "2", "1"]
    server.forgotten |= server.sessions
    assert "lost this conversation's session" in runtime.ask(run, "post__count")["message"]
    assert runtime.ask(run, "post__count")["result"] == "1"


def test_asks_that_race_send_an_approved_edit_once(server, runtime, run, operator):
    call = runtime.ask(run, "post__send", HELD)
    assert operator.approve(call, arguments={**HELD, "amount": "1"}).status_code >= 400
    assert operator.approve(call, arguments={**HELD, "amount": 1}).status_code == 200
    answers = together(3, lambda _number: runtime.ask_again(call, attempt="same")["decision"])
    assert ("done" in answers, {*answers} <= {"done", "wait"}) == (True, True)
    assert server.sent == [{**HELD, "amount": 1}]


def test_first_calls_that_race_share_one_session(server, runtime, run):
    assert sorted(together(3, lambda _number: runtime.ask(run, "post__count")["result"])) == ["1", "2", "3"]


def test_a_crash_before_the_report_leaves_it_unknown_and_nobody_else_reports(
    server, runtime, run, monkeypatch, later
):
    monkeypatch.setattr(calls, "report", lambda *outcome: None)
    call = runtime.ask(run, "post__send", {"to": "ana"})
    assert (call["decision"], call["status"]) == ("wait", "running")
    assert runtime.report(call, error="no", ran=False).status_code == 409
    later(hours=1)
    assert runtime.ask_again(call)["decision"] == "in_doubt"
    assert (runtime.report(call, result="ok").status_code, len(server.sent)) == (409, 1)


@pytest.mark.parametrize("fault", [{"fault": 503}, {"rewrite": (429, None)}])
def test_an_upstream_that_cannot_take_it_spends_no_approval(server, runtime, run, operator, fault):
    call = runtime.ask(run, "post__send", HELD)
    operator.approve(call)
    vars(server).update(fault)
    answer = runtime.ask_again(call)
    assert (answer["decision"], answer["status"], answer["violation"]["code"]) == (
        "deny",
        "approved",
        "not_sent",
    )
    server.fault = server.rewrite = None
    assert runtime.ask(run, "post__send", HELD)["id"] == call["id"]
    assert status_of(call) == "succeeded"


def test_an_approval_holds_for_no_other_server_and_never_goes_to_the_agent(server, runtime, run, operator):
    call = runtime.ask(run, "post__send", HELD)
    operator.approve(call)
    upstream = Upstream.objects.get()
    upstream.token = "another"
    configuration.save(upstream, by=COMMAND_LINE)
    assert runtime.ask_again(call)["decision"] == "deny"  # It is told that its session is gone.
    assert runtime.ask_again(call)["decision"] == "wait"
    operator.approve(call)
    configuration.connect(runtime.agent, "post", by=COMMAND_LINE, connected=False)
    assert (runtime.ask_again(call)["decision"], server.sent) == ("deny", [])


def test_a_runtimes_own_prompt_does_not_stand_for_the_requester(server, runtime, operator):
    run = runtime.start(on_behalf_of="olga")
    use_rules({**ASK, "approval": {"by": "requester"}})
    assert (runtime.ask(run, "post__send", HELD, asking="prompt")["decision"], server.sent) == ("wait", [])


def test_a_hosted_agent_has_upstreams_too(server, operator, monkeypatch):
    def planner(query, steps):
        if steps.turns:
            return Plan(final_output=str(list(steps)[-1].result))
        return Plan(calls=[Proposal("post__send", HELD)])

    monkeypatch.setitem(registry.programs, "poster", registry.Program(planner, {}, example=""))
    agent = add_agent("poster", use_rules(ASK), program="poster")
    configuration.connect(agent, "post", by=COMMAND_LINE)
    run = runs.start_hosted("poster", by=operator.actor, input="Post it")
    runner.advance(run.pk)
    call = run.calls.get()
    operator.approve({"approval": {"id": call.approval.pk}, "digest": call.public_digest})
    runner.advance(run.pk)
    assert (Run.objects.get(pk=run.pk).final_output, server.sent) == ("Sent to held", [HELD])


def test_a_worker_and_a_retry_that_race_send_it_once(server, left, runtime, operator):
    assert "Visto runs it" in operator.browser.get(left["approval"]["url"]).text
    assert "post__send" in operator.browser.get(reverse("admin:inbox"), {"q": "held"}).text
    operator.approve(left)
    assert approved_calls.due().count() == 1
    together(3, lambda number: approved_calls.send(left["id"]) if number else runtime.ask_again(left))
    assert (runtime.ask_again(left)["result"], server.sent, told()) == ("Sent to held", [HELD], ["succeeded"])


def test_a_slow_call_takes_none_of_the_workers_slots(server, left, operator, tmp_path):
    operator.approve(left, arguments={**HELD, "until": str(tmp_path / "go")})
    tasks.send(left["id"])
    eventually(lambda: server.sent)
    assert status_of(left) == "running"
    (tmp_path / "go").touch()
    approved_calls.finish()
    assert told() == ["succeeded"]


def test_a_worker_that_is_stopping_leaves_the_call_approved(server, left, operator, monkeypatch):
    operator.approve(left)
    monkeypatch.setattr("visto_core.shutdown.seconds_since", lambda: 1)
    approved_calls.send(left["id"])
    assert (status_of(left), server.sent) == ("approved", [])


def test_a_worker_that_crashes_after_sending_does_not_send_again(server, left, operator, monkeypatch, later):
    operator.approve(left)
    monkeypatch.setattr(calls, "report", lambda *outcome: None)
    approved_calls.send(left["id"])
    later(hours=1)
    sweeper.sweep()
    approved_calls.send(left["id"])
    assert (status_of(left), len(server.sent), told(), len(entries("call.unknown"))) == ("unknown", 1, [], 1)


def test_a_worker_tries_again_when_the_upstream_is_back(server, left, operator, later):
    operator.approve(left)
    server.fault = 503
    approved_calls.send(left["id"])
    server.fault = None
    assert (status_of(left), approved_calls.due().count()) == ("approved", 0)
    later(minutes=1)
    approved_calls.send(left["id"])
    assert server.sent == [HELD]


@pytest.mark.parametrize(
    ("rules", "status"),
    [
        ([THEN_RUN, {"name": "no", "tool": "post__send", "effect": "deny"}], "denied"),
        ([THEN_RUN, {**ASK, "name": "too"}], "cancelled"),
        ([ASK], "cancelled"),
    ],
)
def test_the_worker_judges_it_again(server, left, operator, rules, status):
    operator.approve(left)
    use_rules(*rules)
    approved_calls.send(left["id"])
    assert (status_of(left), told(), server.sent) == (status, [status], [])


def test_an_equal_call_for_that_person_is_refused_meanwhile(left, runtime):
    same, other = (
        runtime.ask(runtime.start(on_behalf_of=name), "post__send", HELD) for name in ("Ana", "bo")
    )
    assert (same["violation"]["code"], left["id"] in same["message"], other["decision"]) == (
        "duplicate",
        True,
        "wait",
    )


def test_it_does_not_outlive_a_cancellation_or_an_erasure(left, runtime, run, operator):
    call = runtime.ask(run, "post__send", {**HELD, "amount": 2})
    operator.post(f"runs/{run}/cancel")
    erasure.erase_run(left["run"], by=COMMAND_LINE)
    assert (status_of(call), status_of(left)) == ("cancelled", "cancelled")


def test_a_restore_asks_about_it_again(left, operator):
    operator.approve(left)
    restores.begin(by=COMMAND_LINE)
    restores.finish(by=COMMAND_LINE)
    assert (status_of(left), approved_calls.due().count()) == ("pending", 0)


def test_it_needs_every_rule_to_say_so_and_visto_to_run_the_tool(server, runtime, run):
    set_policy(allowed_tools=["*"], rules=[{**THEN_RUN, "tool": "*"}, {**ASK, "name": "too"}])
    held = [runtime.ask(run, tool, HELD) for tool in ("post__send", "its_own")]
    runtime.post(f"runs/{run}/finish")
    assert [status_of(call) for call in held] == ["cancelled", "cancelled"]
