import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from visto.gateway.database import Database
from visto.serving import turns
from visto.serving.exchange import Refused
from visto.serving.turns import Turns


@pytest.fixture
def executor(monkeypatch):
    monkeypatch.setattr(turns, "LONGEST_WAIT", 0.01)
    with ThreadPoolExecutor(2) as threads:
        yield threads


async def cancel(work):
    task = asyncio.create_task(work)
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])


def test_an_outcome_that_waits_for_its_turn_is_recorded_though_its_request_is_cancelled(executor):
    recorded = threading.Event()

    async def test():
        database = Database(executor, queue := Turns(1))
        await queue.take("a")
        await cancel(database.finish("a", recorded.set))
        assert not recorded.is_set()
        queue.give_back("a")
        assert await asyncio.to_thread(recorded.wait, 5)

    asyncio.run(test())


def test_a_thread_keeps_the_turn_of_its_cancelled_request_until_it_ends(executor):
    may_end = threading.Event()

    async def test():
        database = Database(executor, Turns(1))
        await cancel(database.do("a", lambda: may_end.wait(5)))
        with pytest.raises(Refused):
            await database.do("a", int)
        may_end.set()
        assert await asyncio.wait_for(database.finish("a", int), 5) == 0

    asyncio.run(test())


def test_the_turn_is_given_back_when_no_thread_can_be_had(executor):
    executor.shutdown()

    async def test():
        database = Database(executor, Turns(1))
        for _ in range(2):
            with pytest.raises(RuntimeError):
                await database.do("a", int)

    asyncio.run(test())
