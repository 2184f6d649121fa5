import asyncio
from types import SimpleNamespace

from visto_relay.gates import Send, ToolCall
from visto_relay.handling import Handling
from visto_relay.sending import Sending
from visto_relay.sessions import Receipt


def test_a_request_stops_waiting_when_its_client_leaves_and_its_call_goes_on():
    async def test():
        link = SimpleNamespace(name="", prefix="", handling=Handling, call_tool=lambda _: asyncio.sleep(60))
        peer = SimpleNamespace(receipt=Receipt())
        sending = Sending(None, peer, ToolCall("send", {}, link), Send("1", {}, "", False))
        waiting = asyncio.create_task(sending.answer_for(peer, None))
        await asyncio.sleep(0)
        peer.receipt.settle(delivered=False)
        assert await asyncio.wait_for(waiting, 2) is None
        assert not sending.task.done()

    asyncio.run(test())
