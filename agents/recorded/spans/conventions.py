"""What a span means, by the GenAI conventions, old and new, and by those that libraries have of their own."""

import re
from typing import Any

from agents.recorded.conversation import PassOver
from agents.recorded.spans import contents, events, executions, left_out
from agents.recorded.spans.parts import decoded
from agents.recorded.spans.span import Kind, Span, Step
from policies.engine.money import usd

_KIND_KEYS = (
    *("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "llm.request.type"),
    *("langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType"),
)
_MODELS = ("chat", "text_completion", "generate_content", "call_llm", "llm", "completion", "generation")
_KINDS = {
    **dict.fromkeys(("execute_tool", "tool"), Kind.TOOL),
    **dict.fromkeys(_MODELS, Kind.MODEL),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent"), Kind.AGENT),
    **dict.fromkeys(("guardrail", "evaluator", "retriever", "reranker", "retrieval"), Kind.ASIDE),
    **dict.fromkeys(("embedding", "embeddings", "create_agent"), Kind.OTHER),
}
_SESSIONS = (
    *("gen_ai.conversation.id", "session.id", "langfuse.session.id", "gcp.vertex.agent.session_id"),
    *("ai.telemetry.metadata.sessionId", "traceloop.association.properties.session_id"),
    "traceloop.association.properties.thread_id",
)
_MODEL_NAMES = (
    *("gen_ai.request.model", "llm.model_name", "ai.model.id", "langfuse.observation.model.name"),
    "gen_ai.response.model",
)
_TOKENS = (
    ("llm.token_count.total",),
    ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
    ("gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens"),
    ("llm.token_count.prompt", "llm.token_count.completion"),
    ("ai.usage.inputTokens", "ai.usage.outputTokens"),
    ("ai.usage.promptTokens", "ai.usage.completionTokens"),
    ("gen_ai.usage.total_tokens",),
)
_COSTS = (
    *(("gen_ai.usage.cost",), ("operation.cost",), ("llm.cost.total",)),
    ("gen_ai.usage.input_cost", "gen_ai.usage.output_cost"),
)
_FINISH_REASONS = ("gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason")
# A history holds no new call, and metadata is copied to every span under a tool's.
_CONTEXT = (
    *("gen_ai.prompt.", "llm.input_messages.", "traceloop.association.", "ai.telemetry.metadata."),
    *("langfuse.observation.metadata.", "langsmith.metadata."),
)
_OWN_NAME = re.compile(r"visto(?:[. ]|$)")
_TOOL_NAME = re.compile(r"(?:execute_tool|tools/call)\b|running tool(?!s)|(?:ai\.)?tool[._ ]?call\b", re.I)
_CALL_KEY = re.compile(
    r"(?:^|\.)(?:tool|function_call)[._]?(?:name|calls?|use|args|arguments|input)(?:$|\.|_id$)", re.I
)


def read(span: Span, pass_over: PassOver) -> Step:
    attributes = span.attributes
    step = Step(Kind.OTHER, span.place, span.id, span.start, span.end)
    # Some conventions name a span after its tool, whatever that is called.
    if _OWN_NAME.match(span.name) and not attributes.keys() & {
        "openinference.span.kind",
        "langsmith.span.kind",
    }:
        pass_over(left_out.OWN_SPANS)
        return step
    step.kind, step.session, step.error = _kind(span), _text(attributes, _SESSIONS), _error(span)
    step.event = events.event_of(span)
    if step.kind == Kind.TOOL and step.event:
        step.call, step.result = events.read(span, step.event, step.error)
    elif step.kind == Kind.TOOL:
        step.call, step.result = executions.read(span, step.error)
        step.is_mcp = "mcp.method.name" in attributes or span.name.startswith("tools/call")
    elif step.kind in (Kind.MODEL, Kind.AGENT):
        step.history, step.output = contents.read(span, step.kind, pass_over)
        step.model = _text(attributes, _MODEL_NAMES)
        step.tokens, step.cost = _tokens(attributes), usd(_sum(attributes, _COSTS))
        step.wants_tools = step.kind == Kind.MODEL and "tool" in _text(attributes, _FINISH_REASONS).lower()
        if step.kind == Kind.MODEL and not step.output:
            _refuse_calls(span)
    elif attributes.get("langfuse.observation.type") != "trace":
        if not _repeats_calls(span):
            _refuse_calls(span)
        pass_over(left_out.OTHER_SPANS)
    return step


def _kind(span: Span) -> Kind:
    attributes = span.attributes
    if _repeats_calls(span):
        return Kind.OTHER
    if operation := attributes.get("ai.operationId"):
        if operation == "ai.toolCall":
            return Kind.TOOL
        if str(operation).startswith(("ai.generate", "ai.stream")):
            return Kind.MODEL if ".do" in operation else Kind.AGENT
    words = [str(attributes[key]).strip('" ').lower() for key in _KIND_KEYS if key in attributes]
    for word in words:
        if word in _KINDS:
            return _KINDS[word]
    if attributes.get("mcp.method.name") == "tools/call" or _TOOL_NAME.match(span.name):
        return Kind.TOOL
    if attributes.get("gen_ai.tool.name"):
        return Kind.TOOL
    if attributes.get("gen_ai.request.model") or "gcp.vertex.agent.llm_request" in attributes:
        return Kind.MODEL
    if any(key in attributes for key in contents.OF_MODELS):
        return Kind.MODEL
    return Kind.AGENT if "pydantic_ai.all_messages" in attributes else Kind.OTHER


def _repeats_calls(span: Span) -> bool:
    """Say whether a span only repeats other calls.

    ADK adds a span for a group of calls, and OpenInference one for a handoff that the model called for.
    """
    if events.is_echo(span):
        return True
    return span.name.startswith("execute_tool (merged") or (
        span.name.startswith("handoff") and not span.attributes.keys() & {"tool.name", "gen_ai.tool.name"}
    )


def _refuse_calls(span: Span) -> None:
    for attributes in (
        span.attributes,
        *(each for name, each in span.events if not name.startswith("gen_ai.")),
    ):
        for key, value in attributes.items():
            if value and _CALL_KEY.search(key) and not key.startswith(_CONTEXT):
                raise ValueError(
                    f"the span {span.name!r:.60} has {key!r:.80}, so it looks like a tool call, "
                    "but it follows no convention that Visto reads"
                )


def _error(span: Span) -> str | None:
    attributes = span.attributes
    is_flagged = attributes.get("error.type") or attributes.get("langfuse.observation.level") == "ERROR"
    if span.error is None and not is_flagged:
        return None
    raised = (each.get("exception.message") for name, each in span.events if name == "exception")
    said = span.error or next(raised, None) or attributes.get("langfuse.observation.status_message")
    return str(said or attributes.get("error.type") or "")


def _text(attributes: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((str(attributes[key]) for key in keys if attributes.get(key)), "")


def _tokens(attributes: dict[str, Any]) -> int:
    usage = decoded(attributes.get("langfuse.observation.usage_details"))
    usage = usage if isinstance(usage, dict) else {}
    names = (("total",), ("total_tokens",), ("input", "output"), ("prompt_tokens", "completion_tokens"))
    return int(_sum(usage, names) or _sum(attributes, _TOKENS))


def _sum(values: dict[str, Any], choices: tuple[tuple[str, ...], ...]) -> float:
    """Add up the first group of keys that has a number. Some exporters write numbers as text."""
    for keys in choices:
        numbers = [values[key] for key in keys if values.get(key)]
        try:
            if total := sum(map(float, numbers)):
                return total
        except ValueError:
            raise ValueError(f"its tokens or cost, {numbers!r:.40}, are not numbers") from None
    return 0
