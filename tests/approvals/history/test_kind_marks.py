"""The marks by which `seen` finds a run's calls of a kind."""

from dataclasses import replace
from types import SimpleNamespace

from agents.history import kind_marks
from agents.models import Call, KindMark, KindScan, Vouch
from policies.engine.history import Witness
from policies.engine.kinds import BUILT_IN, Kind, OfKind
from policies.engine.patterns import ToolSet
from tests.approvals.history.conftest import new_call, start, store
from tests.conftest import set_policy

CURL = SimpleNamespace(
    tool=["sh"],
    tools=ToolSet(["sh"]),
    clauses={"when": "the agent is bot, and the line is curl"},
    includes=lambda call: (call.agent, call.arguments) == ("bot", {"line": "curl"}),
)
FETCHES = OfKind(Kind("fetches", [CURL], "digest"), "bot", ())
READS = OfKind(BUILT_IN["read_only"], "bot", {"get"})


def marks(run):
    return sorted(KindMark.objects.filter(run=run).values_list("number", flat=True))


def test_the_latest_are_the_runs_other_calls_that_may_have_run_and_nobody_vouched_for(bot, monkeypatch):
    monkeypatch.setattr(kind_marks, "_MARKS_A_PAGE", 2)
    run = start(bot)
    assert kind_marks.is_of(store(start(bot), "get"), READS)
    store(run, "pay")
    plain, vouched, for_another_rule, settled = (store(run, "get", status="failed") for _ in range(4))
    own = store(run, "get", status="running")
    Vouch.objects.bulk_create([Vouch(call=vouched, key="k"), Vouch(call=for_another_rule, key="other")])
    assert kind_marks.is_of(settled, READS)
    Call.objects.filter(pk=settled.pk).update(did_not_run=True)
    expected = [Witness(call.number, "get", str(call.pk)) for call in (for_another_rule, plain)]
    assert kind_marks.latest(own, replace(READS, trust_key="k"), 9) == expected


def test_a_call_is_of_a_kind_only_by_its_own_mark(bot):
    run = start(bot)
    assert kind_marks.is_of(store(start(bot), "get"), READS)
    pay, get = store(run, "pay"), store(run, "get")
    store(run, "get", status="denied"), store(run, "get", status="failed", did_not_run=True)
    asked = [(get, READS), (pay, READS), (get, FETCHES)]
    assert [kind_marks.is_of(*each) for each in asked] == [True, False, False]
    assert marks(run) == [2]


def test_a_call_that_ran_as_it_was_asked_goes_by_its_arguments(runtime, run):
    set_policy(allowed_tools=["*"], audit_allowed=True)
    for line in ("ls", "curl"):
        runtime.use(run, "sh", {"line": line})
    assert [kind_marks.is_of(call, FETCHES) for call in Call.objects.all()] == [False, True]


def test_keeping_up_marks_calls_as_a_rule_would(bot, monkeypatch):
    monkeypatch.setattr(kind_marks, "CALLS_BETWEEN_SCANS", 4)
    run = start(bot)
    store(run, "get"), store(run, "sh", {"line": "ls"}), store(run, "sh", {"line": "curl"})
    kind_marks.keep_up(new_call(run), SimpleNamespace(kinds_looked_for=[READS.kind, FETCHES.kind]), {"get"})
    assert marks(run) == [1, 3]


def test_looking_again_forgets_one_call_and_skips_none(bot):
    run, another = start(bot), start(bot)
    first = store(run, "sh", {"line": "curl"})
    kind_marks.is_of(first, FETCHES)
    _second, third, last = (store(run, "get") for _ in range(3))
    theirs = [store(another, "get") for _ in range(3)][-1]
    for call in (third, last, theirs):
        kind_marks.is_of(call, READS)
        Vouch.objects.create(call=call, key="k")
    kind_marks.look_again(third)
    scans = {(run.pk, "digest", 1), (run.pk, "read_only", 2), (another.pk, "read_only", 3)}
    assert set(KindScan.objects.values_list("run", "kind", "up_to")) == scans
    assert (marks(run), marks(another)) == ([1, 2, 4], [1, 2, 3])
    assert {vouch.call for vouch in Vouch.objects.all()} == {last, theirs}
    assert kind_marks.is_of(third, READS)
