"""One conversation, as real instrumentations exported it through the OpenTelemetry SDK.

The model was scripted. Attributes that are long and not read, such as tools' definitions, were taken out.
"""

import json
import random
from pathlib import Path

import pytest

from agents.recorded.spans import left_out
from tests.agents.recorded.spans.writing import calls_of, lines, otlp, read

RECORDED = Path(__file__).parent / "recorded"
SAMPLES = Path(__file__).parents[5] / "shared" / "trajectories" / "formats"
WITH_CONTENT = ["pydantic-ai", "ai-sdk", "openai-agents", "langgraph-openllmetry"]
CALLS = [
    ("get_order", {"order": "A1"}, "succeeded"),
    ("get_order", {"order": "A1"}, "succeeded"),
    ("ask_expert", {"input": "Is A1 eligible?"}, "succeeded"),
    ("read_rules", {}, "succeeded"),
    ("refund", {"order": "A1", "amount": 900}, "failed"),
    ("refund", {"order": "A1", "amount": 20}, "succeeded"),
]


def recorded(name):
    return json.loads((RECORDED / f"{name}.json").read_text())


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_each_framework_gives_the_same_run(name):
    (run,), passed_over = read(recorded(name))
    assert calls_of(run) == CALLS
    assert run.calls[0].result == {"order": "A1", "total": 20}
    assert (run.input, run.final_output, run.tokens) == ("Refund order A1", "Refunded 20.", 800)
    assert [(each.text, each.calls_before) for each in run.messages] == [("Then 20, please", 5)]
    assert all(run.started_at <= call.asked_at <= call.finished_at <= run.finished_at for call in run.calls)
    assert left_out.ARGUMENTS not in passed_over


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_spans_may_be_shuffled_repeated_and_spread_over_lines_and_files(name):
    whole = recorded(name)
    spans = [
        span for each in whole["resourceSpans"] for scope in each["scopeSpans"] for span in scope["spans"]
    ]
    spans += spans[::3]
    random.Random(1).shuffle(spans)
    assert read(lines(*map(otlp, spans[::2])), otlp(*spans[1::2]))[0] == read(whole)[0]


def test_a_trace_without_content_says_that_its_arguments_are_unknown():
    (run,), passed_over = read(recorded("adk-without-content"))
    assert calls_of(run) == [(name, {}, status) for name, _, status in CALLS]
    assert passed_over[left_out.ARGUMENTS] == 6
    assert run.labels["arguments"] == "not recorded"


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared/trajectories is absent")
@pytest.mark.parametrize(
    ("name", "calls", "tokens", "asked"),
    [
        ("otel-jaeger/helm.json", 1, 3906, "list all Helm releases"),
        ("otel-tempo/tempo_export_with_batches.json", 1, 4777, "list all helm releases"),
        ("otel-span-dump/any-agent-OPENAI_trace.json", 2, 1096, "Find what year"),
        ("otel-span-dump/pydantic_ai_live_spans.json", 1, 1329, "What's the weather"),
        ("openinference/openai_agents_openinference_live_spans.json", 4, 1422, "What is 42"),
        ("langfuse/openai-agents-2025-09-30.trace.json", 1, 184, "What's the weather"),
        ("langsmith/trace_genres_revenue.jsonl", 3, 3629, "Which 3 genres"),
    ],
)
def test_a_public_sample_is_read_right(name, calls, tokens, asked):
    (run,), passed_over = read((SAMPLES / name).read_text())
    assert [call.status for call in run.calls] == ["succeeded"] * calls
    assert (run.tokens, run.messages) == (tokens, [])
    assert run.input.startswith(asked)
    assert run.final_output
    assert left_out.ARGUMENTS not in passed_over
