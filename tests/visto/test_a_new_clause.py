"""The clause that docs/development.md shows is registered, and the rest of Visto must know what to do."""

import json
import re
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import call_command
from django.utils import translation
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter
from pydantic.dataclasses import dataclass

from agents.models import Call
from agents.upstreams import catalogue
from approvals.gateway import conversations
from approvals.gateway.runs import Caller
from approvals.storage import fast_path
from approvals.tuning.fewer_holds import offers
from policies import files, versions
from policies.agent_policy import AgentPolicy, Rule
from policies.clauses.base import STRICT, Needs
from policies.format.syntax import InvalidFile
from tests.conftest import add_upstream, read, set_policy
from visto.pages import completions
from visto.pages.wording import policy as wording

_GUIDE = (Path(__file__).parents[2] / "docs/development.md").read_text()
_EXAMPLE = {"__name__": __name__}
exec(re.search(r"### Adding a clause.*?```python\n(.*?)```", _GUIDE, re.DOTALL)[1], _EXAMPLE)
Longer = _EXAMPLE["Longer"]

RULE = {"name": "r", "tool": "post_send", "effect": "ask", "longer": {"arg": "text", "than": 3}}
LONG = {"text": "long", "to": "ana"}


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    """Do what its line in the registry would, and read again what is read from that at import."""

    @dataclass(frozen=True, config=STRICT)
    class WiderRule(Rule):
        longer: Longer | None = None

    @dataclass(frozen=True, config=STRICT)
    class WiderPolicy(AgentPolicy):
        rules: tuple[WiderRule, ...] = ()

    monkeypatch.setattr(files, "_adapter", TypeAdapter(WiderPolicy))
    monkeypatch.setattr(files, "SECTIONS", files._sections(WiderPolicy))
    monkeypatch.setattr(completions, "_keys", completions._keys.__wrapped__)
    versions.load.cache_clear()
    yield
    versions.load.cache_clear()


def apply(**changes):
    return set_policy(allowed_tools=["post_send"], approval={"grantable": "1h"}, rules=[RULE | changes])


def test_files_and_the_schema_know_it(monkeypatch):
    document = {"name": "p", "allowed_tools": ["post_send"], "rules": [RULE]}
    policy = files.parse(json.dumps(document))
    assert files.to_document(files.parse(files.to_yaml(policy)))["rules"][0]["longer"] == RULE["longer"]
    misspelt = json.dumps(document).replace("than", "then")
    with pytest.raises(InvalidFile, match="Did you mean than"):
        files.parse(misspelt)
    schema = Draft202012Validator(files.json_schema())
    assert (schema.is_valid(document), schema.is_valid(json.loads(misspelt))) == (True, False)
    monkeypatch.setattr(Longer, "tools_named", lambda self: {"arg": ["post_sent"]})
    with pytest.raises(InvalidFile, match=r"longer\.arg: post_sent is never permitted"):
        files.parse(json.dumps(document))


def test_the_gate_and_a_backtest_go_by_it(runtime, run, tmp_path):
    policy = apply(effect="deny")
    asked = [{"text": "abc"}, LONG, {"text": 5}, {"text": "abc", "Text": "long"}]
    answers = [runtime.ask(run, "post_send", arguments) for arguments in asked]
    assert [answer["decision"] for answer in answers] == ["allow", "deny", "deny", "deny"]
    assert "text has more than 3 characters. Shorten it." in json.dumps(answers[1])
    (tmp_path / "p.json").write_text(policy.current.source)
    printed = StringIO()
    call_command("policy", "backtest", str(tmp_path / "p.json"), "--agent", "bot", "--json", stdout=printed)
    report = json.loads(printed.getvalue())
    assert (report["allow"], report["deny"]) == (1, 3)


def test_a_grant_cannot_vary_its_argument_or_answer_it_against_its_word(runtime, run, operator, monkeypatch):
    apply()
    call = runtime.ask(run, "post_send", LONG)
    assert "asked about text" in operator.approve(call, grant={"for": "1h", "vary": ["text"]}).text
    assert operator.approve(call, grant={"for": "1h", "vary": ["to"]}).status_code == 200
    assert runtime.ask(run, "post_send", LONG | {"to": "bea"})["decision"] == "allow"
    other = runtime.ask(run, "post_send", LONG | {"text": "longer"})
    monkeypatch.setattr(Longer, "can_be_granted", lambda self: False)
    assert "must ask each time" in operator.approve(other, grant={"for": "1h"}).text


def test_no_offer_relaxes_it(runtime, run, admin, monkeypatch):
    monkeypatch.setattr(offers, "FEWEST_APPROVALS", 1)
    policy = apply()
    admin.approve(runtime.ask(run, "post_send", LONG))
    address = f"/admin/policies/{policy.pk}/holds/"
    assert "/holds/draft/" not in admin.browser.get(address).text
    monkeypatch.setattr(Longer, "fixed_arguments", lambda self: ())
    assert "/holds/draft/" in admin.browser.get(address).text


def test_the_gateway_lists_a_tool_that_it_only_sometimes_refuses(runtime):
    upstream = add_upstream(agent=runtime.agent)
    catalogue.note(upstream, {"post_send": {"description": "Sends"}})
    for rule, count in [(RULE, 1), ({"name": "r"}, 0)]:
        set_policy(allowed_tools=["*"], rules=[rule | {"tool": "*", "effect": "deny"}])
        agent = type(runtime.agent).objects.get()
        assert len(catalogue.offered(agent, {})) == count


@pytest.mark.parametrize(
    ("needs", "is_fast", "locks_the_agent", "needs_a_session"),
    [
        (Needs.ARGUMENTS, True, False, False),
        (Needs.RUN_CALLS, False, False, True),
        (Needs.OTHER_RUNS, False, True, False),
    ],
)
def test_what_it_needs_decides_its_way(
    runtime, run, monkeypatch, needs, is_fast, locks_the_agent, needs_a_session
):
    monkeypatch.setattr(Longer, "needs", lambda self: needs)
    apply()
    runtime.ask(run, "post_send", LONG)
    call = Call.objects.get()
    policy = call.run.agent.current_policy
    assert fast_path._needs_only_the_run(policy, "post_send") == is_fast
    assert policy.spans_runs == locks_the_agent
    caller = Caller(call.run.agent_id, "key")
    why = conversations.why_it_needs_a_run(caller, call, is_held=False, upstream_keeps_sessions=False)
    assert bool(why) == needs_a_session


def test_the_pages_describe_it_and_complete_its_keys(runtime, run, admin, monkeypatch):
    policy = apply()
    words = "Asks about post_send if text has more than 3 characters."
    assert words in read(admin.browser.get(f"/admin/policies/{policy.pk}/"))
    approval = runtime.ask(run, "post_send", LONG)["approval"]["id"]
    assert "text has more than 3 characters" in read(admin.browser.get(f"/admin/approvals/{approval}/"))
    keys = completions._keys()
    assert ("longer" in keys["rules"], list(keys["longer"])) == (True, ["arg", "than"])
    monkeypatch.setattr(Longer, "describe", lambda self: [_EXAMPLE["Phrase"]("any tool")])
    with translation.override("es"):
        assert "cualquier herramienta" in wording.rule(files.parse(policy.current.source).rules[0])
