"""What each peer takes for the nearest thing that it does. Each returns a job that gives milliseconds."""

import os
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TypedDict

import ctrlrun
from dbos import DBOS
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.production.site import milliseconds

STEPS = 10


class Count(TypedDict):
    steps: int


def langgraph_step(url: str, stack: ExitStack) -> Callable[[], float]:
    saver = stack.enter_context(PostgresSaver.from_conn_string(url))
    saver.setup()
    graph = (
        StateGraph(Count)
        .add_node("step", lambda state: {"steps": state["steps"] + 1})
        .add_edge(START, "step")
    )
    loop = graph.add_conditional_edges("step", lambda state: "step" if state["steps"] % STEPS != 1 else END)
    compiled = loop.compile(checkpointer=saver)

    def run(start: int) -> float:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        return milliseconds(lambda: compiled.invoke({"steps": start}, config, durability="sync"))

    # Ten steps less one step, so that starting a graph is not counted.
    return lambda: (run(1) - run(0)) / (STEPS - 1)


def dbos_wake(url: str, stack: ExitStack) -> Callable[[], float]:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url.replace("postgres://", "postgresql://"),
            "log_level": "ERROR",
        }
    )

    @DBOS.workflow()
    def waiter() -> float:
        DBOS.recv("go")
        return time.perf_counter()

    DBOS.launch()
    stack.callback(DBOS.destroy)

    def job() -> float:
        handle = DBOS.start_workflow(waiter)
        time.sleep(0.05)
        sent = time.perf_counter()
        DBOS.send(handle.workflow_id, True, "go")
        return 1000 * (handle.get_result() - sent)

    return job


def ctrlrun_call(folder: Path, stack: ExitStack) -> Callable[[], float]:
    (folder / "ctrlrun.yaml").write_text(
        "schema: ctrlrun.policy/v2\nactions:\n  search:\n    rules: [{decision: allow}]\n"
    )
    os.environ["CTRLRUN_CONFIG"] = str(folder / "ctrlrun.yaml")
    stack.enter_context(ctrlrun.context(agent="bench"))

    @ctrlrun.protect("search", effect="search:{key}")
    def search(key: str) -> str:
        return "found"

    return lambda: milliseconds(lambda: search(key=uuid.uuid4().hex))
