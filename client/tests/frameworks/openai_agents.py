import asyncio

from agents import Agent, Runner, RunState, Usage, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from tests.frameworks import arguments, deliver
from visto_client.openai_agents import guard, resumed


def model(turns):
    # This SDK refuses an id that is reused.
    calls = [
        [function_call("send", arguments(to), call_id=f"c{t}{n}") for n, to in enumerate(turn)]
        for t, turn in enumerate(turns)
    ]
    usage = Usage(requests=1, input_tokens=1000, output_tokens=100, total_tokens=1100)
    return ScriptedModel([*calls, [assistant_message("Done")]], default_usage=usage)


def play(turns, folder, function=None):
    @function_tool
    def send(to: str, copies: int = 1) -> str:
        return deliver(folder, to, copies)

    send = function_tool(function, strict_mode=False) if function else send
    agent, saved = (
        guard(Agent("sender", model=model(turns), tools=[send]), prices=(10, 100)),
        folder / "state",
    )

    async def main():
        start = (
            await resumed(await RunState.from_string(agent, saved.read_text()))
            if saved.exists()
            else "Send it"
        )
        return await Runner.run(agent, start)

    result = asyncio.run(main())
    if result.interruptions:
        saved.write_text(result.to_state().to_string())
        return None
    outputs = [item for item in result.to_input_list() if item.get("type") == "function_call_output"]
    return [item["output"] for item in sorted(outputs, key=lambda item: item["call_id"])]
