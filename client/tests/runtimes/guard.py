"""A program with no framework. It comes back by running again from the top."""

import asyncio
from contextlib import closing, suppress

from tests.runtimes import deliver
from visto_client import ApprovalPending, Visto

IN_THIS_PROCESS = True
CANNOT = {
    "a_value_from_a_sub_agents_prompt_is_refused": "A function has no prompt.",
    "a_sub_agents_answer_is_marked_as_a_models": "A function asks no model.",
    "the_model_is_told_of_an_edit": "A function returns only its own result.",
    "a_sub_agents_held_call_runs_once_after_a_resume": (
        "A plain function cannot be suspended, and one that has started is never run again."
    ),
}


def play(scene):
    with closing(Visto()) as visto, suppress(ApprovalPending):
        return asyncio.run(_program(visto, scene))


async def _program(visto, scene):
    @visto.guard
    async def send(to, copies=1, note=""):
        return deliver(scene.folder, to, copies, note)

    async def work():
        told = []
        for turn in scene.turns:
            told += await asyncio.gather(*(send(**each) for each in turn), return_exceptions=True)
            for outcome in told:
                if isinstance(outcome, ApprovalPending):
                    raise outcome
        return [str(outcome) for outcome in told]

    async with visto.run(**scene.options) as run:
        for text in scene.chat[::2]:
            run.add_message(text)
        return await (visto.guard(work, name="delegate") if scene.delegated else work)()
