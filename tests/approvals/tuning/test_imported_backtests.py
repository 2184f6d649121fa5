"""A backtest of imported runs uses what their files know, and claims no more."""

import json

import pytest
from django.core.management import CommandError
from django.template.loader import render_to_string

from agents.models import Call, Run
from agents.recorded.times import moment
from tests.agents.recorded.spans.writing import EPOCH, asks, chat, otlp, tool

DAY = 86_400
CALL = "call_Zk3v9QpLm2Xw7Rtb"
SESSION = {"gen_ai.conversation.id": "s"}


@pytest.fixture
def load(visto, tmp_path):
    def run(content):
        (tmp_path / "runs.json").write_text(json.dumps(content))
        return visto("run", "import", tmp_path / "runs.json", "--agent", "a")

    return run


@pytest.fixture
def backtest(visto, tmp_path):
    def run(*flags, **clauses):
        rule = {"name": "r", "tool": "pay", "effect": "ask", **clauses}
        (tmp_path / "p.json").write_text(json.dumps({"name": "p", "allowed_tools": ["*"], "rules": [rule]}))
        return visto("policy", "backtest", tmp_path / "p.json", "--agent", "a", *flags)

    return run


def payments(key="messages", *, times):
    """Three conversations on the days 0, 0 and 3, which each pay 60."""
    records = []
    for number, second in enumerate([0, 60, 3 * DAY]):
        call = {"id": "a", "function": {"name": "pay", "arguments": '{"n": 60}'}}
        asked = {"role": "user", "content": f"Pay {number}", "timestamp": EPOCH + second if times else None}
        paid = {"role": "tool", "tool_call_id": "a", "content": "Paid"}
        trial = {"task_id": 1, "trial": number} if key == "traj" else {}
        records.append({key: [asked, {"role": "assistant", "tool_calls": [call]}, paid], **trial})
    return records


def test_limits_across_runs_hold_among_imported_runs(load, backtest):
    load(payments(times=True))
    assert backtest("--json", total={"of": "n", "over": 100, "within": "1d"})["ask"] == 1
    assert backtest("--json", once={})["ask"] == 2
    assert backtest("--json")["approvals_per_day"]["after"] == 0.75


@pytest.mark.parametrize("records", [payments("traj", times=True), payments(times=False)])
def test_trials_and_runs_with_no_times_stand_alone(load, backtest, records):
    load(records)
    assert backtest("--json", once={})["allow"] == 3


@pytest.mark.parametrize("times", [True, False])
def test_a_rule_on_the_clock_judges_only_runs_with_times(load, backtest, times):
    load(payments(times=times))
    assert backtest("--json", when="now.getHours() > 17")["runs_not_judged"] == (0 if times else 3)
    assert backtest("--json", when="tool == 'now'")["runs_not_judged"] == 0


def test_runs_with_no_times_give_no_approvals_a_day(load, backtest):
    load(payments(times=False))
    assert backtest("--json")["approvals_per_day"]["after"] is None
    assert "Approvals a day: no data" in backtest()
    page = render_to_string("visto/tuning/parts/backtest.html", {"report": backtest("--json")})
    assert "Approvals a day: no data" in page
    assert "as recorded" not in page


@pytest.mark.parametrize(
    "later", [tool(1, "pay", {"n": 9}, CALL), chat(1, output=[asks((CALL, "pay", {"n": 9}))])]
)
def test_a_rule_on_arguments_judges_a_trace_once_an_export_has_them(load, backtest, later):
    def figures(**clauses):
        report = backtest("--json", **clauses)
        return report["runs_not_judged"], report["ask"]

    load(otlp(tool(1, "pay", None, CALL)))
    assert figures(when="has(args.n) && args.n > 5") == (1, 0)
    assert figures(after={"tool": "check"}) == (0, 1)
    for export in (later, tool(1, "pay", None, CALL)):
        load(otlp(export))
        assert figures(when="has(args.n) && args.n > 5") == (0, 1)
        assert Call.objects.values_list("status", "result_json").get() == ("succeeded", '"ok"')
        assert "arguments" not in Run.objects.get().labels


def test_a_session_that_gains_a_call_with_no_arguments_says_so(load):
    load(otlp(tool(1, "pay", {"n": 9}, more=SESSION)))
    load(otlp(tool(2, "pay", more=SESSION, trace=2)))
    assert Run.objects.get().labels["arguments"] == "not recorded"


def test_exports_of_different_times_add_their_tokens_once(load):
    spans = {number: chat(number, more=SESSION, trace=number) for number in (1, 2, 3)}
    for numbers, tokens in [([2], 100), ([3], 200), ([3], 200), ([1], 300), ([1, 2, 3], 300)]:
        load(otlp(*(spans[number] for number in numbers)))
        assert Run.objects.get().tokens == tokens


def test_unix_time_may_be_written_as_text():
    assert moment(f"{EPOCH}.5") == moment(f"{EPOCH}500") == moment(EPOCH + 0.5)
    assert moment("2025013116") is None


def test_a_markdown_fence_is_named(visto, tmp_path):
    (tmp_path / "runs.json").write_text("```json\n[]\n```\n")
    with pytest.raises(CommandError, match="Markdown fence"):
        visto("run", "import", tmp_path / "runs.json", "--agent", "a")
