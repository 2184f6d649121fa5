"""Hosted agents against a local server that speaks the OpenAI protocol, and serves an HTTP tool too."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from agents.evaluation import service
from agents.evaluation.cases import Case
from agents.hosted import programs
from agents.models import Agent, ModelSetup, Run
from approvals import decisions, runs
from approvals.hosted import runner
from approvals.models import Approval
from tests.conftest import entries, set_baseline, set_policy

SILENCE, DRIP, FLOOD = "silence", "drip", "flood"


class Endpoints(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.tool_script, self.asked, self.posted = [], [], [], []
        self.headers = {"retry-after-ms": "1"}
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["content-length"])), self.server
        if self.path == "/tool":
            server.posted.append((dict(self.headers), body))
            step = server.tool_script.pop(0) if server.tool_script else {"ok": True}
        else:
            server.asked.append({**json.loads(body), "key": self.headers["authorization"]})
            server.last = self
            step = server.script.pop(0)
        if step == SILENCE:
            server.closing.wait()
            return
        self.send_response(step if isinstance(step, int) else 200)
        self.send_header("content-type", "application/json")
        for name, value in server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            while step in (DRIP, FLOOD) and not server.closing.wait(0.02 * (step == DRIP)):
                self.wfile.write(b" " if step == DRIP else "ñ".encode() * 30_000)
            self.wfile.write(step if isinstance(step, bytes) else json.dumps(step).encode())

    def log_message(self, *args):
        pass


def says(*calls, text=None):
    """Every call has the same id, as with some models."""
    asked = [
        {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}
        for name, arguments in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": asked or None}
    return {
        "choices": [{"index": 0, "message": message}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
    }


@pytest.fixture
def server():
    with Endpoints() as endpoints:
        threading.Thread(target=endpoints.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield endpoints
        endpoints.closing.set()
        endpoints.shutdown()


@pytest.fixture
def define(server, admin, monkeypatch):
    """Defines the agent as an admin does, in the pages, and returns a function that starts a run."""
    monkeypatch.setenv("LOCAL_API_KEY", "sk-local\n")

    def define(*, tools=("calculate", "pay"), tool=None, **limits):
        policy = set_policy(allowed_tools=["*"], human_approval_required=["pay"], **limits)
        form = {"name": "pay", "description": "Pay", "url": f"{server.url}/tool", "cost_usd": 0, "timeout": 1}
        server.secret = re.search(
            r"whsec_[\w+/=]+", admin.browser.post("/admin/tools/add/", form | (tool or {})).text
        )[0]
        address = admin.browser.post(
            "/admin/agents/add/", {"name": "ai", "policy": policy.pk, "program": "model"}
        ).url
        form = {
            "system_prompt": "Be brief.",
            "base_url": server.url,
            "model": "m",
            "key_variable": "LOCAL_API_KEY",
        }
        saved = admin.browser.post(
            address, form | {"input_price": 10, "output_price": 100, "timeout": 1, "tools": tools}
        )
        assert saved.status_code == 302
        return runs.start(by=Agent.objects.get(name="ai").actor, input="Pay the bill")[0]

    return define


def work(run):
    runner.advance(run.id)
    run.refresh_from_db()
    return run


def approve(operator, **edit):
    approval = Approval.objects.filter(status="pending").earliest("created_at")
    decisions.approve(approval.id, by=operator.actor, digest=approval.call.public_digest, **edit)


def told(server):
    return [message["content"] for message in server.asked[-1]["messages"] if message["role"] == "tool"]


def test_a_mixed_turn_pauses_and_resumes_without_asking_the_model_again(server, define, operator):
    server.script = [
        says(("calculate", '{"expression": "2+2"}'), ("pay", '{"n": 1}'), ("pay", '{"n": 2}')),
        says(text="Done"),
    ]
    run = work(define())
    approve(operator, arguments={"n": 5})
    assert (work(run).status, len(server.asked), len(server.posted)) == ("waiting", 1, 1)
    decisions.reject(Approval.objects.get(status="pending").id, by=operator.actor, comment="Twice")
    assert (work(run).status, run.final_output, len(server.asked)) == ("completed", "Done", 2)
    four, edited, rejected = told(server)
    assert (four, "changed the arguments" in edited, rejected.endswith("Twice")) == ("4", True, True)
    assert (str(run.cost_usd), run.tokens, server.asked[0]["key"]) == ("0.041000000", 2200, "Bearer sk-local")
    assert len({message.get("tool_call_id") for message in server.asked[1]["messages"][3:]}) == 3

    ((headers, body),) = server.posted
    assert Webhook(server.secret).verify(body, headers)["arguments"] == {"n": 5}
    assert headers["idempotency-key"] == str(run.calls.get(number=2).id)


def test_malformed_calls_are_refused_and_the_model_is_told(server, define):
    server.script = [
        says(
            ("pay", '{"n": '),
            ("pay", "[1]"),
            ("pay", '{"n": 1, "n": 2}'),
            ("no such", "{}"),
            ("pay", '{"n": 0.1234567890123456789}'),
        ),
        says(text="Sorry"),
    ]
    assert work(define()).status == "completed"
    assert [entry.code for entry in entries("policy.violation")] == ["invalid_arguments"] * 5
    assert ["not a JSON object" in text for text in told(server)] == [True] * 5
    assert (server.posted, Approval.objects.count()) == ([], 0)


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"max_cost_usd": "0.021"}, "max_cost"),
        ({"max_cost_usd_per_day": "0.021"}, "max_cost"),
        ({"max_tokens": 1100}, "max_tokens"),
    ],
)
def test_the_budget_is_checked_before_each_model_request(server, define, limit, code):
    server.script = [says(("calculate", '{"expression": "1"}'))] * 2
    run = work(define(**limit))
    assert (run.status, len(server.asked), run.calls.get().status) == ("blocked", 1, "succeeded")
    assert [entry.code for entry in entries("policy.violation")] == [code]


@pytest.mark.parametrize(
    ("answer", "status"),
    [*((each, "unknown") for each in (SILENCE, DRIP, 500, 303, 408, 409)), (307, "failed"), (422, "failed")],
)
def test_an_endpoint_that_may_have_acted_is_not_called_again(server, define, operator, answer, status):
    server.script, server.tool_script = [says(("pay", "{}")), says(text="Done")], [answer]
    run = work(define())
    approve(operator)
    assert (work(run).calls.get().status, len(server.posted)) == (status, 1)
    if status == "unknown":
        decisions.settle(run.calls.get().id, by=operator.actor, ran=True, note="It is in the ledger")
        assert (work(run).status, told(server)) == ("completed", ["It is in the ledger"])


def test_an_idempotent_endpoint_is_retried_with_one_key(server, define, operator):
    server.script, server.tool_script = [says(("pay", "{}")), says(text="Done")], [503]
    run = work(define(tool={"idempotent": "on"}))
    approve(operator)
    assert work(run).status == "completed"
    assert [headers["idempotency-key"] for headers, _ in server.posted] == [str(run.calls.get().id)] * 2


def test_the_manuals_entry_point_gives_a_tool(server, define, tmp_path, monkeypatch, request):
    page = Path("docs/guides/connecting/hosted-agents.md").read_text()
    (tmp_path / "my_tools.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    points = re.search(r'```toml\n\[project.entry-points."(.*?)"\]\n(.*?)```', page, re.S)
    (info := tmp_path / "my_tools-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-tools\nVersion: 1")
    (info / "entry_points.txt").write_text(f"[{points[1]}]\n" + points[2].replace('"', ""))
    monkeypatch.syspath_prepend(tmp_path)
    programs._installed.cache_clear()
    request.addfinalizer(programs._installed.cache_clear)
    server.script = [says(("add_vat", '{"net": 100}')), says(text="121")]
    assert work(define(tools=["add_vat"])).calls.get().result == 121
    assert server.asked[0]["tools"][0]["function"]["parameters"]["required"] == ["net"]


def test_reported_usage_counts_once_against_the_budgets(runtime, run):
    set_policy(allowed_tools=["search"], max_cost_usd_per_day=1)
    for _ in range(2):
        totals = runtime.post(f"runs/{run}/usage", id="m1", cost_usd="0.95", tokens=10).json()
    assert totals == {"cost_usd": "0.95", "tokens": 10}
    assert runtime.ask(runtime.start(), "search", cost_usd="0.06")["violation"]["code"] == "max_cost"


@pytest.mark.parametrize("wrong", [{"name": "calculate"}, {"parameters": '{"typ": "object"}'}])
def test_a_tool_with_a_taken_name_or_a_bad_schema_is_refused_by_field(admin, wrong):
    form = {"name": "pay", "description": "Pay", "url": "http://127.0.0.1/", "cost_usd": 0, "timeout": 1}
    assert admin.browser.post("/admin/tools/add/", form | wrong).context["form"].errors.keys() == wrong.keys()
    assert entries("tool.added") == []


def stopped(reason, *calls):
    answer = says(*calls, text="The first half")
    answer["choices"][0]["finish_reason"] = reason
    return answer


@pytest.mark.parametrize(
    ("answer", "said", "tokens"),
    [
        (stopped("length"), "finish_reason: length", 1100),
        (stopped("length", ("calculate", '{"expression": "1"}')), "finish_reason: length", 1100),
        (stopped("model_length"), "finish_reason: model_length", 1100),
        (stopped("tool_calls"), "gave no call", 1100),
        (stopped("content_filter"), "finish_reason: content_filter", 1100),
        (stopped("content_filter: SAFETY"), "content filter", 1100),
        (stopped("function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL", 1100),
        ({"choices": [{"finish_reason": "function_call_filter: OTHER"}]}, "discarded the model's call", 0),
        (stopped("recitation"), "finish_reason: recitation", 1100),
        (stopped("function_call"), "gave no call", 1100),
        (says(), "no text and no call", 1100),
        (says(text=" \n"), "no text and no call", 1100),
        ({"error": {"message": "No credit for sk-local", "code": 402}}, "No credit for [key]", 0),
        ({**says(text="Half"), "error": "Upstream is down"}, "Upstream is down", 1100),
        ({"choices": [{"error": {"message": "Overloaded"}, "finish_reason": "error"}]}, "Overloaded", 0),
        (401, "HTTP 401", 0),
        (b"<html>", "Check its URL", 0),
        ({"choices": "none"}, "Check its URL", 0),
        (FLOOD, "larger than 8,000,000 bytes", 0),
    ],
)
def test_a_model_that_did_not_finish_fails_the_run_with_its_reason(server, define, answer, said, tokens):
    server.script = [answer]
    run = define()
    ModelSetup.objects.update(timeout=60)
    assert (work(run).status, run.final_output, run.tokens, run.iterations) == ("failed", "", tokens, 0)
    assert said in run.error
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    ("usage", "tokens", "cost"),
    [
        ({"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1500}, 1500, "0.060"),
        (
            {
                "prompt_tokens": 1000,
                "completion_tokens": 500,
                "total_tokens": 1500,
                "completion_tokens_details": {"reasoning_tokens": 400},
            },
            1500,
            "0.060",
        ),
        ({"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 0}, 1100, "0.020"),
        ({"prompt_tokens": 1000, "total_tokens": 1100}, 1100, "0.020"),
    ],
)
def test_reasoning_tokens_are_counted_once(server, define, usage, tokens, cost):
    server.script = [{**says(text="Done"), "usage": usage}]
    run = work(define())
    assert (run.status, run.tokens, f"{run.cost_usd:.3f}") == ("completed", tokens, cost)


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_an_azure_endpoint_keeps_its_query(server, define, ending):
    server.script, run = [says(text="Done")], define()
    ModelSetup.objects.update(base_url=f"{server.url}/openai/deployments/m{ending}?api-version=2024-10-21")
    assert work(run).status == "completed"
    assert server.last.path == "/openai/deployments/m/chat/completions?api-version=2024-10-21"
    assert server.last.headers["api-key"] == "sk-local"


def test_an_answer_that_is_cut_for_its_size_still_succeeds(server, define):
    server.script, server.tool_script = [says(("pay", "{}")), says(text="Done")], [FLOOD]
    run = define(tool={"timeout": 60})
    set_policy(allowed_tools=["*"])
    assert work(run).calls.get().result == "ñ" * 1_000_000 + " [cut]"


@pytest.mark.parametrize(
    "limit",
    [{"max_tokens": 1500}, {"max_cost_usd": "0.03"}, {"max_cost_usd_per_day": "0.03"}, {"max_iterations": 1}],
)
def test_an_evaluation_has_the_limits_of_a_live_run(server, define, admin, limit):
    server.script = [says(("calculate", '{"expression": "1"}'))] * 30
    live = work(define(**limit))
    requests = len(server.asked)
    service.run_cases(Agent.objects.get(), [Case("Pay the bill")], by=admin.actor)
    evaluated = Run.objects.get(origin="evaluation")
    assert (requests, len(server.asked)) == (2, 4)
    for field in ("status", "error", "tokens", "cost_usd", "iterations"):
        assert getattr(evaluated, field) == getattr(live, field)


def test_an_evaluation_under_a_policy_that_only_observes_still_ends(server, define, admin):
    server.script = [says(("calculate", '{"expression": "1"}'))] * 30
    define(mode="observe", max_iterations=2)
    (record,) = service.run_cases(Agent.objects.get(), [Case("Pay the bill")], by=admin.actor)
    assert (record.status, len(server.asked)) == ("blocked", 3)


def test_a_new_model_has_no_price_until_somebody_gives_one(admin):
    agent = Agent.objects.create(name="priced", policy=set_policy(), program="model")
    form = admin.browser.get(f"/admin/agents/{agent.pk}/model/").context["form"]
    prices = [form["input_price"], form["output_price"]]
    assert [(each.value(), each.field.required) for each in prices] == [(None, True)] * 2


def test_the_baselines_budget_is_checked_before_each_model_request(server, define):
    server.script = [says(("calculate", '{"expression": "1"}'))] * 2
    run = define()
    set_baseline(max_tokens=0)
    run = work(run)
    assert (run.status, len(server.asked), run.error[:25]) == ("blocked", 0, "From the baseline company")
