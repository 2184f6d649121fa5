"""A marker goes in under a redacted name, recurs everywhere, and comes out only where docs/reference/policies.md says."""

import json
import logging
from importlib import import_module
from io import StringIO
from pathlib import Path
from urllib.parse import urlencode

import pytest
from django.apps import apps
from django.core.management import call_command

from agents import masking
from agents.hosted import registry
from agents.models import Call, MaskedValue, Run
from agents.planning import Plan, Proposal
from agents.tools import Tool
from approvals.hosted import runner
from approvals.upkeep import erasure, sweeper
from policies.engine.redaction import MASK, MOST_VALUES
from tests.approvals.notifications.conftest import add_channel, work
from tests.conftest import Person, Runtime, add_agent, entries, set_policy
from tests.visto.crawling import Page, Visitor, addresses
from visto_core.actors import COMMAND_LINE

MARKER = "4111x9z7"
POLICY = {
    "allowed_tools": ["charge", "note"],
    "human_approval_required": ["pay"],
    "redact": ["card"],
    "max_iterations": 1000,
    "approval": {"quorum": 2},
    "summaries": {"pay": "Pay with {card}, for {memo}"},
    "schemas": {
        "pay": {"additionalProperties": False, "properties": {"card": {}, "memo": {}, "n": {"minimum": 0}}}
    },
    "rules": [{"name": "odd", "tool": "note", "when": "has(args.x) && args.x[args.memo]", "effect": "deny"}],
}
ECHO = {"memo": f"card {MARKER} again"}


def drive(runtime, operator, second, later):
    """Yields what people are answered on the way."""
    said, labels = f"about {MARKER}", {"ref": MARKER}
    run = runtime.start(input=said, labels=labels, external_id=said, on_behalf_of=said)
    runtime.use(run, "charge", {"card": MARKER}, result={"receipt": said, "json": json.dumps([MARKER])})
    assert runtime.post(f"runs/{run}/messages", id=said, text=said).status_code == 201
    runtime.report(runtime.ask(run, "note", ECHO, id=said, reason=said), error=said, arguments={"to": said})
    assert runtime.ask(run, "nope", ECHO)["decision"] == "deny"
    assert runtime.ask(run, "note", {"memo": MARKER, "x": {}})["violation"]["code"] == "rule_error"
    assert runtime.ask(run, "pay", {MARKER[:4]: 1, **ECHO})["violation"]["code"] == "invalid_arguments"
    held = [runtime.ask(run, "pay", {**ECHO, "n": n}, reason=said) for n in range(5)]
    lost = [runtime.ask(run, "note", {**ECHO, "n": n}) for n in range(2)]
    yield operator.approve(held[0], comment=said)
    yield operator.approve(held[1], comment=said)
    yield second.approve(held[1], comment=said)
    runtime.report(runtime.ask_again(held[1]), result=said)
    yield operator.reject(held[2], comment=said)
    yield (refused := operator.approve(held[3], arguments={"memo": f"card {MASK} again", "n": -1}))
    yield (edited := operator.approve(held[3], arguments={"memo": said, "n": 9}, comment=said))
    assert (refused.status_code, edited.status_code) == (422, 200)
    yield second.approve(held[3], digest=edited.json()["digest"], comment=said)
    later(hours=1)
    sweeper.sweep()
    yield operator.browser.post(
        f"/admin/unknown/{lost[0]['id']}/settle/", {"ran": "yes", "note": said}, follow=True
    )

    set_policy(**{**POLICY, "approval": {"grantable": "8h"}})
    yield operator.approve(runtime.ask(run, "pay", {**ECHO, "card": MARKER}), grant={"for": "8h"})
    runtime.use(run, "pay", {**ECHO, "card": MARKER})
    yield operator.reject(runtime.ask(run, "pay", ECHO), comment=said, final=True)
    assert runtime.ask(run, "pay", ECHO)["decision"] == "deny"

    set_policy(**POLICY, mode="observe")
    for ending in ({"final_output": said}, {"error": said}):
        closed = runtime.start(input=said, labels={"ref": f"{MARKER} {ending}"})
        # Here the marker stands under its name only in a result.
        runtime.use(closed, "charge", result=json.dumps({"Card": MARKER}))
        assert runtime.use(closed, "nope", ECHO)["observed"]
        runtime.post(f"runs/{closed}/finish", **ending)
    set_policy(**POLICY)


def crash_a_hosted_run(monkeypatch):
    def planner(query, steps):
        if steps:
            raise KeyError(steps[0].arguments)
        return Plan((Proposal("charge", {"card": MARKER}, reason=query),))

    monkeypatch.setattr(registry, "programs", {})
    registry.register("crashing", planner, [Tool("charge", lambda card: int(card), "", {})])
    hosted = Runtime(add_agent("hosted", set_policy(**POLICY), program="crashing"))
    runner.advance(hosted.start(input=f"Charge {MARKER}"))


def import_a_run(tmp_path):
    call = {"id": "1", "function": {"name": "charge", "arguments": json.dumps({"card": MARKER})}}
    messages = [
        {"role": "user", "content": MARKER},
        {"role": "assistant", "content": MARKER, "tool_calls": [call]},
    ]
    (tmp_path / "run.json").write_text(json.dumps(messages))
    call_command("run", "import", tmp_path / "run.json", "--agent", "bot", "--label", f"ref={MARKER}!")


def crawl(visitor, paths):
    """Every address by every method, and every link and form that those lead to."""
    waiting, seen = [(method, path, None, True) for path in paths for method in ("GET", "POST")], set()
    while waiting:
        method, path, body, goes_on = waiting.pop()
        if (key := (method, path, str(body))) in seen:
            continue
        seen.add(key)
        reply = visitor.knock(method, path, body)
        yield method, path, reply
        if reply.status == 200 and goes_on:
            page = Page(path, reply.text)
            waiting += [("GET", link, None, False) for link in page.links if link not in paths]
            for how, action, values in page.submissions():
                waiting.append(
                    (how, action, values, False)
                    if how == "POST"
                    else (how, f"{action.partition('?')[0]}?{urlencode(values)}", None, False)
                )


@pytest.mark.slow
@pytest.mark.crawl
def test_a_marker_under_a_redacted_name_reaches_nobody(
    runtime,
    outsider,
    operator,
    auditor,
    admin,
    receiver,
    mailoutbox,
    caplog,
    capsys,
    later,
    monkeypatch,
    tmp_path,
):
    caplog.set_level(logging.DEBUG)
    set_policy(**POLICY)
    for kind, target in [("email", ""), ("webhook", "http://"), ("apprise", "json://")]:
        add_channel(kind, target and target + receiver.address, name=kind)
    out = {
        f"answer {n}": answer.text
        for n, answer in enumerate(drive(runtime, operator, Person("bea", "operator"), later))
    }
    crash_a_hosted_run(monkeypatch)
    import_a_run(tmp_path)
    work()
    out |= {
        "mail": str([(mail.subject, mail.body) for mail in mailoutbox]),
        "hooks": str(receiver.got),
    }
    (tmp_path / "policy.json").write_text(json.dumps({"name": "main", **POLICY}))
    for command in [
        "audit export --format csv",
        "audit export --format jsonl",
        "findings --agent bot --json",
        "evaluate --agent bot --max-iterations 99",
        f"policy backtest {tmp_path}/policy.json --agent bot --json",
    ]:
        call_command(*command.split(), stdout=(printed := StringIO()))
        out[command] = printed.getvalue()

    everywhere, admins = [path for paths in addresses().values() for path in paths], Visitor(admin)
    paths = {
        path
        for path in everywhere
        if any(admins.knock(method, path).status not in (404, 405) for method in ("GET", "POST"))
    }
    for who, caller in {
        "admin": admin,
        "operator": operator,
        "auditor": auditor,
        "other": outsider,
        "nobody": None,
    }.items():
        for method, path, reply in crawl(Visitor(caller), paths):
            out[f"{who} {method} {path}"] = out.get(f"{who} {method} {path}", "") + reply.text
    out["log"] = caplog.text + "".join(capsys.readouterr())

    leaks = {place for place, text in out.items() if MARKER in text}
    reveals = {
        place for place in leaks if place.endswith("/reveal/") and place.startswith(("admin", "operator"))
    }
    assert leaks - reveals == set()
    # The crawl does reach the marker, and it is masked where it would have stood.
    assert reveals
    assert MARKER in runtime.get(f"runs/{Run.objects.earliest('created_at').id}").text
    masked = {place for place, text in out.items() if MASK in text}
    agent_page = f"auditor GET /admin/agents/{runtime.agent.pk}/"
    assert {
        "mail",
        "hooks",
        "log",
        "audit export --format csv",
        "auditor POST /admin/audit/export/",
        agent_page,
    } <= masked


def test_a_name_that_is_redacted_later_is_masked_in_old_runs_and_stays_so(runtime, run, auditor):
    runtime.use(run, "search", {"CONTRASEÑA": MARKER})
    runtime.use(run, "search", ECHO)
    set_policy(allowed_tools=["*"], redact=["contraseña"])
    assert MARKER not in auditor.get(f"runs/{run}").text
    runtime.use(run, "search")
    set_policy(allowed_tools=["*"])
    assert MARKER not in auditor.get(f"runs/{run}").text


@pytest.mark.parametrize("others", [MOST_VALUES - 1, MOST_VALUES + 5])
def test_a_value_that_comes_after_many_others_is_masked(runtime, run, operator, auditor, others):
    set_policy(**POLICY | {"schemas": {}})
    runtime.use(run, "note", result=[{"card": f"other-{n}"} for n in range(others)])
    runtime.use(run, "note", result={"card": MARKER})
    runtime.ask(run, "pay", {**ECHO, MARKER: int(MARKER[:4]), "memo": "no secret"})
    approval = operator.get("approvals").json()["results"][0]["id"]
    pages = [f"/admin/approvals/{approval}/", f"/admin/runs/{run}/", "/admin/approvals/"]
    answers = [operator.get("approvals"), auditor.get(f"runs/{run}"), *map(operator.browser.get, pages)]
    assert {answer.status_code for answer in answers} == {200}
    shown = "".join(answer.text for answer in answers) + entries("policy.violation")[-1].payload
    assert (MARKER in shown, "no secret" in shown) == (False, others < MOST_VALUES)


def test_a_run_whose_values_were_cut_off_at_200_is_read_again(runtime, run, auditor):
    set_policy(**POLICY)
    runtime.use(run, "note", result=[{"card": f"other-{n}"} for n in range(200)])
    runtime.use(run, "note", ECHO, result={"card": MARKER})
    MaskedValue.objects.filter(value=MARKER).delete()
    assert MARKER in auditor.get(f"runs/{run}").text
    (migration,) = Path("agents/migrations").glob("*_more_masked_values.py")
    import_module(f"agents.migrations.{migration.stem}").forget(apps, None)
    assert MARKER not in auditor.get(f"runs/{run}").text


def test_a_value_that_is_a_key_is_masked_and_outlasts_an_edit(runtime, run, operator):
    set_policy(**POLICY | {"schemas": {}})
    arguments = {"card": [MARKER, "second"], "shares": {MARKER: 1, "second": 2, f"{MASK} #1": 3}}
    call = runtime.ask(run, "pay", arguments)
    (shown,) = operator.get("approvals").json()["results"]
    shares = shown["arguments"]["shares"]
    assert (sorted(shares.values()), MARKER in json.dumps(shown)) == ([1, 2, 3], False)
    assert operator.approve(call, arguments={"shares": {f"{MASK} #9": 1}}).status_code in (400, 422)
    doubled = {key: 2 * share for key, share in shares.items()}
    assert operator.approve(call, arguments={"card": MASK, "shares": doubled}).status_code == 200
    assert Call.objects.get().arguments["shares"] == {MARKER: 2, "second": 4, f"{MASK} #1": 6}


def test_a_value_that_an_edit_replaced_stays_masked(runtime, run, operator):
    set_policy(**POLICY)
    call = runtime.ask(run, "pay", {"card": "first one"})
    once = operator.approve(call, arguments={"card": MARKER, **ECHO}).json()
    twice = operator.approve(
        call, digest=once["digest"], arguments={**once["arguments"], "card": "third one"}
    )
    assert (twice.status_code, MARKER in twice.text) == (200, False)
    assert Call.objects.get().arguments == {"card": "third one", **ECHO}


@pytest.mark.parametrize("number", [41119977, 4111.25])
def test_a_number_is_masked_where_it_recurs(runtime, run, auditor, number):
    set_policy(**POLICY)
    runtime.use(run, "charge", {"card": number, "again": number}, result=f"It was {number}")
    assert str(number) not in auditor.get(f"runs/{run}").text


def test_redacting_a_name_that_visto_uses_too_leaves_its_records_readable(runtime, run, auditor):
    set_policy(redact=["code", "message", "status"])
    runtime.ask(run, "nope", {"code": "tool_not_allowed", "status": "denied"})
    (call,) = auditor.get(f"runs/{run}").json()["trajectory"]
    assert (call["status"], call["violation"]["code"], call["arguments"]["code"]) == (
        "denied",
        "tool_not_allowed",
        MASK,
    )
    assert "is not allowed" in entries("policy.violation")[0].data["message"]


def test_a_masked_copy_cannot_be_saved_and_erasing_takes_the_values_too(runtime, run, admin):
    set_policy(**POLICY)
    runtime.use(run, "charge", {"card": MARKER})
    (shown,) = masking.shown(Call.objects.all(), to=admin.actor)
    for row in (shown, shown.run):
        with pytest.raises(TypeError, match="for showing"):
            row.save()
    assert (MaskedValue.objects.count(), MaskedValue.objects.visible_to(admin.actor).count()) == (1, 0)
    runtime.post(f"runs/{run}/finish")
    erasure.erase_run(run, by=COMMAND_LINE)
    assert not MaskedValue.objects.exists()


@pytest.mark.parametrize(
    "result", ['Read this: "card": "mallory@example.com"', {"number": "mallory@example.com"}]
)
def test_what_an_agent_reads_does_not_hide_a_payee_by_the_way(runtime, run, operator, result):
    set_policy(**POLICY | {"redact": ["card", "card.number"]})
    runtime.use(run, "note", result=result)
    runtime.ask(run, "pay", {"memo": "mallory@example.com"})
    assert "mallory@example.com" in operator.get("approvals").text


@pytest.mark.parametrize(
    "result", ['{"user": {"Card": [{"number": "4111-2222"}]}}', {"card.number": "4111-2222"}]
)
def test_a_dotted_name_learns_from_results_by_its_whole_path(runtime, run, operator, result):
    set_policy(**POLICY | {"redact": ["card.number"]})
    runtime.use(run, "note", result=result)
    runtime.use(run, "note", result={"flight": {"number": "IB3166"}})
    runtime.ask(run, "pay", {"memo": "4111-2222 for IB3166"})
    assert "[redacted] for IB3166" in operator.get("approvals").text


@pytest.mark.parametrize(
    ("arguments", "warns"), [({"card": MARKER}, False), ({"card": MARKER, **ECHO}, True)]
)
def test_the_approver_is_warned_when_a_repeat_hides_another_argument(
    runtime, run, operator, arguments, warns
):
    set_policy(**POLICY)
    approval = runtime.ask(run, "pay", arguments)["approval"]["id"]
    assert ("repeats a redacted value" in operator.browser.get(f"/admin/approvals/{approval}/").text) is warns


def test_a_condition_that_fails_quotes_no_value_however_long_but_names_a_missing_argument(runtime, run):
    set_policy(**POLICY)
    said = runtime.ask(run, "note", {"memo": MARKER * 50, "card": MARKER * 50, "x": {}})["message"]
    assert (said.startswith("Rule odd could not be evaluated"), MARKER in said) == (True, False)
    assert 'Key not found in map : "memo"' in runtime.ask(run, "note", {"x": {}})["message"]
