"""LangChain's `deepagents`, whose built-in sub-agent has the agent's tools but not its middleware."""

import asyncio

import pytest
from deepagents import create_deep_agent
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain_core.messages import AIMessage

from tests.runtimes.langchain import Scripted
from visto_client import Visto
from visto_client.langchain import VistoMiddleware

POLICY = """
name: deep
allowed_tools: [task, pay, write_file]
rules: [{name: cap, tool: pay, when: args.amount > 100, effect: deny}]
"""


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"call-{name}"}])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("has_the_remedy", [False, True])
def test_the_built_in_sub_agent_is_gated_or_stopped(server, has_the_remedy, is_async):
    server.operator.put("policies/deep", json={"text": POLICY})
    server.operator.put("agents/deep", json={"policy": "deep"})
    visto = Visto(server.url, server.operator.post("agents/deep/keys").json()["key"])
    paid = []

    def pay(amount: int) -> str:
        """Pay it."""
        paid.append(amount)
        return "Paid"

    turns = [
        calling("write_file", file_path="/plan.md", content="Pay"),
        calling("task", description="Pay", subagent_type="general-purpose"),
        calling("pay", amount=900),
        calling("pay", amount=9),
        AIMessage("Done"),
        AIMessage("Done"),
    ]
    subagents = [{**GENERAL_PURPOSE_SUBAGENT, "middleware": [VistoMiddleware()]}] if has_the_remedy else []
    model = Scripted(messages=iter(turns))
    agent = create_deep_agent(model, [pay], middleware=[VistoMiddleware()], subagents=subagents)
    with visto.run() as run:
        if is_async:
            asyncio.run(agent.ainvoke({"messages": "Pay"}))
        else:
            agent.invoke({"messages": "Pay"})
    visto.close()
    calls = server.run(run.id)["trajectory"]
    assert paid == [9]
    if has_the_remedy:
        assert [call["status"] for call in calls] == ["succeeded", "succeeded", "denied", "succeeded"]
    else:
        assert [call["status"] for call in calls] == ["succeeded", "failed", "succeeded"]
        assert "GENERAL_PURPOSE_SUBAGENT" in calls[1]["error"]
