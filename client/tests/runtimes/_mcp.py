"""What the two MCP drivers share: the SDK's client, and a server with the tool in a process of its own."""

import asyncio
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from mcp import Client
from mcp_types import ElicitResult

from tests.runtimes import deliver, retrying
from tests.upstream import Upstream, text

CANNOT = dict.fromkeys(
    [
        "a_value_that_the_user_gave_is_allowed_and_one_that_the_model_gave_is_not",
        "a_value_from_a_sub_agents_prompt_is_refused",
        "a_sub_agents_answer_is_marked_as_a_models",
        "the_users_messages_are_stored_once_and_still_count_in_a_new_process",
    ],
    "MCP carries no messages or prompts.",
)
CANNOT["a_tool_that_says_it_did_nothing_is_recorded_so"] = "An MCP error cannot say so."


class Post:
    # The revision that a client with a user speaks.
    mode = "legacy"

    def __init__(self, listener, note):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self._listener, self._note, self.process = listener, note, None

    def play(self, scene, transport, tool):
        """Each call has a session of its own, as a sub-agent's would, so only the run ties them together."""
        self._note.write_text(str(scene.folder))
        if not self.process or self.process.poll() is not None:
            number = self._listener.fileno()
            command = [sys.executable, "-m", __name__, str(number), self._note]
            self.process = subprocess.Popen(command, pass_fds=[number])

        async def elicit(context, params):
            if scene.answer is None:
                return ElicitResult(action="cancel")
            return ElicitResult(action="accept", content={"confirm": scene.answer})

        async def call(arguments):
            options = {"elicitation_callback": elicit, "mode": self.mode} if scene.user else {}
            async with Client(transport(), **options) as client:
                said = " ".join(block.text for block in (await client.call_tool(tool, arguments)).content)
            return (
                None if "is pending" in said or "not confirmed" in said or "not sent again" in said else said
            )

        return retrying(scene, lambda arguments: asyncio.run(call(arguments)))


@contextmanager
def post():
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as folder:
        made = Post(listener, Path(folder, "folder"))
        yield made
        if made.process:
            made.process.kill()
            made.process.wait()


class _Delivering(Upstream):
    async def send(self, context, arguments, params):
        try:
            return text(deliver(Path(Path(sys.argv[2]).read_text()), **arguments))
        except RuntimeError as error:
            return text(str(error), isError=True)


if __name__ == "__main__":
    asyncio.run(_Delivering().serve(socket.socket(fileno=int(sys.argv[1]))))
