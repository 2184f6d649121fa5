import asyncio
from contextlib import closing

from agents import Agent, Runner, RunState, Usage, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from tests.runtimes import deliver
from visto_client import Visto
from visto_client.openai_agents import guard, resumed

IN_THIS_PROCESS = True


def model(turns, name="send"):
    # This SDK refuses an id that is reused.
    calls = [
        [function_call(name, each, call_id=f"{name}{t}{n}") for n, each in enumerate(turn)]
        for t, turn in enumerate(turns)
    ]
    usage = Usage(requests=1, input_tokens=1000, output_tokens=100, total_tokens=1100)
    return ScriptedModel([*calls, [assistant_message("Done")]], default_usage=usage)


def play(scene):
    with closing(Visto()) as visto, visto.run(**scene.options):
        return converse(scene)


def converse(scene, function=None):
    """In the run that is open, and with `function` as the tool if there is one."""

    def send(to: str, copies: int = 1, note: str = "") -> str:
        return deliver(scene.folder, to, copies, note)

    saved = scene.folder / "state"
    is_new = not saved.exists()
    tool = function_tool(
        function or send, strict_mode=False, failure_error_function=lambda _, error: str(error)
    )
    agent = Agent("sender", model=model(scene.turns if is_new else []), tools=[tool])
    if scene.delegated:
        first = model([[{"input": scene.brief}]] if is_new else [], "delegate")
        agent = Agent("first", model=first, tools=[agent.as_tool("delegate", "Send it.")])
    guard(agent, prices=(10, 100))

    async def main():
        start = (
            scene.history if is_new else await resumed(await RunState.from_string(agent, saved.read_text()))
        )
        return await Runner.run(agent, start)

    result = asyncio.run(main())
    if result.interruptions:
        saved.write_text(result.to_state().to_string())
        return None
    outputs = [item for item in result.to_input_list() if item.get("type") == "function_call_output"]
    return [item["output"] for item in sorted(outputs, key=lambda item: item["call_id"])]
